"""Which of watchdog's observers is used, and what happens when it fails."""

import contextlib
import errno
import inspect
import os
import queue
import signal
import struct
import sys
import unicodedata
from pathlib import Path

import pytest
from watchdog import events

from memd import system
from memd.daemon import watcher
from memd.daemon.log import open_log
from memd.daemon.watcher import Watcher, is_remote
from tests.daemon.wire import follow, start_with
from tests.macos.conditions import ON_LINUX_PATH
from tests.sandbox import wait_for

linux = pytest.mark.skipif(not ON_LINUX_PATH, reason="needs inotify")


@pytest.fixture
def watch(box, monkeypatch):
    """Watches a rig, whose writer stands still: nothing but the watcher can find a change."""
    monkeypatch.setattr(watcher, "POLL_SECONDS", 0.02)
    os.makedirs(box.state)
    with contextlib.ExitStack() as stack:

        def start(rig, **options):
            started = Watcher(open_log(str(box.state / "memd.log")), **options)
            stack.callback(started.stop)
            started.add(rig.store)
            marks(rig)
            return started

        yield start


def marks(rig):
    return rig.writer.scanner.changed_paths.take(only_due=False).keys()


def assert_heard(rig, path):
    def write_and_listen():
        with open(rig.root / path, "a") as note:
            note.write("more\n")
        return path in marks(rig)

    wait_for(write_and_listen)


def logged(box):
    return [(line["event"], line.get("cause")) for line in box.log()]


@linux
def test_at_the_inotify_limit_it_polls(box, rig, watch, monkeypatch):
    def exhausted(*_, **__):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr("watchdog.observers.inotify_c.InotifyFD.add_callback", exhausted)
    watch(rig)
    assert_heard(rig, "note.md")
    assert logged(box) == [("polling", "inotify watch limit reached")]


@linux
def test_a_commits_own_swap_is_no_hint_but_any_other_rename_is(make_rig, watch):
    rig = make_rig({"ours.md": "", "theirs.md": ""})
    watch(rig)
    hints = []
    rig.store.path_changed = hints.append
    rig.edit("ours", append="through memd")
    rig.put(".theirs.md.tmp", "as an editor saves\n")
    (rig.root / ".theirs.md.tmp").rename(rig.root / "theirs.md")
    wait_for(lambda: "theirs.md" in hints)
    assert "ours.md" not in hints


def test_a_commit_through_a_symlink_is_a_hint_for_the_file_behind_it(make_rig, watch):
    rig = make_rig({"real.md": ""})
    (rig.root / "alias.md").symlink_to("real.md")
    watch(rig)
    rig.list()
    hints = []
    rig.store.path_changed = hints.append
    rig.edit("alias", append="through the link")
    wait_for(lambda: "real.md" in hints)


@linux
def test_watchdog_still_has_the_internals_that_the_inotify_filter_uses(tmp_path):
    """If this fails, update `memd.daemon.inotify`. Until then, the daemon falls back to a slower observer."""
    from watchdog.observers.inotify_c import InotifyConstants, InotifyEvent, InotifyFD

    from memd.daemon.inotify import QuietObserver

    event = (1, InotifyConstants.IN_MODIFY, 7, b"a.md")
    assert list(InotifyFD._parse_event_buffer(struct.pack("iIII8s", *event[:3], 8, event[3]))) == [event]
    inspect.signature(InotifyFD._read_event_buffer).bind("self", 4096)
    inspect.signature(InotifyFD.handle_event).bind("self", InotifyEvent(*event))

    # The emitter must read through the filter, which turns each kind of change into a modification.
    received = queue.SimpleQueue()
    handler = events.FileSystemEventHandler()
    handler.dispatch = received.put
    observer = QuietObserver()
    observer.schedule(handler, str(tmp_path))
    observer.start()
    try:
        (tmp_path / ".ignored.md").touch()
        (tmp_path / "a.md").touch()
        assert received.get(timeout=10) == events.FileModifiedEvent(str(tmp_path / "a.md"))
    finally:
        observer.stop()


@linux
def test_if_a_later_watchdog_drops_a_method_its_own_loop_takes_over(box, rig, watch, monkeypatch, caplog):
    monkeypatch.setattr("memd.daemon.inotify._Reader._parse_event_buffer", None)
    watch(rig)
    assert_heard(rig, "note.md")
    assert ("filter failed" in caplog.text, logged(box)) == (True, [])


@linux
def test_if_the_filter_cannot_be_imported_watchdogs_own_observer_is_used(box, rig, watch, monkeypatch):
    monkeypatch.setitem(sys.modules, "memd.daemon.inotify", None)
    watch(rig)
    assert_heard(rig, "note.md")
    assert logged(box) == [("observer_failed", "ModuleNotFoundError")]


def test_a_daemon_runs_where_the_inotify_modules_cannot_be_imported(box, store, connect):
    code = """
import sys
patch("watchdog.utils.platform.is_linux", lambda: False)
sys.modules["watchdog.observers.inotify"] = sys.modules["watchdog.observers.inotify_c"] = None
stock = patch("watchdog.observers.Observer", lambda: stock(timeout=0.05))
"""
    start_with(box, code)
    next_commit = follow(connect(), store)
    (store / "note.md").write_text("seen\n")
    assert next_commit() == ("outside", ["note"])


