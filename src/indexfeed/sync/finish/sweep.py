"""After a whole pass: scopes that were listed to their end lose what was not seen in them."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from msgspec.structs import replace

from indexfeed.clients.scratch import scratch_database
from indexfeed.ledger.items.census import Baseline
from indexfeed.ledger.items.item import UNKNOWN, Item
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.contracts.outcomes import containers_of
from indexfeed.model.contracts.scope import covering, lineage
from indexfeed.sync.deliver import steps
from indexfeed.sync.deliver.delivery import Delivery
from indexfeed.sync.deliver.steps import Step
from indexfeed.sync.deliver.work import REPORTED_GONE
from indexfeed.sync.finish.hold import Loss
from indexfeed.sync.scan.listing import Listing

HIDDEN_WHILE_HELD = "its delete is held"
NO_LONGER_THERE = "it was no longer in the source"
_BATCH = 2000


@dataclass(frozen=True)
class SweepRules:
    at_start: Baseline
    """The source's documents when the run began."""
    reason: str = NO_LONGER_THERE
    delete_missing: bool = True
    delete_now: bool = True
    approve: bool = False
    held_by: float = math.inf
    """The approval covers what was held at this moment."""
    hide_held: bool = True
    cannot_list_all: bool = False
    """The source has forgotten what the ledger has, so the target may hold the only copy of an unknown document."""


