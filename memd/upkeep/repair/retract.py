"""`retract`: save a note that corrects a false claim, and perhaps replace the claim wherever it stands."""

import itertools
import re
from functools import partial

from memd import phrases, protocol, results
from memd.errors import Invalid
from memd.markdown import titles
from memd.markdown.inline import one_line
from memd.markdown.phrase import Phrase
from memd.markdown.sanitize import sanitize
from memd.store import Store, writes
from memd.store.draft import Draft
from memd.store.model import retractions
from memd.store.model.retractions import Claim
from memd.store.plan import changes
from memd.upkeep.repair import run as repairs
from memd.upkeep.snapshot import Progress, UpkeepSnapshot

_TITLE = "Correction"
_ID_WORDS, _ID_CHARS = 4, 48
_MAX_STEPS = 200


def retract(store: Store, params: protocol.Retract, progress: Progress | None = None) -> results.Repaired:
    if not re.search(r"\w", params.phrase):
        raise Invalid("the phrase has no word", "Give the words of the false claim.")
    if not params.correction.strip():
        raise Invalid("the correction is empty", "Say what is true instead, in a sentence.")
    request = None
    if params.apply:
        writes.check_writable(store)
        intent = ["retract", params.phrase, params.correction, params.replace_with]
        request = writes.job_for(params, lambda _: None, intent, "retract a claim")
    return repairs.run(store, repairs.within_budget(partial(_plan, params)), request, params.store, progress)


def _plan(params: protocol.Retract, snapshot: UpkeepSnapshot) -> list[str]:
    draft, phrase, steps = snapshot.draft, Phrase(params.phrase), []
    new = None if params.replace_with is None else one_line(params.replace_with, "replacement")
    claim = Claim(phrase, " ".join(params.correction.split()), new or "")
    change, earlier = _saving(draft, phrase, claim.correction, new), _overtaken(draft, claim)
    steps += [
        f"{'remove' if isinstance(each, protocol.Remove) else 'update'} the earlier correction {each.id}"
        for each in earlier
    ]
    changes.apply(draft, [*earlier, change], writes.author_of(params).actor, by_agent=params.is_from_agent)
    if not (
        retraction := next(
            (each for each in retractions.of(draft, draft.now) if each.doc.id == change.id), None
        )
    ):
        raise Invalid("another note says exactly this already", "Word the correction for this claim.")
    steps.append(f"save the correction as the note {change.id}")
    left = []
    for doc in sorted(draft.docs(), key=lambda doc: doc.path):
        saved = draft.text(doc)
        if doc.is_retraction or not (lines := list(retraction.lines_in(saved.text))):
            continue
        if new is not None and not saved.problem and doc.role != "conflict":
            kept = [Phrase(line) for line in saved.text.split("\n") if f"({retraction.doc.path})" in line]
            text = phrase.replaced(saved.text, new, saved.eol, Phrase(retraction.correction), *kept)
            draft.write(doc.id, doc.path, saved.encode(text))
            steps += [
                f"change {doc.path}:{number + 1}: {titles.shorten(sanitize(line), 120)}"
                for number, line in lines
            ]
            lines = list(retraction.lines_in(text))
        left += [f"{doc.path}:{number + 1}" for number, _ in lines]
    if left:
        why = snapshot.command("why", phrase.text, about=phrase.text)
        draft.warnings.append(
            sanitize(f"the claim is still in {phrases.first_few(left, 5)}. `{why}` shows the lines")
        )
    return steps[:_MAX_STEPS]


def _overtaken(draft: Draft, claim: Claim) -> list[protocol.Add | protocol.Edit | protocol.Remove]:
    """Return the changes to the retractions whose own correction makes the claim."""
    found: list[protocol.Add | protocol.Edit | protocol.Remove] = []
    for old in retractions.of(draft, draft.now):
        if old.phrase.text.casefold() == claim.phrase.text.casefold() or not claim.is_in(
            f"{old.correction}\n\n{old.replacement}"
        ):
            continue
        if old.phrase.is_in(claim.replacement or claim.correction):  # What it retracted is true after all.
            found.append(protocol.Remove(id=old.doc.id))
        else:
            found.append(_saving(draft, old.phrase, claim.correction, claim.replacement))
    return found


def _saving(draft: Draft, phrase: Phrase, correction: str, new: str | None) -> protocol.Add | protocol.Edit:
    """Return the change that saves the correction: in the claim's retraction, if it has one already."""
    keys = {"description": correction, "retracts": phrase.text} | ({"replaced_with": new} if new else {})
    same = (
        each.doc.id
        for each in retractions.of(draft, draft.now)
        if each.phrase.text.casefold() == phrase.text.casefold()
    )
    stem = "-".join(["correction", *re.findall(r"[a-z0-9]+", correction.lower())[:_ID_WORDS]])[:_ID_CHARS]
    ids = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
    id = next(
        itertools.chain(same, (id for id in ids if not draft.ids_like(id) and not draft.has(f"{id}.md")))
    )
    hook = titles.shorten(correction, max(20, draft.settings.index.max_line_chars * 9 // 10 - len(id) - 25))
    if draft.doc(id):
        return protocol.Edit(id=id, hook=hook, body=correction, set=keys, force=True)
    return protocol.Add(id=id, title=_TITLE, hook=hook, body=correction, set=keys)
