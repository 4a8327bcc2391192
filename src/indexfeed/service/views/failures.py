"""Failures, grouped by cause."""

from functools import lru_cache
from itertools import islice
from typing import Literal

from msgspec import Struct

from indexfeed.ledger.items.source_state import SourceState
from indexfeed.model.content.no_text import Cause
from indexfeed.model.report import RunKind
from indexfeed.query.health import Concern
from indexfeed.query.status import Failure, Textless, failures, without_text
from indexfeed.service.live_job import LiveJob
from indexfeed.service.service import Service
from indexfeed.service.views.health import JobView, job_view

_EXAMPLES = 10


class CauseView(Struct):
    name: str
    """The source or directory. To retry, start a run of it."""
    of: Literal["target", "source", "directory", "scopes", "documents"]
    reason: str
    """An ellipsis stands for what differs from one document to the next."""
    count: int = 1
    examples: list[str] = []
    """Some of the ids or scopes."""
    reasons: list[str] = []
    """The reason of each example, if they differ."""
    what: str | None = None
    """What has failed, for a cause that is not one of scopes or documents."""
    run: int | None = None
    kind: RunKind | None = None
    """The kind of run that has to succeed to mend it."""


def causes(service: Service, view: JobView | None = None) -> list[CauseView]:
    """The failures that are not yet mended. Those of the target, a whole directory or a whole source come first."""
    view = view or job_view(service)
    with service.job.components() as components:
        states = {name: ledger.state for name, ledger in components.ledger.sources().items()}
    whole = _of_whole("target", "target", view.target.concerns)
    for directory in view.directories:
        whole += _of_whole(directory.name, "directory", directory.concerns)
    parts = []
    for source in view.sources:
        whole += _of_whole(source.name, "source", source.concerns)
        if state := states.get(source.name):
            if source.type:
                parts += _of_scopes(source.name, state, {concern.error for concern in source.concerns})
            for cause in state.summary.causes:
                parts.append(CauseView(source.name, "documents", cause.reason, cause.count, cause.ids, cause.reasons))
    return whole + sorted(parts, key=lambda cause: -cause.count)


def failed_documents(
    service: Service, name: str, cause: Cause | None, offset: int, limit: int
) -> list[Failure | Textless]:
    """As of the source's last run. With a `cause`, those that lack their text for it."""
    with service.job.components() as components:
        ledger, outcomes = components.ledger.sources().get(name), components.ledger.history.by_kind.by_place()
    edition = repr([outcomes.get(f"sources.{name}"), ledger and ledger.state.summary])
    return _failed_documents(service.job, name, cause, offset, limit, edition)


@lru_cache(8)
def _failed_documents(
    job: LiveJob, name: str, cause: Cause | None, offset: int, limit: int, edition: str
) -> list[Failure | Textless]:
    """Kept for as long as the `edition` stands, since finding them reads every item."""
    with job.components() as components:
        found = without_text(components, [name], cause) if cause else failures(components, [name])
        return list(islice(found, offset, offset + limit))


def _of_whole(name: str, of: Literal["target", "source", "directory"], concerns: list[Concern]) -> list[CauseView]:
    return [
        CauseView(name, of, one.error, what=one.reason, run=one.run, kind=one.kind) for one in concerns if one.error
    ]


def _of_scopes(name: str, state: SourceState, told: set[str | None]) -> list[CauseView]:
    scopes: dict[str, list[str]] = {}
    for problem in state.all_problems:
        if problem.reason not in told:
            scopes.setdefault(problem.reason, []).append(problem.scope)
    return [
        CauseView(name, "scopes", why, len(some), [*filter(None, some)][:_EXAMPLES]) for why, some in scopes.items()
    ]
