"""The audits of all stores together: one line for each, and their order."""

from collections.abc import Callable
from typing import NamedTuple

from memd import phrases, protocol, results
from memd.errors import MemdError, explain
from memd.limits import NO_BUDGET
from memd.projects import claude_code, notices
from memd.projects.known_stores import Known
from memd.upkeep.audit.run import with_notices
from memd.upkeep.audit.verdict import problems_in
from memd.upkeep.snapshot import Progress

_STRANDED_SHOWN = 3
_NOTICES = {
    "stranded": "older memory that is left behind",
    "shared_folder": "a folder that another project shares",
    "unaccepted_folder": "a memory folder for you to accept",
    "lost_agent_store": "a sub-agent's store that went with its worktree",
    "waiting": "notes for you to accept",
}


class Audited(NamedTuple):
    name: str
    path: str
    is_stranded: bool
    audit: results.Audit | MemdError
    """The error is why the store could not be audited."""

    def _count(self, severity: str) -> int:
        if isinstance(self.audit, MemdError):
            return int(severity == "error")
        return sum(each["severity"] == severity for each in self.audit["findings"])

    @property
    def _notices(self) -> list[str]:
        return [] if isinstance(self.audit, MemdError) else [n["kind"] for n in self.audit.get("notices", ())]

    @property
    def severity(self) -> str | None:
        """That of the worst thing to fix, if there is any."""
        if self._count("error"):
            return "error"
        return "warning" if self._count("warning") or self.is_stranded or self._notices else None

    @property
    def is_nearly_full(self) -> bool:
        if isinstance(self.audit, MemdError):
            return False
        return any(each["kind"] == "nearly_full" for each in self.audit["findings"])

    @property
    def records(self) -> int | None:
        return None if isinstance(self.audit, MemdError) else self.audit["files"]

    @property
    def loads(self) -> str:
        """How much of the index the agent loads."""
        if isinstance(self.audit, MemdError) or self.is_stranded or "memory_off" in self._notices:
            return "nothing"
        used = self.audit["budget"]
        if used["max_lines"] == NO_BUDGET:
            return "-"
        if used["loaded"] == used["lines"] <= 1:
            return "its one line" if used["lines"] else "an empty index"
        share = "all" if used["loaded"] == used["lines"] else f"{used['loaded']:,} of"
        return f"{share} {phrases.count(used['lines'], 'line')}"

    @property
    def problems(self) -> str:
        if isinstance(self.audit, MemdError):
            return self.audit.message
        listed = [
            *["its project folder is gone"] * self.is_stranded,
            *["auto memory is off"] * ("memory_off" in self._notices),
            *problems_in(self.audit["findings"]),
            *(["an index that is nearly full"] if self.is_nearly_full else []),
            *(text for kind, text in _NOTICES.items() if kind in self._notices),
        ]
        return ", ".join(listed) or "nothing"

    def to_json(self) -> dict[str, object]:
        details = {"error": self.audit.to_json()} if isinstance(self.audit, MemdError) else self.audit
        return {"name": self.name, "store": self.path, "stranded": self.is_stranded, **details}

    def badness(self) -> tuple[int, ...]:
        """Sorts lost memory above an index that is cut off, and that above the rest."""
        if isinstance(self.audit, MemdError):
            return (2,)
        used = self.audit["budget"]
        is_lost = any(each["kind"] == "lost" for each in self.audit["findings"])
        unloaded = used["lines"] - used["loaded"]
        return is_lost, bool(self._count("error")), unloaded, bool(self.severity), self._count("warning")


def audit_each(
    stores: list[Known],
    audit: Callable[[Known], results.Audit],
    where: protocol.InStore,
    progress: Progress | None,
) -> list[Audited]:
    """Return the audits, worst first. One store's failure does not stop the others."""
    config, audited = claude_code.config_dir(where.claude_config_dir), []
    for done, store in enumerate(sorted(stores, key=lambda store: store.name)):
        if progress:
            progress("checking stores", done, len(stores))
        result: results.Audit | MemdError
        try:
            result = with_notices(audit(store), notices.for_store(store.path, config))
        except (MemdError, OSError) as error:
            result = explain(error, f"read {store.path}")
        audited.append(Audited(store.name, store.path, claude_code.is_stranded(store.path), result))
    return sorted(audited, key=Audited.badness, reverse=True)


def advice(stores: list[Audited]) -> list[tuple[str, object]]:
    """Return what the user can do next, each with its command. `stores` are worst first."""
    audits = [store.audit for store in stores if not isinstance(store.audit, MemdError)]
    kinds = {each["kind"] for audit in audits for each in audit["findings"] if each["severity"] != "note"}
    steps: list[tuple[str, object]] = []
    if stores and stores[0].severity:
        steps.append((f"To see all of {stores[0].name}:", phrases.command("audit", store=stores[0].path)))
    if not kinds.isdisjoint(("over_budget", "dangling", "orphan", "duplicate", "unloaded_rule")):
        steps.append(("To plan the repair of every index:", "memctl fix --everywhere"))
    if any(store.is_nearly_full for store in stores):
        steps.append(("To have your agent shorten those:", "memctl tidy --everywhere"))
    for store in [each for each in stores if each.is_stranded][:_STRANDED_SHOWN]:
        steps.append((f"In the project that {store.name} is now:", phrases.command("merge", store.path)))
    return steps
