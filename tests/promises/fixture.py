"""A small store and its journal, as each format version wrote them, with what they have to read as.

`python -m tests.promises.fixture` writes the folder for a new format version. An old one is never rewritten.
"""

import json
import shutil
import tempfile
from pathlib import Path

from memd import errors, protocol
from memd.config.settings import IndexSettings, Settings
from memd.store.journal.database import FILE_NAME, FORMAT
from memd.upkeep.audit import run as audit
from tests.rig import Rig

FOLDER = Path(__file__).with_name("formats")
SETTINGS = Settings(index=IndexSettings(max_lines=8))
KEYED = {"op": "edit", "id": "log", "append": "sent under a key"}
_READ = ("id", "rev", "path", "title", "hook", "type", "text")


def reading(rig):
    """All of its history, and every record at every commit."""
    commits = rig.history()
    versions = {}
    for commit in commits:
        for id in commit["ids"]:
            try:
                record = rig.get(id, seq=commit["seq"])
                versions[f"{id} {commit['seq']}"] = {key: record[key] for key in _READ}
            except errors.NotFound:
                versions[f"{id} {commit['seq']}"] = None
    touched = {id: rig.get(id)["provenance"]["confirmed"] for id in rig.ids(all=True)}
    return {"commits": commits, "versions": versions, "touched": touched}


def _live(rig):
    rig.add("deploy", hook="staging is on 8080", body="Staging listens on 8080.", set={"pinned": True})
    rig.edit("deploy", replace={"old": "on 8080.", "new": "on 9090."}, hook="staging is on 9090")
    rig.commit(KEYED, key="first-key", actor="a-session", reason="to be retried")
    rig.add("pg", "Database", "we use PostgreSQL", set={"subject": "database"})
    rig.add("crdb", "Database", "we moved to CockroachDB", supersedes="pg")
    rig.move("wide", "old/wide.md")
    rig.put("log.md", rig.text("log.md") + "written from outside\n")
    rig.undo(rig.remove("log")["seq"])
    for number in range(4):
        rig.add(f"filler-{number}")
    rig.edit("filler-0", append="to be purged")
    rig.edit("filler-0", body="", force=True)
    rig.purge("filler-0")
    rig.call(audit.dismiss, protocol.Dismiss, kind="orphan", path="old/wide.md")
    rig.idle(60)


def write():
    target = FOLDER / str(FORMAT)
    target.mkdir(parents=True)
    files = {"MEMORY.md": "# Memory\r\n- [Log](log.md) — a log\r\n", "log.md": "a line\n" * 20}
    with tempfile.TemporaryDirectory() as scratch:
        rig = Rig(Path(scratch), files | {"wide.md": "café\n".encode("utf-16")}, settings=SETTINGS)
        _live(rig)
        (target / "reading.json").write_text(json.dumps(reading(rig), indent=1, ensure_ascii=False) + "\n")
        rig.close()
        shutil.copytree(rig.root, target / "mem")
        (target / "state").mkdir()
        shutil.copyfile(rig.home / FILE_NAME, target / "state" / FILE_NAME)


if __name__ == "__main__":
    write()
