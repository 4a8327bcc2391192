"""The work of a run that only narrows access, because the run that would do the rest is paused or rebuilding."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from indexfeed.ledger.items.acl_store import AclStore
from indexfeed.ledger.items.item import Item
from indexfeed.model.access.acl import Acl
from indexfeed.sync.deliver import steps
from indexfeed.sync.deliver.steps import Step, Steps
from indexfeed.sync.deliver.work import Work
from indexfeed.sync.scan.compare import Change, acl_digest, needs_fetch


class NarrowingWork(Work):
    """New entries are passed over. A changed one is fetched only if its new content could keep somebody out."""

    def changed(self, changes: Sequence[Change], resend: bool) -> Iterator[Steps]:
        members = self._members(changes)
        wanted: list[Change] = []
        batch: list[Step] = []
        for change in changes:
            entry, item = change.entry, change.item
            family = [one for one in (item, *members.get(entry.id, ())) if one and one.content]
            if item is None or not family:
                continue
            if not needs_fetch(change, self.required, self._pipeline.may_set_acl):
                wanted.append(change)
                continue
            is_stranger = item.acl is None  # after a lost ledger, only a fetch tells who should read it
            if entry.acl and acl_digest(entry) != item.source_acl and not is_stranger:
                batch += narrowed_to(self._ledger.acls, family, entry.acl)  # at once, since a fetch may take long
            if entry.acl is None or self._pipeline.may_keep_out or entry.id in members or is_stranger:
                wanted.append(change)
        if batch:
            yield Steps.of(batch)
            items = self._ledger.get([change.entry.id for change in wanted])
            wanted = [replace(change, item=items[change.entry.id]) for change in wanted]
        yield from super().changed(wanted, resend)


def narrowed_to(acls: AclStore, items: Sequence[Item], acl: Acl) -> list[Step]:
    """Until their new version is sent, only those who may also read that can read the documents of these items."""
    readable = [item for item in items if item.content and not item.hidden]
    stored = acls.get(item.acl for item in readable)
    batch = []
    for item in readable:
        old = stored.get(item.acl or "")
        batch.append(steps.provisional(item, old and old.narrowed(acl), "its permissions have changed"))
    return [step for step in batch if step.new != step.old]
