"""The check of citations, on real git histories. The store is inside its repository."""

import os
import shutil
import threading

import pytest

from memd import git, protocol
from memd.upkeep import review
from memd.upkeep.audit import run as audit
from memd.upkeep.citations import check
from memd.upkeep.citations.checker import Checker
from tests.upkeep.citations.repository import Repository, note

FILES = (
    "src/app/cart.py",
    "src/app/main.py",
    "src/old/sync.py",
    "docs/Set up.md",
    "app/(shop)/[id]/page.tsx",
)


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path / "shop", *FILES)


@pytest.fixture
def store(repo, make_rig):
    """Opens the store in `repo` with these notes."""
    return lambda files, folder=repo.folder: make_rig(files, folder)


@pytest.fixture
def git_calls(monkeypatch):
    calls, launch = [], git.launch
    monkeypatch.setattr(git, "launch", lambda words, **rest: calls.append(words) or launch(words, **rest))
    return calls


def messages(rig):
    return {path: each["message"] for path, each in rig.findings("stale_citation").items()}


def test_a_rename_and_a_deletion_name_their_commits_and_change_no_note(repo, store):
    renamed, deleted = repo.rename("src/app/cart.py", "src/shop/basket.py"), repo.delete("src/old/sync.py")
    rig = store({"a.md": note("See `src/app/cart.py`."), "b.md": note("Run src/old/sync.py, then main.py.")})
    before = rig.files()
    assert messages(rig) == {
        "a.md": f"cites `src/app/cart.py`, renamed to `src/shop/basket.py` in {renamed}",
        "b.md": f"cites `src/old/sync.py`, deleted in {deleted}",
    }
    assert rig.findings("stale_citation")["a.md"]["severity"] == "note"
    assert rig.files() == before and rig.store.seq == 1


def test_every_way_to_write_a_path(repo, store):
    repo.delete("src/app/cart.py", "docs", "app", "src/old")
    ways = {
        "cart.py": "The total is in cart.py.",
        "app/cart.py": "It is in **app/cart.py**:12",
        "./src/app/cart.py": "```sh\npython ./src/app/cart.py --all\n```",
        "src\\app\\cart.py": "On Windows, `src\\app\\cart.py`",
        "../src/app/cart.py": "See [the cart](../src/app/cart.py#L3)",
        f"{repo.folder}/src/app/cart.py": f"Open {repo.folder}/src/app/cart.py first",
        "docs/Set up.md": "Follow `docs/Set up.md`",
        "app/(shop)/[id]/page.tsx": "The page is `app/(shop)/[id]/page.tsx`",
        "src/old/": "Jobs live in `src/old/`",
        "src/old": "Jobs live in `src/old`",
    }
    files = {f"n{number}.md": note(text) for number, text in enumerate(ways.values())}
    files["described.md"] = note("Nothing here.", description="how cart.py adds up")
    files["windows.md"] = note("It is in\n`cart.py`.").replace("\n", "\r\n").encode("utf-8-sig")
    cited = {path: message.split("`")[1] for path, message in messages(store(files)).items()}
    assert cited == dict(zip(files, [*ways, "cart.py", "cart.py"], strict=True))


def test_no_false_alarm(repo, store):
    repo.add("lib/parser.rs", "lib/main.py", ".env.dev", "out/report.xml", "config.json", "early.py", age=40)
    repo.add("mem/gone.md", "vendor/lib/x.c", age=40)
    repo.delete("early.py", age=20)
    repo.add("late.py", age=8)
    repo.delete("src/app/cart.py", "lib", "out", "config.json", "late.py", "mem/gone.md", "vendor")
    repo.git("rm", "-q", "--cached", ".env.dev")
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor/lib")
    (repo.folder / ".gitignore").write_text("out/\n")
    repo.add("lib/parser/mod.rs")
    files = {
        "never_had.md": note("We use Vue.js, say in `foo/bar.py`."),
        "another_has_the_name.md": note("Start at main.py."),
        "part_of_a_name.md": note("See `rt.py`, `pp/cart.py` and `shop/src/app/cart.py`."),
        "home_folder.md": note("It reads `~/.tool/config.json`, `$HOME/config.json` and /etc/config.json."),
        "other_repository.md": note("See `../../other/config.json` and https://example.com/src/app/cart.py"),
        "on_disk.md": note("Secrets are in `.env.dev`."),
        "ignored.md": note("CI reads `out/report.xml`."),
        "went_before.md": note("See `early.py`."),
        "planned.md": note("We will write `late.py`."),
        "says_so.md": note("We are about to get rid of the\nold `cart.py`.\n\nSo leave `cart.py` alone."),
        "anecdote.md": note("Run the tests.\n**Why:** one day\n`cart.py` broke the build."),
        "became_a_folder.md": note("See `lib/parser.rs`."),
        "became_a_submodule.md": note("See `vendor/lib/x.c`."),
        "another_note.md": note("See gone.md and `mem/gone.md`."),
        "pattern.md": note("All of `*/cart.py` and `<name>/cart.py.j2`."),
        "session_2031-02-03.md": note("Edited `cart.py`."),
        "retros/launch.md": note("Edited `cart.py`."),
        "expired.md": note("See `cart.py`.", expires="2001-01-01"),
        "broken.md": note("**Why:** speed.\n**How to apply:** change `cart.py`."),
    }
    assert messages(store(files)).keys() == {"broken.md"}


