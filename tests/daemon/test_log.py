import json
import os
import re
import resource

import pytest

from memd.daemon.log import OLD_FILES, open_log
from tests.daemon.wire import append
from tests.sandbox import wait_for

PRIVATE = "xyzzy"


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_commits_refusals_and_outside_writes_are_logged_without_their_text(box, store, wire):
    add = {"op": "add", "id": "new", "title": PRIVATE, "hook": PRIVATE, "body": PRIVATE}
    seq = wire.call("commit", store=store, changes=[add], actor="s1", reason=PRIVATE)["seq"]
    wire.refusal("commit", store=store, changes=[{"op": "remove", "id": "new", "if_rev": "r0"}], actor="s2")
    wire.refusal("commit", store=store, changes=[{**add, PRIVATE: 1}])
    wire.refusal("commit", store=PRIVATE, changes=append(PRIVATE), actor="s3")
    wire.refusal(PRIVATE)
    (store / "note.md").write_text(PRIVATE)
    wait_for(lambda: box.log()[-1]["event"] == "outside_write")
    expected = [
        {"event": "commit", "store": "mem", "id": "new", "actor": "s1", "seq": seq},
        {"event": "refusal", "store": "mem", "id": "new", "actor": "s2", "kind": "conflict"},
        {"event": "refusal", "method": "commit", "kind": "invalid"},
        {"event": "refusal", "method": "commit", "kind": "not_found", "actor": "s3"},
        {"event": "refusal", "kind": "invalid"},
        {"event": "outside_write", "store": "mem", "id": "note", "seq": seq + 1},
    ]
    assert [
        {key: line.get(key) for key in want} for line, want in zip(box.log()[-6:], expected, strict=True)
    ] == expected
    assert PRIVATE not in (box.state / "memd.log").read_text()


def test_a_traceback_has_places_and_no_values(tmp_path):
    try:
        try:
            {}[PRIVATE]
        except KeyError as cause:
            raise ValueError(PRIVATE) from cause
    except ValueError as error:
        open_log(str(tmp_path / "log")).error(
            "internal", exc_info=error, error=error, reason=PRIVATE, path="\udcff\n"
        )
    [line] = lines(tmp_path / "log")
    assert [place.rpartition(" ")[2] for place in line["traceback"]][1::2] == ["KeyError", "ValueError"]
    assert line["traceback"][0].startswith(__file__)
    assert PRIVATE not in json.dumps(line)


def test_rotation_renames_and_keeps_the_newest_lines(tmp_path):
    path = tmp_path / "log"
    log = open_log(str(path), max_bytes=1000)
    log.info("first")
    inode, n = path.stat().st_ino, 0
    while not (tmp_path / "log.1").exists():
        log.info("line", n=(n := n + 1))
    assert (tmp_path / "log.1").stat().st_ino == inode
    for later in range(n + 1, 200):
        log.info("line", n=later)
    names = sorted(os.listdir(tmp_path), reverse=True)
    kept = [line["n"] for name in names for line in lines(tmp_path / name)]
    assert (len(names), kept) == (OLD_FILES + 1, list(range(kept[0], 200)))
    assert {(tmp_path / name).stat().st_mode & 0o777 for name in names} == {0o600}


def test_a_line_cut_by_a_full_disk_does_not_spoil_the_next(tmp_path):
    log, before = open_log(str(tmp_path / "log")), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, before[1]))
    try:
        log.info("cut")
        log.info("lost")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    log.info("whole")
    cut, whole = (tmp_path / "log").read_bytes().splitlines()
    assert (len(cut), json.loads(whole)["event"]) == (20, "whole")


def test_a_log_that_cannot_be_written_breaks_no_commit(box, store):
    (box.state / "memd.log").mkdir(parents=True)
    box.start()
    assert box.client(store).edit("note", append="second")["changed"]


def test_a_line_is_compact_and_starts_with_its_time_level_and_event(tmp_path):
    open_log(str(tmp_path / "log")).bind(store="é %s").warning("polling", ids=["a"])
    time = r'\{"time":"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z",'
    rest = '"level":"warning","event":"polling","store":"é %s","ids":["a"]}\n'
    assert re.fullmatch(time + re.escape(rest), (tmp_path / "log").read_text("utf-8"))


@pytest.mark.parametrize("how", ["deleted", "replaced"])
def test_a_log_that_someone_took_away_is_opened_again(tmp_path, how):
    path = tmp_path / "log"
    log = open_log(str(path))
    log.info("before")
    path.unlink()
    if how == "replaced":
        path.touch()
    log.info("after")
    assert [line["event"] for line in lines(path)] == ["after"]
