"""`sync SOURCE --id ID`: reads some items again now. If a run or a follower is writing the source, that does it."""

import secrets
import time
from collections.abc import Callable, Mapping, Sequence

from indexfeed.job.components import Components, open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.ledger.items.item import Item
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.ledger.live.inbox import chunks_of
from indexfeed.model.contracts.live import Changed
from indexfeed.model.contracts.outcomes import containers_of, id_fault
from indexfeed.model.counting import counted
from indexfeed.model.errors import IndexfeedError, JobError, SourceError, describe
from indexfeed.model.report import Count, Report, SourceReport
from indexfeed.operations.live.session import open_session, require_synced
from indexfeed.operations.vectors import add_vectors
from indexfeed.query.explain import state_and_reason
from indexfeed.sync.control.locking import writing_between_runs
from indexfeed.sync.control.options import Control, Interrupted, Options
from indexfeed.sync.live.looking_up import why_no_look_up

MAX_IDS = 10_000
_LOOK_SECONDS = 0.02
_NOTES = 10


def refresh_and_enrich(file: JobFile, name: str, ids: Sequence[str], control: Control) -> Report:
    """With the vectors, as any sync. Scans get their OCR after the next whole one."""
    with open_components(file) as components:
        report = refresh(components, name, ids, control)
    return add_vectors(file, report, Options(), control)


def refresh(components: Components, name: str, ids: Sequence[str], control: Control) -> Report:
    """Returns once the target has them. The ids of members stand for their entries."""
    started, own = time.monotonic(), SourceReport()
    report = Report(sources={name: own})
    ids = entry_ids(components, name, ids)
    ledger, inbox = components.ledger.source(name), components.ledger.inbox(name)
    before = _items(ledger, ids)
    request = submit(components, name, ids)
    try:
        apply_hints(components, name, control, is_done=lambda: not inbox.has(request))
    except Interrupted:
        report.interrupted = True
    except IndexfeedError as error:
        own.status, own.error, report.job_error = "failed", describe(error), isinstance(error, JobError)
        own.notes.append("the ids are kept, and the next sync reads them")
    else:
        forgotten = components.forgotten(name)
        _count(own, [id for id in ids if not forgotten.holds(id)], before, _items(ledger, ids))
        if kept_out := sum(map(forgotten.holds, ids)):
            own.notes.append(f"{counted(kept_out, 'id was forgotten, and stays', 'ids were forgotten, and stay')} out")
    report.seconds = own.seconds = round(time.monotonic() - started, 3)
    report.add_up()
    return report


def entry_ids(components: Components, name: str, ids: Sequence[str]) -> list[str]:
    """The entries to read for these documents. Raises JobError if the request cannot be carried out."""
    file = components.file
    file.require_sources([name], file.sources)
    if reason := why_no_look_up(file.sources[name]):
        raise JobError(f'the source "{name}" cannot read single items: {reason}. Sync all of it')
    if not 0 < len(ids) <= MAX_IDS:
        raise JobError(f"name between 1 and {MAX_IDS:,} ids")
    if fault := next(filter(None, map(id_fault, ids)), None):
        raise JobError(fault)
    require_synced(components, name)
    known = components.ledger.source(name).get([*ids, *(outer for id in ids for outer in containers_of(id)[:1])])
    return list(dict.fromkeys(_entry_of(id, known) for id in ids))


def submit(components: Components, name: str, ids: Sequence[str]) -> str:
    """Stores the ids for whoever writes the source next. Returns the request, for `Inbox.has`."""
    request, inbox = secrets.token_hex(8), components.ledger.inbox(name)
    inbox.error = None  # so that the caller sees only a new failure
    forgotten = components.forgotten(name)
    inbox.put(chunks_of(Changed([id for id in ids if not forgotten.holds(id)]), request))
    return request


def apply_hints(components: Components, name: str, control: Control, is_done: Callable[[], bool]) -> None:
    """Applies the source's hints whenever nobody else does, until `is_done`. Raises if a look-up fails."""
    ledger, inbox = components.ledger, components.ledger.inbox(name)

    def waits() -> bool:
        control.check()
        if is_done():
            return False
        if error := inbox.error:
            raise SourceError(error)
        time.sleep(_LOOK_SECONDS)
        return True

    def is_last() -> bool:
        return is_done() and not ledger.is_followed(f"sources.{name}")

    while True:
        with writing_between_runs(ledger, name) as is_mine:
            if is_mine:
                with open_session(components, name, inbox, control, finishes=is_last) as session:
                    while not session.is_over() and waits():
                        session.tend()
        if not waits():
            return


def _entry_of(id: str, known: Mapping[str, Item]) -> str:
    if item := known.get(id):
        return item.parent or id
    return next((outer for outer in containers_of(id)[:1] if outer in known), id)


def _items(ledger: SourceLedger, ids: Sequence[str]) -> dict[str, Item]:
    """With their members."""
    members = {member.id: member for some in ledger.members(ids).values() for member in some}
    return ledger.get(ids) | members


def _count(report: SourceReport, ids: Sequence[str], before: Mapping[str, Item], after: Mapping[str, Item]) -> None:
    """From the ledger, since another process may have done the work."""
    notes = []
    for id in dict.fromkeys([*ids, *before, *after]):
        new = after.get(id)
        if count := _what_happened(before.get(id), new):
            setattr(report, count, getattr(report, count) + 1)
        if count is None:
            notes.append(f"{id}: neither the source nor the index has this id")
        elif new and (count in ("failed", "held") or new.hidden):
            notes.append(f"{id}: {state_and_reason(new)[1]}")
            report.status = "partial"
    report.notes += notes[:_NOTES]


def _what_happened(old: Item | None, new: Item | None) -> Count | None:
    was_there = bool(old and old.content)
    if new is None or not new.live:
        return "deleted" if was_there else None
    if new.held:
        return "held"
    if new.state != "indexed":
        return "skipped" if new.state == "skipped" else "failed"
    if old is None or not was_there:
        return "added"
    if old.content != new.content:
        return "updated"
    return "acl_updated" if old.sent_acl != new.sent_acl else "unchanged"
