"""Turns rows into entries, and the few that changed into documents."""

from collections.abc import Callable, Container, Sequence
from datetime import date, datetime
from functools import lru_cache
from operator import itemgetter
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from indexfeed.clients.sql.session import Row, Rows
from indexfeed.model.acl import EVERYBODY, Acl
from indexfeed.model.acl_rule import AclRule
from indexfeed.model.context import Context
from indexfeed.model.document import Document, FieldValue
from indexfeed.model.link import LinkTemplate
from indexfeed.model.outcomes import Entry, Failed, Fetched, Unidentified, blob_member
from indexfeed.model.standard_fields import STANDARD_FIELDS, as_moment, as_text
from indexfeed.sources.sql.columns import assign_roles
from indexfeed.sources.sql.settings import SqlSettings
from indexfeed.sources.sql.values import field_value, row_key

_encode = msgspec.msgpack.Encoder(enc_hook=repr).encode
_REMEMBERED_ACLS = 65_536

Reader = Callable[[Any], FieldValue | None]


class RowMapper:
    """For one execution of the query."""

    def __init__(self, rows: Rows, settings: SqlSettings, context: Context) -> None:
        self._rule = AclRule(settings.acl, context.naming) if settings.acl else None
        self._link = LinkTemplate(settings.link) if settings.link else None
        self._roles = roles = assign_roles(rows, settings, self._rule, self._link, context)
        self._names = [column.name for column in rows.columns]
        self._key = _picker(roles.key)
        self._versioned = _picker(roles.versioned)
        self._acl_values = _picker(roles.acl)
        self._seed = xxh3_64_intdigest(_encode([rows.columns[at][:2] for at in roles.versioned]))
        self._cached_acl = lru_cache(_REMEMBERED_ACLS)(self._acl)
        declared = {(attribute.field or name).lower(): attribute for name, attribute in settings.attributes.items()}
        self._declared = (
            [(name, at, rows.columns[at].convert) for at, name in enumerate(self._names)] if declared else []
        )
        binary = {name for name, attribute in declared.items() if attribute.type == "bytes"}
        self._fields = [
            (name, at, *_reader(name, rows.columns[at].convert))
            for name, at in roles.fields.items()
            if name.lower() not in binary
        ]
        self._rows_read = 0

    def entries(self, rows: list[Row]) -> tuple[list[Entry], list[Unidentified], int]:
        """The rows that have an id, those that do not, and the size of all in bytes. Every row passes here."""
        try:
            packed = list(map(_encode, map(self._versioned, rows)))
        except (UnicodeEncodeError, OverflowError):
            packed = [_pack_anything(self._versioned(row)) for row in rows]
        seed = self._seed
        versions = [xxh3_128_hexdigest(row, seed) for row in packed]
        try:
            acls = list(map(self._cached_acl, map(self._acl_values, rows)))
        except TypeError:  # arrays arrive as lists, which cannot be a key
            acls = [self._cached_acl(_hashable(self._acl_values(row))) for row in rows]
        ids, unidentified = self._ids(rows)
        entries = list(map(Entry, ids, versions, acls, rows))
        self._rows_read += len(rows)
        return [e for e in entries if e.id] if unidentified else entries, unidentified, sum(map(len, packed))

    def fetch(self, entry: Entry) -> Fetched | Failed:
        row: Row = entry.payload
        if entry.acl is None and self._rule:
            try:
                self._rule.apply(self._acl_values(row))
            except ValueError as error:
                return Failed(entry.id, f"its permissions cannot be worked out: {error}")
        document = Document(entry.id)
        fields = document.fields
        for name, at, as_they_are, read in self._fields:
            if type(value := row[at]) in as_they_are:
                fields[name] = value
            elif value is not None:
                try:
                    if (value := read(value)) is not None:
                        fields[name] = value
                except ValueError as error:
                    document.notes += (f"{name}: left out, as its value {error}",)
        if title := fields.pop("title", None):
            document.title = str(title)
        further: tuple[int, ...] = ()
        for at in self._roles.content:
            if type(value := row[at]) is bytes and document.data is None:
                document.data = value
            elif type(value) is bytes:
                further += (at,)
            elif value is not None:
                text = value if type(value) is str else as_text(value)
                document.content = text if document.content is None else f"{document.content}\n\n{text}"
        if self._link:
            try:
                fields["url"] = self._link.apply([entry.id if at is None else row[at] for at in self._roles.link])
            except ValueError as error:
                document.notes += (f"link: left out, as {error}",)
        if not (further or self._declared):
            return Fetched(entry, (document,))
        members = [blob_member(document, self._names[at], row[at]) for at in further]
        values = {name: _converted(row[at], convert) for name, at, convert in self._declared}
        return Fetched(entry, (document, *members), values)

    def _ids(self, rows: list[Row]) -> tuple[list[str], list[Unidentified]]:
        if len(self._roles.key) == 1:
            keys = list(map(itemgetter(self._roles.key[0]), rows))
            if set(map(type, keys)) <= {int, str}:
                return list(map(str, keys)), []
        ids, unidentified = [], []
        for number, row in enumerate(rows, self._rows_read + 1):
            try:
                ids.append(row_key(self._key(row)) or _empty())
            except ValueError as error:
                ids.append("")
                key = ", ".join(self._names[at] for at in self._roles.key)
                unidentified.append(Unidentified(f"row {number} of the query has no id: {key} {error}"))
        return ids, unidentified

    def _acl(self, values: Sequence[object]) -> Acl | None:
        try:
            return self._rule.apply(values) if self._rule else EVERYBODY
        except ValueError:
            return None  # `fetch` gives the reason


def _converted(value: object, convert: Callable[[Any], Any] | None) -> object:
    try:
        return convert(value) if convert and value is not None else value
    except ValueError:
        return value  # the attribute's type check says what is wrong


def _empty() -> str:
    raise ValueError("is empty")


def _picker(positions: list[int]) -> Callable[[Row], Row]:
    """A fast function from a row to a tuple of some of its values."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def _pack_anything(values: Row) -> bytes:
    try:
        return _encode(values)
    except (UnicodeEncodeError, OverflowError):
        return ascii(values).encode()


def _hashable(values: Sequence[Any]) -> Row:
    return tuple(_hashable(value) if isinstance(value, list) else value for value in values)


def _reader(name: str, convert: Callable[[Any], Any] | None) -> tuple[Container[type], Reader]:
    """The types whose values are the field's as they are, and a function for any other value. None is no value."""
    if check := STANDARD_FIELDS.get(name):
        as_they_are = (str,) if check is as_text else (date, datetime) if check is as_moment else ()
        return as_they_are, lambda value: None if _is_blank(value) else check(field_value(value)) or None
    if convert:
        return (), lambda value: field_value(convert(value))
    return {str, int, bool, date, datetime}, field_value


def _is_blank(value: object) -> bool:
    return isinstance(value, str) and not value.strip()
