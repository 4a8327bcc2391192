"""Users whom the aliasers now name otherwise than some source or directory still does.

Sources and directories are synced at different times. Until all have caught up, barred edges lead from a user's new
name to the old one, so that a deny holds whichever of the two it is spelt with. The old name is retired for as long:
its denies may have moved on while its allows have not, and it may be somebody else's by now.
"""

import secrets
from collections.abc import Collection, Mapping

from indexfeed.ledger.database import Database
from indexfeed.ledger.marks import Marks
from indexfeed.ledger.memberships import Memberships
from indexfeed.model.edge import Edge, login_of

_DIRECTORY = "~renamed"


class Renames:
    def __init__(self, database: Database, memberships: Memberships) -> None:
        self._database = database
        self._memberships = memberships
        self._behind = Marks(database, "job", "behind")

    def add(self, pairs: Collection[tuple[str, str | None]], places: Collection[str]) -> None:
        """Each old name and its new one, if any, and the parts that may have the old."""
        edges = {Edge(login_of(old), old, "other_login", "retired", None, _DIRECTORY) for old, _ in pairs}
        edges |= {
            Edge(login_of(new), end, "other_login", "renamed", None, _DIRECTORY)
            for old, new in pairs
            if new
            for end in (old, login_of(old))
        }
        with self._database.write():
            if edges and (edges := edges.difference(*self._memberships.all_of(_DIRECTORY))):
                self._memberships.change(_DIRECTORY, None, added=[list(edges)])
                self._behind.put(dict.fromkeys(places, secrets.token_hex(8)))

    def behind(self) -> dict[str, str]:
        """By the places of the parts that have not caught up: a value that changes with each further rename."""
        return self._behind.all()

    def caught_up(self, places: Collection[str], seen: Mapping[str, str]) -> None:
        """These have the present names, unless there were more renames since `behind` gave `seen`."""
        with self._database.write():
            now = self.behind()
            self._behind.remove([place for place in places if place in now and now[place] == seen.get(place)])
            if now and not self._behind.any():
                self._memberships.drop(_DIRECTORY)
