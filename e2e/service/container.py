"""A small Debian with a booted systemd, in namespaces of its own. It needs root and mmdebstrap."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.sandbox import wait_for

CHECKOUT = Path(__file__).resolve().parents[2]
_PACKAGES = "systemd,dbus-user-session,libpam-systemd,python3-venv,git,procps,openssh-server,openssh-client"
_LIBRARY = "opt/memd/lib/python3.11/site-packages"
# These would act on the host's kernel, or wait for a console.
_MASKED = [
    *(f"systemd-{name}.service" for name in ("sysctl", "binfmt", "modules-load", "pstore", "random-seed")),
    *("systemd-journald-audit.socket", "console-getty.service", "getty@tty1.service", "e2scrub_reap.service"),
    *(f"{name}.timer" for name in ("fstrim", "e2scrub_all", "apt-daily", "apt-daily-upgrade")),
]
_BOOT = """
mount --bind "$1" "$1"
cd "$1"
mount -t proc none proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro none sys
mount -t cgroup2 none sys/fs/cgroup
mount -t tmpfs -o mode=755 none dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev
mkdir -p dev/pts dev/shm host
pivot_root . host
umount -l /host
dropped=-sys_module,-sys_time,-sys_rawio,-mknod,-syslog,-audit_control
exec setpriv --bounding-set=$dropped /lib/systemd/systemd
"""
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def build(root):
    """Make the system in `root`, with the user `ann` and memd's dependencies."""
    subprocess.run(
        ["mmdebstrap", "-q", "--variant=minbase", f"--include={_PACKAGES}", "bookworm", root], check=True
    )
    for command in (
        ["useradd", "-m", "-p", "*", "ann"],
        ["python3", "-m", "venv", "--without-pip", "/opt/memd"],
    ):
        subprocess.run(["chroot", root, *command], env={"PATH": _PATH}, check=True)
    (root / "var/lib/systemd/linger").mkdir(parents=True, exist_ok=True)
    (root / "var/lib/systemd/linger/ann").touch()
    (root / "etc/systemd/journald.conf").write_text("[Journal]\nReadKMsg=no\nAudit=no\nStorage=persistent\n")
    for unit in _MASKED:
        (root / "etc/systemd/system" / unit).symlink_to(os.devnull)
    wheels_only = ("--python-version=3.11", "--only-binary=:all:", "--root-user-action=ignore")
    install = [sys.executable, "-m", "pip", "install", "-q", *wheels_only, f"--target={root / _LIBRARY}"]
    subprocess.run([*install, CHECKOUT], check=True)
    script = (root / _LIBRARY / "bin/memctl").read_text().partition("\n")[2]
    (root / "opt/memd/bin/memctl").write_text(f"#!/opt/memd/bin/python\n{script}")
    (root / "opt/memd/bin/memctl").chmod(0o755)


class Container:
    def __init__(self, root, init):
        self._root, self._init = root, init

    def install(self, commit=None):
        """Put memd's code in place: as a git commit has it, or else as the checkout has."""
        package = self._root / _LIBRARY / "memd"
        shutil.rmtree(package)
        if commit:
            archive = subprocess.run(
                ["git", "archive", commit, "memd"], cwd=CHECKOUT, capture_output=True, check=True
            )
            subprocess.run(["tar", "-x"], input=archive.stdout, cwd=package.parent, check=True)
        else:
            shutil.copytree(CHECKOUT / "memd", package)

    def run(self, script, check=True):
        """Run a shell script as `ann`, and return all that it prints."""
        enter = ["nsenter", "--target", str(self._init), "--all", "--root", "--wd"]
        as_ann = ["setpriv", "--reuid=1000", "--regid=1000", "--clear-groups", "env", "-i", "-C", "/home/ann"]
        env = [
            "HOME=/home/ann",
            "XDG_RUNTIME_DIR=/run/user/1000",
            "PATH=/opt/memd/bin:/usr/bin",
            "LANG=C.UTF-8",
        ]
        done = subprocess.run(
            [*enter, *as_ann, *env, "bash", "-ec", script],
            env={"PATH": _PATH},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert not (check and done.returncode), f"{script}\n{done.stdout}"
        return done.stdout.strip()


@contextlib.contextmanager
def booted(root):
    """Boot the system in a new cgroup, which is all that is made outside `root`."""
    mounted = subprocess.check_output(["findmnt", "-n", "-t", "cgroup2", "-o", "TARGET"], text=True).split()[
        0
    ]
    cgroup = Path(tempfile.mkdtemp(prefix="memd-e2e-", dir=mounted))
    cgroup.chmod(0o755)
    namespaces = ["--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup", "--kill-child"]
    boot = subprocess.Popen(
        ["unshare", *namespaces, "sh", "-ec", _BOOT, "boot", root],
        env={"PATH": _PATH, "container": "other"},
        stdin=subprocess.DEVNULL,
        preexec_fn=lambda: (cgroup / "cgroup.procs").write_text(str(os.getpid())),
    )
    try:
        init = int(wait_for(Path(f"/proc/{boot.pid}/task/{boot.pid}/children").read_text))
        container = Container(root, init)
        wait_for(lambda: container.run("systemctl --user is-system-running", check=False) == "running", 60)
        yield container
    finally:
        boot.send_signal(signal.SIGKILL)
        boot.wait()
        wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)
