"""Copies of an inbox: taking one beside pushes, and adding one to what has been pushed since."""

import secrets
import sqlite3
import time
from contextlib import closing

from indexfeed.clients.private_folder import make_private_file
from indexfeed.model.errors import SourceError
from indexfeed.sources.push.inbox import Inbox, ensure_identity

_COLUMNS = "id, version, acl, packed, data"
# Within one second, only the stamps can tell which of two pushes came later.
_LATER_IN_THE_COPY = """
    FROM copy.item AS theirs LEFT JOIN main.item AS ours USING (id)
    WHERE ours.id IS NULL OR (
        (ours.version IS NOT theirs.version OR ours.acl IS NOT theirs.acl)
        AND (theirs.moment > ours.moment OR (
            theirs.moment = ours.moment AND ours.stamp IN (SELECT stamp FROM copy.push)
            AND theirs.stamp NOT IN (SELECT stamp FROM main.push)
        ))
    )
"""


def save(inbox: Inbox, copy: Inbox) -> int:
    """Writes one snapshot into `copy`, which is new, and returns how many documents it has."""
    with inbox.connect(create=True) as database:
        assert database
        ensure_identity(database)
        database.execute("COMMIT")
        make_private_file(copy.path)
        database.execute("VACUUM INTO ?", (str(copy.path),))
    with copy.connect() as database:
        assert database
        return int(database.execute("SELECT count(version) FROM item").fetchone()[0])


def is_inbox(inbox: Inbox) -> bool:
    """False for some other file in the folder of inboxes."""
    try:
        return inbox.path.is_file() and bool(inbox.position())
    except SourceError:
        return False


def is_damaged(inbox: Inbox) -> bool:
    if not inbox.path.exists():
        return False
    try:
        with closing(sqlite3.connect(inbox.path, timeout=120)) as database:
            return database.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def merge(inbox: Inbox, copy: Inbox) -> int:
    """Adds `copy` in one transaction. For each id the later push stands, also if it is a delete.

    Returns how many ids are then otherwise than in the copy.
    """
    with inbox.connect(create=True) as database:
        assert database
        database.execute("ATTACH ? AS copy", (str(copy.path),))
        is_new = not _last(database, "main")
        if is_new:
            database.execute("INSERT INTO main.item SELECT * FROM copy.item")
            database.execute("INSERT INTO main.push SELECT * FROM copy.push")
        elif not _has_outlived(database):
            _add_later(database)
        _use_up_numbers(database)
        if is_new or not _identity(database, "main"):
            database.execute(f"PRAGMA main.application_id = {_identity(database, 'copy')}")
        [(differing,)] = database.execute(
            "SELECT count(*) FROM main.item AS ours LEFT JOIN copy.item AS theirs USING (id)"
            " WHERE ours.version IS NOT theirs.version OR ours.acl IS NOT theirs.acl"
        )
        database.execute("COMMIT")
    return int(differing)


def _use_up_numbers(database: sqlite3.Connection) -> None:
    """The items of the latest pushes may have been erased. Their sequence numbers must not be given out again."""
    [(used,)] = database.execute("SELECT coalesce(max(seq), 0) FROM main.sqlite_sequence WHERE name = 'item'")
    database.execute("DELETE FROM main.sqlite_sequence WHERE name = 'item'")
    database.execute("INSERT INTO main.sqlite_sequence VALUES ('item', ?)", (max(used, _last(database, "main")),))


def _has_outlived(database: sqlite3.Connection) -> bool:
    """Whether the inbox went on from the copy. Then an id that it lacks was deleted, longer ago than it remembers."""
    if _identity(database, "main") != _identity(database, "copy"):
        return False
    last = _last(database, "copy")
    [(oldest,)] = database.execute("SELECT min(last) FROM main.push")
    shared = database.execute("SELECT 1 FROM main.push JOIN copy.push USING (last, stamp) WHERE last = ?", (last,))
    return bool(shared.fetchall()) or oldest > last


def _add_later(database: sqlite3.Connection) -> None:
    """As one new push, so that the change feed tells of them."""
    stamp = secrets.token_hex(8)
    theirs = ", ".join(f"theirs.{column}" for column in _COLUMNS.split(", "))
    add = f"REPLACE INTO main.item (stamp, moment, {_COLUMNS}) SELECT ?, theirs.moment, {theirs} {_LATER_IN_THE_COPY}"
    if database.execute(add, (stamp,)).rowcount:
        database.execute("INSERT INTO main.push SELECT max(sequence), ?, ? FROM main.item", (stamp, int(time.time())))


def _last(database: sqlite3.Connection, schema: str) -> int:
    return int(database.execute(f"SELECT coalesce(max(last), 0) FROM {schema}.push").fetchone()[0])


def _identity(database: sqlite3.Connection, schema: str) -> int:
    """A random number that an inbox gets at its first push or backup, and shares with its copies."""
    return int(database.execute(f"PRAGMA {schema}.application_id").fetchone()[0])
