"""A ledger that `Dump` has saved, of any format: what it holds, and the edits that prepare it for a restore."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from indexfeed.model.errors import LedgerError

_OF_DIRECTORIES = (
    "(owner LIKE 'directories.%' OR (owner = 'job' AND kind IN ('directory', 'behind'))"
    " OR (owner = 'job' AND kind = 'fact' AND name IN ('memberships', 'contested')))"
)
# They only deny, and no directory can tell a new ledger of them again.
_FORMER_NAMES = (
    "bar IS 'former' AND (directory = '~former' OR directory IN"
    " (SELECT name FROM present.indexfeed_marks WHERE owner = 'job' AND kind = 'directory'))"
)
_PRESENT_IS_NEW = (
    "EXISTS (SELECT started, report FROM present.indexfeed_runs"
    " WHERE number = 1 AND started >= (SELECT max(started) FROM main.indexfeed_runs)"
    " EXCEPT SELECT started, report FROM main.indexfeed_runs)"
)
_OF_PROCESSES = (
    "(owner = 'live' AND kind = 'follower') OR (owner = 'job' AND kind = 'stall')"
    " OR (owner = 'job' AND kind = 'fact' AND name = 'rebuild')"
)


class SavedLedger:
    """It edits JSON as it was stored, so that an earlier version can still read it."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def job(self) -> str | None:
        return self._marks("main", "job", "fact").get("job")

    def documents(self) -> dict[str, int]:
        """How many the target holds, by source."""
        query = (
            "SELECT name, (SELECT count(content) FROM indexfeed_items WHERE source = sources.number)"
            " FROM indexfeed_sources AS sources ORDER BY number"
        )
        return dict(self._connection.execute(query))

    def states(self) -> dict[str, dict[str, Any]]:
        """Each source's `SourceState`."""
        rows = self._connection.execute("SELECT name, state FROM main.indexfeed_sources")
        return {name: msgspec.json.decode(state) for name, state in rows}

    def directories(self) -> list[str]:
        return list(self._marks("main", "job", "directory"))

    def stamp(self, source: str, id: str) -> tuple[str, str | None, str] | None:
        """An item's `state`, `version` and `source_acl`."""
        query = (
            "SELECT state, version, source_acl FROM indexfeed_items"
            " WHERE source = (SELECT number FROM indexfeed_sources WHERE name = ?) AND id = ?"
        )
        return next(self._connection.execute(query, (source, id)), None)

    def forgotten(self) -> set[str]:
        """The hashes of the ids that are kept out. One that was undone has no value."""
        return {hashed for hashed, salt in self._marks("main", "forgotten", "id").items() if salt}

    def has_unfinished_erasing(self) -> bool:
        return bool(self._marks("main", "forgotten", "unfinished"))

    def update_state(self, source: str, **changes: object) -> None:
        state = msgspec.json.encode(self.states()[source] | changes).decode()
        self._connection.execute("UPDATE main.indexfeed_sources SET state = ? WHERE name = ?", (state, source))

    def doubt_target(self, sources: Collection[str]) -> None:
        """Gives them markers that no target has, so that their next run compares every document."""
        for name, state in self.states().items():
            if name in sources and state.get("marker"):
                self.update_state(name, marker=f"{state['marker'].partition('-')[0]}-restored", attempted=None)

    def stop_runs(self, moment: int) -> int:
        """Ends the service's unfinished runs, so that none is resumed. Returns how many there were."""
        self._connection.execute(f"DELETE FROM main.indexfeed_marks WHERE {_OF_PROCESSES}")
        stop = "UPDATE main.indexfeed_runs SET state = 'stopped', ended = ? WHERE state IS NOT NULL AND ended IS NULL"
        return self._connection.execute(stop, (moment,)).rowcount

    def carry_over(self, present: Path, directories: Collection[str]) -> bool:
        """Takes from the saved `present` ledger what a restore must not undo. `directories` are the job's.

        Returns whether that includes its memberships, which it does unless they are the older ones.
        """
        run = self._connection.execute
        run("ATTACH ? AS present", (str(present),))
        copy_marks = "INSERT OR REPLACE INTO main.indexfeed_marks SELECT * FROM present.indexfeed_marks WHERE"
        # A search server may hold documents that deny a derived group which is newer than the backup.
        run(f"{copy_marks} kind = 'rule' AND owner IN (SELECT 'sources.' || name FROM main.indexfeed_sources)")
        is_current = self._has_current_memberships(directories)
        if is_current:
            run(f"DELETE FROM main.indexfeed_memberships WHERE NOT ({_FORMER_NAMES} AND {_PRESENT_IS_NEW})")
            run("INSERT OR REPLACE INTO main.indexfeed_memberships SELECT * FROM present.indexfeed_memberships")
            run(f"DELETE FROM main.indexfeed_marks WHERE {_OF_DIRECTORIES}")
            run(f"{copy_marks} {_OF_DIRECTORIES}")
            edition = "owner = 'job' AND kind = 'fact' AND name = 'memberships'"
            run(f"UPDATE main.indexfeed_marks SET value = lower(hex(randomblob(16))) WHERE {edition}")
        run("DETACH present")
        return is_current

    def _has_current_memberships(self, directories: Collection[str]) -> bool:
        """Said of the present ledger. A directory that it lacks was removed, or else has not been read yet.

        The backup's memberships must stay in the second case, since they also deny.
        """
        then, now = self._last_reads("main"), self._last_reads("present")
        ran_then, ran_now = self._last_start("main"), self._last_start("present")
        removed = set[str]()
        if ran_now:
            has_read_any = "memberships" in self._marks("present", "job", "fact") and ran_now >= ran_then
            removed = {name for name in then if name not in now and (has_read_any or name not in directories)}
        remaining = [moment for name, moment in then.items() if name not in removed]
        if not now:
            return bool(removed) and not remaining
        return max(now.values()) >= max(remaining, default=0)

    def _last_reads(self, schema: str) -> dict[str, int]:
        """When each directory was last read."""
        states = self._marks(schema, "job", "directory")
        return {name: msgspec.json.decode(state)["synced"] for name, state in states.items()}

    def _last_start(self, schema: str) -> int:
        """Of any run. 0 if there was none."""
        [(moment,)] = self._connection.execute(f"SELECT coalesce(max(started), 0) FROM {schema}.indexfeed_runs")
        return int(moment)

    def _marks(self, schema: str, owner: str, kind: str) -> dict[str, str]:
        query = f"SELECT coalesce(long_name, name), value FROM {schema}.indexfeed_marks WHERE owner = ? AND kind = ?"
        return dict(self._connection.execute(query, (owner, kind)))


@contextmanager
def open_saved(path: Path) -> Iterator[SavedLedger]:
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            yield SavedLedger(connection)
    except sqlite3.Error as error:
        raise LedgerError(f"the copy of the ledger at {path} failed: {error}") from None
