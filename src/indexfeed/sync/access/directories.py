"""Copies a directory's memberships into the ledger. No document is touched."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any

from msgspec.structs import replace

from indexfeed.access.answer import Answer
from indexfeed.job.components import Components
from indexfeed.ledger.identity.memberships import DirectoryState
from indexfeed.model.access.edge import Edge
from indexfeed.model.access.naming import Naming
from indexfeed.model.contracts.directory import Directory, Finding
from indexfeed.model.counting import counted
from indexfeed.model.report import DirectoryReport
from indexfeed.sync.access.contested import bar_contested_groups
from indexfeed.sync.control.options import Control
from indexfeed.sync.deliver.steps import now

_BATCH = 5000


def sync_directory(components: Components, name: str, approve: bool, control: Control) -> DirectoryReport:
    """All or nothing: if the directory fails, its last complete answer stays. One that has left the job is empty."""
    ledger, section = components.ledger, components.file.directories.get(name)
    before, started, report = ledger.memberships.states().get(name), now(), DirectoryReport(read=True)
    with _read(components, name, report, control) as (answer, digest, ids):
        authority = section.settings.authority if section else None
        state = DirectoryState(digest, report.memberships, started, components.aliasing(name), authority, ids)
        state.groups = answer.groups_digest()
        report.changed = before is None or before.digest != digest or (approve and before.held > 0)
        if before and not report.changed and before.groups == state.groups:
            state = replace(before, synced=started, aliasing=state.aliasing, authority=authority)
            ledger.memberships.change(name, state)
        else:
            if before:
                _keep_denying(components, name, answer, before, state, approve, report)
            _store(components, name, answer, before, state, control)
    if not section and not state.held:
        ledger.memberships.drop(name)
        ledger.groups.forget(name)
    note_hold(name, state, report)
    return report


def _keep_denying(
    components: Components,
    name: str,
    answer: Answer,
    before: DirectoryState,
    state: DirectoryState,
    approve: bool,
    report: DirectoryReport,
) -> None:
    """Adds to the answer what it has lost and must still deny, and to `state` how much of that is held."""
    with closing(components.ledger.memberships.all_of(name)) as pages:
        answer.recall(pages)
    # A source's own directory goes with it: its ACLs allow nobody whose groups are not known.
    lost_most = (name in components.file.directories or ":" not in name) and answer.lost_most()
    state.held = answer.keep_denying(newly_lost=lost_most, already_held=not approve)
    if state.held and before.ids:  # their ids are known for as long as they are held
        state.ids = f"{state.ids} and held"
    if renamed := answer.keep_former_names(is_spelt_alike=before.authority == state.authority):
        old, new = min(renamed)
        report.notes.append(
            f"{old} seems to be called {new} now, so a deny for it goes on applying to those members; "
            "if it is another group, list the old one without a member"
        )


def _store(
    components: Components,
    name: str,
    answer: Answer,
    before: DirectoryState | None,
    state: DirectoryState,
    control: Control,
) -> None:
    ledger = components.ledger
    with ledger.transaction():
        ledger.memberships.change(name, state, _told(answer.removed(), control), _told(answer.added(), control))
        is_respelt = before is not None and before.authority != state.authority
        if is_respelt:  # a deny under its old authority reaches nobody now
            ledger.groups.forget(name)
        if is_respelt or before is None or before.groups != state.groups:
            ledger.groups.add(name, answer.groups(with_last=not is_respelt))
            ledger.groups.set_partial(name, answer.partial)
        ledger.groups.set_foreign(name, answer.foreign_groups())
        bar_contested_groups(components)


@contextmanager
def _read(
    components: Components, name: str, report: DirectoryReport, control: Control
) -> Iterator[tuple[Answer, str, str | None]]:
    """Its answer under the final names, and that answer's digests."""
    directory = components.directory(name) if name in components.file.directories else None
    with closing(Answer(components.resolver(name), directory.context.naming if directory else Naming())) as answer:
        for batch in control.heartbeats.of(f'the directory "{name}"', lambda: _batches(directory)):
            control.check()
            answer.add(batch)
        digests = answer.finish()
        report.memberships = answer.count()
        report.notes += _notes(answer) if directory else ["this directory is no longer in the job"]
        if answer.errors:
            report.status = "partial"
        yield answer, *digests


def _batches(directory: Directory[Any] | None) -> Iterator[list[Finding]]:
    found = iter(directory.memberships() if directory else ())
    while batch := list(islice(found, _BATCH)):
        yield batch


def note_hold(name: str, state: DirectoryState, report: DirectoryReport) -> None:
    if state.held:
        report.status, report.held = "failed" if report.error else "partial", state.held
        report.notes.append(
            f"it lost most of its memberships or names at once. "
            f"{counted(state.held, 'no longer allows, and goes', 'no longer allow, and go')} on denying "
            f"until you approve (`indexfeed sync {name} --approve-deletes`)"
        )


def _notes(answer: Answer) -> Iterator[str]:
    if answer.errors:
        name = min(answer.errors)
        yield f"{counted(len(answer.errors), 'name')} could not be mapped, such as {name}: {answer.errors[name]}"
    if dropped := answer.dropped - answer.errors.keys():
        users = counted(len(dropped), "user")
        yield f"an aliaser drops {users}, such as {min(dropped)}, so their groups allow them nothing"
    if answer.partial:
        reason = answer.partial[min(answer.partial)]
        groups = counted(len(answer.partial), "group lacks", "groups lack")
        yield f"{groups} members, so what denies them may be hidden. In one, {reason}"
    if answer.shared:
        names = counted(len(answer.shared), "name belongs", "names belong")
        yield f"{names} to several accounts and so can only deny, such as {min(answer.shared)}"


def _told(pages: Iterable[Sequence[Edge]], control: Control) -> Iterator[Sequence[Edge]]:
    for page in pages:
        control.edges_changed(page)
        yield page
