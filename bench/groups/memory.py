"""The daemon's resident memory with one store that has been listed, read and edited."""

from collections.abc import Iterator
from pathlib import Path

from bench import machine, notes
from bench.measure import Measure, expect


def run(disk: Path) -> Iterator[Measure]:
    with machine.sandbox(disk) as box:
        root = notes.write_store(box.home / "served")
        daemon = box.start()
        client = box.client(root)
        for record in client.list()["records"]:
            rev = client.get(record["id"])["rev"]
            client.edit(record["id"], replace=(notes.counter(0, 0), notes.counter(0, 1)), if_rev=rev)
        expect("the number of edits in the files", notes.counted(root), notes.NOTES)
        title = f"Resident memory, {notes.NOTES} notes"
        yield Measure("memory", title, machine.resident_mb(daemon.pid), "MB", must=60, aim=40)
