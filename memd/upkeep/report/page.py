"""Render the report as one HTML page, with no scripts or network requests.

Long lists are truncated, with a note. All text from a user or an agent is escaped by `escaped`.
"""

import html
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from importlib import resources

from memd import phrases, results
from memd.limits import MARK
from memd.markdown.sanitize import sanitize
from memd.upkeep.report import charts
from memd.upkeep.report.index_view import IndexView, Line

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
)
_CSS = resources.files("memd.upkeep.report").joinpath("report.css").read_text(encoding="utf-8")
_FINDINGS_PER_KIND = 25
_NEWS = 20
_WRITERS = 12
_COMMITS = 10
_IDS = 4
_UNLOADED_LINES = 150
_LINE_CHARS = 2000
# Control characters, and those that reorder the text around them.
_CONTROL_CHARS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class ReportData:
    name: str
    now: float
    seq: int
    audit: results.Audit
    index: IndexView | None
    """None in a folder that another program generates, which has no budget and no reviews."""
    overdue: int
    per_day: int
    coming: Mapping[date, int]
    """The number of records that become due on each future day, in local time."""
    next_reviews: list[results.Due]
    sizes: list[charts.Sample]
    commits: list[results.Commit]
    """The latest commits, newest first."""
    work: list[tuple[str, results.Activity]]
    """Each writer's source and activity."""
    news: list[results.NewsItem]


def render(data: ReportData) -> str:
    return document(f"{escaped(data.name)}: memory report", body(data))


def body(data: ReportData, prefix: str = "") -> str:
    """Return one store's report. `prefix` starts each of its ids, in a page that has several."""
    findings, writers = ("Findings", _findings(data.audit)), ("Who wrote what", _writers(data))
    sections = {"findings": findings, "writers": writers}
    if data.index:
        sections = {
            "budget": ("Budget", _budget(data.audit["budget"])),
            "findings": findings,
            "index": ("What the agent loads", _index(data.index)),
            "reviews": ("Reviews", _reviews(data)),
            "size": ("The index over time", _size(data)),
            "writers": writers,
        }
    if data.news:
        sections = {"news": ("News", news_table([(None, item) for item in data.news])), **sections}
    main = "\n".join(
        f'<section id="{prefix}{id}"><h2>{title}</h2>\n{part}</section>'
        for id, (title, part) in sections.items()
    )
    return f"""<header><p class="quiet">Memory report</p><h1>{escaped(data.name)}</h1>
<p class="quiet">{escaped(data.audit["store"], 400)}<br>
{moment(data.now)}, at commit {data.seq:,}</p></header>
<main>
{_summary(data, prefix)}
{main}
</main>"""


def moment(now: float) -> str:
    local = datetime.fromtimestamp(now).astimezone()
    return f"{charts.day(local)}, {local:%H:%M} {escaped(local.tzname() or '')}"


def document(title: str, content: str) -> str:
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{_CSS}</style>
</head>
<body>
{content}
</body>
</html>
"""


def escaped(text: str, limit: int = 200) -> str:
    """Return `text` redacted, truncated and escaped for HTML.

    Redaction comes first, since a truncated credential would not be recognised.
    """
    shown = _CONTROL_CHARS.sub("\ufffd", sanitize(text))
    return html.escape(shown if len(shown) <= limit else shown[: limit - 1] + "…")


def _day(iso: str) -> str:
    return charts.day(datetime.fromisoformat(iso).astimezone())


def _ids(ids: Sequence[str]) -> str:
    return phrases.first_few([escaped(id, 80) for id in ids[:_IDS]], _IDS, total=len(ids))


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return an HTML table. Each cell names its column, because the cells stack on a phone."""
    head = "".join(f"<th>{name}</th>" for name in columns)
    body = "".join(
        "<tr>"
        + "".join(f'<td data-column="{name}">{cell}</td>' for name, cell in zip(columns, row, strict=True))
        + "</tr>\n"
        for row in rows
    )
    return f'<table class="list"><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>'


def news_table(items: Sequence[tuple[str | None, results.NewsItem]]) -> str:
    """Return the first of the news. Each item comes with its store's name, in a page that has several."""
    rows = [
        (
            f'<span class="{"warning" if phrases.is_important(item) else "quiet"}">{item["kind"]}</span>',
            escaped(phrases.news_item(item), 400)
            + (f'<br><span class="quiet">was: {escaped(item["was"])}</span>' if item["was"] else ""),
            escaped(", ".join(filter(None, (store, phrases.writer(item["origin"]))))),
            _day(item["origin"]["time"]),
        )
        for store, item in sorted(items, key=lambda pair: not phrases.is_important(pair[1]))[:_NEWS]
    ]
    more = (
        f"<p>And {len(items) - _NEWS:,} more, which <kbd>memctl news</kbd> shows.</p>"
        if len(items) > _NEWS
        else ""
    )
    return table(("", "What", "Who", "When"), rows) + more


