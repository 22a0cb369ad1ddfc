"""The daemon's side of the embedding worker: starts it on demand, sends requests and handles crashes."""

import contextlib
import itertools
import json
import math
import os
import queue
import subprocess
import threading
import time
from concurrent.futures import Future
from typing import Any

from memd.config.settings import HOUR, RecallSettings
from memd.embedding import extra, model
from memd.logger import Log
from memd.store.model.document import digest

_FIRST_PAUSE_SECONDS = 30.0
_HUNG_SECONDS = 20.0
_SAMPLE_BYTES = 1 << 16


class NoModel(Exception):
    """The model cannot be used, so the search goes by keywords.

    `warning` says why. It is None if the user has neither configured the model nor installed the extra.
    """

    def __init__(self, why: str | None = None) -> None:
        self.warning = why and f"searched by keywords only: {why}"


class Unreadable(Exception):
    """The worker cannot read the search index whose path is this exception's argument."""


class _Worker:
    """One worker process. Threads read and write its pipes, so that a frozen worker cannot block a caller."""

    def __init__(self, command: list[str]) -> None:
        self.popen = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self.has_answered = False
        self.ended = False
        self._lock = threading.Lock()
        self._ids = itertools.count()
        self._waiting: dict[int, Future[Any]] = {}
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        for job in (self._read, self._write):
            threading.Thread(target=job, name="embedder", daemon=True).start()

    def send(self, request: dict[str, Any]) -> Future[Any]:
        """Queue a request. Return a future for the reply, which is None if the worker exits first."""
        future: Future[Any] = Future()
        with self._lock:
            if self.ended:
                future.set_result(None)
            else:
                self._waiting[id := next(self._ids)] = future
                self._outbox.put(json.dumps({**request, "id": id}).encode() + b"\n")
        return future

    def _write(self) -> None:
        assert self.popen.stdin
        with contextlib.suppress(OSError), self.popen.stdin as pipe:
            while line := self._outbox.get():
                pipe.write(line)
                pipe.flush()

    def _read(self) -> None:
        assert self.popen.stdout
        with self.popen.stdout as pipe:
            for line in pipe:
                with contextlib.suppress(
                    ValueError, KeyError, TypeError
                ):  # Not a reply: a library printed it.
                    reply = json.loads(line)
                    self.has_answered = True
                    self._waiting.pop(reply["id"]).set_result(reply)
        self.popen.wait()
        self._outbox.put(None)
        with self._lock:
            self.ended = True
            for future in self._waiting.values():
                future.set_result(None)


class Embedder:
    """Manages the worker. After a crash it waits, twice as long each time, before it starts another."""

    def __init__(self, settings: RecallSettings, log: Log) -> None:
        self._settings = settings
        self._log = log
        self._lock = threading.Lock()
        self._process: _Worker | None = None
        self._model: model.Model | None = None
        self._file_stats: object = None
        self._name = ""
        self._crashes = 0
        self._paused_until = 0.0
        self._closed = False

    @property
    def is_warm(self) -> bool:
        """Whether a worker is running and has loaded the model."""
        process = self._process
        return bool(process and process.has_answered and not process.ended)

    def ready(self) -> str:
        """Find the model and return its fingerprint. Raises NoModel if it cannot be used now.

        If the model's files have changed, the worker is stopped, so that the next request loads the new ones.
        """
        configured = self._settings.model
        found = model.find(configured)
        if not self.is_warm and not extra.is_installed():
            raise NoModel(
                configured and "the `semantic` extra is missing (`memctl doctor` says how to add it)"
            )
        if not found:
            raise NoModel(
                f"there is no model in {configured}, which `[recall] model` names"
                if configured
                else "the model has not been fetched yet (memctl model fetch)"
            )
        with self._lock:
            try:
                file_stats = [(path, (s := os.stat(path)).st_size, s.st_mtime_ns) for path in found[1:]]
                if file_stats != self._file_stats:
                    self._name = _fingerprint(found)
                    self._stop()
                    self._model, self._file_stats, self._crashes, self._paused_until = (
                        found,
                        file_stats,
                        0,
                        0.0,
                    )
            except OSError as error:
                raise NoModel(f"cannot read the model in {found.folder}: {error.strerror}") from None
            self._check_pause()
            return self._name

    def _check_pause(self) -> None:
        """Raise NoModel if the embedder is closed, or is still waiting after a crash."""
        if self._closed:
            raise NoModel
        if time.monotonic() < self._paused_until:
            raise NoModel("the model crashed, and is tried again later (`memctl model fetch` checks it)")

    def ask(self, request: dict[str, Any], deadline: float = math.inf) -> Any:
        """Send a request to the worker and return its result. Raises NoModel or Unreadable.

        Missing the caller's `deadline` does not count as a crash. A worker that hangs for too long does.
        """
        # Background work has a low priority, so on a busy machine a long wait is normal.
        hung_at = time.monotonic() + (HOUR if request.get("background") else _HUNG_SECONDS)
        for last_try in (False, True):
            process = self._ensure_worker()
            try:
                reply = process.send(request).result(max(0.0, min(hung_at, deadline) - time.monotonic()))
            except TimeoutError:
                if time.monotonic() < hung_at:
                    raise NoModel("the model did not answer in time") from None
                reply = None
            if reply and "result" in reply:
                return reply["result"]
            if reply:
                raise Unreadable(reply["unreadable"])
            # Exit status 0 is no crash: the worker may have timed out idle just as the request was sent.
            if process.popen.returncode != 0 or last_try:
                with self._lock:
                    if self._process is process:
                        self._record_crash(process.popen.returncode)
                    self._check_pause()
        raise NoModel("the model was being replaced")

    def _ensure_worker(self) -> _Worker:
        with self._lock:
            self._check_pause()
            assert self._model
            if not self._process or self._process.ended:
                if self._process and self._process.popen.returncode == 0:
                    self._crashes = 0
                elif self._process:
                    self._record_crash(self._process.popen.returncode)
                    self._check_pause()
                try:
                    self._process = _Worker(model.worker_command(self._model, self._settings.model_idle))
                except OSError as error:
                    self._record_crash(None)
                    raise NoModel(f"cannot start the model: {error.strerror}") from None
            return self._process

    def _record_crash(self, code: int | None) -> None:
        self._stop()
        pause = min(HOUR, _FIRST_PAUSE_SECONDS * 2 ** min(self._crashes, 10))
        self._crashes, self._paused_until = self._crashes + 1, time.monotonic() + pause
        self._log.warning("model_crashed", code=code, retry_in=pause)

    def _stop(self) -> None:
        if self._process:
            self._process.popen.kill()
        self._process = None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._stop()


def _fingerprint(found: model.Model) -> str:
    """Return an id for the model's content, so that moving or refetching it keeps the vectors valid."""
    size = os.path.getsize(found.weights)
    with open(found.weights, "rb") as file:
        file.seek(size // 2)
        return f"{size} {digest(file.read(_SAMPLE_BYTES))}"
