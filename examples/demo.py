"""A tour of memd: the real daemon on a temporary copy of the example store. `make run` runs it.

Every claim is checked, and the exit code is not 0 if one fails. Your own memory and daemon are not touched.
"""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parent / "store"
MEMCTL = Path(sysconfig.get_path("scripts")) / "memctl"
CLIENTS, APPENDS = 8, 25

RACER = """
import sys, memd
name, appends = sys.argv[1], int(sys.argv[2])
with memd.Client(actor=name) as client:
    client.hello()
    print("ready", flush=True)
    sys.stdin.read()
    for number in range(appends):
        client.edit("lessons", append=f"- lesson {number} of {name}", create=True)
"""


def end(process: subprocess.Popen[bytes]) -> None:
    """Kill a process. `Popen.wait` would hang if a signal has interrupted a call that holds its lock."""
    process.kill()
    if process.returncode is None:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(process.pid, 0)


class Demo:
    def __init__(self, home: Path, cleanup: contextlib.ExitStack) -> None:
        self.cleanup = cleanup
        self.home = home
        self.store = shutil.copytree(EXAMPLE, home / "shop", copy_function=shutil.copyfile)
        self.store.chmod(0o700)
        self.env = {
            "HOME": str(home),
            "PATH": os.defpath,
            "USER": "you",
            "PYTHONUTF8": "1",
            "MEMD_STORE": str(self.store),
            "MEMD_AUTOSTART": "0",
        }

    def python(self, *args: str, **pipes: int) -> subprocess.Popen[bytes]:
        """A process that ends with the demo. Its own session keeps Ctrl-C from reaching it first."""
        process = subprocess.Popen(
            [sys.executable, *args], env=self.env, cwd=self.home, start_new_session=True, **pipes
        )
        self.cleanup.callback(end, process)
        return process

    def run(self, *args: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [MEMCTL, *args],
            env=self.env,
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=60,
        )

    def show(self, *args: str, exit_code: int = 0) -> str:
        """Run memctl in plain view."""
        print(f"\n$ memctl {shlex.join(args)}")
        done = self.run(*args)
        print(done.stdout, end="")
        check(done.returncode == exit_code, f"memctl to exit {exit_code}, not {done.returncode}")
        return done.stdout

    def ask(self, *args: str) -> dict:
        done = self.run(*args, "--json")
        check(done.returncode == 0, f"`memctl {args[0]}` to work, but it said: {done.stdout}")
        return json.loads(done.stdout)

    def text(self, name: str) -> str:
        return (self.store / name).read_text(encoding="utf-8")


def check(holds: object, expected: str) -> None:
    if not holds:
        sys.exit(f"\nThe demo failed: it expected {expected}.")


def wait_until(condition: Callable[[], object], expected: str) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        check(time.monotonic() < deadline, expected)
        time.sleep(0.05)


def heading(text: str) -> None:
    print(f"\n\n{text}\n{'-' * len(text)}")


def adopt(demo: Demo) -> None:
    print(f"Starting memd on a copy of examples/store, in {demo.home}")
    daemon = demo.python("-m", "memd", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_until(lambda: daemon.poll() is not None or demo.run("status").returncode == 0, "memd to answer")
    check(daemon.poll() is None, f"memd to run, but it exited {daemon.returncode}")

    heading("1. A store is a folder of Markdown")
    listing = demo.show("list")
    for file in EXAMPLE.glob("*.md"):
        check(file.name == "MEMORY.md" or file.stem in listing, f"{file.stem} to be listed")
        check((demo.store / file.name).read_bytes() == file.read_bytes(), f"{file.name} to be unchanged")


def race(demo: Demo) -> None:
    heading(f"2. {CLIENTS} processes append to one record at once")
    names = [f"agent-{number}" for number in range(1, CLIENTS + 1)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    racers = [demo.python("-c", RACER, name, str(APPENDS), **pipes) for name in names]
    for racer in racers:
        check(racer.stdout.readline(), "every client to connect")
    for racer in racers:
        racer.stdin.close()
    check(all(racer.wait(60) == 0 for racer in racers), "every client to finish")

    sent = [f"- lesson {number} of {name}" for name in names for number in range(APPENDS)]
    kept = [line for line in demo.text("lessons.md").split("\n") if line.startswith("- lesson ")]
    check(sorted(kept) == sorted(sent), f"each of {len(sent)} lines once, but lessons.md has {len(kept)}")
    check(demo.text("MEMORY.md").count("(lessons.md)") == 1, "one entry for lessons.md")
    print(f"\n{len(sent)} appends were acknowledged. lessons.md has {len(kept)}, each exactly once.")
    demo.show("history", "lessons", "--limit", "3")


def stale_edit(demo: Demo) -> None:
    heading("3. A stale edit is refused")
    rev = demo.ask("show", "deploy")["rev"]
    print(f"\nTwo agents read deploy at rev {rev}. One changes it; the other then rewrites it.")
    demo.show("edit", "deploy", "--replace", "8080", "9090", "--hook", "staging is on 9090")
    refusal = demo.show("edit", "deploy", "--body", "Staging is on 8080.", "--if-rev", rev, exit_code=3)
    check("port 9090" in refusal, "the refusal to carry the current text")
    check("port 9090" in demo.text("deploy.md"), "the first edit to survive")


def outside_edit_and_undo(demo: Demo) -> None:
    heading("4. An edit that bypasses memd is recorded")
    before = demo.text("deploy.md")
    print("\nAn editor saves deploy.md without its last section.")
    (demo.store / "deploy.md").write_text(before.partition("\n## Rollback")[0], encoding="utf-8")

    def latest() -> dict:
        return demo.ask("history", "deploy")["commits"][0]

    wait_until(lambda: latest()["source"] == "outside", "the outside write in the history")
    seq = str(latest()["seq"])
    demo.show("history", "deploy")
    check("-## Rollback" in demo.show("diff", seq), "the diff to show the lost section")

    heading("5. And it can be undone")
    demo.show("undo", seq, "--reason", "the rollback steps are still needed")
    demo.show("show", "deploy", "--section", "Rollback")
    check(demo.text("deploy.md") == before, "deploy.md to be as it was")


@contextlib.contextmanager
def throw_away_home() -> Iterator[Demo]:
    with contextlib.ExitStack() as cleanup:
        # In /tmp, because a socket's path must be short, and TMPDIR is not on macOS.
        home = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="memd-demo-", dir="/tmp"))

        def leave(number: int, _: object) -> None:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # A second Ctrl-C must not cut the clean-up short.
            cleanup.close()
            os._exit(128 + number)

        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(ending, leave)
        yield Demo(Path(home).resolve(), cleanup)


def main() -> None:
    sys.stdout.reconfigure(line_buffering=True, errors="replace")
    with throw_away_home() as demo:
        for step in (adopt, race, stale_edit, outside_edit_and_undo):
            step(demo)
        demo.show("stop")
    print("\nEverything was as shown, and the temporary copy is gone.")


if __name__ == "__main__":
    main()
