"""A tour of memd: the real daemon in a temporary home with two sample projects. `make run` runs it.

Every claim is checked, and the exit code is not 0 if one fails. Your own memory and daemon are not touched.
"""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import sample_home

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
        self.store = sample_home.fill(home)
        self.project = home / "code/shop"
        self.env = {
            "HOME": str(home),
            "PATH": os.defpath,
            "USER": "you",
            "PYTHONUTF8": "1",
            "MEMD_AUTOSTART": "0",
        }

    def python(self, *args: str, **pipes: int) -> subprocess.Popen[bytes]:
        """A process that ends with the demo. Its own session keeps Ctrl-C from reaching it first."""
        process = subprocess.Popen(
            [sys.executable, *args], env=self.env, cwd=self.project, start_new_session=True, **pipes
        )
        self.cleanup.callback(end, process)
        return process

    def start_daemon(self) -> None:
        daemon = self.python("-m", "memd", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(lambda: daemon.poll() is not None or self.run("status").returncode == 0, "memd to answer")
        check(daemon.poll() is None, f"memd to run, but it exited {daemon.returncode}")

    def hook(self, agent: str, name: str, session: str, **fields: object) -> str:
        """Send an event as an agent does, and return what memd adds to that agent's context."""
        event = {"hook_event_name": name, "session_id": session, "cwd": str(self.project), **fields}
        said = self.run("hook", "--client", agent, input=json.dumps(event)).stdout
        return json.loads(said or "{}").get("hookSpecificOutput", {}).get("additionalContext", "")

    def as_shown(self, text: str) -> str:
        slug = re.sub("[^A-Za-z0-9]", "-", str(self.home))
        return text.replace(slug, "-home-you").replace(str(self.home), "/home/you")

    def run(self, *args: str, input: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [MEMCTL, *args],
            env=self.env,
            cwd=self.project,
            input=input,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=60,
        )

    def show(self, *args: str, exit_code: int = 0) -> str:
        """Run memctl in plain view."""
        print(f"\n$ memctl {shlex.join(args)}")
        done = self.run(*args)
        print(self.as_shown(done.stdout), end="")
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


def audit(demo: Demo) -> None:
    print(f"The tour runs in the temporary home {demo.home}")
    heading("1. What does the agent load?")
    check("200 of 219 lines" in demo.show("audit", "--everywhere", exit_code=1), "the index to be too long")
    print(f"\nNo session sees the last line of shop's index:\n{sample_home.RULE}")


def fix(demo: Demo) -> None:
    demo.start_daemon()
    heading("2. A repair keeps the rules, and loses nothing")
    demo.show("fix", "--apply")
    check(sample_home.RULE in demo.text("MEMORY.md").split("\n")[:200], "the rule to load")
    check("SHOP-050" not in demo.text("MEMORY.md"), "an old log to leave the index")
    check("session-2025-02-19" in demo.show("search", "SHOP-050", "--limit", "1"), "search to find that log")


def race(demo: Demo) -> None:
    heading(f"3. {CLIENTS} processes append to one note at once")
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


def undo_a_session(demo: Demo) -> None:
    heading("4. An agent does damage, is told, and is undone")
    before, session = demo.text("MEMORY.md"), "3f2a9c1e"
    print("\nA Claude Code session writes the index anew, with one line.")
    tool = {"tool_name": "Write", "tool_input": {"file_path": str(demo.store / "MEMORY.md")}}
    demo.hook("claude", "SessionStart", session)
    demo.hook("claude", "PreToolUse", session, **tool)
    (demo.store / "MEMORY.md").write_text("# Project memory\n")
    told = demo.hook("claude", "PostToolUse", session, **tool)
    check("memory was lost" in told, "the agent to be told")
    print(f"It is told at once:\n\n{told.splitlines()[0]}")
    demo.show("history", "--limit", "1")
    demo.run("undo", "--by", session)
    check(demo.text("MEMORY.md") == before, "the index to be as it was")
    print(f"\nAfter `memctl undo --by {session}`, the index is as it was.")


def share(demo: Demo) -> None:
    heading("5. Every agent starts with the same memory")
    demo.show("handoff", "--body", "Next: move staging to port 9090.")
    context = demo.hook("gemini", "SessionStart", "b71e04d2")
    check(
        sample_home.RULE in context and "port 9090" in context, "Gemini CLI to get the index and the handoff"
    )
    print("\nA Gemini CLI session is given the index, and then:\n")
    print(context[context.index("Handoff") :])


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
        for step in (audit, fix, race, undo_a_session, share):
            step(demo)
        demo.show("stop")
    print("\nEverything was as shown, and the temporary home is gone.")


if __name__ == "__main__":
    main()
