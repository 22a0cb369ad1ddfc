"""The embedding worker: the only process that loads numpy, the model and the vectors.

Requests and replies are lines of JSON on its standard input and output. It exits with status 0 when it has
been idle for long enough, or when its input ends, as happens if the daemon dies.
"""

import base64
import json
import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NoReturn

from memd import system

Request = dict[str, Any]
Embed = Callable[[str], Any]
"""Returns a text's vector, normalised to length 1."""

_ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "TOKENIZERS_PARALLELISM": "false",
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"),
}
"""The libraries read these as they are imported."""

_TOKENS = 256


def load(weights: str, tokenizer_file: str) -> Embed:
    """Load the model, try it once, and return the function that embeds a text."""
    import numpy as np
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(tokenizer_file)
    tokenizer.no_padding()
    tokenizer.enable_truncation(_TOKENS)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = 1, 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    input_names = [each.name for each in session.get_inputs()]

    # No batches: an int8 model scales by the whole batch, so a text's vector would depend on the others.
    def embed(text: str) -> Any:
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = session.run(None, {name: inputs[name] for name in input_names})[0][0].mean(axis=0)
        return mean / max(float(np.linalg.norm(mean)), 1e-9)

    embed("Does it run?")
    return embed


def serve(embed: Embed, idle: float) -> NoReturn:
    """Answer requests until the input ends, or until none has come for `idle` seconds.

    Background work has a thread of its own, so that it can run at a low priority and no query waits for it.
    """
    from memd.embedding.vectors import Unreadable, VectorCache

    cache, embed_query = VectorCache(), lru_cache(1)(embed)
    queues = {name: queue.SimpleQueue[Request]() for name in ("query", "background")}
    lock = threading.Lock()
    open_requests, last_answer = 0, time.monotonic()

    def answer(request: Request) -> Any:
        if request["op"] == "embed":
            vectors = (embed(text).astype("<f2").tobytes() for text in request["texts"])
            return [base64.b64encode(vector).decode() for vector in vectors]
        query = embed_query(request["query"])
        if request["op"] == "parts":
            return cache.parts(query, request["path"], request["numbers"])
        return [cache.nearest(query, **index) for index in request["indexes"]]

    def work(name: str) -> None:
        nonlocal open_requests, last_answer
        if name == "background":
            system.lower_thread_priority()
        while True:
            request = queues[name].get()
            try:
                reply = {"result": answer(request)}
            except Unreadable as error:
                reply = {"unreadable": error.path}
            with lock:
                print(json.dumps({"id": request["id"], **reply}), flush=True)
                open_requests, last_answer = open_requests - 1, time.monotonic()

    def read() -> None:
        nonlocal open_requests
        for line in sys.stdin.buffer:
            request = json.loads(line)
            with lock:
                open_requests += 1
            queues["background" if request.get("background") else "query"].put(request)

    for job in (read, *(partial(work, name) for name in queues)):
        threading.Thread(target=_then_exit, args=(job,), daemon=True).start()
    while True:
        with lock:
            left = idle if open_requests else last_answer + idle - time.monotonic()
            if left <= 0:
                os._exit(0)
        time.sleep(min(left, 3600))


def _then_exit(job: Callable[[], None]) -> NoReturn:
    """Run `job`, then end the whole process: with status 1 if `job` raised, else 0."""
    try:
        job()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def main() -> NoReturn:
    os.environ.update(_ENVIRONMENT, HF_HUB_OFFLINE="1")
    weights, tokenizer, idle = sys.argv[1:]
    serve(load(weights, tokenizer), float(idle))


if __name__ == "__main__":
    main()
