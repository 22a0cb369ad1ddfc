"""`why` as a store grows, the news of many stores, and the hook after a new note."""

import itertools
import json
import time
from collections.abc import Iterator
from pathlib import Path

from bench import machine, notes
from bench.measure import Measure, compare, expect
from memd.projects import claude_code
from tests.hooks.replay import event, put
from tests.sandbox import Sandbox

_STORES, _NEWS = 50, 10


def run(disk: Path) -> Iterator[Measure]:
    for measure in (_why, _news, _hook):
        with machine.sandbox(disk) as box:
            box.start()
            yield measure(box)


def _why(box: Sandbox) -> Measure:
    clients = [box.client(notes.write_store(box.home / str(count), count)) for count in (10_000, 1_000)]

    def why(number: int) -> float:
        began = time.perf_counter()
        expect("the lines found", clients[number].why("the zebra crossing")["total"], 1)
        return time.perf_counter() - began

    for client in clients:
        client.add("zebra", title="Zebra", hook="a road", body="Use the zebra crossing.")
    return compare(
        "why", "`why` at 10,000 notes, over 1,000", "s", lambda: why(0), lambda: why(1), rounds=5, must=15
    )


def _news(box: Sandbox) -> Measure:
    for number in range(_STORES):
        (project := box.home.resolve() / f"project-{number}").mkdir()
        root = notes.write_store(box.home / ".claude/projects" / claude_code.slug(str(project)) / "memory")
        with box.client(root, actor="session") as client:
            for note in range(_NEWS):
                client.add(f"new-{note}", title="New", hook="learned this week")

    def timed(*command: str) -> float:
        began = time.perf_counter()
        stores = json.loads(box.memctl(*command, "--everywhere", "--json").stdout)["stores"]
        taken = time.perf_counter() - began
        expect(
            "the stores with news",
            sum(len(store.get("items", ())) == _NEWS for store in stores),
            _STORES * ("news" in command),
        )
        return taken

    title = f"`news --everywhere` on {_STORES} stores with {_NEWS} new notes each, over `audit --everywhere`"
    return compare(
        "news", title, "s", lambda: timed("news", "--since", "7d"), lambda: timed("audit"), rounds=3, must=1
    )


def _hook(box: Sandbox) -> Measure:
    root, numbers = notes.write_store(box.home / "store"), itertools.count()
    box.client(root).search("anything")
    put(root / "edited.md", "One line.\n")

    def after(is_new: bool) -> float:
        number = next(numbers)
        file = root / (f"new-{number}.md" if is_new else "edited.md")
        tool = {"tool_name": "Write" if is_new else "Edit", "tool_input": {"file_path": str(file)}}
        box.memctl("hook", input=json.dumps(event("PreToolUse", "session", box.home, **tool)))
        put(
            file,
            f"---\ndescription: the note about deploys, {number}\n---\n"
            if is_new
            else f"{file.read_text()}{number}\n",
        )
        began = time.perf_counter()
        told = box.memctl("hook", input=json.dumps(event("PostToolUse", "session", box.home, **tool))).stdout
        taken = time.perf_counter() - began
        expect("whether the nearest notes were given", "nearest" in told, is_new)
        return taken

    title = "The hook after a new note, over that after an edit"
    return compare("new_note", title, "s", lambda: after(True), lambda: after(False), rounds=15, must=2)
