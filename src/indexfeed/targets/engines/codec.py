"""A document as the engine's values, and what those say when they are read back."""

import math
from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from indexfeed.model.acl import EVERYBODY, PUBLIC, Acl
from indexfeed.model.document import Document, pack, unpack
from indexfeed.model.standard_fields import as_text
from indexfeed.model.target import ALTERED, hash_of_acl
from indexfeed.targets.engines.naming import Names, Place
from indexfeed.targets.engines.placing import Placing
from indexfeed.targets.engines.server import Kind, Server, Values

_KINDS: dict[type, Kind] = {str: "text", bool: "boolean", date: "date", datetime: "date"}
_encode = msgspec.json.Encoder().encode


class Codec:
    def __init__(self, server: Server, names: Names, placing: Placing, seed: int) -> None:
        """`seed` stands for the settings that shape a document. Under others, every document counts as altered."""
        self._names, self._own, self._placing, self._seed = names, names.own, placing, seed
        self._convert: dict[Kind, Callable[[Any], object]] = {"date": server.moment, "number": float, "text": as_text}
        self._keeps = server.keeps
        self._is_left_out = lru_cache(10_000)(names.is_left_out)

    def values(self, documents: Sequence[Document], hashes: Sequence[str], make: bool = True) -> list[Values | str]:
        """For each, all but its key and permissions; or else why the index cannot take it."""
        typed = [[(name, _kind(value)) for name, value in one.fields.items()] for one in documents]
        places = self._placing.places(dict.fromkeys(pair for pairs in typed for pair in pairs), make)
        return [
            self._values(document, content_hash, pairs, places)
            for document, content_hash, pairs in zip(documents, hashes, typed, strict=True)
        ]

    def permissions(self, acl: Acl) -> Values | None:
        """None if the index has no field for them."""
        own = self._own
        if (acl.deny and not own.deny) or (PUBLIC not in acl.allow and not own.allow) or (acl.deny and not own.allow):
            return None
        return {name: principals for name, principals in ((own.allow, acl.allow), (own.deny, acl.deny)) if name}

    def acl_hash(self, held: Values) -> str:
        """From the fields that searches are filtered by."""
        own = self._own
        if not own.allow:
            return EVERYBODY.digest
        return hash_of_acl(*(tuple(map(str, listed(held.get(name or "")))) for name in (own.allow, own.deny)))

    def content_hash(self, held: Values) -> str | None:
        """The one that it was sent with, if it is still as it was sent. None if the index keeps none."""
        own, schema = self._own, self._placing.schema()
        if not own.hash:
            return None
        content_hash = str(single(held.get(own.hash))).partition(":")[0]
        faithful = bool(schema and schema.is_faithful)
        try:
            [sent] = self.values([self.document("", held)], [content_hash], make=False)
        except (ValueError, TypeError, ArithmeticError):
            return ALTERED
        if not faithful:
            stamp = f":{self._seed:x}:"
            return content_hash if stamp in str(single(held.get(own.hash))) else ALTERED
        if isinstance(sent, str):
            return ALTERED
        sent.pop(own.words or "", None)
        same = all(self._keeps(name, listed(value), listed(held.get(name))) for name, value in sent.items())
        return content_hash if same else ALTERED

    def document(self, id: str, held: Values) -> Document:
        """It has fields only if the index keeps its record. Raises ValueError if that is broken."""
        own = self._own
        record = single(held.get(own.record or ""))
        document = unpack(id, str(record).encode()) if record else Document(id)
        title, content = (held.get(name or "") for name in (own.title, own.content))
        document.title, document.content = (as_text(text) if text else None for text in (title, content))
        return document

    def _values(
        self,
        document: Document,
        content_hash: str,
        typed: list[tuple[str, Kind]],
        places: dict[tuple[str, Kind], Place],
    ) -> Values | str:
        own, fields, values = self._own, document.fields, Values()
        for pair, value in zip(typed, fields.values(), strict=True):
            name, _, as_words, refusal = places[pair]
            if refusal:
                return refusal
            if name:
                if convert := as_text if as_words else self._convert.get(pair[1]):
                    value = list(map(convert, value)) if type(value) is list else convert(value)  # type: ignore[assignment]
                values[name] = listed(values[name]) + listed(value) if name in values else value
        for name, text in ((own.title, document.title), (own.content, document.content)):
            if name and text:
                values[name] = text
        if own.record:  # engines round numbers and shift times, and a hit should show what the source said
            kept = {name: value for name, value in fields.items() if not self._is_left_out(name)}
            values[own.record] = pack(Document("", fields=kept)).decode()
        if own.hash:
            sealed = _encode([values.get(name or "") for name in (own.title, own.content, own.record)])
            values[own.hash] = f"{content_hash}:{self._seed:x}:{xxh3_64_hexdigest(sealed)}"
        return values


def listed(value: object) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def single(value: object) -> object:
    """Solr gives a list for a field that could hold one."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _kind(value: Any) -> Kind:
    if kind := _KINDS.get(type(value)):
        return kind
    if type(value) is list:
        kinds = set(map(_kind, value))
        return kinds.pop() if len(kinds) == 1 else "number" if kinds == {"integer", "number"} else "text"
    if type(value) is int:
        return "integer" if -(2**63) <= value < 2**63 else "text"
    return "number" if isinstance(value, float | Decimal) and math.isfinite(value) else "text"