class Sweep:
    def __init__(
        self, ledger: SourceLedger, delivery: Delivery, listing: Listing, rules: SweepRules, overtaken_scopes: set[str]
    ) -> None:
        """`overtaken_scopes` are those in which hints have been applied. It may grow meanwhile."""
        self._overtaken_scopes = overtaken_scopes
        self._spared = 0
        self._ledger = ledger
        self._delivery = delivery
        self._listing = listing
        self._rules = rules

    def run(self) -> int:
        """Returns how many missing documents the rules kept."""
        ledger, listing, rules = self._ledger, self._listing, self._rules
        # Also against the last settled sweep, or documents that have arrived since would dilute the loss.
        losses = [Loss(rules.at_start)]
        if ledger.state.baseline:
            losses.append(Loss(ledger.state.baseline, approved=ledger.lost_to_hints()))
        with closing(scratch_database("missing (id TEXT)")) as spool:
            if listing.may_lack_entries:
                for item in self._settle_unseen():
                    spool.execute("INSERT INTO missing VALUES (?)", (item.id,))
                    for loss in losses:
                        loss.add(item.number, self._is_approved(item))
            large = next((loss for loss in losses if loss.is_large), None)
            if large:  # first, so that a crash cannot leave held items without their measure
                ledger.update(baseline=large.remaining, unreported_deletes=0)
            rows = spool.execute("SELECT id FROM missing")
            while ids := [id for (id,) in rows.fetchmany(_BATCH)]:
                self._send([self._hold_or_delete(item, large is not None) for item in ledger.get(ids).values()])
        self._delivery.drain()
        if listing.complete and rules.delete_now and not large:
            ledger.update(baseline=ledger.census().baseline, unreported_deletes=0)
        self._store_checksums()
        return self._spared

    def _settle_unseen(self) -> Iterator[Item]:
        """Deletes, hides or spares each unseen item that needs no hold. Yields the others, which may be held."""
        listing = self._listing
        for unseen in self._unseen():
            ids = [id for id, scope in unseen if covering(scope, listing.unchanged_scopes) is None]
            listing.unchanged += len(unseen) - len(ids)
            items = self._ledger.get(ids).values()
            gone = listing.gone({item.parent or item.id for item in items})
            unopened = self._in_failed_entries(items)
            batch = []
            for item in items:
                reported = (item.parent or item.id) in gone
                if not reported and not self._was_listed(item):
                    continue
                if item.id in unopened:
                    batch.append(Step(item, replace(item, hidden="the entry that it may be part of failed")))
                elif item.content is not None and not (self._rules.delete_missing and self._rules.delete_now):
                    batch.append(self._spare(item))
                elif reported or item.content is None or item.state == "deleted":
                    batch.append(steps.deleted(item, REPORTED_GONE if reported else self._rules.reason))
                else:
                    yield item
            self._send(batch)

    def _unseen(self) -> Iterator[list[tuple[str, str]]]:
        """The id and scope of each live item that the pass did not list. It counts those that it can pass over."""
        ledger, listing = self._ledger, self._listing
        passed_over = listing.before.entries - listing.found_again
        for unseen in ledger.unseen(listing.seen, outside=listing.unchanged_scopes):
            passed_over -= sum(not is_member for _, _, is_member in unseen)
            yield [(id, scope) for id, scope, _ in unseen]
        if ledger.can_skip(listing.unchanged_scopes):
            members = ledger.members_within(listing.unchanged_scopes) if listing.before.members else 0
            listing.unchanged += passed_over + members

    def _was_listed(self, item: Item) -> bool:
        listing = self._listing
        if item.scope == UNKNOWN:  # found in the target, so it could belong to any scope
            return listing.complete and not listing.unchanged_scopes and not listing.any_uncertain
        # A scope that no partition has any more may live on, renamed, in one that failed.
        finished = listing.complete or covering(item.scope, listing.finished_scopes) is not None
        return finished and covering(item.scope, listing.failed_scopes) is None

    def _in_failed_entries(self, items: Collection[Item]) -> set[str]:
        """Items that were found in the target are not known as members until their entry has been fetched."""
        outer = [(item.id, entry) for item in items if item.scope == UNKNOWN for entry in containers_of(item.id)]
        entries = self._ledger.get([entry for _, entry in outer])
        return {id for id, entry in outer if entry in entries and entries[entry].state == "failed"}

    def _is_approved(self, item: Item) -> bool:
        return self._rules.approve and item.held is not None and item.held <= self._rules.held_by

    def _hold_or_delete(self, item: Item, large: bool) -> Step:
        # With a scope unlisted, part of a standing hold is out of sight, and the rest only looks small.
        waits = large or (item.held is not None and not self._listing.complete)
        waits = waits or covering(item.scope, self._listing.emptied_scopes) is not None
        waits = waits or (self._rules.cannot_list_all and item.scope == UNKNOWN)
        if self._is_approved(item) or not waits:
            return steps.deleted(item, self._rules.reason)
        return held(item, self._rules.hide_held)

    def _spare(self, item: Item) -> Step:
        self._spared += 1
        if self._rules.delete_missing:  # only not now, so the scope must be looked at again
            self._listing.unsettled_scopes.add(item.scope)
            return Step(item, replace(item))
        return Step(item, replace(_at_rest(item), held=None, reason="it is no longer in the source, and was kept"))

    def _send(self, batch: Sequence[Step]) -> None:
        self._delivery.send([step for step in batch if step.new != step.old])

    def _store_checksums(self) -> None:
        """A checksum promises that its scope needs no look, so it waits until every member is settled."""
        if not (checksums := self._listing.checksums):
            return
        with self._ledger.transaction():  # so that no hint is applied between the look and the write
            unsettled = {*self._ledger.unsettled_scopes(), *self._listing.unsettled_scopes, *self._overtaken_scopes}
            if UNKNOWN in unsettled:  # it could be a member of any scope
                return
            above = {outer for scope in unsettled for outer in lineage(scope)}
            failed = self._listing.failed_scopes
            settled = {s: c for s, c in checksums.items() if s not in above and covering(s, failed) is None}
            self._ledger.checksums.put(settled)


def held(item: Item, hide: bool) -> Step:
    hidden = None if item.hidden == HIDDEN_WHILE_HELD else item.hidden
    hidden = hidden or (HIDDEN_WHILE_HELD if hide else None)
    return Step(item, replace(_at_rest(item), held=item.held or steps.now(), hidden=hidden))


def _at_rest(item: Item) -> Item:
    """There is nothing left to try again for an item that is missing. If it returns, it is fetched."""
    if item.state == "indexed":
        return replace(item, repeats=None)
    return replace(item, state="indexed", version=None, repeats=None, reason=None)
