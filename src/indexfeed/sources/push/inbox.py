"""Stores everything that was pushed to a source. This is the content's only copy, so it is kept out of the ledger."""

import secrets
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from indexfeed.clients.private_folder import make_private_file
from indexfeed.model.errors import SourceError

FORMAT = 1
_PAGE = 1000
_DELETES_KEPT_SECONDS = 90 * 86400
# A replaced row gets a new sequence number, so those give the order of the feed. A delete is a row without a version.
_TABLES = (
    "CREATE TABLE item (sequence INTEGER PRIMARY KEY AUTOINCREMENT, stamp TEXT NOT NULL, moment INTEGER NOT NULL,"
    " id TEXT NOT NULL UNIQUE, version TEXT, acl TEXT, packed BLOB, data BLOB)",
    "CREATE INDEX deletes ON item (moment) WHERE version IS NULL",
    "CREATE TABLE push (last INTEGER PRIMARY KEY, stamp TEXT NOT NULL, moment INTEGER NOT NULL)",
    "CREATE INDEX pushes ON push (moment)",
    f"PRAGMA user_version = {FORMAT}",
)
_LISTED = "SELECT id, version, acl FROM item"


class Item(NamedTuple):
    id: str
    version: str | None = None
    """None for a delete."""
    acl: str | None = None
    """JSON: the allowed and the denied, as they were written."""
    packed: bytes | None = None
    data: bytes | None = None


class Inbox:
    """A position is `SEQUENCE:STAMP`. The random stamp shows whether the file was restored or replaced."""

    def __init__(self, state_folder: Path, source: str) -> None:
        self.path = state_folder / "pushed" / f"{source}.sqlite"

    def put(self, items: Sequence[Item]) -> str:
        """All or nothing, and durable when it returns. Returns the position after the items."""
        stamp, now = secrets.token_hex(8), int(time.time())
        with self.connect(create=True) as database:
            assert database
            database.executemany(
                "REPLACE INTO item (stamp, moment, id, version, acl, packed, data) VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(stamp, now, *item) for item in items],
            )
            [(last,)] = database.execute("SELECT max(sequence) FROM item")
            ensure_identity(database)
            database.execute("INSERT INTO push VALUES (?, ?, ?)", (last, stamp, now))
            database.execute("DELETE FROM item WHERE version IS NULL AND moment < ?", (now - _DELETES_KEPT_SECONDS,))
            database.execute("DELETE FROM push WHERE moment < ?", (now - _DELETES_KEPT_SECONDS,))
            database.execute("COMMIT")
        return f"{last}:{stamp}"

    def erase(self, ids: Sequence[str], compact: bool = False) -> None:
        """Removes these items without a record. With `compact`, the file is rewritten, so no earlier version stays."""
        if ids:
            with self.connect(create=True) as database:
                assert database
                database.executemany("DELETE FROM item WHERE id = ?", zip(ids))
                database.execute("COMMIT")
        if compact:
            self._read("VACUUM")

    def identity(self) -> str | None:
        """It stays with the file when that is renamed. None before the first push, or if the file is damaged."""
        with suppress(SourceError):
            for (number,) in self._read("PRAGMA application_id"):
                return f"inbox {number}" if number else None
        return None

    def position(self) -> str:
        rows = self._read("SELECT last || ':' || stamp FROM push ORDER BY last DESC LIMIT 1")
        return str(rows[0][0]) if rows else ""

    def sequence_at(self, position: str | None) -> int:
        """0 for a position that this file has never had, or has forgotten."""
        number, _, stamp = (position or "").partition(":")
        known = stamp and self._read("SELECT stamp FROM push WHERE last >= ? ORDER BY last LIMIT 1", int(number))
        return int(number) if known == [(stamp,)] else 0

    def listing(self) -> Iterator[list[Item]]:
        """All items, without their content. They come by id, so one that is pushed again meanwhile comes only once."""
        after = ""
        while page := [Item(*row) for row in self._read(f"{_LISTED} WHERE id > ? ORDER BY id LIMIT ?", after, _PAGE)]:
            yield page
            after = page[-1].id

    def since(self, position: str | None) -> Iterator[tuple[list[Item], str]]:
        """The items pushed after `position`, oldest first, each page with the position after it."""
        after = self.sequence_at(position)
        query = "SELECT sequence, stamp, id, version, acl FROM item WHERE sequence > ? ORDER BY sequence LIMIT ?"
        while rows := self._read(query, after, _PAGE):
            after = rows[-1][0]
            yield [Item(*row[2:]) for row in rows], f"{after}:{rows[-1][1]}"

    def get(self, ids: Sequence[str], content: bool) -> Iterator[Item]:
        query = "SELECT id, version, acl, packed, data FROM item" if content else _LISTED
        with self.connect() as database:
            if database is None:
                return
            for id in ids:
                rows = database.execute(f"{query} WHERE id = ?", (id,)).fetchall()
                yield from (Item(*row) for row in rows)

    def _read(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        with self.connect() as database:
            return database.execute(query, values).fetchall() if database else []

    @contextmanager
    def connect(self, create: bool = False) -> Iterator[sqlite3.Connection | None]:
        """With `create`, begins a write transaction. Without it, yields None if nothing was ever pushed."""
        if not (create or self.path.exists()):
            yield None
            return
        try:
            make_private_file(self.path)
            with closing(sqlite3.connect(self.path, timeout=120, isolation_level=None)) as database:
                if create:
                    database.execute("PRAGMA synchronous = EXTRA")
                    database.execute("PRAGMA secure_delete = ON")
                    database.execute("BEGIN IMMEDIATE")
                [(found,)] = database.execute("PRAGMA user_version")
                if found > FORMAT:
                    raise SourceError(f"{self.path} was written by a newer indexfeed, and was left untouched")
                if create and not found:
                    for statement in _TABLES:
                        database.execute(statement)
                yield database if create or found else None
        except (sqlite3.Error, OSError) as error:
            raise SourceError(f"the pushed documents in {self.path} cannot be used: {error}") from None


def ensure_identity(database: sqlite3.Connection) -> None:
    """Gives an inbox that has none the random number which it shares with its copies."""
    if database.execute("PRAGMA application_id").fetchone() == (0,):
        database.execute(f"PRAGMA application_id = {secrets.randbelow(2**31 - 1) + 1}")
