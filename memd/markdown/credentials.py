"""Finds and redacts API keys, tokens and private keys in text.

Only formats with a fixed form are detected. Guessing from entropy would also flag the commit hashes
and ids that notes are full of.
"""

import re
from collections.abc import Iterable, Iterator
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
    "an AWS access key": r"A(?:KIA|SIA)[A-Z0-9]{16}(?<!EXAMPLE)(?![A-Za-z0-9])",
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
    # A branch such as `helpdesk-admin-login-fails` has these prefixes too, but is all lower case.
    "an Anthropic key": r"sk-ant-(?=[a-z_-]*+[A-Z0-9])(?<![A-Za-z]{2}sk-ant-)[\w-]{24,}+",
    "an OpenAI key": (
        r"sk-(?:(?:proj|svcacct|admin)-(?=[a-z\d_-]*+[A-Z])[\w-]{40,}+|[A-Za-z0-9]{48}(?![\w-]))"
    ),
    "an OpenRouter key": r"sk-or-v1-[0-9a-f]{64}",
    "a Groq key": r"gsk_[A-Za-z0-9]{48,}+",
    "an xAI key": r"xai-[A-Za-z0-9]{60,}+",
    "a Perplexity key": r"pplx-[A-Za-z0-9]{48,}+",
    "a Replicate token": r"r8_[A-Za-z0-9]{37}(?![\w-])",
    "an NVIDIA key": r"nvapi-(?=[a-z\d_-]*+[A-Z])[\w-]{60,}+",
    "a LangSmith key": r"lsv2_(?:pt|sk)_[0-9a-f]{32}_[0-9a-f]{10}",
    "a Hugging Face token": r"hf_[A-Za-z0-9]{34}(?![\w-])",
    "an npm token": r"npm_[A-Za-z0-9]{36}(?![\w-])",
    "a PyPI token": r"pypi-AgE[\w-]{50,}+",
    "a SendGrid key": r"SG\.[\w-]{22}\.[\w-]{43}",
    "a Stripe webhook secret": r"whsec_[A-Za-z0-9]{32,}+",
    "a Google OAuth token": r"ya29\.[\w-]{50,}+",
    "a Shopify token": r"shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32}",
    "a Databricks token": r"dapi[0-9a-f]{32}(?![A-Za-z0-9])",
    "a Docker token": r"dckr_pat_[\w-]{27,}+",
    "a RubyGems key": r"rubygems_[0-9a-f]{48}",
    "a Supabase key": r"sb(?:p_[0-9a-f]{40}|_secret_[\w-]{30,}+)",
    "a Linear key": r"lin_api_[A-Za-z0-9]{40}",
    "a Notion token": r"ntn_[A-Za-z0-9]{40,}+",
    "an Atlassian token": r"ATATT3[\w=-]{100,}+",
    "a Sentry token": r"sntry[su]_[\w+/=]{60,}+",
    "a Grafana token": r"glsa_[A-Za-z0-9]{32}_[0-9a-f]{8}",
    "a Vault token": r"hv[sb]\.[\w-]{24,}+",
    "a Tailscale key": r"tskey-[a-z]{3,10}-[A-Za-z0-9]{8,}+-[A-Za-z0-9]{20,}+",
    "an age key": r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
    "a Telegram bot token": r":AA(?<=\d{8}:AA)[\w-]{33}(?![\w-])",
    "a Discord webhook": r"discord(?:app)?\.com/api/webhooks/\d{17,20}/[\w-]{60,}+",
    "a JSON Web Token": r"eyJ(?<![\w-]eyJ)[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{20,}+",
    # Not a variable or a blank to fill in, such as `$PASS`, `<password>`, `***`, `MY_TOKEN` or `USER:TOKEN`.
    # Nor the user's name again, a port before a query, or an image's tag before its digest.
    "a password in a URL": r"://(?![A-Z_]++:[A-Z_]++@)(?P<user>[^\s:/@]{0,100}+):"
    r"(?!(?:(?P=user)|pass(?:word)?|[*x.]++|[A-Z]++_[A-Z_]++)@|\d++[?#])"
    r"(?P<secret>[^\s/@$<{\[`…][^\s/`]{2,200})@(?!sha256:)[\w\[]",
    # As in a JDBC URL. The same blanks are left alone, and so is `%s`.
    "a password in a URL's query": r"://[^\s`]{1,300}?[?&;][pP]assword="
    r"(?!(?:pass(?:word)?|PASSWORD|[*x.]++|[A-Z]++_[A-Z_]++|%s)(?![^\s&;`'\")]))"
    r"(?P<secret>[^\s&;`'\"$<{\[…][^\s&;`'\"]{2,200})",
}
_PATTERNS = {name: re.compile(pattern, re.ASCII) for name, pattern in _RULES.items()}
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{16,}")
# Every credential above contains one of these.
_LONG_WORD = re.compile(r"\S{20}|PRIVATE KEY|://")


def find(text: str) -> Iterator[Credential]:
    """Yield every credential in `text`, grouped by kind. Matches may overlap."""
    # Most edits are short and have no long word, so one search can stand in for all the patterns.
    if len(text) < 1000 and not _LONG_WORD.search(text):
        return
    for name, pattern in _PATTERNS.items():
        for match in pattern.finditer(text):
            yield Credential(name, *match.span("secret" if "secret" in pattern.groupindex else 0))


def redact(text: str) -> str:
    """Return `text` with each credential replaced by its kind, such as `[a GitHub token]`."""
    parts, done = [], 0
    for found in sorted(find(text), key=lambda found: found.start):
        if found.start >= done:
            parts += [text[done : found.start], f"[{found.name}]"]
        done = max(done, found.end)
    return "".join([*parts, text[done:]])


def without_key_lines(excerpt: str, texts: Iterable[str]) -> str:
    """Return an excerpt of `texts` without the lines of their private keys. `find` needs the first line."""
    keys = (key[0] for text in texts for key in _PATTERNS["a private key"].finditer(text))
    for line in {line for key in keys for line in _KEY_LINE.findall(key)}:
        excerpt = excerpt.replace(line, "[a private key]")
    return excerpt
