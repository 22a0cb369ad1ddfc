"""`audit`, which changes nothing, and `dismiss`."""

import contextlib
from collections.abc import Iterator
from typing import get_args

from memd import phrases, protocol, results, times
from memd.agents import AGENTS
from memd.errors import Denied, Invalid, NotFound
from memd.markdown.sanitize import sanitize
from memd.markdown.text import lines_of, printable
from memd.phrases import Hint
from memd.store import Store, metadata, writes
from memd.store.draft import Draft
from memd.store.index import Index, excerpt
from memd.store.model import layout
from memd.upkeep import losses
from memd.upkeep.audit.checks import CHECKS, KINDS_IN_GENERATED_FOLDERS, AuditInput, Severity
from memd.upkeep.audit.verdict import MEMORY_OFF, verdict
from memd.upkeep.snapshot import Progress, UpkeepSnapshot, take_snapshot

_INTRODUCTION_BYTES = 350
"""About what memd says around the index that it gives an agent."""


def audit(store: Store, params: protocol.Audit, progress: Progress | None = None) -> results.Audit:
    snapshot = take_snapshot(store, params.store, progress)
    snapshot.is_for_agent = params.is_from_agent
    return examine(snapshot, params.now)


def examine(snapshot: UpkeepSnapshot, now: str | None = None) -> results.Audit:
    """Run every check on a snapshot, and return the findings that are not dismissed."""
    draft = snapshot.draft
    if now is not None:
        draft.now = times.parse_when(now, draft.now)
    inputs = AuditInput(snapshot)
    findings: dict[tuple[str, str], results.Finding] = {}
    dismissed = set()
    for kind in KINDS_IN_GENERATED_FOLDERS if draft.read_cache.folder.generator else CHECKS:
        for severity, path, message, fix in CHECKS[kind](inputs):
            if snapshot.is_dismissed(kind, path):
                dismissed.add((kind, path))
            else:
                shown = sanitize(message)
                finding: results.Finding = {
                    "kind": kind,
                    "severity": severity,
                    "path": printable(path),
                    "message": shown,
                    "fix": fix,
                }
                findings.setdefault((kind, path), finding)

    # Count unreadable records too, so that a clean audit cannot hide files that were skipped.
    shapes: results.Shapes = {"none": 0, "flat": 0, "nested": 0, "unknown": 0}
    unread = {
        path for path in snapshot.unreadable if layout.is_markdown(path) and layout.role_of(path) == "record"
    }
    shapes["unknown"] = len(unread)
    for doc in inputs.records:
        shapes[doc.header.shape] += doc.path not in unread
    used, agents = Index.of(draft).usage(), list(_short_of_room(draft))
    ordered = sorted(findings.values(), key=lambda each: get_args(Severity).index(each["severity"]))
    return {
        "verdict": verdict(draft, used, agents, ordered, snapshot.command("tidy")),
        "store": draft.read_cache.folder.root,
        "files": len(unread | {doc.path for doc in inputs.records}),
        "shapes": shapes,
        "budget": used,
        "findings": ordered,
        "dismissed": len(dismissed),
        "agents": agents,
    }


def _short_of_room(draft: Draft) -> Iterator[results.AgentLoad]:
    """Yield what each agent that is set up, and gets the index from memd, has no room for."""
    text = sanitize(Index.of(draft).page.text)
    for agent in () if draft.read_cache.folder.generator else AGENTS.values():
        room = (agent.max_context_bytes or 0) - len(agent.saving_advice) - _INTRODUCTION_BYTES
        if not agent.loads_index and len(text.encode()) > room and agent.is_set_up():
            given = excerpt(draft, room)
            loaded, lines = (
                sum(bool(line.strip()) for line in lines_of(each)) for each in (given.text, text)
            )
            yield {"agent": agent.title, "loaded": loaded, "lines": lines, "unloaded": given.unloaded}


def with_notices(result: results.Audit, notices: list[results.Notice]) -> results.Audit:
    """Return the audit of a project's store, with what is known of the project."""
    result["notices"] = [*result.get("notices", ()), *notices]
    if any(each["kind"] == "memory_off" for each in notices):
        result["verdict"] = f"{MEMORY_OFF}\n{result['verdict'].partition(chr(10))[2]}"
    return result


@contextlib.contextmanager
def explaining_missing(notices: list[results.Notice]) -> Iterator[None]:
    """If the store to audit does not exist, make the error say where the project's memory is."""
    try:
        yield
    except NotFound as error:
        if notices := [each for each in notices if each["kind"] != "no_project"]:  # The hint says that.
            error.hint = "\n".join(map(phrases.notice, notices))
            error.details["notices"] = notices
        raise


def dismiss(store: Store, params: protocol.Dismiss) -> results.Dismissed:
    kind, path = params.kind, params.path.removeprefix("./")
    if kind not in CHECKS:
        raise Invalid(f"there is no kind of finding {kind[:40]!r}", f"The kinds are {', '.join(CHECKS)}.")
    if kind == "secret" and not params.is_owners and "remote" in store.metadata(metadata.SYNC):
        raise Denied(
            "that would let the file be pushed, so only the owner dismisses it",
            Hint("Ask the user to run: ", ["dismiss", kind, path], about=path),
        )
    snapshot = take_snapshot(store)
    if path not in {found.path for found in CHECKS[kind](AuditInput(snapshot))}:
        raise NotFound(
            f"{path[:200]} has no {kind} finding",
            Hint("Give the kind and path as ", ["audit"], " shows them."),
        )

    author = writes.author_of(params)
    if kind == "clobbered":  # This finding reports a past event, so no later change to the file repeats it.
        store.save_metadata(metadata.CLOBBERED, {path: None}, author=author).result()
        ids = [lost.id for lost in snapshot.find_overwrites(snapshot.draft) if lost.path == path]
        store.save_metadata(metadata.OVERWRITES, dict.fromkeys(ids), author=author).result()
    else:
        # A loss is dismissed up to this commit, so that only a later one is reported.
        dismissal = {f"{kind} {path}": str(snapshot.seq) if kind == losses.KIND else snapshot.state_of(path)}
        store.save_metadata(metadata.DISMISSED, dismissal, author=author).result()
    return {"kind": kind, "path": path}
