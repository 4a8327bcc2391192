"""Who may read a document that is made of several rows.

Rows that differ only in their ACL columns are one piece of content with several readers, so their readers add up.
Rows that differ in anything else are several pieces, and a reader must be allowed to read each. Any deny applies.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import chain
from operator import itemgetter
from typing import Any

from indexfeed.clients.sql.session import Row
from indexfeed.model.acl import EVERYBODY, Acl
from indexfeed.model.acl_rule import AclRule
from indexfeed.sources.sql.values import picker

_ROOM = 400_000  # in principals
_ROOM_OF_AN_ACL = 4


class _Remembered(dict[Any, Acl | None]):
    """A look-up takes half as long as in an `lru_cache`, which has an order to keep."""

    def __init__(self, work_out: Callable[[Any], Acl | None]) -> None:
        self._work_out = work_out
        self._filled = 0

    def __missing__(self, key: object) -> Acl | None:
        if self._filled > _ROOM:
            self._filled = 0
            self.clear()
        acl = self[key] = self._work_out(key)
        self._filled += _ROOM_OF_AN_ACL + (len(acl.allow) + len(acl.deny) if acl else 0)
        return acl


class RowAcls:
    def __init__(self, rule: AclRule | None) -> None:
        self._rule = rule
        self._by_values = _Remembered(self._or_none)
        self._by_only_value = _Remembered(lambda value: self._or_none((value,)))

    def of(self, values: Row) -> Acl:
        """For values in the order of the rule's inputs. Raises ValueError if one names nobody for sure."""
        return self.or_none(values) or self._apply(values)

    def or_none(self, values: Row) -> Acl | None:
        """None if `of` would raise."""
        try:
            return self._by_values[tuple([tuple(one) if type(one) is list else one for one in values])]
        except TypeError:  # such as an array of arrays
            return self._or_none(values)

    def of_each(self, rows: Sequence[Row], positions: Sequence[int]) -> list[Acl | None]:
        """`or_none` for the values at `positions` in each row."""
        try:
            if len(positions) == 1:
                return list(map(self._by_only_value.__getitem__, map(itemgetter(positions[0]), rows)))
            return list(map(self._by_values.__getitem__, map(picker(positions), rows)))
        except TypeError:  # arrays arrive as lists, which cannot be a key
            return list(map(self.or_none, map(picker(positions), rows)))

    def combined(self, pieces: Iterable[Iterable[Row]], granted: Iterable[Row]) -> Acl:
        """`pieces` has the ACL values of each piece of content. `granted` has those that child queries give."""
        own = reduce(Acl.narrowed, {_pooled(map(self.of, piece)) for piece in pieces})
        return _pooled([own, *map(self.of, granted)])

    def _or_none(self, values: Row) -> Acl | None:
        try:
            return self._apply(values)
        except ValueError:
            return None

    def _apply(self, values: Row) -> Acl:
        try:
            return self._rule.apply(values) if self._rule else EVERYBODY
        except ValueError as error:
            raise ValueError(f"its permissions cannot be worked out: {error}") from None


def acl_values(row: Sequence[Any], positions: Sequence[int | None]) -> Row:
    return tuple([None if at is None else row[at] for at in positions])


def _pooled(acls: Iterable[Acl]) -> Acl:
    distinct = set(acls)
    if len(distinct) == 1:
        return distinct.pop()
    return Acl(chain(*(acl.allow for acl in distinct)), chain(*(acl.deny for acl in distinct)))
