"""The health of each source and directory, and of the target: the worst thing that is not yet mended."""

import time
from typing import Literal, TypeAlias

import msgspec

from indexfeed.job.components import Components
from indexfeed.job.file.job_file import Section
from indexfeed.job.identity.reader import staleness
from indexfeed.job.patience import patience
from indexfeed.ledger.identity.memberships import DirectoryState
from indexfeed.ledger.items.source_state import SourceState
from indexfeed.ledger.outcomes import TARGET, Outcome
from indexfeed.model.contracts.source import has_feed
from indexfeed.model.counting import counted
from indexfeed.model.report import RunKind, worst
from indexfeed.query.explain import when
from indexfeed.query.live import LiveStatus
from indexfeed.query.runs import is_locked

Health: TypeAlias = Literal["new", "ok", "partial", "failed"]

_RUNS: dict[RunKind, str] = {
    "complete": "its last complete run",
    "changes": "the last run of its change feed",
    "limited": "its last run that left out deletes or new documents",
}


class Concern(msgspec.Struct):
    """Something that is not yet mended."""

    health: Literal["partial", "failed"]
    reason: str
    error: str | None = None
    """The cause of a failure."""
    run: int | None = None
    kind: RunKind | None = None
    """The kind of run that has to succeed to mend it."""


class Condition(msgspec.Struct):
    concerns: list[Concern]
    """The worst comes first."""
    last_run: int | None = None

    @property
    def health(self) -> Health:
        if self.concerns:
            return worst(concern.health for concern in self.concerns)
        return "ok" if self.last_run else "new"

    @property
    def error(self) -> str | None:
        return next((concern.error for concern in self.concerns if concern.error), None)


class JobHealth(msgspec.Struct):
    sources: dict[str, Condition]
    """With those that have left the job, for as long as the index may have documents of theirs."""
    directories: dict[str, Condition]
    target: Condition
    source_states: dict[str, SourceState]
    directory_states: dict[str, DirectoryState]


def job_health(components: Components, live: dict[str, LiveStatus], target_fault: str | None) -> JobHealth:
    """`live` is what `live_statuses` gives, and `target_fault` what a `TargetProbe` says. It reads no item."""
    file, ledger = components.file, components.ledger
    outcomes, held_up = _outcomes(components), _held_up(components)

    def condition(place: str, own: list[Concern]) -> Condition:
        some = outcomes.get(place, [])
        concerns = [*_of_runs(place, some), *_of_follower(live.get(place)), *held_up.get(place, []), *own]
        latest = max(some, key=lambda outcome: outcome.run, default=None)
        if latest and latest.status != "ok" and not (latest.is_counted or concerns):
            concerns.append(Concern("partial", "its last run left something undone", run=latest.run))
        concerns.sort(key=lambda concern: concern.health != "failed")
        return Condition(concerns, latest.run if latest else None)

    source_states = {name: SourceState() for name in file.sources}
    for name, source_ledger in ledger.sources().items():
        if name in file.sources or may_have_documents(source_ledger.state):
            source_states[name] = source_ledger.state
    directory_states = ledger.memberships.states()
    forgetting = ledger.forgotten.unfinished()
    sources = {}
    for name, state in source_states.items():
        told = {outcome.error for outcome in outcomes.get(f"sources.{name}", ())}
        sources[name] = condition(f"sources.{name}", _of_source(state, name in file.sources, name in forgetting, told))
    directories = {
        name: condition(f"directories.{name}", _of_directory(directory_states.get(name), file.directories.get(name)))
        for name in dict.fromkeys([*file.directories, *directory_states])
    }
    faults = [Concern("failed", "it cannot be searched as it should", target_fault)] if target_fault else []
    return JobHealth(sources, directories, condition(TARGET, faults), source_states, directory_states)


def last_complete(state: SourceState, section: Section | None) -> int | None:
    """When a run last read all of the source, and so found its deletes."""
    if section and section.type == "push":  # its change feed tells of everything
        return state.last_good
    if (
        section
        and state.last_complete is None
        and not (state.problems or has_feed(section.extension, section.settings))
    ):
        return state.last_good  # in a ledger that has not told the two apart yet
    return state.last_complete


