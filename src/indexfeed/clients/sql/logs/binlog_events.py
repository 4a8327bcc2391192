"""Turns the events of a binary log, as mysql-replication reads them, into transactions."""

import re
import time
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from pymysql.charset import charset_by_name
from pymysqlreplication import event as events
from pymysqlreplication import row_event as row_events
from pymysqlreplication.constants import FIELD_TYPE, NONE_SOURCE

from indexfeed.clients.sql.logs.mysql_catalog import MysqlColumn
from indexfeed.clients.sql.logs.tracing import TableName
from indexfeed.clients.sql.logs.transaction import Transaction, Values
from indexfeed.clients.sql.logs.watched import Watched, WatchedTable

_KEPT_AS_READ = ("tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "date", "datetime", "varbinary")
_TEXTS = ("char", "varchar", "tinytext", "text", "mediumtext", "longtext")
_ENCODINGS = {"ucs2": "utf-16-be", "utf16": "utf-16-be", "utf16le": "utf-16-le", "utf32": "utf-32-be"}
_BYTES_OF_A_ROW = 50
_MOST_UNDECODED_BYTES = 64 * 2**20
_MOST_PREPARED = 1000
_GROUP_EVENTS = (events.GtidEvent, events.MariadbGtidEvent)
# Types that the library does not read, and that hold no change: of GTIDs, values for a statement, and heartbeats.
_HARMLESS_TYPES = (5, 13, 14, 27, 28, 29, 34, 35, 36, 37, 41, 42, 160, 161, 163, 164)
_TAGGED_OR_ANONYMOUS_GTID = (34, 42)
_PREAMBLE = re.compile(r"(?:\s+|/\*(?!!|M!).*?\*/|(?:#|--\s)[^\n]*|SET STATEMENT [^'\"]*? FOR )*+", re.DOTALL | re.I)
_NO_CHANGE = re.compile(
    r"(?:BEGIN|SAVEPOINT|RELEASE|ROLLBACK TO|XA START|ANALYZE|OPTIMIZE|FLUSH|GRANT|REVOKE|SET PASSWORD)\b|$", re.I
)
_DEFINITION = re.compile(r"(?:CREATE|ALTER|DROP|RENAME|TRUNCATE)\b", re.I)
_XA = re.compile(r"XA (END|COMMIT|ROLLBACK) (\S+)", re.I)


class EventReader:
    def __init__(self, on_definition: Callable[[], None]) -> None:
        """`on_definition` is called when the schema may have changed."""
        self.gtid: str | None = None
        """Of the transaction that is being read, on MySQL."""
        self._on_definition = on_definition
        self._current = Transaction()
        self._bytes = 0
        self._tables: dict[int, WatchedTable | None] = {}
        self._xid = ""
        self._prepared: dict[str, Transaction] = {}

    def feed(self, event: Any, watched: Watched, views: Collection[str]) -> Transaction | None:
        """Returns the transaction that this event commits."""
        if isinstance(event, row_events.TableMapEvent):
            self._tables[event.table_id] = _prepared_table(event, watched)
        elif isinstance(event, row_events.RowsEvent):
            if table := self._tables.get(event.table_id):
                self._add_rows(event, table)
        elif isinstance(event, events.XidEvent | events.HeartbeatLogEvent):  # a log is idle only between transactions
            return self._end()
        elif isinstance(event, events.XAPrepareEvent):
            if event.one_phase:
                return self._end()
            self._prepare()
        elif isinstance(event, events.QueryEvent):
            return self._statement(_PREAMBLE.sub("", event.query, count=1), watched, views)
        elif isinstance(event, _GROUP_EVENTS) or event.event_type in _TAGGED_OR_ANONYMOUS_GTID:
            self.gtid = event.gtid if isinstance(event, events.GtidEvent) else None
        elif isinstance(event, events.ExecuteLoadQueryEvent):
            self._current.untraced = "LOAD DATA was logged as a statement"
        elif isinstance(event, events.NotImplementedEvent) and event.event_type not in _HARMLESS_TYPES:
            # Such as a compressed transaction, which also holds its own commit.
            self._current.untraced = f"the log holds a compressed or unknown event (type {event.event_type})"
            self._on_definition()
            return self._end()
        return None

    def _statement(self, text: str, watched: Watched, views: Collection[str]) -> Transaction | None:
        if _NO_CHANGE.match(text):
            return None
        if xa := _XA.match(text):
            return self._distributed(xa[1].upper(), xa[2].lower())
        if text.upper() in ("COMMIT", "ROLLBACK"):  # a rollback is logged if some table could not take part in it
            return self._end()
        if not _DEFINITION.match(text):  # it may fire triggers, or write through a view, so its tables are unknown
            self._current.untraced = "a change was logged as a statement, and not as rows (binlog_format)"
            return None
        names = [*(name.name for name in watched.tables), *views]
        is_named = any(re.search(rf"(?<![\w$]){re.escape(name)}(?![\w$])", text, re.I) for name in names)
        if is_named or watched.everything or re.match(r"DROP (DATABASE|SCHEMA)", text, re.I):
            self._on_definition()
            self._current.untraced = "a table was truncated, or its definition has changed"
        return self._end()

    def _distributed(self, verb: str, xid: str) -> Transaction | None:
        """An XA transaction is logged when it is prepared, and seen only after a later commit."""
        if verb == "END":
            self._xid = xid
            return None
        prepared = self._prepared.pop(xid, None)
        if verb == "ROLLBACK":
            return None
        if prepared:
            self._current = prepared
        elif self._xid != xid:
            self._current.untraced = "a transaction was committed that had been prepared earlier"
        return self._end()

    def _prepare(self) -> None:
        if len(self._prepared) < _MOST_PREPARED:
            self._prepared[self._xid] = self._current
        self._xid = ""
        self._end()

    def _add_rows(self, event: Any, table: WatchedTable) -> None:
        transaction = self._current
        if table.traces is None:
            transaction.add(table, None, None)
            return
        transaction.rows += max(1, event.event_size // _BYTES_OF_A_ROW // max(1, len(table.columns)))
        self._bytes += event.event_size
        if self._bytes > _MOST_UNDECODED_BYTES:
            transaction.untraced = f"one transaction has changed very many rows of {table.label}"
            if not isinstance(event, row_events.DeleteRowsEvent):  # which a pass would hold
                return
            _decode(event, table, transaction)
        else:
            event.table_map = {event.table_id: event.table_map[event.table_id]}  # the library's own will change
            transaction.undecoded.append(partial(_decode, event, table, transaction))

    def _end(self) -> Transaction | None:
        ended, self._current, self._bytes = self._current, Transaction(), 0
        self._tables.clear()
        ended.committed = time.monotonic()
        return None if ended.is_empty else ended


def _prepared_table(event: Any, watched: Watched) -> WatchedTable | None:
    """By default the log lacks the columns' names and signs, so the library is told them."""
    table = watched.table(TableName(event.schema, event.table))
    if table is None or table.traces is None:
        return table
    # The log may have further, hidden columns at the end.
    if len(event.columns) < len(table.columns) or any("COMPRESSED" in one.full_type for one in table.columns.values()):
        return WatchedTable(table.label, None)
    for column, (name, described) in zip(event.columns, table.columns.items(), strict=False):
        column.name, column.unsigned = name, "unsigned" in described.full_type
    for column in event.columns:
        column.character_set_name = "binary"  # then it decodes no text
        if column.type == FIELD_TYPE.JSON:
            column.type = FIELD_TYPE.BLOB
    return table


def _decode(event: Any, table: WatchedTable, transaction: Transaction) -> None:
    keys = {name: table.columns[name] for name in table.key_columns()}
    try:
        if isinstance(event, row_events.PartialUpdateRowsEvent):
            raise ValueError("it holds parts of JSON values (binlog_row_value_options)")
        for row in event.rows:
            if isinstance(event, row_events.UpdateRowsEvent):
                transaction.add(table, _keys(row, "before_", keys), _keys(row, "after_", keys))
            elif isinstance(event, row_events.WriteRowsEvent):
                transaction.add(table, None, _keys(row, "", keys))
            else:
                transaction.add(table, _keys(row, "", keys), None)
    except Exception as error:  # the library's errors have no class of their own
        transaction.untraced = f"a changed row of {table.label} cannot be read from the log: {type(error).__name__}"


def _keys(row: dict[str, Any], image: str, columns: dict[str, MysqlColumn]) -> Values:
    """Raises ValueError for a key that may not be as a query would give it."""
    values, lacking = row[f"{image}values"], row[f"{image}none_sources"]
    keys = {}
    for name, column in columns.items():
        if values[name] is not None:
            keys[name] = _key(values[name], column)
        elif lacking.get(name) == NONE_SOURCE.NULL and column.type not in ("enum", "set"):
            keys[name] = None
        elif lacking.get(name) != NONE_SOURCE.COLS_BITMAP:
            raise ValueError(name)
    return keys


def _key(value: Any, column: MysqlColumn) -> object:
    if column.type in _KEPT_AS_READ:
        return value
    if column.type == "binary":
        return value.ljust(column.length, b"\0")
    if column.type in _TEXTS and column.charset:
        return value.decode(_ENCODINGS.get(column.charset) or charset_by_name(column.charset).encoding)
    raise ValueError(column.type)
