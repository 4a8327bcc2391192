"""Named locks that die with their process: a lock file beside a SQLite ledger, an advisory lock in PostgreSQL."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import func, select

from indexfeed.clients.private_folder import make_private_folder
from indexfeed.ledger.database import Database
from indexfeed.model.digest import digest
from indexfeed.model.errors import LedgerError


@contextmanager
def try_lock(database: Database, name: str, wait: float) -> Iterator[bool]:
    """Hold the lock for the block and give True, or give False if another process kept it for `wait` seconds."""
    with (_file_lock if database.is_sqlite else _advisory_lock)(database, digest(name)[:15], wait) as taken:
        yield taken


@contextmanager
def _file_lock(database: Database, key: str, wait: float) -> Iterator[bool]:
    folder = Path(f"{database.url.database}.locks")
    lock = FileLock(folder / key, thread_local=False)
    try:
        make_private_folder(folder)
        with suppress(Timeout):
            lock.acquire(timeout=wait)
    except OSError as error:
        raise LedgerError(f"cannot take a lock in {folder}: {error.strerror}") from None
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextmanager
def _advisory_lock(database: Database, key: str, wait: float) -> Iterator[bool]:
    # Advisory locks span the database, and another job's ledger may live in another schema of it.
    number = func.hashtextextended(func.concat(func.current_schema(), key), 0)
    deadline = time.monotonic() + wait
    while True:
        with database.read() as connection:
            taken = bool(connection.scalar(select(func.pg_try_advisory_lock(number))))
        if taken or time.monotonic() >= deadline:
            break
        time.sleep(0.05)
    try:
        yield taken
    finally:
        if taken:
            with suppress(LedgerError), database.read() as connection:
                connection.execute(select(func.pg_advisory_unlock(number)))