def test_renames_are_followed_to_the_end(repo, store):
    repo.rename("src/app/cart.py", "b.py", age=6)
    (repo.folder / "b.py").write_text((repo.folder / "b.py").read_text() + "one more line\n")
    repo.git("add", "b.py")
    last = repo.rename("b.py", "c.py")
    repo.rename("src/app/main.py", "d.py", age=4)
    deleted = repo.delete("d.py", age=3)
    moved = repo.rename("src/old", "jobs", age=2)
    rig = store({"a.md": note("cart.py, main.py, `src/old/` and `docs/Set up.md`")})
    assert messages(rig)["a.md"] == (
        f"cites `cart.py`, renamed to `c.py` in {last}; `main.py`, deleted in {deleted}; "
        f"`src/old/`, renamed to `jobs/` in {moved}"
    )


def test_only_this_branch_counts_and_a_merge_names_the_commit_that_it_brought(repo, store):
    repo.git("switch", "-qc", "side")
    renamed = repo.rename("src/app/cart.py", "basket.py", age=20)
    repo.git("switch", "-q", "main")
    rig = store({"a.md": note("See cart.py.")})
    assert messages(rig) == {}
    repo.git("merge", "-q", "--no-ff", "-m", "merge", "side", age=5)
    assert messages(rig) == {"a.md": f"cites `cart.py`, renamed to `basket.py` in {renamed}"}
    repo.git("reset", "-q", "--hard", "HEAD^")
    assert messages(rig) == {}


def test_a_file_that_was_on_a_branch_when_the_note_was_written(repo, store):
    repo.git("switch", "-qc", "side")
    repo.add("early.py", age=12)
    repo.add("late.py", age=8)
    repo.git("switch", "-q", "main")
    repo.git("merge", "-q", "--no-ff", "-m", "merge", "side", age=7)
    deleted = repo.delete("early.py", "late.py")
    rig = store({"a.md": note("See early.py, late.py and `/odd\0/name.py`.")})
    assert messages(rig) == {"a.md": f"cites `early.py`, deleted in {deleted}"}


def test_a_note_that_was_committed_with_the_deletion_knows_of_it(repo, store):
    (repo.folder / "mem").mkdir()
    for name, age in (("before.md", 9), ("with.md", 5)):
        (repo.folder / "mem" / name).write_text(f"{name} is about cart.py.\n")
        repo.git("add", "mem")
        repo.commit(age) if name == "before.md" else repo.delete("src/app/cart.py", age=age)
    (repo.folder / "mem/MEMORY.md").write_text("# Memory\n")
    assert messages(store({})).keys() == {"before.md"}


def test_the_result_is_kept_until_head_or_the_note_changes(repo, store, git_calls):
    repo.delete("src/app/cart.py")
    rig = store({"a.md": note("See cart.py."), "b.md": note("See sync.py.")})
    assert messages(rig).keys() == {"a.md"}
    git_calls.clear()
    rig.add("unrelated", body="It names no file.")
    rig.call(review.review, protocol.Review)
    assert messages(rig).keys() == {"a.md"} and git_calls == []
    repo.delete("src/old/sync.py", age=1)
    repo.git("pack-refs", "--all")
    assert messages(rig).keys() == {"a.md", "b.md"}
    rig.call(review.renew, protocol.Renew, id="a", reason="it is about the past")
    rig.edit("b", replace={"old": "sync.py", "new": "main.py"})
    assert messages(rig) == {}


def test_a_linked_worktree_goes_by_its_own_head(repo, store, tmp_path):
    repo.git("worktree", "add", "-q", "-b", "side", tmp_path / "side")
    rig = store({"a.md": note("See cart.py.")}, tmp_path / "side")
    repo.delete("src/app/cart.py")
    assert messages(rig) == {}
    repo.folder = tmp_path / "side"
    repo.delete("src/app/cart.py")
    assert messages(rig).keys() == {"a.md"}


@pytest.mark.parametrize("trouble", ["shallow clone", "lost history", "no git", "deadline"])
def test_what_cannot_be_checked_is_not_stale(repo, store, trouble, tmp_path, monkeypatch):
    first, folder = repo.git("rev-parse", "HEAD"), repo.folder
    repo.delete("src/app/cart.py")
    if trouble == "shallow clone":
        repo.git("clone", "-q", "--depth=1", repo.folder.as_uri(), folder := tmp_path / "clone")
    elif trouble == "lost history":
        (folder / ".git/objects" / first[:2] / first[2:]).unlink()
    elif trouble == "no git":
        monkeypatch.setenv("PATH", str(tmp_path))
    else:
        monkeypatch.setattr(check, "SECONDS", 0)
    assert messages(store({"a.md": note("See cart.py.")}, folder)) == {}


