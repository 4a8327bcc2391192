"""New, changed or unchanged? Every entry passes here, and an unchanged one goes no further."""

from collections.abc import Collection, Sequence
from itertools import compress, count, islice, repeat

from msgspec import Struct
from msgspec.structs import replace

from indexfeed.ledger.items.item import Item
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.ledger.items.stamps import Stamps
from indexfeed.model.batches import pick
from indexfeed.model.contracts.outcomes import Entry
from indexfeed.model.errors import escaped
from indexfeed.sync.scan.listing import Listing
from indexfeed.sync.scan.repeats import Repeats


class Change(Struct, gc=False):
    entry: Entry
    item: Item | None
    number: int
    repeats: int | None = None
    fingerprint: str | None = None
    """What its fetch gave."""


def acl_digest(entry: Entry) -> str:
    return entry.acl.digest if entry.acl else ""


def same_content(entry: Entry, item: Item | None, pipeline: str | None) -> bool:
    """Whether the item was made from this version of the entry, by `pipeline` (None: by any)."""
    return item is not None and item.version == entry.version and pipeline in (None, item.pipeline)


def needs_fetch(change: Change, pipeline: str | None, plugins_may_set_acl: bool) -> bool:
    entry, item = change.entry, change.item
    if item is None or item.parent or item.state not in ("indexed", "skipped") or entry.uncertain:
        return True
    if not same_content(entry, item, pipeline):
        return True
    return acl_digest(entry) != item.source_acl and (entry.acl is None or plugins_may_set_acl)


class Comparison:
    """For one pass over one source. Not thread-safe."""

    def __init__(
        self, ledger: SourceLedger, pipeline: str | None, listing: Listing, repeats: Repeats | None, resend: bool
    ) -> None:
        """Without `repeats`, a later entry for an id replaces an earlier one, which must have been delivered."""
        self._ledger = ledger
        self._has_members = listing.before.members > 0
        self._pipeline = pipeline
        self._listing = listing
        self._repeats = repeats
        self._resend = resend

    def scanned(self, entries: Sequence[Entry], ids: Sequence[str], busy: Collection[str]) -> list[Change]:
        """The entries that need work. `busy` must have been taken before this call reads the ledger."""
        listing = self._listing
        stamps = self._ledger.stamps(ids, self._pipeline)
        rows = self._changed_rows(entries, stamps)
        listing.found_again += len(entries) - len(rows)
        listing.unchanged += len(entries) - len(rows)
        if self._has_members:
            listing.unchanged += self._ledger.count_members(list(set(ids).difference(pick(ids, rows))))
        if not rows:
            return []
        changed, ids = storable_entries(pick(entries, rows)), pick(ids, rows)
        listing.any_uncertain = listing.any_uncertain or any(entry.uncertain for entry in changed)
        known = list(compress(ids, pick(stamps.numbers, rows)))
        if not known and not busy and len(set(ids)) == len(ids):  # all are new, as in a first sync
            numbers = list(islice(listing.numbers, len(ids)))
            listing.seen.add_all(numbers)
            return list(map(Change, changed, repeat(None), numbers))
        items = self._ledger.get(known)
        changes: dict[str, Change] = {}
        for entry in changed:
            item = items.get(entry.id)
            number = self._number(item)
            is_first = entry.id not in busy and entry.id not in changes and listing.seen.add(number)
            listing.found_again += is_first and item is not None and item.live and not item.parent
            if self._repeats and (not is_first or (item and item.repeats)):
                self._repeats.add(entry)
                listing.unsettled_scopes.add(entry.scope)
            else:
                changes[entry.id] = Change(entry, item, number)
        return list(changes.values())

    def announced(self, entries: Sequence[Entry]) -> list[Change]:
        """The same for a change feed, where a later entry for an id replaces an earlier one. None may be busy."""
        items = self._ledger.get([entry.id for entry in entries])
        return [Change(entry, item := items.get(entry.id), self._number(item)) for entry in storable_entries(entries)]

    def set_repeats_aside(self, entries: Sequence[Entry]) -> None:
        """For entries that have been through `scanned` elsewhere."""
        assert self._repeats
        items = self._ledger.get([entry.id for entry in entries])
        for entry in storable_entries([one for one in entries if (item := items.get(one.id)) and item.repeats]):
            self._repeats.add(entry)

    def _changed_rows(self, entries: Sequence[Entry], stamps: Stamps) -> Sequence[int]:
        """The rows that are new, changed, or listed for a second time. The others are marked as seen."""
        if self._resend or not any(stamps.numbers):
            return range(len(entries))
        # Nothing equals False, so an uncertain entry counts as changed.
        versions = [False if entry.uncertain else entry.version for entry in entries]
        acls = [entry.acl.digest if entry.acl else "" for entry in entries]
        scopes = [entry.scope for entry in entries]
        seen = self._listing.seen
        if (versions, acls, scopes) == stamps[1:] and seen.add_all(stamps.numbers):
            return []
        listed = zip(versions, acls, scopes, strict=True)
        stored = zip(stamps.versions, stamps.source_acls, stamps.scopes, strict=True)
        return [
            row
            for row, number, now, before in zip(count(), stamps.numbers, listed, stored)
            if not (number and now == before and seen.add(number))
        ]

    def _number(self, item: Item | None) -> int:
        return item.number if item and not item.parent else next(self._listing.numbers)


def storable_entries(entries: Sequence[Entry]) -> Sequence[Entry]:
    """A folder's name, say, need not be Unicode."""
    texts = "".join([f"{entry.version}{entry.scope}{entry.locator}" for entry in entries])
    if escaped(texts) == texts:
        return entries
    return [
        replace(e, version=escaped(e.version), scope=escaped(e.scope), locator=e.locator and escaped(e.locator))
        for e in entries
    ]
