"""JSON-RPC 2.0 with one object per line (a frame): parses requests, and encodes replies. No I/O."""

import difflib
import json
import re
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from memd import limits, protocol
from memd.errors import Invalid, MemdError, TooLarge

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REFUSED = -32000
NO_ID = b"null"

P = TypeVar("P")

_EXAMPLE = 'Send one object per line, as in {"jsonrpc":"2.0","id":1,"method":"hello"}.'
_LEADING_ID = re.compile(
    rb'\s*\{(?:\s*"\w+"\s*:\s*"[\w.]*"\s*,)*?\s*"id"\s*:\s*(0|-?[1-9]\d*|"[\w.:-]*")\s*,'
)
# msgspec names an unknown field only in its error's text. A test fails if that text changes.
_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*?)`(?: - at `\$(.*)`)?", re.DOTALL)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_ONE_BRACKET = bytes.maketrans(b"{}", b"[]")
_CHANGES: dict[str, type[Struct]] = {
    "add": protocol.Add,
    "edit": protocol.Edit,
    "remove": protocol.Remove,
    "move": protocol.Move,
    "put": protocol.Put,
}


class RpcRequest(Struct, frozen=True):
    """A parsed request, whose `params` are still JSON."""

    id: bytes | None
    """The id as JSON, to be sent back unchanged. None for a notification, which gets no reply."""
    method: str
    params: bytes | Raw


class BadFrame(Exception):
    """A request that is refused before its method runs, with the JSON-RPC `code` and `id` for the reply."""

    def __init__(self, code: int, error: MemdError, id: bytes | None = NO_ID) -> None:
        self.code, self.error, self.id = code, error, id


class _Envelope(Struct):
    jsonrpc: Any = None
    id: Raw = Raw()
    method: Any = None
    params: Raw = Raw()


class _StrictEnvelope(_Envelope, forbid_unknown_fields=True):
    pass


_decode_envelope = msgspec.json.Decoder(_StrictEnvelope).decode
_encode = msgspec.json.Encoder().encode


def parse(frame: bytes) -> RpcRequest:
    """Parse one frame. Raises BadFrame if it is not a valid JSON-RPC request."""
    frame = frame.removeprefix(b"\xef\xbb\xbf")
    unknown_field_error = None
    try:
        if not frame.isascii():
            frame.decode()
        try:
            envelope: _Envelope = _decode_envelope(frame)
        except msgspec.ValidationError as error:
            msgspec.json.decode(frame, type=Raw)  # Broken JSON is the first thing to report.
            envelope, unknown_field_error = msgspec.json.decode(frame, type=_Envelope), error
    except UnicodeDecodeError:
        raise BadFrame(PARSE_ERROR, Invalid("the request is not UTF-8", "Encode it as UTF-8.")) from None
    except RecursionError:
        raise _too_deep(leading_id(frame)) from None
    except msgspec.ValidationError:
        raise BadFrame(INVALID_REQUEST, Invalid("the request is not one JSON-RPC object", _EXAMPLE)) from None
    except msgspec.DecodeError as error:
        raise _parse_error(frame, error) from None
    id = bytes(envelope.id) or None
    if id and id[0] in b"{[tf":
        raise BadFrame(INVALID_REQUEST, Invalid("`id` must be a number or a string", _EXAMPLE))
    if unknown_field_error:
        raise BadFrame(INVALID_REQUEST, _explain(unknown_field_error, frame, _Envelope), id or NO_ID)
    if envelope.jsonrpc != "2.0" or not isinstance(envelope.method, str):
        refusal = Invalid('a request needs "jsonrpc":"2.0" and the name of a "method"', _EXAMPLE)
        raise BadFrame(INVALID_REQUEST, refusal, id or NO_ID)
    if _nests_too_deep(frame):
        raise _too_deep(id)
    absent = len(envelope.params) <= 4 and bytes(envelope.params) in (b"", b"null")
    return RpcRequest(id, envelope.method, b"{}" if absent else envelope.params)


def _parse_error(frame: bytes, error: msgspec.DecodeError) -> BadFrame:
    """Return the error for a frame that msgspec cannot parse."""
    try:
        json.loads(frame, parse_constant=int)
    except (ValueError, RecursionError):
        return BadFrame(PARSE_ERROR, Invalid(f"the request is not JSON: {error}", _EXAMPLE))
    # `json` accepts what msgspec refused, so the cause is a lone surrogate: half of a UTF-16 pair.
    refusal = Invalid("the request has a lone surrogate, which is not text", "Send valid Unicode.")
    return BadFrame(PARSE_ERROR, refusal, leading_id(frame))


def _nests_too_deep(frame: bytes) -> bool:
    """Return whether a frame of valid JSON nests deeper than the limit.

    It uses only whole-buffer operations: a Python loop over 16 MiB would stall every client.
    """
    if frame.count(b"[") + frame.count(b"{") <= limits.REQUEST_NESTING:
        return False
    # Keep only the brackets outside strings, then remove one level of innermost pairs in each round.
    marks = frame.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_ONE_BRACKET, _NOT_STRUCTURE)
    brackets = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    for _ in range(limits.REQUEST_NESTING):
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)


def _too_deep(id: bytes | None) -> BadFrame:
    refusal = Invalid(f"the request nests deeper than {limits.REQUEST_NESTING} levels", "Flatten its values.")
    return BadFrame(INVALID_REQUEST, refusal, id)


def too_large(head: bytes) -> BadFrame:
    """Return the error for a frame over the size limit. `head` is the start of that frame."""
    refusal = TooLarge(
        f"the request is over {limits.REQUEST_BYTES // 2**20} MiB", "Split it into smaller ones."
    )
    return BadFrame(INVALID_REQUEST, refusal, leading_id(head))


def leading_id(frame: bytes) -> bytes:
    """Return the id near the start of a frame that cannot be parsed, or else null.

    A client with several requests in flight needs the id to know which one failed.
    """
    match = _LEADING_ID.match(frame[:256])
    return match[1] if match else NO_ID


def unknown_method(request: RpcRequest, valid: Iterable[str]) -> BadFrame:
    name = request.method[:100]
    return BadFrame(METHOD_NOT_FOUND, Invalid(f"unknown method {name!r}", _suggest(name, valid)), request.id)


def params(request: RpcRequest, shape: type[P]) -> P:
    """Decode the request's parameters as `shape`. Raises BadFrame if they do not fit."""
    try:
        decoded = msgspec.json.decode(request.params, type=shape)
    except msgspec.DecodeError as error:
        raise BadFrame(INVALID_PARAMS, _explain(error, request.params, shape), request.id) from None
    if isinstance(decoded, protocol.Commit) and len(decoded.changes) > limits.REQUEST_CHANGES:
        message = f"the commit has {len(decoded.changes)} changes, and the limit is {limits.REQUEST_CHANGES}"
        raise BadFrame(INVALID_PARAMS, TooLarge(message, "Split it into several commits."), request.id)
    return decoded


def _explain(error: msgspec.DecodeError, source: bytes | Raw, shape: Any) -> Invalid:
    """Turn msgspec's error into one with a hint, such as the valid name closest to a misspelt one."""
    unknown = _UNKNOWN_FIELD.fullmatch(str(error))
    if not unknown:
        detail = str(error)[:300].replace("`$.", "`")
        ops = f"A change's `op` is one of: {', '.join(_CHANGES)}."
        hint = (
            ops
            if detail.endswith((".op`", "]`")) and "op`" in detail
            else _list_valid(shape.__struct_fields__)
        )
        return Invalid(f"bad parameters: {detail}", hint)
    name, place = unknown[1][:100], (unknown[2] or "").lstrip(".")
    if place.endswith(".replace"):
        shape = protocol.Replacement
    elif change := re.fullmatch(r"changes\[(\d+)\]", place):
        shape = _change_shape(source, int(change[1]))
    where = f" in {place[:100]}" if place else ""
    return Invalid(f"unknown parameter {name!r}{where}", _suggest(name, shape.__struct_fields__))


