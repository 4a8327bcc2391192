"""One stretch of applying a source's hints between its runs. It has components of its own, which stay warm."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from indexfeed.job.components import Components
from indexfeed.job.identity.notices import unresolved_notice
from indexfeed.job.identity.stated_access import access_settings
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.ledger.live.inbox import Inbox
from indexfeed.model.contracts.target import RunHooks
from indexfeed.model.errors import JobError, SourceError
from indexfeed.model.report import SourceReport, TargetReport
from indexfeed.sync.access.principals import keep_principals
from indexfeed.sync.access.renaming import note_renames, note_source_renames, renames_in
from indexfeed.sync.control.locking import is_writing_awaited
from indexfeed.sync.control.options import Control, Options
from indexfeed.sync.deliver.markers import in_step
from indexfeed.sync.finish.summary import write_summary
from indexfeed.sync.live.hint_worker import HintWorker
from indexfeed.sync.source_run import SourceRun

_LONGEST_SECONDS = 900
"""Its components have cached aliases, accounts and the like, which are then read again."""
_CRAWL_SECONDS = 5
_TARGET_SECONDS = 5
_RUN_SECONDS = 0.5
"""How often it looks for a run that waits. Such looks are most of what an idle follower costs."""
_SUMMARY_SECONDS = 1
_SUMMARY_SHARE = 0.01
"""Counting a source's items holds up its hints, so it takes no more of the time than this."""
_DIRECTORY_LOCK_SECONDS = 600


class NotSynced(JobError):
    """Hints only keep up what a run has brought about."""


class Session:
    def __init__(
        self,
        components: Components,
        ledger: SourceLedger,
        worker: HintWorker,
        memberships: str | None,
        notes: list[str],
    ) -> None:
        """`memberships` is their edition from before the worker's resolver was made, and `notes` are the recovery's."""
        self.worker = worker
        self.needs_pass = notes[0] if notes else None
        self._components = components
        self._ledger = ledger
        self._memberships = memberships
        self._started = time.monotonic()
        self._noted = self._summed_up = 0
        """How many documents had been written at the last look, and at the last summary."""
        self._next_summary = self._next_look_for_a_run = 0.0
        self._next_look_at_target = time.monotonic() + _TARGET_SECONDS

    def tend(self) -> None:
        """Call this often. It raises what has stopped the worker, and does what has to follow its writes."""
        self.worker.check()
        if self._noted != self.worker.written:
            self._noted = self.worker.written
            keep_principals(self._components, compare=False)  # for the derived groups that documents have brought
        if self._summed_up != self._noted and time.monotonic() >= self._next_summary:
            self._sum_up()

    def is_over(self) -> bool:
        components, ledger = self._components, self._components.ledger
        age = time.monotonic() - self._started
        if age > _LONGEST_SECONDS or (components.crawled and self._noted and age > _CRAWL_SECONDS):
            return True
        if time.monotonic() >= self._next_look_at_target:
            self._next_look_at_target = time.monotonic() + _TARGET_SECONDS
            state = self._ledger.state
            if state.marker and not in_step(state, components.target.markers().get(self._ledger.name)):
                # Unless a commit has come between, the index was wiped or replaced. The next session finds that out.
                return state is self._ledger.state
        if time.monotonic() >= self._next_look_for_a_run:
            self._next_look_for_a_run = time.monotonic() + _RUN_SECONDS
            if is_writing_awaited(ledger, self._ledger.name):
                return True
        return ledger.memberships.edition() != self._memberships

    def _sum_up(self) -> None:
        started, self._summed_up = time.monotonic(), self._noted
        write_summary(self._ledger, self._ledger.count_acl_errors())
        self._next_summary = started + max(_SUMMARY_SECONDS, (time.monotonic() - started) / _SUMMARY_SHARE)


@contextmanager
def open_session(
    outer: Components, name: str, inbox: Inbox, control: Control, finishes: Callable[[], bool]
) -> Iterator[Session]:
    """The caller holds the source's writing lock, on the ledger of `outer`. `finishes` is as for `HintWorker`."""
    with Components(outer.file, outer.ledger) as components:
        require_synced(components, name)
        memberships, target = components.ledger.memberships.edition(), components.target
        _note_renames(components)
        if isinstance(target, RunHooks):
            target.begin(control.stop)
        target.prepare()
        report = SourceReport()
        run = SourceRun(components, name, Options((name,), changes=True), control, None, report, inbox)
        with run.only_hints(finishes) as (worker, ledger):
            yield Session(components, ledger, worker, memberships, report.notes)
        if worker.written:
            keep_principals(components, compare=False)
            if isinstance(target, RunHooks):
                target.finish(1, TargetReport(), lambda: None)


def require_synced(components: Components, name: str) -> None:
    """Raises NotSynced unless a run has applied the settings that decide who may read the source."""
    file, ledger = components.file, components.ledger
    if file.settings.unresolved:
        raise file.error("unresolved", unresolved_notice(file.settings.unresolved))
    source_ledger = ledger.sources().get(name)
    if not source_ledger or not source_ledger.state.access:
        raise NotSynced(f'the source "{name}" has not been synced yet; run `indexfeed sync` first')
    states = ledger.memberships.states()
    for directory, section in file.directories.items():
        known = states.get(directory)
        if not known or (known.aliasing, known.authority) != (
            components.aliasing(directory),
            section.settings.authority,
        ):
            raise NotSynced(f"{section.place} has not been synced under its settings; run `indexfeed sync` first")
    state, authority = source_ledger.state, file.sources[name].settings.authority
    access = access_settings(file, name, components.naming(authority))
    if (state.access, state.aliasing, state.authority) != ([access], components.aliasing(name), authority):
        raise NotSynced(f'the permissions of the source "{name}" have new settings; run `indexfeed sync {name}` first')


def _note_renames(components: Components) -> None:
    """As a run does, before any document takes new names from the aliasers."""
    if not components.file.aliasers:
        return
    note_source_renames(components)
    ledger = components.ledger
    for name, state in ledger.memberships.states().items():
        with suppress(SourceError):  # an aliaser's outage, in which no document gets a new name
            if renames_in(components, name, state):
                with ledger.lock_directories(_DIRECTORY_LOCK_SECONDS):
                    note_renames(components, name, ledger.memberships.states().get(name, state))
