"""Copies of the local index: reading one commit's files beside a writer, and putting such files into service."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO

import msgspec
from filelock import FileLock, Timeout
from tantivy import Query

from indexfeed.clients.private_folder import make_private_folder
from indexfeed.model.errors import TargetError
from indexfeed.targets.local import generations
from indexfeed.targets.local.integrity import damaged_files, files_of
from indexfeed.targets.local.record import StoredDocument, key_prefix
from indexfeed.targets.local.store import Snapshot, last_commit, open_index, translated_errors

_HEAP_BYTES = 32_000_000


def intact_snapshot(root: Path) -> Snapshot | None:
    """None if there is no index, or a damaged one. This reads all its files."""
    with suppress(ValueError, OSError):
        folder = generations.current(root)
        if not damaged_files(folder) and (index := open_index(folder)):
            snapshot = Snapshot(index)
            if snapshot.is_consistent():
                return snapshot
    return None


def has_other_jobs(snapshot: Snapshot, job: str) -> bool:
    return any(snapshot.count(snapshot.term("job", other)) for other in snapshot.jobs() if other != job)


def open_last_commit(root: Path, until: ExitStack) -> dict[str, IO[bytes]]:
    """Its files, by name. None of them ever changes, and an open one outlasts a merge or a rebuild."""
    while True:
        folder = generations.current(root)
        commit = last_commit(folder)
        try:
            with ExitStack() as attempt:
                names = list(files_of(commit)) if commit else []
                files: dict[str, IO[bytes]] = {one: attempt.enter_context((folder / one).open("rb")) for one in names}
                until.enter_context(attempt.pop_all())
        except FileNotFoundError:
            if commit == last_commit(generations.current(root)):
                raise
            continue
        if commit:
            # tantivy cleans up only the files on this list.
            managed = msgspec.json.encode([*names, "meta.json"])
            return files | {"meta.json": BytesIO(commit), ".managed.json": BytesIO(managed)}
        if folder == generations.current(root):
            return {}


def remove_documents(
    folder: Path, source: str, job: str, choose: Callable[[Sequence[StoredDocument]], list[str]]
) -> int:
    """Removes the ids that `choose` picks from each batch of the source, and returns how many. The format stays."""
    removed = 0
    with translated_errors(folder):
        index = open_index(folder)
        assert index
        snapshot, writer = Snapshot(index), index.writer(_HEAP_BYTES, 1)
        fields = snapshot.layout().key_fields
        try:
            for records in snapshot.records(snapshot.term("job", job).and_must_match(snapshot.term("source", source))):
                if keys := [key_prefix(job, source) + id for id in choose(records)]:
                    for field in fields:
                        writer.delete_documents_by_query(Query.term_set_query(snapshot.schema, field, keys))
                    writer.commit()
                    removed += len(keys)
        finally:
            writer.wait_merging_threads()
    return removed


@contextmanager
def replacing(root: Path, folder: Path) -> Iterator[None]:
    """Serves the index in `folder` from now on. If the block raises, the one before it serves again."""
    make_private_folder(root)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(root / generations.LOCK, timeout=0))
        except Timeout:
            raise TargetError(f"the index at {root} is being rebuilt by another job") from None
        old, new = generations.current(root), generations.fresh(root)
        shutil.move(folder, new)
        generations.switch(root, new)
        try:
            yield
        except BaseException:
            generations.switch(root, old.relative_to(root))  # an empty name stands for the root
            shutil.rmtree(new, ignore_errors=True)
            raise
        generations.remove_all_but(root, new)
