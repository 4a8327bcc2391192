"""Deletes from the target what has been forgotten, and is still in the ledger."""

from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.batches import batched
from indexfeed.model.contracts.forgetting import FORGOTTEN, Forgotten
from indexfeed.sync.deliver import steps
from indexfeed.sync.deliver.delivery import Delivery

_AT_ONCE = 1000


def forgotten_ids(ledger: SourceLedger, forgotten: Forgotten) -> list[str]:
    """Of the items in any state, with their members. It reads every id, as only hashes are stored."""
    found = [id for page in (ledger.all_ids() if forgotten else ()) for id in page if forgotten.holds(id)]
    return list(dict.fromkeys(one for id in found for one in ledger.ids_within(id)))


def delete_forgotten(ledger: SourceLedger, delivery: Delivery, forgotten: Forgotten) -> list[str]:
    """Returns their ids, also of those that were deleted before."""
    found = forgotten_ids(ledger, forgotten)
    for ids in batched(found, _AT_ONCE):
        delivery.send([steps.deleted(item, FORGOTTEN) for item in ledger.get(ids).values() if item.live])
    delivery.drain()
    return found
