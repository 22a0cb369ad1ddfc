"""Pathological files at two sizes: no operation may grow much faster than the file."""

from collections.abc import Callable, Iterator

from fuzz import capped
from memd import Client
from memd.errors import MemdError
from tests.sandbox import Sandbox

FACTOR = 4
# Linear work takes 4 times as long, and quadratic work 16 times.
WORST_RATIO = 9
NOISE_SECONDS = 0.05

# The text's start, and the unit that is repeated after it, with a running number in the place of N.
SHAPES = {
    "brackets": ("- ", "["),
    "open links": ("- ", "[a]("),
    "backticks": ("- ", "` ``"),
    "pipes": ("", "| a.md "),
    "row of links": ("- ", "[A](a.md) · "),
    "row of dead links": ("- ", "[A](xN.md) · "),
    "links in a hook": ("- [B](b.md) — ", "see [N](a.md) "),
    "spaces": ("- [B](b.md)", " "),
    "comment openers": ("- [B](b.md) — ", "<!--"),
    "comment lines": ("", "x <!--\n"),
    "closed comments": ("", "<!--\nx\n-->\n"),
    "fences": ("", "```\nx\n```\n"),
    "conflict markers": ("", "<<<<<<< a\n"),
    "keys": ("---\nname: x\n", "kN: v\n"),
    "one stem": ("", "- [A](a.md) — hook N\n"),
    "anchors": ("", "- [A](a.md#N) — hook\n"),
    "dead links": ("", "- [A](xN.md) — hook\n"),
    "long entries": ("", "- [A](a.md#N) — " + "many words " * 20 + "\n"),
    "details": ("", "- [A](a.md#N)\n  - detail N\n"),
    "one heading": ("", "## Part\nN\nwords\nhere\n"),
    "wrapped entry": ("- [B](b.md) — x\n", "  and a.md too\n"),
    "sections": ("", "## Part N\nsome\nwords\nhere\n"),
    "blank lines": ("x", "\n"),
    "key openers": ("", "-----BEGIN PRIVATE KEY-----\n"),
}
OPERATIONS: dict[str, Callable[[Client], object]] = {
    "adopt": lambda client: client.status(),
    "list": lambda client: client.list(),
    "edit": lambda client: client.edit("a", append="more", hook="new hook", set={"risk": "low"}),
    "add": lambda client: client.add("c", title="C", hook="a third", type="user"),
    "audit": lambda client: client.audit(),
    "search": lambda client: client.search("hook words"),
    "why": lambda client: client.why("hook words"),
    "news": lambda client: client.news(),
    "sweep": lambda client: client.sweep(),
    "compact": lambda client: client.compact(),
}
_INDEX = "- [A](a.md) — first\n- [B](b.md) — second\n"


def text_of(shape: str, size: int) -> str:
    start, unit = SHAPES[shape]
    count = size // len(unit.replace("N", "00000").encode())
    text = start + "".join(unit.replace("N", f"{number:05}") for number in range(count)) + "x\n"
    return text + "---\n" if start.startswith("---") else text


def files_of(shape: str, role: str, size: int) -> dict[str, str]:
    text = text_of(shape, size)
    if role == "note":
        return {"MEMORY.md": _INDEX, "a.md": text, "b.md": "b\n"}
    return {"MEMORY.md": f"{text}\n{_INDEX}", "a.md": "a\n", "b.md": "b\n"}


def _costs(box: Sandbox, name: str, files: dict[str, str]) -> dict[str, float]:
    costs = {}
    with box.client(box.make_store(name, files), timeout=600) as client:
        for operation, run in OPERATIONS.items():
            before = capped.cpu_seconds(box)
            try:
                run(client)
            except MemdError as error:
                if error.kind not in ("invalid", "too_large", "over_budget"):
                    raise AssertionError(f"{operation}: {error.kind}: {error.message}") from None
            costs[operation] = capped.cpu_seconds(box) - before
    return costs


def faults(size: int, shapes: list[str]) -> Iterator[str]:
    """Compares files of `size` bytes with ones a quarter as long.

    Both should be over the index's budget, since an edit of such an index has more to do.
    """
    for shape in shapes or SHAPES:
        with Sandbox() as box:
            capped.start(box, cpu_seconds=20 + size // 4000)
            for role in ("note", "index"):
                try:
                    small, large = (
                        _costs(box, f"{role}{each}", files_of(shape, role, each))
                        for each in (size // FACTOR, size)
                    )
                except AssertionError as error:
                    yield f"{shape}, as the {role}: {error}"
                    break
                slowest = max(large, key=large.__getitem__)
                print(f"{shape}, as the {role}: at most {large[slowest]:.2f} s ({slowest})", flush=True)
                for name in OPERATIONS:
                    if large[name] > WORST_RATIO * max(small[name], NOISE_SECONDS):
                        took = f"{small[name]:.2f} s, then {large[name]:.2f} s"
                        yield f"{shape}, as the {role}: {name} took {took}"
