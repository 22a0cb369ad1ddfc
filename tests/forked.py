"""Starts memd and memctl by forking a process that has their modules loaded, which is most of their time."""

import multiprocessing
import os
import pkgutil
import runpy
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from memd.cli import commands

_COMMANDS = [f"{commands.__name__}.{each.name}" for each in pkgutil.iter_modules(commands.__path__)]
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    ["memd.daemon.main", "memd.daemon.server", "memd.cli.app", *_COMMANDS, __name__]
)


class Process:
    """A real process, with as much of `Popen` as the tests use. `streams` are three files' paths."""

    def __init__(self, argv, env, cwd, streams):
        self._process = _processes.Process(target=_run, args=(argv, env, cwd, streams), daemon=True)
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("memd", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(argv, *, input, env, cwd, timeout):
    """Like `subprocess.run`, with the output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_text(input, encoding="utf-8")
        process = Process(argv, env, cwd, streams)
        try:
            code = process.wait(timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(argv, code, *(each.read_text("utf-8") for each in streams[1:]))


def _run(argv, env, cwd, streams):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    time.tzset()
    for descriptor, (name, mode) in enumerate((("stdin", "r"), ("stdout", "a"), ("stderr", "a"))):
        with open(streams[descriptor], mode) as file:
            os.dup2(file.fileno(), descriptor)
        setattr(sys, name, open(descriptor, mode, encoding="utf-8", closefd=False))  # noqa: SIM115
    sys.argv = argv
    runpy.run_path(argv[0], run_name="__main__")
