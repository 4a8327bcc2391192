"""The ledger's one connection, shared by all threads."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from sqlalchemy import Connection, Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import URL
from sqlalchemy.exc import SQLAlchemyError

from indexfeed.clients.sql.drivers import driver_for
from indexfeed.clients.sql.messages import driver_message, place_of
from indexfeed.model.errors import LedgerError

T = TypeVar("T")


class Database:
    """It never reconnects: PostgreSQL's locks live on the connection, and a run that lost its lock must stop."""

    def __init__(self, url: URL) -> None:
        self.url = url
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._mutex = threading.RLock()
        try:
            self._connection = driver_for(url).engine(url).connect()
        except SQLAlchemyError as error:
            raise LedgerError(f"cannot open the ledger at {place_of(url)}: {driver_message(error)}") from None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._mutex:
            if self._connection.invalidated or self._connection.closed:
                raise LedgerError(f"the connection to the ledger at {place_of(self.url)} was lost")
            try:
                if self._connection.in_transaction():
                    yield self._connection
                else:
                    with self._connection.begin():
                        yield self._connection
            except SQLAlchemyError as error:
                cause = driver_message(error)
                if "not a database" in cause or "malformed" in cause:
                    cause += "; move it away, and the next sync makes a new one from the target and the sources"
                raise LedgerError(f"the ledger at {place_of(self.url)} failed: {cause}") from None

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One durable transaction. Inside another, it is part of that one."""
        with self._mutex:
            outermost = not self._connection.in_transaction()
            with self.read() as connection:
                if outermost and self.is_sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection

    def upsert(self, table: Table, rows: Sequence[dict[str, Any]]) -> None:
        """Insert `rows`, replacing those with the same key."""
        if rows:
            insert = sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)
            rest = {column.name: insert.excluded[column.name] for column in table.columns if not column.primary_key}
            with self.write() as connection:
                connection.execute(insert.on_conflict_do_update(index_elements=table.primary_key, set_=rest), rows)

    def close(self) -> None:
        with self._mutex:
            self._connection.close()


def chunks(values: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """`values` in pieces that fit any database's limit on parameters."""
    return (values[at : at + size] for at in range(0, len(values), size))
