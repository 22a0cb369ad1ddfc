"""`python -m bench.fix_quality DIR`: what the agent still loads after `fix --apply`, on a folder of stores.

What counts as a rule is defined here again, and not imported, so that the ranking does not judge itself.
"""

import argparse
import itertools
import json
import re
import shutil
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import unquote

from bench import machine
from memd.markdown.budget import loaded_lines
from memd.markdown.text import decode
from tests.sandbox import Sandbox

_MAX_LINES, _MAX_CHARS = 200, 25_000
_TOP_LINES = 20
_MUST = {"rules": 0.95, "top": 0.90}
_MAX_NEW_FILES = 20
_ORDER = re.compile(r"\b(?:NEVER|ALWAYS)\b")
_RULES_HEADING = re.compile(r"#+ .*\b(?:rules?|preferences?)\b", re.I)
_RULE_TYPE = re.compile(r"""^\s*type:\s*["']?(?:feedback|user)\b""", re.M)
_ENTRY = re.compile(r"\W*\[(?:[^\[\]]|\[[^\]]*\])*\]\(([^()]+\.md)\)")
# A shortened line must keep this many characters of its words.
_SHORTEST = 30


@dataclass
class Outcome:
    store: str
    rules: int
    rules_kept: int
    top: int
    top_kept: int
    new_files: int
    reordered: int


def measure(box: Sandbox, store: Path, name: str) -> Outcome | None:
    """Run `fix --apply` on a copy of the store. Return None if its index is not past the mark."""
    copy = box.home / f"store-{len(list(box.home.iterdir()))}" / store.name
    shutil.copytree(store, copy, copy_function=shutil.copyfile)
    for folder in (copy, *(path for path in copy.rglob("*") if path.is_dir())):
        folder.chmod(0o700)
    with box.client(copy, timeout=600) as client:
        if not client.status()["budget"]["past_mark"]:
            return None
        before, files = _loaded(copy), set(copy.rglob("*.md"))
        is_rule = _find_rules(copy, before)
        client.fix(apply=True)
    places = _places(before, _loaded(copy))
    kept = [place for place in places if place is not None]
    return Outcome(
        name,
        rules=sum(is_rule),
        rules_kept=sum(rule and place is not None for rule, place in zip(is_rule, places, strict=True)),
        top=len(places[:_TOP_LINES]),
        top_kept=sum(place is not None for place in places[:_TOP_LINES]),
        new_files=len(set(copy.rglob("*.md")) - files),
        reordered=sum(later < earlier for earlier, later in itertools.pairwise(kept)),
    )


def _loaded(store: Path) -> list[str]:
    text = decode((store / "MEMORY.md").read_bytes()).text
    return [line for line in loaded_lines(text, _MAX_LINES, _MAX_CHARS) if _words(line)]


def _find_rules(store: Path, lines: list[str]) -> list[bool]:
    """Return for each line whether it is a rule."""
    found, under_rules = [], False
    for line in lines:
        if line.startswith("#"):
            under_rules = line.startswith("##") and _RULES_HEADING.match(line) is not None
            found.append(False)
        elif (entry := _ENTRY.match(line)) and (note := store / unquote(entry[1])).is_file():
            found.append(
                bool(_RULE_TYPE.search(decode(note.read_bytes()).text[:2000]) or _ORDER.search(line))
            )
        else:
            found.append(under_rules or _ORDER.search(line) is not None)
    return found


def _words(line: str) -> str:
    """Return what a line says, which stays the same when a link in it is fixed."""
    return " ".join(re.findall(r"\w+", re.sub(r"\]\([^()]*\)|(?<=[-*] )Also: |\(no file\)", " ", line)))


def _places(before: list[str], after: list[str]) -> list[int | None]:
    """Return for each old line the index of the new line that is it, whole or shortened, or else None."""
    unmatched = dict(enumerate(after))
    places: list[int | None] = []
    for line in before:
        found = [index for index, new in unmatched.items() if _stands_for(new, line)]
        # Of equal lines, take the first one below the previous match.
        previous = next((place for place in reversed(places) if place is not None), -1)
        places.append(min(found, key=lambda index: (index < previous, index), default=None))
        unmatched.pop(places[-1], None)
    return places


def _stands_for(new: str, old: str) -> bool:
    if _words(new).startswith(_words(old)) and (_ENTRY.match(new) or _words(new) == _words(old)):
        return True
    start = _words(new.partition("…")[0]).rpartition(" ")[0]
    return "…" in new and len(start) >= _SHORTEST and _words(old).startswith(start)


def _stores(folder: Path) -> list[Path]:
    found = sorted(index.parent for index in folder.rglob("MEMORY.md"))
    return [store for store in found if not any(parent in found for parent in store.parents)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.fix_quality", description=__doc__.splitlines()[0])
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="has stores at any depth; only copies are used"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    arguments = parser.parse_args()
    with machine.sandbox(machine.real_disk(None)) as box:
        box.start()
        measured = (
            measure(box, store, str(store.relative_to(arguments.folder)))
            for store in _stores(arguments.folder)
        )
        outcomes = [each for each in measured if each]
    if not outcomes:
        sys.exit(f"bench: {arguments.folder} has no store whose index is past the mark")

    rows = [asdict(each) for each in outcomes]
    total = {key: sum(row[key] for row in rows) for key in rows[0] if key != "store"}
    missed = [name for name, share in _MUST.items() if total[f"{name}_kept"] < share * total[name]]
    missed += ["new files"] * any(each.new_files > _MAX_NEW_FILES for each in outcomes)
    missed += ["order"] * bool(total["reordered"])
    if arguments.json:
        print(json.dumps({"stores": rows, "total": total, "missed": missed}, indent=2))
    else:
        print(f"{'rules kept':>12}{'top kept':>12}{'new files':>11}{'reordered':>11}  store")
        for row in [*rows, {**total, "store": "all"}]:
            rules, top = (f"{row[f'{name}_kept']}/{row[name]}" for name in _MUST)
            print(f"{rules:>12}{top:>12}{row['new_files']:>11}{row['reordered']:>11}  {row['store']}")
    if missed:
        sys.exit(f"bench: missed the target for {', '.join(missed)}")


if __name__ == "__main__":
    main()
