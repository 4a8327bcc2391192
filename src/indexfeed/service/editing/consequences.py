"""Says what an edit of the job file will do to the documents and memberships, before it is saved."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from indexfeed.job.components import Components
from indexfeed.job.file.job_file import JobFile, Section
from indexfeed.ledger.items.source_state import SourceState
from indexfeed.model.counting import counted
from indexfeed.model.digest import digest
from indexfeed.service.editing.places import is_built_in
from indexfeed.service.live_job import LiveJob

_LOCATION_KEYS = ("url", "index", "path", "tenant", "connection", "table", "table_schema")
_LAYOUT_KEYS = ("language", "fields", "id", "pipeline")
_ENGINES = ("opensearch", "elasticsearch", "solr")


class Consequence(NamedTuple):
    title: str
    text: str
    place: str = ""
    """Of a secret that can be typed again instead."""

    @property
    def key(self) -> str:
        """What a confirmation names. The counts are not part of it, because a run may change them meanwhile."""
        return digest(self.title)


def lost_secret(place: str) -> Consequence:
    return Consequence(
        f"The secret in {place} will be deleted",
        "It was given for another server, or for a safer connection. To have one here, type it again.",
        place,
    )


def missing_secret(place: str) -> Consequence:
    return Consequence(
        f"The secret in {place} will be deleted",
        "The new settings leave it out, and the console cannot bring it back.",
        place,
    )


def consequences(job: LiveJob, old: JobFile, new: JobFile, renamed: Mapping[str, str]) -> list[Consequence]:
    """`renamed` has the new place of each section that was renamed, by its old one."""
    sources = [one for name, one in old.sources.items() if name not in new.sources]
    directories = [old.directories[name] for name in old.settings.directories if name not in new.directories]
    is_new_target = _location(old.target) != _location(new.target)
    layout_keys = [] if is_new_target else _changed_layout(old.target, new.target)
    unknown_keys = [] if is_new_target else _changed_extension_keys(old.target, new.target)
    found = [_aliaser_removal(one) for one in _removed_aliasers(old, new)]
    if not (sources or directories or is_new_target or layout_keys or unknown_keys):
        return found
    with job.components() as components:
        states = {name: ledger.state for name, ledger in components.ledger.sources().items()}
        for source in sources:
            state = states.get(source.name, SourceState())
            fate = _left_behind(state) if is_new_target else _held(components, source.name, state)
            found.append(_removal("source", source, renamed, fate))
        for directory in directories:
            found.append(_removal("directory", directory, renamed, _memberships(components, directory.name)))
    if is_new_target:
        found.append(Consequence("The target changes", " ".join(_new_target(old, new, states))))
    if unknown_keys:
        doubt = f"Only the {new.target.type} extension knows whether that makes it another target. If so, this applies."
        title = f"The target gets new settings for {', '.join(unknown_keys)}"
        found.append(Consequence(title, " ".join([doubt, *_new_target(old, new, states)])))
    documents = sum(state.summary.documents for name, state in states.items() if name in new.sources)
    if layout_keys and documents:
        title = f"The target gets new settings for {', '.join(layout_keys)}"
        found.append(Consequence(title, " ".join(_new_layout(new.target.type, layout_keys, documents))))
    return found


def _location(target: Section) -> list[object]:
    values = [getattr(target.settings, key, None) for key in _LOCATION_KEYS]
    return [target.type, *(value.rstrip("/") if isinstance(value, str) else value for value in values)]


def _changed_extension_keys(old: Section, new: Section) -> list[str]:
    """Any key of an extension's target may say where the documents go."""
    if is_built_in(old.settings):
        return []
    before = dict(old.settings)
    return [key for key, value in new.settings if value != before.get(key)]


