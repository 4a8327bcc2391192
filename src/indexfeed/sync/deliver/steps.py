"""Pure decisions: what an item should become, and which operation takes the target there."""

import time
from collections.abc import Container, Sequence
from functools import cache
from itertools import count
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from indexfeed.ledger.items.item import UNKNOWN, Item, State
from indexfeed.model.access.acl import Acl
from indexfeed.model.batches import pick
from indexfeed.model.contracts.outcomes import MEMBER_MARK
from indexfeed.model.contracts.target import ALTERED, Absent, Fault, Rejected, Unconfirmed
from indexfeed.model.errors import storable
from indexfeed.model.report import Count
from indexfeed.pipeline.results import ReadyBatch

UNCONFIRMED = "its last write was not confirmed"

Action: TypeAlias = Literal["upsert", "set_acl", "delete"]
_Has: TypeAlias = Literal["nothing", "perhaps", "a version", "an altered version", "anything"]
_Needs: TypeAlias = Literal["nothing there", "no change", "the document", "the acl"]
_DOUBTFUL_CONTENT: dict[str, _Has] = {UNKNOWN: "anything", ALTERED: "an altered version"}


class Step(Struct, gc=False):
    """One item, from what the ledger says to what it should say."""

    old: Item | None
    new: Item
    acl: Acl | None = None
    """The ACL behind `new.acl`, where it is at hand. Otherwise the ledger has it."""
    listed: bool = False
    """The scan found it in this run, so it counts as unchanged if nothing is sent."""


class Steps(Struct):
    """A batch of `Step`, as parallel lists. No id is in it twice."""

    old_items: Sequence[Item | None]
    new_items: Sequence[Item]
    acls: Sequence[Acl | None]
    listed: Sequence[bool]
    ready: ReadyBatch
    """The documents of the first rows. The other rows have none to send."""

    @classmethod
    def of(cls, steps: Sequence[Step]) -> "Steps":
        return cls([], [], [], [], ReadyBatch.of([])).followed_by(steps)

    def followed_by(self, steps: Sequence[Step]) -> "Steps":
        """An entry can have the id of another's former member. Then the entry's step stays, and the member's goes."""
        if not steps:
            return self
        taken = {new.id for new in self.new_items}
        by_id: dict[str, Step] = {}
        for step in steps:
            if step.new.id not in taken and (step.new.id not in by_id or not step.new.parent):
                by_id[step.new.id] = step
        more = by_id.values()
        return Steps(
            [*self.old_items, *(step.old for step in more)],
            [*self.new_items, *(step.new for step in more)],
            [*self.acls, *(step.acl for step in more)],
            [*self.listed, *(step.listed for step in more)],
            self.ready,
        )

    def without(self, dropped: Container[int]) -> "Steps":
        rows = [row for row in range(len(self.new_items)) if row not in dropped]
        documents = [row for row in rows if row < len(self.ready.ids)]
        notes = {at: self.ready.notes[row] for at, row in enumerate(documents) if row in self.ready.notes}
        ready = replace(self.ready.take(documents), notes=notes)
        return Steps(
            pick(self.old_items, rows),
            pick(self.new_items, rows),
            pick(self.acls, rows),
            pick(self.listed, rows),
            ready,
        )

    def step(self, row: int) -> Step:
        return Step(self.old_items[row], self.new_items[row], self.acls[row], self.listed[row])


class Decision(Struct, frozen=True, gc=False):
    """What is done about a step."""

    action: Action | None
    count: Count | None
    """Failed and held documents are not counted here but in the ledger, since they outlast a run."""
    is_new: bool = False
    """For an upsert: the target is known not to hold the id."""
    is_known: bool = False
    """For an upsert: the target is known to hold it."""


def now() -> int:
    return int(time.time())


def deleted(old: Item, reason: str) -> Step:
    return Step(old, Item(old.id, old.number, "deleted", now(), old.scope, parent=old.parent, reason=reason))


def narrowed(old: Item, old_acl: Acl | None, new_acl: Acl | None) -> Step:
    """An old version stays in the target. Only those who may read both it and the new one keep their access."""
    if old.content is None or old.hidden:
        return Step(old, replace(old, held=None))
    if old_acl is None or new_acl is None:
        return Step(old, replace(old, held=None, hidden="its permissions could not be worked out"))
    acl = old_acl.narrowed(new_acl)
    return Step(old, replace(old, held=None, acl=acl.digest), acl)


def provisional(old: Item, acl: Acl | None, why_hidden: str) -> Step:
    """The document gets `acl`, or for None is hidden, until its source lists it again."""
    if acl is None:
        return Step(old, replace(old, hidden=why_hidden))
    if acl.digest == old.acl:
        return Step(old, replace(old))
    return Step(old, replace(old, acl=acl.digest, source_acl=UNKNOWN), acl)


