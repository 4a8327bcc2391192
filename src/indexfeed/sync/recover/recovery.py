"""Makes the ledger true again after a crash, or after the target or the ledger was replaced."""

import math
from functools import partial
from typing import Any

from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.contracts.target import Listable, Rebuildable, Target
from indexfeed.model.counting import counted
from indexfeed.sync.deliver import markers, steps
from indexfeed.sync.recover.drift import side_by_side
from indexfeed.sync.recover.reconcile import reconcile


def recover(source_ledger: SourceLedger, target: Target[Any], compare_all: bool = False) -> list[str]:
    """Returns notes for the report."""
    crashed = bool(source_ledger.open_flights())
    dismiss_workers(source_ledger, target)
    crashed = crashed or bool(source_ledger.open_flights())
    # A marker of no documents fits any index on Solr, and after a crash the counts say nothing either.
    is_unproven = crashed and not source_ledger.count_confirmed()[0]
    if crashed:
        suspect_until = steps.now() + math.ceil(target.late_seconds) if target.late_seconds else None
        source_ledger.recover(steps.UNCONFIRMED, suspect_until)
    marker, notes = target.markers().get(source_ledger.name), []
    in_step = markers.in_step(source_ledger.state, marker)
    compare_all = compare_all or (is_unproven and _holds_unsent(source_ledger, target))
    if compare_all or not in_step or not (crashed or _counts_agree(source_ledger, target)):
        differed = reconcile(source_ledger, target)
        if differed or (source_ledger.state.marker and not markers.in_step(source_ledger.state, marker)):
            found = "differed" if isinstance(target, Listable) else "will be sent again; extras in it cannot be found"
            notes.append(f"the target did not match the ledger: {counted(differed, 'document')} {found}")
    source_ledger.update(marker=marker, attempted=None)
    return notes


def dismiss_workers(source_ledger: SourceLedger, target: Target[Any], session: str | None = None) -> None:
    """Cut them off from the ledger, or only this one. What they were writing is unknown from now on, and suspect."""
    source_ledger.sessions.dismiss(
        partial(source_ledger.recover, steps.UNCONFIRMED, steps.now() + math.ceil(target.late_seconds)), session
    )


def _counts_agree(source_ledger: SourceLedger, target: Target[Any]) -> bool:
    """Documents can be deleted without their marker."""
    census = source_ledger.census()
    if not isinstance(target, Listable):
        return True
    if (count := target.count(source_ledger.name)) is None:
        return not isinstance(target, Rebuildable) or target.size() >= census.documents - census.suspect
    return count == census.documents


def _holds_unsent(source_ledger: SourceLedger, target: Target[Any]) -> bool:
    if not isinstance(target, Listable):
        return False
    pairs = (pair for batch in side_by_side(source_ledger, target) for pair in batch)
    return any(holding and not (item and item.content) for item, holding in pairs)
