"""What the words of a line or heading say about it: that it is a rule, a dated log or finished work."""

import re
from datetime import UTC, datetime

from memd.markdown.dates import parse_date

# "Never" and "always" as an order: in capitals anywhere, or capitalised at the start of a sentence.
_ORDER = re.compile(
    r"\b(?:NEVER|ALWAYS|NIEMALS|IMMER|JAMAIS|TOUJOURS|NUNCA|SIEMPRE|SEMPRE|НИКОГДА|ВСЕГДА)\b"
    r"|\b(?:Never|Always|Niemals|Nunca|Siempre|Никогда|Всегда)\b(?!-)"
    r"|\A[\W\d]*+(?:never|always|DO NOT|Do not|Do NOT|Don['’]t|DON['’]T)\s"
    r"|절대|금지|반드시|絶対に|必ず|禁止|永远不要|务必",
    re.M,
)
# The same in the middle of a sentence, where it may only describe something, and other kinds of emphasis.
_EMPHASIS = re.compile(r"\b(?:never|always|(?i:do not|don['’]t)|MUST|CRITICAL|IMPORTANT)\b|🚨|⚠")
_RULES_HEADING = re.compile(
    r"\b(?:rules?|preferences?|prefs|conventions|guidelines|principles|polic(?:y|ies)|instructions"
    r"|constraints|guardrails|never|always|don['’]ts|user profile|about (?:the user|me)|work(?:ing)? style"
    r"|how to work|regeln|präferenzen|règles|préférences|reglas|preferencias|regras|regole|zasady"
    r"|правила|предпочтения)\b(?!-)|\A\W*+(?:user |working )?feedback\b"
    r"|규칙|원칙|정책|선호|ルール|規則|方針|规则|规范|偏好|原则",
    re.I,
)
_FINISHED_WORDS = r"done|fixed|resolved|completed?|finished|shipped|merged|closed|superseded|obsolete"
_FINISHED_HEADING = re.compile(
    rf"\b(?:{_FINISHED_WORDS}|archived?|history|changelog|log|diary|journal|session \d+|bug ?fixes)\b"
    r"|✅|완료|完了|已完成",
    re.I,
)
_FINISHED_LINE = re.compile(rf"\A[\s*+_(\[-]*+(?:✅|✔|x\]|~~|(?:{_FINISHED_WORDS})\b)", re.I)
_OPEN = re.compile(r"\b(?:active|current|open|todo|pending|next|in progress|ongoing|not)\b", re.I)
_OPEN_WORK = re.compile(
    r"\b(?:in[ _-]progress|in flight|ongoing|under ?way|wip|todo|pending|blocked|paused|deferred|unfinished"
    r"|awaiting|waiting (?:on|for)|not (?:yet|started|merged|deployed)|next steps?|planned|backlog|deadline"
    r"|still open|open (?:work|items?|questions?|issues?|bugs?|PRs?)|(?:this|next) (?:week|sprint)"
    r"|tomorrow)\b|\b(?-i:OPEN|ACTIVE|NEXT|RESUME)\b|🚧|⏳|진행 ?중|進行中|进行中",
    re.I,
)

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_MONTH_TAIL = r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_DATE = re.compile(
    r"(?<!\d)(?:(?P<iso>20\d\d(?:[-/._年][01]?\d[-/._月][0-3]?\d|[01]\d[0-3]\d))(?!\d)"
    r"|(?P<year_month>20\d\d-[01]\d)(?![\d-])"
    rf"|\b(?P<month>{_MONTH}){_MONTH_TAIL}\.? (?:(?P<day>[0-3]?\d)\b,? ?)?(?P<year>20\d\d)?(?<=[\d, ])"
    r"|(?P<other>[0-3]?\d[./][01]?\d[./]20\d\d))",
    re.I,
)
# A date after one of these words says how fresh or how urgent a fact is, and does not make it a log.
_NOT_A_LOG_DATE = re.compile(r"\b(?:updated|as of|since|until|by|due|verified|checked)\W*+\Z", re.I)
_LINE_OPENING = re.compile(r"\W*+(?:[^\W\d]{1,9}\W{1,3})?")
# These match a path in lower case, in which a space has replaced each `_`, `-` and `.`.
_DATED_PATH = re.compile(
    r"(?<!\d)20\d\d(?:[ /](?:0[1-9]|1[0-2])(?!\d)|(?:0[1-9]|1[0-2])[0-3]\d)"
    rf"|\b{_MONTH}{_MONTH_TAIL} ?(?:[0-3]?\d|20\d\d)\b",
    re.I,
)
# A leading "session" or "log" is not enough, since `session_store` and `log_format` are about code.
_LOG_PATH = re.compile(
    r"\b(?:retros?|retrospective|handoffs?|handover|changelog|worklog|devlog|diary)\b"
    r"|\b(?:sessions?|logs?|journal)(?:/|\Z| ?\d| (?:summary|notes?|progress|recap|history)\b)"
    r"|\b(?:archived?|daily)/"
)
_YEAR_SECONDS = 365 * 86400


def is_order(text: str) -> bool:
    """Return whether the text tells the agent never or always to do something."""
    return _ORDER.search(text) is not None


def count_orders(text: str) -> int:
    return len(_ORDER.findall(text))


def is_emphatic(text: str) -> bool:
    return _EMPHASIS.search(text) is not None


def is_rules_heading(title: str) -> bool:
    return _RULES_HEADING.search(title) is not None


def is_open_heading(title: str) -> bool:
    return _OPEN.search(title) is not None


def is_open_work(text: str) -> bool:
    return _OPEN_WORK.search(text[:1000]) is not None


def is_log_path(path: str) -> bool:
    """Return whether a note's path has a date, or says in another way that the note records what happened."""
    words = re.sub(r"[_.-]", " ", path[:-3].lower())
    return bool(_DATED_PATH.search(words) or _LOG_PATH.search(words))


def is_finished_line(text: str) -> bool:
    return _FINISHED_LINE.match(text) is not None


def is_log_heading(title: str, now: float) -> bool:
    """Return whether a heading is about a certain day or about finished work, and not about open work."""
    is_past = _FINISHED_HEADING.search(title) is not None or date_in(title, now) is not None
    return is_past and not is_open_heading(title)


def leading_date(text: str, now: float) -> float | None:
    """Return the date with which a line starts, after at most one short word."""
    found, opening = _DATE.search(text[:60]), _LINE_OPENING.match(text)
    return date_in(text[:60], now) if found and opening and found.start() <= opening.end() else None


def date_in(text: str, now: float) -> float | None:
    """Return the first past date in the text. One without a year is taken to be in the last twelve months."""
    for found in _DATE.finditer(text[:300]):
        if _NOT_A_LOG_DATE.search(text, max(0, found.start() - 12), found.start()):
            continue
        if found["month"] and (found["day"] or found["year"]):
            year = found["year"] or datetime.fromtimestamp(now, UTC).year
            when = parse_date(f"{found['month']} {found['day'] or 1} {year}")
            if when and when > now and not found["year"]:
                when -= _YEAR_SECONDS
        elif found["year_month"]:
            when = parse_date(f"{found['year_month']}-01")
        else:
            when = parse_date((found["iso"] or "").replace("_", "-") or (found["other"] or ""))
        if when is not None and when <= now:
            return when
    return None
