"""Who is in which group."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import Any

import msgspec
from sqlalchemy import delete, insert, select

from indexfeed.ledger.columns import if_long, short
from indexfeed.ledger.database import Database, chunks, insert_rows
from indexfeed.ledger.marks import Marks
from indexfeed.ledger.tables import memberships
from indexfeed.model.directory import Membership
from indexfeed.model.errors import LedgerError

_EDGE = select(memberships.c.member, memberships.c.member_of, memberships.c.long_name)


class DirectoryState(msgspec.Struct):
    """A directory's last complete answer."""

    digest: str
    count: int
    synced: int
    aliasing: str
    authority: str | None


class Memberships:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._states = Marks(database, "job", "directory")

    def states(self) -> dict[str, DirectoryState]:
        return {name: msgspec.json.decode(body, type=DirectoryState) for name, body in self._states.all().items()}

    def confirm(self, directory: str, state: DirectoryState) -> None:
        self._states.put({directory: msgspec.json.encode(state).decode()})

    def replace(self, directory: str, state: DirectoryState, batches: Iterable[Sequence[Membership]]) -> None:
        """Swap in a directory's memberships at once."""
        with self._database.write() as connection:
            self.drop(directory)
            for batch in batches:
                if if_long(max(chain.from_iterable(batch), key=len, default="")):
                    rows = [
                        {"directory": directory, "member": short(m), "member_of": short(g), "long_name": if_long(g)}
                        for g, m in batch
                    ]
                    insert_rows(connection, memberships, rows)
                else:  # the same, and quicker
                    rows = [{"directory": directory, "member": member, "member_of": group} for group, member in batch]
                    connection.execute(insert(memberships), rows)
            self.confirm(directory, state)

    def drop(self, directory: str) -> None:
        with self._database.write() as connection:
            connection.execute(delete(memberships).where(memberships.c.directory == directory))
            self._states.remove([directory])

    def users(self) -> set[str]:
        """Every user who is in a group."""
        members = (
            member for page in self._database.stream(select(memberships.c.member).distinct()) for (member,) in page
        )
        users = {member for member in members if member.startswith("user:")}
        if long := next(filter(if_long, users), None):
            raise LedgerError(f"the ledger keeps only a hash of a name as long as {long[:37]}..., so cannot list it")
        return users

    def known_groups(self, groups: Collection[str]) -> set[str]:
        """Those of `groups` that have members."""
        column = memberships.c.member_of
        names = {short(group): group for group in groups}
        queries = (select(column).where(column.in_(chunk)).distinct() for chunk in chunks(list(names)))
        with self._database.read() as connection:
            return {names[key] for query in queries for key in connection.scalars(query)}

    def groups_of(self, principal: str) -> dict[str, str]:
        """Every group that `principal` is in, however deep, with the member through which it is. Cycles are fine."""
        direct: dict[str, list[str]] = {}
        walk = self._walk_by_levels if self._database.is_portable else self._walk_at_once
        for member, group, long_name in walk(short(principal)):
            direct.setdefault(member, []).append(long_name or group)
        through: dict[str, str] = {}
        queue = [principal]
        for member in queue:
            for group in sorted(direct.get(short(member), ())):
                if group not in through:
                    through[group] = member
                    queue.append(group)
        return through

    def _walk_at_once(self, start: str) -> Sequence[Sequence[Any]]:
        """One statement, so that it cannot see half of one sync and half of the next."""
        reached = _EDGE.where(memberships.c.member == start).cte(recursive=True)
        reached = reached.union(_EDGE.join(reached, memberships.c.member == reached.c.member_of))
        with self._database.read() as connection:
            return connection.execute(select(reached)).all()

    def _walk_by_levels(self, start: str) -> Sequence[Sequence[Any]]:
        """One snapshot, for the same reason. Most databases have no recursion that ends in a cycle."""
        edges: list[Sequence[Any]] = []
        level, seen = {start}, {start}
        with self._database.snapshot() as connection:
            while level:
                queries = (_EDGE.where(memberships.c.member.in_(chunk)) for chunk in chunks(list(level)))
                found = [edge for query in queries for edge in connection.execute(query)]
                level = {edge.member_of for edge in found} - seen
                seen |= level
                edges += found
        return edges
