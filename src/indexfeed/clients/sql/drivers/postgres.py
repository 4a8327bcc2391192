"""PostgreSQL, through psycopg."""

import math
import os
import ssl
from pathlib import Path
from typing import Any

import psycopg
from psycopg.sql import Literal
from sqlalchemy import Engine, NullPool, create_engine
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.engine import URL

from indexfeed.clients.sql import row_security
from indexfeed.clients.sql.drivers import postgres_encoding, postgres_pooler, postgres_types
from indexfeed.clients.sql.drivers.postgres_rows import CursorRows, load
from indexfeed.clients.sql.hosts import is_this_machine
from indexfeed.clients.sql.messages import driver_message, place_of
from indexfeed.clients.sql.session import BadQuery, Column, Row, Rows, Session, Sql, failure, quote, render
from indexfeed.clients.sql.urls.postgres import split_search_path
from indexfeed.model.errors import SourceError

# LOCAL, since behind a pooler such as PgBouncer each transaction may get another connection.
_BEGIN = (
    "BEGIN READ ONLY; SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres;"
    " SET LOCAL extra_float_digits = 3; SET LOCAL cursor_tuple_fraction = 1"
)
_WRONG_TEXT = ("42", "0A", "3F")
_NOT_PERMITTED = "42501"


class PostgresSession(Session):
    max_parameters = 32_767

    @classmethod
    def complete(cls, url: URL) -> URL:
        defaults = {"connect_timeout": "30", "application_name": "indexfeed", **_tls(url)}
        return url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})

    @classmethod
    def engine(cls, url: URL) -> Engine:
        # A prepared plan made while a table was empty would scan all of it for every batch.
        arguments = {"prepare_threshold": None, "client_encoding": "utf8"}
        return create_engine(url, poolclass=NullPool, connect_args=arguments)

    @classmethod
    def is_shared(cls, url: URL, connection: Any) -> bool:
        try:
            return postgres_pooler.is_shared(connection, lambda: connect(url))
        except psycopg.Error as error:
            raise SourceError(driver_message(error)) from None

    def __init__(self, url: URL, timeout: float) -> None:
        # PgBouncer refuses or drops the options of a connection, so each transaction sets its schema itself.
        options, search_path = split_search_path(str(url.query.get("options", "")))
        self._begin = _BEGIN
        self._euc: postgres_encoding.Decode | None = None
        try:
            self._connection = connect(url, options=options or None)
            self._encoding = self._connection.info.parameter_status("server_encoding") or "UTF8"
            self._choose_decoding()
        except psycopg.Error as error:
            raise SourceError(f"cannot connect to {place_of(url)}: {driver_message(error)}") from None
        self._rows = CursorRows(self._connection)
        if search_path:
            self._begin += f"; SELECT set_config('search_path', {Literal(search_path).as_string()}, true)"
        if timeout:
            self._begin += f"; SET LOCAL statement_timeout = {min(math.ceil(timeout * 1000), 2**31 - 1)}"
        if self._connection.info.parameter_status("TimeZone") == "Etc/UTC":
            # The same zone. Under this name psycopg gives datetime.UTC, whose times are several times quicker to use.
            self._begin += "; SET LOCAL TimeZone = 'UTC'"
        self._examined: set[int] = set()
        self._json_types = set(postgres_types.JSON)
        postgres_types.register_known(self._connection.adapters)

    def run(self, sql: Sql, streamed: bool) -> Rows:
        text, values = render(sql, "${}")
        connection = self._connection
        rows = self._rows = CursorRows(connection)
        needs_decoding = self._encoding not in ("UTF8", "SQL_ASCII")
        streamed = streamed or needs_decoding
        try:
            connection.execute(f"{self._begin}; {row_security.set_row_security(self.accepts_row_security)}".encode())
            if streamed:
                # Binary selects the extended protocol, which refuses a second statement.
                connection.execute(f"DECLARE indexfeed NO SCROLL CURSOR FOR {text}".encode(), values, binary=True)
                cursor = connection.execute("FETCH 0 FROM indexfeed")
            else:  # only outside a cursor does the server use parallel workers
                cursor = connection.execute(text.encode(), values)
            described = _names_and_types(cursor)
            types = {type for _, type in described}
            self._json_types |= postgres_types.register_own(connection, cursor, types - self._examined)
            self._examined |= types
            if needs_decoding:
                rows = self._rows = self._unconverted_rows()
        except (psycopg.Error, UnicodeError) as error:
            state = getattr(error, "sqlstate", None) or ""
            if state.startswith(_WRONG_TEXT) and state != _NOT_PERMITTED:
                raise BadQuery(f"the database refuses it as a SELECT: {driver_message(error)}") from None
            raise _failure("the query failed", error) from None

        def fetch(count: int) -> list[Row]:
            try:
                return rows.fetch(count) if streamed else load(cursor, count)
            except psycopg.Error as error:
                raise _failure("the query broke off", error) from None

        columns = [Column(name, str(type), quote(name), is_json=type in self._json_types) for name, type in described]
        return Rows(columns, fetch)

    def reset(self) -> bool:
        if not self._rows.settle():
            return False
        self._rows = CursorRows(self._connection)
        return self._answers(b"ROLLBACK")

    def is_alive(self) -> bool:
        return self._answers(b"SELECT 1")

    def close(self) -> None:
        self._rows.when_idle(self._connection.close)

    def _answers(self, statement: bytes) -> bool:
        try:
            self._connection.execute(statement)
        except psycopg.Error:
            return False
        return True

    def _choose_decoding(self) -> None:
        connection, encoding = self._connection, self._encoding
        if encoding == "SQL_ASCII":
            # Such a database checks nothing on the way in, and converting would end the scan at the first bad byte.
            self._begin += "; SET LOCAL client_encoding = SQL_ASCII"
            postgres_types.decode_text(connection.adapters, _any_bytes, "surrogateescape")
        else:
            self._begin += "; SET LOCAL client_encoding = UTF8"
        if postgres_encoding.is_euc(encoding):
            self._euc = postgres_encoding.euc_decoder(connection, encoding)

    def _unconverted_rows(self) -> CursorRows:
        """The query and its values have gone to the server in UTF-8. Its rows come back as they are stored."""
        connection = self._connection
        if self._euc:
            connection.execute(b"SET LOCAL client_encoding = SQL_ASCII")
            return CursorRows(connection, self._euc, driver_decodes=False)
        connection.execute(f"SET LOCAL client_encoding = {quote(self._encoding)}".encode())
        return CursorRows(connection, postgres_encoding.single_byte_decoder(connection))


