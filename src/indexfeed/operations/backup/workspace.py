"""Where a backup or a restore finds the job's state, and where it keeps its temporary files."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from indexfeed.clients.full_disk import full_disk_hint
from indexfeed.clients.private_folder import make_private_file, make_private_folder
from indexfeed.job.components import ledger_url
from indexfeed.job.file.job_file import JobFile
from indexfeed.ledger.db.database import Database
from indexfeed.ledger.ledger import Ledger
from indexfeed.model.errors import IndexfeedError
from indexfeed.targets.local.settings import LocalSettings

_LOCK_SECONDS = 600


@contextmanager
def workspace(file: JobFile) -> Iterator[Path]:
    """An empty private folder, for one backup or restore at a time. It clears what a killed one has left."""
    folder = file.state_folder / "backup.tmp"
    with file_errors(file.state_folder):
        make_private_folder(file.state_folder)
        try:
            lock = FileLock(file.state_folder / "backup.lock").acquire(timeout=_LOCK_SECONDS)
        except Timeout:
            raise IndexfeedError(
                "another backup or restore has been running for ten minutes; try again later"
            ) from None
        with lock:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(mode=0o700)
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)


def remove_leftovers(file: JobFile) -> None:
    """Removes the copies that a killed backup or restore has left. It waits for one that is running."""
    with workspace(file):
        pass


def temporary_file(file: JobFile) -> IO[bytes]:
    """A private file on the state folder's disk, which goes when it is closed or its process ends."""
    with file_errors(file.state_folder):
        make_private_folder(file.state_folder)
        return tempfile.TemporaryFile(dir=file.state_folder)


@contextmanager
def file_errors(place: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise IndexfeedError(f"cannot use {error.filename or place}: {cause}{full_disk_hint(place)}") from None


def ledger_path(file: JobFile) -> Path | None:
    """None for a ledger on a server."""
    url = ledger_url(file)
    return Path(str(url.database)) if url.get_backend_name() == "sqlite" else None


@contextmanager
def unmigrated_ledger(file: JobFile) -> Iterator[Ledger]:
    """The job's ledger in whatever format it has. Use only its locks and its `dump`."""
    if path := ledger_path(file):
        make_private_file(path)
    with closing(Database(ledger_url(file))) as database:
        yield Ledger(database, path)


def index_root(file: JobFile) -> Path | None:
    """None unless the target is the local index."""
    settings = file.target.settings
    if not isinstance(settings, LocalSettings):
        return None
    return settings.path or file.state_folder / "index"
