"""A line's origin as it is shown: with the session's agent, its transcript, and the way back into it."""

import shlex

from memd import results, times
from memd.agents import AGENTS
from memd.markdown.sanitize import sanitize
from memd.store.journal.metadata import Origin
from memd.store.journal.origins import Origins


def described(origins: Origins, origin: Origin) -> results.Origin:
    session = origins.session(origin.actor) if origin.source != "sync" else None
    agent = AGENTS.get(session.agent if session else origin.agent)
    resume = shlex.join([*agent.resume_command, origin.actor]) if agent and session else None
    if resume and session and session.folder:
        resume = f"cd {shlex.quote(session.folder)} && {resume}"
    return {
        "time": times.iso(min(max(origin.time, 0), times.LAST_TIME)),
        "actor": sanitize(origin.actor) or None,
        "agent": agent.title if agent else None,
        "person": sanitize(origin.person) or None,
        "transcript": session.transcript if session else None,
        "resume": resume,
    }
