"""Asks the target about one document, since the ledger knows only what was sent."""

from contextlib import suppress
from typing import Literal, NamedTuple

from indexfeed.job.components import Components
from indexfeed.ledger.items.item import Item
from indexfeed.model.contracts.search import Equals, Search
from indexfeed.model.contracts.target import ALTERED, Holding, Listable, Searchable
from indexfeed.model.errors import TargetError
from indexfeed.query.deadline import NoAnswer, in_time

_MOST_WITH_ONE_ADDRESS = 20


class Mismatch(NamedTuple):
    kind: Literal["lost", "altered", "extra", "unreachable"]
    reason: str


_REPAIR = "a repair puts that right (`indexfeed verify --repair`)"
_LOST = Mismatch("lost", f"the index has lost it; if the next run does not send it again, {_REPAIR}")
_ALTERED = Mismatch("altered", f"the index has another version of it, or other permissions, than was sent; {_REPAIR}")
_EXTRA = Mismatch("extra", f"the index has it, though it should not; {_REPAIR}")


def compare_with_target(components: Components, source: str, id: str, item: Item | None) -> Mismatch | None:
    """None if the target holds what the ledger says. The item must not be in flight."""
    try:
        return in_time(f"{components.job}: target", lambda: _compare(components, source, id, item))
    except NoAnswer as error:
        return Mismatch("unreachable", f"the index cannot be reached, so what it holds is not known: {error}")


def ids_with_address(components: Components, source: str, address: str) -> list[str]:
    """The documents that have this `url` or `path`. Empty if the target cannot tell."""
    field = "url" if "://" in address else "path"

    def find() -> list[str]:
        if not isinstance(components.target, Searchable):
            return []
        hits = components.target.search(Search(Equals(field, address), _MOST_WITH_ONE_ADDRESS), None).hits
        return [hit.id for hit in hits if hit.source == source and hit.fields.get(field) == address]

    try:
        return in_time(f"{components.job}: target", find)
    except NoAnswer:
        return []


def _compare(components: Components, source: str, id: str, item: Item | None) -> Mismatch | None:
    target = components.target
    is_sent = item is not None and item.content is not None
    has_source = source in target.markers()
    if not isinstance(target, Listable) or type(target).look_up is Listable.look_up:  # which reads the whole index
        return _LOST if is_sent and not has_source else None
    holdings: list[Holding] = []
    if has_source:
        holdings = target.look_up(source, [id])
    else:
        with suppress(TargetError):  # it has just answered, so there is no index to look into
            holdings = target.look_up(source, [id])
    if item is None or not is_sent:
        return _EXTRA if holdings else None
    if not holdings:
        return _LOST
    is_same = holdings[0].content_hash in (None, item.content) and holdings[0].acl_hash == item.sent_acl
    return None if is_same and ALTERED not in (item.content, item.sent_acl) else _ALTERED
