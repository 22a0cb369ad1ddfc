"""Answers the question by running the user's `distill.command`, with the text on its standard input."""

import contextlib
import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Iterable
from typing import IO

from memd import errors
from memd.config.settings import DistillSettings

_PLACEHOLDER = "{question}"
_STDERR_BYTES = 1000
_POLL_SECONDS = 0.05


def ask(blocks: Iterable[str], question: str, settings: DistillSettings) -> tuple[str, bool]:
    """Run the command. Return its answer, and whether the answer was truncated to `max_chars`.

    The question replaces `{question}` in the arguments, or else is added as the last argument.
    """
    program, *arguments = settings.command
    if not any(_PLACEHOLDER in argument for argument in arguments):
        arguments.append(_PLACEHOLDER)
    try:
        process = subprocess.Popen(
            [os.path.expanduser(program), *(word.replace(_PLACEHOLDER, question) for word in arguments)],
            env={**os.environ, "MEMD_QUESTION": question},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
    except OSError as error:
        hint = 'Check distill.command in the config. It is a list of arguments: ["llm", "{question}"].'
        raise errors.Invalid(f"cannot run {program}: {error.strerror}", hint) from None

    failures: list[errors.MemdError] = []
    try:
        # Write from a thread, so that the timeout still applies if the input is a pipe that stalls.
        threading.Thread(target=_feed, args=(blocks, process.stdin, failures), daemon=True).start()
        out, err, code = _collect(process, settings)
    finally:
        _kill_group(process)
        process.wait()
    if failures:
        raise failures[0]
    if code != 0:
        raise _failure(program, code, err.decode(errors="replace").strip(), settings.timeout)
    answer = out.decode(errors="replace")
    return answer[: settings.max_chars], len(answer) > settings.max_chars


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


def _collect(process: subprocess.Popen[bytes], settings: DistillSettings) -> tuple[bytes, bytes, int | None]:
    """Wait for the command. Return the start of stdout, the end of stderr, and the exit code.

    The exit code is None if the command timed out.
    """
    assert process.stdout and process.stderr
    out, err, code = bytearray(), b"", None
    deadline = time.monotonic() + settings.timeout
    with process.stdout, process.stderr, selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        selector.register(process.stderr, selectors.EVENT_READ)
        while time.monotonic() < deadline:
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
                elif len(out) <= 4 * settings.max_chars:  # A character has at most four bytes.
                    out += data
    return bytes(out), err, code


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    """Kill the command and any children that it left in its process group."""
    # macOS raises PermissionError for a group that has only zombies.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _failure(program: str, code: int | None, stderr: str, timeout: float) -> errors.Unavailable:
    """Return the error for a command that failed or, if `code` is None, timed out."""
    hint = "Try the command by hand, or remove distill.command from the config to get passages instead."
    if code is None:
        outcome = f"did not finish within {timeout:g} s, and was stopped"
        hint = "Raise distill.timeout in the config, or use a smaller file."
    else:
        outcome = f"exited with {code}" if code > 0 else f"was ended by signal {-code}"
    return errors.Unavailable(f"{program} {outcome}" + (f": {stderr}" if stderr else ""), hint)
