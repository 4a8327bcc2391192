"""Writes a backup, beside whatever else is running. It takes no lock that a run needs, and migrates nothing."""

import os
import tempfile
import time
from contextlib import ExitStack, suppress
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import IO

import msgspec

from indexfeed.clients.files_in_use import retry_while_in_use
from indexfeed.job.components import Components
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.token_files import TokenFiles
from indexfeed.ledger.db.migrate import HEAD
from indexfeed.ledger.dump import open_file
from indexfeed.ledger.ledger import Ledger
from indexfeed.ledger.saved import open_saved
from indexfeed.model.errors import IndexfeedError, JobError
from indexfeed.model.report import Status
from indexfeed.operations.backup.archive import (
    INDEX,
    LEDGER,
    PUSHED,
    VECTORS,
    ArchiveReader,
    ArchiveWriter,
    Contents,
    is_backup,
    is_member_name,
    writing,
)
from indexfeed.operations.backup.tokens import save_tokens
from indexfeed.operations.backup.workspace import file_errors, index_root, unmigrated_ledger, workspace
from indexfeed.query.explain import when
from indexfeed.sources.files.settings import FilesSettings
from indexfeed.sources.push import copies as inboxes
from indexfeed.sources.push.inbox import Inbox
from indexfeed.targets.local import copies as indexes

_DAMAGED_INDEX = "the local index was left out, as it is damaged; after a restore, one sync fills a new one"


class Backup(Contents, kw_only=True):
    status: Status = "ok"
    size: int
    """Of the file, in bytes."""
    notes: list[str]


def backup(file: JobFile, path: Path) -> Backup:
    """Writes a private file at `path`, whole or not at all. It replaces only an earlier backup of the same job."""
    place = path.resolve()
    try:
        _require_fit_place(file, place, path)
        handle, draft = tempfile.mkstemp(dir=place.parent, prefix=f".{place.name[:100]}.")
    except OSError as error:
        raise JobError(f"cannot write {path}: {error.strerror}") from None
    try:
        with file_errors(path):
            with os.fdopen(handle, "wb") as out:
                written = write_backup(file, out)
                os.fsync(handle)
            _require_no_other_jobs_backup(place, path, written.job)
            retry_while_in_use(lambda: Path(draft).replace(place))
    finally:
        Path(draft).unlink(missing_ok=True)
    return written


def write_backup(file: JobFile, out: IO[bytes]) -> Backup:
    """The order of the snapshots matters.

    The index comes before the ledger, which then knows of every write that the index has. The inboxes come after it,
    so that they have every push that a cursor has passed.
    """
    if not file.state_folder.exists() and file.settings.ledger is None:
        raise _nothing_to_back_up()
    with workspace(file) as folder, ExitStack() as opened:
        created, notes, root = when(int(time.time())), list[str](), index_root(file)
        index_files = _open_index(root, opened, notes) if root else {}
        job, ledger_format, documents = _save_ledger(file, folder / LEDGER)
        pushed = {
            name: inboxes.save(Inbox(file.state_folder, name), Inbox(folder, name)) for name in _inboxes(file, notes)
        }
        tokens = save_tokens(TokenFiles(file.state_folder), TokenFiles(folder))
        if not (ledger_format or pushed or tokens):
            raise _nothing_to_back_up()
        index_format = _format_of_own_index(root, job, notes) if root and index_files else None
        with writing(out) as archive:
            for path in sorted(filter(Path.is_file, folder.rglob("*"))):
                with path.open("rb") as part:
                    archive.add(path.relative_to(folder).as_posix(), part)
            if index_format:
                for name, index_file in index_files.items():
                    archive.add(f"{INDEX}/{name}", index_file)
            caches = sorted((file.state_folder / VECTORS).glob("*/"))
            models = [_add_vectors(archive, model, notes) for model in caches]
            contents = Contents(
                job=job,
                created=created,
                version=version("indexfeed"),
                documents=documents,
                pushed=pushed,
                tokens=tokens,
                has_vectors=any(models),
                ledger_format=ledger_format or HEAD,
                index_format=index_format,
            )
            archive.finish(contents)
        out.flush()
    return Backup(**msgspec.structs.asdict(contents), size=out.tell(), notes=notes)


