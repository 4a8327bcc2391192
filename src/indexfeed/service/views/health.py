"""The health of each source and directory, and of the target."""

import time
from typing import Any

from msgspec import Struct

from indexfeed.job.components import Components
from indexfeed.job.file.job_file import Section
from indexfeed.job.identity.reader import staleness
from indexfeed.model.contracts.source import has_feed
from indexfeed.model.settings.schedule import Schedule
from indexfeed.query.explain import when
from indexfeed.query.health import Concern, Condition, Health, job_health, last_complete
from indexfeed.query.live import LiveStatus, live_statuses
from indexfeed.query.status import TargetStatus
from indexfeed.service.service import Service

_OVERDUE_SECONDS = 2


class _ComponentView(Struct, kw_only=True):
    name: str
    type: str | None
    """None if it was removed from the job."""
    health: Health
    concerns: list[Concern]
    """What is not yet mended, worst first."""
    error: str | None
    last_run: int | None
    last_good_run: str | None
    """When it, or its change feed, was last read to its end."""
    schedule: str | None
    next_run: str | None
    """In the past if that run is overdue."""
    next_run_waits_for: str | None
    held: int
    live: LiveStatus | None


class SourceView(_ComponentView, kw_only=True):
    """The counts are those at the end of its last run."""

    last_complete_run: str | None
    """When a run last read all of it, and so found its deletes."""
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


class JobView(Struct):
    sources: list[SourceView]
    directories: list[DirectoryView]
    target: TargetStatus


def job_view(service: Service) -> JobView:
    target_fault = service.target_probe.fault()
    with service.job.components() as components:
        file, live = components.file, _live(service, components)
        health = job_health(components, live, target_fault)
    next_runs = {due.name: due.moment for due in reversed(service.timetable.upcoming())}

    def common(name: str, place: str, section: Section | None, condition: Condition) -> dict[str, Any]:
        return {
            "name": name,
            "type": section.type if section else None,
            "health": condition.health,
            "concerns": condition.concerns,
            "error": condition.error,
            "last_run": condition.last_run,
            "live": live.get(place),
            "schedule": _text(section.settings.schedule if section else None),
            "next_run": _when(next_runs.get(name)),
            "next_run_waits_for": _waits_for(service, name, next_runs.get(name)),
        }

    view = JobView([], [], TargetStatus(health.target.health, health.target.concerns))
    for name, condition in health.sources.items():
        section, state = file.sources.get(name), health.source_states[name]
        summary = state.summary
        view.sources.append(
            SourceView(
                **common(name, f"sources.{name}", section, condition),
                last_good_run=_when(state.last_good),
                last_complete_run=_when(last_complete(state, section)),
                held=summary.held,
                has_feed=bool(section and has_feed(section.extension, section.settings)),
                changes_schedule=_text(section.settings.changes_schedule if section else None),
                documents=summary.documents,
                pending=summary.pending,
                failed=summary.failed + len(state.all_problems),
                skipped=summary.skipped,
                hidden=summary.hidden,
                unmapped=summary.unmapped,
                no_text=summary.no_text,
            )
        )
    for name, condition in health.directories.items():
        section, known = file.directories.get(name), health.directory_states.get(name)
        view.directories.append(
            DirectoryView(
                **common(name, f"directories.{name}", section, condition),
                last_good_run=_when(known.synced if known else None),
                held=known.held if known else 0,
                memberships=known.count if known else 0,
                stale=bool(section and known and staleness(section, known)),
            )
        )
    return view


def _live(service: Service, components: Components) -> dict[str, LiveStatus]:
    statuses = live_statuses(components)
    for place, status in statuses.items():
        if status.state == "stopped" and service.following.is_starting:
            statuses[place] = LiveStatus("starting", status.lag, "its follower is being started")
    return statuses


def _waits_for(service: Service, name: str, due: float | None) -> str | None:
    """What keeps an overdue run from starting."""
    if due is None or due > time.time():
        return None
    for run in service.dispatcher.runs:
        if run.overlaps((name,)):
            return f"run {run.number}"
    return "a free slot" if due < time.time() - _OVERDUE_SECONDS else None


def _when(moment: float | None) -> str | None:
    return when(int(moment)) if moment else None


def _text(schedule: Schedule | None) -> str | None:
    return schedule.text if schedule else None
