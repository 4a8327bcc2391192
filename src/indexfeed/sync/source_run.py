"""One source's part of a run: recover, pass over the source, sweep, and align permissions.

`scan/flow.py` has the path that each entry takes during a pass.
"""

import math
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from itertools import count
from typing import Any

from indexfeed.access.resolver import Resolver
from indexfeed.job.components import Components
from indexfeed.job.file.inputs import SettingsWatch
from indexfeed.job.identity.earlier_access import earlier_settings
from indexfeed.job.identity.notices import access_notices, unknown_groups, unmapped_notices
from indexfeed.job.identity.stated_access import access_refusal, access_settings
from indexfeed.job.origin import identity_of
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.ledger.items.source_state import AccessSettings
from indexfeed.ledger.live.inbox import Inbox
from indexfeed.model.contracts.source import LeadingFeed, Source, feed_of
from indexfeed.model.contracts.target import Listable
from indexfeed.model.counting import counted
from indexfeed.model.errors import JobError, SourceError
from indexfeed.model.report import SourceReport
from indexfeed.model.stopwatch import Stopwatch
from indexfeed.pipeline.pipeline import Pipeline
from indexfeed.sync.access.permissions import align_permissions
from indexfeed.sync.access.renaming import record_aliases
from indexfeed.sync.control.options import Control, Interrupted, Options
from indexfeed.sync.deliver import steps
from indexfeed.sync.deliver.delivery import Delivery
from indexfeed.sync.deliver.narrowing import NarrowingWork
from indexfeed.sync.deliver.overtaking import Overtaking
from indexfeed.sync.deliver.sender import Sender
from indexfeed.sync.deliver.work import Work
from indexfeed.sync.finish.forgetting import delete_forgotten
from indexfeed.sync.finish.ocr_notice import note_waiting_scans
from indexfeed.sync.finish.summary import write_summary
from indexfeed.sync.finish.sweep import Sweep, SweepRules
from indexfeed.sync.finish.tally import Tally
from indexfeed.sync.finish.tightening import hide_strangers, tighten
from indexfeed.sync.finish.unlisted import narrow_unlisted
from indexfeed.sync.live.hint_worker import HintWorker
from indexfeed.sync.recover.reconcile import check_suspects
from indexfeed.sync.recover.recovery import recover
from indexfeed.sync.scan.bookmarks import unfinished
from indexfeed.sync.scan.feed_pass import FeedPass
from indexfeed.sync.scan.full_scan import FullScan
from indexfeed.sync.scan.leading_feed import pass_over, to_follow
from indexfeed.sync.scan.listing import Listing
from indexfeed.sync.scan.needed_fields import require_fields
from indexfeed.sync.scan.pass_context import Cluster, PassContext
from indexfeed.sync.scan.rereading import reread_after_ocr, reread_for_new_limits, reread_for_new_parsers
from indexfeed.sync.scan.shortcuts import discard_stale_shortcuts


