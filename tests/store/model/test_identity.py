import shutil

from tests.rig import Rig


def claiming(id, body="x"):
    return f"---\nmetadata:\n  id: {id}\n---\n{body}\n"


def paths(rig):
    return {record["id"]: record["path"] for record in rig.list()["records"]}


def test_ids_at_adoption(make_rig):
    files = {"a.md": claiming("z"), "z.md": claiming("z"), "b.md": claiming("n"), "c.md": claiming("n")}
    files |= {
        "sub/d.md": "",
        "e.md": claiming("MEMORY"),
        "f.md": "---\nid: 7\n---\n",
        "README.md": "",
        ".git/x.md": "",
    }
    expected = {
        "a": "a.md",
        "z": "z.md",
        "n": "b.md",
        "c": "c.md",
        "sub/d": "sub/d.md",
        "e": "e.md",
        "f": "f.md",
    }
    assert paths(make_rig(files)) == expected


def test_a_copy_does_not_take_a_known_id(make_rig):
    rig = make_rig({"z.md": claiming("n")})
    rig.put("n.md", claiming("n"))
    assert paths(rig) == {"n": "z.md", "n.md": "n.md"}


def test_a_rename_from_outside_keeps_the_id(make_rig):
    rig = make_rig({"a.md": claiming("a"), "b.md": "no header"})
    (rig.root / "a.md").unlink()
    rig.put("moved.md", claiming("a", "and edited"))
    (rig.root / "b.md").rename(rig.root / "c.md")
    assert paths(rig) == {"a": "moved.md", "b": "c.md"}
    rig.close()
    (rig.root / "c.md").rename(rig.root / "d.md")
    rig.open()
    assert paths(rig) == {"a": "moved.md", "b": "d.md"}


def test_the_id_survives_a_header_that_the_agent_rebuilt(rig):
    rig.add("a")
    rig.move("a", "b.md")
    rebuilt = "---\nname: a\nmetadata: \n  node_type: memory\n  originSessionId: s\n---\nnew\n"
    rig.put("b.md", rebuilt)
    rig.idle()
    assert paths(rig) == {"a": "b.md"}
    assert rig.text("b.md") == rebuilt


def test_losing_the_state_directory_loses_no_record(rig):
    rig.add("a", body="text")
    rig.move("a", "b.md")
    before = rig.list()
    rig.idle()
    rig.close()
    shutil.rmtree(rig.home)
    again = Rig(rig.root.parent)
    assert again.list() == before
    again.close()
