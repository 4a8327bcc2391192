"""Puts a backup in place of a job's state, without undoing what has narrowed access since.

Nothing changes until the whole file is verified. Then each part changes in one atomic step, and in an order that leaves
a usable job after each. So a restore that was killed can be run again.
"""

import shutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import NamedTuple

import msgspec

from indexfeed.clients.files_in_use import retry_while_in_use
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.serving import is_served, only_service
from indexfeed.job.token_files import TokenFiles
from indexfeed.ledger.db.migrate import HEAD, migrate
from indexfeed.ledger.dump import open_file
from indexfeed.ledger.ledger import Ledger
from indexfeed.ledger.saved import SavedLedger, open_saved
from indexfeed.model.counting import counted
from indexfeed.model.errors import IndexfeedError, JobError, describe
from indexfeed.model.report import Status
from indexfeed.operations.backup.archive import INDEX, LEDGER, VECTORS, ArchiveReader, Contents
from indexfeed.operations.backup.present import take_over
from indexfeed.operations.backup.pushes import merge_pushed
from indexfeed.operations.backup.stores import merge_stores
from indexfeed.operations.backup.tokens import merge_tokens
from indexfeed.operations.backup.withholding import withhold
from indexfeed.operations.backup.workspace import index_root, unmigrated_ledger, workspace
from indexfeed.operations.forget import erase_forgotten
from indexfeed.targets.local import copies as indexes

_PRESENT = "present.sqlite"


class Restoration(Contents, kw_only=True):
    status: Status
    withheld: int
    """How many documents of the backup's index were left out, as they have changed or gone since."""
    notes: list[str]


class Guards(NamedTuple):
    """Keep a service from writing. Each is held for as short a time as can be."""

    state: Callable[[], AbstractContextManager[object]]
    tokens: Callable[[], AbstractContextManager[object]] = nullcontext


def restore(file: JobFile, path: Path) -> Restoration:
    """For a job that is not being served."""
    if is_served(file):
        raise IndexfeedError(
            "the job's service is running, so nothing was restored; stop it first, "
            "or restore on its console's Backup page"
        )
    try:
        opened = path.open("rb")
    except OSError as error:
        raise JobError(f"cannot read {path}: {error.strerror}") from None
    with opened:
        if not opened.seekable():
            raise JobError(f"{path} is a pipe; save the backup as a file first")
        return restore_from(file, ArchiveReader(opened, str(path)), Guards(lambda: only_service(file)))


def has_earlier_format(file: JobFile) -> bool:
    """Whether an earlier version can still use the job's state."""
    with unmigrated_ledger(file) as ledger:
        return ledger.dump.format() != HEAD


def require_same_job(file: JobFile, archive: ArchiveReader) -> None:
    """As far as the job file can tell. A job without a name is known by its sources."""
    contents, name = archive.contents, file.settings.name
    if name and name != contents.job:
        raise JobError(f'{archive.name} is a backup of the job "{contents.job}", and this job is "{name}"')
    sources = {*contents.documents, *contents.pushed}
    if not name and sources and sources.isdisjoint(file.sources):
        raise JobError(
            f"{archive.name} is a backup of another job, with other sources; "
            f'if it is this one, set name = "{contents.job}"'
        )


def restore_from(file: JobFile, archive: ArchiveReader, guards: Guards) -> Restoration:
    require_same_job(file, archive)
    contents, notes = archive.contents, list[str]()
    with ExitStack() as guarded:
        with workspace(file) as folder, ExitStack() as locks:
            _require_room(folder, archive)
            archive.unpack(folder)
            guarded.enter_context(guards.state())
            ledger = take_over(file, contents.documents, folder / _PRESENT, locks, notes)
            with open_saved(folder / LEDGER) as saved:
                erased = set() if saved.has_unfinished_erasing() else saved.forgotten()
            withheld = _replace_state(file, folder, archive, ledger, guards, notes)
            must_erase = _may_hold_forgotten(folder, erased)
        status = _erase_forgotten(file, contents, notes) if must_erase else "ok"
    return Restoration(**msgspec.structs.asdict(contents), status=status, withheld=withheld, notes=notes)


