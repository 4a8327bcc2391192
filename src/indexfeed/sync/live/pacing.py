"""Decides when the passes that followers want may start."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from indexfeed.ledger.live.board import WantedPass
from indexfeed.model.settings.schedule import parse_schedule

LIVE_UPKEEP = parse_schedule("every 1h")
"""For a live source without a schedule. It retries failures, reads the directories, and finds what no log shows."""
_LONGEST_REST_SECONDS = 60


@dataclass
class _Last:
    token: str
    started: float
    tries: int
    ended: float | None = None


class PassPacing:
    """A source rests after a pass for as long as that took, so that a busy table does not keep it reading.

    A pass that leaves its cause standing, because it failed or could only narrow access, is tried ever more rarely.
    """

    def __init__(self) -> None:
        self._last: dict[str, _Last] = {}

    def due(self, wanted: Mapping[str, WantedPass]) -> dict[str, WantedPass]:
        """By the name of the source."""
        sources = {place.removeprefix("sources."): one for place, one in wanted.items() if place.startswith("sources.")}
        return {name: one for name, one in sources.items() if self._may_start(name, one.token)}

    def started(self, name: str, token: str) -> None:
        last = self._last.get(name)
        self._last[name] = _Last(token, time.monotonic(), last.tries + 1 if last and last.token == token else 0)

    def ended(self, name: str) -> None:
        if (last := self._last.get(name)) and last.ended is None:
            last.ended = time.monotonic()

    def _may_start(self, name: str, token: str) -> bool:
        last = self._last.get(name)
        if last is None or last.ended is None:
            return last is None
        rest = last.ended - last.started
        if token == last.token:
            rest = max(rest, 2.0 ** min(last.tries, 10))
        return time.monotonic() >= last.ended + min(rest, _LONGEST_REST_SECONDS)