def test_without_the_files_content_a_rename_is_not_called_a_deletion(repo, store):
    blob = repo.git("rev-parse", "HEAD:src/app/cart.py")
    (repo.folder / "src/app/cart.py").write_text((repo.folder / "src/app/cart.py").read_text() + "more\n")
    repo.git("add", "src")
    commit = repo.rename("src/app/cart.py", "basket.py")
    (repo.folder / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert messages(store({"a.md": note("cart.py")})) == {
        "a.md": f"cites `cart.py`, deleted or renamed in {commit}"
    }


def test_a_project_that_hangs_delays_one_read_and_no_write(repo, store, monkeypatch):
    repo.delete("src/app/cart.py")
    rig, released, waits = store({"a.md": note("See cart.py.")}), threading.Event(), []
    stamp, join = git.head_stamp, threading.Thread.join
    monkeypatch.setattr(git, "head_stamp", lambda checkout: released.wait() and stamp(checkout))
    monkeypatch.setattr(threading.Thread, "join", lambda self, wait: waits.append(wait) or join(self, wait))
    checker = rig.store.attached(Checker)
    assert [checker.notice("a", "s1", 0.05) for _ in range(2)] == [None, None] and waits[1] == 0
    assert rig.add("b")["changed"]
    released.set()
    assert checker.notice("a", "s1", 30).startswith("cites `cart.py`")


def test_a_broken_citation_comes_first_whatever_its_due_date_and_within_the_daily_limit(repo, store):
    old = {f"old{number}.md": note("It holds.", 100 + number, risk="high") for number in range(6)}
    rig = store({**old, "rule.md": note("Some words first. " * 30 + "Use `cart.py`.", 8, type="feedback")})

    def offered():
        return rig.call(review.review, protocol.Review)["records"]

    first = [each["id"] for each in offered()]
    rig.call(review.renew, protocol.Renew, id=first[0], reason="checked")
    commit = repo.delete("src/app/cart.py")
    now = offered()
    assert [each["id"] for each in now] == ["rule", *first[1:4]]
    assert now[0]["why"][0] == f"cites `cart.py`, deleted in {commit}"
    assert now[0]["excerpt"].endswith("Use `cart.py`.") and len(now[0]["excerpt"]) <= 300
    rig.call(audit.dismiss, protocol.Dismiss, kind="stale_citation", path="rule.md")
    assert "rule" not in [each["id"] for each in offered()]
    assert rig.store.attached(Checker).notice("rule", "s1", 30) is None


def test_a_repository_that_is_gone_leaves_no_finding(repo, store):
    repo.delete("src/app/cart.py")
    rig = store({"a.md": note("See cart.py.")})
    assert messages(rig)
    shutil.rmtree(repo.folder / ".git")
    assert messages(rig) == {}


def test_a_rebase_after_the_note_hides_neither_a_deletion_nor_the_file(repo, store):
    repo.git("switch", "-qc", "side")
    repo.add("early.py", age=21)
    (repo.folder / "mem").mkdir()
    (repo.folder / "mem/with.md").write_text("This is about cart.py.\n")
    repo.git("add", "mem")
    repo.delete("src/app/cart.py", age=20)
    repo.git("rebase", "-q", "--force-rebase", "main", age=5)
    repo.delete("early.py", age=4)
    files = {"a.md": note("See cart.py."), "b.md": note("See early.py."), "c.md": note("See cart.py.", 3)}
    for name, text in {**files, "MEMORY.md": "# Memory\n"}.items():
        (repo.folder / "mem" / name).write_text(text)
    assert messages(store({})).keys() == {"a.md", "b.md"}


@pytest.mark.parametrize(("ignored", "found"), [("", {"a.md", "b.md"}), ("/src/old\n", {"a.md"})])
def test_a_path_beyond_an_untracked_symlink(repo, store, tmp_path, ignored, found):
    repo.delete("src/app/cart.py", "src/old")
    (repo.folder / "src/old").symlink_to(tmp_path)
    (repo.folder / ".gitignore").write_text(ignored)
    assert messages(store({"a.md": note("See cart.py."), "b.md": note("See sync.py.")})).keys() == found


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_another_users_repository_is_checked_if_the_config_trusts_it(repo, store, tmp_path, monkeypatch):
    repo.delete("src/app/cart.py")
    os.chown(repo.folder / ".git", 12345, 12345)
    assert git.head(str(repo.folder)) is None
    (tmp_path / "config").write_text(f"[safe]\ndirectory = {repo.folder}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    assert messages(store({"a.md": note("See cart.py.")})).keys() == {"a.md"}


@pytest.mark.slow
def test_more_edited_renames_than_gits_limit(repo, store):
    repo.add(*(f"lib/m{number}.js" for number in range(1100)), age=40)
    for file in list((repo.folder / "lib").iterdir()):
        file.with_suffix(".ts").write_text(file.read_text() + "one more line\n")
        file.unlink()
    repo.git("add", "lib")
    commit = repo.commit(5)
    assert messages(store({"a.md": note("See lib/m7.js.")})) == {
        "a.md": f"cites `lib/m7.js`, renamed to `lib/m7.ts` in {commit}"
    }
