"""What memd keeps in memory about one state of one file."""

from hashlib import sha256

from msgspec import Struct, structs

from memd.markdown.fields import fenced_top
from memd.markdown.header import Header, parse_date, read_header
from memd.markdown.page import Page, may_be_subindex
from memd.markdown.text import decode
from memd.store.model import layout


class Doc(Struct, frozen=True, gc=False):
    """Neither it nor its parts can be in a cycle, so the collector is spared a large store's millions."""

    id: str
    path: str
    role: layout.Role
    hash: str
    size: int
    touched: float
    """When its body last changed or it was last confirmed."""
    header: Header
    header_hash: int | None
    """Tells whether another text starts with the very same header."""
    body_hash: int
    problem: str | None
    page: Page | None
    """For the index and the overflow pages."""
    may_be_subindex: bool
    """A record that is worth parsing to see if it is a second-tier index."""
    data: bytes | None
    """Only until it is committed. From then on the file is the truth."""

    @property
    def type(self) -> str | None:
        return self.header.get("type")

    @property
    def default_title_and_hook(self) -> tuple[str, str]:
        """What stands for its title and hook while it has no entry."""
        get = self.header.get
        return get("title") or get("name") or self.id, get("hook") or get("description") or ""

    @property
    def subject(self) -> str | None:
        """What it is the one fact about, in the form in which two are compared."""
        stated = self.header.get("subject")
        return " ".join(layout.fold(stated).split()) if stated else None

    @property
    def is_rule(self) -> bool:
        """Its entry is obeyed without the record being opened."""
        return (self.type or "").casefold() in ("feedback", "user")

    @property
    def schema(self) -> int:
        """0 if it states none."""
        stated = self.header.get("schema") or ""
        return int(stated) if stated.isascii() and stated.isdigit() and len(stated) < 10 else 0

    def without_data(self) -> "Doc":
        return structs.replace(self, data=None)


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


def body_digest(body: str) -> int:
    """Saving with other line ends or another encoding is no change to what the body says.

    It is never stored, since it differs from one process to the next.
    """
    plain = body.replace("\r\n", "\n") if "\r" in body else body
    # Of its bytes: a string is hashed as it lies in memory, where "OK" and U+4B4F are the same.
    return hash(plain.strip().encode(errors="surrogatepass"))


def describe(id: str, path: str, data: bytes, touched: float, like: Doc | None = None) -> Doc:
    """`like` is an earlier state of the file, which may spare reading its header or its lines again."""
    decoded = decode(data)
    text = decoded.text
    header_hash: int | None
    if like and like.header_hash is not None and like.header_hash == hash(text[: like.header.end]):
        header, header_hash = like.header, like.header_hash
    else:
        header, fenced = read_header(text), fenced_top(text)
        # Once its last line has ended, nothing that follows can change how a header reads.
        header_hash = hash(fenced) if fenced and header.end == len(fenced) and fenced.endswith("\n") else None
    role = like.role if like and like.path == path else layout.role_of(path)
    earlier = like.page if like else None
    return Doc(
        id=id,
        path=path,
        role=role,
        hash=digest(data),
        size=len(data),
        touched=touched,
        header=header,
        header_hash=header_hash,
        body_hash=body_digest(text[header.end :]),
        problem=decoded.problem or header.problem,
        page=Page.parse(path, text, decoded.eol, earlier) if role in ("index", "overflow") else None,
        may_be_subindex=role == "record" and may_be_subindex(path, text),
        data=data,
    )


def revise(old: Doc, path: str, data: bytes, now: float) -> Doc:
    """`old` with new bytes. Only a new body or a new confirmation counts as a touch."""
    new = describe(old.id, path, data, old.touched, old)
    if new.body_hash != old.body_hash:
        return structs.replace(new, touched=now)
    confirmed = new.header.get("confirmed")
    if confirmed and confirmed != old.header.get("confirmed") and (moment := parse_date(confirmed)):
        return structs.replace(new, touched=max(old.touched, min(moment, now)))
    return new
