"""Each distinct ACL of a source, stored once."""

from collections.abc import Iterable

import msgspec
from sqlalchemy import delete, select, union

from indexfeed.ledger.database import Database, chunks
from indexfeed.ledger.tables import acls, items
from indexfeed.model.acl import Acl

_REMEMBERED = 100_000


class AclStore:
    def __init__(self, database: Database, source: int) -> None:
        self._database = database
        self._source = source
        self._stored: set[str] = set()

    def add(self, wanted: Iterable[Acl]) -> None:
        """Call this outside any transaction: it remembers what it has stored."""
        if new := {acl.digest: acl for acl in wanted if acl.digest not in self._stored}:
            rows = [
                {"source": self._source, "digest": digest, "body": msgspec.json.encode((acl.allow, acl.deny)).decode()}
                for digest, acl in new.items()
            ]
            self._database.upsert(acls, rows)
            if len(self._stored) > _REMEMBERED:
                self._stored.clear()
            self._stored.update(new)

    def get(self, digests: Iterable[str | None]) -> dict[str, Acl]:
        """Those of `digests` that are stored."""
        query = select(acls).where(acls.c.source == self._source)
        with self._database.read() as connection:
            return {
                row.digest: Acl(*msgspec.json.decode(row.body))
                for chunk in chunks([digest for digest in set(digests) if digest])
                for row in connection.execute(query.where(acls.c.digest.in_(chunk)))
            }

    def prune(self) -> None:
        """Forget those that no item uses."""
        mine = items.c.source == self._source
        used = union(*(select(column).where(mine, column.is_not(None)) for column in (items.c.acl, items.c.sent_acl)))
        # EXCEPT, since PostgreSQL runs a NOT IN that outgrows its memory in quadratic time.
        unused = select(acls.c.digest).where(acls.c.source == self._source).except_(select(used.subquery()))
        with self._database.write() as connection:
            connection.execute(delete(acls).where(acls.c.source == self._source, acls.c.digest.in_(unused)))
        self._stored.clear()