def _change_shape(source: bytes | Raw, position: int) -> type[Struct]:
    """Return the struct for the change at `position` in a commit's parameters."""
    try:
        changes = msgspec.json.decode(
            msgspec.json.decode(source, type=dict[str, Raw])["changes"], type=list[Raw]
        )
        op = msgspec.json.decode(changes[position], type=dict[str, Raw])["op"]
        return _CHANGES[msgspec.json.decode(op, type=str)]
    except (msgspec.DecodeError, LookupError):  # A key was given twice.
        return protocol.Edit


def _suggest(name: str, valid: Iterable[str]) -> str:
    names = list(valid)
    near = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    return f"Did you mean {near[0]}? {_list_valid(names)}" if near else _list_valid(names)


def _list_valid(names: Iterable[str]) -> str:
    return f"Valid names: {', '.join(names)}." if names else "This method takes no parameters."


def result(id: bytes, value: object) -> bytes:
    """Return the frame for a successful reply."""
    return b'{"jsonrpc":"2.0","id":%b,"result":%b}\n' % (id, _json(value))


def failure(id: bytes, error: MemdError, code: int | None = None) -> bytes:
    """Return the frame for an error reply. `code` defaults to the one for the error's kind."""
    code = code or {"invalid": INVALID_PARAMS, "internal": INTERNAL_ERROR}.get(error.kind, REFUSED)
    body = {"code": code, "message": error.message, "data": error.to_wire()}
    return b'{"jsonrpc":"2.0","id":%b,"error":%b}\n' % (id, _json(body))


def notification(method: str, value: object) -> bytes:
    return _json({"jsonrpc": "2.0", "method": method, "params": value}) + b"\n"


def _json(value: object) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:  # A file name that is not UTF-8.
        return json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace")
