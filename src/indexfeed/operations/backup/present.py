"""The state that a restore is about to replace: its locks, and a copy of its ledger to compare with."""

from collections.abc import Collection
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from indexfeed.clients.files_in_use import retry_while_in_use
from indexfeed.job.file.job_file import JobFile
from indexfeed.ledger.ledger import Ledger
from indexfeed.model.errors import LedgerError
from indexfeed.operations.backup.workspace import ledger_path, unmigrated_ledger
from indexfeed.sync.control.locking import SourceBusy, lock_rebuild, lock_sources

_LOCK_SECONDS = 1


def take_over(file: JobFile, sources: Collection[str], copy: Path, until: ExitStack, notes: list[str]) -> Ledger:
    """Locks the job's ledger against every writer, and saves it at `copy`. A damaged one is set aside."""
    try:
        return _lock_and_save(file, sources, copy, until)
    except LedgerError as error:
        path = ledger_path(file)
        if path is None or not any(sign in str(error) for sign in ("not a database", "malformed")):
            raise
    copy.unlink(missing_ok=True)
    notes.append(set_aside(path, "forget, revoke and delete again what you have since the backup"))
    return _lock_and_save(file, sources, copy, until)


def set_aside(path: Path, remedy: str) -> str:
    """Renames a damaged SQLite file, with its journals. Returns a note."""
    aside, number = Path(f"{path}.damaged"), 1
    while aside.exists():
        number += 1
        aside = Path(f"{path}.damaged-{number}")
    for end in ("-wal", "-shm", "-journal", ""):
        if (part := Path(f"{path}{end}")).exists():
            retry_while_in_use(partial(part.replace, f"{aside}{end}"))
    return (
        f"{path.name} was damaged, so nothing of it was kept: {remedy}. It is now {aside}; delete that once all is well"
    )


def _lock_and_save(file: JobFile, sources: Collection[str], copy: Path, until: ExitStack) -> Ledger:
    with ExitStack() as attempt:
        ledger = attempt.enter_context(unmigrated_ledger(file))
        names, directories = {*file.sources, *sources}, set(file.directories)
        if ledger.dump.format():
            names.update(ledger.sources())
            directories.update(ledger.memberships.states())
        _lock(ledger, sorted(names), sorted(directories), attempt)
        ledger.dump.save(copy)
        until.enter_context(attempt.pop_all())
    return ledger


def _lock(ledger: Ledger, sources: list[str], directories: list[str], until: ExitStack) -> None:
    for place in [*(f"sources.{name}" for name in sources), *(f"directories.{name}" for name in directories)]:
        if not until.enter_context(ledger.lock_follower(place, _LOCK_SECONDS)):
            raise SourceBusy(f"another process is following the changes of {place}; stop it, and try again")
    lock_sources(ledger, sources, until)
    lock_rebuild(ledger, until)
    others = {
        "syncing the directories": ledger.lock_directories(_LOCK_SECONDS),
        "reading scans with OCR": ledger.lock_ocr(_LOCK_SECONDS),
        "erasing forgotten documents": ledger.lock_forgetting(_LOCK_SECONDS),
        "making vectors": ledger.lock_vectors(_LOCK_SECONDS),
        **{f'writing the source "{name}"': ledger.lock_writing(name, _LOCK_SECONDS) for name in sources},
    }
    for work, lock in others.items():
        if not until.enter_context(lock):
            raise SourceBusy(f"another process is {work}; try again when it has ended")
