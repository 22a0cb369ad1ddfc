import pytest

from memd import errors
from memd.config.settings import IndexSettings, Settings

SMALL = Settings(index=IndexSettings(max_lines=20, max_chars=3000))
ROTTEN = {
    "MEMORY.md": "- [A](a.md) — twice\n" * 2 + "- [Gone](gone.md) — its words\n",
    "a.md": "a\n",
    "lost.md": "# Lost\n\nFirst line.\n",
}


@pytest.mark.parametrize("name", ["sweep", "compact", "migrate"])
def test_a_repair_is_a_plan_then_one_commit_that_undo_reverses(make_rig, name):
    rig = make_rig(ROTTEN)
    before = rig.files()
    plan = rig.repair(name, apply=False)
    assert plan["files"] and not plan["applied"] and rig.files() == before
    done = rig.repair(name, key="k")
    assert (done["seq"], done["steps"], done["files"]) == (2, plan["steps"], plan["files"])
    assert rig.history()[0]["source"] == "upkeep" and rig.store.managed
    assert not rig.repair(name)["changed"]
    assert rig.repair(name, key="k")["changed"]
    rig.undo(2)
    assert rig.files() == before


def test_sweep_indexes_orphans_and_keeps_the_words_of_a_dead_link(make_rig):
    rig = make_rig(ROTTEN)
    rig.repair("sweep")
    assert rig.text().endswith("twice\n- Gone — its words\n- [Lost](lost.md) — First line.\n")


def test_sweep_relinks_a_renamed_file_and_offers_a_deleted_one(make_rig):
    index = "- [A](a.md) — x\n- [B](b.md) — y\n- [C](feedback_c.md) — z\n- [D](d.md#part)\n"
    rig = make_rig({"MEMORY.md": index, "a.md": "a", "b.md": "b", "c.md": "c", "sub/d.md": "d"})
    (rig.root / "a.md").rename(rig.root / "other.md")
    (rig.root / "b.md").unlink()
    assert rig.findings("dangling")["b.md"]["fix"] == "memctl restore b --seq 1 --store mem"
    assert any("memctl restore b --seq 1" in step for step in rig.repair("sweep")["steps"])
    assert rig.text() == "- [A](other.md) — x\n- B — y\n- [C](c.md) — z\n- [D](sub/d.md#part)\n"


def test_sweep_mends_what_its_own_repairs_bring_into_reach(make_rig):
    hub = "- [A](a.md)\n- [B](b.md)\n- [C](c.md)\n- [Gone](gone.md) — words\n"
    rig = make_rig({"archive_2025.md": hub, "a.md": "", "b.md": "", "c.md": ""})
    assert list(rig.findings("orphan")) == ["archive_2025.md"]
    rig.repair("sweep")
    assert not rig.findings("orphan") and not rig.findings("dangling")
    assert rig.text("archive_2025.md").endswith("- Gone — words\n")


def test_sweep_retires_only_what_is_over(rig):
    rig.add("old")
    rig.add("new", supersedes="old")
    rig.add("expired", set={"expires": "2020-01-01"})
    rig.add("later", set={"expires": "2099-01-01"})
    rig.add("itself", set={"superseded_by": "itself"})
    rig.add("ancient", set={"confirmed": "2001-01-01"})
    seq = rig.repair("sweep")["seq"]
    assert rig.ids(all=True) == ["ancient", "itself", "later", "new"]
    assert "superseded_by" in rig.get("old", seq=seq - 1)["text"]


def test_compact_leaves_no_empty_headings(make_rig):
    index = "# Memory\n\n" + "".join(f"## Topic {n}\n- [N](n{n}.md)\n  - detail {n}\n\n" for n in range(12))
    rig = make_rig({"MEMORY.md": index} | {f"n{n}.md": "" for n in range(12)}, settings=SMALL)
    moved = rig.repair("compact")["overflow"]
    assert rig.text().count("## Topic") == rig.text().count("- [N]") == 12 - len(moved) >= 2
    pages = "".join(rig.text(path) for path in rig.files() if "overflow" in path)
    for id in moved:
        assert f"## Topic {id[1:]}\n- [N]({id}.md)\n  - detail {id[1:]}\n" in pages


def test_compact_gets_any_prose_within_budget(make_rig):
    rig = make_rig({"MEMORY.md": "".join(f"# H{n}\n" for n in range(40))}, settings=SMALL)
    rig.repair("compact")
    assert rig.audit()["budget"]["lines"] <= 20 and rig.ids() == []
    assert rig.text("MEMORY-overflow-1.md").endswith("# H38\n# H39\n")


def test_an_orphan_with_a_comment_above_its_header_gets_its_description(make_rig):
    text = "<!-- imported -->\n---\nname: lag\ndescription: The replica lags at night\n---\nBody.\n"
    rig = make_rig({"lag.md": text})
    rig.repair("fix")
    assert "(lag.md) — The replica lags at night\n" in rig.text()


def test_a_labelled_entry_dangles_once_its_file_is_deleted(make_rig):
    rig = make_rig({"MEMORY.md": "- **Topic** → `lessons.md` — hook\n", "lessons.md": "Text.\n"})
    assert rig.audit()["findings"] == []
    (rig.root / "lessons.md").unlink()
    assert list(rig.findings("dangling")) == ["lessons.md"]


KEYS = '  id: "a"\n  schema: 1\n  confirmed: "2020-01-02T00:00:00Z"\n'
DATE = "modified: 2020-01-02\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            f"---\ntype: x\nname: a: b #1\n{DATE}---\nb",
            f"---\ntype: x\nname: a: b #1\n{DATE}metadata:\n{KEYS}---\nb",
        ),
        (f"---\nmetadata: \n  type: x\n  {DATE}---\n", f"---\nmetadata: \n  type: x\n  {DATE}{KEYS}---\n"),
        (f"---\nid: 7\n{DATE}---\n", f"---\nid: 7\n{DATE}metadata:\n{KEYS}---\n"),
    ],
)
@pytest.mark.parametrize("eol", ["\n", "\r\n"])
def test_migrate_splices_each_shape(make_rig, before, after, eol):
    rig = make_rig({"a.md": before.replace("\n", eol)})
    rig.repair("migrate")
    assert rig.text("a.md") == after.replace("\n", eol)
    assert not rig.findings("schema")


def test_migrate_gives_a_header_and_leaves_what_it_does_not_know(make_rig):
    alone = {"newer.md": b"---\nschema: 2\n---\n", "toml.md": b"+++\na = 1\n+++\n", "binary.md": b"\0\1\2"}
    rig = make_rig(alone | {"a.md": "text", "copy.md": "---\nmetadata:\n  id: a\n---\n"})
    assert len(rig.repair("migrate")["warnings"]) == 3
    assert alone.items() <= rig.files().items()
    assert (rig.get("a")["body"], rig.get("copy")["header"]["former_id"]) == ("text", "a")
    assert not rig.findings("duplicate")


def test_a_repair_waits_for_a_lease_on_the_index(make_rig):
    rig = make_rig(ROTTEN)
    token = rig.lease("MEMORY", actor="tidy")["token"]
    with pytest.raises(errors.Busy, match="tidy"):
        rig.repair("compact")
    assert rig.repair("compact", lease=token)["changed"]
