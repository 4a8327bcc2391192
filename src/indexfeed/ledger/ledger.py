"""Opens a ledger, and gives access to its sources, memberships, history and locks."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import cast

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, insert, select, true
from sqlalchemy.engine import URL

from indexfeed.clients.private_folder import make_private_file
from indexfeed.ledger.cluster.pass_board import PassBoard
from indexfeed.ledger.cluster.session_ledger import SessionLedger
from indexfeed.ledger.cluster.sessions import SessionStore
from indexfeed.ledger.cluster.tables import CLOCK
from indexfeed.ledger.db import tables
from indexfeed.ledger.db.database import Database
from indexfeed.ledger.db.key_values import KeyValueStore
from indexfeed.ledger.db.locks import try_lock
from indexfeed.ledger.db.migrate import HEAD, migrate, stored_version
from indexfeed.ledger.dump import Dump
from indexfeed.ledger.erasing import Erasing
from indexfeed.ledger.forgotten import ForgottenStore
from indexfeed.ledger.history import History
from indexfeed.ledger.identity.groups import Groups
from indexfeed.ledger.identity.memberships import Memberships
from indexfeed.ledger.identity.renames import Renames
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.ledger.items.source_state import SourceState
from indexfeed.ledger.live.board import LiveBoard
from indexfeed.ledger.live.inbox import Inbox
from indexfeed.model.errors import LedgerError

_decode_state = msgspec.json.Decoder(SourceState).decode


class Ledger:
    def __init__(self, database: Database, path: Path | None = None) -> None:
        self.path = path
        """The ledger's file, if it has one. A temporary ledger or a copy has the path of the real one."""
        self._database = database
        self._file = _identity(path)
        self.facts = KeyValueStore(database, "job", "fact")
        self.ocr_texts = KeyValueStore(database, "ocr", "text")
        self.history = History(database)
        self.memberships = Memberships(database)
        self.groups = Groups(database, self.memberships)
        self.transaction = database.write
        self.renames = Renames(database, self.memberships)
        self.live = LiveBoard(database)
        self.dump = Dump(database)
        self.forgotten = ForgottenStore(database)
        self.erasing = Erasing(database, self.history, self.live)

    def require_same_file(self) -> None:
        """For a process that keeps it open. SQLite would go on writing to a file that has been deleted or replaced."""
        if _identity(self.path) != self._file:
            raise LedgerError(f"the ledger at {self.path} was deleted or replaced, and is opened again")

    def inbox(self, source: str) -> Inbox:
        return Inbox(self._database, f"hints.{source}")

    def replays(self, source: str) -> Inbox:
        """The hints that were applied to the old index during a rebuild."""
        return Inbox(self._database, f"replays.{source}")

    def marks(self, owner: str, kind: str) -> KeyValueStore:
        return KeyValueStore(self._database, owner, kind)

    def lock_source(self, name: str, wait: float) -> AbstractContextManager[bool]:
        return try_lock(self._database, f"sources.{name}", wait)

    def lock_writing(self, name: str, wait: float) -> AbstractContextManager[bool]:
        """Held by whoever changes the source's documents: its run, or between runs its follower."""
        return try_lock(self._database, f"writing.{name}", wait)

    def lock_next_writer(self, name: str, wait: float) -> AbstractContextManager[bool]:
        """Held by a run while it waits to write. The follower then gives way."""
        return try_lock(self._database, f"next_writer.{name}", wait)

    def lock_follower(self, place: str, wait: float) -> AbstractContextManager[bool]:
        return try_lock(self._database, f"follower.{place}", wait)

    def is_followed(self, place: str) -> bool:
        with self.lock_follower(place, 0) as is_free:
            return not is_free

    def lock_directories(self, wait: float) -> AbstractContextManager[bool]:
        return try_lock(self._database, "directories", wait)

    def lock_target(self, wait: float) -> AbstractContextManager[bool]:
        return try_lock(self._database, "target", wait)

    def lock_rebuild(self, wait: float) -> AbstractContextManager[bool]:
        return try_lock(self._database, "rebuild", wait)

    def lock_ocr(self, wait: float) -> AbstractContextManager[bool]:
        return try_lock(self._database, "ocr", wait)

    def lock_forgetting(self, wait: float) -> AbstractContextManager[bool]:
        return try_lock(self._database, "forgetting", wait)

    def lock_vectors(self, wait: float) -> AbstractContextManager[bool]:
        return try_lock(self._database, "vectors", wait)

    def forget_unused_ocr(self) -> None:
        """So that a deleted document's text does not stay here. It waits until no text can be on its way to one."""
        if not self.ocr_texts.any() or any(one.ocr_done.any() for one in self.sources().values()):
            return
        with self.lock_ocr(0) as is_free:
            if is_free:
                self.drop_unused_ocr()

    def drop_unused_ocr(self) -> None:
        """For a caller that holds OCR's lock."""
        marks, items = tables.marks.c, tables.items.c
        used = select(items.ocr_key).where(items.ocr_key.is_not(None))
        with self._database.write() as connection:
            connection.execute(
                delete(tables.marks).where(marks.owner == "ocr", marks.kind == "text", marks.name.not_in(used))
            )

    def rebuilding_run(self, patience: float = 0.2) -> str | None:
        """The number of the run that is rebuilding the index now, or "" if the service keeps its record."""
        number = self.facts.get("rebuild")
        if number is None:
            return None
        with self.lock_rebuild(patience) as is_free:  # another process may hold it briefly, to make this same check
            return None if is_free else number

    def sources(self) -> dict[str, SourceLedger]:
        """Every source that has ever run, including those that have left the job."""
        return self._sources(true())

    def source(self, name: str) -> SourceLedger:
        """The source's part of the ledger, made if it is new."""
        is_named = tables.sources.c.name == name
        if found := self._sources(is_named):
            return found[name]
        with self._database.write() as connection:
            connection.execute(insert(tables.sources).values(name=name, state="{}"))
        return self._sources(is_named)[name]

    def _sources(self, condition: ColumnElement[bool]) -> dict[str, SourceLedger]:
        with self._database.read() as connection:
            rows = connection.execute(select(tables.sources).where(condition).order_by(tables.sources.c.number)).all()
        return {row.name: SourceLedger(self._database, row.number, row.name, _decode_state(row.state)) for row in rows}

    @property
    def url(self) -> URL:
        return self._database.url

    def sessions(self, source: str) -> SessionStore:
        return SessionStore(self._database, source)

    def board(self, source: str, pass_id: str) -> PassBoard:
        return PassBoard(self._database, source, pass_id)

    def for_session(self, source: str, session: str, patience: float) -> SessionLedger:
        """The source's ledger for a worker session. From then on, use this connection only for that session."""
        self._database.limit_waits(patience)
        with self._database.read() as connection:
            number = connection.execute(select(tables.sources.c.number).filter_by(name=source)).scalar_one()
        return SessionLedger(self._database, number, source, session)

    def moment(self) -> int:
        """PostgreSQL's clock, in microseconds."""
        with self._database.read() as connection:
            return int(connection.execute(select(CLOCK)).scalar_one() * 1e6)

    def adopt(self, copy: "Ledger") -> None:
        """Replaces the state of all sources with that of `copy`, in one transaction. The caller holds their locks."""
        with self._database.write():
            for source_ledger in self.sources().values():
                source_ledger.drop()
            for name, theirs in copy.sources().items():
                source_ledger = self.source(name)
                for page in theirs.pages("all"):
                    source_ledger.acls.add(
                        theirs.acls.get(acl for item in page for acl in (item.acl, item.sent_acl)).values()
                    )
                    source_ledger.save(page)
                for kind in ("cursor", "checksum", "store", "trouble", "alias"):
                    for values in copy.marks(f"sources.{name}", kind).pages():
                        self.marks(f"sources.{name}", kind).put(values)
                source_ledger.update(**msgspec.structs.asdict(theirs.state))

    @staticmethod
    @contextmanager
    def blank() -> Iterator["Ledger"]:
        """An empty temporary ledger."""
        with _temporary() as database:
            yield Ledger(database)

    @contextmanager
    def copy(self) -> Iterator["Ledger"]:
        """A temporary copy, taken from one snapshot."""
        with _temporary() as copy:
            is_file = self._database.is_sqlite
            with self._database.read() if is_file else self._database.snapshot() as original, copy.read() as connection:
                (_copy_file if is_file else _copy_rows)(original, connection)
            yield Ledger(copy, self.path)


