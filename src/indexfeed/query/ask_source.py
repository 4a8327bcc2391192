"""Asks a source about one id. That reads only, and stores nothing."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from indexfeed.job.components import Components
from indexfeed.model.contracts.live import LooksUp
from indexfeed.model.contracts.outcomes import Gone, Missing, ScopeDenied, ScopeFailed
from indexfeed.model.contracts.source import Absence, Source
from indexfeed.query.deadline import NoAnswer, in_time

T = TypeVar("T")


class Sighting(NamedTuple):
    kind: Literal["listed", "left_out", "absent", "unanswered", "unasked"]
    """`unasked` is for a source that finds its items only by listing all of them."""
    id: str
    """As the source spells it."""
    reason: str = ""


def ids_for(components: Components, source: str, location: str) -> list[str]:
    """Raises NoAnswer."""
    section = components.file.sources.get(source)
    if section is None or section.extension.ids_for is Source.ids_for:
        return []
    return _ask(components, source, lambda own: list(own.source(source).ids_for(location)))


def look_for(components: Components, source: str, id: str) -> Sighting:
    if source not in components.file.sources:
        return Sighting("unasked", id)
    try:
        return _ask(components, source, lambda own: _look_for(own, source, id))
    except NoAnswer as error:
        return Sighting("unanswered", id, str(error))


def _ask(components: Components, source: str, question: Callable[[Components], T]) -> T:
    def with_own_components() -> T:  # the caller's may be closed, or lent again, while a late answer is still awaited
        with Components(components.file, components.ledger) as own:
            return question(own)

    return in_time(f"{components.job}: sources.{source}", with_own_components)


def _look_for(components: Components, name: str, id: str) -> Sighting:
    if why := components.source(name).why_left_out(id):
        return Sighting("left_out", id, why)
    components.is_trial = True  # a look-up may write to the source's store, and that needs the source's lock
    source, section = components.source(name), components.file.sources[name]
    if not issubclass(section.extension, LooksUp):
        return _absent(id, source.why_missing(id)) or Sighting("unasked", id)
    if section.extension.why_no_look_up(section.settings):
        return Sighting("unasked", id)
    return _look_up(source, id)


def _look_up(source: Source[Any], id: str) -> Sighting:
    assert isinstance(source, LooksUp)
    for outcome in source.look_up([id]):
        if isinstance(outcome, list) and outcome:
            return Sighting("listed", outcome[0].id)
        if isinstance(outcome, Gone):
            return Sighting("absent", id, "the source reports it as deleted")
        if isinstance(outcome, Missing):
            return _absent(id, source.why_missing(id)) or Sighting("absent", id, "the source has no such item now")
        if isinstance(outcome, ScopeFailed | ScopeDenied):
            return Sighting("unanswered", id, outcome.reason)
    return Sighting("unasked", id)


def _absent(id: str, absence: Absence | None) -> Sighting | None:
    if absence is None:
        return None
    return Sighting("left_out" if absence.exists else "absent", id, absence.reason)
