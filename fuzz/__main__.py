"""`python -m fuzz [TARGET] [--seconds N]`, and `python -m fuzz limits`."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from fuzz import growth, sizes
from fuzz.seeds import SEEDS, WORDS


def fuzz(target: str, seconds: int) -> bool:
    with tempfile.TemporaryDirectory(prefix="memd-fuzz-") as name:
        folder = Path(name)
        (folder / "corpus").mkdir()
        for number, seed in enumerate(SEEDS[target]):
            (folder / "corpus" / str(number)).write_bytes(seed.encode())
        words = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in WORDS)
        (folder / "words").write_text("".join(f'"{word}"\n' for word in words))
        flags = [f"-max_total_time={seconds}", "-max_len=400", "-timeout=10", "-rss_limit_mb=1024"]
        flags += [f"-dict={folder}/words", f"-exact_artifact_path={folder}/find", "-print_final_stats=1"]
        command = [sys.executable, "-m", "fuzz.engine", target, *flags, str(folder / "corpus")]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
        output = done.stdout.decode(errors="replace")
        runs = re.search(r"number_of_executed_units: (\d+)", output)
        if done.returncode or not runs:
            print(output[-3000:])
            if (folder / "find").exists():
                print(f"{target}: fails on {(folder / 'find').read_bytes()!r}")
            return False
    print(f"{target}: {int(runs[1]):,} inputs, no fault", flush=True)
    return True


def try_limits(kilobytes: int, shapes: list[str]) -> bool:
    faults = list(growth.faults(kilobytes * 1024, shapes))
    for fault in faults:
        print(f"FAULT {fault}")
    if not shapes:
        sizes.try_all()
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz")
    parser.add_argument("target", nargs="?", choices=[*SEEDS, "limits"], help="default: every fuzzer")
    parser.add_argument("--seconds", type=int, default=60, help="for each fuzzer")
    parser.add_argument("--kilobytes", type=int, default=128, help="limits: the size of a pathological file")
    parser.add_argument("--shape", action="append", choices=growth.SHAPES, help="limits: only such files")
    args = parser.parse_args()
    if args.target == "limits":
        return not try_limits(args.kilobytes, args.shape or [])
    passed = [fuzz(target, args.seconds) for target in ([args.target] if args.target else SEEDS)]
    return not all(passed)


sys.exit(main())
