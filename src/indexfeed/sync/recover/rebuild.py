"""`sync --rebuild`: fills a new index under a copy of the ledger, and lets the two take over only together.

Until the swap, the real ledger describes the old index, and other runs go on narrowing access to it.
After a crash between the swap and the ledger's turn, their
markers differ, and the next run reconciles them.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from indexfeed.job.components import Components
from indexfeed.job.file.job_file import JobFile
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.ledger.ledger import Ledger
from indexfeed.model.contracts.target import Listable, Rebuildable, Target
from indexfeed.model.counting import counted
from indexfeed.model.errors import JobError, TargetError, describe
from indexfeed.model.report import Report, SourceReport
from indexfeed.sync.control.locking import await_sources, writing
from indexfeed.sync.control.options import Control, Options
from indexfeed.sync.deliver.steps import UNCONFIRMED
from indexfeed.sync.recover.drift import side_by_side
from indexfeed.sync.recover.reconcile import reconcile
from indexfeed.sync.recover.recovery import recover
from indexfeed.sync.recover.verify import compare
from indexfeed.sync.source_run import SourceRun

RunSource = Callable[[Components, str, Options, SourceReport], bool]
"""Syncs one source into a report, and says whether every scope was listed."""


def require_rebuildable(components: Components, options: Options) -> None:
    if options.sources or options.changes or not options.delete:
        raise JobError(
            "a rebuild takes every source whole, so it cannot be limited to a source, to the changes (`--changes`) "
            "or to a run without deletes (`--no-delete`)"
        )
    if not (isinstance(components.target, Rebuildable) and isinstance(components.target, Listable)):
        raise components.file.error(
            "target.type",
            f'a "{components.file.target.type}" target cannot be rebuilt; send everything again (`--full`)',
        )


class Rebuild:
    """If `run` raises, the old index serves on, unless the swap was made."""

    def __init__(
        self, components: Components, options: Options, control: Control, report: Report, run_source: RunSource
    ) -> None:
        self._components = components
        self._options = options
        self._control = control
        self._report = report
        self._run_source = run_source
        self._narrowed: dict[str, SourceReport] = {}
        """What this run has done to the old index."""

    def run(self, names: Sequence[str], locks: ExitStack) -> None:
        """`locks` holds every source's lock. They are let go while the new index fills."""
        components, old = self._components, self._components.target
        assert isinstance(old, Rebuildable)
        old.prepare()
        try:
            self._narrow_the_old_index(names)
            _require_no_strangers(components, names)
            with ExitStack() as stack:
                new = stack.enter_context(closing(old.successor()))
                assert isinstance(new, Rebuildable)
                stack.callback(_discard, new)
                for name in names:
                    components.ledger.replays(name).clear()
                    stack.callback(components.ledger.replays(name).clear)
                copy = stack.enter_context(components.ledger.copy())
                locks.close()
                self._fill(names, copy, new)
                names = list(dict.fromkeys([*names, *components.ledger.sources()]))
                await_sources(components.ledger, names, locks, self._control)
                self._catch_up(copy, new)
                self._replay(names, copy, new)  # most of them, so that followers wait only for the last few
                for name in names:
                    stack.enter_context(writing(components.ledger, name, self._control))
                self._replay(names, copy, new)
                self._delete_forgotten(copy, new)
                _require_no_strangers(components, names)
                old.give_way_to(new)
                self._report.rebuilt = True
                components.ledger.adopt(copy)
                self._delete_forgotten(components.ledger, old)  # what was forgotten during the swap
                for name in names:
                    components.ledger.renames.source_caught_up(name)
        finally:
            self._count()

    def _narrow_the_old_index(self, names: Sequence[str]) -> None:
        """Deletes and losses of access do not wait for the new one, which may take hours, or fail."""
        components = self._components
        for name in names:
            # Or a lost ledger would leave nothing to measure a loss against.
            with writing(components.ledger, name, self._control):
                recover(components.ledger.source(name), components.target)
            if components.ledger.source(name).census().documents:
                narrowing = replace(self._options, rebuild=False, full=False, narrow_only=True)
                self._run_source(components, name, narrowing, self._narrowed.setdefault(name, SourceReport()))
                with writing(components.ledger, name, self._control):
                    if ledger := components.ledger.sources().get(name):
                        recover(ledger, components.target)

    def _fill(self, names: Sequence[str], copy: Ledger, new: Target[Any]) -> None:
        with Components(self._components.file, copy) as trial:
            trial.target, trial.home = new, self._components.ledger
            for name in names:
                copy.source(name).update(marker=None, attempted=None)
                if copy.source(name).open_flights():  # a follower's, at the moment of the copy
                    copy.source(name).recover(UNCONFIRMED, None)
                self._report.sources[name] = SourceReport()
                self._sync(trial, name, self._report.sources[name], full=True)

    def _catch_up(self, copy: Ledger, new: Target[Any]) -> None:
        """Read again the sources that were synced meanwhile, so that the swap brings nothing back."""
        real, copied = self._components.ledger, copy.sources()
        stamps = {name: ledger.state.narrowed for name, ledger in real.sources().items()}
        names = [name for name, ledger in copied.items() if ledger.state.narrowed != stamps.get(name)]
        if not names:
            return
        with Components(self._present_file, copy) as trial:
            trial.target, trial.home = new, real
            for name in names:
                for values in real.marks(f"sources.{name}", "store").pages():  # such as entries that have left a feed
                    copy.marks(f"sources.{name}", "store").put(values)
                copied[name].cursors.clear()
                own, later = self._report.sources[name], SourceReport()
                try:
                    self._sync(trial, name, later, full=False)
                finally:
                    own.status, own.error, own.held, own.failed = later.status, later.error, later.held, later.failed
                    own.added += later.added
                    own.deleted += later.deleted

    @cached_property
    def _present_file(self) -> JobFile:
        """The job as it is once the new index has been filled. It may have been tightened meanwhile."""
        file = self._components.file.with_text(None)
        if file.target.settings != self._components.file.target.settings:
            raise _refusal("the target's settings were changed while it was filled")
        return file

    def _replay(self, names: Sequence[str], copy: Ledger, new: Target[Any]) -> None:
        """Apply to the new index the hints that the old one has had meanwhile."""
        real = self._components.ledger
        for name in names:
            replays, inbox = real.replays(name), copy.inbox(name)
            if not (heads := replays.all_heads()) or name not in self._present_file.sources:
                continue
            inbox.clear()
            for chunk in replays.filled(heads):
                inbox.put([chunk])
            with Components(self._present_file, copy) as trial:
                trial.target, trial.home = new, real
                options = Options((name,), changes=True, rebuild=True)
                run = SourceRun(trial, name, options, self._control, None, SourceReport(), inbox)
                with run.only_hints(finishes=lambda: True) as (worker, _):
                    pass
            if worker.error:
                raise _refusal(f'the latest changes of "{name}" could not be read: {describe(worker.error)}')
            replays.remove(heads)

    def _delete_forgotten(self, ledger: Ledger, target: Target[Any]) -> None:
        """A `forget` beside the rebuild has reached only the old index."""
        real = self._components.ledger
        for name in real.forgotten.unfinished().keys() & ledger.sources().keys():
            with Components(self._components.file, ledger) as trial:
                trial.target, trial.home = target, real
                SourceRun(trial, name, Options((name,), rebuild=True), self._control, None, SourceReport()).forget()

    def _sync(self, trial: Components, name: str, report: SourceReport, full: bool) -> None:
        """An approval was used up on the old index. What is held now, nobody has seen."""
        options = replace(self._options, full=full, approve_deletes=False)
        _require_whole(name, self._run_source(trial, name, options, report), report)
        if ledger := trial.ledger.sources().get(name):
            assert isinstance(trial.target, Listable)
            _require_nothing_lost(ledger, trial.target, self._options.approve_deletes, self._control)
            ledger.update(census=ledger.census())

    def _count(self) -> None:
        sources = self._report.sources
        if not self._report.rebuilt:  # nothing of the new index has come about
            for name, source in sources.items():
                sources[name] = SourceReport(source.status, held=source.held, failed=source.failed, error=source.error)
        for name, narrowed in self._narrowed.items():
            source = sources.setdefault(name, SourceReport(narrowed.status, held=narrowed.held, error=narrowed.error))
            source.deleted += narrowed.deleted
            if not self._report.rebuilt:
                source.acl_updated, source.updated = narrowed.acl_updated, narrowed.updated


