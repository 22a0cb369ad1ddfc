"""What memd keeps in memory about one version of one file, and how that is read from the file's bytes."""

import re
from hashlib import sha256

from msgspec import Struct, structs

from memd.config.settings import DAY
from memd.markdown import record, subindex
from memd.markdown.header import ANY_TYPE, RULE_TYPES, Header, parse_date, read_header
from memd.markdown.page import Page
from memd.markdown.pointers import Files, stem_of
from memd.markdown.text import decode, with_eol
from memd.store.model import layout

_TYPE_IN_NAME = re.compile(rf"(?:\A|/)({ANY_TYPE})[_-][^/]*\Z")
_MAX_ALIAS_CHARS = 1024
_STATUS_LINE = re.compile(r"(?:Status|STATUS)\b[^\n:]{0,30}:([^\n]{1,100})")
_STATUS_WITHIN = 2000
# Tools set these when they save a note, so they say nothing of what it means.
BOOKKEEPING_KEYS = (
    "id",
    "name",
    "schema",
    "author",
    "confirmed",
    "modified",
    "renewals",
    "originsessionid",
    "node_type",
)


class Doc(Struct, frozen=True, gc=False):
    """One version of one file.

    `gc=False`: neither a doc nor its parts can be in a reference cycle, so the garbage collector can skip
    them. A large store has millions of such objects.
    """

    id: str
    path: str
    role: layout.Role
    hash: str
    """The `digest` of the file's bytes."""
    size: int
    touched: float
    """When the body last changed or the record was last confirmed, as a Unix time."""
    header: Header
    body_hash: int
    """The `body_digest` of the text after the header."""
    problem: str | None
    """What is wrong with the file's encoding or header, if anything."""
    page: Page | None
    """The parsed text. Set only for the index and the overflow pages."""
    alias: str | None
    """The stem of a record's `name`, by which a wikilink may go, unless that is also the file's stem."""
    status: str | None
    """The header's `status`, or else what follows "Status:" near the top of the body."""
    has_links: bool
    """Whether the text may have a Markdown link or a wikilink."""
    is_mostly_links: bool
    may_be_subindex: bool
    """Whether this is a record that is worth parsing to see if it is a sub-index."""
    data: bytes | None
    """The file's bytes. Dropped once the version is committed; after that they are read from disk."""

    @property
    def type(self) -> str | None:
        return self.header.get("type")

    @property
    def implied_type(self) -> str:
        """The header's type in lower case, or else the one in a name such as `feedback_tests.md`."""
        in_name = None if self.type else _TYPE_IN_NAME.search(self.path)
        return in_name[1] if in_name else (self.type or "").casefold()

    @property
    def default_title_and_hook(self) -> tuple[str, str]:
        """The title and hook to show for a record that has no entry, taken from its header."""
        get = self.header.get
        return get("title") or get("name") or self.id, get("hook") or get("description") or ""

    @property
    def subject(self) -> str | None:
        """The header's `subject`, with case, Unicode form and spacing normalized for comparison."""
        stated = self.header.get("subject")
        return " ".join(layout.fold(stated).split()) if stated else None

    @property
    def is_rule(self) -> bool:
        """Whether this is a rule: a record whose entry an agent obeys without opening the file."""
        return self.implied_type in RULE_TYPES

    @property
    def is_retraction(self) -> bool:
        """Whether this record corrects the claim that its header key `retracts` quotes."""
        return self.role == "record" and "retracts" in self.header.values

    @property
    def is_moved_index_text(self) -> bool:
        """Whether this record holds text that a repair moved out of the index."""
        return self.header.get("source") == layout.INDEX

    @property
    def schema(self) -> int:
        """The schema version in the header, or 0 if that is missing or not a number."""
        stated = self.header.get("schema") or ""
        return int(stated) if stated.isascii() and stated.isdigit() and len(stated) < 10 else 0

    @property
    def stems(self) -> tuple[str, ...]:
        """The stems that a pointer to this file can have."""
        return (stem_of(self.path), self.alias) if self.alias else (stem_of(self.path),)

    def age_days(self, now: float) -> int:
        """Return the whole days since the last touch."""
        return max(0, int((now - self.touched) // DAY))

    def body_in(self, text: str) -> str:
        """Return the body of the file's text, with "\\n" line ends. A plain file is all body."""
        return with_eol(text, "\n") if self.role == "plain" else record.body_of(text)

    def parse(self, data: bytes) -> Page:
        """Return the file's text as a page. `data` is its bytes."""
        text = decode(data)
        return self.page or Page.parse(self.path, text.text, text.eol)

    def is_subindex(self, page: Page, files: Files) -> bool:
        """Return whether the pointers of this record count as the index's do. `page` is its parsed text."""
        return self.may_be_subindex and (self.is_moved_index_text or subindex.is_subindex(page, files))

    def without_data(self) -> "Doc":
        return structs.replace(self, data=None)


def digest(data: bytes) -> str:
    """Return the content hash by which docs, swaps and the journal identify a file's bytes."""
    return sha256(data).hexdigest()[:32]


def body_digest(body: str) -> int:
    """Return a hash of a body that ignores its encoding, line endings and surrounding whitespace.

    The hash differs from one process to the next, so it must never be stored.
    """
    normalized = body.replace("\r\n", "\n") if "\r" in body else body
    # Hash the bytes: Python hashes a str by its memory layout, in which "OK" and U+4B4F are identical.
    return hash(normalized.strip().encode(errors="surrogatepass"))


def says_the_same(one: Doc, other: Doc) -> bool:
    """Return whether two files say the same, in their bodies and in their headers."""
    headers = [
        {k: v for k, v in doc.header.values.items() if k not in BOOKKEEPING_KEYS} for doc in (one, other)
    ]
    are_notes = not any(doc.problem or doc.role == "plain" for doc in (one, other))
    return one.hash == other.hash or (
        are_notes and one.body_hash == other.body_hash and headers[0] == headers[1]
    )


def describe(id: str, path: str, data: bytes, touched: float, previous: Doc | None = None) -> Doc:
    """Parse a file's bytes into a doc.

    `previous` is an earlier version of the file. Its parsed lines are reused where they are unchanged.
    """
    decoded = decode(data)
    text = decoded.text
    role = previous.role if previous and previous.path == path else layout.role_of(path)
    header = read_header("" if role == "plain" else text)  # A YAML file, for one, starts as a header does.
    previous_page = previous.page if previous else None
    is_record, alias = role == "record", stem_of((header.get("name") or "").strip()[:_MAX_ALIAS_CHARS])
    is_mostly_links = is_record and subindex.is_mostly_links(path, text)
    is_moved_index_text = header.get("source") == layout.INDEX
    status_line = _STATUS_LINE.search(text, header.end, header.end + _STATUS_WITHIN)
    return Doc(
        id=id,
        path=path,
        role=role,
        hash=digest(data),
        size=len(data),
        touched=touched,
        header=header,
        body_hash=body_digest(text[header.end :]),
        problem=decoded.problem or header.problem,
        page=Page.parse(path, text, decoded.eol, previous_page) if role in ("index", "overflow") else None,
        alias=alias if is_record and alias not in ("", stem_of(path)) else None,
        status=header.get("status") or (status_line[1] if status_line else None),
        has_links="]" in text and ("](" in text or "]]" in text),
        is_mostly_links=is_mostly_links,
        may_be_subindex=is_record
        and (is_mostly_links or is_moved_index_text or subindex.may_list_records(text)),
        data=data,
    )


def revise(old: Doc, path: str, data: bytes, now: float) -> Doc:
    """Return the version that follows `old`, with this path and these bytes.

    `touched` advances only if the body changed or the header has a new `confirmed` date.
    """
    new = describe(old.id, path, data, old.touched, old)
    if new.body_hash != old.body_hash:
        return structs.replace(new, touched=now)
    confirmed = new.header.get("confirmed")
    if confirmed and confirmed != old.header.get("confirmed") and (moment := parse_date(confirmed)):
        return structs.replace(new, touched=min(max(old.touched, moment), now))
    return new


def dated(doc: Doc, now: float, changed: float | None = None) -> Doc:
    """Return `doc` with `touched` set to the latest of `changed` and its header's dates, but at most `now`.

    `doc.touched` comes in as the file's mtime. A copy or a checkout resets that, so it is only the fallback.
    """
    stated = (parse_date(value) for key in ("confirmed", "modified") if (value := doc.header.get(key)))
    known = filter(None, (*stated, changed))
    return structs.replace(doc, touched=min(now, max(known, default=doc.touched)))
