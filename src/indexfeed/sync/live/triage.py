"""Sorts what a look-up has found into what is sent at once, and what needs a fetch first.

Whatever takes a document or an access away is sent at once, so that it never waits for an edit.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from indexfeed.ledger.items.census import Baseline
from indexfeed.ledger.items.item import Item
from indexfeed.ledger.live.inbox import IDS_IN_A_CHUNK, Chunk
from indexfeed.model.contracts.scope import covering
from indexfeed.sync.deliver import steps
from indexfeed.sync.deliver.narrowing import narrowed_to
from indexfeed.sync.deliver.step_maker import refreshed
from indexfeed.sync.deliver.steps import Step
from indexfeed.sync.deliver.work import REPORTED_GONE
from indexfeed.sync.finish.hold import Loss
from indexfeed.sync.finish.sweep import NO_LONGER_THERE, held
from indexfeed.sync.finish.unlisted import steps_for_unlisted
from indexfeed.sync.live.looking_up import Answer
from indexfeed.sync.scan.compare import Change, acl_digest, needs_fetch, storable_entries
from indexfeed.sync.scan.pass_context import PassContext


@dataclass
class Sorted:
    at_once: list[Step] = field(default_factory=list)
    edits: list[Change] = field(default_factory=list)
    """Their items are as they were before `at_once`."""
    scopes: set[str] = field(default_factory=set)
    """All that the entries are in, or were."""
    why_pass: str | None = None
    """Why only a whole pass can settle some of them."""


class Triage:
    """For one source. Not thread-safe."""

    def __init__(self, context: PassContext, numbers: Iterator[int], at_start: Baseline) -> None:
        """`numbers` are for new entries. A loss is measured against `at_start` until the source has had a sweep."""
        self._context = context
        self._ledger = context.ledger
        self._numbers = numbers
        self._at_start = at_start
        self._has_held = context.ledger.state.summary.held > 0
        """While a hold stands, only a sweep can tell what else belongs to it."""

    def sort(self, chunks: Sequence[Chunk], ids: Collection[str], answer: Answer) -> Sorted:
        """For these `ids` of the chunks."""
        items = self._ledger.get(list(ids))
        members = self._ledger.members(list(items))
        result = Sorted(scopes={item.scope for item in items.values()})
        asked_for = {id for chunk in chunks if chunk.request for id in chunk.ids}
        for entry in storable_entries([answer.entries[id] for id in ids if id in answer.entries]):
            item = items.get(entry.id)
            number = item.number if item and not item.parent else next(self._numbers)
            entry.uncertain = entry.uncertain or entry.id in asked_for  # the caller may know better than its version
            result.scopes.add(entry.scope)
            self._sort_present(Change(entry, item, number), members.get(entry.id, ()), result)
        families = {
            id: [item, *members.get(id, ())]
            for id, item in items.items()
            if id not in answer.entries and item.live and not item.parent
        }
        self._sort_absent(chunks, families, answer, result)
        loose = (id for chunk in chunks if chunk.may_be_misspelt for id in chunk.ids)
        if any(id in answer.missing and id not in families for id in loose):
            result.why_pass = "a changed row names an id that may be spelt otherwise in the index"
        return result

    def _sort_present(self, change: Change, members: Sequence[Item], result: Sorted) -> None:
        context, entry, item = self._context, change.entry, change.item
        if not (context.resend or needs_fetch(change, context.work.required, context.pipeline.may_set_acl)):
            result.at_once += refreshed(change, members)
            return
        result.edits.append(change)
        if item and not item.parent and entry.acl and acl_digest(entry) != item.source_acl:
            result.at_once += narrowed_to(self._ledger.acls, [item, *members], entry.acl)

    def _sort_absent(
        self, chunks: Sequence[Chunk], families: Mapping[str, Sequence[Item]], answer: Answer, result: Sorted
    ) -> None:
        reported = answer.gone.union(answer.missing & {id for one in chunks if one.are_deletes for id in one.ids})
        unlisted: list[Item] = []
        unreported: list[Item] = []
        for id, family in families.items():
            if id not in answer.gone and covering(family[0].scope, answer.listing.failed_scopes) is not None:
                unlisted += family
            elif not self._context.source.settings.delete_missing:
                continue
            elif id in reported:
                result.at_once += [steps.deleted(item, REPORTED_GONE) for item in family]
            elif id in answer.missing:
                unreported += family
        if unlisted:
            result.at_once += steps_for_unlisted(self._ledger, answer.listing, unlisted)
            result.why_pass = answer.listing.problems[0].reason
        if unreported:
            self._hold_or_delete(unreported, 10 ** chunks[0].rank, answer.listing.emptied_scopes, result)

    def _hold_or_delete(self, items: Sequence[Item], most: int, emptied: Collection[str], result: Sorted) -> None:
        """Deletes them only if no sweep would hold them. Their change has up to `most` ids, perhaps in later chunks."""
        ledger = self._ledger
        loss = Loss(ledger.state.baseline or self._at_start, approved=ledger.state.unreported_deletes)
        for item in items:
            if item.content and not item.held:
                loss.add(item.number, approved=False)
        counted = loss.missing
        loss.missing += most if most > IDS_IN_A_CHUNK else 0
        if loss.is_large and not self._has_held:
            loss.approved = ledger.lost_to_hints()
        self._has_held = self._has_held or loss.is_large
        for item in items:
            waits = item.held or self._has_held or covering(item.scope, emptied) is not None
            if waits and item.content and item.state != "deleted":
                result.at_once.append(held(item, self._context.source.settings.hide_held))
                result.why_pass = result.why_pass or (None if item.held else "many documents may be missing")
            else:
                result.at_once.append(steps.deleted(item, NO_LONGER_THERE))
        if not self._has_held:
            ledger.update(unreported_deletes=loss.approved + counted)
