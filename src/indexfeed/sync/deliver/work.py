"""What a worker does with changed entries: it fetches them, runs the pipeline, and yields batches of steps."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from msgspec.structs import replace

from indexfeed.ledger.items.item import Item
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.access.acl import Acl
from indexfeed.model.batches import batched_by_bytes
from indexfeed.model.contracts.forgetting import FORGOTTEN
from indexfeed.model.contracts.outcomes import Entry, Failed, Fetched, Gone, Missing, Skipped
from indexfeed.model.contracts.source import Source
from indexfeed.model.errors import escaped
from indexfeed.pipeline.pipeline import Pipeline
from indexfeed.pipeline.results import Processed, Ready, Result
from indexfeed.sync.deliver import steps
from indexfeed.sync.deliver.family import Family
from indexfeed.sync.deliver.fetching import fetch_all, fetch_table, in_groups, timed
from indexfeed.sync.deliver.step_maker import Made, StepMaker, refreshed
from indexfeed.sync.deliver.steps import Step, Steps
from indexfeed.sync.scan.compare import Change, needs_fetch

REPORTED_GONE = "the source reported it gone"
_BATCH_BYTES = 16 * 2**20
_BYTES_OF_A_DOCUMENT = 1000  # beside its text

Outcome = Processed | Gone | Missing | Skipped | Failed
Members = Mapping[str, Sequence[Item]]
"""The ledger's live members, by the id of their entry."""


