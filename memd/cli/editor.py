"""Edits a record's body in the user's editor. A changed draft is deleted only once it is committed."""

import os
import signal
import subprocess

from memd import errors, phrases, results
from memd.cli import drafts, output
from memd.cli.call import Call
from memd.cli.inputs import read_text


def edit_body(call: Call, id: str, *, if_rev: str | None, allow_secret: bool) -> results.Committed:
    """Open the record's body in the editor, and commit the result unless the record changed meanwhile."""
    client = call.client()
    record = client.get(id)
    draft = drafts.save(record["id"], record["body"])
    try:
        _run_editor(draft)
        body = read_text(draft)
        if body == record["body"]:
            unchanged = results.Revision(id=record["id"], rev=record["rev"])
            seq = client.status()["seq"]
            result = results.Committed(seq=seq, records=[unchanged], warnings=[], overflow=[], changed=False)
        else:
            rev = record["rev"] if if_rev is None else if_rev
            result = client.edit(record["id"], body=body, if_rev=rev, allow_secret=allow_secret, **call.write)
    except errors.MemdError as error:
        if not _discard_if_unchanged(draft, record["body"]):
            error.hint = f"{error.hint} {_how_to_resume(record['id'], draft)}".lstrip()
            error.details["draft"] = draft
        raise
    except BaseException:
        if not _discard_if_unchanged(draft, record["body"]):
            output.note(_how_to_resume(record["id"], draft))
        raise
    os.unlink(draft)
    return result


def _run_editor(draft: str) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # Only the editor should react to Ctrl-C. It would inherit SIG_IGN, so use a handler that does nothing.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        # $EDITOR may have arguments, as in `code --wait`, so a shell runs it. The path is passed as $1.
        code = subprocess.call(["/bin/sh", "-c", f'{editor} "$1"', "sh", draft])
    finally:
        signal.signal(signal.SIGINT, previous)
    if code:
        raise errors.Invalid(
            f"the editor ({editor}) ended with status {code}, so nothing was committed",
            "If you did not mean to cancel, check $VISUAL and $EDITOR.",
        )


def _discard_if_unchanged(draft: str, body: str) -> bool:
    """Delete the draft if it still equals `body`. Return whether the draft is gone."""
    try:
        with open(draft, "rb") as file:
            if file.read() != body.encode():
                return False
        os.unlink(draft)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def _how_to_resume(id: str, draft: str) -> str:
    resume = phrases.command("edit", id, "--body-file", draft, "--if-rev", "REV")
    return f"Your draft is kept in {draft}. Once it is right, commit it with `{resume}`."