def _discard(new: Rebuildable) -> None:
    with suppress(TargetError):  # the next rebuild removes it
        new.discard()


def _require_no_strangers(components: Components, names: Sequence[str]) -> None:
    target = components.target
    assert isinstance(target, Rebuildable) and isinstance(target, Listable)
    if target.lists_all:
        strangers = target.size(besides=names)
    else:
        batches = (batch for name in names for batch in side_by_side(components.ledger.source(name), target))
        strangers = target.size() - sum(
            bool(item and item.content and held) for batch in batches for item, held in batch
        )
    if strangers > 0:
        raise _refusal(
            f"it would lose {counted(strangers, 'document')} that another job or program put there; "
            "send everything again instead (`--full`)"
        )


def _require_whole(name: str, is_listed: bool, report: SourceReport) -> None:
    if report.status == "failed":
        raise _refusal(f'the source "{name}" failed')
    if not is_listed:
        raise _refusal(f'part of the source "{name}" could not be listed; an ordinary sync says which')
    if report.held:
        raise _refusal(
            f'it would lose {counted(report.held, "document")} of "{name}" whose deletes are held; '
            "review them after an ordinary sync, and approve them (`--approve-deletes`)"
        )


def _require_nothing_lost(ledger: SourceLedger, new: Listable, approved: bool, control: Control) -> None:
    """The new index is read back, so this also finds what the engine or a pipeline dropped."""
    drift = compare(ledger, new, control, [])
    lost = drift.missing + drift.unconfirmed
    if lost and not approved:
        example = (drift.examples.get("missing") or drift.examples["unconfirmed"])[0]
        raise _refusal(
            f'it would lose {counted(lost, "document")} of "{ledger.name}" that failed or are only kept, '
            f"such as {example!r:.80}; "
            "mend them, or approve their loss (`--approve-deletes`)"
        )
    if drift.status != "ok":
        reconcile(ledger, new)  # type: ignore[arg-type]


def _refusal(reason: str) -> TargetError:
    return TargetError(f"the index was not rebuilt, and the old one still serves: {reason}")
