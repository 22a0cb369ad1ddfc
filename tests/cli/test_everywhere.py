import re

import pytest

from memd import errors
from memd.projects import claude_code
from tests import prelude

LINK = "- [A](a.md) — hook\n"


@pytest.fixture
def stores(box):
    def project(name, files):
        (box.home / name).mkdir()
        return box.make_store(f".claude/projects/{claude_code.slug(str(box.home / name))}/memory", files)

    subject = "---\nsubject: broker\n---\n"
    found = {
        "tidy": project("tidy", {"MEMORY.md": LINK, "a.md": f"{subject}The broker is RabbitMQ.\n"}),
        "long": project(
            "long", {"MEMORY.md": LINK + "- a day\n" * 249, "a.md": f"{subject}The broker is Kafka.\n"}
        ),
        "gone": project("gone", {"MEMORY.md": LINK, "a.md": "a\n"}),
        "tidy-reviewer": box.make_store(
            "tidy/.claude/agent-memory/reviewer", {"b.md": "No <b>broker</b>.\n"}
        ),
    }
    (box.home / "gone").rmdir()
    return found


def tree(box):
    return {path: path.is_file() and path.read_bytes() for path in box.home.rglob("*")}


def test_audit_gives_a_line_a_store_worst_first_with_no_daemon_and_changes_nothing(box, stores):
    before = tree(box)
    done = box.memctl("audit", "--everywhere", env={"MEMD_AUTOSTART": "1"})
    rows = [re.split(r"\s\s+", line) for line in done.stdout.splitlines()[1:5]]
    assert (done.returncode, tree(box)) == (1, before)
    assert rows == [
        ["long", "1", "200 of 250 lines", "an index that is too long"],
        ["tidy-reviewer", "1", "its one line", "1 file that no agent will find"],
        ["gone", "1", "nothing", "its project folder is gone"],
        ["tidy", "1", "its one line", "nothing"],
    ]
    worst = box.json("audit", "--everywhere")["stores"][0]
    assert (worst["name"], worst["store"], worst["budget"]["loaded"]) == ("long", str(stores["long"]), 200)
    assert worst["findings"][0]["fix"] == f"memctl fix --apply --store {stores['long']}"


def test_audit_outside_any_project_points_to_it(box, stores):
    assert "memctl audit --everywhere" in box.memctl("audit").stderr
    box.start()
    assert "memctl audit --everywhere" in box.memctl("audit").stdout
    assert box.memctl("audit", "--everywhere", "--store", "tidy").returncode == 64


def test_a_store_that_cannot_be_read_has_its_line_and_stops_no_other(box, stores):
    box.start()
    box.client().stores()
    (stores["tidy"] / "MEMORY.md").unlink()
    audited = box.json("audit", "--everywhere")["stores"]
    assert (audited[0]["name"], audited[0]["error"]["kind"], len(audited)) == ("tidy", "not_found", 4)
    fixed = {each["name"]: each for each in box.json("fix", "--everywhere", "--apply")["stores"]}
    assert fixed["tidy"]["error"]["kind"] == "unavailable" and fixed["long"]["changed"]


def test_fix_plans_and_then_applies_in_every_store(box, stores):
    box.start()
    assert "== long" in box.memctl("fix", "--everywhere").stdout
    assert "b.md" not in (stores["tidy-reviewer"] / "MEMORY.md").read_text()
    done = box.memctl("fix", "--everywhere", "--apply")
    assert f"memctl undo 2 --store {stores['long']}" in done.stderr
    audited = box.json("audit", "--everywhere")["stores"]
    assert [finding["kind"] for each in audited for finding in each["findings"]] == ["nearly_full"]
    shown = box.memctl("audit", "--everywhere").stdout
    assert "nearly full" in shown and "memctl tidy" in shown


def test_search_finds_every_projects_notes_and_none_hides_another(box, stores):
    box.start()
    hits = box.json("search", "broker", "--everywhere", cwd=box.home / "tidy")["hits"]
    assert sorted(hit["store"] for hit in hits) == ["long", "tidy", "tidy-reviewer"]
    opening = re.search("open: memctl (.*)", box.memctl("search", "Kafka", "--everywhere").stdout)[1]
    assert "Kafka" in box.memctl(*opening.split()).stdout
    assert len(box.json("search", "broker", cwd=box.home / "tidy")["hits"]) == 1


def test_the_report_has_an_overview_whose_links_lead_to_each_store(box, stores):
    box.start()
    box.json("report", "all.html", "--everywhere")
    page = (box.home / "all.html").read_text()
    ids = re.findall(' id="([^"]*)"', page)
    assert len(ids) == len(set(ids)) and set(re.findall('href="#([^"]*)"', page)) <= set(ids)
    id, name = re.search('<a href="#(store-\\d+)"><b>(.*?)</b>', page).groups()
    assert name == "long" and "<h1>long</h1>" in page.partition(f'<article id="{id}">')[2][:300]
    assert page.count("<article") == 4


@pytest.mark.slow
def test_a_store_has_one_name_even_if_a_request_finds_it_before_discovery_does(box, stores):
    late = prelude.install(
        box.home,
        'patch("memd.daemon.server.Daemon._keep_discovering", lambda _: __import__("asyncio").sleep(0))',
    )
    names = {each["name"]: each["store"] for each in box.json("audit", "--everywhere")["stores"]}
    box.memctl("fix", "--everywhere", env={"MEMD_AUTOSTART": "1", **late})
    assert {each["name"]: each["path"] for each in box.client().stores()["stores"]}.items() >= names.items()


def test_fix_counts_the_stores_that_need_nothing(box):
    box.start()
    assert box.memctl("fix", "--everywhere").stderr == "No stores were found.\n"
    box.client(box.make_store()).list()
    assert box.memctl("fix", "--everywhere").stderr == "There is nothing to fix in any store.\n"
    box.client(box.make_store("other", {"orphan.md": "text\n"})).list()
    assert "nothing to fix in 1 of 2 stores" in box.memctl("fix", "--everywhere").stderr


@pytest.mark.parametrize("command", ["history", "show MEMORY", "trace", "review"])
def test_a_look_outside_any_project_makes_no_store(box, command):
    box.start()
    done = box.memctl(*command.split())
    assert done.returncode == errors.NotFound.exit_code and "memctl audit --everywhere" in done.stderr
    assert not (box.home / ".local/share/memd/user").exists()