def failed(old: Item | None, attempt: Item, reason: str, old_acl: Acl | None, new_acl: Acl | None) -> Step:
    """`attempt` did not come about. The ledger goes on describing what the target has."""
    step = narrowed(old, old_acl, new_acl) if old and old.live else Step(old, Item(attempt.id, 0, "failed", 0))
    step.new = replace(
        step.new,
        state="failed",
        reason=storable(reason),
        changed=now(),
        number=attempt.number,
        scope=attempt.scope,
        parent=attempt.parent,
        locator=attempt.locator,
        repeats=attempt.repeats,
    )
    return step


def decide(batch: Steps, acls: Sequence[Acl | None], resend: bool) -> list[Decision]:
    """For each row. `acls` are those that the target should have, with None to leave one as it is."""
    documents = len(batch.ready.ids)
    decisions = []
    target_has: _Has
    needs: _Needs
    for row, old, new, acl, listed in zip(count(), batch.old_items, batch.new_items, acls, batch.listed):
        target_content = old.content if old else None
        if target_content is None:
            # A member's id could also be an entry's, on its way through another worker.
            target_has = "perhaps" if (old and old.suspect) or MEMBER_MARK in new.id else "nothing"
        else:
            target_has = _DOUBTFUL_CONTENT.get(target_content, "a version")
        if new.content is None:
            needs = "nothing there"
        elif acl is None:
            needs = "no change"
        elif row < documents and (resend or target_content != new.content):
            needs = "the document"
        elif old and acl.digest != old.sent_acl:
            needs = "the acl"
        else:
            needs = "no change"
        decisions.append(_transition(target_has, needs, new.state, not new.held, listed))
    return decisions


@cache
def _transition(target_has: _Has, needs: _Needs, state: State, is_not_held: bool, listed: bool) -> Decision:
    """From what the target has and what it needs. A batch has few distinct transitions."""
    if needs == "the document":
        was_indexed = target_has in ("a version", "an altered version")
        return Decision(
            "upsert", "updated" if was_indexed else "added", target_has == "nothing", target_has == "a version"
        )
    action: Action | None = None
    if needs == "the acl":
        action = "set_acl"
    elif needs == "nothing there" and target_has not in ("nothing", "perhaps"):
        action = "delete"
    if state == "deleted" and action == "delete":
        return Decision(action, "deleted")
    if state == "skipped" and listed:
        return Decision(action, "skipped")
    if state == "indexed" and is_not_held and action:
        return Decision(action, "acl_updated")
    if state == "indexed" and is_not_held and listed:
        return Decision(action, "unchanged")
    return Decision(action, None)


def in_flight(
    batch: Steps, decisions: Sequence[Decision], acls: Sequence[Acl | None], flight: int | None
) -> list[Item]:
    """The items as the ledger records them before the write. Those that are sent belong to `flight`."""
    items = []
    for old, new, decision, acl in zip(batch.old_items, batch.new_items, decisions, acls, strict=True):
        item = replace(new)
        if old:
            item.flight, item.suspect = old.flight, new.suspect or old.suspect
            if new.content is not None:
                item.sent_acl = old.sent_acl
        if decision.action:
            item.flight = flight
            if acl and decision.action != "delete":
                item.sent_acl = acl.digest
        items.append(item)
    return items


def unresolved(step: Step, has_document: bool, reason: str) -> Step:
    """In an aliaser's outage, a document keeps the ACL that it has only if that is the one it should have."""
    old, new = step.old, step.new
    if new.content is None or new.hidden or (old and not has_document and old.acl == new.acl):
        return step
    same = step.acl if old and old.acl == new.acl else None
    return failed(old, new, reason, same, same)


def after_fault(step: Step, action: Action | None, fault: Fault, old_acl: Acl | None, suspect_until: int) -> Step:
    """What is true after `action` went wrong, and what should be done about it."""
    old, new = step.old, step.new
    not_done = replace(new, state="deleted" if new.state == "deleted" else "failed", changed=now())
    if isinstance(fault, Absent):
        if new.state == "indexed":
            new = replace(not_done, reason="the target no longer had it")
        return _as_it_is(replace(new, content=None, sent_acl=None, version=None, hidden=None, held=None))
    if isinstance(fault, Unconfirmed):
        reason = storable(f"the target did not confirm it: {fault.reason}")
        unknown = replace(not_done, content=UNKNOWN, sent_acl=UNKNOWN, version=None, hidden=UNCONFIRMED)
        return _as_it_is(replace(unknown, reason=reason, suspect=suspect_until))
    assert isinstance(fault, Rejected)
    if action == "upsert" or old is None:
        return failed(old, new, f"the target rejected it: {fault.reason}", old_acl, step.acl)
    if action == "delete":
        reason = storable(f"the target refused to delete it: {fault.reason}")
        return _as_it_is(replace(not_done, content=old.content, sent_acl=old.sent_acl, reason=reason, hidden=reason))
    reason = storable(f"the target refused its new permissions: {fault.reason}")
    return _as_it_is(replace(not_done, sent_acl=old.sent_acl, reason=reason))


def _as_it_is(item: Item) -> Step:
    return Step(item, replace(item))
