"""Carries changed memberships into a target that has them spelt out, in groups of its own or in each ACL.

It covers every source, also those that the run does not name: whoever has left a group must not wait for their turn.
"""

from collections import Counter
from collections.abc import Collection

from indexfeed.job.components import Components
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.contracts.translation import Translates
from indexfeed.model.counting import counted
from indexfeed.model.report import Report, SourceReport, TargetReport
from indexfeed.sync.control.locking import writing
from indexfeed.sync.control.options import Control, Options
from indexfeed.sync.deliver import markers
from indexfeed.sync.scan.pass_context import Cluster
from indexfeed.sync.source_run import SourceRun

_SECONDS_TO_END = 1


class Expansions:
    def __init__(
        self,
        components: Components,
        running: Collection[str],
        control: Control,
        cluster: Cluster | None,
        report: TargetReport,
    ) -> None:
        """The caller holds the locks of the sources in `running`."""
        self._components = components
        self._running = running
        self._control = control
        self._cluster = cluster
        self._report = report
        self._rewritten: Counter[str] = Counter()

    def follow(self, afresh: bool = False, is_last: bool = False) -> None:
        components = self._components
        if not components.translating:
            return
        try:
            if isinstance(components.target, Translates):  # which that of a plan is not
                components.target.follow(components.people, afresh)
        finally:  # what it cannot do must not keep documents from being narrowed
            self._rewrite(components.translating.translator(components.people).version, is_last)

    def _rewrite(self, version: str, is_last: bool) -> None:
        components, source_ledgers = self._components, self._components.ledger.sources()
        known = {name for name, ledger in source_ledgers.items() if ledger.state.marker or ledger.state.attempted}
        if is_last and (lost := ", ".join(sorted(components.target.markers().keys() - known))):
            self._fall_short(f"the ledger lacks {lost}, whose documents take no changes of memberships until synced")
        for name, ledger in source_ledgers.items():
            if (
                name not in components.file.sources
                or ledger.state.translated_by == version
                or not ledger.census().documents
            ):
                continue
            self._control.check()
            if name not in self._running:
                self._visit(name, is_last)
            elif is_last or self._is_sure(ledger):  # otherwise its own run first confirms what would now be hidden
                self._realign(name)

    def count(self, report: Report) -> None:
        """The scan that followed took the rewritten documents for unchanged."""
        for name, count in self._rewritten.items():
            if source := report.sources.get(name):
                source.acl_updated += count
                source.unchanged = max(0, source.unchanged - count)
            else:
                self._report.acl_updated += count
                self._report.notes.append(f"the permissions of {counted(count, 'document')} of {name} were rewritten")

    def _visit(self, name: str, is_last: bool) -> None:
        # Its run may have just looked at the memberships for the last time, and is then about to end.
        with self._components.ledger.lock_source(name, _SECONDS_TO_END * is_last) as taken:
            if not taken:
                if is_last:
                    self._note(f"{name} is being synced, and takes the new memberships as that ends")
            elif not self._realign(name):
                self._fall_short(
                    f"some documents of {name} are hidden or keep their old permissions (`indexfeed failures {name}`)"
                )

    def _fall_short(self, note: str) -> None:
        self._report.status = "partial" if self._report.status == "ok" else self._report.status
        self._note(note)

    def _note(self, note: str) -> None:
        self._report.notes += [] if note in self._report.notes else [note]

    def _realign(self, name: str) -> bool:
        own = SourceReport()
        try:
            with writing(self._components.ledger, name, self._control):
                return SourceRun(self._components, name, Options(), self._control, self._cluster, own).realign()
        finally:
            self._rewritten += Counter({name: own.acl_updated})

    def _is_sure(self, ledger: SourceLedger) -> bool:
        return not ledger.open_flights() and markers.in_step(
            ledger.state, self._components.target.markers().get(ledger.name)
        )
