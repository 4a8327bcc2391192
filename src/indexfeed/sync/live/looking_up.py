"""Asks a source for single items, in whichever way it can be asked."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from indexfeed.job.file.job_file import JobFile, Section
from indexfeed.ledger.items.census import Census
from indexfeed.model.contracts.live import LooksUp
from indexfeed.model.contracts.outcomes import Entry, Gone, Missing, Partition, ScanOutcome, id_fault
from indexfeed.model.contracts.source import feed_of, has_feed
from indexfeed.sync.scan.listing import Listing
from indexfeed.sync.scan.notes import note_outcome
from indexfeed.sync.scan.pass_context import PassContext

_NOTHING = Census(*[0] * len(Census.__struct_fields__))


@dataclass
class Answer:
    """What a source says about some ids."""

    listing: Listing
    """Has the scopes that could not be listed."""
    entries: dict[str, Entry] = field(default_factory=dict)
    gone: set[str] = field(default_factory=set)
    missing: set[str] = field(default_factory=set)


def why_no_look_up(section: Section) -> str | None:
    """Why this source cannot read single items, if it cannot."""
    attributes = section.settings.attributes.values()
    if section.settings.has_key_attributes():
        return "its ids are made from key attributes"
    if issubclass(section.extension, LooksUp):
        extension: type[LooksUp] = section.extension
        return extension.why_no_look_up(section.settings)
    if has_feed(section.extension, section.settings) and not any(one.hash for one in attributes):
        return None
    return f'a "{section.type}" source finds its items only by listing all of them'


def refreshable_sources(file: JobFile) -> list[str]:
    return [name for name, section in file.sources.items() if not why_no_look_up(section)]


def look_up(context: PassContext, ids: Sequence[str]) -> Answer:
    """Raises whatever keeps the source from answering."""
    ids = [id for id in ids if not id_fault(id)]
    with closing(Listing(_NOTHING)) as listing:
        answer = Answer(listing)
        for outcome in context.control.heartbeats.of("a look-up", lambda: _outcomes(context, ids)):
            if isinstance(outcome, list):
                entries = context.pipeline.with_job_acl(outcome)
                answer.entries.update((entry.id, entry) for entry in entries if not id_fault(entry.id))
            elif isinstance(outcome, Gone):
                answer.gone.add(outcome.id)
            elif isinstance(outcome, Missing):
                answer.missing.add(outcome.id)
            else:
                note_outcome(listing, Partition(), outcome)
    if listing.error:
        raise listing.error
    answer.gone.difference_update(answer.entries)
    answer.missing.difference_update(answer.entries, answer.gone)
    return answer


def _outcomes(context: PassContext, ids: Sequence[str]) -> Iterable[ScanOutcome | Missing]:
    source: Any = context.source
    if not ids:
        return ()
    if isinstance(source, LooksUp):
        return source.look_up(ids)
    feed = feed_of(source)
    if feed is None:
        return ()
    items = context.ledger.get(ids)
    return feed.find({id: items[id].locator if id in items else None for id in ids})