class Work:
    """For one source. Thread-safe.

    Its generators read the ledger as they go, so each batch must be sent before the next is asked for.
    """

    def __init__(
        self, ledger: SourceLedger, source: Source[Any], pipeline: Pipeline, required: str | None, may_delete: bool
    ) -> None:
        """`required` is the pipeline checksum that an unchanged item must have been made by, or None for any."""
        self.required = required
        self.may_delete = may_delete
        self.drifted: set[str] = set()
        """Scopes in which a fetch found something other than what the scan had listed."""
        self.missing = array("q")
        """The numbers of the entries that the ledger has, and that were listed but could not be found."""
        self._ledger = ledger
        self._source = source
        self._pipeline = pipeline
        self._forgotten = pipeline.forgotten
        self._maker = StepMaker(ledger.acls, pipeline)

    def changed(self, changes: Sequence[Change], resend: bool) -> Iterator[Steps]:
        self._forgotten.refresh()
        if self._forgotten:
            changes, leftovers = self._without_forgotten(changes)
            if leftovers:
                yield Steps.of(leftovers)
        wanted, same_content = [], []
        for change in changes:
            if resend or change.item is None or needs_fetch(change, self.required, self._pipeline.may_set_acl):
                wanted.append(change)
            else:
                same_content.append(change)
        if same_content:
            members = self._members(same_content)
            yield Steps.of([step for one in same_content for step in refreshed(one, members.get(one.entry.id, ()))])
        if self._pipeline.takes_tables and (batch := self._from_table(wanted)):
            yield batch
            if len(batch.ready.ids) == len(wanted):
                return
            done = set(batch.ready.ids)
            wanted = [change for change in wanted if change.entry.id not in done]
        if wanted:
            yield from self._from_fetch({change.entry.id: change for change in wanted}, resend)

    def gone(self, ids: Sequence[str]) -> Iterator[Steps]:
        """For ids that the source itself reports as deleted."""
        items = [item for item in self._ledger.get(ids).values() if item.live and not item.parent]
        members = self._ledger.members(ids)
        yield Steps.of([step for item in items for step in self._remove(item, members.get(item.id, ()))])

    def _without_forgotten(self, changes: Sequence[Change]) -> tuple[list[Change], list[Step]]:
        """The other changes, and the deletes for forgotten ones that the ledger has, as it may after a restore."""
        kept, known = [], []
        for change in changes:
            if not self._forgotten.holds(change.entry.id):
                kept.append(change)
            elif change.item and change.item.live:
                known.append(change.item)
        if not known:
            return kept, []
        self._forgotten.note_found()
        members = self._ledger.members([item.id for item in known]).values()
        return kept, [steps.deleted(item, FORGOTTEN) for item in chain(known, *members)]

    def _kept(self, results: list[Result], entry_id: str) -> list[Result]:
        """Without forgotten members, which get no item."""
        if not self._forgotten:
            return results
        return [one for one in results if one.id == entry_id or not self._forgotten.holds_member(one.id, entry_id)]

    def _from_table(self, changes: Sequence[Change]) -> Steps | None:
        """For those of the entries that the source can give as columns."""
        changes = [change for change in changes if change.entry.acl and not change.repeats]
        with self._pipeline.stopwatch.timing("fetch"):
            table, changes = fetch_table(self._source, changes)
            entries = [change.entry for change in changes]
            ready = table and self._pipeline.process_table(table, [entry.acl for entry in entries if entry.acl])
        if not ready:
            return None
        old_items = [change.item for change in changes]
        new_items = self._maker.entry_items(changes, entries)
        former: list[Step] = []
        if members := self._members(changes):
            for change, acl, own in zip(changes, ready.acls, new_items, strict=True):
                if own.id in members:
                    former += Family(change, acl, own).former_members(members[own.id], self._maker)
        return self._maker.for_ready(old_items, new_items, ready).followed_by(former)

    def _from_fetch(self, changes: Mapping[str, Change], resend: bool) -> Iterator[Steps]:
        outcomes = fetch_all(self._source, [change.entry for change in changes.values()])
        for group in in_groups(timed(outcomes, self._pipeline.stopwatch)):
            fetched = [_narrowed_to_all_copies(one, changes[one.entry.id]) for one in group if isinstance(one, Fetched)]
            others = [one for one in group if not isinstance(one, Fetched)]
            for one in fetched:
                changes[one.entry.id].fingerprint = one.fingerprint
            unchanged: list[Step] = []
            if not resend and any(one.fingerprint for one in fetched):
                fetched, unchanged = self._set_aside_same_fingerprint(fetched, changes)
            if unchanged:
                yield Steps.of(unchanged)
            for some in batched_by_bytes(chain(others, self._pipeline.process(fetched)), _bytes_of, _BATCH_BYTES):
                streamed = [one for one in some if isinstance(one, Processed) and one.streamed]
                if len(streamed) < len(some):
                    yield self._batch(
                        [one for one in some if not (isinstance(one, Processed) and one.streamed)], changes
                    )
                for large in streamed:
                    yield from self._stream(changes[large.entry.id], large)

    def _batch(self, outcomes: Sequence[Outcome], changes: Mapping[str, Change]) -> Steps:
        """However many members the entries have, this reads the ledger twice at most, unless something fails."""
        ids = [one.entry.id if isinstance(one, Processed) else one.id for one in outcomes]
        members = self._members([changes[id] for id in ids])
        processed: list[Processed] = []
        others: list[Step] = []
        for id, outcome in zip(ids, outcomes, strict=True):
            if isinstance(outcome, Processed):
                outcome.results = self._kept(outcome.results, id)
                processed.append(outcome)
            elif isinstance(outcome, Skipped):
                processed.append(Processed(changes[id].entry, Acl(), [outcome]))
            else:
                others += self._without_documents(changes[id], outcome, members.get(id, ()))
        own_changes = [changes[one.entry.id] for one in processed]
        own_items = self._maker.entry_items(own_changes, [one.entry for one in processed])
        stored = self._ledger.get(
            [result.id for one in processed for result in one.results if result.id != one.entry.id]
        )
        taken = set(ids)
        documents: list[Made] = []
        for change, own, one in zip(own_changes, own_items, processed, strict=True):
            self._note_drift(change.entry, one.entry)
            if len(one.results) == 1 and one.results[0].id == own.id and own.id not in members:
                documents.append(Made(change, one.acl, change.item, own, one.results[0]))
                continue
            family = Family(change, one.acl, own)
            documents += family.add(one.results, stored, taken)
            documents.append(family.own_document(change.item))
            others += family.former_members(members.get(own.id, ()), self._maker)
            taken.update(family.member_ids)
        return self._maker.for_documents(documents).followed_by(others)

    def _stream(self, change: Change, made: Processed) -> Iterator[Steps]:
        """A large archive. Its members are sent in parts, and the entry has no version until all have been."""
        id, old = change.entry.id, change.item
        self._note_drift(change.entry, made.entry)
        [own] = self._maker.entry_items([change], [made.entry])
        begun = old if old and old.live else Item(id, own.number, "pending", own.changed, own.scope)
        yield Steps.of([Step(old, replace(begun, version=None))])
        old = self._ledger.get([id]).get(id)  # None if a hint has overtaken that step
        family = Family(change, made.acl, own)
        for part in chain([made.results], made.streamed or ()):
            results = self._kept(list(part), id)
            documents = family.add(results, self._ledger.get([result.id for result in results]))
            if family.has_clash:
                break
            if documents:
                yield self._maker.for_documents(documents)
        members = self._ledger.members([id]).get(id, [])
        for member in members:
            if member.id in family.member_ids and (member.hidden or member.state not in ("indexed", "skipped")):
                own.version = None  # only a fetch of the entry tries the member again
        former = family.former_members(members, self._maker)
        yield self._maker.for_documents([family.own_document(old)]).followed_by(former)

    def _set_aside_same_fingerprint(
        self, fetched: Sequence[Fetched], changes: Mapping[str, Change]
    ) -> tuple[list[Fetched], list[Step]]:
        """Those that need the pipeline, and the steps for the others, whose fingerprint is the one in the ledger."""
        different: list[Fetched] = []
        same: list[tuple[Change, str]] = []
        for one in fetched:
            change = changes[one.entry.id]
            item = change.item
            if item and item.version and _matches(one.fingerprint, item.locator) and change.entry.acl:
                [found] = self._pipeline.with_job_acl([one.entry])
                as_if_unchanged = replace(change, entry=replace(change.entry, version=item.version, acl=found.acl))
                if not needs_fetch(as_if_unchanged, self.required, self._pipeline.may_set_acl):
                    self._note_drift(change.entry, found)
                    same.append((as_if_unchanged, escaped(found.version)))
                    continue
            different.append(one)
        members = self._members([change for change, _ in same])
        batch: list[Step] = []
        for change, version in same:
            own, *others = refreshed(change, members.get(change.entry.id, ()))
            own.new.version = version
            batch += [own, *others]
        return different, batch

    def _without_documents(
        self, change: Change, outcome: Gone | Missing | Failed, members: Sequence[Item]
    ) -> list[Step]:
        if isinstance(outcome, Failed):
            return self._maker.for_failed_entry(change, outcome, members)
        self.drifted.add(change.entry.scope)
        if change.item and change.item.live:
            if isinstance(outcome, Gone):
                return self._remove(change.item, members)
            if not change.item.parent:
                self.missing.append(change.number)
        return []

    def _remove(self, item: Item, members: Sequence[Item]) -> list[Step]:
        if not self.may_delete:
            return [Step(item, replace(item, version=None))]  # so that a later run asks again
        return [steps.deleted(old, REPORTED_GONE) for old in (item, *members)]

    def _members(self, changes: Sequence[Change]) -> Members:
        return self._ledger.members([change.entry.id for change in changes if change.item])

    def _note_drift(self, listed: Entry, found: Entry) -> None:
        if found is not listed and (found.version != listed.version or listed.acl not in (found.acl, None)):
            self.drifted.add(listed.scope)


def _bytes_of(outcome: Outcome) -> int:
    if not isinstance(outcome, Processed):
        return 0
    size = 0
    for result in outcome.results:
        size += _BYTES_OF_A_DOCUMENT + (len(result.packed) if isinstance(result, Ready) else 0)
    return size


def _matches(fingerprint: str | None, stored: str | None) -> bool:
    if not fingerprint or not stored:
        return False
    return stored.startswith(fingerprint) if fingerprint.endswith(":") else stored == fingerprint


def _narrowed_to_all_copies(fetched: Fetched, change: Change) -> Fetched:
    """A fetch finds the permissions of one copy, and the listed entry has those that all copies share."""
    if change.repeats and fetched.entry.acl and change.entry.acl:
        return replace(fetched, entry=replace(fetched.entry, acl=fetched.entry.acl.narrowed(change.entry.acl)))
    return fetched
