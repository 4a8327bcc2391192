"""Asks MySQL or MariaDB which tables are behind some queries, and whether the binary log will show their changes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import pymysql

from indexfeed.clients.sql.logs.tracing import Query, TableName, Trace, query_of, table_named
from indexfeed.clients.sql.logs.watched import Cascade, Wanted, Watched, as_spelt, parse_all, traces_of
from indexfeed.clients.sql.session import Row, quote
from indexfeed.model.contracts.context import Secrets

_NOT_PERMITTED = (1044, 1142, 1143, 1227, 1345)
_NO_SUCH_TABLE = (1049, 1146)
_SYNTAX_ERROR = 1064
_SYSTEM_SCHEMAS = ("mysql", "information_schema", "performance_schema", "sys")
_LOCAL_ENGINES = ("innodb", "myisam", "aria", "memory", "rocksdb", "archive", "csv", "ndbcluster")
_NAME = r"`(?:[^`]|``)+`"
_NAMES = rf"\(((?:{_NAME},? ?)+)\)"
_FOREIGN_KEY = re.compile(rf"FOREIGN KEY {_NAMES} REFERENCES ((?:{_NAME}\.)?{_NAME}) {_NAMES}(.*)")
_ACTION = "ON {} (?:CASCADE|SET NULL|SET DEFAULT)"


class MysqlColumn(NamedTuple):
    type: str
    full_type: str
    charset: str | None
    length: int | None


class _Table(NamedTuple):
    name: TableName
    is_view: bool
    engine: str
    columns: dict[str, MysqlColumn]


class _ForeignKey(NamedTuple):
    child: TableName
    columns: tuple[str, ...]
    parent: TableName
    referred: tuple[str, ...]
    on_delete: bool
    on_update: bool


def run(connection: Any, statement: str, *values: object) -> list[Row]:
    with connection.cursor() as cursor:
        cursor.execute(statement, values or None)
        return [tuple(one.decode() if isinstance(one, bytes) else one for one in row) for row in cursor.fetchall()]


def log_status(connection: Any) -> Row | None:
    """The log's file and position, and the databases that it takes and leaves out."""
    try:
        rows = run(connection, "SHOW BINARY LOG STATUS")
    except pymysql.ProgrammingError as error:
        if error.args[0] != _SYNTAX_ERROR:
            raise
        rows = run(connection, "SHOW MASTER STATUS")
    return rows[0] if rows else None


def grant(connection: Any) -> str:
    user, _, host = run(connection, "SELECT CURRENT_USER()")[0][0].rpartition("@")
    return f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {connection.escape(user)}@{connection.escape(host)};"


