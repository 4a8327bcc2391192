"""A document as the engine's values, and what those say when they are read back."""

import math
from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from xxhash import xxh3_64_hexdigest

from indexfeed.model.access.acl import EVERYBODY, PUBLIC, Acl
from indexfeed.model.batches import pick
from indexfeed.model.content.document import Document, pack, unpack
from indexfeed.model.content.passages import MAX_LENGTH
from indexfeed.model.content.standard_fields import as_text
from indexfeed.model.content.table import (
    DocumentList,
    Documents,
    DocumentTable,
    Rows,
    dicts_of,
    pack_table,
    split_column,
)
from indexfeed.model.contracts.target import ALTERED, hash_of_acl
from indexfeed.targets.engines.field_mapper import FieldMapper
from indexfeed.targets.engines.naming import ADDED_RECIPES, MODEL, NAMED_COPY, SPLIT, FieldMapping, Names
from indexfeed.targets.engines.passages import added_values, are_intact, copy_languages, named_copy
from indexfeed.targets.engines.server import PASSAGES, Kind, Server, Values

_KINDS: dict[type, Kind] = {str: "text", bool: "boolean", date: "date", datetime: "date"}


_Typed = dict[tuple[str, Kind], tuple[Rows, Sequence[Any]]]
"""A table's values by field and kind, with the rows that they are in."""


class Codec:
    def __init__(self, server: Server, names: Names, mapper: FieldMapper, seed: int) -> None:
        """`seed` stands for the settings that shape a document. Under others, every document counts as altered."""
        self._names, self._own, self._mapper, self._stamp = names, names.own, mapper, f":{seed:x}:"
        self._convert: dict[Kind, Callable[[Any], object]] = {"date": server.moment, "number": float, "text": as_text}
        self._keeps = server.keeps
        self._returns_vectors = server.returns_vectors

    def values(self, documents: Documents, hashes: Sequence[str], make: bool = True) -> list[Values | str]:
        """For each, all but its key and permissions; or else why the index cannot take it.

        With `make`, the fields that the index lacks are created.
        """
        tables = [(rows, table, _by_kind(table)) for rows, table in documents.as_tables()]
        structured = {}
        if isinstance(documents, DocumentList) and self._own.content:
            structured = {row: one for row, one in enumerate(documents.documents) if one.outline or one.passages}
        mappings = self._mapper.places(dict.fromkeys(pair for _, _, typed in tables for pair in typed), make)
        result: list[Values | str] = [""] * len(hashes)
        for rows, table, typed in tables:
            wholes = {at: structured[row] for at, row in enumerate(rows) if row in structured} if structured else {}
            encoded = self._encode(table, wholes, typed, mappings, pick(hashes, rows))
            for row, values in zip(rows, encoded, strict=True):
                result[row] = values
        return result

    def permissions(self, acl: Acl) -> Values | None:
        """None if the index has no field for them."""
        own = self._own
        if own.allow and own.deny:
            return {own.allow: acl.allow, own.deny: acl.deny}
        if acl.deny or not (own.allow or PUBLIC in acl.allow):
            return None
        return {own.allow: acl.allow} if own.allow else {}

    def acl_hash(self, held: Values) -> str:
        """From the fields that searches are filtered by."""
        own = self._own
        if not own.allow:
            return EVERYBODY.digest
        return hash_of_acl(*(tuple(map(str, listed(held.get(name or "")))) for name in (own.allow, own.deny)))

    def content_hash(self, held: Values) -> str | None:
        """The one that it was sent with, if it is still as it was sent. None if the index keeps none."""
        own, schema = self._own, self._mapper.schema()
        if not own.hash:
            return None
        content_hash = str(single(held.get(own.hash))).partition(":")[0]
        faithful = bool(schema and schema.is_faithful)
        try:
            [sent] = self.values(DocumentList([self.document("", held)]), [content_hash], make=False)
        except (ValueError, TypeError, ArithmeticError):
            return ALTERED
        if not faithful:
            return content_hash if self._stamp in str(single(held.get(own.hash))) else ALTERED
        if isinstance(sent, str) or not self._has_its_passages(sent, held):
            return ALTERED
        for name in (own.words or "", PASSAGES, *(() if SPLIT in held else ADDED_RECIPES)):
            sent.pop(name, None)
        if NAMED_COPY not in held:  # it was sent before the index had that field
            sent.pop(NAMED_COPY, None)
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

    def _has_its_passages(self, sent: Values, held: Values) -> bool:
        """A document that was sent before the index had passages needs none."""
        if SPLIT not in held or SPLIT not in sent:
            return True
        model = str(single(held[MODEL])) if held.get(MODEL) else None
        return are_intact(sent.get(PASSAGES, []), listed(held.get(PASSAGES)), model, self._returns_vectors)

    def _encode(
        self,
        table: DocumentTable,
        wholes: dict[int, Document],
        typed: _Typed,
        mappings: dict[tuple[str, Kind], FieldMapping],
        hashes: Sequence[str],
    ) -> list[Values | str]:
        """`wholes` are the documents that have what a table cannot hold: an outline, or passages of their own."""
        count, own = len(table.ids), self._own
        columns: dict[str, Sequence[Any]] = {}
        refusals: dict[int, str] = {}
        for (name, kind), (rows, values) in typed.items():
            mapping = mappings[name, kind]
            if mapping.refusal:
                refusals = dict.fromkeys(rows, mapping.refusal) | refusals
            elif mapping.name:
                column = _spread(
                    rows, _converted(values, as_text if mapping.as_words else self._convert.get(kind)), count
                )
                columns[mapping.name] = _merged(columns[mapping.name], column) if mapping.name in columns else column
        nothing = [None] * count
        titles = [title or None for title in table.titles] if own.title else nothing
        contents = [content or None for content in table.contents] if own.content else nothing
        fields = {name: column for name, column in table.fields.items() if not self._names.is_left_out(name)}
        kept = DocumentTable(table.ids, titles, contents, fields)
        records = _records(kept, wholes) if own.record else nothing
        for own_name, column in ((own.title, titles), (own.content, contents), (own.record, records)):
            if own_name:
                columns[own_name] = column
        if own.hash:
            stamp = self._stamp
            columns[own.hash] = [
                content_hash + stamp + xxh3_64_hexdigest(f"{title or ''}\0{content or ''}\0{record or ''}".encode())
                for content_hash, title, content, record in zip(hashes, titles, contents, records, strict=True)
            ]
        rows_values = dicts_of(columns, count)
        if self._names.holds_passages(schema := self._mapper.schema()):
            named = _text_fields(typed, mappings) if schema and NAMED_COPY in schema.fields else []
            _add_passages(rows_values, kept, wholes, (schema and schema.language) or "", named)
        encoded: list[Values | str] = list(rows_values)
        for row, refusal in refusals.items():
            encoded[row] = refusal
        return encoded


