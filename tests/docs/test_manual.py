"""Runs each example in the README and the guide, and compares what it prints with what the page shows.

Each `##` section is one shell in a fresh sample home. In the output on a page, "..." stands for any text.
A `toml` block becomes the config.
"""

import os
import pty
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.hooks.replay import Session

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = [CHECKOUT / "README.md", CHECKOUT / "docs/guide.md"]
_BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")
_END = "<<<end of a command>>>"
_CHANGING = {
    r"\b202[6-9]-\d\d-\d\d \d\d:\d\d:\d\d": "TIME",
    r"(?<=, )202[6-9]-\d\d-\d\d|(?<=, on )202[6-9]-\d\d-\d\d": "DATE",
    r"\br[0-9a-f]{12}\b": "REV",
    r"pid \d+": "PID",
    r"[\d,]+ days": "DAYS",
    r"(?<=\[y/N\]) y": "",
}
RUN_ELSEWHERE = {
    "pipx install 'agent-memd[semantic] @ git+URL'": "tests/acceptance/test_install.py",
    "pipx install git+URL": "tests/acceptance/test_install.py",
    "memctl setup --yes --no-service": "e2e/test_sync.py",
    "memctl sync --everywhere --remote URL --yes": "e2e/test_sync.py",
    "make run": "tests/acceptance/test_demo.py",
    "make test": "CI",
    "pipx uninstall agent-memd": "tests/acceptance/test_install.py",
}


def sections():
    for page in PAGES:
        for section in re.split(r"(?m)^(?=## [A-Z][^\n]*\n\n)", page.read_text()):
            if blocks := [block for block in _BLOCK.findall(section) if block[0] != "sh"]:
                yield pytest.param(section.partition("\n")[0].lstrip("# "), blocks, id=section.split("\n")[0])


def steps(blocks):
    """Each command, with the output that the page shows for it."""
    for language, text in blocks:
        if language == "toml":
            yield f"mkdir -p ~/.config/memd; cat > ~/.config/memd/config.toml <<'END'\n{text}END", ""
            continue
        assert language == "console"
        for step in re.split(r"(?m)^\$ ", text)[1:]:
            command, _, output = step.partition("\n")
            yield command, output


def plain(text):
    for pattern, name in _CHANGING.items():
        text = re.sub(pattern, name, text)
    return " ".join(text.split())


def a_session_rewrites_the_notes(box, memory):
    box.client().stores()
    session = Session(box, "3f2a9c1e-7b4d-4e0a-9d52-6c1f0e8a7b33", box.home / "code/shop")
    session.shell(f"sed -i '/## Rollback/,$d' {memory}/deploy.md; rm {memory}/dashboards.md")
    box.client(memory, actor="you").edit("deploy", replace=("8080", "9090"))


def a_session_learns_two_things(box, memory, project="shop"):
    box.memctl("compact", "--apply", cwd=box.home / "code" / project)
    session = Session(box, "3f2a9c1e-7b4d-4e0a-9d52-6c1f0e8a7b33", box.home / "code" / project)
    session.send("SessionStart", source="startup", unattended=True)
    client = box.client(memory, actor=session.name)
    client.add("no-mocks", title="No mocks", hook="test against a real database", type="feedback")
    client.add("cache", title="Cache", hook="the cart is cached in Redis")


def a_session_learns_in_the_blog(box, memory):
    [blog] = box.home.glob(".claude/projects/*-code-blog/memory")
    a_session_learns_two_things(box, blog, "blog")


def a_note_has_grown_old(box, memory):
    os.utime(memory / "deploy.md", (1.7e9, 1.7e9))


def the_blog_has_a_history(box, memory):
    box.memctl("list", cwd=box.home / "code/blog")


def memd_is_set_up(box, memory):
    box.memctl("setup", "--yes")


def memd_has_seen_the_blog(box, memory):
    box.memctl("audit", cwd=box.home / "code/blog")


BEFORE = {
    "What you get": a_session_learns_in_the_blog,
    "I want memd to leave a project alone": the_blog_has_a_history,
    "I want a backup": the_blog_has_a_history,
    "What did my agents learn?": a_session_learns_two_things,
    "An agent believes something false": a_session_learns_two_things,
    "I renamed my project": memd_has_seen_the_blog,
    "I want to remove memd": memd_is_set_up,
    "An agent damaged my notes": a_session_rewrites_the_notes,
    "My notes are out of date": a_note_has_grown_old,
}


@pytest.mark.parametrize(("title", "blocks"), list(sections()))
@pytest.mark.slow(keep=3)
def test_a_section_prints_what_it_shows(box, title, blocks):
    memory = runpy.run_path(CHECKOUT / "examples/sample_home.py")["fill"](box.home)
    box.env |= {"MEMD_AUTOSTART": "1", "USER": "you", "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    if title in BEFORE:
        box.start()
        BEFORE[title](box, memory)
    commands, shown = zip(*steps(blocks), strict=True)
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
        # A question that the page does not show gets a no, or `setup` would download the model.
        keys.write(b"y\n" * "".join(shown).count("[y/N] y") + b"n\n" * len(commands))
        script = "exec 2>&1\n" + "".join(f"{command}\necho '{_END}'\n" for command in commands)
        options = {"env": box.env | {"PYTHONUNBUFFERED": "1"}, "cwd": box.home, "stdin": stdin}
        printed = subprocess.run(["bash", "-c", script], stdout=subprocess.PIPE, text=True, **options).stdout
    printed = printed.replace(re.sub(r"\W|_", "-", str(box.home)), "-home-you").replace(
        str(box.home), "/home/you"
    )
    for command, wanted, got in zip(commands, shown, printed.split(_END)[:-1], strict=True):
        pattern = ".*".join(re.escape(plain(part)) for part in wanted.split("..."))
        assert re.fullmatch(pattern, plain(got)), f"`{command}` printed:\n{got}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_other_command_is_run_by_another_test(page):
    blocks = (text for language, text in _BLOCK.findall(page.read_text()) if language == "sh")
    assert {
        line.partition("  #")[0].strip() for text in blocks for line in text.splitlines()
    } <= RUN_ELSEWHERE.keys()


@pytest.mark.parametrize(
    "page", [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")], ids=lambda page: page.name
)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", _BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                path
            )
