import asyncio
import copy
import json
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.sandbox import wait_for

NAMES = ["a.txt", "b.md", "A.txt", "My Note.md", "a", "a.md", "d", "d/a.txt", "d/e/f.json", "e/g", ".h",
         "d/.h/x", "README.md", "d/../a.txt", "d//a.txt", "a.txt/x", "../x", "", "é.xml"]  # fmt: skip
TEXTS = ["", "one", "one\n", "one\ntwo\nthree\nfour\nfive\nsix\n", "aaa\n", "two\r\nlines\r\n", "\ufeffé\n",
         "\n\n", "---\nname: x\nmetadata:\n  id: same\n---\none\n", "x" * 1500]  # fmt: skip
PARTS = ["one", "two", "e\n", "aa", "", "é", "four", "\r\n", "absent"]


@pytest.fixture
def make_tool(home):
    from memd.integrations.anthropic import MemoryTool

    return MemoryTool


def stock_tool(folder):
    from anthropic.tools.memory import BetaLocalFilesystemMemoryTool

    return BetaLocalFilesystemMemoryTool(str(folder))


def outcome(tool, command, path=None, **fields):
    from anthropic.lib.tools import ToolError

    named = {} if path is None else {"path": f"/memories/{path}"}
    try:
        return tool.call({"command": command, **named, **fields}).partition("\nmemd: ")[0]
    except ToolError as error:
        return f"error: {error}"


def tree(root):
    found = {str(path.relative_to(root)): path.is_file() and path.read_bytes() for path in root.rglob("*")}
    return {path: data for path, data in found.items() if (path, data) != ("MEMORY.md", b"")}