def _removed_aliasers(old: JobFile, new: JobFile) -> list[Section]:
    """An aliaser has no name, so it counts as edited if a new one has its type."""
    removed, added = list(old.aliasers), []
    for aliaser in new.aliasers:
        same = [one for one in removed if (one.type, one.settings) == (aliaser.type, aliaser.settings)]
        if same:
            removed.remove(same[0])
        else:
            added.append(aliaser.type)
    for kind in added:
        if edited := [one for one in removed if one.type == kind]:
            removed.remove(edited[0])
    return removed


def _aliaser_removal(aliaser: Section) -> Consequence:
    return Consequence(
        f"The {aliaser.type} aliaser at {aliaser.place} is removed",
        "Users are no longer known under the names that it gave them, and those that it dropped come back. "
        "Searches as a user are refused until each source and directory that used it has been synced.",
    )


def _changed_layout(old: Section, new: Section) -> list[str]:
    if old.type not in ("local", *_ENGINES):
        return []
    return [key for key in _LAYOUT_KEYS if getattr(old.settings, key, None) != getattr(new.settings, key, None)]


def _new_layout(target_type: str, keys: list[str], count: int) -> Iterator[str]:
    documents = counted(count, "document")
    if target_type == "local":
        yield f"The next run indexes the {documents} again, from the copies in the index."
        return
    if "language" in keys:
        remedy = "name a new index" if target_type == "solr" else "rebuild the index"
        yield f"The old language goes on applying to the {documents} until you {remedy}."
    if keys != ["language"]:
        yield f"The next complete runs read and send the {documents} again."
    if "id" in keys:
        yield "The copies under the old ids are deleted, and hidden while that is held."


def _removal(noun: str, section: Section, renamed: Mapping[str, str], fate: str) -> Consequence:
    if section.place not in renamed:
        return Consequence(f"The {noun} {section.name} is removed", fate)
    name = renamed[section.place].partition(".")[2]
    if section.type == "push":
        start = f"{name} starts empty: everything must be pushed again under the new name."
    else:
        start = f"{name} is a new {noun}, and its first run reads everything again."
    return Consequence(
        f"The {noun} {section.name} is renamed to {name}", f"Nothing moves to the new name. {fate} {start}"
    )


def _held(components: Components, name: str, state: SourceState) -> str:
    if not state.summary.documents:
        return f"No finished run has left a document of {name} in the index."
    documents = counted(state.summary.documents, "document")
    if state.shows_held and components.is_plain(name, state.aliasing) and not components.translating:
        effect = f"The {documents} of {name} will stay searchable, because it has `hide_held = false`."
    else:
        effect = f"The next run hides the {documents} of {name} from every reader."
    return f"{effect} Nothing is deleted until you approve it under Held deletes."


def _left_behind(state: SourceState) -> str:
    return f"Its {counted(state.summary.documents, 'document')} will not be sent to the new target."


def _memberships(components: Components, name: str) -> str:
    state = components.ledger.memberships.states().get(name)
    if not (state and state.count):
        return f"The ledger has no memberships from {name}."
    return (
        f"From the next run on, nobody is allowed anything through the {counted(state.count, 'membership')} of {name}. "
        "Denies go on applying until you approve the loss under Held deletes."
    )


def _new_target(old: JobFile, new: JobFile, states: Mapping[str, SourceState]) -> Iterator[str]:
    counts = {name: state.summary.documents for name, state in states.items() if state.summary.documents}
    if not counts:
        yield "No finished run has left a document in the old target, so there is nothing to send again."
        return
    kept = [count for name, count in counts.items() if name in new.sources]
    yield "Searches go to the new target at once, and find only what it holds."
    if kept:
        yield (
            f"The next complete run of each source reads and sends what the new target lacks: "
            f"{counted(sum(kept), 'document')} of {counted(len(kept), 'source')} if it is empty."
        )
    yield (
        f"The old {old.target.type} target keeps its {counted(sum(counts.values()), 'document')}. "
        "Deletes and changes of permissions no longer reach it, so delete it or close it to readers."
    )
