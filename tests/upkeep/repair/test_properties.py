"""What holds after `fix`, `compact`, a proposal and a retraction, on any index.

Each item has a word of its own, to trace it by.
"""

import random
import re
from typing import NamedTuple

import pytest

from memd import protocol
from memd.config.settings import IndexSettings, Settings
from memd.markdown.budget import loaded_lines
from memd.upkeep.repair.retract import retract

LINES, CHARS = 60, 5000
SETTINGS = Settings(index=IndexSettings(max_lines=LINES, max_chars=CHARS))
HEADINGS = ["Layout", "Tools and `load_*_rows`", "Заметки", "Fixed bugs", "2024-03-05", "Rules"]
PROSE = {
    "bullet": "- {words}",
    "order": "- NEVER {words}",
    "steps": "\n{words}:\n1. one{number}\n2. two{number}\n",
    "paragraph": "\n{words}\n",
    "fence": "\n```\n{words}\n\nend{number}\n```\n",
    "table": "\n| a{number}      | b |\n|-----------|---|\n| {words}   | c |\n",
    "dead link": "- [{word}](gone{number}.md) — {words}",
}


class Generated(NamedTuple):
    files: dict[str, str]
    rules: list[str]
    """The words that mark the rules."""
    prose: list[str]
    """The words that mark the items that are no note's entry."""


def generate(seed):
    rng = random.Random(seed)
    files, lines, rules, prose = {}, ["# Memory"], [], []
    rule_share = rng.choice([0.05, 0.2, 0.6])
    for number in range(rng.randint(20, 110)):
        word = f"item{number}x"
        more = (f"W{number}n{n}" + "." * (n % 9 == 8) for n in range(rng.choice([1, 3, 6, 45])))
        words = " ".join([word, *more])
        if rng.random() < 0.15:
            lines += ["", f"## {rng.choice(HEADINGS)}"]
        form = rng.choice(["entry", "entry", "entry with sub-item", "log entry", *PROSE])
        if form in PROSE:
            lines += PROSE[form].format(words=words, word=word, number=number).split("\n")
            prose.append(word)
            continue
        is_rule = form != "log entry" and rng.random() < rule_share
        path = f"n{number}-log-2025-01-{rng.randint(10, 28)}.md" if form == "log entry" else f"n{number}.md"
        files[path] = f"---\ntype: {'feedback' if is_rule else 'project'}\n---\nBody.\n"
        lines.append(f"- [{word}]({path}) — {words}")
        if form == "entry with sub-item":
            lines.append(f"  - sub{number}")
        if is_rule:
            rules.append(word)
    for number in range(rng.randint(0, 4)):
        files[f"lost{number}.md"] = f"---\ntype: {rng.choice(['feedback', 'project'])}\n---\nLost {number}.\n"
    eol = rng.choice(["\n", "\n", "\r\n"])
    return Generated({"MEMORY.md": eol.join(lines) + eol, **files}, rules, prose)


def loaded_items(rig):
    """Return the marking words that the agent loads, in order."""
    return list(dict.fromkeys(re.findall(r"item\d+x", "\n".join(loaded_lines(rig.text(), LINES, CHARS)))))


def words_in(files):
    return set(re.findall(r"\w+", re.sub(r"\(gone\d+\.md\)", "", b"\n".join(files.values()).decode())))


def assert_only_pages_changed(before, after):
    assert all(path.startswith("MEMORY") for path, _ in before.items() ^ after.items())


@pytest.mark.parametrize("name", ["fix", "compact"])
@pytest.mark.parametrize("seed", range(30))
@pytest.mark.slow(keep=8)
def test_a_repair_keeps_its_promises(make_rig, seed, name):
    store = generate(seed)
    rig = make_rig(store.files, settings=SETTINGS)
    before, was_loaded, orphans = rig.files(), loaded_items(rig), set(rig.findings("orphan"))
    loaded_whole = not rig.findings("over_budget")
    result = rig.repair(name)
    after, is_loaded = rig.files(), loaded_items(rig)

    assert words_in(before) <= words_in(after), "a word is lost"
    assert set(rig.findings("orphan")) <= (orphans if name == "compact" else set())
    assert not rig.findings("over_budget")
    assert_only_pages_changed(before, after)
    stayed = [word for word in is_loaded if word in was_loaded]
    assert stayed == [word for word in was_loaded if word in is_loaded], "the order has changed"
    loaded_prose = [word for word in was_loaded if word in store.prose]
    staying_prose = [word for word in loaded_prose if word in is_loaded]
    assert staying_prose == loaded_prose[: len(staying_prose)], "prose left while later prose stays"
    if loaded_whole:
        assert staying_prose == store.prose
    for word in set(store.rules) & set(was_loaded) - set(is_loaded):
        assert any(f"stops loading a rule: [{word}]" in warning for warning in result["warnings"])
    assert not rig.repair(name)["changed"]
    if result["changed"]:
        rig.undo(result["seq"])
    assert rig.files() == before


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow(keep=4)
def test_adding_what_is_not_a_rule_never_unloads_a_rule(make_rig, seed):
    store = generate(seed)
    rig = make_rig(store.files, settings=SETTINGS)
    rules = set(store.rules) & set(loaded_items(rig))
    for number in range(5):
        rig.add(f"new{number}", type="project")
    assert rules <= set(loaded_items(rig))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.slow(keep=4)
def test_any_proposal_loses_no_word_and_no_note(make_rig, seed):
    rng, rig = random.Random(seed), make_rig(generate(seed).files, settings=SETTINGS)
    before, orphans = rig.files(), set(rig.findings("orphan"))
    lines = [line for line in rig.text().splitlines() if "```" not in line]
    chosen = (line[:120] if rng.random() < 0.7 else line[:30] for line in rng.sample(lines, 20))
    result = rig.repair("compact", index="# New\n" + "\n".join(chosen), if_rev=rig.get("MEMORY")["rev"])

    assert words_in(before) <= words_in(rig.files()), "a word is lost"
    assert_only_pages_changed(before, rig.files())
    assert set(rig.findings("orphan")) <= orphans and not rig.findings("duplicate") | rig.findings("lost")
    rig.undo(result["seq"])
    assert rig.files() == before


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.slow(keep=4)
def test_a_retraction_replaces_its_claim_everywhere_and_loses_no_other_word(make_rig, seed):
    rng, files = random.Random(seed), generate(seed).files
    spellings = ["port 9090", "Port 9090", "port  9090", "port\n9090"]
    notes = [path for path in files if path != "MEMORY.md"]
    claims = {path: files[path] + f"Use {rng.choice(spellings)}.\n" for path in rng.sample(notes, 3)}
    word = rng.choice(re.findall(r"W\d+n0", files["MEMORY.md"]))
    claims["MEMORY.md"] = files["MEMORY.md"].replace(word, f"{word} port 9090")
    rig = make_rig(files | claims, settings=SETTINGS)
    before, orphans = rig.files(), set(rig.findings("orphan"))
    result = retract(
        rig.store,
        protocol.Retract(phrase="port 9090", correction="It moved.", replace_with="port 8080", apply=True),
    )

    after = rig.files()
    assert [path for path, data in after.items() if b"9090" in data] == ["correction-it-moved.md"]
    assert all(b"port 8080" in after[path] for path in claims if path != "MEMORY.md")
    assert words_in(before) - {"Port"} <= words_in(after), "a word is lost"
    assert set(rig.findings("orphan")) <= orphans
    rig.undo(result["seq"])
    assert rig.files() == before
