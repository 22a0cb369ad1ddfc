"""`python -m bench.peers`"""

import argparse
import asyncio
import json
import sys
import tempfile
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from bench import machine
from bench.measure import BenchError
from bench.peers import install, table, work
from bench.peers.products import PRODUCTS


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.peers",
        description="Give memd, Basic Memory and the reference memory server the same work, through MCP.",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument(
        "--installed", type=Path, metavar="DIR", help="install the peers here, and reuse them next time"
    )
    parser.add_argument("--python", help="a Python 3.12 or newer, to install Basic Memory with")
    parser.add_argument("--appends", type=int, default=25, metavar="N", help="by each writer (default: 25)")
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
            install.install(installed, arguments.python)
            facts = machine.describe(disk) | {"mcp": version("mcp")}
            for prepare in PRODUCTS:
                print(f"measuring {prepare.__name__} ...", file=sys.stderr)
                with machine.sandbox(disk) as box:
                    results.append(asyncio.run(work.run(box, prepare(box, installed), arguments.appends)))
    except* BenchError as errors:
        sys.exit(f"bench: {_first(errors)}")
    print(
        json.dumps(
            {"machine": facts, "appends": arguments.appends, "products": list(map(asdict, results))}, indent=2
        )
        if arguments.json
        else table.as_table(facts, arguments.appends, results)
    )


def _first(error: BaseException) -> BaseException:
    """The SDK's client wraps an error in a group for each of its task groups."""
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


if __name__ == "__main__":
    main()
