import plistlib
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from memd import errors
from memd.client import autostart
from memd.service import launchd, managers, units

ROOT = Path(__file__).resolve().parents[2]
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd's tools")


def verify(box, files):
    """systemd's verdict, with its own reading of each unit."""
    for name, text in files.items():
        (box.home / name).write_bytes(text)
    return subprocess.run(
        [
            "systemd-analyze",
            "--user",
            "verify",
            "--recursive-errors=yes",
            *(box.home / name for name in files),
        ],
        env={**box.env, "XDG_RUNTIME_DIR": str(box.home), "SYSTEMD_LOG_LEVEL": "debug"},
        capture_output=True,
        text=True,
    )


def program(path):
    path.parent.mkdir(parents=True)
    path.write_text("#!/bin/sh\n")
    path.chmod(0o755)
    return str(path)


def test_the_checked_in_files_are_current():
    found = {
        str(p.relative_to(ROOT)): p.read_bytes() for d in ("systemd", "launchd") for p in (ROOT / d).iterdir()
    }
    assert found == units.generic(), "Run `python -m memd.service`."


@needs_systemd
def test_the_checked_in_units_verify_and_a_misspelt_one_does_not(box):
    program(box.home / ".local/bin/memd")
    files = {path.name: path.read_bytes() for path in (ROOT / "systemd").iterdir()}
    done = verify(box, files)
    assert done.returncode == 0, done.stderr
    for line in ("SocketMode: 0600", "DirectoryMode: 0700", "Type: notify", f"ListenStream: {box.socket}"):
        assert line in done.stdout
    assert units.listens_on(files["memd.socket"].decode(), str(box.home)) == box.socket
    files["memd.socket"] = files["memd.socket"].replace(b"SocketMode", b"SocketMood")
    assert verify(box, files).returncode != 0


@needs_systemd
@pytest.mark.parametrize("name", ["a b 100%h é;", '$HOME ${x} "q" it\'s \\n %'])
def test_systemd_reads_odd_paths_as_they_are(box, name):
    folder = box.home / name
    python = program(folder / "python")
    files = units.systemd(units.Target((python, "-m", "memd"), f"{folder}/s", {"MEMD_HOME": str(folder)}))
    done = verify(box, files)
    assert done.returncode == 0, done.stderr
    escaped = done.stdout.partition("ListenStream: ")[2].partition("\n")[0]
    assert escaped.encode().decode("unicode_escape").encode("latin-1") == bytes(folder / "s")
    assert f"Environment: MEMD_HOME={folder}\n" in done.stdout
    assert units.listens_on(files["memd.socket"].decode(), "/") == f"{folder}/s"
    # The dump is quoted for a shell, and has each $ still doubled: systemd halves them as it starts.
    dumped = done.stdout.partition("Command Line: ")[2].partition("\n")[0]
    words = subprocess.run(["sh", "-c", f"printf '%s\\n' {dumped}"], capture_output=True, text=True).stdout
    (folder / "python").write_text('#!/bin/sh\nprintf "%s|" "$0" "$@"\n')
    ran = subprocess.run(words.replace("$$", "$").split("\n")[:-1], capture_output=True, text=True)
    assert ran.stdout == f"{python}|-m|memd|"


def test_the_plist_holds_odd_paths_and_is_for_one_socket(inside, monkeypatch):
    odd = f"{inside.home}/<a> & 100% \"$b'"
    text = units.launchd(units.Target((f"{odd}/python", "-m", "memd"), "/s", {"MEMD_HOME": odd}))[units.PLIST]
    job = plistlib.loads(text)
    assert job["ProgramArguments"] == [f"{odd}/python", "-m", "memd"]
    assert job["KeepAlive"] == {"SuccessfulExit": False}
    assert f"{job['Label']}.plist" == launchd.files()[0].name
    launchd.files()[0].parent.mkdir(parents=True)
    launchd.files()[0].write_bytes(text)
    assert not launchd.serves(inside.socket)
    monkeypatch.setenv("MEMD_HOME", odd)
    assert launchd.serves(f"{odd}/memd.sock")


@pytest.mark.parametrize(
    ("listed", "printed", "active"),
    [
        ("412\t0\tlocal.memd", "some new layout", True),
        ("-\t0\tlocal.memd", "state = not running", False),
        ("412\t0\tlocal.memd.other", "", False),
        ("", "state = running", True),
    ],
)
def test_whether_launchd_runs_it(inside, listed, printed, active):
    script = inside.home / "bin/launchctl"
    table = f"PID\tStatus\tLabel\n{listed}"
    script.write_text(f'#!/bin/sh\nif [ "$1" = list ]; then echo "{table}"; else echo "{printed}"; fi\n')
    script.chmod(0o755)
    assert launchd.is_active() == active


def test_a_bad_config_does_not_make_launchd_start_it_for_ever(box):
    box.write_config("nonsense = 1\n")
    job = plistlib.loads((ROOT / "launchd" / units.PLIST).read_bytes())
    assert box.spawn(env=job["EnvironmentVariables"]).wait(30) == 0
    assert "nonsense" in box.output()


@pytest.mark.parametrize("path", ["/a\nExecStart=/b", "/caf\udce9", "/a\\", "/a "])
def test_a_path_that_a_unit_cannot_hold_is_refused(path):
    with pytest.raises(errors.Invalid, match="cannot hold"):
        units.systemd(units.Target(("/python",), path, {}))


def test_a_slow_start_under_launchd_is_waited_for(box, monkeypatch):
    stops = []
    backend = SimpleNamespace(start=box.spawn, is_active=lambda: True, stop=lambda: stops.append("stop"))
    monkeypatch.setattr(autostart, "_SERVICE_SECONDS", 0)
    monkeypatch.setattr(managers, "serving", lambda socket: backend)
    autostart.launch(box.socket).close()
    assert stops == []


def test_the_plist_lets_memd_read_what_icloud_has_evicted():
    assert plistlib.loads(units.generic()[f"launchd/{units.PLIST}"])["MaterializeDatalessFiles"] is True
