"""Deletes from the target what has been forgotten, and is still in the ledger."""

from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.contracts.forgetting import FORGOTTEN, Forgotten
from indexfeed.sync.deliver import steps
from indexfeed.sync.deliver.delivery import Delivery


def delete_forgotten(ledger: SourceLedger, delivery: Delivery, forgotten: Forgotten) -> list[str]:
    """Returns their ids, also of those that were deleted before. It reads every id, as only hashes are stored."""
    found: list[str] = []
    for page in ledger.all_ids() if forgotten else ():
        ids = list(filter(forgotten.holds, page))
        delivery.send([steps.deleted(item, FORGOTTEN) for item in ledger.get(ids).values() if item.live])
        found += ids
    delivery.drain()
    return found
