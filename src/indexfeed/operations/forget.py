"""`forget`: erases documents from the target and from the job's state, and keeps them out.

The ids are recorded first, as hashes. So if the erasing is cut short, they stay out, the next sync deletes them, and
`erase_forgotten` does the rest.
"""

from collections.abc import Sequence
from contextlib import ExitStack, suppress

from indexfeed.job.components import Components, open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.origin import identity_of, same_documents
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.contracts.forgetting import DropsAtOnce
from indexfeed.model.contracts.outcomes import containers_of, id_fault
from indexfeed.model.errors import JobError, TargetError
from indexfeed.operations.erasing import Erased, await_source, erase, is_busy
from indexfeed.sources.push.inbox import Inbox
from indexfeed.sync.control.locking import await_lock
from indexfeed.sync.control.options import Control

MAX_IDS = 10_000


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
    ledger, store = _source_ledger(components, source, ids), components.ledger.forgotten
    inbox = Inbox(components.file.state_folder, source)
    pushed = {item.id for item in inbox.get([*ids, *(outer for id in ids for outer in containers_of(id))], False)}
    _require_documents(components, source, ledger, [id for id in ids if id not in pushed], anyway)
    must_wait = is_busy(components, source) or bool(store.unfinished())
    store.add(identity_of(components.file, components.ledger, source), ids)
    ledgers, notes = components.ledger.sources(), []
    for name, theirs in same_documents(components.file, components.ledger, source, ids).items():
        known = [one for id in theirs for one in ledgers[name].ids_within(id)] if name in ledgers else []
        if known and name != source:
            store.note_unfinished(name)
            notes.append(f'the source "{name}" reads the same documents, so they are erased there too')
        if must_wait or name != source:  # otherwise an ordinary delete follows at once, with nothing to reconcile
            _drop_beside_a_run(components, name, known)
    if any(outer in pushed and outer not in ids for id in ids for outer in containers_of(id)):
        notes.append(
            "the pushed file that it is in is still stored whole; push that again without it, or forget it too"
        )
    return notes


def allow_again(file: JobFile, source: str, ids: Sequence[str], control: Control) -> None:
    """Ends the keeping out. The next complete run indexes them, if the source still has them."""
    with open_components(file) as components, ExitStack() as locks:
        _source_ledger(components, source, ids)
        store = components.ledger.forgotten
        await_lock(components.ledger.lock_forgetting, locks, control)
        affected = same_documents(file, components.ledger, source, ids)
        for name in sorted(affected):
            await_source(components, name, locks, control)
        forgotten = components.forgotten(source)
        for id in ids:
            if not forgotten.holds(id):
                raise JobError(f'{id!r:.200} is not a forgotten id of the source "{source}", so nothing was changed')
            owners = store.owners_of(identity_of(file, components.ledger, source), id)
            if others := sorted(owners & file.sources.keys() - affected.keys()):
                raise JobError(
                    f'this would also let {id!r:.200} back into "{others[0]}", which once read the same as "{source}", '
                    "so nothing was changed. Remove the source that was made as a copy, and add it under a new name"
                )
        with components.ledger.transaction():
            for name, theirs in affected.items():
                identity = identity_of(file, components.ledger, name)
                for id in theirs:
                    store.remove(identity, id)
                if ledger := components.ledger.sources().get(name):
                    ledger.checksums.clear()
                    ledger.fetch_again([outer for id in theirs for outer in containers_of(id)])


def _require_documents(
    components: Components, source: str, ledger: SourceLedger | None, ids: Sequence[str], anyway: bool
) -> None:
    forgotten = components.forgotten(source)
    for id in ids:
        if forgotten.holds(id) or (ledger and ledger.get([id])):
            continue
        if ledger and next(ledger.ids_beginning(id.removesuffix("/") + "/"), None):
            raise JobError(
                f"{id!r:.200} is a folder, so nothing was forgotten. Name its documents, and exclude it in the job"
            )
        if not anyway:
            raise JobError(
                f'the source "{source}" has no document {id!r:.200}, so nothing was forgotten. Look up its exact id '
                f"(`indexfeed explain {source} ID`), or say that it is to be kept out all the same (`--anyway`)"
            )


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


def _drop_beside_a_run(components: Components, source: str, ids: Sequence[str]) -> None:
    with Components(components.file, components.ledger) as own, suppress(TargetError):  # `erase` tries again
        if ids and isinstance(own.target, DropsAtOnce):
            own.target.drop(source, ids)
