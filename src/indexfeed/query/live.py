"""How each live source and directory is being followed, as any process can tell from the ledger."""

import time
from typing import Literal, TypeAlias

import msgspec

from indexfeed.job.components import Components
from indexfeed.ledger.live.board import FollowerState
from indexfeed.model.report import Status

_SILENT_SECONDS = 30
_BEHIND_SECONDS = 60

LiveState: TypeAlias = Literal["following", "behind", "starting", "passes", "failed", "stopped"]


class LiveStatus(msgspec.Struct):
    state: LiveState
    """`passes` means that some changes give no hint, so that ordinary passes have to find them."""
    lag: float
    """For how many seconds the oldest change that is known has waited."""
    reason: str | None = None

    @property
    def health(self) -> Status:
        if self.state in ("failed", "stopped"):
            return "failed"
        return "ok" if self.state == "following" else "partial"


def live_statuses(components: Components) -> dict[str, LiveStatus]:
    """By place in the job file."""
    ledger, sections = components.ledger, components.file.live_sections()
    if not sections:
        return {}
    states, wanted, outcomes = ledger.live.states(), ledger.live.wanted_passes(), ledger.history.outcomes()
    found = {}
    for section in sections:
        place, state = section.place, states.get(section.place, FollowerState())
        lag = max(0, time.time() - wanted[place].since) if place in wanted else 0
        if place.startswith("sources."):
            inbox = ledger.inbox(section.name)
            lag, state.error = max(lag, inbox.lag()), state.error or inbox.error
        outcome = outcomes.get(place)
        if place in wanted and outcome and outcome.status == "failed" and outcome.kind != "changes":
            state.error = state.error or outcome.error
        waits_for = wanted[place].reason if place in wanted else None
        found[place] = _status(state, ledger.is_followed(place), round(lag, 3), waits_for)
    return found


def _status(state: FollowerState, is_running: bool, lag: float, waits_for: str | None) -> LiveStatus:
    if not is_running or not state.beat:
        return LiveStatus(
            "stopped", lag, "no follower is running; the service starts one (`indexfeed serve` or `sync --follow`)"
        )
    if (silence := time.time() - state.beat) > _SILENT_SECONDS:
        return LiveStatus("stopped", max(lag, round(silence)), f"its follower has been silent for {silence:.0f}s")
    if state.error:
        return LiveStatus("failed", lag, state.error)
    if not state.is_connected:
        return LiveStatus("starting", lag, "its stream is not open yet")
    if state.unwatched:
        return LiveStatus("passes", lag, state.unwatched)
    if lag > _BEHIND_SECONDS:
        return LiveStatus(
            "behind", lag, f"a pass is needed, as {waits_for}" if waits_for else "many changes are waiting"
        )
    return LiveStatus("following", lag)
