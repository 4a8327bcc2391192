"""Erases what has been forgotten: from the target, the ledger, the sources' own stores, and the caches."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import msgspec

from indexfeed.job.components import Components
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.origin import identity_of
from indexfeed.model.contracts.forgetting import KeepsTraces, StoresItems
from indexfeed.model.contracts.target import RunHooks
from indexfeed.model.errors import IndexfeedError, TargetError, describe
from indexfeed.model.report import SourceReport, Status, TargetReport
from indexfeed.operations.backup.workspace import remove_leftovers
from indexfeed.query.runs import is_locked
from indexfeed.sources.push.inbox import Inbox
from indexfeed.sync.control.locking import await_lock, await_sources, writing
from indexfeed.sync.control.options import Control, Options
from indexfeed.sync.finish.summary import write_summary
from indexfeed.sync.source_run import SourceRun

log = logging.getLogger(__name__)


class Erased(msgspec.Struct):
    status: Status = "ok"
    documents: int = 0
    """How many the ledger had a record of, members included."""
    notes: list[str] = msgspec.field(default_factory=list)
    """Where something of them is left, which indexfeed cannot reach or must keep."""


def erase(components: Components, control: Control, named: Mapping[str, Sequence[str]]) -> Erased:
    """Finishes what `keep_out` has begun. `named` has ids by source, which the ledger may no longer know."""
    ledger, erased = components.ledger, Erased()
    with ExitStack() as locks:
        await_lock(ledger.lock_forgetting, locks, control)
        for name, ids in named.items():  # again, since a restore may have replaced the ledger meanwhile
            ledger.forgotten.add(identity_of(components.file, ledger, name), ids)
        unfinished = ledger.forgotten.unfinished()
        for name in unfinished:
            _erase_from_source(components, name, named.get(name, ()), control, erased)
        if unfinished:
            _erase_ocr_and_vectors(components, control)
            erased.notes += _clear_unused_files(components.file, ledger.path)
            if not ledger.erasing.compact():
                erased.notes.append("the ledger's database server keeps deleted rows in its files, logs and backups")
            if not isinstance(components.target, KeepsTraces):
                erased.notes.append("the search engine keeps deleted documents in its files until it merges them")
    if unfinished:
        remove_leftovers(components.file)  # under no lock, since it waits for a restore, which takes them all
    for name, token in unfinished.items():
        ledger.forgotten.note_finished(name, token)
    erased.notes = list(dict.fromkeys(erased.notes))
    return erased


def is_busy(components: Components, name: str) -> bool:
    return is_locked(components, [name]) or components.ledger.rebuilding_run() is not None


def await_source(components: Components, name: str, locks: ExitStack, control: Control) -> None:
    """A rebuild lets go of its sources for a while, and then puts its own copy of the ledger in place."""
    if is_busy(components, name):
        log.warning('waiting for the run of "%s" to end', name)
    while True:
        with ExitStack() as attempt:
            await_sources(components.ledger, [name], attempt, control)
            if components.ledger.rebuilding_run() is None:
                locks.enter_context(attempt.pop_all())
                break
        control.stop.wait(1)
        control.check()
    locks.enter_context(writing(components.ledger, name, control))


def _erase_from_source(
    components: Components, name: str, named: Sequence[str], control: Control, erased: Erased
) -> None:
    """The ledger's items go last, since only they can tell the ids if this is cut short."""
    ledger, target, ids = components.ledger, components.target, list[str]()
    with ExitStack() as locks:
        await_source(components, name, locks, control)
        if name in ledger.sources() or name in target.markers():  # the ledger may have been lost
            ids = _delete(components, name, control)
        _erase_what_the_source_keeps(components, name)
    every = list(dict.fromkeys([*ids, *named]))
    if every and isinstance(target, KeepsTraces):
        erased.notes += target.wipe(name, every)  # it may take minutes, so the source's runs do not wait for it
    with ExitStack() as locks:
        await_source(components, name, locks, control)
        ledger.erasing.erase_from_reports(name, every)
        if source_ledger := ledger.sources().get(name):
            ledger.erasing.erase(source_ledger, every, [ledger.inbox(name), ledger.replays(name)])
            write_summary(source_ledger, source_ledger.count_acl_errors())
    erased.documents += len(ids)


def _delete(components: Components, name: str, control: Control) -> list[str]:
    with Components(components.file, components.ledger) as own:
        if isinstance(own.target, RunHooks):
            own.target.begin(control.stop)
        ids = SourceRun(own, name, Options((name,)), control, None, SourceReport()).forget()
        if isinstance(own.target, RunHooks):
            own.target.finish(1, TargetReport(), lambda: None)
    for item in components.ledger.source(name).get(ids).values():
        if item.live:
            raise TargetError(f"a forgotten document may still be in the index: {item.reason}")
    return ids


def _erase_what_the_source_keeps(components: Components, name: str) -> None:
    """This also serves a source that has left the job. Stores are keyed by an id, or by a word and an id."""
    forgotten, store = components.forgotten(name), components.ledger.marks(f"sources.{name}", "store")
    inbox = Inbox(components.file.state_folder, name)
    inbox.erase([item.id for page in inbox.listing() for item in page if forgotten.holds(item.id)], compact=True)
    if name not in components.file.sources:
        for page in store.pages():
            store.remove([key for key in page if forgotten.holds(key) or forgotten.holds(key.partition(" ")[2])])
    elif isinstance(source := components.source(name), StoresItems):
        source.erase_forgotten()


def _erase_ocr_and_vectors(components: Components, control: Control) -> None:
    """Both are stored by the hash of a content, so whatever no document uses any more goes."""
    ledger, folder = components.ledger, components.file.state_folder / "vectors"
    with ExitStack() as locks:
        await_lock(ledger.lock_ocr, locks, control)
        ledger.drop_unused_ocr()
    if folder.exists():
        from indexfeed.operations.vector_fill import VectorFill  # it brings NumPy

        with ExitStack() as locks:
            await_lock(ledger.lock_vectors, locks, control)
            if components.file.embedding and VectorFill(components, control).drop_unused():
                return
            _remove(folder)


def _clear_unused_files(file: JobFile, ledger: Path | None) -> list[str]:
    """Those of an earlier target or ledger, and those that a restore has set aside. Returns notes."""
    state, notes = file.state_folder, []
    used = file.target.type, getattr(file.target.settings, "path", None) or None
    if (state / "index").is_dir() and used not in (("local", None), ("local", state / "index")):
        _remove(state / "index")
        notes.append("the local index of an earlier target was removed; a sync would fill it again")
    kept = [*state.glob("*.damaged*"), *state.glob("pushed/*.damaged*")]
    if ledger is None or ledger.resolve() != (state / "ledger.sqlite").resolve():
        kept += state.glob("ledger.sqlite")
    if used not in (("jsonl", None), ("jsonl", state / "operations.jsonl")):
        kept += state.glob("operations.jsonl")
    return notes + [f"{path} is not in use, and was left as it is; delete it" for path in sorted(kept)]


def _remove(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except OSError as error:
        raise IndexfeedError(f"{folder} cannot be removed: {describe(error)}") from None
