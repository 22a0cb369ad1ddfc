"""Runs a program of the user's as a filter: text goes to its standard input, and its answer comes back."""

import contextlib
import os
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import IO, NamedTuple

from memd import errors

_STDERR_BYTES = 1000
_POLL_SECONDS = 0.05


class Finished(NamedTuple):
    stdout: bytes
    stderr: str
    """Only its end."""
    code: int | None
    """None if the program timed out."""

    def failure(self, program: str, timeout: float) -> str:
        """Return the message for a program that did not succeed."""
        if self.code is None:
            outcome = f"did not finish within {timeout:g} s, and was stopped"
        else:
            outcome = f"exited with {self.code}" if self.code > 0 else f"was ended by signal {-self.code}"
        return f"{program} {outcome}" + (f": {self.stderr}" if self.stderr else "")


def exit_on_signals() -> None:
    """Make a signal end this process by an exception, so that `run` stops its program.

    The program has its own process group, which the signal misses.
    """
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))


def run(
    command: Sequence[str],
    blocks: Iterable[str],
    *,
    variables: Mapping[str, str],
    timeout: float,
    max_bytes: int,
    cwd: str | None = None,
    on_wait: Callable[[], None] = lambda: None,
) -> Finished:
    """Run the command on `blocks`. Raises OSError if it cannot start, or the error from reading `blocks`.

    Its output is dropped once there is more than `max_bytes` of it.
    """
    process = subprocess.Popen(
        command,
        env={**os.environ, **variables},
        cwd=cwd,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    )
    failures: list[errors.MemdError] = []
    try:
        # Write from a thread, so that the timeout still applies if the input is a pipe that stalls.
        threading.Thread(target=_feed, args=(blocks, process.stdin, failures), daemon=True).start()
        finished = _collect(process, timeout, max_bytes, on_wait)
    finally:
        _kill_group(process)
        process.wait()
    if failures:
        raise failures[0]
    return finished


def _feed(blocks: Iterable[str], pipe: IO[bytes], failures: list[errors.MemdError]) -> None:
    """Write the text to the command's standard input. An error in reading it is appended to `failures`."""
    # The command may answer without reading everything. The pipe then breaks, or the caller closes the input
    # file while this thread is still reading it (ValueError).
    with contextlib.suppress(BrokenPipeError, ValueError), pipe:
        try:
            for block in blocks:
                rest = memoryview(block.encode())
                while rest:
                    rest = rest[pipe.write(rest) :]
        except errors.MemdError as error:
            failures.append(error)


def _collect(
    process: subprocess.Popen[bytes], timeout: float, max_bytes: int, on_wait: Callable[[], None]
) -> Finished:
    assert process.stdout and process.stderr
    out, err, code = bytearray(), b"", None
    deadline = time.monotonic() + timeout
    with process.stdout, process.stderr, selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        selector.register(process.stderr, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            on_wait()
            # Poll for the exit instead of waiting for EOF: a leftover child may keep the pipes open.
            code = process.poll()
            ready = selector.select(_POLL_SECONDS if code is None else 0)
            if code is not None and not ready:
                break
            for key, _ in ready:
                if not (data := os.read(key.fd, 1 << 16)):
                    selector.unregister(key.fileobj)
                elif key.fileobj is process.stderr:
                    err = (err + data)[-_STDERR_BYTES:]
                elif len(out) <= max_bytes:
                    out += data
    return Finished(bytes(out), err.decode(errors="replace").strip(), code)


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    """Kill the command and any children that it left in its process group."""
    # macOS raises PermissionError for a group that has only zombies.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
