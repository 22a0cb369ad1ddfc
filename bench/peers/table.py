"""The results as Markdown tables."""

from operator import attrgetter
from typing import Any

from bench.measure import Measure
from bench.peers.work import WRITERS, Result
from bench.report import aligned

_RACES = {"many_servers": f"{WRITERS} servers", "one_server": "one server"}
_ROWS = [
    ("An append, median", "edit_ms", "{:,.1f} ms"),
    ("One shot through MCP, beside another session", "beside_ms", "{:,.0f} ms"),
    ("… as the first session", "one_shot_ms", "{:,.0f} ms"),
    ("… starting the daemon too", "one_shot_cold_ms", "{:,.0f} ms"),
    ("One shot by its own command", "command_ms", "{:,.0f} ms"),
    ("Resident memory, one session", "total_mb", "{:,.0f} MB"),
    ("… the MCP server", "server_mb", "{:,.0f} MB"),
    ("… the daemon", "daemon_mb", "{:,.0f} MB"),
    ("Resident memory of one more session", "one_more_mb", "{:,.0f} MB"),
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
    return "\n".join([f"{versions}.", about.format(**machine), "", aligned(rows)])


def targets(ours: Result, reference: Result) -> list[Measure]:
    """Return what a session of memd costs, over one of the reference server."""

    def ratio(field: str, title: str, unit: str, must: float, aim: float) -> Measure:
        value, baseline = getattr(ours, field), getattr(reference, field)
        return Measure(field, title, value, unit, baseline, value / baseline, must=must, aim=aim)

    return [
        ratio("beside_ms", "One shot, beside another session", "ms", 0.5, 0.2),
        ratio("one_shot_ms", "One shot, as the first session", "ms", 3.5, 1),
        Measure("one_more_mb", "Memory of one more session", ours.one_more_mb, "MB", must=20, aim=12),
        ratio("total_many_mb", f"Memory of {WRITERS} sessions", "MB", 0.35, 0.25),
    ]


def of_backends(machine: dict[str, Any], edits: int, backends: dict[str, dict[str, float]]) -> str:
    rows = [[f"{WRITERS} × {edits} edits", "Refused", "Acknowledged", "Kept", "Time"]]
    for name, counts in backends.items():
        numbers = (str(counts[key]) for key in ("refused", "acknowledged", "kept"))
        rows.append([name, *numbers, f"{counts['seconds']:.2f} s"])
    return "anthropic {anthropic}, deepagents {deepagents}.\n\n".format(**machine) + aligned(rows)
