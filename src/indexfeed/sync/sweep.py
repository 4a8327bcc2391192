"""After a whole pass: scopes that were listed to their end lose what was not seen in them."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from msgspec.structs import replace

from indexfeed.clients.scratch import scratch_database
from indexfeed.ledger.item import UNKNOWN, Item
from indexfeed.ledger.source_ledger import SourceLedger
from indexfeed.model.errors import storable
from indexfeed.model.scope import covering, lineage
from indexfeed.sync import steps
from indexfeed.sync.delivery import Delivery
from indexfeed.sync.hold import judge
from indexfeed.sync.listing import Listing
from indexfeed.sync.steps import Step
from indexfeed.sync.work import REPORTED_GONE

_HIDDEN_WHILE_HELD = "its delete is held"
_BATCH = 2000


@dataclass(frozen=True)
class SweepRules:
    documents: int
    """How many the source had when the run began."""
    reason: str = "it was no longer in the source"
    delete_missing: bool = True
    delete_now: bool = True
    approve: bool = False
    hide_held: bool = False


class Sweep:
    def __init__(self, book: SourceLedger, delivery: Delivery, listing: Listing, rules: SweepRules) -> None:
        self._spared = 0
        self._book = book
        self._delivery = delivery
        self._listing = listing
        self._rules = rules

    def run(self) -> int:
        """Returns how many missing documents the rules kept."""
        listing, rules = self._listing, self._rules
        missing = approved = 0
        with closing(scratch_database("missing (id TEXT)")) as spool:
            for item in self._missing() if listing.found_again < listing.before.entries else ():
                spool.execute("INSERT INTO missing VALUES (?)", (item.id,))
                missing += 1
                approved += rules.approve and item.held is not None
            verdict = judge(missing, approved, rules.documents, self._book.state.held_of)
            if verdict.hold:  # first, so that a crash cannot leave held items without their measure
                self._book.update(held_of=verdict.held_of)
            rows = spool.execute("SELECT id FROM missing")
            while ids := [id for (id,) in rows.fetchmany(_BATCH)]:
                items = self._book.get(ids).values()
                self._send(
                    [self._hold(item) if self._waits(item, verdict.hold) else self._delete(item) for item in items]
                )
        self._delivery.drain()
        if listing.complete and rules.delete_now:
            self._book.update(held_of=verdict.held_of)
        self._store_checksums()
        return self._spared

    def _missing(self) -> Iterator[Item]:
        """The documents whose delete is subject to the hold. Every other unseen item is dealt with on the way."""
        listing = self._listing
        for page in self._book.live_numbers():
            unseen = [(id, scope) for id, number, scope in page if number not in listing.seen]
            ids = [id for id, scope in unseen if covering(scope, listing.unchanged_scopes) is None]
            listing.unchanged += len(unseen) - len(ids)
            items = self._book.get(ids).values()
            gone = listing.gone({item.parent or item.id for item in items})
            batch = []
            for item in items:
                reported = (item.parent or item.id) in gone
                if not reported and (denied := covering(item.scope, listing.denied_scopes)) is not None:
                    reason = storable(f"access to its scope was denied: {listing.denied_scopes[denied]}")
                    batch.append(Step(item, replace(item, hidden=item.hidden or reason)))
                elif not reported and not self._was_listed(item):
                    continue
                elif item.content is not None and not (self._rules.delete_missing and self._rules.delete_now):
                    batch.append(self._spare(item))
                elif reported or item.content is None or item.state == "deleted":
                    batch.append(steps.deleted(item, REPORTED_GONE if reported else self._rules.reason))
                else:
                    yield item
            self._send(batch)

    def _was_listed(self, item: Item) -> bool:
        if item.scope == UNKNOWN:  # found in the target, so it could belong to any scope
            return self._listing.complete and not self._listing.unchanged_scopes
        return covering(item.scope, self._listing.failed_scopes) is None

    def _waits(self, item: Item, hold: bool) -> bool:
        return hold and not (self._rules.approve and item.held is not None)

    def _delete(self, item: Item) -> Step:
        return steps.deleted(item, self._rules.reason)

    def _hold(self, item: Item) -> Step:
        hidden = None if item.hidden == _HIDDEN_WHILE_HELD else item.hidden
        hidden = hidden or (_HIDDEN_WHILE_HELD if self._rules.hide_held else None)
        return Step(item, replace(_at_rest(item), held=item.held or steps.now(), hidden=hidden))

    def _spare(self, item: Item) -> Step:
        self._spared += 1
        if self._rules.delete_missing:  # only not now, so the scope must be looked at again
            self._listing.unsettled_scopes.add(item.scope)
            return Step(item, item)
        return Step(item, replace(_at_rest(item), held=None, reason="it is no longer in the source, and was kept"))

    def _send(self, batch: Sequence[Step]) -> None:
        self._delivery.send([step for step in batch if step.new != step.old])

    def _store_checksums(self) -> None:
        """A checksum promises that its scope needs no look, so it waits until every member is settled."""
        if checksums := self._listing.checksums:
            troubled = {*self._book.unsettled_scopes(), *self._listing.unsettled_scopes}
            above = {outer for scope in troubled for outer in lineage(scope)}
            failed = self._listing.failed_scopes
            settled = {s: c for s, c in checksums.items() if s not in above and covering(s, failed) is None}
            self._book.checksums.put(settled)


def _at_rest(item: Item) -> Item:
    """There is nothing left to try again for an item that is missing. If it returns, it is fetched."""
    if item.state == "indexed":
        return replace(item, repeats=None)
    return replace(item, state="indexed", version=None, repeats=None, reason=None)
