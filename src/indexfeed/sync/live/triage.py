"""Sorts what a look-up has found into what is sent at once, and what needs a fetch first.

Whatever takes a document or an access away is sent at once, so that it never waits for an edit.
"""

from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from indexfeed.ledger.items.census import Baseline
from indexfeed.ledger.items.item import Item
from indexfeed.model.contracts.scope import covering
from indexfeed.sync.deliver import steps
from indexfeed.sync.deliver.narrowing import narrowed_to
from indexfeed.sync.deliver.step_maker import refreshed
from indexfeed.sync.deliver.steps import Step
from indexfeed.sync.deliver.work import REPORTED_GONE
from indexfeed.sync.finish.hold import Loss
from indexfeed.sync.finish.sweep import NO_LONGER_THERE, held
from indexfeed.sync.finish.unlisted import narrowed_unlisted
from indexfeed.sync.live.looking_up import Found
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

    def __init__(self, context: PassContext, numbers: Iterator[int], baseline: Baseline) -> None:
        """`numbers` are for new entries, and `baseline` is what a loss is measured against."""
        self._context = context
        self._ledger = context.ledger
        self._numbers = numbers
        self._loss = Loss(baseline)

    def sort(self, ids: Collection[str], found: Found, deleted: Container[str]) -> Sorted:
        """The source has reported the `deleted` ids as such."""
        items = self._ledger.get(list(ids))
        members = self._ledger.members(list(items))
        result = Sorted(scopes={item.scope for item in items.values()})
        for entry in storable_entries([found.entries[id] for id in ids if id in found.entries]):
            item = items.get(entry.id)
            number = item.number if item and not item.parent else next(self._numbers)
            result.scopes.add(entry.scope)
            self._sort_present(Change(entry, item, number), members.get(entry.id, ()), result)
        families = {
            id: [item, *members.get(id, ())]
            for id, item in items.items()
            if id not in found.entries and item.live and not item.parent
        }
        self._sort_absent(families, found, deleted, result)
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
        self, families: Mapping[str, Sequence[Item]], found: Found, deleted: Container[str], result: Sorted
    ) -> None:
        settings, listing = self._context.source.settings, found.listing
        unlisted: list[Item] = []
        unreported: list[Item] = []
        for id, family in families.items():
            if id not in found.gone and covering(family[0].scope, listing.failed_scopes) is not None:
                unlisted += family
            elif not settings.delete_missing:
                continue
            elif id in found.gone or (id in found.missing and id in deleted):
                result.at_once += [steps.deleted(item, REPORTED_GONE) for item in family]
            elif id in found.missing:
                unreported += family
        if unlisted:
            result.at_once += narrowed_unlisted(self._ledger, listing, unlisted)
            result.why_pass = listing.problems[0].reason
        for item in unreported:
            if item.content and not item.held:
                self._loss.add(item.number, approved=False)
        for item in unreported:
            waits = item.held or self._loss.is_large or covering(item.scope, listing.emptied_scopes) is not None
            if waits and item.content and item.state != "deleted":
                result.at_once.append(held(item, settings.hide_held))
                result.why_pass = result.why_pass or (None if item.held else "many documents are missing")
            else:
                result.at_once.append(steps.deleted(item, NO_LONGER_THERE))
