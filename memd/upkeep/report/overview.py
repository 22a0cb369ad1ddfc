"""Render the report on all stores: an overview, from which a link shows each store's own report."""

from collections.abc import Mapping

from memd import phrases
from memd.upkeep.audit.everywhere import Audited, advice
from memd.upkeep.report import page
from memd.upkeep.report.page import ReportData, escaped


def render(stores: list[Audited], reports: Mapping[str, ReportData], now: float) -> str:
    """`stores` are worst first. `reports` has, by path, each one that could be read."""
    rows, articles = [], []
    for number, store in enumerate(stores, 1):
        name, id = f"<b>{escaped(store.name)}</b>", f"store-{number}"
        if data := reports.get(store.path):
            name = f'<a href="#{id}">{name}</a>'
            back = '<p><a href="#overview">All stores</a></p>'
            articles.append(f'<article id="{id}">{back}\n{page.body(data, f"{id}-")}</article>')
        problems = f'<span class="{store.severity or "quiet"}">{escaped(store.problems, 500)}</span>'
        rows.append((name, "-" if store.records is None else f"{store.records:,}", store.loads, problems))
    troubled = sum(bool(store.severity) for store in stores)
    verdict = f"Something needs fixing in {troubled:,} of {phrases.count(len(stores), 'store')}."
    if not troubled:
        verdict = "Nothing needs fixing." if stores else "No stores were found."
    steps = "".join(
        f"<p>{escaped(what)}<code>{escaped(str(command), 2000)}</code></p>"
        for what, command in advice(stores)
    )
    items = [(data.name, item) for data in reports.values() for item in data.news]
    news = f"<section><h2>News</h2>{page.news_table(items)}</section>" if items else ""
    overview = f"""<div id="overview"><header><p class="quiet">Memory report</p><h1>All stores</h1>
<p class="quiet">{page.moment(now)}</p></header>
<p class="verdict">{verdict}</p>
{news}<section>{page.table(("Store", "Notes", "The agent loads", "To fix"), rows)}{steps}</section></div>"""
    return page.document("Memory report", "\n".join([overview, *articles]))
