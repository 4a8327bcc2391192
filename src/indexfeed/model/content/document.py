"""The document, and its exact form as bytes."""

import math
import re
from collections.abc import Callable, Sequence
from copy import copy
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeAlias

import msgspec

from indexfeed.model.access.acl import EditableAcl

Scalar: TypeAlias = str | bool | int | float | Decimal | datetime | date
FieldValue: TypeAlias = Scalar | list[Any]

MAX_DOCUMENT_BYTES = 64 * 2**20


class Boundary(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Where a page or a heading begins in a document's content."""

    offset: int
    """In characters."""
    page: int | None = None
    """The page, slide or sheet from here on, counted from 1."""
    heading: str | None = None
    """The heading that begins here."""


class Passage(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A piece of a document's text that is ranked and cited alone."""

    text: str
    heading: str | None = None
    page: int | None = None
    """Counted from 1."""


class Document(msgspec.Struct):
    """What is indexed. Standard fields such as `url` and `modified` live in `fields`, beside the source's own."""

    id: str
    title: str | None = None
    content: str | None = None
    fields: dict[str, FieldValue] = msgspec.field(default_factory=dict)
    data: bytes | None = None
    """Raw content, for plug-ins. It is not indexed."""
    notes: tuple[str, ...] = ()
    """What was left out of the document, and why. `explain` shows these."""
    source: str = ""
    acl: EditableAcl = msgspec.field(default_factory=EditableAcl)
    """Filled in for plug-ins. A source states permissions on the entry."""
    outline: tuple[Boundary, ...] = ()
    """The pages and headings that the parser found. If a plug-in changes only `content`, it follows by lines."""
    passages: Sequence[Passage] = ()
    """A plug-in's own, in place of those that are cut from `content`. Text that `content` lacks is added to it."""


# One letter for each field's type, in upper case for a list: JSON alone cannot tell a date or a decimal from text.
KINDS: dict[type, str] = {str: "s", bool: "b", int: "i", float: "f", Decimal: "n", datetime: "t", date: "d"}
_REVIVE: dict[str, Callable[[str], Scalar]] = {"n": Decimal, "t": datetime.fromisoformat, "d": date.fromisoformat}
_PARTS: tuple[tuple[str, tuple[type, ...]], ...] = (
    ("title", (str, type(None))),
    ("content", (str, type(None))),
    ("data", (bytes, type(None))),
    ("fields", (dict,)),
    ("notes", (tuple, list)),
    ("outline", (tuple, list)),
    ("passages", (tuple, list)),
    ("acl", (EditableAcl,)),
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_encode = msgspec.json.Encoder().encode
_LAST_PAGE = 2**31 - 1


class _Packed(msgspec.Struct, array_like=True, gc=False):
    """The last two are left off where both are empty."""

    title: str | None
    content: str | None
    fields: dict[str, Any]
    kinds: str
    outline: tuple[Boundary, ...] = ()
    passages: tuple[Passage, ...] = ()


_decode = msgspec.json.Decoder(_Packed).decode


def pack(document: Document) -> bytes:
    """The indexed parts of `document`, as bytes that are equal whenever those parts are.

    Tidies the document on the way: empty values go, and broken Unicode becomes U+FFFD.
    Raises ValueError for a value that cannot be indexed.
    """
    structure = _structure(document) if document.outline or document.passages else ()
    try:
        fields = document.fields
        kinds = _plain_kinds(*map(type, (document.title, document.content)), *fields, *map(type, fields.values()))
        packed = _encode((document.title, document.content, document.fields, kinds, *structure))
    except (KeyError, UnicodeEncodeError):
        kinds = _tidy(document)
        packed = _encode((document.title, document.content, document.fields, kinds, *structure))
    if len(packed) > MAX_DOCUMENT_BYTES:
        raise ValueError(f"its text and fields take {len(packed) >> 20} MB; the limit is {MAX_DOCUMENT_BYTES >> 20} MB")
    return packed


def detach(document: Document) -> Document:
    """Give a plug-in's result its own sets, lists and dict, so that a later change to it changes no other.

    Raises ValueError if a part is not of its type.
    """
    for part, kinds in _PARTS:
        if not isinstance(value := getattr(document, part), kinds):
            raise ValueError(f"its {part} cannot be of type {type(value).__name__}")
    document.acl = document.acl._copy()
    document.outline, document.passages = tuple(document.outline), tuple(document.passages)
    document.notes = tuple(map(str, document.notes))
    document.fields = fields = dict(document.fields)
    for name, value in fields.items():
        if not isinstance(name, str):
            raise ValueError(f"a field's name must be text, not {type(name).__name__}")
        if type(value) not in KINDS:
            fields[name] = copy(value) if isinstance(value, list | set) else value
            for one in value if isinstance(value, list | tuple | set | frozenset) else [value]:
                _scalar(name, one)
    return document


def unpack(id: str, packed: bytes | msgspec.Raw) -> Document:
    """The inverse of `pack`."""
    parts = _decode(packed)
    fields: dict[str, FieldValue] = {}
    for (name, value), kind in zip(parts.fields.items(), parts.kinds, strict=True):
        if revive := _REVIVE.get(kind.lower()):
            value = list(map(revive, value)) if kind.isupper() else revive(value)
        if value is not None:  # JSON has no NaN
            fields[name] = value
    return Document(id, parts.title, parts.content, fields, outline=parts.outline, passages=parts.passages)


def _structure(document: Document) -> tuple[Sequence[Boundary], Sequence[Passage]]:
    """Its outline and its own passages, which it tidies. Raises ValueError if a plug-in has got one wrong."""
    boundaries = []
    for boundary in document.outline:
        if not isinstance(boundary, Boundary) or type(boundary.offset) is not int or boundary.offset < 0:
            raise ValueError("its outline must be a list of indexfeed.Boundary, each with an offset of 0 or more")
        boundaries.append(Boundary(boundary.offset, _page(boundary.page), _heading(boundary.heading)))
    passages = []
    for passage in document.passages:
        if not isinstance(passage, Passage) or not isinstance(passage.text, str):
            raise ValueError("its passages must be a list of indexfeed.Passage, each with a text")
        passages.append(Passage(_mend(passage.text), _heading(passage.heading), _page(passage.page)))
    document.outline = tuple(sorted(boundaries, key=lambda boundary: boundary.offset))
    document.passages = tuple(passages)
    return document.outline, document.passages


def _page(page: object) -> int | None:
    if page is None or (type(page) is int and 1 <= page <= _LAST_PAGE):
        return page
    raise ValueError(f"a page must be a whole number from 1, not {page!a:.40}")


def _heading(heading: object) -> str | None:
    if heading is not None and not isinstance(heading, str):
        raise ValueError(f"a heading must be text, not {type(heading).__name__}")
    return _mend(heading) if heading else None


@lru_cache(1024)
def _plain_kinds(title: type, content: type, *names_then_types: Any) -> str:
    """Raises KeyError if a document of this shape needs tidying. Most documents share a few shapes."""
    names, types = names_then_types[: len(names_then_types) // 2], names_then_types[len(names_then_types) // 2 :]
    if not {title, content} <= {str, type(None)} or any(type(name) is not str for name in names):
        raise KeyError
    return "".join(KINDS[kind] for kind in types)


def _tidy(document: Document) -> str:
    for part, text in (("title", document.title), ("content", document.content)):
        if text is not None and not isinstance(text, str):
            raise ValueError(f"the {part} must be text, not {type(text).__name__}")
    document.title = document.title and _mend(document.title)
    document.content = document.content and _mend(document.content)
    fields: dict[str, FieldValue] = {}
    kinds: dict[str, str] = {}
    for name, value in document.fields.items():
        if not isinstance(name, str):
            raise ValueError(f"a field's name must be text, not {type(name).__name__}")
        many = isinstance(value, list | tuple | set | frozenset)
        parts = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        values = [_scalar(name, part) for part in (parts if isinstance(parts, list | tuple) else [parts])]
        values = [part for part in values if part is not None]
        types = {type(part) for part in values}
        if len(types) > 1 and types != {int, float}:
            values = list(map(str, values))
        if values and values[0] is not None:
            name, kind = _mend(name), KINDS[type(values[0])]
            fields[name], kinds[name] = (values, kind.upper()) if many else (values[0], kind)
    document.fields = fields
    return "".join(kinds.values())


def _scalar(name: str, value: object) -> Scalar | None:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, str):
        return _mend(value)
    if type(value) in KINDS and isinstance(value, Scalar):
        return value
    raise ValueError(f'the field "{name}" holds a {type(value).__name__}; use text, numbers, booleans, dates or lists')


def _mend(text: str) -> str:
    text = "".join([text, ""])  # a plain str, also from an enum or another subclass
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
