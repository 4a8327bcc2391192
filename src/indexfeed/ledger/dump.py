"""The whole ledger, copied into a SQLite file and put back. Neither migrates it.

Every migration after the first only adds columns that may be empty, and can be repeated. So today's tables can hold a
ledger of any earlier format, and the version that wrote it can use them.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, cast

from sqlalchemy import Column, Connection, MetaData, String, Table, delete, func, insert, inspect, select, update
from sqlalchemy.engine import URL

from indexfeed.clients.private_folder import make_private_file
from indexfeed.ledger.columns import short
from indexfeed.ledger.db import tables
from indexfeed.ledger.db.database import PAGE, Database, chunks, insert_rows
from indexfeed.ledger.db.migrate import HEAD, VERSION_TABLE, migrate, migration_lock, stored_version
from indexfeed.model.errors import LedgerError

_versions = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))
_PLACEHOLDERS: dict[Table, dict[str, Any]] = {
    tables.sources: {"name": "", "state": ""},
    tables.runs: {"started": 0, "sources": ""},
}
"""A valid row for each table whose numbers the server hands out."""


class Dump:
    def __init__(self, database: Database) -> None:
        self._database = database

    def format(self) -> str | None:
        """None if there is no ledger yet."""
        return stored_version(self._database)

    def save(self, path: Path) -> str | None:
        """Writes one snapshot into a new file, and returns `format`. With no ledger yet, it is an empty one."""
        with migration_lock(self._database):
            version = self.format()
            self._save(path, version)
        return version

    def _save(self, path: Path, version: str | None) -> None:
        make_private_file(path)
        if version and self._database.is_sqlite:
            with self._database.read() as connection:
                connection.exec_driver_sql("VACUUM INTO ?", (str(path),))  # it leaves out what was deleted
            return
        with open_file(path) as copy, copy.write() as written:
            tables.metadata.create_all(written)
            _versions.create(written)
            written.execute(insert(_versions).values(version_num=version or HEAD))
            if version:
                with self._database.snapshot() as original:
                    _copy_rows(original, written, is_portable=False)

    def load(self, path: Path) -> None:
        """Replaces the whole ledger with a saved one, in one transaction. The caller holds all its locks.

        What was forgotten stays so. Those rows are added to the saved ledger at the last moment, as they need no lock.
        """
        with open_file(path) as saved:
            if self.format():
                for page in self._database.stream(select(tables.marks).where(tables.marks.c.owner == "forgotten")):
                    saved.upsert(tables.marks, [dict(zip(tables.marks.c.keys(), row, strict=True)) for row in page])
            if self._database.is_sqlite:
                self._load_pages(saved)
            else:
                self._load_rows(saved)

    def _load_pages(self, saved: Database) -> None:
        """Through SQLite and not by replacing the file, so that other processes' connections see the change."""
        with saved.read() as original, self._database.read() as connection:
            source, target = (cast(sqlite3.Connection, c.connection.dbapi_connection) for c in (original, connection))
            try:
                source.backup(target)
            except sqlite3.Error as error:
                raise LedgerError(f"cannot write the ledger at {self._database.url.database}: {error}") from None

    def _load_rows(self, saved: Database) -> None:
        version = stored_version(saved)
        if self.format() != HEAD:
            migrate(self._database)
        with saved.read() as original, self._database.write() as connection:
            for table in tables.metadata.sorted_tables:
                connection.execute(delete(table))
                if table in _PLACEHOLDERS:
                    _use_up_numbers(connection, table, original.scalar(select(func.max(table.c.number))) or 0)
            _copy_rows(original, connection, self._database.is_portable)
            connection.execute(update(_versions).values(version_num=version))


@contextmanager
def open_file(path: Path) -> Iterator[Database]:
    with closing(Database(URL.create("sqlite", database=str(path)))) as database:
        yield database


def _copy_rows(original: Connection, copy: Connection, is_portable: bool) -> None:
    """`is_portable` is said of the copy."""
    for table in tables.metadata.sorted_tables:
        stored = {column["name"].lower() for column in inspect(original).get_columns(table.name)}
        query = select(*(column for column in table.columns if column.name in stored))
        for page in original.execute(query, execution_options={"yield_per": PAGE}).mappings().partitions(PAGE):
            rows: list[dict[str, Any]] = list(map(dict, page))
            if table is tables.items:
                for row in rows:
                    row["short_scope"] = short(row["scope"]) if is_portable else None
            insert_rows(copy, table, rows)


def _use_up_numbers(connection: Connection, table: Table, last: int) -> None:
    """Has the server number the next row of an empty table after `last`. No statement does that on every server."""
    missing = 1
    while last and missing > 0:
        for numbers in chunks(range(missing), PAGE):
            row = _PLACEHOLDERS[table]
            connection.execute(insert(table), [row | {"name": str(one)} if "name" in row else row for one in numbers])
            missing = last - connection.execute(select(func.max(table.c.number))).scalar_one()
            connection.execute(delete(table))
