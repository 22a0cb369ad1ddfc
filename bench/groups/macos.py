"""An edit under the conditions of macOS, beside the same on the Linux path."""

from collections.abc import Iterator
from pathlib import Path

from bench import machine, notes
from bench.crew import Crew
from bench.measure import Measure, compare, expect
from tests import prelude
from tests.macos import conditions


def run(disk: Path) -> Iterator[Measure]:
    """Both use the same disk. The FUSE file system of the tests would measure only itself."""
    if not machine.LINUX:
        return
    with machine.sandbox(disk) as mac, machine.sandbox(disk) as linux:
        mac.start(env=prelude.install(mac.home / "conditions", conditions.CODE))
        linux.start()
        roots = [notes.write_store(box.home / "store") for box in (mac, linux)]
        ids = [[notes.note_id(0)]]
        with Crew(mac, 1) as on_mac, Crew(linux, 1) as on_linux:
            yield compare(
                "macos",
                "Edits to one file under the conditions of macOS, over Linux",
                "ms",
                lambda: on_mac.round("body", roots[0], ids, 0.6).median_ms,
                lambda: on_linux.round("body", roots[1], ids, 0.6).median_ms,
                rounds=11,
                must=1.5,
            )
        expect("whether backups were kept", any(mac.state.glob("stores/*/backups/*-*")), True)
