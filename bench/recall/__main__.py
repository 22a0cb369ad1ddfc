"""`python -m bench.recall [--store DIR --queries FILE]`"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from bench.measure import BenchError
from bench.recall import labelled, trial


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.recall",
        description="Measure recall at 5: the share of a query's notes that are among its first five hits. "
        "The default is a model-labelled set of made-up notes.",
    )
    parser.add_argument("--store", type=Path, metavar="DIR", help="a store; only a copy is used")
    parser.add_argument(
        "--queries", type=Path, metavar="FILE", help='lines like {"query": "some words", "ids": ["deploy"]}'
    )
    parser.add_argument(
        "--from", dest="model", type=Path, metavar="DIR", help="a folder with the model, to save the download"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    arguments = parser.parse_args()
    if arguments.store and not arguments.queries:
        parser.error("--store needs --queries")
    try:
        queries = labelled.queries(arguments.queries or labelled.QUERIES)
        outcome = trial.measure(Path("/tmp"), arguments.store, queries, arguments.model)
    except (BenchError, subprocess.TimeoutExpired) as error:
        sys.exit(f"bench: {error}")

    figures = {
        "keyword": outcome.keyword,
        "hybrid": outcome.hybrid,
        "lead": outcome.lead,
    }
    if arguments.json:
        rows = {name: figure and figure._asdict() for name, figure in figures.items()}
        print(json.dumps(outcome._asdict() | rows, indent=2))
        return
    kind = "queries" if arguments.queries else "model-labelled queries"
    print(f"Recall at {trial.TOP} for {outcome.queries:,} {kind} over {outcome.records:,} notes")
    for name, figure in figures.items():
        if figure:
            error = "" if figure.standard_error is None else f"  (standard error {figure.standard_error:.3f})"
            print(f"{name:9}{figure.value:6.3f}{error}")


if __name__ == "__main__":
    main()
