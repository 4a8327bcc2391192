"""A source's or directory's access to its database. Each error names the setting that caused it."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from sqlalchemy.engine import URL

from indexfeed.clients.sql.drivers import driver_for
from indexfeed.clients.sql.pool import ConnectionLost, shared_pool
from indexfeed.clients.sql.session import BadQuery, Column, Row, Rows, Sql
from indexfeed.clients.sql.settings import ConnectionSettings, QuerySettings
from indexfeed.clients.sql.statement import Statement
from indexfeed.clients.sql.url import parse_url
from indexfeed.clients.text_file import read_text
from indexfeed.model.contracts.context import Context
from indexfeed.model.settings.base import Settings

T = TypeVar("T")

_ATTEMPTS = 3
_FETCHED = 5000
_SQL_SERVER = ("jdbc:sqlserver:", "jdbc:microsoft:sqlserver:", "jdbc:jtds:sqlserver:")


class Database:
    """Thread-safe. It connects when first used."""

    def __init__(self, settings: QuerySettings, context: Context, needs_every_row: bool = False) -> None:
        """`needs_every_row` is for queries in which a missed row could lift a deny."""
        name, connection = settings.connection or ("", settings)
        self.url = url = _url(connection, f"connections.{name}." if name else "", context)
        self.backend = url.get_backend_name()
        self.is_sql_server = self.backend == "mssql" or str(url.query.get("url", "")).lower().startswith(_SQL_SERVER)
        self.max_parameters = driver_for(url).max_parameters
        self.max_size = connection.pool.max_size
        self._context = context
        self._accepts_row_security = settings.accept_row_security
        self._needs_every_row = needs_every_row
        self._leaving = ExitStack()
        self._pool = self._leaving.enter_context(
            shared_pool(url, connection.pool, connection.statement_timeout, connection.selects_per_second)
        )
        # This component's own threads wait for each other without limit. The pool's timeout is for waiting on other
        # components.
        self._turns = threading.Semaphore(self.max_size)

    def close(self) -> None:
        self._leaving.close()

    def statement(self, table: Settings, key: str, names: Collection[str] = ()) -> tuple[str, Statement]:
        """The key that gave the query, `key` or `key_file`, and the query. `key` is a path that ends in `table`."""
        name = key.rpartition(".")[2]
        text, file = getattr(table, name), getattr(table, f"{name}_file")
        key += "_file" if file else ""
        try:
            text = read_text(file, limit_mb=1) if file else text
            return key, Statement(text, self.backend, names)
        except ValueError as error:
            raise self._context.error(key, f"{file} {error}" if file else str(error)) from None

    @contextmanager
    def stream(self, key: str, sql: Sql) -> Iterator[Rows]:
        """Streams the rows. Use no other connection meanwhile, because the pool may have none left."""
        with self._again(lambda: self._opened(key, sql, streamed=True)) as stack:
            yield stack.rows

    def read(self, key: str, sql: Sql, take: Callable[[Rows], T], streamed: bool = True) -> T:
        """Returns the result of `take` for the rows.

        If the connection is lost, `take` is called again with all rows.
        """

        def once() -> T:
            with self._opened(key, sql, streamed) as stack:
                return take(stack.rows)

        return self._again(once)

    def all(self, key: str, sql: Sql) -> tuple[list[Column], list[Row]]:
        """For a result that is known to be small."""
        return self.read(key, sql, lambda rows: (rows.columns, list(each_row(rows))), streamed=False)

    def columns(self, key: str, sql: Sql) -> list[Column]:
        """The query's columns. No row is fetched."""
        return self.read(key, sql, lambda rows: rows.columns)

    def _opened(self, key: str, sql: Sql, streamed: bool) -> "_Open":
        with _Open() as stack:
            stack.enter_context(self._turns)
            try:
                session = stack.enter_context(self._pool.session(self._context.turn))
                session.accepts_row_security = self._accepts_row_security  # other components share the pool
                session.needs_every_row = self._needs_every_row
                stack.rows = session.run(sql, streamed)
            except BadQuery as error:
                pasted = any(isinstance(part, str) and "\xa0" in part for part in sql)
                hint = " (the query holds no-break spaces, as pasted text may)" if pasted else ""
                raise self._context.error(key, f"{error}{hint}") from None
            opened = stack.pop_all()
            opened.rows = stack.rows
            return opened

    def _again(self, attempt: Callable[[], T]) -> T:
        for _ in range(_ATTEMPTS - 1):
            try:
                return attempt()
            except ConnectionLost:
                continue
        return attempt()


class _Open(ExitStack):
    rows: Rows


def each_row(rows: Rows) -> Iterator[Row]:
    while batch := rows.fetch(_FETCHED):
        yield from batch


def find_column(columns: Sequence[Column], name: str, key: str, context: Context, of: str = "the query") -> int:
    """The position of the column that the setting `key` names, in any letter case."""
    names = [column.name for column in columns]
    found = [at for at, other in enumerate(names) if other.lower() == name.lower()]
    found = [at for at in found if names[at] == name] or found
    if not found:
        raise context.error(key, f'{of} has no column "{name}" (it has {", ".join(names)})')
    if len(found) > 1:
        raise context.error(key, f'{of} has several columns called "{name}"; rename all but one with AS')
    return found[0]


def _url(settings: ConnectionSettings, place: str, context: Context) -> URL:
    assert settings.url
    password = context.reveal(f"{place}password", settings.password) if settings.password else None
    text = context.reveal(f"{place}url", settings.url)
    try:
        return parse_url(text, context.folder, settings.username, password, settings.driver, settings.jars)
    except ValueError as error:
        raise context.error(f"{place}url", str(error)) from None
