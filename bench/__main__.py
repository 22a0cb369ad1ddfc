"""`python -m bench [name ...]`"""

import argparse
import json
import sys
from pathlib import Path

from bench import machine, report
from bench.measure import BenchError, Measure
from bench.registry import GROUPS


def main() -> None:
    usual = [name for name, group in GROUPS.items() if group.by_default]
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Measure real daemons under a throw-away home.",
        epilog="groups:\n" + "\n".join(f"  {name:10}{group.about}" for name, group in GROUPS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="name", help=f"default: {' '.join(usual)}")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--dir", type=Path, help="a folder on the disk to measure (default: /tmp, /var/tmp)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in GROUPS]:
        parser.error(f"there is no group {unknown[0]!r}; choose from {', '.join(GROUPS)}")

    measures: list[Measure] = []
    try:
        disk = machine.real_disk(arguments.dir)
        facts = machine.describe(disk)
        for name in dict.fromkeys(arguments.names or usual):
            print(f"measuring {name} ...", file=sys.stderr)
            measures += GROUPS[name].run(disk)
    except BenchError as error:
        sys.exit(f"bench: {error}")
    print(
        json.dumps(report.as_json(facts, measures), indent=2)
        if arguments.json
        else report.as_table(facts, measures)
    )


if __name__ == "__main__":
    main()
