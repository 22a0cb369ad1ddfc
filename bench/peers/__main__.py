"""`python -m bench.peers`"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from bench import machine, report
from bench.measure import BenchError
from bench.peers import install, table, work
from bench.peers.products import PRODUCTS


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.peers",
        description="Give memd, Basic Memory and the reference memory server the same work, through MCP; "
        "and memd's adapters the same as the frameworks' stock backends.",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument(
        "--installed", type=Path, metavar="DIR", help="install the peers here, and reuse them next time"
    )
    parser.add_argument("--python", help="a Python 3.12 or newer, to install Basic Memory with")
    parser.add_argument("--appends", type=int, default=25, metavar="N", help="by each writer (default: 25)")
    parser.add_argument("--quick", action="store_true", help="leave out Basic Memory, which takes longest")
    arguments = parser.parse_args()
    if arguments.appends < 1:
        parser.error("--appends must be 1 or more")
    if not machine.LINUX:
        sys.exit("bench: the comparison reads /proc; run it on Linux")

    results: list[work.Result] = []
    try:
        disk = machine.real_disk(None)
        with tempfile.TemporaryDirectory(prefix="memd-peers-", dir=disk) as scratch:
            installed = (arguments.installed or Path(scratch)).resolve()
            install.install_reference(installed)
            if not arguments.quick:
                install.install_basic_memory(installed, arguments.python)
            facts = machine.describe(disk) | {
                name: version(name) for name in ("mcp", "anthropic", "deepagents")
            }
            print("measuring the frameworks' backends ...", file=sys.stderr)
            backends = _race_backends(disk, arguments.appends)
            for prepare in (PRODUCTS[0], PRODUCTS[-1]) if arguments.quick else PRODUCTS:
                print(f"measuring {prepare.__name__} ...", file=sys.stderr)
                with machine.sandbox(disk) as box:
                    results.append(asyncio.run(work.run(box, prepare(box, installed), arguments.appends)))
    except* BenchError as errors:
        sys.exit(f"bench: {_first(errors)}")
    targets = table.targets(results[0], results[-1])
    if arguments.json:
        measured = {"products": list(map(asdict, results)), "backends": backends}
        print(
            json.dumps({**report.as_json(facts, targets), "appends": arguments.appends, **measured}, indent=2)
        )
        return
    print(table.as_table(facts, arguments.appends, results), end="\n\n")
    print(report.of_measures(targets), end="\n\n")
    print(table.of_backends(facts, arguments.appends, backends))


def _race_backends(disk: Path, edits: int) -> dict[str, dict[str, float]]:
    with machine.sandbox(disk) as box:
        box.start()
        command = [sys.executable, "-m", "bench.peers.frameworks", str(box.home), str(edits)]
        done = subprocess.run(command, env=box.env, cwd=machine.CHECKOUT, capture_output=True, text=True)
    if done.returncode:
        raise BenchError(f"the frameworks' run failed: {done.stderr.strip()[-2000:]}")
    return json.loads(done.stdout)


def _first(error: BaseException) -> BaseException:
    """The SDK's client wraps an error in a group for each of its task groups."""
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


if __name__ == "__main__":
    main()
