"""What each follower says of itself, and the passes that it wants. Both are by place in the job file."""

import secrets
import time
from collections.abc import Callable

import msgspec

from indexfeed.ledger.db.database import Database
from indexfeed.ledger.db.key_values import KeyValueStore
from indexfeed.model.errors import storable


class FollowerState(msgspec.Struct):
    beat: float = 0
    """When it last wrote this, in seconds since 1970. 0 once it has stopped."""
    is_connected: bool = False
    error: str | None = None
    needs_setup: bool = False
    """The error will last until somebody changes the job or the server."""
    unwatched: str | None = None
    """Why some changes are found only by passes."""
    written: int = 0
    """How many documents it has written since it started."""


class WantedPass(msgspec.Struct):
    since: float
    reason: str
    token: str
    """Changes with each further cause, since a pass that has begun may miss that."""
    is_begun: bool = False
    next_since: float = 0
    """When the first cause came that the pass under way may miss."""


class LiveBoard:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._states = KeyValueStore(database, "live", "follower")
        self._passes = KeyValueStore(database, "live", "pass")

    def states(self) -> dict[str, FollowerState]:
        return {place: msgspec.json.decode(body, type=FollowerState) for place, body in self._states.all().items()}

    def publish(self, place: str, state: FollowerState) -> None:
        self._states.put({place: msgspec.json.encode(state).decode()})

    def wanted_passes(self) -> dict[str, WantedPass]:
        return {place: msgspec.json.decode(body, type=WantedPass) for place, body in self._passes.all().items()}

    def want_pass(self, place: str, reason: str) -> None:
        with self._database.write():
            wanted, now = self.wanted_passes().get(place), time.time()
            if wanted is None:
                self._store(place, WantedPass(now, storable(reason), secrets.token_hex(8)))
            else:
                # A new token even if no pass is known to have begun, as one may be noting that just now.
                wanted.next_since = wanted.next_since or (now if wanted.is_begun else 0)
                wanted.reason, wanted.token = storable(reason), secrets.token_hex(8)
                self._store(place, wanted)

    def begin_pass(self, place: str) -> str | None:
        """Call this before the pass reads anything. Returns the token for `end_pass`, if one is wanted."""
        if not self._passes.any():
            return None
        with self._database.write():
            if (wanted := self.wanted_passes().get(place)) is None:
                return None
            wanted.is_begun, wanted.next_since = True, 0
            self._store(place, wanted)
            return wanted.token

    def end_pass(self, place: str, token: str | None) -> None:
        """The pass has read all that it could."""
        if token is None:
            return
        with self._database.write():
            wanted = self.wanted_passes().get(place)
            if wanted and wanted.token == token:
                self._passes.remove([place])
            elif wanted:
                self._store(place, WantedPass(wanted.next_since or wanted.since, wanted.reason, wanted.token))

    def edit_reasons(self, place: str, edit: Callable[[str], str]) -> None:
        with self._database.write():
            if state := self.states().get(place):
                state.error, state.unwatched = (
                    state.error and edit(state.error),
                    state.unwatched and edit(state.unwatched),
                )
                self.publish(place, state)
            if wanted := self.wanted_passes().get(place):
                wanted.reason = edit(wanted.reason)
                self._store(place, wanted)

    def _store(self, place: str, wanted: WantedPass) -> None:
        self._passes.put({place: msgspec.json.encode(wanted).decode()})
