"""Finds the document that somebody means by an id, a path, an address or a file's name."""

import heapq
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile

from indexfeed.job.components import Components
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.content.file_urls import path_in
from indexfeed.model.content.spelling import folded
from indexfeed.model.contracts.outcomes import containers_of, id_fault
from indexfeed.model.errors import escaped
from indexfeed.query.ask_source import Sighting, ids_for, look_for
from indexfeed.query.ask_target import ids_with_address
from indexfeed.query.deadline import NoAnswer

_MOST_CANDIDATES = 20


@dataclass
class Candidates:
    """The known ids that end in the same name."""

    ids: list[str] = field(default_factory=list)
    """The nearest few, the nearest first."""
    total: int = 0
    best: str | None = None
    """The first, if it is nearer than all others."""


@dataclass
class Located:
    id: str
    sighting: Sighting | None = None
    """What the source says, if the ledger does not know the id."""
    candidates: Candidates = field(default_factory=Candidates)


def locate(components: Components, source: str, ledger: SourceLedger | None, typed: str) -> Located:
    """Tries the cheapest ways first. Only the last one reads all of the ledger's ids."""
    forgotten = components.forgotten(source)

    def first_known(ids: list[str]) -> str | None:
        ids = [id for id in ids if not id_fault(id)]
        items = ledger.get(ids) if ledger else {}
        return next((id for id in ids if id in items or forgotten.holds_member(id, "")), None)

    text = _unwrapped(typed)
    if known := first_known([typed, text]):
        return Located(known)
    if fault := id_fault(text):
        return Located(escaped(typed), Sighting("absent", escaped(typed), fault))
    try:
        spellings = _spellings(components, source, text)
    except NoAnswer as error:
        id, sighting = text, Sighting("unanswered", text, str(error))
    else:
        if not spellings and _has_folders(text):
            spellings = ids_with_address(components, source, text)
        if known := first_known(spellings):
            return Located(known)
        id = spellings[0] if spellings else text
        entry_id = next(iter(containers_of(id)), id)
        sighting = look_for(components, source, entry_id)
        if sighting.kind == "listed" and entry_id == id:
            return Located(sighting.id, None if first_known([sighting.id]) else sighting)
    candidates = _candidates(ledger, id) if ledger else Candidates()
    respelt = candidates.best if candidates.best and folded(candidates.best) == folded(id) else None
    if sighting.kind == "left_out":  # that is the cause, and namesakes elsewhere would only distract
        return Located(id, sighting, candidates if respelt else Candidates())
    if respelt:
        return Located(respelt)
    return Located(id, sighting, candidates)


def other_sources_with(components: Components, source: str, typed: str) -> list[str]:
    """The other sources that know this path or address. A plain key is not looked for, since many have a row 7."""
    text = _unwrapped(typed)
    if id_fault(text) or not _has_folders(text):
        return []
    found = []
    for name, ledger in components.ledger.sources().items():
        with suppress(NoAnswer):
            if name != source and ledger.get([text, *_spellings(components, name, text)]):
                found.append(name)
    return found


def _spellings(components: Components, source: str, text: str) -> list[str]:
    return [id for id in ids_for(components, source, text) if not id_fault(id)]


def _has_folders(text: str) -> bool:
    return "/" in text or "\\" in text


def _unwrapped(typed: str) -> str:
    """Without what copying adds. Windows puts a path in quotes, and a mail puts an address in angle brackets."""
    text = typed.strip().strip("\u202a\u202c")
    if text[:1] + text[-1:] in ('""', "<>") and len(text) > 2:
        return text[1:-1]
    return text


def _candidates(ledger: SourceLedger, id: str) -> Candidates:
    names = folded(escaped(path_in(id) or id)).replace("\\", "/").split("/")
    name = names[-1] or "/".join(names[-2:])  # an address may end in a slash
    total = 0

    def distance(other: str) -> tuple[int, int, str]:
        nonlocal total
        total += 1
        theirs = folded(other).split("/")
        pairs = zip(reversed(names), reversed(theirs), strict=False)
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        return -shared, len(theirs) > shared, other

    nearest = heapq.nsmallest(_MOST_CANDIDATES, map(distance, ledger.similar.named(name)))
    found = Candidates([other for _, _, other in nearest], total)
    if total == 1 or (total and nearest[0][:2] < nearest[1][:2]):
        found.best = found.ids[0]
    return found