def _summary(data: ReportData, prefix: str) -> str:
    budget = data.audit["budget"]
    share = 100 * max(budget["lines"] / budget["max_lines"], budget["chars"] / budget["max_chars"])
    severities = [each["severity"] for each in data.audit["findings"] if each["severity"] != "note"]
    fullness = "error" if share > 100 else "warning" if budget["past_mark"] else ""
    tiles = [
        ("writers", "", *phrases.count(data.audit["files"], "note").split()),
        ("budget", fullness, f"{share:.0f}%", "of the budget"),
        ("findings", severities[0] if severities else "", f"{len(severities):,}", "to fix"),
        ("reviews", "", f"{data.overdue:,}", "due for review"),
    ]
    links = (
        f'<a href="#{prefix}{id}" class="{state}"><b>{figure}</b>{words}</a>'
        for id, state, figure, words in tiles
        if data.index or id in ("writers", "findings")
    )
    verdict = escaped(data.audit["verdict"], 1000).replace("\n", "<br>")
    notices = "".join(
        f'<p class="warning">{escaped(each["message"], 1000)}</p><code>{escaped(each["fix"], 2000)}</code>'
        for each in data.audit.get("notices", ())
    )
    return f"""<p class="verdict">{verdict}</p>{notices}<nav>{"".join(links)}</nav>"""


def _budget(budget: results.Budget) -> str:
    parts = [
        charts.meter("Lines", budget["lines"], budget["max_lines"]),
        charts.meter("Characters", budget["chars"], budget["max_chars"]),
        f'<p class="quiet">The agent loads MEMORY.md up to either limit. Past the mark, at {MARK}%, '
        "it starts to trim the index itself.</p>",
    ]
    if budget["unloaded"]:
        parts.append(f'<p><b class="error">Not loaded:</b> {_ids(budget["unloaded"])}</p>')
    if budget["overflow"]:
        parts.append(
            f"<p>Overflow pages hold the entries of {phrases.count(budget['overflow'], 'note')}.</p>"
        )
    return "\n".join(parts)


def _index(index: IndexView) -> str:
    moved = [line for lines in index.overflow.values() for line in lines]
    loaded, cut, waiting = (
        sum(line.starts_rule for line in lines) for lines in (index.loaded, index.past_cut, moved)
    )
    missed = [
        f"{count:,} {where}" for count, where in ((cut, "past the cut"), (waiting, "in overflow")) if count
    ]
    parts = [
        f"<p>The agent loads <b>{phrases.count(loaded, 'rule')}</b>"
        + (f', and misses <b class="error">{" and ".join(missed)}</b>' if missed else "")
        + '.</p><p class="quiet">Marked below: <span class="rule">a rule</span> '
        '<span class="kept">pinned or kept</span>. Blank lines and comments are left out.</p>',
        _folded("Loaded", index.loaded, _listing(index.loaded)),
    ]
    if index.past_cut:
        parts.append('<p class="cut">The cut: the agent loads nothing below this line</p>')
        listing = _listing(index.past_cut, _first_with_rules(index.past_cut))
        parts.append(_folded("Past the cut", index.past_cut, listing))
    if moved:
        shown = _first_with_rules(moved)
        pages = "".join(
            f"<h3>{escaped(path)}</h3>{_listing(lines, shown)}" for path, lines in index.overflow.items()
        )
        parts.append(_folded("In overflow, read only on demand", moved, pages))
    return "\n".join(parts)


def _first_with_rules(lines: list[Line]) -> set[Line]:
    """Choose the lines to show of a long list: rules before any others."""
    return set(sorted(lines, key=lambda line: line.kind != "rule")[:_UNLOADED_LINES])


def _folded(title: str, lines: list[Line], body: str) -> str:
    count = phrases.count(len(lines), "line")
    summary = f'<summary><b>{title}</b> <span class="quiet">{count} of text</span></summary>'
    return f"<details open>{summary}{body}</details>"


