"""Carries out a batch of steps: marks them in flight, writes them, and deals with what the target refuses."""

import math
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

from msgspec.structs import replace

from indexfeed.access.resolver import Resolver
from indexfeed.ledger.items.item import Item
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.access.acl import NOBODY, Acl
from indexfeed.model.batches import pick
from indexfeed.model.contracts.forgetting import FORGOTTEN, Forgotten, NoneForgotten
from indexfeed.model.contracts.operations import Delete, SetAcl, Upserts, WriteBatch
from indexfeed.model.contracts.target import Absent, Fault, Rejected, Repeated, Shareable, Target, WriteGuard
from indexfeed.model.errors import LedgerError, TargetError, describe
from indexfeed.model.report import Count
from indexfeed.model.stopwatch import Stopwatch
from indexfeed.sync.deliver import steps
from indexfeed.sync.deliver.markers import Overdue, commit
from indexfeed.sync.deliver.steps import Action, Decision, Steps

_WRITE_ORDER: tuple[Action, ...] = ("delete", "set_acl", "upsert")  # as in a WriteBatch


class Flight(NamedTuple):
    """A batch that has been written, and waits for a commit. Without a number, it touched only the ledger."""

    number: int | None
    counts: Counter[Count | None]
    incomplete: int
    """How many were sent with a value left out."""
    example: Item | None


class Sender:
    """For one source. Thread-safe, as long as no id is in two calls at once."""

    def __init__(
        self,
        ledger: SourceLedger,
        target: Target[Any],
        resolver: Resolver | None,
        index_is_new: bool,
        patience: float,
        stopwatch: Stopwatch,
        guard: WriteGuard | None = None,
        forgotten: Forgotten | None = None,
    ) -> None:
        """Without a resolver, ACLs are left as they are unless the document is to be hidden."""
        self.released_acls = 0
        """About how many items have lost an ACL, which the ledger may now be keeping for no item."""
        self.has_doubts = False
        """Whether the target may hold something that it should not, because it refused a write or did not confirm."""
        self._guard = guard
        self._forgotten = NoneForgotten() if forgotten is None else forgotten
        self._stopwatch = stopwatch
        self._index_is_new = index_is_new
        self._patience = patience
        self._overdue: Overdue | None = None
        self._ledger = ledger
        self._target = target
        self._resolver = resolver
        self._opening = threading.Lock()
        self._committing = threading.Lock()
        self._opened = False

    def send(self, batch: Steps, resend: bool = False) -> Iterator[Flight]:
        """With `resend`, a document is sent even if the target has the same content."""
        yield from self._send(batch, resend)
        if batch.ready.ids and (too_late := self._forgotten_meanwhile(batch)):
            yield from self._send(Steps.of([steps.deleted(item, FORGOTTEN) for item in too_late]), resend=False)

    def _forgotten_meanwhile(self, batch: Steps) -> list[Item]:
        """It asks after the write, so that either this sees a `forget`, or that one's own delete follows the write."""
        forgotten = self._forgotten
        forgotten.refresh()
        if not forgotten:
            return []
        ids = [item.id for item in batch.new_items if forgotten.holds_member(item.id, item.parent or item.id)]
        if ids:
            forgotten.note_found()
        return [item for item in self._ledger.get(ids).values() if item.live]

    def _send(self, batch: Steps, resend: bool) -> Iterator[Flight]:
        # A refused write is followed by at most one more, which narrows access to what stayed behind.
        for _ in range(2):
            batch, acls = self._resolve(batch)
            decisions = steps.decide(batch, acls, resend)
            rows = _rows_by_action(decisions)
            number = secrets.randbits(62) + 1 if rows else None
            batch = self._mark_in_flight(batch, decisions, acls, number)
            faults = self._write(batch, decisions, acls, rows) if rows else {}
            counts = Counter([decision.count for decision in decisions])
            counts.subtract(decisions[row].count for row in faults)
            noted = [batch.new_items[row] for row in batch.ready.notes if decisions[row].action == "upsert"]
            incomplete = [item for item in noted if item.no_text != "needs_ocr"]  # those have a note of their own
            flight = Flight(number, counts, len(incomplete), incomplete[0] if incomplete else None)
            if not faults:
                yield flight
                return
            batch = self._record_faults(batch, decisions, faults)
            yield flight

    def commit(self, then: Callable[[], None] = lambda: None) -> None:
        """Make what has been sent durable. `then` shares the transaction that records it."""
        with self._committing:
            if self._overdue:  # that commit may still hold the target, which every further call would wait for
                raise self._overdue
            try:
                with self._stopwatch.timing("commit"):
                    commit(self._ledger, self._target, self._patience, then)
            except Overdue as error:
                self._overdue = error
                raise

    def open(self) -> None:
        """Move the marker before the first write, so that no backup of the ledger from before it still matches."""
        with self._opening:
            if not self._opened:
                self.commit()
                self._opened = True

    def _resolve(self, batch: Steps) -> tuple[Steps, list[Acl | None]]:
        """The ACL that each row's document should have in the target. If an aliaser fails, so do the steps."""
        is_readable = [new.content is not None and not new.hidden for new in batch.new_items]
        at_hand = list(compress(batch.acls, is_readable))
        digests = (
            new.acl for new, acl in zip(compress(batch.new_items, is_readable), at_hand, strict=True) if acl is None
        )
        stored = {} if all(at_hand) else self._ledger.acls.get(digests)
        final: dict[str, Acl] = {}
        try:
            if self._resolver:
                final = self._resolver.acls([*stored.values(), *filter(None, at_hand)])
                if errors := self._resolver.acl_errors:
                    self._ledger.acl_errors.put({digest: errors[digest] for digest in final if digest in errors})
        except (LedgerError, TargetError):
            raise
        except Exception as error:
            batch = _unresolved(batch, f"an aliaser failed: {describe(error)}")
        return batch, [NOBODY if new.hidden else final.get(new.acl or "") for new in batch.new_items]

    def _mark_in_flight(
        self, batch: Steps, decisions: Sequence[Decision], acls: Sequence[Acl | None], flight: int | None
    ) -> Steps:
        """Returns the batch with its items as the ledger now has them."""
        items = steps.in_flight(batch, decisions, acls, flight)
        old_items = [(old, new) for old, new in zip(batch.old_items, items, strict=True) if old]
        self.released_acls += sum(
            1 for old, new in old_items if old.acl and (old.acl != new.acl or old.sent_acl != new.sent_acl)
        )
        if flight:
            self.open()
        # An ACL with rules even if it is not sent: after a lost ledger, the target has groups whose rules are lost.
        final = [
            acl
            for acl, own, decision in zip(acls, batch.acls, decisions, strict=True)
            if acl is not own and acl and (acl.rules or decision.action in ("upsert", "set_acl"))
        ]
        with self._stopwatch.timing("ledger"):
            self._ledger.acls.add([*filter(None, batch.acls), *final])
            self._ledger.save(items, flight, (old.scope for old, _ in old_items))
        return replace(batch, new_items=items)

    def _write(
        self, batch: Steps, decisions: Sequence[Decision], acls: Sequence[Acl | None], rows: dict[Action, list[int]]
    ) -> dict[int, Fault]:
        """Returns the faults by row."""
        operations = _operations(batch, decisions, acls, rows)
        with self._stopwatch.timing("write"):
            if self._guard and isinstance(self._target, Shareable):
                results = self._target.write_fenced(self._ledger.name, operations, self._guard)
            else:
                results = self._target.write(self._ledger.name, operations)
        if len(results) != len(operations):
            raise TargetError(f"the target gave {len(results)} results for {len(operations)} operations")
        if not any(results):
            return {}
        in_order = [row for action in _WRITE_ORDER for row in rows.get(action, ())]
        faults = {row: fault for row, fault in zip(in_order, results, strict=True) if fault}
        if repeated := [row for row, fault in faults.items() if isinstance(fault, Repeated)]:
            self._ledger.save([replace(batch.new_items[row], suspect=self._late()) for row in repeated])
        # A new index may lack a document that the old one has. The ledger must go on telling of that document.
        harmless = (Repeated, Absent) if self._index_is_new else (Repeated,)
        return {row: fault for row, fault in faults.items() if not isinstance(fault, harmless)}

    def _record_faults(self, batch: Steps, decisions: Sequence[Decision], faults: dict[int, Fault]) -> Steps:
        """The flight must not land while the ledger claims what the target refused. Returns what is left to do."""
        if any(decisions[row].action != "upsert" or not isinstance(one, Rejected) for row, one in faults.items()):
            self.has_doubts = True
        failed = {row: batch.step(row) for row in faults}
        old_digests = {row: step.old.acl or "" for row, step in failed.items() if step.old}
        old_acls = self._ledger.acls.get(old_digests.values())
        until = self._late()
        after = Steps.of(
            [
                steps.after_fault(
                    step, decisions[row].action, faults[row], old_acls.get(old_digests.get(row, "")), until
                )
                for row, step in failed.items()
            ]
        )
        self._ledger.update(resolved_by=None)
        return self._mark_in_flight(after, [Decision(None, None)] * len(faults), [None] * len(faults), None)

    def _late(self) -> int:
        return steps.now() + math.ceil(self._target.late_seconds)