def connect(url: URL, **overrides: Any) -> psycopg.Connection[Row]:
    _, arguments = PGDialect_psycopg().create_connect_args(url)  # type: ignore[no-untyped-call]
    arguments = {**arguments, "client_encoding": "utf8", **overrides}
    return psycopg.connect(**arguments, autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor)


def _any_bytes(data: bytes, errors: str) -> str:
    return data.decode(errors=errors)


def _failure(what: str, error: Exception) -> SourceError:
    if isinstance(error, psycopg.Error) and error.diag.source_function == row_security.ROUTINE:
        return row_security.RowsHidden(driver_message(error))
    return failure(f"{what}: {driver_message(error)}", getattr(error, "sqlstate", None))


def _tls(url: URL) -> dict[str, str]:
    """By default libpq accepts any certificate, or none. For a remote host, verify unless the user chose a mode."""
    named = url.normalized_query.get("host") or [url.host or os.environ.get("PGHOST", "")]
    hosts = [host for group in named for host in group.split(",")]
    if "sslmode" in url.query or "PGSSLMODE" in os.environ or all(map(is_this_machine, hosts)):
        return {}
    if "PGSSLROOTCERT" in os.environ or Path("~/.postgresql/root.crt").expanduser().exists():
        return {"sslmode": "verify-full"}
    return {"sslmode": "verify-full", "sslrootcert": ssl.get_default_verify_paths().cafile or "system"}


def _names_and_types(cursor: psycopg.Cursor[Row]) -> list[tuple[str, int]]:
    """The driver's own description refuses a name that is not ASCII, if the database is in SQL_ASCII."""
    result = cursor.pgresult
    if result is None:
        return []
    return [((result.fname(at) or b"").decode(errors="replace"), result.ftype(at)) for at in range(result.nfields)]
