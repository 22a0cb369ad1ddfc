import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import memd
from memd.client import upgrade
from memd.version import PROTOCOL, __version__


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other-install")
    shutil.copytree(Path(memd.__file__).parent, folder / "memd", ignore=shutil.ignore_patterns("version.*"))
    return folder


@pytest.fixture
def other(inside, package):
    """Start a daemon from a second copy of the package."""

    def start(version, protocol=PROTOCOL):
        (package / "memd/version.py").write_text(f"__version__ = {version!r}\nPROTOCOL = {protocol}\n")
        for cached in (package / "memd/__pycache__").glob("version.*"):
            cached.unlink()
        return inside.start(env={"PYTHONPATH": str(package)})

    return start


def events(box):
    return [line["event"] for line in box.log() if line["event"].startswith(("started", "upgrade"))]


def add(store, id):
    with memd.Client(store) as client:
        return client.add(id, title=id, hook=id)


def test_eight_clients_replace_an_older_daemon_once_and_every_write_lands(inside, other):
    store, old = inside.make_store(), other("0.0.9")
    inside.client(store).list()
    memd.Client(store).status()
    assert inside.pid() == old.pid
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: add(store, f"n{n}"), range(8)))
    assert old.wait(30) == 0
    assert inside.client().hello()["version"] == __version__
    assert len(inside.client(store).list()["records"]) == 8
    assert events(inside) == ["started", "started", "upgraded"]
    assert not upgrade.has_failed({"version": "0.0.9", "protocol": PROTOCOL})


def test_a_newer_daemon_is_left_alone(inside, other):
    newer = other("99.0")
    assert add(inside.make_store(), "a")["changed"]
    assert inside.pid() == newer.pid


@pytest.mark.parametrize("protocol", [PROTOCOL, PROTOCOL - 1])
@pytest.mark.slow(keep=1)
def test_a_replacement_that_is_as_old_is_not_replaced_again(inside, other, package, monkeypatch, protocol):
    store = inside.make_store()
    other("0.0.9", protocol)
    monkeypatch.setenv("PYTHONPATH", str(package))  # Whatever this client starts is the old copy too.
    for id in "abc":
        if protocol == PROTOCOL:
            assert add(store, id)["changed"]
        else:
            with pytest.raises(memd.Unavailable, match=r"0\.0\.9.*restarting the daemon did not") as refused:
                add(store, id)
            assert "memctl service install" in refused.value.hint
    assert events(inside) == ["started", "started", "upgrade_failed"]
    assert (store / "a.md").exists() == (protocol == PROTOCOL)


def test_the_order_of_releases(monkeypatch):
    order = ["0.9", "0.10.dev1", "0.10a1", "0.10rc1.dev2", "0.10rc1", "0.10.0", "0.10.post1", "0.10.1", "1"]
    for n, ours in enumerate(order):
        monkeypatch.setattr(upgrade, "__version__", ours)
        assert [
            v for v in [*order, "?", None] if upgrade.is_older({"version": v, "protocol": PROTOCOL})
        ] == order[:n]
    assert upgrade.is_older({"version": "99", "protocol": PROTOCOL - 1})
    assert not upgrade.is_older({"version": "0", "protocol": PROTOCOL + 1})
    assert not upgrade.is_older({})
