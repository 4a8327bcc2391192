"""The health of each source and directory."""

import time
from typing import Literal, TypeAlias

from msgspec import Struct

from indexfeed.job.components import Components
from indexfeed.job.identity.reader import staleness
from indexfeed.ledger.history import Outcome
from indexfeed.ledger.items.source_state import SourceState
from indexfeed.model.contracts.source import has_feed
from indexfeed.model.settings.schedule import Schedule
from indexfeed.query.explain import when
from indexfeed.query.live import LiveStatus, live_statuses
from indexfeed.service.service import Service

Health: TypeAlias = Literal["new", "ok", "partial", "failed"]


class _ComponentView(Struct, kw_only=True):
    name: str
    type: str | None
    """None if it was removed from the job."""
    health: Health
    error: str | None
    last_run: int | None
    last_good_run: str | None
    """When it was last read completely."""
    schedule: str | None
    next_run: str | None
    held: int
    live: LiveStatus | None


class SourceView(_ComponentView, kw_only=True):
    """The counts are those at the end of its last run."""

    has_feed: bool
    changes_schedule: str | None
    documents: int
    pending: int
    failed: int
    skipped: int
    hidden: int
    unmapped: int
    no_text: dict[str, int]
    """Documents whose text is missing, by cause."""


class DirectoryView(_ComponentView, kw_only=True):
    memberships: int
    stale: bool


def source_views(service: Service) -> list[SourceView]:
    with service.job.components() as components:
        file, source_ledgers, outcomes = (
            components.file,
            components.ledger.sources(),
            components.ledger.history.outcomes(),
        )
        live = _live(service, components)
    views, next_runs = [], _next_runs(service)
    for name in dict.fromkeys([*file.sources, *source_ledgers]):
        section, state = file.sources.get(name), source_ledgers[name].state if name in source_ledgers else SourceState()
        summary, outcome = state.summary, outcomes.get(f"sources.{name}")
        followed = live.get(f"sources.{name}")
        views.append(
            SourceView(
                name=name,
                type=section.type if section else None,
                health=_health(outcome, bool(summary.held or summary.failed or not section), followed),
                error=_error(outcome, followed),
                live=followed,
                last_run=outcome.run if outcome else None,
                last_good_run=when(state.last_good) if state.last_good else None,
                schedule=_text(section.settings.schedule if section else None),
                next_run=next_runs.get(name),
                held=summary.held,
                has_feed=bool(section and has_feed(section.extension, section.settings)),
                changes_schedule=_text(section.settings.changes_schedule if section else None),
                documents=summary.documents,
                pending=summary.pending,
                failed=summary.failed + len(state.problems),
                skipped=summary.skipped,
                hidden=summary.hidden,
                unmapped=summary.unmapped,
                no_text=summary.no_text,
            )
        )
    return views


def directory_views(service: Service) -> list[DirectoryView]:
    with service.job.components() as components:
        file, states, outcomes = (
            components.file,
            components.ledger.memberships.states(),
            components.ledger.history.outcomes(),
        )
        live = _live(service, components)
    views, next_runs = [], _next_runs(service)
    for name in dict.fromkeys([*file.directories, *states]):
        section, state, outcome = file.directories.get(name), states.get(name), outcomes.get(f"directories.{name}")
        followed = live.get(f"directories.{name}")
        stale = bool(section and state and staleness(section, state))
        views.append(
            DirectoryView(
                name=name,
                type=section.type if section else None,
                health=_health(outcome, stale or bool(state and state.held), followed),
                error=_error(outcome, followed),
                live=followed,
                last_run=outcome.run if outcome else None,
                last_good_run=when(state.synced) if state else None,
                schedule=_text(section.settings.schedule if section else None),
                next_run=next_runs.get(name),
                held=state.held if state else 0,
                memberships=state.count if state else 0,
                stale=stale,
            )
        )
    return views


def _health(outcome: Outcome | None, needs_attention: bool, live: LiveStatus | None) -> Health:
    status: Health = outcome.status if outcome else "new"
    if live and live.health == "failed":
        return "failed"
    needs_attention = needs_attention or bool(live and live.health == "partial")
    return "partial" if needs_attention and status != "failed" else status


def _error(outcome: Outcome | None, live: LiveStatus | None) -> str | None:
    return (outcome and outcome.error) or (live.reason if live and live.health == "failed" else None)


def _live(service: Service, components: Components) -> dict[str, LiveStatus]:
    statuses = live_statuses(components)
    for place, status in statuses.items():
        if status.state == "stopped" and service.following.is_starting:
            statuses[place] = LiveStatus("starting", status.lag, "its follower is being started")
    return statuses


def _next_runs(service: Service) -> dict[str, str]:
    return {due.name: when(int(max(due.moment, time.time()))) for due in reversed(service.timetable.upcoming())}


def _text(schedule: Schedule | None) -> str | None:
    return schedule.text if schedule else None
