"""Users whom the aliasers now name otherwise than some source or directory still does.

Sources and directories are synced at different times. Until all have caught up, barred edges lead both ways between a
user's old name and the new one, so that a deny holds whichever of their names it is spelt with. The old name is retired
for as long: it may be somebody else's by now.
"""

import secrets
from collections.abc import Collection, Mapping

from indexfeed.ledger.database import Database
from indexfeed.ledger.marks import Marks
from indexfeed.ledger.memberships import Memberships
from indexfeed.model.digest import digest
from indexfeed.model.edge import Edge, login_of

_DIRECTORY = "~renamed"


class Renames:
    def __init__(self, database: Database, memberships: Memberships) -> None:
        self._database = database
        self._memberships = memberships
        self._behind = Marks(database, "job", "behind")

    def note(self, directory: str, pairs: Collection[tuple[str, str | None]], sources: Collection[str]) -> None:
        """Each old name in a directory and its new one, if any, and the places of the sources that may have either.

        Any change of the pairs puts the sources behind again, even to none: they may have taken a name that was undone.
        """
        place, summary = f"directories.{directory}", digest(sorted({(old, new or "") for old, new in pairs}))
        noted = self._behind.get(place)
        if noted.startswith(summary) if noted else not pairs:
            return
        edges = {Edge(login_of(old), old, "other_login", "retired", None, _DIRECTORY) for old, _ in pairs}
        edges |= {
            Edge(login_of(one), end, "other_login", "renamed", None, _DIRECTORY)
            for old, new in pairs
            if new
            for one, other in ((new, old), (old, new))
            for end in (other, login_of(other))
        }
        with self._database.write():
            if edges := edges.difference(*self._memberships.all_of(_DIRECTORY)):
                self._memberships.change(_DIRECTORY, None, added=[list(edges)])
            self._behind.put(dict.fromkeys([place, *sources], summary + secrets.token_hex(8)))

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
