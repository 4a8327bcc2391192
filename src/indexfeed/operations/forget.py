"""`forget`: erases documents from the target and from the job's state, and keeps them out.

The ids are recorded first, as hashes. So if the erasing is cut short, they stay out, the next sync deletes them, and
`erase_forgotten` does the rest.
"""

import logging
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress

import msgspec

from indexfeed.job.components import Components, open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.origin import origin_of
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.contracts.forgetting import DropsAtOnce, KeepsTraces, StoresItems
from indexfeed.model.contracts.outcomes import containers_of, id_fault
from indexfeed.model.contracts.target import RunHooks
from indexfeed.model.errors import EmbedderError, JobError, TargetError, describe
from indexfeed.model.report import SourceReport, Status, TargetReport
from indexfeed.operations.backup.workspace import remove_leftovers
from indexfeed.query.runs import is_locked
from indexfeed.sources.push.inbox import Inbox
from indexfeed.sync.control.locking import await_lock, await_sources, writing
from indexfeed.sync.control.options import Control, Options
from indexfeed.sync.finish.summary import write_summary
from indexfeed.sync.source_run import SourceRun

MAX_IDS = 10_000

log = logging.getLogger(__name__)


class Erased(msgspec.Struct):
    status: Status = "ok"
    documents: int = 0
    """How many the ledger had a record of, members included."""
    notes: list[str] = msgspec.field(default_factory=list)
    """Where something of them is left, which indexfeed cannot reach or must keep."""


def forget(file: JobFile, source: str, ids: Sequence[str], control: Control, anyway: bool = False) -> Erased:
    """It waits for a run of the source. With `anyway`, it also takes ids that the ledger does not know."""
    with open_components(file, create=anyway) as components:
        notes = keep_out(components, source, ids, anyway)
        erased = erase(components, control, {source: ids})
    erased.notes[:0] = notes
    return erased


def erase_forgotten(file: JobFile, control: Control | None = None) -> Erased:
    """Looks for every forgotten document again, and erases what it finds. For after an interruption or a restore."""
    with open_components(file) as components:
        for name in {*components.ledger.sources(), *file.sources}:
            if components.forgotten(name):
                components.ledger.forgotten.note_unfinished(name)
        return erase(components, control or Control(), {})


def keep_out(components: Components, source: str, ids: Sequence[str], anyway: bool = False) -> list[str]:
    """Records the ids, and takes them out of searches without waiting for a run. Returns notes."""
    ledger = _source_ledger(components, source, ids)
    forgotten, inbox = components.forgotten(source), Inbox(components.file.state_folder, source)
    known = {id: ledger.ids_within(id) if ledger else [] for id in ids}
    pushed = {item.id for item in inbox.get([*ids, *(outer for id in ids for outer in containers_of(id))], False)}
    for id in ids:
        if not (anyway or known[id] or id in pushed or forgotten.holds(id)):
            raise JobError(
                f'the source "{source}" has no document {id!r:.200}, so nothing was forgotten. Look up its exact id '
                f"(`indexfeed explain {source} ID`), or say that it is to be kept out all the same (`--anyway`)"
            )
    must_wait = _is_busy(components, source) or bool(components.ledger.forgotten.unfinished())
    components.ledger.forgotten.add(source, origin_of(components.file, source), ids)
    if must_wait:  # otherwise an ordinary delete follows at once, which leaves the ledger nothing to reconcile
        _drop_beside_a_run(components, source, [one for some in known.values() for one in some])
    if any(outer in pushed and outer not in ids for id in ids for outer in containers_of(id)):
        return [
            "the pushed file that it is part of is still stored whole; push that again without it, or forget it too"
        ]
    return []


def allow_again(file: JobFile, source: str, ids: Sequence[str], control: Control) -> None:
    """Ends the keeping out. The next complete run indexes them, if the source still has them."""
    with open_components(file) as components, ExitStack() as locks:
        _source_ledger(components, source, ids)
        store = components.ledger.forgotten
        await_lock(components.ledger.lock_forgetting, locks, control)
        _await_source(components, source, locks, control)
        with components.ledger.transaction():
            for id in dict.fromkeys(ids):
                if not store.remove(source, origin_of(file, source), id):
                    raise JobError(
                        f'{id!r:.200} is not a forgotten id of the source "{source}", so nothing was changed'
                    )
            if ledger := components.ledger.sources().get(source):
                ledger.checksums.clear()
                ledger.fetch_again([outer for id in ids for outer in containers_of(id)])


def erase(components: Components, control: Control, named: Mapping[str, Sequence[str]]) -> Erased:
    """Finishes what `keep_out` has begun. `named` has ids by source, which the ledger may no longer know."""
    ledger, erased = components.ledger, Erased()
    with ExitStack() as locks:
        await_lock(ledger.lock_forgetting, locks, control)
        unfinished = ledger.forgotten.unfinished()
        for name in unfinished:
            _erase_from_source(components, name, named.get(name, ()), control, erased)
        if unfinished:
            _erase_ocr_and_vectors(components, control)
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


def _source_ledger(components: Components, source: str, ids: Sequence[str]) -> SourceLedger | None:
    """Raises for a request that is wrong."""
    ledgers = components.ledger.sources()
    components.file.require_sources([source], {*ledgers, *components.file.sources})
    if not 0 < len(ids) <= MAX_IDS:
        raise JobError(f"give between 1 and {MAX_IDS:,} ids")
    for id in ids:
        if fault := id_fault(id):
            raise JobError(fault)
    return ledgers.get(source)


def _is_busy(components: Components, name: str) -> bool:
    return is_locked(components, [name]) or components.ledger.rebuilding_run() is not None


def _drop_beside_a_run(components: Components, source: str, ids: Sequence[str]) -> None:
    with Components(components.file, components.ledger) as own, suppress(TargetError):  # `erase` tries again
        if ids and isinstance(own.target, DropsAtOnce):
            own.target.drop(source, ids)


def _await_source(components: Components, name: str, locks: ExitStack, control: Control) -> None:
    """A rebuild lets go of its sources for a while, and then puts its own copy of the ledger in place."""
    if _is_busy(components, name):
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
        _await_source(components, name, locks, control)
        if name in ledger.sources():
            ids = _delete(components, name, control)
        _erase_what_the_source_keeps(components, name)
    every = list(dict.fromkeys([*ids, *named]))
    if every and isinstance(target, KeepsTraces):
        erased.notes += target.wipe(name, every)  # it may take minutes, so the source's runs do not wait for it
    with ExitStack() as locks:
        _await_source(components, name, locks, control)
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
            try:
                shutil.rmtree(folder)
            except OSError as error:
                raise EmbedderError(f"the cache of vectors cannot be removed: {describe(error)}") from None
