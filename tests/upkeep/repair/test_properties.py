"""What holds after `fix` and `compact` on any index. Each item has a word of its own, to trace it by."""

import random
import re
from typing import NamedTuple

import pytest

from memd.config.settings import IndexSettings, Settings
from memd.markdown.budget import loaded_lines

LINES, CHARS = 60, 5000
SETTINGS = Settings(index=IndexSettings(max_lines=LINES, max_chars=CHARS))
HEADINGS = ["Layout", "Tools and `load_*_rows`", "Заметки", "Fixed bugs", "2024-03-05", "Rules"]


class Generated(NamedTuple):
    files: dict[str, str]
    rules: list[str]
    """The words that mark the rules."""
    lesser: list[str]
    """The words that mark the items that are neither rules nor near the top."""


def generate(seed):
    rng = random.Random(seed)
    files, lines, rules, lesser = {}, ["# Memory"], [], []
    heading, rule_share = "", rng.choice([0.05, 0.2, 0.6])
    for number in range(rng.randint(30, 110)):
        word = f"item{number}x"
        words = " ".join([word, *(f"w{number}n{n}" for n in range(rng.choice([1, 3, 6, 45])))])
        if rng.random() < 0.15:
            heading = rng.choice(HEADINGS)
            lines += ["", f"## {heading}"]
        is_rule = heading == "Rules" or rng.random() < rule_share
        form = rng.choice(
            ["entry", "entry", "entry with sub-item", "bullet", "paragraph", "fence", "dead link"]
        )
        if form.startswith("entry"):
            files[f"n{number}.md"] = f"---\ntype: {'feedback' if is_rule else 'project'}\n---\nBody.\n"
            lines += [f"- [{word}](n{number}.md) — {words}"] + [f"  - sub{number}"] * (form != "entry")
        elif is_rule or form == "bullet":
            lines.append(f"- {'NEVER ' * is_rule}{words}")
        elif form == "dead link":
            lines.append(f"- [{word}](gone{number}.md) — {words}")
        else:
            lines += ["", words, ""] if form == "paragraph" else ["", "```", words, "```", ""]
        if is_rule:
            rules.append(word)
        elif number >= 12:
            lesser.append(word)
    for number in range(rng.randint(0, 4)):
        files[f"lost{number}.md"] = f"---\ntype: {rng.choice(['feedback', 'project'])}\n---\nLost {number}.\n"
    eol = rng.choice(["\n", "\n", "\r\n"])
    return Generated({"MEMORY.md": eol.join(lines) + eol, **files}, rules, lesser)


def loaded_items(rig):
    """Return the marking words that the agent loads, in order. An entry for moved text may quote some."""
    lines = loaded_lines(rig.text(), LINES, CHARS)
    own = (line for line in lines if not re.match(r"- \[.*\]\((?!n\d|gone)", line))
    return list(dict.fromkeys(re.findall(r"item\d+x", "\n".join(own))))


def words_in(files):
    return set(re.findall(r"\w+", re.sub(r"\(gone\d+\.md\)", "", b"\n".join(files.values()).decode())))


@pytest.mark.parametrize("name", ["fix", "compact"])
@pytest.mark.parametrize("seed", range(20))
@pytest.mark.slow(keep=5)
def test_a_repair_keeps_its_promises(make_rig, seed, name):
    store = generate(seed)
    rig = make_rig(store.files, settings=SETTINGS)
    before, was_loaded, orphans = rig.files(), loaded_items(rig), set(rig.findings("orphan"))
    result = rig.repair(name)
    after, is_loaded = rig.files(), loaded_items(rig)

    assert words_in(before) <= words_in(after), "a word is lost"
    assert set(rig.findings("orphan")) <= (orphans if name == "compact" else set())
    assert not rig.findings("over_budget")
    for path in before.keys() - {"MEMORY.md"}:
        assert after[path].startswith(before[path]), "a record is only added to"
    stayed = [word for word in is_loaded if word in was_loaded]
    assert stayed == [word for word in was_loaded if word in is_loaded], "the order has changed"
    if gone := set(store.rules) & set(was_loaded) - set(is_loaded):
        assert not set(store.lesser) & set(is_loaded), f"{gone} left while something lesser stays"
        assert any("stops loading a rule" in warning for warning in result["warnings"])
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
