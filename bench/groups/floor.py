"""`edit` and `clients` with `bench.least` in memd's place: the ratios that this disk and Python allow."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench import machine
from bench.groups import clients, edit
from bench.measure import Measure
from tests.sandbox import wait_for


def run(disk: Path) -> Iterator[Measure]:
    command = [sys.executable, "-m", "bench.least"]
    with machine.sandbox(disk) as box, subprocess.Popen(command, env=box.env, cwd=machine.CHECKOUT) as server:
        try:
            wait_for(lambda: box.pid() == server.pid)
            measures = [edit.measure(box), *clients.measure(box)]
        finally:
            server.kill()
    for each in measures:
        yield replace(each, name=f"floor_{each.name}", title=f"{each.title}, floor", must=None, aim=None)