class SourceRun:
    """The caller holds the source's writing lock. `report` counts what is durable, even if `run` raises."""

    def __init__(
        self,
        components: Components,
        name: str,
        options: Options,
        control: Control,
        cluster: Cluster | None,
        report: SourceReport,
        inbox: Inbox | None = None,
        settings_watch: SettingsWatch | None = None,
    ) -> None:
        """The hints in `inbox` are applied beside its passes. With `settings_watch`, `run` may raise Outdated."""
        self._settings_watch = settings_watch
        self.is_listed = False
        """Whether its last pass listed every scope."""
        self._components = components
        self._name = name
        self._options = options
        self._control = control
        self._cluster = cluster
        self._report = report
        self._stopwatch = Stopwatch()
        self._ledger = components.ledger.source(name)
        self._target = components.target
        self._inbox = inbox
        self._overtaking = Overtaking(inbox.read_again) if inbox else None
        self._hints: HintWorker | None = None
        self._applying_hints = ExitStack()
        self._earlier_access: list[AccessSettings] = []
        self._held_by = options.reviewed.newest if options.reviewed else math.inf

    def run(self) -> None:
        """Raises whatever kept the source from being read to its end, after doing all else that it can."""
        started = time.monotonic()
        try:
            self._run()
        finally:
            report = self._report
            report.seconds = round(report.seconds + time.monotonic() - started, 3)
            self._stopwatch.add(report.stages, report.slowest)  # a rebuild runs a source more than once
            report.stages, report.slowest = self._stopwatch.stages(), self._stopwatch.slowest

    def _run(self) -> None:
        if self._options.narrow_only:
            self._ledger.update(narrowed=secrets.token_hex(8))
        if not self._options.rebuild:  # its ledger is meant to speak of documents that the new index lacks
            self._report.notes += recover(self._ledger, self._target, self._options.reconcile)
            if self._name in self._components.home.forgotten.unfinished():
                self._delete_forgotten()
        if self._name in self._components.file.sources:
            self._sync(self._components.source(self._name))
        else:
            self._retire()

    def forget(self) -> list[str]:
        """Only delete what has been forgotten. Returns the ids that the ledger has of that."""
        self._target.prepare()
        if not self._options.rebuild:
            recover(self._ledger, self._target)
        return self._delete_forgotten()

    def _delete_forgotten(self) -> list[str]:
        ledger, job = self._ledger, self._components.settings
        sender = Sender(ledger, self._target, None, False, job.completion_timeout, self._stopwatch)
        with Delivery(ledger, self._target, sender, 1, job.commit_interval, self._control) as delivery:
            return delete_forgotten(ledger, delivery, self._components.forgotten(self._name))

    def realign(self) -> bool:
        """Only give its documents the ACLs that they should have now. Returns whether all could be given theirs."""
        ledger, resolver = self._ledger, self._components.resolver(self._name)
        self._target.prepare()
        recover(ledger, self._target)
        with self._delivering(resolver) as (delivery, _):
            align_permissions(ledger, delivery, resolver)
        return ledger.state.translated_by is not None and not ledger.count_acl_errors()

    @contextmanager
    def only_hints(self, finishes: Callable[[], bool]) -> Iterator[tuple[HintWorker, SourceLedger]]:
        """Applies hints for the block, and makes no pass. The source must have been synced under these settings."""
        assert self._inbox
        ledger, source = self._ledger, self._components.source(self._name)
        if not self._options.rebuild:
            self._report.notes += recover(ledger, self._target)
        resolver = self._resolver(source)
        with self._delivering(resolver) as (delivery, _):
            context = self._pass_context(source, delivery, trusts_witnesses=True)
            worker = HintWorker(context, self._components, self._inbox, self._new_numbers(), None)
            with worker.running(finishes):
                yield worker, ledger
        known = ledger.aliases.some(list(resolver.aliased))
        ledger.aliases.put({user: name for user, name in resolver.aliased.items() if user not in known})
        ledger.update(census=ledger.census())

    def _resolver(self, source: Source[Any]) -> Resolver:
        """Also notes whether every document still has the ACL that it would give."""
        ledger, resolver = self._ledger, self._components.resolver(self._name)
        if not ledger.census().documents:
            aliasing = self._components.aliasing(self._name)
            ledger.update(resolved_by=resolver.fixed_naming, aliasing=aliasing, authority=source.settings.authority)
        elif ledger.state.resolved_by != resolver.fixed_naming or ledger.acl_errors.any():
            ledger.update(resolved_by=None)
        return resolver

    def _sync(self, source: Source[Any]) -> None:
        ledger, aliasing = self._ledger, self._components.aliasing(self._name)
        had_documents = ledger.census().documents > 0
        identity = identity_of(self._components.file, self._components.home, self._name)
        self._components.home.forgotten.follow(identity)
        ledger.update(origin=identity.origin, roots=dict(identity.roots))
        resolver = self._resolver(source)
        context = None
        with self._delivering(resolver) as (delivery, tally), self._applying_hints:
            try:
                self._note_access(source, had_documents)
                context = self._pass_context(source, delivery)
            except (JobError, SourceError) as error:  # doubtful documents must still be hidden
                tally.error = error
                self._tighten(delivery, error)
            else:
                self._applying_hints.enter_context(_closing_after_success(context))
                self._start_hints(context, tally)
                self._make_passes(context, tally)
            with tally.after_the_last_pass():
                if align_permissions(ledger, delivery, resolver):
                    record_aliases(self._components, ledger, resolver.aliased)
            ledger.update(aliasing=aliasing)
        if self._cluster:
            self._report.notes += self._cluster.notes()
        self._report.notes += unmapped_notices(resolver.unmapped)
        if resolver.translator:
            self._report.notes += unmapped_notices(resolver.translator.unmapped)
        if context and not tally.error:
            self._add_config_warnings(context.pipeline, had_documents)
        if not had_documents:  # it only records them, so that the next run can tell whether they have changed
            reread_for_new_parsers(ledger)
        note_waiting_scans(self._report, ledger.state.summary, source.settings.extraction)
        self._prune_and_record(read_to_its_end=tally.error is None and not self._options.narrow_only)
        if tally.error:
            raise tally.error

    def _start_hints(self, context: PassContext, tally: Tally) -> None:
        """They are applied until the source's run ends. Steps from other machines could not be overtaken."""
        if self._inbox is None or context.cluster:
            return
        tally.numbers = self._new_numbers()
        self._hints = HintWorker(
            context, self._components, self._inbox, tally.numbers, self._overtaking, self._settings_watch
        )
        # A follower goes on with what is left, and its hints may never end.
        self._applying_hints.enter_context(self._hints.running(lambda: not self._is_followed()))

    def _is_followed(self) -> bool:
        section = self._components.file.sources[self._name]
        return section.is_live and self._components.home.is_followed(section.place)

    def _new_numbers(self) -> Iterator[int]:
        return count(self._ledger.census().last_number + 1)

    def _note_access(self, source: Source[Any], has_documents: bool) -> None:
        """Record who may read, before any document is sent under those settings. Raises if the job does not say."""
        ledger, file, naming = self._ledger, self._components.file, source.context.naming
        earlier = self._earlier_access = earlier_settings(file, self._name, naming, ledger.state)
        if refusal := access_refusal(file, self._name, earlier if has_documents or ledger.state.last_good else ()):
            raise refusal
        present = access_settings(file, self._name, naming)
        if ledger.state.last_good is None or earlier[-1:] != [present]:
            self._report.notes += access_notices(source)
        access = [*(one for one in earlier if one != present), present]
        ledger.update(access=access, acl_rule=None, shows_held=not source.settings.hide_held)

    def _pass_context(self, source: Source[Any], delivery: Delivery, trusts_witnesses: bool = False) -> PassContext:
        ledger, job, options = self._ledger, self._components.settings, self._options
        pipeline = self._components.pipeline(self._name, source, self._stopwatch)
        pipeline.start()
        resend = discard_stale_shortcuts(ledger, source, pipeline, self._target.layout, options)
        if not options.narrow_only:
            reread_after_ocr(ledger)
            reread_for_new_limits(ledger, source.settings.extraction)
            if job.pipeline_checksum:
                reread_for_new_parsers(ledger)
        declared, witnesses = require_fields(
            self._components, self._name, source, pipeline, ledger.state, self._control, trusts_witnesses
        )
        ledger.update(declared_fields=declared, witnesses=witnesses)
        may_delete = options.delete and source.settings.delete_missing
        rules_changed = len({one.rules for one in ledger.state.access}) > 1
        is_required = rules_changed or (job.pipeline_checksum and (pipeline.may_keep_out or not options.narrow_only))
        kind = NarrowingWork if options.narrow_only else Work
        work = kind(ledger, source, pipeline, pipeline.checksum if is_required else None, may_delete)
        # A rebuild's new index and its copy of the ledger are this process's own.
        is_live = self._components.file.sources[self._name].is_live
        stays_here = options.rebuild or options.narrow_only or source.is_local or is_live
        return PassContext(
            ledger,
            source,
            pipeline,
            work,
            delivery,
            job.workers,
            self._control,
            resend,
            cluster=None if stays_here else self._cluster,
            narrow_only=options.narrow_only,
        )

    def _make_passes(self, context: PassContext, tally: Tally) -> None:
        settings = context.source.settings
        rules = SweepRules(
            at_start=self._ledger.census().baseline,
            delete_missing=settings.delete_missing,
            delete_now=self._options.delete,
            approve=self._options.approve_deletes,
            held_by=self._held_by,
            hide_held=settings.hide_held,
            cannot_list_all=context.source.lists_from_store,
        )
        if self._options.changes:  # a feed does not tell of every document
            self._tighten(context.delivery, None)
        elif not context.narrow_only and (checkpoints := unfinished(self._ledger)):
            # What was never reached comes first. Only a whole pass can tell what is missing, so one follows.
            self._report.notes.append("resumed an interrupted run")
            with tally.one_pass() as listing:
                leads = isinstance(feed_of(context.source), LeadingFeed)
                FullScan(context, listing).whole(checkpoints, besides=self._ledger.cursors.all() if leads else ())
        self._pass(context, tally, rules)
        if tally.complete and not self._options.changes:  # every ACL has been made again, or hidden
            self._ledger.update(authority=settings.authority)
        if context.resend and not tally.error:
            self._ledger.update(full_unfinished=False)
        if self._check_suspects():
            # What this run has held, nobody has seen yet, so a second sweep approves nothing.
            self._pass(replace(context, resend=False), tally, replace(rules, approve=False))
            tally.overtaken = self._check_suspects()

    def _pass(self, context: PassContext, tally: Tally, rules: SweepRules, first: Listing | None = None) -> None:
        """List the source, deliver what has changed, and sweep. `--changes` only reads the change feed.

        A second pass is given the `first`. It chooses among an id's copies, or confirms what is missing.
        """
        feed, options = feed_of(context.source), self._options
        if options.changes and feed and not isinstance(feed, LeadingFeed):
            with tally.one_pass() as listing:
                FeedPass(context, listing, self._moves_cursors(context)).follow(feed)
                narrow_unlisted(self._ledger, context.delivery, listing)
            return
        followed, from_feed = self._follow_leading_feed(context, tally)
        with tally.one_pass() as listing:
            if followed and from_feed:
                pass_over(self._ledger, listing, followed, from_feed)
            FullScan(context, listing, first.short_repeats if first else ()).whole({}, besides=followed)
            if self._overtaking and self._overtaking.has_claims:  # what a hint has added may have been listed too
                listing.may_overcount = True
            may_have_missed = listing.complete and listing.may_lack_entries and context.source.may_miss_entries()
            if first and may_have_missed:
                for item in self._ledger.get(listing.all_gone()).values():  # a reported delete needs no confirming
                    first.seen.discard(item.number)
                listing.seen.merge(first.seen.blocks)
            must_confirm = may_have_missed and rules.delete_missing and rules.delete_now
            if first or not (listing.new_repeats or must_confirm):
                self._sweep(context.delivery, listing, rules)
                self._tighten(context.delivery, listing.error, listing)
                if options.delete:  # or the feed would never tell of what this run has spared
                    starts = listing.feed_starts.items()
                    self._ledger.cursors.put({key: start for key, start in starts if key not in listing.failed_scopes})
                return
        self._pass(replace(context, resend=False), tally, rules, listing)

    def _follow_leading_feed(self, context: PassContext, tally: Tally) -> tuple[set[str], Listing | None]:
        """Returns the partitions that need no scan after that, and what the feed found. Most sources have none."""
        feed = feed_of(context.source)
        if not isinstance(feed, LeadingFeed) or context.resend or not self._ledger.cursors.any():
            return set(), None
        waiting = to_follow(context, feed, self._options.changes)
        # Also the feeds of those that are about to be listed, or the deletes that they report could be held.
        with tally.one_pass() as listing:
            FeedPass(context, listing, self._moves_cursors(context)).follow_some(feed, waiting)
            narrow_unlisted(self._ledger, context.delivery, listing)
        return waiting.keys() - listing.to_relist, listing

    def _moves_cursors(self, context: PassContext) -> bool:
        return self._options.delete and not context.narrow_only

    def _sweep(self, delivery: Delivery, listing: Listing, rules: SweepRules) -> None:
        with self._stopwatch.timing("sweep"):
            narrow_unlisted(self._ledger, delivery, listing)
            overtaken = self._overtaking.scopes if self._overtaking else set()
            spared = Sweep(self._ledger, delivery, listing, rules, overtaken).run()
        if spared:
            why = (
                ", as this run deletes nothing (`--no-delete`)" if rules.delete_missing else " (delete_missing = false)"
            )
            self._report.notes.append(f"{counted(spared, 'missing document was', 'missing documents were')} kept{why}")

    def _tighten(self, delivery: Delivery, error: Exception | None, listing: Listing | None = None) -> None:
        if isinstance(error, JobError) and f"{self._name}.acl." in error.place:
            self._ledger.update(access=self._earlier_access)  # that acl was refused, so it is not in force
        elif self._ledger.state.access:
            tighten(
                self._ledger, delivery, listing.seen if listing else (), listing.unchanged_scopes if listing else ()
            )
            hide_strangers(self._ledger, delivery, self._components.resolver(self._name))

    def _add_config_warnings(self, pipeline: Pipeline, had_documents: bool) -> None:
        report = self._report
        if pipeline.entries >= self._ledger.census().entries:
            report.notes += pipeline.config_warnings()
        if had_documents and report.skipped and not self._ledger.census().documents:
            report.status = "partial"
            report.notes.append("all of its documents were skipped, so none is left in the index")
        report.notes += unknown_groups(self._components, pipeline.barriers)

    def _retire(self) -> None:
        """The source has left the job, so all of its documents are missing."""
        ledger = self._ledger
        self._report.notes.append("this source is no longer in the job")
        self._check_suspects()
        rules = SweepRules(
            at_start=ledger.census().baseline,
            reason="its source was removed from the job",
            delete_now=self._options.delete,
            approve=self._options.approve_deletes,
            held_by=self._held_by,
            # Its ACLs are not worked out again, so they must not depend on an aliaser or on memberships.
            hide_held=not ledger.state.shows_held
            or not self._components.is_plain(self._name, ledger.state.aliasing)
            or bool(self._components.translating),
        )
        with self._delivering(None) as (delivery, tally), tally.one_pass() as nothing:
            self._sweep(delivery, nothing, rules)
            align_permissions(ledger, delivery, None)
        if not (ledger.census().documents or ledger.census().suspect):
            if ledger.state.marker:
                self._target.commit(self._name, None)
            self._components.ledger.renames.source_caught_up(self._name)
            self._components.ledger.forgotten.retire(self._name)
            ledger.drop()

    def _check_suspects(self) -> int:
        if not (suspects := self._ledger.census().suspect):
            return 0
        if lost := self._components.home.sessions(self._name).stragglers(self._target.late_seconds):
            checked = counted(suspects, "document is", "documents are")
            note = f"{checked} checked on every run, as {', '.join(lost)} was lost and may still write"
            if not any(" was lost and " in one for one in self._report.notes):
                self._report.notes.append(note)
        with self._hints.paused() if self._hints else nullcontext():
            return check_suspects(self._ledger, self._target, for_longer=bool(lost))

    @contextmanager
    def _delivering(self, resolver: Resolver | None) -> Iterator[tuple[Delivery, Tally]]:
        ledger, target, job = self._ledger, self._target, self._components.settings
        guard = self._cluster.moment if self._cluster else None
        sender = Sender(
            ledger,
            target,
            resolver,
            self._options.rebuild,
            job.completion_timeout,
            self._stopwatch,
            guard,
            self._components.forgotten(self._name),
        )
        delivery = Delivery(
            ledger, target, sender, job.workers, job.commit_interval, self._control, overtaking=self._overtaking
        )
        tally = Tally(self._report, ledger, delivery, self._options.changes)
        try:
            with delivery:
                yield delivery, tally
        except Interrupted:
            write_summary(ledger, ledger.count_acl_errors())
            raise
        finally:
            tally.count()
        self.is_listed = tally.complete
        acl_errors = ledger.count_acl_errors()
        tally.judge(acl_errors, suspects_are_checked=isinstance(target, Listable))
        write_summary(ledger, acl_errors)
        ledger.update(released_acls=ledger.state.released_acls + sender.released_acls)

    def _prune_and_record(self, read_to_its_end: bool) -> None:
        ledger = self._ledger
        forget_before = steps.now() - int(self._components.settings.remember_deletes)
        if 0 < ledger.census().oldest_delete < forget_before:
            ledger.prune_deleted(forget_before)
        if ledger.state.released_acls > ledger.census().documents // 100:  # it reads every item twice
            ledger.acls.prune()
            ledger.update(released_acls=0)
        last_good, last_complete = ledger.state.last_good, ledger.state.last_complete
        if read_to_its_end:
            last_good = steps.now()
            if self._options.kind == "complete" and self.is_listed:
                last_complete = last_good
        ledger.update(last_good=last_good, last_complete=last_complete, census=ledger.census())


@contextmanager
def _closing_after_success(context: PassContext) -> Iterator[None]:
    """After a stop, workers still need the pipeline to finish the batches that they have begun."""
    yield
    context.pipeline.close()
