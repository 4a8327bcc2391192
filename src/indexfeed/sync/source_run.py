"""One source's part of a run.

scan -> compare -> fetch -> pipeline -> in flight -> write -> commit -> done -> sweep
"""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

from indexfeed.access.resolver import Resolver
from indexfeed.job.notices import access_notices
from indexfeed.job.parts import Parts
from indexfeed.model.digest import digest
from indexfeed.model.errors import IndexfeedError
from indexfeed.model.report import Count, SourceReport
from indexfeed.model.source import ChangeFeed
from indexfeed.model.target import Listable
from indexfeed.sync import markers, steps
from indexfeed.sync.delivery import Delivery
from indexfeed.sync.listing import Listing
from indexfeed.sync.options import Control, Options
from indexfeed.sync.permissions import align_permissions
from indexfeed.sync.reconcile import check_suspects, reconcile
from indexfeed.sync.sender import Sender
from indexfeed.sync.sweep import Sweep, SweepRules
from indexfeed.sync.traversal import Checkpoint, Route, Traversal, unfinished
from indexfeed.sync.work import Work

_SENT: tuple[Count, ...] = ("added", "updated", "acl_updated")


class SourceRun:
    """The caller holds the source's lock. The counts in `report` are of what is durable, even if `run` raises."""

    def __init__(self, parts: Parts, name: str, options: Options, control: Control, report: SourceReport) -> None:
        self.report = report
        self._parts = parts
        self._name = name
        self._options = options
        self._control = control
        self._book = parts.ledger.source(name)
        self._target = parts.target
        self._documents_at_start = 0
        self._unchanged = 0
        self._unidentified = 0
        self._error: Exception | None = None

    def run(self) -> None:
        """Raises whatever kept the source from being read to its end, after doing all else that it can."""
        self._regain_footing()
        if self._name in self._parts.file.sources:
            self._follow_source()
        else:
            self._retire()
        if self._error:
            raise self._error

    def _regain_footing(self) -> None:
        """Make the ledger true again after a crash, or after the target or the ledger was replaced."""
        book, target = self._book, self._target
        if book.open_flights():
            book.recover(steps.UNCONFIRMED, steps.now() + math.ceil(late) if (late := target.late_seconds) else None)
        marker = target.markers().get(self._name)
        if markers.in_step(book.state, marker):
            book.update(marker=marker, attempted=None)
            return
        differed = reconcile(book, target)
        if differed or marker or book.state.marker:
            markers.commit(book, target)
            found = "differed" if isinstance(target, Listable) else "are sent again; extras in it cannot be found"
            self.report.notes.append(f"the target did not match the ledger: {differed:,} documents {found}")

    def _follow_source(self) -> None:
        parts, book, options = self._parts, self._book, self._options
        source = parts.source(self._name)
        settings = source.settings
        pipeline = parts.pipeline(self._name, source)
        resolver = parts.resolver(self._name)
        resend = options.full or not settings.skip_unchanged
        rules = SweepRules(
            delete_missing=settings.delete_missing,
            delete_now=options.delete,
            approve=options.approve_deletes,
            hide_held=settings.hide_held,
        )
        if book.state.last_good is None:
            self.report.notes += access_notices(source)
        if not self._book.census().documents:
            book.update(resolved_by=resolver.fixed_naming, ignore_case=parts.settings.ignore_case)
        if book.state.resolved_by != resolver.fixed_naming:
            book.update(resolved_by=None)
        with self._delivering(resolver) as delivery:
            try:
                pipeline.start()
                shortcuts_hold_for = settings.model_dump(mode="json", exclude={"batch_size", "hide_held"})
                self._drop_stale_shortcuts(digest([shortcuts_hold_for, pipeline.checksum]), resend)
                required = pipeline.checksum if parts.settings.pipeline_checksum else None
            except IndexfeedError:
                align_permissions(book, delivery, resolver)
                raise
            work = Work(book, source, pipeline, required, options.delete and settings.delete_missing)
            progress = partial(self._control.progress, self._name)
            route = Route(book, source, pipeline, work, delivery, parts.settings.workers, progress)
            self._converge(route, rules, resend)
            if self._suspects_were_wrong():
                # What this run has held, nobody has seen yet, so a second sweep approves nothing.
                self._converge(route, replace(rules, approve=False), resend=False)
                self._suspects_were_wrong()
            before = delivery.counts["acl_updated"]
            align_permissions(book, delivery, resolver)
            self._unchanged -= delivery.counts["acl_updated"] - before  # the scan took these for unchanged
            book.update(ignore_case=parts.settings.ignore_case)
        self._tidy()

    def _converge(self, route: Route, rules: SweepRules, resend: bool) -> None:
        if self._options.changes:
            assert isinstance(route.source, ChangeFeed)
            with self._listing(route) as listing:
                Traversal(route, self._book.census(), listing, resend).follow(route.source)
            return
        if checkpoints := unfinished(self._book):
            # What was never reached comes first. Only a whole pass can tell what is missing, so one follows.
            self.report.notes.append("resumed an interrupted run")
            self._scan(route, None, checkpoints, resend=False)
        if not self._scan(route, rules, {}, resend, again_for_repeats=True):
            self._scan(route, rules, {}, resend=False)

    def _scan(
        self,
        route: Route,
        rules: SweepRules | None,
        checkpoints: dict[str, Checkpoint],
        resend: bool,
        again_for_repeats: bool = False,
    ) -> bool:
        """One pass, and with `rules` its sweep. Returns False if it found new repeats and left the sweep undone."""
        census = self._book.census()
        with self._listing(route) as listing:
            Traversal(route, census, listing, resend).scan(checkpoints)
            if again_for_repeats and listing.new_repeats:
                return False
            if rules:
                sweep = Sweep(self._book, route.delivery, listing, rules)
                sweep.run(census, self._documents_at_start)
                if sweep.spared:
                    why = "--no-delete" if rules.delete_missing else "delete_missing = false"
                    self.report.notes.append(f"{sweep.spared:,} missing documents were kept ({why})")
        return True

    @contextmanager
    def _listing(self, route: Route) -> Iterator[Listing]:
        """The last pass speaks for the run, less what an earlier one sent and so made unchanged."""
        earlier = Counter(route.delivery.counts)
        with closing(Listing()) as listing:
            try:
                yield listing
            finally:
                self._unchanged = listing.unchanged - sum(earlier[count] for count in (*_SENT, "unchanged", "skipped"))
                self._unidentified, self._error = listing.unidentified, listing.error
            self._book.update(problems=listing.problems)

    def _retire(self) -> None:
        """The source has left the job, so all of its documents are missing."""
        book = self._book
        self.report.notes.append("this source is no longer in the job")
        rules = SweepRules(
            "its source was removed from the job",
            delete_now=self._options.delete,
            approve=self._options.approve_deletes,
            # Its aliasers may have left with it, so its ACLs cannot be worked out again.
            hide_held=book.state.ignore_case not in (None, self._parts.settings.ignore_case),
        )
        with self._delivering(None) as delivery, closing(Listing()) as nothing:
            self._suspects_were_wrong()
            census = self._book.census()
            Sweep(book, delivery, nothing, rules).run(census, census.documents)
            align_permissions(book, delivery, None)
            book.update(problems=[])
        if not (self._book.census().documents or self._book.census().suspect):
            if book.state.marker:
                self._target.commit(self._name, None)
            book.drop()

    def _drop_stale_shortcuts(self, fingerprint: str, resend: bool) -> None:
        book = self._book
        if resend or fingerprint != book.state.fingerprint:
            with book.transaction():
                book.checksums.clear()
                book.checkpoints.clear()
                if self._options.full or fingerprint != book.state.fingerprint:
                    book.cursors.clear()
                book.update(fingerprint=fingerprint)

    def _suspects_were_wrong(self) -> bool:
        return bool(self._book.census().suspect and check_suspects(self._book, self._target))

    @contextmanager
    def _delivering(self, resolver: Resolver | None) -> Iterator[Delivery]:
        settings = self._parts.settings
        sender = Sender(self._book, self._target, resolver)
        delivery = Delivery(self._book, self._target, sender, settings.workers, settings.commit_interval, self._control)
        self._documents_at_start = self._book.census().documents
        try:
            with delivery:
                yield delivery
        finally:
            for count in (*_SENT, "deleted", "skipped"):
                setattr(self.report, count, delivery.counts[count])
            self.report.unchanged = max(0, self._unchanged + delivery.counts["unchanged"])
        if example := delivery.example:
            self.report.notes.append(
                f"{delivery.incomplete:,} documents were sent without some value. "
                f"In {example.id}, for one, {example.reason}"
            )
        self._judge()

    def _judge(self) -> None:
        census, report = self._book.census(), self.report
        report.failed, report.held = census.failed + self._unidentified, census.held
        if census.held:
            readable = "hidden" if census.hidden >= census.held else "still readable (hide_held = true hides them)"
            report.notes.append(
                f"{census.held:,} deletes are held, and those documents are {readable}. Review them with "
                f"`indexfeed status {self._name}`; approve with `indexfeed sync {self._name} --approve-deletes`"
            )
        unchecked = census.suspect if not isinstance(self._target, Listable) else 0
        if doubtful := census.pending + unchecked:
            report.notes.append(f"{doubtful:,} documents are not confirmed yet; a later run looks at them again")
        if report.failed or report.held or doubtful or self._book.state.problems:
            report.status = "partial"

    def _tidy(self) -> None:
        report, forget_before = self.report, steps.now() - int(self._parts.settings.remember_deletes)
        if 0 < self._book.census().oldest_delete < forget_before:
            self._book.prune_deleted(forget_before)
        if report.updated or report.acl_updated or report.deleted:
            self._book.acls.prune()
        last_good = self._book.state.last_good if self._error else steps.now()
        self._book.update(last_good=last_good, census=self._book.census())