def random_command(rng, root):
    def name():
        return rng.choice(sorted(tree(root)) or NAMES) if rng.random() < 0.6 else rng.choice(NAMES)

    lines = [rng.randint(-2, 7), rng.randint(-2, 7)]
    return rng.choice(
        [
            *[{"command": "create", "path": rng.choice(NAMES), "file_text": rng.choice(TEXTS)}] * 3,
            {"command": "view", "path": name()},
            {"command": "view", "path": name(), "view_range": lines},
            *[
                {
                    "command": "str_replace",
                    "path": name(),
                    "old_str": rng.choice(PARTS),
                    "new_str": rng.choice(TEXTS),
                }
            ]
            * 2,
            {"command": "insert", "path": name(), "insert_line": lines[0], "insert_text": rng.choice(TEXTS)},
            {"command": "delete", "path": name()},
            {
                "command": "rename",
                "old_path": f"/memories/{name()}",
                "new_path": f"/memories/{rng.choice(NAMES)}",
            },
        ]
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_random_commands_do_what_the_stock_tool_does(make_tool, tmp_path, seed):
    rng, stock, ours = random.Random(seed), stock_tool(tmp_path / "stock"), make_tool(tmp_path / "ours")
    succeeded = set()
    for _ in range(300):
        command = random_command(rng, stock.memory_root)
        expected = outcome(stock, **command)
        assert outcome(ours, **command) == expected, command
        assert tree(ours.memory_root) == tree(stock.memory_root), command
        succeeded |= set() if expected.startswith("error") else {command["command"]}
    assert len(succeeded) == 6
    assert (ours.clear_all_memory(), tree(ours.memory_root)) == (stock.clear_all_memory(), {})


@pytest.mark.parametrize("given", ["base", "memories", "base_path"])
def test_it_takes_over_the_stock_tools_folder(make_tool, home, tmp_path, given):
    stock = stock_tool(tmp_path)
    for path in ("notes.txt", "deep/plan.md", "other.json"):
        outcome(stock, "create", path, file_text="one\n")
    listing = outcome(stock, "view", "")
    where = {"base": tmp_path, "memories": stock.memory_root}.get(given)
    ours = make_tool(where, actor="app") if where else make_tool(base_path=tmp_path, actor="app")
    assert outcome(ours, "view", "") == listing
    outcome(ours, "str_replace", "notes.txt", old_str="one", new_str="two")
    client = home.client(stock.memory_root)
    [edit] = client.history(limit=1)["commits"]
    assert (edit["actor"], edit["ids"]) == ("app", ["notes.txt"])

    # No request has named this file, and only the watcher can see that it goes.
    (stock.memory_root / "other.json").unlink()
    wait_for(lambda: home.log()[-1].get("id") == "other.json")
    client.undo(home.log()[-1]["seq"])
    client.undo(edit["seq"])
    assert outcome(stock, "view", "notes.txt") == outcome(ours, "view", "notes.txt")
    assert tree(stock.memory_root) == {"deep": False} | dict.fromkeys(
        ("notes.txt", "deep/plan.md", "other.json"), b"one\n"
    )
    assert [hit["id"] for hit in client.search("one", limit=9)["hits"]].count("notes.txt") == 1


def test_the_index_is_a_file_like_any_other(make_tool, tmp_path):
    stock, ours = stock_tool(tmp_path / "stock"), make_tool(tmp_path / "ours")
    long = "".join(f"- line {number}\n" for number in range(300))
    there, away = "/memories/MEMORY.md", "/memories/old.md"
    for command in (
        {"command": "view", "path": "MEMORY.md"},
        *[{"command": "create", "path": "MEMORY.md", "file_text": long}] * 2,
        {"command": "rename", "old_path": there, "new_path": away},
        {"command": "view", "path": ""},
        {"command": "rename", "old_path": away, "new_path": there},
        {"command": "insert", "path": "MEMORY.md", "insert_line": 0, "insert_text": "top"},
        *[{"command": "delete", "path": "MEMORY.md"}] * 2,
    ):
        assert outcome(ours, **command) == outcome(stock, **command), command
        assert tree(ours.memory_root) == tree(stock.memory_root), command


def test_bad_input_is_explained_and_changes_nothing(make_tool, tmp_path):
    tool = make_tool(tmp_path)
    (tmp_path / "d").mkdir()
    (tmp_path / "d/latin.txt").write_bytes(b"caf\xe9")
    (tmp_path / "f").mkdir()
    (tmp_path / "f/link").symlink_to("../d")
    for said, command in {
        "needs `file_text`": {"command": "create", "path": "a"},
        "must start with /memories": {"command": "view"},
        "needs `insert_line`": {"command": "insert", "path": "a", "insert_text": "x"},
        "where the secret is kept": {
            "command": "create",
            "path": "a",
            "file_text": "AKIA" + "Q7RT2MXP4LZK9WVB",
        },
        "reserved for git": {"command": "create", "path": ".git/config", "file_text": ""},
        "control character": {"command": "create", "path": "a\0", "file_text": ""},
        "too long": {"command": "create", "path": "n" * 300, "file_text": ""},
        "not valid UTF-8": {"command": "create", "path": "a", "file_text": "\ud800"},
        "smaller files": {"command": "create", "path": "a", "file_text": "x" * 2**23},
        "not UTF-8 text": {"command": "str_replace", "path": "d/latin.txt", "old_str": "c", "new_str": "C"},
        "is not UTF-8": {"command": "rename", "old_path": "/memories/d", "new_path": "/memories/e"},
        "not a regular file": {"command": "delete", "path": "f"},
    }.items():
        reply = outcome(tool, **command)
        assert reply.startswith("error: ") and said in reply
    assert tree(tmp_path) == {"d": False, "d/latin.txt": b"caf\xe9", "f": False, "f/link": False}


def test_a_copy_writes_to_the_same_store(make_tool, tmp_path):
    outcome(copy.deepcopy(make_tool(tmp_path)), "create", "a.txt", file_text="text")
    assert (tmp_path / "a.txt").read_text() == "text"


@pytest.fixture
def model():
    """A server that has the model create a file, edit it and view it. `results` are the tool's replies."""
    path = "/memories/notes.txt"
    steps = [
        {"command": "create", "path": path, "file_text": "likes tea\n"},
        {"command": "str_replace", "path": path, "old_str": "coffee", "new_str": "x"},
        {"command": "str_replace", "path": path, "old_str": "tea", "new_str": "coffee"},
    ]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            said = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
            server.results += said if isinstance(said, list) else []
            turn = len(server.results)
            step = steps[turn : turn + 1]
            calls = [
                {"type": "tool_use", "id": f"call{turn}", "name": "memory", "input": each} for each in step
            ]
            message = {"id": f"msg{turn}", "type": "message", "role": "assistant", "model": "m"}
            message |= {"content": calls or [{"type": "text", "text": "Saved."}]}
            message |= {"stop_reason": "tool_use" if calls else "end_turn"}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(
                json.dumps(message | {"usage": {"input_tokens": 1, "output_tokens": 1}}).encode()
            )

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.results = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("is_async", [False, True])
def test_it_runs_in_the_sdks_tool_runner(home, model, tmp_path, monkeypatch, is_async):
    import anthropic

    from memd.integrations.anthropic import AsyncMemoryTool, MemoryTool

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    connect, tool = (
        (anthropic.AsyncAnthropic, AsyncMemoryTool) if is_async else (anthropic.Anthropic, MemoryTool)
    )
    client = connect(api_key="dummy", base_url=f"http://127.0.0.1:{model.server_port}")
    asked = [{"role": "user", "content": "Remember this."}]
    runner = client.beta.messages.tool_runner(
        model="m", max_tokens=99, tools=[tool(tmp_path)], messages=asked
    )
    last = asyncio.run(runner.until_done()) if is_async else runner.until_done()
    assert last.content[0].text == "Saved."
    assert [each.get("is_error", False) for each in model.results] == [False, True, False]
    assert (tmp_path / "notes.txt").read_text() == "likes coffee\n"
    assert len(home.client(tmp_path).history("notes.txt")["commits"]) == 2


def test_str_replace_with_no_new_str_deletes(make_tool, tmp_path):
    ours = make_tool(tmp_path)
    outcome(ours, "create", "a.txt", file_text="one two three\n")
    assert "edited" in outcome(ours, "str_replace", "a.txt", old_str="two ")
    assert "needs `new_str`" in outcome(ours, "str_replace", "a.txt", old_str="one", new_str=1)
    assert (ours.memory_root / "a.txt").read_text() == "one three\n"
