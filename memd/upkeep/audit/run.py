"""`audit`, which changes nothing, and `dismiss`."""

from concurrent.futures import Future
from typing import get_args

from memd import protocol, results, times
from memd.errors import Invalid, NotFound
from memd.markdown import credentials
from memd.markdown.text import printable
from memd.store import writes
from memd.store.model import layout
from memd.store.plan import budget
from memd.store.store import Store
from memd.store.writer.jobs import Task
from memd.store.writer.loop import Writer
from memd.upkeep import snapshot as surveys
from memd.upkeep.audit.checks import CHECKS, AuditInput, Severity
from memd.upkeep.snapshot import Progress, UpkeepSnapshot


def audit(writer: Writer, params: protocol.Audit, progress: Progress | None = None) -> results.Audit:
    return examine(surveys.take(writer, params.store, progress), params.now)


def examine(survey: UpkeepSnapshot, now: str | None = None) -> results.Audit:
    draft = survey.draft
    if now is not None:
        draft.now = times.parse_when(now, draft.now)
    facts = AuditInput(survey)
    findings: dict[tuple[str, str], results.Finding] = {}
    dismissed = set()
    for kind, check in CHECKS.items():
        for severity, path, message, fix in check(facts):
            if survey.is_dismissed(kind, path):
                dismissed.add((kind, path))
            else:
                shown = credentials.redact(printable(message))
                finding: results.Finding = {
                    "kind": kind,
                    "severity": severity,
                    "path": printable(path),
                    "message": shown,
                    "fix": fix,
                }
                findings.setdefault((kind, path), finding)

    # Every topic file is counted, so that "none is stale" cannot mean "half could not be read".
    shapes: results.Shapes = {"none": 0, "flat": 0, "nested": 0, "unknown": 0}
    unread = {
        path for path in survey.unreadable if layout.is_markdown(path) and layout.role_of(path) == "record"
    }
    shapes["unknown"] = len(unread)
    for doc in facts.records:
        shapes[doc.header.shape] += doc.path not in unread
    return {
        "store": draft.read_cache.folder.root,
        "files": len(unread | {doc.path for doc in facts.records}),
        "shapes": shapes,
        "budget": budget.usage(draft, draft.settings.index),
        "findings": sorted(findings.values(), key=lambda each: get_args(Severity).index(each["severity"])),
        "dismissed": len(dismissed),
    }


def dismiss(writer: Writer, params: protocol.Dismiss) -> results.Dismissed:
    kind, path = params.kind, params.path.removeprefix("./")
    if kind not in CHECKS:
        raise Invalid(f"there is no kind of finding {kind[:40]!r}", f"The kinds are {', '.join(CHECKS)}.")
    survey = surveys.take(writer)
    if path not in {found.path for found in CHECKS[kind](AuditInput(survey))}:
        raise NotFound(
            f"{path[:200]} has no {kind} finding", "Give the kind and path as `memctl audit` shows them."
        )

    def run(store: Store) -> None:
        if kind == "clobbered":  # It tells of an event, which no later change to the file brings back.
            store.journal.note("clobbered", {path: None})
        else:
            store.journal.note("dismissed", {f"{kind} {path}": survey.state_of(path)})

    done: Future[None] = writer.submit(Task(run=run, author=writes.author_of(params)))
    done.result()
    return {"kind": kind, "path": path}