def _listing(lines: list[Line], only: set[Line] | None = None) -> str:
    rows = [
        f'<li class="{line.kind}" data-line="{line.number}">{escaped(line.text, _LINE_CHARS)}</li>\n'
        for line in lines
        if only is None or line in only
    ]
    left_out = len(lines) - len(rows)
    more = f'<p class="quiet">{phrases.count(left_out, "line")} not shown.</p>' if left_out else ""
    return f'<ol class="page" tabindex="0">\n{"".join(rows)}</ol>{more}' if rows else more


def _findings(audit: results.Audit) -> str:
    groups: dict[tuple[str, str], list[results.Finding]] = {}
    for finding in audit["findings"]:
        groups.setdefault((finding["severity"], finding["kind"]), []).append(finding)
    parts = [_group(*key, group) for key, group in groups.items()] or ["<p>The audit found nothing.</p>"]
    shapes = ", ".join(f"{count:,} {shape}" for shape, count in audit["shapes"].items() if count)
    checked = f"Checked {phrases.count(audit['files'], 'note')}." + (f" Headers: {shapes}." if shapes else "")
    dismissed = f" Dismissed: {phrases.count(audit['dismissed'], 'finding')}." if audit["dismissed"] else ""
    return "\n".join([*parts, f'<p class="quiet">{checked}{dismissed}</p>'])


def _group(severity: str, kind: str, group: list[results.Finding]) -> str:
    def fix(finding: results.Finding) -> str:
        return f"<code>{escaped(finding['fix'], 2000)}</code>"

    one_fix = len({finding["fix"] for finding in group}) == 1
    items = "".join(
        f"<li><b>{escaped(each['path'])}</b> {escaped(each['message'], 500)}"
        f"{'' if one_fix else fix(each)}</li>\n"
        for each in group[:_FINDINGS_PER_KIND]
    )
    if (more := len(group) - _FINDINGS_PER_KIND) > 0:
        items += f'<li class="quiet">And {more:,} more. <kbd>memctl audit --all</kbd> lists them.</li>'
    return (
        f"<details{'' if severity == 'note' else ' open'}><summary>"
        f'<span class="badge {severity}">{phrases.severity(severity)}</span> <b>{kind}</b> '
        f'<span class="quiet">{phrases.count(len(group), "file")}</span></summary>'
        f"<ul>\n{items}</ul>{fix(group[0]) if one_fix else ''}</details>"
    )


def _reviews(data: ReportData) -> str:
    grid, later = charts.months(data.coming, date.fromtimestamp(data.now), data.per_day)
    intro = (
        f"<p><b>{data.overdue:,} due now</b>, {sum(data.coming.values()) - later:,} on the days below, and "
        f"{later:,} later. <kbd>memctl review</kbd> offers up to {data.per_day:,} a day; "
        "a day in solid blue has more than that.</p>"
    )
    rows = [
        (
            f"<b>{escaped(each['title'], 100)}</b>"
            f"<small>{escaped(each['id'], 100)}: {escaped(each['why'][0], 160)}</small>",
            escaped(each["author"] or "unknown", 60),
            phrases.count(each["age_days"], "day"),
            _day(each["due"]),
        )
        for each in data.next_reviews
    ]
    return intro + grid + (f"<h3>Next up</h3>{table(('Note', 'Author', 'Age', 'Due'), rows)}" if rows else "")


def _size(data: ReportData) -> str:
    note = '<p class="quiet">As a share of each limit, for as long as memd has history.</p>'
    return note + charts.sizes(data.sizes, data.audit["budget"])


def _writers(data: ReportData) -> str:
    def who(actor: str, source: str) -> str:
        return f"<b>{escaped(actor, 60)}</b>" + (
            "" if actor == source else f"<small>{escaped(source)}</small>"
        )

    if not data.work:
        return "<p>History holds no change yet.</p>"
    writers = [
        (
            who(activity["actor"], source),
            _ids(activity["ids"]),
            f"{activity['commits']:,}",
            _day(activity["last"]),
        )
        for source, activity in data.work[:_WRITERS]
    ]
    commits = [
        (who(each["actor"], each["source"]), _ids(each["ids"]), escaped(each["reason"]), str(each["seq"]))
        for each in data.commits[:_COMMITS]
    ]
    scope = f"From the last {phrases.count(len(data.commits), 'commit')}."
    if len(data.work) > _WRITERS:
        scope += f" These are the busiest {_WRITERS} of {len(data.work):,} writers."
    return (
        f'<p class="quiet">{scope}</p>{table(("Writer", "Notes", "Commits", "Last"), writers)}'
        f"<h3>Latest commits</h3>{table(('Writer', 'Notes', 'Reason', 'Commit'), commits)}"
    )
