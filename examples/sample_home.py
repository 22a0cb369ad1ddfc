"""Fills an empty home with two projects and their Claude Code memory, for the demo and the manual."""

import re
import shutil
import subprocess
from datetime import date, timedelta
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parent / "store"
LOGS = 200
RULE = "- [No force pushes](no-force-push.md) — never force-push to main"


def fill(home: Path) -> Path:
    """Return the memory of ~/code/shop: the example store, with an index that has outgrown its budget."""
    blog, shop = _project(home, "blog"), _project(home, "shop")
    _note(blog, "drafts", "project", "Drafts live in `drafts/`, and are not built.")
    (blog / "MEMORY.md").write_text("- [Drafts](drafts.md) — where unfinished posts go\n", encoding="utf-8")

    for file in EXAMPLE.glob("*.md"):
        shutil.copyfile(file, shop / file.name)
    lines = ["", "## Sessions", ""]
    for day in (date(2025, 1, 1) + timedelta(number) for number in range(LOGS)):
        _note(shop, f"session-{day}", "project", f"Fixed ticket SHOP-{day:%j}, and closed it.")
        lines.append(f"- [Session {day}](session-{day}.md) — fixed SHOP-{day:%j}")
    _note(shop, "no-force-push", "feedback", "Never force-push to main. Revert instead.")
    with open(shop / "MEMORY.md", "a", encoding="utf-8") as index:
        index.write("\n".join([*lines, "", "## Newest rules", "", RULE, ""]))
    return shop


def _project(home: Path, name: str) -> Path:
    folder = home / "code" / name
    subprocess.run(["git", "init", "--quiet", folder], env={"HOME": str(home)}, check=True)
    (folder / "README.md").write_text(f"# {name}\n")
    memory = home / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(folder)) / "memory"
    memory.mkdir(parents=True)
    return memory


def _note(memory: Path, name: str, type: str, body: str) -> None:
    (memory / f"{name}.md").write_text(f"---\nname: {name}\nmetadata:\n  type: {type}\n---\n\n{body}\n")
