"""What follows a record when it changes: its links, its sub-items and the copies of its words."""

import pytest

from memd import errors

DATABASES = "- [Production DB](a.md)\n- [Scratch DB](b.md)\n  - safe to drop at any time\n- [Cache](c.md)\n"


def test_sub_items_go_and_come_back_with_their_entry(make_rig):
    rig = make_rig({"MEMORY.md": DATABASES, "a.md": "a", "b.md": "b", "c.md": "c"})
    rig.remove("b")
    assert rig.text() == "- [Production DB](a.md)\n- [Cache](c.md)\n"
    rig.restore("b", seq=1)
    assert "- [Scratch DB](b.md)\n  - safe to drop at any time\n" in rig.text()


def test_a_warning_names_the_copy_that_still_has_the_old_text(rig):
    rig.add("port", hook="staging is on 7100", body="Staging is on 7100.")
    [warning] = rig.edit("port", replace={"old": "7100", "new": "7200"})["warnings"]
    assert "7100" in warning and "hook" in warning


def test_no_warning_while_the_body_still_has_the_value_elsewhere(rig):
    rig.add("port", hook="staging is on 7100", body="Staging is on 7100.\nLive is on 7100.")
    assert rig.edit("port", replace={"old": "Live is on 7100", "new": "Live is on 80"})["warnings"] == []


def test_a_new_hook_gets_a_warning_about_the_body(rig):
    rig.add("port", hook="staging is on 7100", body="Staging is on 7100.")
    [warning] = rig.edit("port", hook="staging is on 7200")["warnings"]
    assert warning.startswith("the body of port.md still says '7100'")


def test_a_description_that_repeated_the_hook_follows_it(rig):
    rig.add("port", hook="staging is on 7100", body="Staging is on 7100.")
    result = rig.edit("port", replace={"old": "7100", "new": "7200"}, hook="staging is on 7200")
    assert result["warnings"] == [] and "7100" not in rig.text("port.md") + rig.text()


def test_a_description_of_its_own_stays(rig):
    rig.add("port", hook="staging", set={"description": "All ports"})
    rig.edit("port", hook="staging and live")
    assert 'description: "All ports"\n' in rig.text("port.md")


def test_links_to_and_from_a_moved_record_follow_it_in_one_commit(make_rig):
    index = "- [Ports](ports.md) — x\n- [Deploy](deploy.md) — y\n"
    ports = "See [deploy](deploy.md#steps) and ![map](map.png).\n"
    deploy = "See [ports](ports.md).\n\n```\n[ports](ports.md)\n```\n"
    rig = make_rig({"MEMORY.md": index, "ports.md": ports, "deploy.md": deploy, "map.png": b"png"})
    before = rig.files()
    seq = rig.move("ports", "net/network.md")["seq"]
    assert rig.text("deploy.md") == deploy.replace("(ports.md)", "(net/network.md)", 1)
    assert rig.text("net/network.md").endswith("See [deploy](../deploy.md#steps) and ![map](../map.png).\n")
    rig.undo(seq)
    assert rig.files() == before


def test_removing_a_record_names_the_records_that_link_to_it(make_rig):
    rig = make_rig({"a.md": "See [b](b.md).\n", "b.md": "b"})
    assert rig.remove("b")["warnings"] == ["b.md is removed, but is still linked from a.md"]


@pytest.mark.parametrize("path", ["sub/foo.md", "./sub/foo.md", "{root}/sub/foo.md"])
def test_a_files_path_works_wherever_an_id_does(make_rig, path):
    rig = make_rig({"bar.md": "One.\n"})
    seq = rig.move("bar", "sub/foo.md")["seq"]
    path = path.format(root=rig.root)
    assert rig.edit(path, append="Two.")["records"][0]["id"] == "bar"
    assert rig.get(path)["body"] == "One.\nTwo.\n" and rig.history(path) == rig.history("bar")
    rig.restore(path, seq=seq)
    assert rig.get("bar")["body"] == "One.\n"
    rig.remove(path)
    with pytest.raises(errors.NotFound):
        rig.get("bar")
