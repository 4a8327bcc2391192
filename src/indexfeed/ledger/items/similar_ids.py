"""Finds the ids that somebody may have meant."""

import re
from collections.abc import Iterator
from contextlib import closing

from sqlalchemy import ColumnElement, select

from indexfeed.ledger.db.database import Database
from indexfeed.ledger.db.tables import items
from indexfeed.model.content.spelling import folded

_c = items.c
_NOT_COMPARABLE = re.compile(r"[^ -~]+")  # LIKE ignores the letter case of ASCII only


class SimilarIds:
    def __init__(self, database: Database, source: int) -> None:
        self._database = database
        self._source = source

    def named(self, name: str) -> Iterator[str]:
        """The ids that are `name`, or end in a slash and `name`, in any letter case. It reads every id once."""
        name = folded(name)
        query = select(_c.id).where(_c.source == self._source)
        if not self._database.is_portable:  # there ids are bytes, which SQL cannot compare without regard to case
            query = query.where(self._may_be_named(name))
        with closing(self._database.stream(query)) as pages:
            for page in pages:
                yield from (id for (id,) in page if f"/{folded(id)}".endswith(f"/{name}"))

    def _may_be_named(self, name: str) -> ColumnElement[bool]:
        pattern = _NOT_COMPARABLE.sub("%", re.sub(r"[%_^]", r"^\g<0>", name))
        like = _c.id.like if self._database.is_sqlite else _c.id.ilike
        return like(pattern, escape="^") | like(f"%/{pattern}", escape="^")