def _outcomes(components: Components) -> dict[str, list[Outcome]]:
    """Also those of runs that have died. A change feed's failure goes when the feed leaves the job."""
    stored = components.ledger.history.by_kind
    outcomes = stored.by_place()
    free = [place for place in stored.begun() if not is_locked(components, [place.removeprefix("sources.")])]
    if free:
        begun = stored.begun()  # again, since a run may have ended meanwhile
        outcomes = stored.by_place()
        for place in free:
            if dead := begun.get(place):
                others = [one for one in outcomes.get(place, []) if one.kind != dead.kind or one.status == "failed"]
                outcomes[place] = [dead, *others]
    with_feed = {one.place for one in components.file.sources.values() if has_feed(one.extension, one.settings)}
    if with_feed:
        with_feed.add(TARGET)
    return {
        place: [one for one in some if one.kind != "changes" or place in with_feed] for place, some in outcomes.items()
    }


def _held_up(components: Components) -> dict[str, list[Concern]]:
    """The runs that are paused, hang or had to be restarted, by the places that wait for them."""
    history, found = components.ledger.history, _hanging_outside_the_service(components)
    unfinished = history.unfinished()
    stalls = history.stalls() if unfinished else {}
    for record in unfinished:
        if record.state == "paused":
            reason = f"run {record.number} is paused, so nothing new is indexed"
        elif record.number in stalls:
            reason = f"run {record.number} {stalls[record.number]}"
        else:
            continue
        places = [f"sources.{name}" for name in record.sources]
        for place in places or [f"directories.{name}" for name in record.asked_for]:
            found.setdefault(place, []).append(Concern("partial", reason, run=record.number))
    return found


def _hanging_outside_the_service(components: Components) -> dict[str, list[Concern]]:
    file, ledger, found = components.file, components.ledger, dict[str, list[Concern]]()

    def is_late(name: str, progressed: float) -> bool:
        return time.time() - progressed >= patience(file, [name])

    def add(name: str, run: int, progressed: float) -> None:
        reason = f"run {run} has got no further since {when(int(progressed))}"
        found.setdefault(f"sources.{name}", []).append(Concern("partial", reason, run=run))

    for place, begun in ledger.history.by_kind.begun().items():
        name = place.removeprefix("sources.")
        # Without the lock it has died, which its outcome says.
        if begun.progressed and is_late(name, begun.progressed) and is_locked(components, [name]):
            add(name, begun.run, begun.progressed)
    if (progressed := float(ledger.facts.get("rebuild_progressed") or 0)) and (rebuild := ledger.rebuilding_run()):
        for name in file.sources:
            if is_late(name, progressed):
                add(name, int(rebuild), progressed)
    return found


def _of_runs(place: str, outcomes: list[Outcome]) -> list[Concern]:
    concerns = []
    for outcome in outcomes:
        if outcome.error:
            which = _RUNS[outcome.kind] if place.startswith("sources.") else f"run {outcome.run}"
            if outcome.status == "failed":
                concerns.append(Concern("failed", f"{which} failed", outcome.error, outcome.run, outcome.kind))
            else:
                concerns.append(Concern("partial", f"{which} did not finish", outcome.error, outcome.run, outcome.kind))
    return concerns


def _of_follower(live: LiveStatus | None) -> list[Concern]:
    if live is None or live.health == "ok":
        return []
    if live.health == "failed":
        return [Concern("failed", "its changes are not followed", live.reason)]
    return [Concern("partial", f"its changes arrive late: {live.reason}")]


def _of_source(state: SourceState, is_in_job: bool, is_forgetting: bool, told: set[str | None]) -> list[Concern]:
    """`told` has the errors of its runs."""
    summary, reasons = state.summary, []
    if not is_in_job:
        reasons.append("it has left the job, and its documents are still in the index")
    if is_forgetting:
        reasons.append("a forgotten document is not yet erased everywhere (`indexfeed forget --finish`)")
    if summary.held:
        reasons.append(f"{counted(summary.held, 'delete waits', 'deletes wait')} for approval")
    if failed := summary.failed + summary.unmapped:
        reasons.append(f"{counted(failed, 'document')} failed")
    if is_in_job and any(problem.reason not in told for problem in state.all_problems):
        reasons.append("not all of it could be read")
    return [Concern("partial", reason) for reason in reasons]


def _of_directory(state: DirectoryState | None, section: Section | None) -> list[Concern]:
    reasons = []
    if section is None:
        reasons.append("it has left the job, and its memberships are still kept")
    if state and section and staleness(section, state):
        reasons.append("its memberships are stale")
    if state and state.held:
        reasons.append(f"{counted(state.held, 'lost membership waits', 'lost memberships wait')} for approval")
    return [Concern("partial", reason) for reason in reasons]


def may_have_documents(state: SourceState) -> bool:
    """A marker shows that something was sent, even if the run died before it wrote its summary."""
    return bool(state.summary.documents or state.summary.pending or (state.marker and not state.census))
