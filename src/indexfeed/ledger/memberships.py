"""Who is in which group."""

from collections.abc import Collection, Iterable, Sequence

import msgspec
from sqlalchemy import delete, insert, select

from indexfeed.ledger.database import Database, chunks
from indexfeed.ledger.marks import Marks
from indexfeed.ledger.tables import memberships
from indexfeed.model.directory import Membership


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
                rows = [{"directory": directory, "member": member, "member_of": group} for group, member in batch]
                connection.execute(insert(memberships), rows)
            self.confirm(directory, state)

    def drop(self, directory: str) -> None:
        with self._database.write() as connection:
            connection.execute(delete(memberships).where(memberships.c.directory == directory))
            self._states.remove([directory])

    def known_groups(self, groups: Collection[str]) -> set[str]:
        """Those of `groups` that have members."""
        column = memberships.c.member_of
        queries = (select(column).where(column.in_(chunk)).distinct() for chunk in chunks(list(groups)))
        with self._database.read() as connection:
            return {group for query in queries for group in connection.scalars(query)}

    def groups_of(self, principal: str) -> dict[str, str]:
        """Every group that `principal` is in, however deep, with the member through which it is. Cycles are fine."""
        edge = select(memberships.c.member, memberships.c.member_of)
        # One statement, so that it cannot see half of one sync and half of the next.
        reached = edge.where(memberships.c.member == principal).cte(recursive=True)
        reached = reached.union(edge.join(reached, memberships.c.member == reached.c.member_of))
        direct: dict[str, list[str]] = {}
        with self._database.read() as connection:
            for member, group in connection.execute(select(reached)):
                direct.setdefault(member, []).append(group)
        through: dict[str, str] = {}
        queue = [principal]
        for member in queue:
            for group in sorted(direct.get(member, ())):
                if group not in through:
                    through[group] = member
                    queue.append(group)
        return through
