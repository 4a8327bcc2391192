"""Who may read a document that is made of several rows.

Rows that differ only in their ACL columns are one piece of content with several readers, so their readers add up.
Rows that differ in anything else are several pieces, and a reader must be allowed to read each. Any deny applies.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from itertools import chain
from typing import Any

from indexfeed.clients.sql.session import Row
from indexfeed.model.acl import EVERYBODY, Acl
from indexfeed.model.acl_rule import AclRule

_REMEMBERED = 65_536


class RowAcls:
    def __init__(self, rule: AclRule | None) -> None:
        self._rule = rule
        self.quickly = lru_cache(_REMEMBERED)(self._or_none)
        """None if `of` would raise. Raises TypeError for arrays, which arrive as lists and cannot be a key."""

    def of(self, values: Row) -> Acl:
        """For values in the order of the rule's inputs. Raises ValueError if one names nobody for sure."""
        return self.or_none(values) or self._apply(values)

    def or_none(self, values: Row) -> Acl | None:
        try:
            return self.quickly(values)
        except TypeError:
            return self._or_none(values)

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
