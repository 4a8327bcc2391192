"""Each distinct ACL of a source, stored once, and the rules of its derived groups."""

from collections.abc import Iterable

import msgspec
from sqlalchemy import delete, select

from indexfeed.ledger.db import bulk
from indexfeed.ledger.db.database import Database, chunks
from indexfeed.ledger.db.key_values import KeyValueStore
from indexfeed.ledger.db.tables import acls, items
from indexfeed.model.access.acl import Acl
from indexfeed.model.access.gates import DERIVED, Gates

_REMEMBERED = 100_000
_decode_rule = msgspec.json.Decoder(Gates).decode


class AclStore:
    def __init__(self, database: Database, source: int, rules: KeyValueStore) -> None:
        self._rules = rules
        self._database = database
        self._source = source
        self._stored: set[str] = set()

    def add(self, wanted: Iterable[Acl]) -> None:
        """Call this outside any transaction: it remembers what it has stored."""
        if new := {acl.digest: acl for acl in wanted if acl.digest not in self._stored}:
            bodies = {digest: msgspec.json.encode((acl.allow, acl.deny)).decode() for digest, acl in new.items()}
            if rules := {group: gates for acl in new.values() for group, gates in acl.rules.items()}:
                self._rules.put({group: msgspec.json.encode(gates).decode() for group, gates in rules.items()})
            if self._database.is_sqlite:
                with self._database.write() as connection:
                    bulk.put_acls(connection, self._source, bodies)
            else:
                rows = [{"source": self._source, "digest": digest, "body": body} for digest, body in bodies.items()]
                self._database.upsert(acls, rows)
            if len(self._stored) > _REMEMBERED:
                self._stored.clear()
            self._stored.update(new)

    def get(self, digests: Iterable[str | None]) -> dict[str, Acl]:
        """Those of `digests` that are stored."""
        if not (wanted := list(filter(None, set(digests)))):
            return {}
        query = select(acls).where(acls.c.source == self._source)
        with self._database.read() as connection:
            bodies = {
                row.digest: msgspec.json.decode(row.body)
                for chunk in chunks(wanted)
                for row in connection.execute(query.where(acls.c.digest.in_(chunk)))
            }
        groups = {principal for allow, _ in bodies.values() for principal in allow if principal.startswith(DERIVED)}
        rules = {group: _decode_rule(body) for group, body in self._rules.some(list(groups)).items()} if groups else {}
        return {
            digest: Acl(allow, deny, [rules[principal] for principal in allow if principal in rules])
            for digest, (allow, deny) in bodies.items()
        }

    def rules(self) -> dict[str, Gates]:
        """By derived group."""
        return {group: _decode_rule(body) for group, body in self._rules.all().items()}

    def allowed_groups(self) -> set[str]:
        pages = self._database.stream(select(acls.c.body).where(acls.c.source == self._source))
        allowed = (principal for page in pages for (body,) in page for principal in msgspec.json.decode(body)[0])
        return {principal for principal in allowed if principal.startswith("group:")}

    def users(self) -> set[str]:
        """The users that the documents' ACLs name, as they were before aliasing."""
        used = select(items.c.acl).where(items.c.source == self._source, items.c.acl.is_not(None)).distinct()
        digests = [digest for page in self._database.stream(used) for (digest,) in page]
        found = (acl for chunk in chunks(digests) for acl in self.get(chunk).values())
        return {principal for acl in found for principal, _ in acl.entries() if principal.startswith("user:")}

    def denied_users(self) -> set[str]:
        pages = self._database.stream(select(acls.c.body).where(acls.c.source == self._source))
        denied = {principal for page in pages for (body,) in page for principal in msgspec.json.decode(body)[1]}
        for gates in self.rules().values():
            denied.update(principal for gate in gates for principal, allows in gate if not allows)
        return {principal for principal in denied if principal.startswith("user:")}

    def prune(self) -> None:
        """Forget those that no item uses."""
        mine = items.c.source == self._source
        used = (select(column).where(mine, column.is_not(None)) for column in (items.c.acl, items.c.sent_acl))
        stored = acls.c.source == self._source
        unused = self._database.difference(select(acls.c.digest).where(stored), *(one.distinct() for one in used))
        with self._database.write() as connection:
            bodies = select(acls.c.body).where(stored)
            if self._database.is_portable:  # MySQL cannot delete from a table that a subquery reads
                for chunk in (chunk for page in self._database.stream(unused) for chunk in chunks(page)):
                    connection.execute(delete(acls).where(stored, acls.c.digest.in_([digest for (digest,) in chunk])))
            else:
                connection.execute(delete(acls).where(stored, acls.c.digest.in_(unused)))
                bodies = bodies.where(acls.c.body.contains(DERIVED))
            if groups := set(self._rules.all()):
                for page in self._database.stream(bodies):
                    groups.difference_update(*(msgspec.json.decode(body)[0] for (body,) in page))
                self._rules.remove(list(groups))
        self._stored.clear()
