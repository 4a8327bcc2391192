"""Reading rows from PostgreSQL."""

from typing import Any

import psycopg
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader
from psycopg.pq import Format
from psycopg.types import TypeInfo
from psycopg.types.string import TextLoader
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.engine import URL

from indexfeed.clients.sql_rows import BadQuery, Column, Row, Rows, Unreadable
from indexfeed.clients.sql_url import driver_message, place_of
from indexfeed.model.errors import SourceError

_SETUP = "SET DateStyle = ISO; SET IntervalStyle = postgres; SET cursor_tuple_fraction = 1"
_ARRAYS = "SELECT typname, typelem, oid, typdelim FROM pg_type WHERE typcategory = 'A' AND oid = ANY(%s)"
# Python's forms of these would round a number in JSON, turn a month into 30 days, and refuse 24:00.
_KEPT_AS_TEXT = ("json", "jsonb", "interval", "time", "timetz")
_TEXT = ("text", "varchar", "bpchar", "name", '"char"', 0)


class _AnyBytesLoader(Loader):
    def load(self, data: Buffer) -> str:
        return bytes(data).decode(errors="surrogateescape")


def connect(url: URL) -> psycopg.Connection[Row]:
    _, arguments = PGDialect_psycopg().create_connect_args(url)  # type: ignore[no-untyped-call]
    try:
        connection: psycopg.Connection[Row] = psycopg.connect(**arguments, prepare_threshold=None)
    except psycopg.Error as error:
        raise SourceError(f"cannot connect to {place_of(url)}: {driver_message(error)}") from None
    connection.read_only = True
    return connection


def run(connection: psycopg.Connection[Row], query: str) -> Rows:
    try:
        connection.execute(_SETUP)
        if connection.info.parameter_status("server_encoding") == "SQL_ASCII":
            # Such a database checks nothing on the way in, and converting would end the scan at the first bad byte.
            for type in _TEXT:
                connection.adapters.register_loader(type, _AnyBytesLoader)
        else:
            connection.execute("SET client_encoding = UTF8")
        for type in _KEPT_AS_TEXT:
            connection.adapters.register_loader(type, connection.adapters.get_loader(0, Format.TEXT) or TextLoader)
        # Binary selects the extended protocol, which refuses a second statement such as "; COMMIT; DELETE ...".
        connection.execute(f"DECLARE indexfeed NO SCROLL CURSOR FOR {query}".encode(), binary=True)
        description = connection.execute("FETCH 0 FROM indexfeed").description or []
        _read_unknown_arrays_as_lists(connection, [column.type_code for column in description])
    except (psycopg.ProgrammingError, psycopg.NotSupportedError) as error:
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            raise SourceError(f"the query failed: {driver_message(error)}") from None
        raise BadQuery(f"the database refuses it as a SELECT: {driver_message(error)}") from None
    except psycopg.Error as error:
        raise SourceError(f"the query failed: {driver_message(error)}") from None

    def fetch(count: int) -> list[Row]:
        try:
            with connection.cursor() as cursor:
                return _load(cursor.execute(b"FETCH %d FROM indexfeed" % count))
        except psycopg.Error as error:
            raise SourceError(f"the query broke off: {driver_message(error)}") from None

    return Rows([Column(column.name, str(column.type_code)) for column in description], fetch, {})


def _read_unknown_arrays_as_lists(connection: psycopg.Connection[Row], oids: list[int]) -> None:
    """An array of an enum or citext would arrive as the text `{a,b}`, and as a deny it would match nobody."""
    if unknown := [oid for oid in oids if not connection.adapters.get_loader(oid, Format.TEXT)]:
        for name, element, oid, delimiter in connection.execute(_ARRAYS, [unknown]).fetchall():
            TypeInfo(name, element, oid, delimiter=delimiter).register(connection)


def _load(cursor: psycopg.Cursor[Row]) -> list[Row]:
    try:
        return cursor.fetchall()
    except (psycopg.DataError, ValueError, OverflowError):
        # The batch is still here, so read it again with loaders that give up on one value only.
        for oid in {column.type_code for column in cursor.description or []}:
            if strict := cursor.adapters.get_loader(oid, Format.TEXT):
                cursor.adapters.register_loader(oid, _forgiving(strict))
        cursor.scroll(0, mode="absolute")
        return cursor.fetchall()


def _forgiving(strict: type[psycopg.abc.Loader]) -> type[Loader]:
    class Forgiving(Loader):
        def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
            super().__init__(oid, context)
            self._strict = strict(oid, context)

        def load(self, data: Buffer) -> Any:
            try:
                return self._strict.load(data)
            except (psycopg.DataError, ValueError, OverflowError):
                return Unreadable(bytes(data).decode(errors="replace"))

    return Forgiving
