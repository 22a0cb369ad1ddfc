import json
import socket

import msgspec
import pytest

from memd import limits, protocol
from memd.daemon import jsonrpc
from tests.daemon.wire import Wire, append, files, frame
from tests.sandbox import Sandbox


@pytest.fixture(scope="module")
def served():
    with Sandbox() as box:
        box.write_config('[stores.mem]\npath = "~/mem"')
        root = box.make_store(files={"note.md": "first\n"})
        box.start()
        yield box, root


@pytest.fixture
def wire(served):
    """Whatever a test sends, nothing changes and the same connection is still served."""
    box, root = served
    wire, before = Wire(box.socket), files(root)
    yield wire
    assert wire.ask(frame("hello", "last"))["id"] == "last"
    assert files(root) == before
    wire.close()


def commit(**change):
    return frame("commit", store="mem", changes=[{"op": "edit", "id": "note", **change}])


def nested(depth):
    """A `hello` that nests `depth` levels in all."""
    return b'{"jsonrpc":"2.0","id":1,"method":"hello","params":%b}\n' % (
        b"[" * (depth - 1) + b"]" * (depth - 1)
    )


BAD = {
    "not json": (b"hello\n", None, -32700, "not JSON"),
    "cut short": (b'{"jsonrpc":"2.0","id":1,\n', None, -32700, "not JSON"),
    "two objects": (frame("hello").strip() + frame("hello"), None, -32700, "not JSON"),
    "nan": (commit(set={"a": float("nan")}), None, -32700, "not JSON"),
    "latin-1": (commit(append="X").replace(b"X", b"\xe9"), None, -32700, "UTF-8"),
    "nul": (b"\0\0\0\n", None, -32700, "not JSON"),
    "lone surrogate": (commit(append="a\ud800b"), 1, -32700, "surrogate"),
    "lone low surrogate": (commit(append="a\udc80b"), 1, -32700, "surrogate"),
    "batch": (b"[" + frame("hello").strip() + b"]\n", None, -32600, "one JSON-RPC object"),
    "scalar": (b"7\n", None, -32600, "one JSON-RPC object"),
    "no version": (b'{"id":1,"method":"hello"}\n', 1, -32600, "2.0"),
    "no method": (b'{"jsonrpc":"2.0","id":1}\n', 1, -32600, "method"),
    "object as id": (frame("hello", {}), None, -32600, "`id`"),
    "stray member": (frame("hello").replace(b"params", b"param"), 1, -32600, "Did you mean params?"),
    "33 levels": (nested(33), 1, -32600, "deeper than 32"),
    "100,000 levels": (nested(100_000), 1, -32600, "deeper than 32"),
    "32 levels": (nested(32), 1, -32602, "Expected `object`"),
    "unknown method": (frame("comit"), 1, -32601, "Did you mean commit?"),
    "unknown parameter": (frame("get", store="mem", id="note", asof="1h"), 1, -32602, "Did you mean as_of?"),
    "misspelt guard": (commit(append="x", if_ref="r1"), 1, -32602, "Did you mean if_rev?"),
    "unknown in replace": (commit(replace={"old": "a", "neww": "b"}), 1, -32602, "Did you mean new?"),
    "unknown op": (commit(op="delete"), 1, -32602, "add, edit, remove, move"),
    "wrong type": (commit(append=3), 1, -32602, "changes[0].append"),
    "missing": (frame("get", store="mem"), 1, -32602, "`id`"),
    "huge number": (frame("diff", store="mem", seq=10**30), 1, -32602, "seq"),
    "no store": (frame("list"), 1, -32602, "names no store"),
    "nul in store": (frame("list", store="/a\0b"), 1, -32602, "NUL"),
    "relative store": (frame("list", store="../mem"), 1, -32602, "absolute"),
    "body without guard": (commit(body="x"), 1, -32602, "if_rev"),
    "path leaves store": (commit(op="move", path="../note.md"), 1, -32602, "leaves the store"),
    "nul in path": (commit(op="move", path="a\0.md"), 1, -32602, "control character"),
    "bad id": (commit(op="add", id="../x", title="t", hook="h"), 1, -32602, "cannot be an id"),
}


@pytest.mark.parametrize(("line", "id", "code", "says"), BAD.values(), ids=BAD)
def test_a_bad_request_is_invalid(wire, line, id, code, says):
    reply = wire.ask(line)
    data = reply["error"]["data"]
    assert (reply["id"], reply["error"]["code"], data["kind"]) == (id, code, "invalid")
    assert says in f"{data['message']} {data['hint']}"


@pytest.mark.parametrize(
    ("params", "found"),
    [
        ({"extra": 1}, ("extra", None)),
        ({"changes": [{"op": "edit", "id": "a", "extra": 1}]}, ("extra", ".changes[0]")),
    ],
)
def test_msgspec_still_words_an_unknown_field_as_jsonrpc_expects(params, found):
    """msgspec names the field only in its error's text. If this fails, update `jsonrpc._UNKNOWN_FIELD`."""
    with pytest.raises(msgspec.ValidationError) as caught:
        msgspec.json.decode(json.dumps(params), type=protocol.Commit)
    match = jsonrpc._UNKNOWN_FIELD.fullmatch(str(caught.value))
    assert match and match.groups() == found, f"msgspec {msgspec.__version__} says: {caught.value}"


def test_brackets_in_text_are_not_nesting(wire):
    assert wire.refusal("get", store="mem", id='\\"' + "[{" * 40 + "\\")["kind"] == "not_found"


def test_an_oversized_frame_is_refused_before_it_ends(wire):
    reply = wire.ask(b'{"jsonrpc":"2.0","id":7,"method":"' + b"x" * limits.REQUEST_BYTES)
    assert (reply["id"], reply["error"]["data"]["kind"]) == (7, "too_large")
    wire.send(b"x" * 2**20 + frame("hello", "part of the long line"))


def test_a_frame_of_exactly_the_limit_is_taken(wire):
    assert "result" in wire.ask(frame("hello").rjust(limits.REQUEST_BYTES + 1))
    assert "error" in wire.ask(frame("hello").rjust(limits.REQUEST_BYTES + 2))


def test_too_many_changes(wire):
    changes = append("x") * (limits.REQUEST_CHANGES + 1)
    assert wire.refusal("commit", store="mem", changes=changes)["kind"] == "too_large"


@pytest.mark.parametrize("id", [0, -1, 1.5, 10**30, "", "é\u2028"])
def test_an_id_comes_back_as_it_was_sent(wire, id):
    assert wire.ask(frame("hello", id))["id"] == id


def test_bom_crlf_blank_lines_and_single_bytes(wire):
    for byte in b'\xef\xbb\xbf{"jsonrpc":"2.0","id":null,"method":"hello","params":null}\r\n\r\n\n':
        wire.send(bytes([byte]))
    assert wire.read()["result"]["protocol"] == 1


def test_a_notification_gets_no_answer_even_when_it_fails(wire):
    wire.send(frame("hello", None) + frame("nonsense", None) + frame("get", None, store="mem", id="none"))
    assert wire.ask(frame("list", 5, store="mem"))["id"] == 5


def test_a_last_line_without_newline_is_answered_after_half_close(served):
    wire = Wire(served[0].socket)
    wire.send(frame("get", store="mem", id="note").strip())
    wire.socket.shutdown(socket.SHUT_WR)
    assert [json.loads(line)["result"]["text"] for line in wire.lines] == ["first\n"]
    wire.close()
