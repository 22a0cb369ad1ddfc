"""The results as Markdown tables."""

from operator import attrgetter
from typing import Any

from bench.peers.work import WRITERS, Result

_RACES = {"many_servers": f"{WRITERS} servers", "one_server": "one server"}
_ROWS = [
    ("An append, median", "edit_ms", "{:,.1f} ms"),
    ("One shot through MCP", "one_shot_ms", "{:,.0f} ms"),
    ("… starting the daemon too", "one_shot_cold_ms", "{:,.0f} ms"),
    ("One shot by its own command", "command_ms", "{:,.0f} ms"),
    ("Resident memory, one session", "total_mb", "{:,.0f} MB"),
    ("… the MCP server", "server_mb", "{:,.0f} MB"),
    ("… the daemon", "daemon_mb", "{:,.0f} MB"),
    (f"Resident memory, {WRITERS} sessions", "total_many_mb", "{:,.0f} MB"),
]
for _race, _through in _RACES.items():
    _ROWS += [
        (f"{WRITERS} × {{appends}} appends, {_through}: acknowledged", f"{_race}.acknowledged", "{}"),
        ("… of those, kept in the file", f"{_race}.kept", "{}"),
        ("… of those, returned by its read tool", f"{_race}.readable", "{}"),
        ("… time until the last answer", f"{_race}.seconds", "{:.2f} s"),
    ]


def as_table(machine: dict[str, Any], appends: int, results: list[Result]) -> str:
    rows = [["Measure", *(result.name for result in results)]]
    for title, field, form in _ROWS:
        values = map(attrgetter(field), results)
        rows.append(
            [
                title.format(appends=appends),
                *("" if value is None else form.format(value) for value in values),
            ]
        )
    versions = "; ".join(f"{result.name} {result.version}" for result in results)
    about = "MCP SDK {mcp}, {system}, {cores} cores of {cpu}, {file_system}, load {load:.1f}"
    return "\n".join([f"{versions}.", about.format(**machine), "", _aligned(rows)])


def of_backends(machine: dict[str, Any], edits: int, backends: dict[str, dict[str, float]]) -> str:
    rows = [[f"{WRITERS} × {edits} edits", "Refused", "Acknowledged", "Kept", "Time"]]
    for name, counts in backends.items():
        numbers = (str(counts[key]) for key in ("refused", "acknowledged", "kept"))
        rows.append([name, *numbers, f"{counts['seconds']:.2f} s"])
    return "anthropic {anthropic}, deepagents {deepagents}.\n\n".format(**machine) + _aligned(rows)


def _aligned(rows: list[list[str]]) -> str:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [" | ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in rows]
    lines.insert(1, " | ".join(["-" * first, *(":".rjust(width, "-") for width in others)]))
    return "\n".join(f"| {line} |" for line in lines)
