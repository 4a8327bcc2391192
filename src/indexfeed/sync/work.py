"""What a worker does with changed entries: fetch, run the pipeline, and decide the step for every document."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from indexfeed.ledger.item import Item
from indexfeed.ledger.source_ledger import SourceLedger
from indexfeed.model.acl import Acl
from indexfeed.model.errors import escaped, storable
from indexfeed.model.outcomes import Failed, Fetched, Gone, Skipped
from indexfeed.model.source import Source
from indexfeed.pipeline.pipeline import Pipeline, Processed, Ready
from indexfeed.sync import steps
from indexfeed.sync.compare import Change, acl_digest, needs_fetch, same_content
from indexfeed.sync.fetching import fetch_all, in_groups
from indexfeed.sync.steps import Step

REPORTED_GONE = "the source reported it gone"


class Work:
    """For one source. Thread-safe."""

    def __init__(
        self, book: SourceLedger, source: Source[Any], pipeline: Pipeline, required: str | None, may_delete: bool
    ) -> None:
        """`required` is the pipeline checksum that an unchanged item must have been made by, or None for any."""
        self.required = required
        self.drifted: set[str] = set()
        """Scopes in which a fetch found something other than what the scan had listed."""
        self._book = book
        self._source = source
        self._pipeline = pipeline
        self._may_delete = may_delete

    def changed(self, changes: Sequence[Change], resend: bool) -> Iterator[list[Step]]:
        members = self._book.members([change.entry.id for change in changes if change.item])
        wanted: dict[str, Change] = {}
        refreshed: list[Step] = []
        for change in changes:
            if resend or change.item is None or needs_fetch(change, self.required, self._pipeline.may_set_acl):
                wanted[change.entry.id] = change
            else:
                refreshed += _refresh(change, members.get(change.entry.id, ()))
        if refreshed:
            yield refreshed
        for group in in_groups(fetch_all(self._source, [change.entry for change in wanted.values()]) if wanted else ()):
            processed = self._pipeline.process([outcome for outcome in group if type(outcome) is Fetched])
            batch: list[Step] = []
            moment = steps.now()
            for outcome in [*processed, *(outcome for outcome in group if not isinstance(outcome, Fetched))]:
                id = outcome.entry.id if isinstance(outcome, Processed) else outcome.id
                batch += self._steps(wanted[id], outcome, members.get(id, ()), moment)
            yield batch

    def gone(self, ids: Sequence[str]) -> Iterator[list[Step]]:
        items = [item for item in self._book.get(ids).values() if item.live and not item.parent]
        members = self._book.members(ids)
        yield [step for item in items for step in self._remove(item, members.get(item.id, ()))]

    def _steps(
        self, change: Change, outcome: Processed | Gone | Skipped | Failed, members: Sequence[Item], moment: int
    ) -> list[Step]:
        listed = change.entry
        found = outcome.entry if isinstance(outcome, Processed) else listed
        if type(outcome) is Gone or found.version != listed.version or listed.acl not in (found.acl, None):
            self.drifted.add(listed.scope)
        if isinstance(outcome, Processed):
            return self._documents(change, outcome, members, moment)
        if isinstance(outcome, Gone):
            return self._remove(change.item, members) if change.item and change.item.live else []
        if isinstance(outcome, Failed):
            return self._fail_entry(change, outcome.reason, members)
        return self._documents(change, Processed(change.entry, Acl(), [outcome]), members, moment)

    def _documents(self, change: Change, processed: Processed, members: Sequence[Item], moment: int) -> list[Step]:
        entry, results = processed.entry, processed.results
        own = Item(entry.id, change.number, "indexed", moment, change.entry.scope, escaped(entry.version))
        own.pipeline = self._pipeline.checksum
        own.source_acl = acl_digest(entry) if change.entry.acl else ""
        own.locator, own.repeats = change.entry.locator, change.repeats
        if len(results) == 1 and results[0].id == entry.id and not members:
            return [self._document(change, change.item, own, results[0], processed.acl)]
        by_id = {result.id: result for result in results}
        olds = self._book.get([id for id in by_id if id != entry.id])
        if taken := [old.id for old in olds.values() if old.parent != entry.id and old.live and old.acl]:
            return self._fail_entry(change, f"another document has the id of its member {taken[0]}", members)
        result = by_id.pop(entry.id, Skipped(entry.id, "it has no document of its own"))
        batch = [steps.deleted(old, f"it is no longer part of {entry.id}") for old in members if old.id not in by_id]
        for id, member in by_id.items():
            new = Item(id, own.number, "indexed", moment, own.scope, parent=entry.id)
            batch.append(self._document(change, olds.get(id), new, member, processed.acl))
        return [*batch, self._document(change, change.item, own, result, processed.acl)]

    def _document(
        self, change: Change, old: Item | None, new: Item, result: Ready | Skipped | Failed, acl: Acl
    ) -> Step:
        if isinstance(result, Ready):
            new.content, new.acl = result.content_hash, result.acl.digest
            if result.document.notes:
                new.reason = storable("; ".join(result.document.notes))
            return Step(old, new, result.acl, result, listed=True)
        if isinstance(result, Skipped):
            new.state, new.reason = "skipped", storable(result.reason)
            return Step(old, new, listed=True)
        return steps.failed(old, new, result.reason, *self._acls_after_failure(change, old, acl))

    def _fail_entry(self, change: Change, reason: str, members: Sequence[Item]) -> list[Step]:
        entry, old = change.entry, change.item
        attempt = Item(entry.id, change.number, "failed", 0, entry.scope, locator=entry.locator, repeats=change.repeats)
        batch = [steps.failed(old, attempt, reason, *self._acls_after_failure(change, old, entry.acl))]
        for member in members:
            batch.append(steps.narrowed(member, *self._acls_after_failure(change, member, entry.acl)))
            batch[-1].new.scope = entry.scope
        return batch

    def _acls_after_failure(self, change: Change, old: Item | None, acl: Acl | None) -> tuple[Acl | None, Acl | None]:
        """The ACL that `old` has, and the one that its new version would have had. None where that is unknown."""
        before = self._book.acls.get([old.acl]).get(old.acl) if old and old.acl and old.content else None
        entry, item = change.entry, change.item
        if item and same_content(entry, item, self._pipeline.checksum) and acl_digest(entry) == item.source_acl:
            return before, before  # nothing has changed; it was only being fetched again
        return before, None if self._pipeline.may_set_acl else acl

    def _remove(self, item: Item, members: Sequence[Item]) -> list[Step]:
        if not self._may_delete:
            return [Step(item, replace(item, version=None))]  # so that a later run asks again
        return [steps.deleted(old, REPORTED_GONE) for old in (item, *members)]


def _refresh(change: Change, members: Sequence[Item]) -> list[Step]:
    """The content stands. Bring permissions and scope up to date, and lift any hold."""
    entry, item = change.entry, change.item
    assert item is not None
    acl = entry.acl if acl_digest(entry) != item.source_acl else None
    batch = []
    for old in (item, *members):
        new = replace(old, scope=entry.scope, hidden=None, held=None, acl=acl.digest if acl else old.acl)
        if acl:
            new.changed = steps.now()
        batch.append(Step(old, new, acl, listed=True))
    own = batch[0].new
    own.source_acl, own.repeats, own.locator = acl_digest(entry), change.repeats, entry.locator
    return batch
