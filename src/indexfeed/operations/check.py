"""Connects to everything in a job and makes a few documents, changing nothing."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import msgspec

from indexfeed.clients import tesseract
from indexfeed.job.components import Components
from indexfeed.job.file.job_file import Section
from indexfeed.job.identity.earlier_access import earlier_settings
from indexfeed.job.identity.notices import access_notices, repeat_advice, unresolved_notice
from indexfeed.job.identity.stated_access import access_refusal
from indexfeed.ledger.items.source_state import SourceState
from indexfeed.ledger.ledger import Ledger
from indexfeed.model.access.ids import BY_ID
from indexfeed.model.contracts.directory import Aliaser
from indexfeed.model.contracts.outcomes import (
    Entry,
    Failed,
    Fetched,
    Missing,
    Partition,
    Remark,
    ScopeDenied,
    ScopeFailed,
    Skipped,
    Unidentified,
    id_fault,
)
from indexfeed.model.contracts.source import Source
from indexfeed.model.counting import counted
from indexfeed.model.errors import JobError, SourceError, describe
from indexfeed.model.report import Status, worst
from indexfeed.pipeline.results import Processed, Ready
from indexfeed.query.synonyms import synonyms_of
from indexfeed.sync.access.contested import bar_contested_groups
from indexfeed.sync.access.directories import sync_directory
from indexfeed.sync.control.options import Control
from indexfeed.sync.deliver.fetching import fetch_all
from indexfeed.sync.scan.needed_fields import require_fields

_SAMPLES = 3
_OUTCOMES_READ = 100
_CONTENT_SHOWN = 200


class Sample(msgspec.Struct):
    id: str
    title: str | None
    content: str | None
    fields: dict[str, Any]
    allow: tuple[str, ...]
    deny: tuple[str, ...]


class PartCheck(msgspec.Struct):
    status: Status = "ok"
    error: str | None = None
    notes: list[str] = msgspec.field(default_factory=list)
    samples: list[Sample] = msgspec.field(default_factory=list)


class Check(msgspec.Struct):
    status: Status = "ok"
    job_error: bool = False
    parts: dict[str, PartCheck] = msgspec.field(default_factory=dict)
    """By their place in the job file."""


def check(components: Components, only: str | None = None) -> Check:
    """`only` is the place of one source, directory or aliaser, or `target`."""
    if not components.file.sources and not only:
        raise components.file.error("", "has no sources; add a [sources.NAME] table")
    result = Check()
    components.is_trial = True

    def attempt(place: str, probe: Callable[[PartCheck], None], of: str | None = None) -> None:
        if only and only not in (place, of):
            return
        part = result.parts[place] = PartCheck()
        try:
            probe(part)
        except Exception as error:
            part.status, part.error = "failed", describe(error)
            result.job_error = result.job_error or isinstance(error, JobError)

    if components.settings.unresolved and not only:
        result.parts["unresolved"] = PartCheck("partial", notes=[unresolved_notice(components.settings.unresolved)])
    attempt("target", partial(_target, components))
    if components.file.embedding:
        attempt("embedding", partial(_embedding, components))
    if components.settings.synonyms:
        attempt("synonyms", partial(_synonyms, components))
    # The directories go into a ledger of their own, so that the samples' SIDs are known even before the first sync.
    with Ledger.blank() as ledger, Components(components.file, ledger) as trial:
        for name in components.file.directories:
            ledger.groups.add(name, components.ledger.groups.pages(name))
        for section, aliaser in zip(components.file.aliasers, trial.aliasers, strict=True):
            attempt(section.place, partial(_aliaser, aliaser))
        for name in components.file.directories:
            attempt(f"directories.{name}", partial(_directory, trial, name))
        components.home = trial.home = (
            components.ledger if only else ledger
        )  # alone, a source goes by their last answers
        for name in components.file.sources:
            attempt(f"sources.{name}", partial(_source, components, trial, name))
    planned: set[str] = set()
    for section in components.file.live_sections():
        attempt(f"{section.place}.live", partial(_stream, components, section, planned), of=section.place)
    result.status = worst(part.status for part in result.parts.values())
    return result


def _target(components: Components, part: PartCheck) -> None:
    if not components.target.markers():
        part.notes.append("it holds nothing of this job yet")
    part.notes += components.target.inspect()


def _embedding(components: Components, part: PartCheck) -> None:
    from indexfeed.job.embedding import Embedding  # it brings NumPy

    part.notes.append(f"its vectors have {len(Embedding(components).probe()):,} dimensions")


def _synonyms(components: Components, part: PartCheck) -> None:
    part.notes.append(f"{counted(len(synonyms_of(components.file) or ()), 'term has', 'terms have')} synonyms")


def _directory(components: Components, name: str, part: PartCheck) -> None:
    report = sync_directory(components, name, False, Control())
    part.status, part.notes = report.status, [counted(report.memberships, "membership"), *report.notes]
    if refusal := bar_contested_groups(components).get(name):
        raise refusal


def _stream(components: Components, section: Section, planned: set[str], part: PartCheck) -> None:
    found = components.followed(section).inspect_stream(planned)
    part.notes += found.notes
    if found.missing:
        part.notes += ["to follow it, this is missing:", *(f"  {step}" for step in found.missing)]
        raise components.file.error(f"{section.place}.live", "needs the steps above")
    if found.unwatched:
        part.status = "partial"
        part.notes.append(f"{found.unwatched}, so it falls back to ordinary passes")


def _aliaser(aliaser: Aliaser[Any], _: PartCheck) -> None:
    aliaser.rename(["indexfeed"])


def _source(components: Components, trial: Components, name: str, part: PartCheck) -> None:
    source, resolver = components.source(name), trial.resolver(name)
    source_ledger = components.ledger.sources().get(name)
    state = source_ledger.state if source_ledger and source_ledger.census().documents else SourceState()
    if refusal := access_refusal(
        components.file, name, earlier_settings(components.file, name, source.context.naming, state)
    ):
        raise refusal
    pipeline = components.pipeline(name, source)
    pipeline.start()
    require_fields(components, name, source, pipeline, state, Control())
    part.notes += access_notices(source)
    part.notes += source.inspect()
    extraction = source.settings.extraction
    if extraction.asks_for_ocr and (remedy := tesseract.why_unusable(extraction.ocr_languages)):
        raise source.context.error("extraction", f"OCR cannot run; {remedy}")
    listed = (entry for entry in _first_entries(source, part) if not pipeline.forgotten.holds(entry.id))
    entries = pipeline.with_job_acl(list(islice(listed, _SAMPLES)))
    if not entries:
        part.notes.append("it listed nothing")
    if repeated := [id for id, count in Counter(entry.id for entry in entries).items() if count > 1]:
        part.notes.append(
            f"{repeated[0]}: it is listed more than once{repeat_advice(components.file.sources[name].type)}"
        )
    fetched = list(fetch_all(source, entries))
    outcomes = [*pipeline.process([one for one in fetched if isinstance(one, Fetched)]), *fetched]
    results = (islice(one.everything(), _SAMPLES) if isinstance(one, Processed) else [one] for one in outcomes)
    for result in chain.from_iterable(results):
        if isinstance(result, Ready):
            document, acl = result.document, resolver.acls([result.acl])[result.acl.digest]
            names = trial.home.memberships.labels([one for one in acl.allow + acl.deny if one.startswith(BY_ID)])
            allow, deny = (tuple(names.get(one, one) for one in some) for some in (acl.allow, acl.deny))
            notes = filter(None, [*document.notes, resolver.acl_errors.get(result.acl.digest)])
            content = document.content and document.content[:_CONTENT_SHOWN]
            part.samples.append(Sample(document.id, document.title, content, document.fields, allow, deny))
            part.notes += [f"{document.id}: {note}" for note in notes]
            if result.acl.digest in resolver.acl_errors:
                part.status = "partial"
        elif isinstance(result, Missing):
            part.notes.append(f"{result.id}: it was listed, but could not be found")
        elif isinstance(result, Failed | Skipped) and not pipeline.forgotten.holds(result.id):
            part.notes.append(f"{result.id}: {result.reason}")
            part.status = "partial" if isinstance(result, Failed) else part.status


def _first_entries(source: Source[Any], part: PartCheck) -> Iterator[Entry]:
    partitions = list(islice(source.partitions(), _SAMPLES))
    for partition in islice(partitions, _OUTCOMES_READ):
        for outcome in islice(source.scan(partition, None), _OUTCOMES_READ):
            match outcome:
                case list():
                    yield from (entry for entry in outcome if not id_fault(entry.id))
                    for fault in filter(None, (id_fault(entry.id) for entry in outcome)):
                        part.status = "partial"
                        part.notes.append(fault)
                case Partition():
                    partitions.append(outcome)
                case Remark(text):
                    part.notes.append(text)
                case ScopeFailed("", reason):
                    raise SourceError(reason)
                case ScopeFailed(reason=reason) | ScopeDenied(reason=reason) | Unidentified(reason=reason):
                    part.status = "partial"
                    part.notes.append(reason)