def _records(table: DocumentTable, wholes: dict[int, Document]) -> list[str]:
    """The fields exactly as the source gave them, for hits to show. Engines round numbers and shift times."""
    nothing = [None] * len(table.ids)
    bare = DocumentTable(table.ids, nothing, nothing, table.fields)
    packed = None if wholes else pack_table(bare)
    if packed is None:
        documents = bare.as_documents()
        for row, whole in wholes.items():
            documents[row].outline, documents[row].passages = whole.outline, whole.passages
        packed = list(map(pack, documents))
    return list(map(bytes.decode, packed))


def _text_fields(typed: _Typed, mappings: dict[tuple[str, Kind], FieldMapping]) -> list[str]:
    """The engine's fields that take a table's texts, and that a query can name."""
    places = [mappings[name, kind] for name, kind in typed if kind == "text"]
    return sorted({place.name for place in places if place.name and not place.as_words})


def _add_passages(
    encoded: list[Values], table: DocumentTable, wholes: dict[int, Document], language: str, named: Sequence[str]
) -> None:
    """`language` is the index's. It is empty for one with an analysis of its own, which gets no stemmed copies.

    `named` are the engine's fields whose words go into `NAMED_COPY`.
    """
    languages = copy_languages(table, language) if language else [None] * len(encoded)
    long = [row for row, content in enumerate(table.contents) if not content or len(content) > MAX_LENGTH]
    rows = sorted({*long, *wholes, *(row for row, own in enumerate(languages) if own)})
    for values in encoded:
        values[SPLIT] = "no"
    for row, document in zip(rows, table.take(rows).as_documents(), strict=True):
        if whole := wholes.get(row):
            document.outline, document.passages = whole.outline, whole.passages
        own = languages[row]
        encoded[row] |= added_values(document, own)
        if own and (copy := named_copy(encoded[row], named, own)):
            encoded[row][NAMED_COPY] = copy


def _by_kind(table: DocumentTable) -> _Typed:
    return {
        (name, kind): cells
        for name, column in table.fields.items()
        for kind, cells in split_column(column, _kind).items()
    }


def _converted(values: Sequence[Any], convert: Callable[[Any], object] | None) -> Sequence[Any]:
    """An empty text counts as no value."""
    types = set(map(type, values))
    if convert is None:
        return values
    if types == {str}:
        return [value or None for value in values]
    if types.isdisjoint((str, list)):
        return list(map(convert, values))
    return [list(map(convert, one)) if type(one) is list else None if one == "" else convert(one) for one in values]


def _spread(rows: Rows, values: Sequence[Any], count: int) -> Sequence[Any]:
    """A column with the values in these rows, and None in the others."""
    if len(rows) == count:
        return values
    column = [None] * count
    for row, value in zip(rows, values, strict=True):
        column[row] = value
    return column


def _merged(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    """For two columns that go into one of the engine's fields."""
    merged = []
    for one, other in zip(first, second, strict=True):
        if one is None or other is None:
            merged.append(other if one is None else one)
        else:
            merged.append(listed(one) + listed(other))
    return merged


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
    return "number" if isinstance(value, (float, Decimal)) and math.isfinite(value) else "text"
