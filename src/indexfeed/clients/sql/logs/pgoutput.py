"""Reads the messages of PostgreSQL's pgoutput plug-in, version 2. Of each row it keeps only the keys."""

import time
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from struct import Struct
from typing import Any, NamedTuple
from uuid import UUID

from indexfeed.clients.sql.logs.tracing import TableName
from indexfeed.clients.sql.logs.transaction import Transaction, Values
from indexfeed.clients.sql.logs.watched import Watched, WatchedTable

_int16, _int32, _int64 = (Struct(format).unpack_from for format in (">H", ">I", ">q"))
_TEXT, _NULL, _KEY, _OLD = b"tnKO"
_ROW_CHANGES = frozenset(b"IUD")
_INSERT, _DELETE = b"ID"
_FLOATS = (700, 701)  # a key of these may not equal itself
_READERS: dict[int, Callable[[str], object]] = {
    16: "t".__eq__,
    17: lambda text: bytes.fromhex(text[2:]),
    20: int,
    21: int,
    23: int,
    1082: date.fromisoformat,
    1114: datetime.fromisoformat,
    1184: datetime.fromisoformat,
    1700: Decimal,
    2950: UUID,
}


class _Relation(NamedTuple):
    name: TableName
    columns: list[str]
    identity: set[str]


class _Layout(NamedTuple):
    """Where a watched table's keys are in its rows."""

    table: WatchedTable
    keys: dict[int, tuple[str, Callable[[str], object]]]
    last: int
    identity: set[str]
    """The columns whose old values the log gives."""
    has_old_keys: bool


class Decoder:
    """A large transaction arrives in pieces while it runs, so that it does not hold up the others at its commit."""

    def __init__(self) -> None:
        self._watched = Watched()
        self._relations: dict[int, _Relation] = {}
        self._layouts: dict[int, _Layout | None] = {}
        self._current = Transaction()
        self._unfinished: dict[int, Transaction] = {}
        self._start = 1
        """Where a message's body begins. In a piece of a large transaction, its number comes first."""

    def feed(self, message: bytes, sent: int, watched: Watched) -> Transaction | None:
        """Returns the transaction that this message commits. `sent` is the server's time, as it counts it."""
        if watched is not self._watched:
            self._watched, self._layouts = watched, {}
        if message[0] in _ROW_CHANGES:
            self._row(message)
            return None
        match message[:1]:
            case b"B":
                self._current = Transaction()
                [self._current.token] = _int32(message, 17)
            case b"C":
                return _committed(self._current, sent - _int64(message, 18)[0])
            case b"S":
                self._current, self._start = self._unfinished.setdefault(_int32(message, 1)[0], Transaction()), 5
            case b"E":
                self._start = 1
            case b"c":
                transaction = self._unfinished.pop(number := _int32(message, 1)[0], Transaction())
                transaction.token = number
                return _committed(transaction, sent - _int64(message, 22)[0])
            case b"A" if message[1:5] == message[5:9]:  # the keys of an undone subtransaction do no harm
                self._unfinished.pop(_int32(message, 1)[0], None)
            case b"R":
                self._relation(message)
            case b"T":
                for at in range(self._start + 5, len(message), 4):
                    if layout := self._layout(_int32(message, at)[0]):
                        self._current.untraced = f"{layout.table.label} was truncated"
        return None

    def _relation(self, message: bytes) -> None:
        [oid] = _int32(message, self._start)
        schema, at = _string(message, self._start + 4)
        name, at = _string(message, at)
        relation = _Relation(TableName(schema or "pg_catalog", name), [], set())
        at += 3
        while at < len(message):
            column, end = _string(message, at + 1)
            relation.columns.append(column)
            if message[at] & 1:
                relation.identity.add(column)
            at = end + 8
        self._relations[oid] = relation
        self._layouts.pop(oid, None)

    def _layout(self, oid: int) -> _Layout | None:
        if oid not in self._layouts:
            self._layouts[oid] = _layout_of(self._relations[oid], self._watched)
        return self._layouts[oid]

    def _row(self, message: bytes) -> None:
        layout = self._layout(_int32(message, self._start)[0])
        if layout is None:
            return
        at = self._start + 4
        old: Values | None = None
        new: Values | None = None
        if message[at] in (_KEY, _OLD):
            old, at = _values(message, at + 1, layout, to_the_end=True)
            old = {name: value for name, value in old.items() if name in layout.identity}
        if message[0] != _DELETE:
            new, _ = _values(message, at + 1, layout, to_the_end=False)
            # An update without an old row has not changed the identity. If that has all keys, it is like an insert.
            if old is None and message[0] != _INSERT and not layout.has_old_keys:
                old = {name: value for name, value in new.items() if name in layout.identity}
        self._current.rows += 1
        self._current.add(layout.table, old, new)


def _layout_of(relation: _Relation, watched: Watched) -> _Layout | None:
    table = watched.table(relation.name)
    if table is None:
        return None
    wanted = {name for name in table.key_columns() if table.columns.get(name) not in _FLOATS}
    keys = {
        at: (name, _READERS.get(table.columns[name], str)) for at, name in enumerate(relation.columns) if name in wanted
    }
    identity = relation.identity - table.without_old
    return _Layout(table, keys, max(keys, default=-1), identity, wanted <= identity)


def _values(message: bytes, at: int, layout: _Layout, to_the_end: bool) -> tuple[dict[str, Any], int]:
    """The keys in the row that begins at `at`, and where the reading stopped."""
    count = _int16(message, at)[0] if to_the_end else layout.last + 1
    values: dict[str, Any] = {}
    at += 2
    for column in range(count):
        kind, key = message[at], layout.keys.get(column)
        at += 1
        if kind == _TEXT:
            end = at + 4 + _int32(message, at)[0]
            if key:
                text = message[at + 4 : end].decode(errors="surrogateescape")
                try:
                    values[key[0]] = key[1](text)
                except ValueError:  # such as the date infinity, which an id spells so too
                    values[key[0]] = text
            at = end
        elif key and kind == _NULL:
            values[key[0]] = None
    return values, at


def _string(message: bytes, at: int) -> tuple[str, int]:
    end = message.index(0, at)
    return message[at:end].decode(errors="replace"), end + 1


def _committed(transaction: Transaction, microseconds_ago: int) -> Transaction | None:
    transaction.committed = time.monotonic() - max(0, microseconds_ago) / 1e6
    return None if transaction.is_empty else transaction
