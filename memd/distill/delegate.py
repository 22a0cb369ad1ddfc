"""Answers the question by running the user's `distill.command`, with the text on its standard input."""

import os
from collections.abc import Iterable

from memd import errors, pipes
from memd.config.settings import DistillSettings

_PLACEHOLDER = "{question}"


def ask(blocks: Iterable[str], question: str, settings: DistillSettings) -> tuple[str, bool]:
    """Run the command. Return its answer, and whether the answer was truncated to `max_chars`.

    The question replaces `{question}` in the arguments, or else is added as the last argument.
    """
    program, *arguments = settings.command
    if not any(_PLACEHOLDER in argument for argument in arguments):
        arguments.append(_PLACEHOLDER)
    try:
        finished = pipes.run(
            [os.path.expanduser(program), *(word.replace(_PLACEHOLDER, question) for word in arguments)],
            blocks,
            variables={"MEMD_QUESTION": question},
            timeout=settings.timeout,
            max_bytes=4 * settings.max_chars,  # A character has at most four bytes.
        )
    except OSError as error:
        hint = 'Check distill.command in the config. It is a list of arguments: ["llm", "{question}"].'
        raise errors.Invalid(f"cannot run {program}: {error.strerror}", hint) from None
    if finished.code != 0:
        hint = "Try the command by hand, or remove distill.command from the config to get passages instead."
        if finished.code is None:
            hint = "Raise distill.timeout in the config, or use a smaller file."
        raise errors.Unavailable(finished.failure(program, settings.timeout), hint)
    answer = finished.stdout.decode(errors="replace")
    return answer[: settings.max_chars], len(answer) > settings.max_chars
