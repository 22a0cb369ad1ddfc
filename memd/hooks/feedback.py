"""What an agent's own write broke, told while it can still mend it.

A new record with no entry yet, or an entry with no record yet, is half of an ordinary save, and no fault.
"""

from memd.markdown import credentials
from memd.markdown.budget import Size, measure
from memd.markdown.text import decode, printable
from memd.store import reads
from memd.store.journal import versions
from memd.store.model.document import Doc
from memd.store.plan import budget, titles
from memd.store.plan.overflow import fits, share
from memd.store.store import Store
from memd.upkeep import reachability

_QUOTED = 8


def after_write(store: Store, new: Doc, seq_before: int) -> str:
    try:
        old = versions.Archive(store.journal).at(seq_before).doc(new.id)
    except versions.Erased:
        old = None
    if old and old.hash == new.hash:
        return ""
    told = [*_dropped(store, old, new), *_too_full(store, old, new), *_secrets(store, old, new)]
    return credentials.redact(printable("\n".join(f"memd: {each}" for each in told)))


def _dropped(store: Store, old: Doc | None, new: Doc) -> list[str]:
    if not (old and old.page and new.page):
        return []
    catalog = store.catalog
    gone = {
        e.target: e for e in old.page.entries(catalog) if e.target and not new.page.entry(e.target, catalog)
    }
    if not gone:
        return []
    found = reachability.trace(catalog, lambda doc: reads.read(store, doc, store.seq), store.folder)
    out_of_reach = {doc.path for doc in found.orphans} | {
        doc.path for doc in catalog.pages()
    } - found.pages.keys()
    lost = [entry for path, entry in gone.items() if path in out_of_reach and store.folder.exists(path)]
    if not lost:
        return []
    lines = [titles.shorten(entry.text.strip(), 220) for entry in lost[:_QUOTED]]
    more = [f"... and {len(lost) - _QUOTED} more, which `memctl audit` lists."] if len(lost) > _QUOTED else []
    count = "1 entry" if len(lost) == 1 else f"{len(lost)} entries"
    head = (
        f"that write dropped {count} from {new.path}, and no session will find the files now. "
        "Put them back, or delete the files if they are meant to go:"
    )
    return ["\n".join([head, *lines, *more])]


def _too_full(store: Store, old: Doc | None, new: Doc) -> list[str]:
    if new.role != "index" or not new.page:
        return []
    settings = store.settings.index
    before, after = measure(old.page.text) if old and old.page else Size(0, 0), measure(new.page.text)
    advice = "`memctl compact --apply` makes room and loses nothing; do not drop entries by hand."
    if not fits(after, share(settings, 100)):
        return [
            f"{new.path} is over its budget: it has {after.lines} lines and {after.chars:,} characters, and "
            f"sessions load only the first {settings.max_lines} and {settings.max_chars:,}. {advice}"
        ]
    mark = share(settings, budget.MARK)
    return (
        [f"{new.path} is nearly at its budget. {advice}"]
        if fits(before, mark) and not fits(after, mark)
        else []
    )


def _secrets(store: Store, old: Doc | None, new: Doc) -> list[str]:
    before, text = decode(old.data or b"").text if old else "", decode(reads.read(store, new, store.seq)).text
    names = {
        found.name: None for found in credentials.find(text) if text[found.start : found.end] not in before
    }
    if not names:
        return []
    return [
        f"{new.path} now holds a secret: what looks like {' and '.join(names)}. Memory is plain text that "
        f"every session may read. Take it out, then erase it from history: memctl purge {new.id} --yes"
    ]
