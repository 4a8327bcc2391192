"""Narrows access to the documents in scopes that a pass could not list. They keep their content."""

from collections.abc import Sequence

from msgspec.structs import replace

from indexfeed.ledger.items.item import UNKNOWN, Item
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.access.acl import Acl
from indexfeed.model.access.gates import Gates
from indexfeed.model.contracts.scope import covering
from indexfeed.model.errors import storable
from indexfeed.sync.deliver import steps
from indexfeed.sync.deliver.delivery import Delivery
from indexfeed.sync.deliver.steps import Step
from indexfeed.sync.finish.sweep import HIDDEN_WHILE_HELD
from indexfeed.sync.scan.listing import Listing


def narrow_unlisted(ledger: SourceLedger, delivery: Delivery, listing: Listing) -> None:
    if listing.denied_scopes:
        _hide_denied(ledger, delivery, listing)
    delivery.drain()
    _apply_gates(ledger, delivery, listing)


def steps_for_unlisted(ledger: SourceLedger, listing: Listing, items: Sequence[Item]) -> list[Step]:
    """The steps of `narrow_unlisted`, for these items only."""
    batch: list[Step] = []
    acls = ledger.acls.get(item.acl for item in items)
    for item in items:
        if (scope := covering(item.scope, listing.denied_scopes)) is not None:
            batch += filter(None, [_denied(item, listing.denied_scopes[scope])])
        elif item.content and not item.hidden and (scope := covering(item.scope, listing.scope_gates)) is not None:
            batch.append(_within(item, acls.get(item.acl or ""), listing.scope_gates[scope]))
    changed = [step for step in batch if step.new != step.old]
    return _containers_reopened(ledger, changed) + changed


def _denied(item: Item, reason: str) -> Step | None:
    if item.hidden not in (None, HIDDEN_WHILE_HELD):
        return None
    return Step(item, replace(item, hidden=storable(f"access to its scope was denied: {reason}")))


def _hide_denied(ledger: SourceLedger, delivery: Delivery, listing: Listing) -> None:
    """Hide what lies in the scopes that the source refused access to, or might."""
    denied = listing.denied_scopes
    for page in ledger.unseen(listing.seen):
        scopes = {id: covering(scope, denied) for id, scope, _ in page}
        unplaced = {id: next(iter(denied)) for id, scope, _ in page if scope == UNKNOWN}
        reasons = {id: denied[scope] for id, scope in (scopes | unplaced).items() if scope is not None}
        delivery.send(
            [step for item in ledger.get(list(reasons)).values() if (step := _denied(item, reasons[item.id]))]
        )


def _apply_gates(ledger: SourceLedger, delivery: Delivery, listing: Listing) -> None:
    """A folder that cannot be listed still follows the folders above it."""
    if not listing.scope_gates:
        return
    for page in ledger.unseen(listing.seen):
        gates: dict[str, Gates] = {}
        for id, scope, _ in page:
            if (failed := covering(scope, listing.scope_gates)) is not None:
                gates[id] = listing.scope_gates[failed]
            elif scope == UNKNOWN:  # after a lost ledger, it could be in any of them
                gates[id] = next(iter(listing.scope_gates.values()))
        items = [item for item in ledger.get(list(gates)).values() if item.content and not item.hidden]
        acls = ledger.acls.get(item.acl for item in items)
        send_narrowed(ledger, delivery, [_within(item, acls.get(item.acl or ""), gates[item.id]) for item in items])


def send_narrowed(ledger: SourceLedger, delivery: Delivery, batch: Sequence[Step]) -> None:
    """For steps that narrow access until the source lists their entries again."""
    changed = [step for step in batch if step.new != step.old]
    if changed:
        delivery.send(_containers_reopened(ledger, changed) + changed)
        delivery.drain()  # the next page may hold more members of the same entry


def _containers_reopened(ledger: SourceLedger, batch: Sequence[Step]) -> list[Step]:
    """Members get their permissions back through their entry, even if that has no document to narrow."""
    parents = {step.new.parent for step in batch if step.new.parent} - {step.new.id for step in batch}
    items = ledger.get(list(parents)).values()
    return [Step(item, replace(item, source_acl=UNKNOWN)) for item in items if item.source_acl != UNKNOWN]


def _within(item: Item, acl: Acl | None, gates: Gates) -> Step:
    return steps.provisional(item, None if acl is None else acl.within(gates), "its scope could not be listed")
