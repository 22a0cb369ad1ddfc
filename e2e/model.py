"""A model server on loopback that says what a test tells it to, in each agent's wire format.

Each session has a server of its own. A request waits there until the test gives the reply, so a script is
plain test code, and a session can be held for as long as another needs.
"""

import contextlib
import json
import queue
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Call(NamedTuple):
    """A reply that uses a tool. Any other reply is a string, and ends the turn."""

    id: str
    tool: str
    input: dict | str


def tool(name, text=None, /, **fields):
    """`text` is for a tool that takes free text, as `apply_patch` does."""
    return Call(f"toolu_{uuid.uuid4().hex}", name, fields if text is None else text)


def messages_events(reply):
    if isinstance(reply, Call):
        block = {"type": "tool_use", "id": reply.id, "name": reply.tool, "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(reply.input)}, "tool_use"
    else:
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}, "end_turn"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": "scripted"}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses_events(reply):
    if not isinstance(reply, Call):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
    elif isinstance(reply.input, str):
        item = {"type": "custom_tool_call", "call_id": reply.id, "name": reply.tool, "input": reply.input}
    else:
        namespace, _, name = reply.tool.rpartition("__")
        item = {"type": "function_call", "call_id": reply.id, "name": name}
        item |= {"arguments": json.dumps(reply.input), **({"namespace": namespace} if namespace else {})}
    response = {"id": f"resp_{uuid.uuid4().hex}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def chat_events(reply):
    if isinstance(reply, Call):
        function = {"name": reply.tool, "arguments": json.dumps(reply.input)}
        delta = {"tool_calls": [{"index": 0, "id": reply.id, "type": "function", "function": function}]}
    else:
        delta = {"content": reply}
    chunk = {"id": f"chat_{uuid.uuid4().hex}", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    end = "tool_calls" if isinstance(reply, Call) else "stop"
    return [
        {**chunk, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": None}]},
        {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": end}]},
        "[DONE]",
    ]


def gemini_events(reply):
    is_call = isinstance(reply, Call)
    part = {"functionCall": {"name": reply.tool, "args": reply.input}} if is_call else {"text": reply}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


_FORMATS = {
    "/v1/messages": messages_events,
    "/v1/responses": responses_events,
    "/v1/chat/completions": chat_events,
    "streamGenerateContent": gemini_events,
}


def _encoded(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = queue.Queue()
        self.needs_tools = True
        """Whether a request that offers no tools is the client's own business, such as a session's title."""
        self._replies = queue.Queue()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reply(self, reply, barrier=None):
        """Answer the request that is waiting; with a barrier, at the moment when all its parties do."""
        self._replies.put((reply, barrier))

    def answer(self, request):
        self.requests.put(request)
        reply, barrier = self._replies.get()
        if barrier:
            barrier.wait()
        return reply

    def close(self):
        self.reply("Closed.")
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not (events_of := _FORMATS.get(self.path.partition("?")[0].rpartition(":")[2])):
            self.send_error(404)
            return
        request = json.loads(body)
        # On a terminal, Codex offers a tool even when it asks for a title.
        is_for_title = not request.get("tools") or b"single-line task title" in body
        is_for_test = not (is_for_title and self.server.needs_tools)
        reply = self.server.answer(request) if is_for_test else "Nothing to say."
        stream = "".join(map(_encoded, events_of(reply)))
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Content-Length", str(len(stream)))
            self.end_headers()
            self.wfile.write(stream.encode())

    def log_message(self, *_):
        pass
