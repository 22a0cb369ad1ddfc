import contextlib
import os
import shutil
import signal
import sys

import pytest

# Records each call. Its units are a real socket activator, running the real daemon.
SYSTEMCTL = """\
#!/bin/sh
shift
echo "$*" >> "$HOME/calls"
socket="$HOME/.local/state/memd/memd.sock"
alive() { [ -e "$HOME/pid" ] && grep -qs '^State:.[^Z]' "/proc/$(cat "$HOME/pid")/status"; }
case $1 in
  show-environment) [ ! -e "$HOME/no-manager" ] && echo "HOME=${MANAGER_HOME:-$HOME}" ;;
  is-active) [ "$2" = memd.socket ] || [ ! -e "$HOME/idle" ] && alive ;;
  is-enabled) [ -e "$HOME/enabled" ] ;;
  enable) touch "$HOME/enabled" ;;
  disable) rm -f "$HOME/enabled" ;;
  start)
    [ -e "$HOME/broken" ] && { echo "Job for memd.service failed." >&2; exit 1; }
    umask 077
    systemd-socket-activate -l "$socket" "PYTHON" -m memd </dev/null >/dev/null 2>&1 &
    echo $! > "$HOME/pid"
    while [ ! -S "$socket" ] && alive; do sleep 0.01; done ;;
  stop)
    alive && kill "$(cat "$HOME/pid")"
    while alive; do sleep 0.01; done
    [ ! -e "$HOME/pid" ] || rm -f "$HOME/pid" "$socket" ;;
esac
"""


@pytest.fixture
def inside(box, monkeypatch):
    """The test process itself has the sandbox's environment, and no other."""
    for name in list(os.environ):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    (box.home / "bin").mkdir()
    # A developer's own agents and service manager stay out of it.
    (box.home / "bin/systemctl").write_text("#!/bin/sh\nexit 1\n")
    (box.home / "bin/systemctl").chmod(0o755)
    box.env["PATH"] = f"{box.home / 'bin'}:/usr/bin:/bin"
    del box.env["MEMD_AUTOSTART"]
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    return box


@pytest.fixture
def managed(inside):
    if not shutil.which("systemd-socket-activate"):
        pytest.skip("needs systemd's tools")
    (inside.home / "bin/systemctl").write_text(SYSTEMCTL.replace("PYTHON", sys.executable))
    yield inside
    with contextlib.suppress(OSError):
        os.kill(int((inside.home / "pid").read_text()), signal.SIGKILL)