def _rows_by_action(decisions: Sequence[Decision]) -> dict[Action, list[int]]:
    """Only the actions that occur."""
    actions = [decision.action for decision in decisions]
    return {
        wanted: [row for row, action in enumerate(actions) if action == wanted]
        for wanted in set(actions)
        if wanted is not None
    }


def _operations(
    batch: Steps, decisions: Sequence[Decision], acls: Sequence[Any], rows: dict[Action, list[int]]
) -> WriteBatch:
    deletes, set_acls, upserts = (rows.get(action, []) for action in _WRITE_ORDER)
    ready, chosen = batch.ready.take(upserts), pick(decisions, upserts)
    return WriteBatch(
        [Delete(batch.new_items[row].id) for row in deletes],
        [SetAcl(batch.new_items[row].id, acls[row]) for row in set_acls],
        Upserts(
            ready.ids,
            ready.documents,
            pick(acls, upserts),
            ready.content_hashes,
            ready.packed,
            new=[decision.is_new for decision in chosen],
            known=[decision.is_known for decision in chosen],
        ),
    )


def _unresolved(batch: Steps, reason: str) -> Steps:
    """No document can be sent without its final ACL, so the result has none."""
    documents = len(batch.ready.ids)
    rows = map(batch.step, range(len(batch.new_items)))
    return Steps.of([steps.unresolved(step, row < documents, reason) for row, step in enumerate(rows)])
