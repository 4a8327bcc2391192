"""Copies a directory's memberships into the ledger. No document is touched."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any

from msgspec.structs import replace

from indexfeed.access.answer import Answer
from indexfeed.job.parts import Parts
from indexfeed.ledger.database import chunks
from indexfeed.ledger.memberships import DirectoryState
from indexfeed.model.directory import Account, Directory, Membership
from indexfeed.model.edge import Edge
from indexfeed.model.ids import id_in
from indexfeed.model.naming import Naming
from indexfeed.model.report import DirectoryReport
from indexfeed.sync.options import Control
from indexfeed.sync.steps import now

_BATCH = 5000


def sync_directory(parts: Parts, name: str, approve: bool, control: Control) -> DirectoryReport:
    """All or nothing: if the directory fails, its last complete answer stays. One that has left the job is empty."""
    memberships, section = parts.ledger.memberships, parts.file.directories.get(name)
    before, started, report = memberships.states().get(name), now(), DirectoryReport(read=True)
    with _read(parts, name, report, control) as (answer, digest, ids):
        authority = section.settings.authority if section else None
        state = DirectoryState(digest, report.memberships, started, parts.aliasing(name), authority, ids)
        report.changed = before is None or before.digest != digest or (approve and before.held > 0)
        if before and not report.changed:
            state = replace(before, synced=started, aliasing=state.aliasing, authority=authority)
            memberships.change(name, state)
        else:
            if before:
                with closing(memberships.all_of(name)) as pages:
                    answer.recall(pages)
                # A source's own directory goes with it: its ACLs allow nobody whose groups are not known.
                lost_most = (section is not None or ":" not in name) and answer.lost_most()
                state.held = answer.keep_denying(newly_lost=lost_most, already_held=not approve)
                if state.held and before.ids:  # their ids are known for as long as they are held
                    state.ids = f"{ids} and held"
            memberships.change(name, state, _told(answer.removed(), control), _told(answer.added(), control))
    if not section and not state.held:
        memberships.drop(name)
    note_hold(name, state, report)
    return report


def note_renames(parts: Parts, name: str, state: DirectoryState) -> None:
    """Before the directory or any source takes new names from the aliasers, whether or not the others will."""
    books = parts.ledger.sources().items()
    sources = [f"sources.{source}" for source, book in books if not parts.is_plain(source, book.state.aliasing)]
    parts.ledger.renames.note(name, renames_in(parts, name, state), sources)


def renames_in(parts: Parts, name: str, state: DirectoryState) -> list[tuple[str, str | None]]:
    """Each name in its last answer that the aliasers now spell otherwise, and that spelling. None if they drop it."""
    if parts.is_plain(name, state.aliasing):
        return []
    resolver, renamed = parts.resolver(name), list[tuple[str, str | None]]()
    # An account's own SID and GUID are logins too, and never pass through the aliasers.
    names = [
        (old, raw, allows)
        for old, raw, allows in parts.ledger.memberships.aliased(name)
        if not (state.ids and old == raw and id_in(old))
    ]
    for some in chunks(names, _BATCH):
        final = resolver.principals({raw for _, raw, _ in some})
        renamed += [(old, new) for old, raw, _ in some for new in final[raw].names if new != old]
        renamed += [(old, None) for old, raw, allows in some if allows and not final[raw].names]
    return renamed


@contextmanager
def _read(
    parts: Parts, name: str, report: DirectoryReport, control: Control
) -> Iterator[tuple[Answer, str, str | None]]:
    """Its answer under the final names, and that answer's digests."""
    directory = parts.directory(name) if name in parts.file.directories else None
    with closing(Answer(parts.resolver(name), directory.context.naming if directory else Naming())) as answer:
        for batch in control.heartbeats.of(f'the directory "{name}"', lambda: _batches(directory)):
            control.check()
            answer.add(batch)
        digests = answer.finish()
        report.memberships = answer.count()
        report.notes += _notes(answer) if directory else ["this directory is no longer in the job"]
        if answer.errors:
            report.status = "partial"
        yield answer, *digests


def _batches(directory: Directory[Any] | None) -> Iterator[list[Membership | Account]]:
    found = iter(directory.memberships() if directory else ())
    while batch := list(islice(found, _BATCH)):
        yield batch


def note_hold(name: str, state: DirectoryState, report: DirectoryReport) -> None:
    if state.held:
        report.status, report.held = "failed" if report.error else "partial", state.held
        report.notes.append(
            f"it lost most of its memberships or names at once. {state.held:,} no longer allow, and go on denying "
            f"until you approve with `indexfeed sync {name} --approve-deletes`"
        )


def _notes(answer: Answer) -> Iterator[str]:
    if answer.errors:
        name = min(answer.errors)
        yield f"{len(answer.errors):,} names could not be mapped, such as {name}: {answer.errors[name]}"
    if dropped := answer.dropped - answer.errors.keys():
        yield f"an aliaser drops {len(dropped):,} users, such as {min(dropped)}, so their groups allow them nothing"
    if answer.shared:
        yield f"{len(answer.shared):,} names belong to several accounts and so only deny, such as {min(answer.shared)}"


def _told(pages: Iterable[Sequence[Edge]], control: Control) -> Iterator[Sequence[Edge]]:
    for page in pages:
        control.edges_changed(page)
        yield page