class MysqlCatalog:
    """Use it for one call of `resolve`."""

    def __init__(self, connection: Any, wanted: Wanted, context: Secrets) -> None:
        self.views: set[str] = set()
        self._connection = connection
        self._wanted = wanted
        self._context = context
        self._watched = Watched()
        self._schema = run(connection, "SELECT DATABASE()")[0][0] or ""
        self._stated: dict[TableName, Trace] = {}
        self._table = cache(self._describe)

    def resolve(self) -> Watched:
        wanted, watched = self._wanted, self._watched
        queries = parse_all(wanted, "mysql", watched)
        for text in wanted.traces:
            self._take_stated_trace(text)

        def columns_of(name: TableName) -> list[str]:
            return list(table.columns) if (table := self._table(name)) else []

        required = {name for query in queries for name, must_exist in query.tables().items() if must_exist}
        for name, traces in traces_of(wanted, queries, columns_of):
            if name in required or self._table(name):
                self._reach(name, traces)
        for name in self._stated:
            self._reach(name, None)
        self._check_functions(queries)
        self._add_cascades()
        self._check_server()
        return watched

    def _describe(self, name: TableName) -> _Table | None:
        """None if it does not exist, or the account may not see it."""
        where, values = "WHERE table_schema = %s AND table_name = %s", (name.schema or self._schema, name.name)
        found = self._run(
            f"SELECT table_schema, table_name, table_type, engine FROM information_schema.tables {where}", *values
        )
        if not found:
            return None
        schema, table, kind, engine = next((row for row in found if row[:2] == values), found[0])
        rows = self._run(
            "SELECT column_name, data_type, column_type, character_set_name, character_octet_length "
            f"FROM information_schema.columns {where} ORDER BY ordinal_position",
            schema,
            table,
        )
        columns = {column: MysqlColumn(*rest) for column, *rest in rows}
        return _Table(TableName(schema, table), "VIEW" in kind, (engine or "").lower(), columns)

    def _take_stated_trace(self, text: str) -> None:
        key, name = f"trace.{text}", table_named(text, "mysql")
        table = name and self._table(name)
        if not table or table.is_view:
            raise self._context.error(key, "the database has no such table; for a view, name the tables behind it")
        trace = as_spelt(self._wanted.traces[text], list(table.columns), lambda why: self._context.error(key, why))
        self._stated[table.name] = trace

    def _reach(self, name: TableName, traces: list[Trace] | None) -> None:
        watched, table = self._watched, self._table(name)
        if table is None:
            watched.everything = f"this account cannot see the table {name.name}"
        elif table.name.schema.lower() in _SYSTEM_SCHEMAS:
            watched.unwatched = f"{table.name.name} is a system table, whose changes are not in the log"
        elif table.is_view:
            self._reach_through(table.name)
        else:
            if table.engine not in _LOCAL_ENGINES:
                watched.unwatched = f"the rows of {table.name.name} ({table.engine}) are kept elsewhere"
            if table.name in self._stated:
                traces = [self._stated[table.name], *(traces or ())]
            watched.watch(table.name, self._label(table.name), traces).columns = table.columns

    def _reach_through(self, view: TableName) -> None:
        watched = self._watched
        statement = "SELECT view_definition FROM information_schema.views WHERE table_schema = %s AND table_name = %s"
        text = next((text for (text,) in self._run(statement, *view)), "") or ""
        if (view, text) in watched.definitions:
            return
        watched.definitions.append((view, text))
        self.views.add(view.name)
        query = query_of(text, "mysql")
        if not query.is_understood:
            watched.everything = f"the tables behind the view {view.name} are not known; SHOW VIEW would show them"
        if query.unlogged_input:
            watched.unwatched = f"{view.name} depends on {query.unlogged_input}, which no log shows"
        for name, must_exist in query.tables().items():
            if must_exist:
                self._reach(TableName(name.schema or view.schema, name.name), None)
        self._check_functions([query])

    def _check_functions(self, queries: Sequence[Query]) -> None:
        if names := sorted({name for query in queries for name in query.calls}):
            statement = (
                "SELECT routine_name FROM information_schema.routines WHERE routine_type = 'FUNCTION' "
                "AND routine_schema <> 'sys' AND sql_data_access <> 'NO SQL' AND LOWER(routine_name) IN %s"
            )
            for (name,) in self._run(statement, names):
                self._watched.everything = f"the function {name} may read any table (if it reads none, mark it NO SQL)"

    def _add_cascades(self) -> None:
        """InnoDB carries out a foreign key's action without logging the rows that it changes."""
        watched = self._watched
        children, keys = list(watched.tables), []
        for child in children:  # which grows by the parents
            for key in self._foreign_keys(child):
                if (parent := self._table(key.parent)) is None:
                    watched.everything = f"changes cascade from {key.parent.name}, which this account cannot see"
                    continue
                if parent.name not in children:
                    children.append(parent.name)
                    watched.watch(parent.name, self._label(parent.name), []).columns = parent.columns
                keys.append(key._replace(parent=parent.name))
        # A table's own cascades are noticed only in its logged rows, so a cascade into it can never be passed over.
        while needed := [key for key in keys if watched.tables[key.child].cascades or not self._is_traced_alike(key)]:
            for key in needed:
                cascade = Cascade(self._label(key.child), key.referred, key.on_delete, key.on_update)
                watched.tables[key.parent].cascades.append(cascade)
                keys.remove(key)

    def _is_traced_alike(self, key: _ForeignKey) -> bool:
        """Whether the parent's own change already names every id that the cascade concerns."""
        child, parent = self._watched.tables[key.child], self._watched.tables[key.parent]
        if child is parent or child.traces is None:
            return False
        by_own = dict(zip(key.columns, key.referred, strict=True))
        of_parent = {(trace.columns, trace.through) for trace in parent.traces or ()}
        return all((tuple(map(by_own.get, trace.columns)), trace.through) in of_parent for trace in child.traces)

    def _foreign_keys(self, table: TableName) -> list[_ForeignKey]:
        """Those with an action. From the table's definition, since information_schema hides them from a mere reader."""
        try:
            definition = self._run(f"SHOW CREATE TABLE {'.'.join(quote(part, '`') for part in table)}")[0][1]
        except pymysql.Error as error:
            if error.args[0] not in _NOT_PERMITTED + _NO_SUCH_TABLE:
                raise
            # With rights to only some columns, their positions in the log are unknown too.
            self._watched.everything = f"this account may not read all of the table {table.name}"
            self._watched.tables[table].traces = None
            return []
        found = []
        for own, parent, referred, actions in _FOREIGN_KEY.findall(definition):
            *schema, name = _unquoted(parent)
            on_delete, on_update = (bool(re.search(_ACTION.format(one), actions)) for one in ("DELETE", "UPDATE"))
            if on_delete or on_update:
                parent_name = TableName(schema[0] if schema else table.schema, name)
                found.append(_ForeignKey(table, _unquoted(own), parent_name, _unquoted(referred), on_delete, on_update))
        return found

    def _check_server(self) -> None:
        watched = self._watched
        names = "'log_bin', 'binlog_format', 'log_slave_updates', 'log_replica_updates', 'read_only', 'gtid_mode'"
        settings: dict[str, str] = dict(self._run(f"SHOW GLOBAL VARIABLES WHERE variable_name IN ({names})"))
        if settings["log_bin"] != "ON":
            watched.missing.append(
                "log_bin = binlog /* in the server's configuration, with a server_id; then restart */"
            )
        status = None
        try:
            status = log_status(self._connection)
        except pymysql.Error as error:
            if error.args[0] not in _NOT_PERMITTED:
                raise
            watched.missing.append(grant(self._connection))
        watched.is_possible = not watched.missing
        if settings.get("binlog_format", "ROW") != "ROW":  # it still works: each such statement starts a pass
            watched.missing.append("SET GLOBAL binlog_format = 'ROW'; /* and the same in the server's configuration */")
        only, never = (set(filter(None, names.split(","))) for names in (status[2:4] if status else ("", "")))
        for schema in {name.schema for name in watched.tables}:
            if schema in never or (only and schema not in only):
                watched.unwatched = f"binlog_do_db or binlog_ignore_db keeps the database {schema} out of the log"
        passes_on = "ON" in (settings.get("log_slave_updates"), settings.get("log_replica_updates"))
        if not passes_on and (settings["read_only"] != "OFF" or self._is_replica()):
            watched.missing.append("log_slave_updates = ON /* in the server's configuration; then restart */")
            watched.unwatched = "the server is a replica that does not log what it replicates"
        if settings.get("gtid_mode", "ON") != "ON":
            watched.advice.append("with gtid_mode = ON, each changed row would be read once and not three times")

    def _is_replica(self) -> bool:
        with suppress(pymysql.ProgrammingError, pymysql.OperationalError):  # the account may not ask
            return bool(self._run("SHOW REPLICA STATUS"))
        return False

    def _label(self, name: TableName) -> str:
        return name.name if name.schema == self._schema else ".".join(name)

    def _run(self, statement: str, *values: object) -> list[Row]:
        return run(self._connection, statement, *values)


def _unquoted(names: str) -> tuple[str, ...]:
    return tuple(name[1:-1].replace("``", "`") for name in re.findall(_NAME, names))