def _replace_state(
    file: JobFile, folder: Path, archive: ArchiveReader, ledger: Ledger, guards: Guards, notes: list[str]
) -> int:
    """Returns how many documents were withheld."""
    contents, root = archive.contents, index_root(file)
    with open_file(folder / _PRESENT) as database:
        migrate(database)
        present = Ledger(database)
        _require_own_ledger(present, archive)
        index = indexes.intact_snapshot(root) if root else None
        is_shared = index is not None and indexes.has_other_jobs(index, present.facts.get("job") or contents.job)
        replaced_root = root if contents.index_format and not is_shared else None

        merge_pushed(file, folder, present, notes)
        with guards.tokens():
            notes += merge_tokens(TokenFiles(file.state_folder), TokenFiles(folder))
        withheld = withhold(file, folder, contents, index, present) if replaced_root else {}
        is_compared = index is not None or any(source.state.marker for source in present.sources().values())
        del index  # Windows removes no file that is open
        with open_saved(folder / LEDGER) as saved:
            saved.doubt_target(withheld if replaced_root else _note_kept_target(saved, present))
            _carry_over(file, saved, folder, notes)
        with open_file(folder / LEDGER) as copy:
            merge_stores(file, Ledger(copy), present)
        notes += _notes_on_target(replaced_root is not None, sum(withheld.values()), is_compared)
    _want_passes(file, folder)

    # The index goes first: a second attempt needs the present ledger or an index that has been compared with it.
    with indexes.replacing(replaced_root, folder / INDEX) if replaced_root else nullcontext():
        ledger.dump.load(folder / LEDGER)
    _replace_vectors(file, folder, notes)
    return sum(withheld.values())


def _require_room(folder: Path, archive: ArchiveReader) -> None:
    free = shutil.disk_usage(folder).free
    if archive.size > free:
        raise IndexfeedError(
            f"{archive.name} unpacks to {archive.size >> 20:,} MB, "
            f"and the disk that holds {folder.parent} has {free >> 20:,} MB free"
        )


def _require_own_ledger(present: Ledger, archive: ArchiveReader) -> None:
    """A job without a name gets a new id in a new place. That id counts once a document has been sent under it."""
    job, theirs = present.facts.get("job"), archive.contents.job
    if job not in (None, theirs) and any(source.census().documents for source in present.sources().values()):
        raise JobError(
            f'{archive.name} is a backup of the job "{theirs}", and the ledger here belongs to "{job}"; '
            "to replace that job, move its state folder away first, or give it an empty ledger"
        )


def _note_kept_target(saved: SavedLedger, present: Ledger) -> list[str]:
    """Records how users are spelt in a target that stays. Returns the sources that it may have changed for."""
    sources, changed = present.sources(), []
    for name, state in saved.states().items():
        now = sources.get(name)
        if now is None or now.state.marker != state.get("marker") or now.open_flights():
            changed.append(name)
        if now and now.state.marker and now.state.aliasing:
            saved.update_state(name, aliasing=now.state.aliasing, authority=now.state.authority)
    return changed


def _carry_over(file: JobFile, saved: SavedLedger, folder: Path, notes: list[str]) -> None:
    if saved.carry_over(folder / _PRESENT, file.directories):
        notes.append("the present memberships were kept, so nobody is back in a group that they have left")
    elif saved.directories():
        notes.append("the memberships are those of the backup until the next sync")
    if stopped := saved.stop_runs(int(time.time())):
        runs = counted(
            stopped, "run that was unfinished at the backup is", "runs that were unfinished at the backup are"
        )
        notes.append(f"{runs} now stopped")


def _notes_on_target(is_replaced: bool, withheld: int, is_compared: bool) -> list[str]:
    if not is_replaced:
        return ["the target was left as it is; the next sync compares it with the restored ledger"]
    notes = []
    if withheld:
        documents = counted(withheld, "document that has changed or gone is", "documents that have changed or gone are")
        notes.append(f"{documents} left out of the index; the next sync adds what the sources still have")
    if not is_compared:
        notes.append("until the next sync, searches have the backup's permissions, as there were no later ones here")
    return notes


def _want_passes(file: JobFile, folder: Path) -> None:
    """A change stream does not tell again of what it has told since the backup."""
    with open_file(folder / LEDGER) as database:
        for section in file.live_sections():
            Ledger(database).live.want_pass(section.place, "a backup was restored")


def _replace_vectors(file: JobFile, folder: Path, notes: list[str]) -> None:
    cache = file.state_folder / VECTORS
    if not (folder / VECTORS).exists():
        return
    try:
        if cache.exists():
            retry_while_in_use(lambda: cache.replace(folder / "replaced"))
        retry_while_in_use(lambda: (folder / VECTORS).replace(cache))
    except OSError as error:
        notes.append(f"the vectors could not be restored ({error.strerror}); the next sync makes those that it lacks")


def _may_hold_forgotten(folder: Path, erased: set[str]) -> bool:
    """Said of the restored state, which has parts of both. `erased` is what the backup had finished erasing."""
    with open_saved(folder / LEDGER) as restored, open_saved(folder / _PRESENT) as present:
        if present.has_unfinished_erasing():
            erased = set()
        elif present.states():
            erased = erased & present.forgotten()
        return bool(restored.forgotten() - erased)


def _erase_forgotten(file: JobFile, contents: Contents, notes: list[str]) -> Status:
    if contents.ledger_format != HEAD:
        notes.append(
            "you cannot go back to an earlier version, which would index the forgotten documents again, "
            "so the state was migrated"
        )
    try:
        erase_forgotten(file)
    except IndexfeedError as error:
        notes.append(f"forgotten documents could not all be erased again, so restore once more: {describe(error)}")
        return "partial"
    return "ok"