def _save_ledger(file: JobFile, path: Path) -> tuple[str, str | None, dict[str, int]]:
    """Returns the job's name, the ledger's format if there is a ledger, and the documents of each source."""
    with unmigrated_ledger(file) as ledger:
        ledger_format = ledger.dump.save(path)
    with open_file(path) as copy:
        job = Components(file, Ledger(copy)).job
    with open_saved(path) as saved:
        return job, ledger_format, saved.documents()


def _inboxes(file: JobFile, notes: list[str]) -> list[str]:
    """The names of their sources. That of a source which has left the job counts too, as it may be the only copy."""
    names = []
    for path in sorted((file.state_folder / PUSHED).glob("*.sqlite")):
        member, inbox = f"{PUSHED}/{path.name}", Inbox(file.state_folder, path.stem)
        if path.stem in file.sources or (is_member_name(member) and inboxes.is_inbox(inbox)):
            names.append(path.stem)
        else:
            notes.append(_stray(member))
    return names


def _stray(member: str) -> str:
    return f"{member!a} in the state folder was left out, as it is no part of the job's state"


def _open_index(root: Path, opened: ExitStack, notes: list[str]) -> dict[str, IO[bytes]]:
    try:
        return indexes.open_last_commit(root, opened)
    except (FileNotFoundError, ValueError, msgspec.DecodeError):
        notes.append(_DAMAGED_INDEX)
        return {}


def _format_of_own_index(root: Path, job: str, notes: list[str]) -> int | None:
    """None, with a note, if the index must be left out."""
    snapshot = indexes.intact_snapshot(root)
    if snapshot is None:
        notes.append(_DAMAGED_INDEX)
    elif indexes.has_other_jobs(snapshot, job):
        notes.append("the local index was left out, as it also holds other jobs' documents")
    else:
        return snapshot.layout().format
    return None


def _add_vectors(archive: ArchiveWriter, folder: Path, notes: list[str]) -> bool:
    """Adds one model's cache, and returns whether it has any files."""
    with ExitStack() as opened:
        parts = None
        while parts is None:
            parts = _open_vectors(folder, opened)
        has_files = False
        for name, part, size in parts:
            member = f"{VECTORS}/{folder.name}/{name}"
            if is_member_name(member):
                archive.add(member, part, size)
                has_files = True
            else:
                notes.append(_stray(member))
    return has_files


def _open_vectors(folder: Path, opened: ExitStack) -> list[tuple[str, IO[bytes], int]] | None:
    """Each file with its name and size, or None if the cache was tidied meanwhile.

    Rows are only appended, and their keys last, so the keys are measured first.
    """
    state = _state_of(folder)
    parts: list[tuple[str, IO[bytes], int]] = [("state.json", BytesIO(state), len(state))] if state else []
    for kind in ("keys", "values", "bits"):
        for path in folder.glob(f"*.{kind}"):
            with suppress(FileNotFoundError):  # of an earlier generation
                part = opened.enter_context(path.open("rb"))
                parts.append((path.name, part, os.fstat(part.fileno()).st_size))
    return parts if state == _state_of(folder) else None


def _state_of(folder: Path) -> bytes | None:
    with suppress(FileNotFoundError):
        return (folder / "state.json").read_bytes()
    return None


def _require_fit_place(file: JobFile, place: Path, shown: Path) -> None:
    if place.is_dir():
        raise JobError(f"{shown} is a folder; give the name of a file")
    if place.exists() and not (place.is_file() and _is_replaceable(place)):
        raise JobError(f"{shown} exists, and is not a backup of indexfeed; give another name")
    if place.is_relative_to(file.state_folder.resolve()):
        raise JobError(f"{shown} is in the job's state folder, and would be lost with it; give another place")
    for name, section in file.sources.items():
        roots = section.settings.path.values() if isinstance(section.settings, FilesSettings) else ()
        if any(place.is_relative_to(root.path.resolve()) for root in roots):
            raise JobError(
                f'{shown} is in a folder of the source "{name}", which would index all that it holds; '
                "give another place"
            )


def _is_replaceable(place: Path) -> bool:
    with place.open("rb") as existing:
        return is_backup(existing) or not place.stat().st_size


def _require_no_other_jobs_backup(place: Path, shown: Path, job: str) -> None:
    try:
        with place.open("rb") as existing:
            owner = ArchiveReader(existing, str(shown)).contents.job
    except (FileNotFoundError, JobError):
        return
    if owner != job:
        raise JobError(f'{shown} is a backup of another job, "{owner}"; give another name')


def _nothing_to_back_up() -> IndexfeedError:
    return JobError("the job has never run here, so it has no state to back up")
