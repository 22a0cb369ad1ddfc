"""Finds and redacts API keys, tokens and private keys in text.

Only formats with a distinctive prefix are detected. Guessing from entropy would also flag the commit hashes
and ids that notes are full of.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple


class Credential(NamedTuple):
    """One match: its kind in words, such as "a GitHub token", and its offsets in the text."""

    name: str
    start: int
    end: int


# Patterns start with literal text where they can, which the regex engine finds as fast as a substring.
_RULES = {
    # The BEGIN line, then any `Name: value` and base64 lines, even if quoted, in a diff or JSON-escaped.
    "a private key": r"-----BEGIN (?:[A-Z0-9]{2,12} ){0,3}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[\s>+-]|\\[rn]){0,40}+(?:[A-Za-z-]{4,20}: [^\n]{0,100}|[A-Za-z0-9+/=]{8,}+))*+",
    "an AWS access key": r"A(?:KIA|SIA)[A-Z0-9]{16}(?![A-Za-z0-9])",
    # `secret_access_key = ...` in three spellings. The first letter is left off, as its case varies.
    "an AWS secret key": r"(?:ecret_access_key|ECRET_ACCESS_KEY|ecretAccessKey)"
    r"[\"' ]{0,3}[:=][\"' ]{0,3}[\w/+]{40}",
    "a Google API key": r"AIza[\w-]{35}(?![\w-])",
    "a Google OAuth secret": r"GOCSPX-[\w-]{28}",
    "an Azure storage key": r"AccountKey=[A-Za-z0-9+/]{86}==",
    "a DigitalOcean token": r"do[opr]_v1_[0-9a-f]{64}",
    "a GitHub token": r"g(?:h[pousr]_[A-Za-z0-9]{36,}+|ithub_pat_\w{60,}+)",
    "a GitLab token": r"gl(?:pat|dt|rt|ptt)-[\w-]{20,}+",
    "a Slack token": r"x(?:ox[abeprs]|app)-\d[A-Za-z0-9-]{18,}+",
    "a Slack webhook": r"hooks\.slack\.com/services/T\w{6,20}/B\w{6,20}/[A-Za-z0-9]{20,}+",
    # `sk_live_...` or `rk_live_...`. The lookbehind checks the first letter, so a literal can come first.
    "a Stripe key": r"k_live_(?<=[sr]k_live_)[A-Za-z0-9]{20,}+",
    "an Anthropic key": r"sk-ant-[\w-]{24,}+",
    "an OpenAI key": r"sk-(?:(?:proj|svcacct|admin)-[\w-]{40,}+|[A-Za-z0-9]{48}(?![\w-]))",
    "a Hugging Face token": r"hf_[A-Za-z0-9]{34}(?![\w-])",
    "an npm token": r"npm_[A-Za-z0-9]{36}(?![\w-])",
    "a PyPI token": r"pypi-AgE[\w-]{50,}+",
    "a SendGrid key": r"SG\.[\w-]{22}\.[\w-]{43}",
}
_PATTERNS = {name: re.compile(pattern, re.ASCII) for name, pattern in _RULES.items()}
# Every credential above contains one of these.
_LONG_WORD = re.compile(r"\S{20}|PRIVATE KEY")


def find(text: str) -> Iterator[Credential]:
    """Yield every credential in `text`, grouped by kind. Matches may overlap."""
    # Most edits are short and have no long word, so one search can stand in for all the patterns.
    if len(text) < 1000 and not _LONG_WORD.search(text):
        return
    for name, pattern in _PATTERNS.items():
        for match in pattern.finditer(text):
            yield Credential(name, *match.span())


def redact(text: str) -> str:
    """Return `text` with each credential replaced by its kind, such as `[a GitHub token]`."""
    parts, done = [], 0
    for found in sorted(find(text), key=lambda found: found.start):
        if found.start >= done:
            parts += [text[done : found.start], f"[{found.name}]"]
        done = max(done, found.end)
    return "".join([*parts, text[done:]])
