import pytest

from fuzz.seeds import SEEDS
from fuzz.targets import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_each_fuzzer_passes_on_its_seeds(target):
    assert SEEDS[target]
    for seed in SEEDS[target]:
        TARGETS[target](seed.encode())