def test_polling_keeps_out_of_hidden_and_linked_folders(make_rig, watch, tmp_path, monkeypatch):
    rig = make_rig({".git/x.md": "", "sub/a.md": ""})
    (tmp_path / "elsewhere").mkdir()
    for name in ("link", "link.md"):
        (rig.root / name).symlink_to(tmp_path / "elsewhere")
    listed, scandir = set(), os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.add(folder) or scandir(folder))
    watch(rig, poll=True)
    assert_heard(rig, "sub/a.md")
    assert {each for each in listed if str(tmp_path) in str(each)} == {str(rig.root), str(rig.root / "sub")}


def test_polling_goes_on_after_the_root_was_away_for_a_moment(rig, watch):
    watch(rig, poll=True)
    away = rig.root.rename(rig.root.with_name("away"))
    wait_for(lambda: marks(rig))
    away.rename(rig.root)
    assert_heard(rig, "note.md")


def test_a_notebooks_new_folder_is_found_by_its_parents_event_alone(make_rig, watch, monkeypatch):
    """As on macOS, where a shallow watch drops the events of folders."""
    rig = make_rig({"memory/2026-01-05.md": "a day\n"})
    monkeypatch.setattr(watcher, "_EVENTS", [events.FileModifiedEvent, events.FileCreatedEvent])
    (rig.root / "memory").rename(rig.root.with_name("away"))
    watch(rig)
    (rig.root / "memory").mkdir()
    assert_heard(rig, "memory/2026-01-06.md")


def test_an_event_may_spell_the_root_in_another_unicode_form(rig):
    hints = watcher._Handler("/h\u00e9/mem", rig.store, None, rig.log)
    hints.dispatch(events.FileModifiedEvent(unicodedata.normalize("NFD", "/h\u00e9/mem/sub/a.md")))
    assert list(marks(rig)) == ["sub/a.md"]


def test_a_write_made_while_memd_was_down_is_recorded_unasked(box, store, wire):
    wire.call("list", store=store)
    box.stop()
    (store / "note.md").write_text("while down\n")
    box.start()
    wait_for(lambda: any(line["event"] == "outside_write" and line["ids"] == ["note"] for line in box.log()))


@linux
def test_lost_events_lead_to_a_rescan(box, store, wire):
    capacity = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if capacity > 200_000:
        pytest.skip("the kernel's queue is too long to fill quickly")
    next_commit = follow(wire, store)
    box.freeze()
    for n in range(capacity + 1):
        (store / f"{n % 2}.txt").touch()
    (store / "note.md").write_text("no event tells of this\n")
    box.daemon.send_signal(signal.SIGCONT)
    assert next_commit() == ("outside", ["note"])
    assert "events_lost" in [line["event"] for line in box.log()]
    (store / "later.md").write_text("x")
    assert next_commit() == ("outside", ["later"])


def test_network_file_systems_are_told_by_the_closest_mount():
    mounts = "/dev/a / ext4 rw\nhost:/x /mnt/my\\040share nfs4 rw\ntmpfs /mnt/my\\040share/tmp tmpfs rw\n"
    roots = ["/home/u", "/mnt/my share", "/mnt/my share/notes", "/mnt/my share2", "/mnt/my share/tmp/x"]
    assert [is_remote(root, mounts) for root in roots] == [False, True, True, False, False]


def test_network_mounts_are_found_in_the_list_that_macos_prints(tmp_path, monkeypatch):
    program = tmp_path / "mount"
    program.write_text("""#!/bin/sh
echo '/dev/disk3s1s1 on / (apfs, sealed, local, read-only, journaled)
/dev/disk3s5 on /System/Volumes/Data (apfs, local, journaled, nobrowse)
//me@nas/a on /Volumes/Notes on NAS (old) (smbfs, nodev, nosuid, mounted by me)
nas:/x on /System/Volumes/Data/Users/me/nfs (nfs)
me@host: on /Users/me/ssh (macfuse, nodev)'
""")
    program.chmod(0o755)
    monkeypatch.setattr(system, "MOUNT_PROGRAM", str(program))
    remote = ["/Volumes/Notes on NAS (old)/mem", "/Users/me/nfs/mem", "/Users/me/ssh"]
    roots = [*remote, "/Users/me/mem", "/Volumes/Notes"]
    assert [root for root in roots if is_remote(root, system.mounts())] == remote
    program.unlink()
    assert system.mounts() == ""


@linux
def test_a_new_folder_past_the_inotify_limit_is_polled(box, rig, watch, monkeypatch):
    from watchdog.observers.inotify_c import InotifyFD

    def at_the_limit(self, path, *rest):
        if path.endswith(b"/new"):
            raise OSError(errno.ENOSPC, "inotify watch limit reached")
        return add_callback(self, path, *rest)

    add_callback = InotifyFD.add_callback
    monkeypatch.setattr(InotifyFD, "add_callback", at_the_limit)
    watch(rig)
    (rig.root / "new").mkdir()
    assert_heard(rig, "new/note.md")
    assert logged(box) == [("polling", "inotify watch limit reached")]
