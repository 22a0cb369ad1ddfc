"""The hooks around an agent's write, beside a Python that only imports what a relay needs."""

import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import machine, notes
from bench.groups.command import process_ms
from bench.measure import Measure, compare, expect
from tests.sandbox import BIN, Sandbox


def run(disk: Path) -> Iterator[Measure]:
    with machine.sandbox(disk) as box:
        root = notes.write_store(box.home / "served")
        box.start()
        client = box.client(root)
        client.list()
        writes = itertools.count()

        def hook(name: str, file: Path) -> float:
            event = {
                "hook_event_name": name,
                "session_id": "bench",
                "cwd": str(box.home),
                "tool_name": "Edit",
            }
            sent = json.dumps({**event, "tool_input": {"file_path": str(file)}})
            return process_ms(box, BIN / "memctl", "hook", input=sent.encode())

        def around_a_write() -> float:
            file = root / f"{notes.note_id(next(writes))}.md"
            before = hook("PreToolUse", file)
            file.write_bytes(file.read_bytes() + b"more\n")
            return (before + hook("PostToolUse", file)) / 2

        def bare() -> float:
            return process_ms(box, sys.executable, "-c", "import json, socket")

        title = "`memctl hook`, over `import json, socket`"
        yield compare("hook", title, "ms", around_a_write, bare, rounds=31, must=1.3, aim=1.1)
        expect(
            "the writes under the session's name", len(client.history(by="bench")["commits"]), next(writes)
        )
        _give_cues(box)
        command = f"cd {box.home} && rm -f build/out.md && grep -rn memory src | sort > 'found lines.md' 2>&1"
        event = {"hook_event_name": "PreToolUse", "cwd": str(box.home), "tool_name": "Bash"}
        sent = json.dumps({**event, "tool_input": {"command": command}}).encode()
        yield compare(
            "hook_shell",
            "The same, for a shell command that names no store and matches none of 1,000 notes' cues",
            "ms",
            lambda: process_ms(box, BIN / "memctl", "hook", input=sent),
            bare,
            rounds=31,
            must=1.3,
        )
        title = "The same, for a file outside any store"
        yield compare(
            "hook_elsewhere", title, "ms", lambda: hook("PreToolUse", box.home / "x.md"), bare, rounds=15
        )


def _give_cues(box: Sandbox) -> None:
    """Open a store of 1,000 notes, each of which has a stated or a derived cue."""
    headers = ('when: ["git task{0}", "src/part{0}/**"]', "description: run `git chore{0}` first")
    files = {
        f"n{number}.md": f"---\n{headers[number % 10 > 0].format(number)}\n---\n" for number in range(1000)
    }
    with box.client(box.make_store("cued", files)) as client:
        expect(
            "the notes that a command calls up",
            client.brief(command="git task0; git chore1")["ids"],
            ["n0", "n1"],
        )