@contextmanager
def open_ledger(url: URL, create: bool) -> Iterator[Ledger]:
    """Opens and migrates the ledger at `url`.

    If there is none, it is created if `create` is set. Otherwise a temporary one is used.
    """
    path = Path(str(url.database)) if url.get_backend_name() == "sqlite" else None
    if path and create:
        try:
            make_private_file(path)
        except OSError as error:
            raise LedgerError(f"cannot create the ledger at {path}: {error.strerror}") from None
    if path is None or path.exists():
        with closing(Database(url)) as database:
            version = stored_version(database)
            if version or create:
                if path:
                    # FULL: an in-flight mark must outlast a power cut, as the write that follows it may.
                    _pragmas(database, "journal_mode = WAL", "synchronous = FULL", "cache_size = -16000")
                if version != HEAD:
                    migrate(database)
                yield Ledger(database, path)
                return
    with _temporary() as database:
        yield Ledger(database, path)


@contextmanager
def _temporary() -> Iterator[Database]:
    with (
        tempfile.TemporaryDirectory(prefix="indexfeed-") as folder,
        closing(Database(URL.create("sqlite", database=str(Path(folder, "ledger.sqlite"))))) as database,
    ):
        _pragmas(database, "synchronous = OFF")
        with database.write() as connection:
            tables.metadata.create_all(connection)
        yield database


def _identity(path: Path | None) -> tuple[int, int] | None:
    try:
        status = path and path.stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status else None


def _pragmas(database: Database, *pragmas: str) -> None:
    with database.read() as connection:
        for pragma in pragmas:
            connection.exec_driver_sql(f"PRAGMA {pragma}").close()


def _copy_file(original: Connection, copy: Connection) -> None:
    source, target = (cast(sqlite3.Connection, c.connection.dbapi_connection) for c in (original, copy))
    try:
        source.backup(target)
    except sqlite3.Error as error:
        raise LedgerError(f"cannot copy the ledger to a temporary file: {error}") from None


def _copy_rows(original: Connection, copy: Connection) -> None:
    copy.exec_driver_sql("BEGIN")
    for table in tables.metadata.sorted_tables:
        rows = original.execute(select(table), execution_options={"yield_per": 5000})
        for page in rows.mappings().partitions(5000):
            copy.execute(insert(table), list(map(dict, page)))
