"""Which documents have which ACL."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import select

from indexfeed.ledger.db.database import PAGE, Database
from indexfeed.ledger.db.tables import flights, items
from indexfeed.ledger.items.selections import SELECTIONS

_c = items.c


class SpreadPage(NamedTuple):
    rows: Sequence[tuple[str, str | None, str | None, int | None]]
    """The `id`, `sent_acl`, `parent` and `flight` of each item."""
    open_flights: set[int]


class AclSpread:
    def __init__(self, database: Database, source: int) -> None:
        self._database = database
        self._source = source

    def pages(self) -> Iterator[SpreadPage]:
        """The documents in the target, in the order of their ids.

        Each page has its own transaction, because a long one would keep a sync's log from being emptied.
        """
        columns = select(_c.id, _c.sent_acl, _c.parent, _c.flight)
        rest = query = columns.where(_c.source == self._source, SELECTIONS["in_target"]).order_by(_c.id).limit(PAGE)
        flying = select(flights.c.flight).where(flights.c.source == self._source)
        while True:
            with self._database.read() as connection:
                rows = connection.execute(rest).all()
                open_flights = set(connection.scalars(flying))
            if not rows:
                return
            yield SpreadPage(rows, open_flights)
            rest = query.where(_c.id > rows[-1][0])
