"""The section of the job file that a form edits or adds."""

import re
from dataclasses import dataclass
from typing import Any

from indexfeed.job.extensions import Kind, installed, load_extension
from indexfeed.job.file.service_settings import ServiceSettings
from indexfeed.job.file.settings import JobSettings
from indexfeed.model.errors import JobError
from indexfeed.model.settings.base import NAME_PATTERN, Settings
from indexfeed.service.editing.forms import Group, form_for
from indexfeed.service.editing.masking import Masked
from indexfeed.service.editing.places import NAMED, KeyPath, at, named, sections
from indexfeed.service.refusals import NotFound

KINDS: dict[str, Kind] = {
    "sources": "sources",
    "directories": "directories",
    "aliasers": "aliasers",
    "target": "targets",
}
_FIXED: dict[str, tuple[KeyPath, type[Settings]]] = {
    "job": ((), JobSettings),
    "service": (("service",), ServiceSettings),
}


@dataclass
class Subject:
    place: KeyPath
    """For a new section that has no name yet, only its kind."""
    model: type[Settings]
    table: dict[str, Any]
    """The section's table, with secrets masked."""
    new_type: str | None = None

    @property
    def needs_name(self) -> bool:
        return len(self.place) == 1 and self.place[0] in NAMED

    def form(self) -> list[Group]:
        left_out = ["path"] if self.place == ("target",) else []
        return form_for(self.model, self.table, besides=left_out)

    def called(self, name: str, masked: Masked) -> KeyPath:
        if not self.needs_name:
            return self.place
        if not re.fullmatch(NAME_PATTERN, name):
            raise JobError("name: must be up to 64 letters, digits, dots, dashes or underscores")
        if any(name in masked.table.get(kind, ()) for kind in ("sources", "directories")):
            raise JobError(f'name: the job has a source or directory called "{name}" already')
        return (*self.place, name)


def find_subject(masked: Masked, place: str, new_type: str) -> Subject:
    """Finds a section by `place`, written as in messages.

    With `new_type`, `place` is the kind of section to add, or `target`. The target's own type edits it.
    """
    is_current_target = place == "target" and new_type == masked.file.target.type
    if new_type and place in KINDS and not is_current_target:
        try:
            model = load_extension(KINDS[place], new_type).settings_model
        except ValueError as error:
            raise NotFound(str(error)) from None
        return Subject((place, len(masked.file.aliasers)) if place == "aliasers" else (place,), model, {}, new_type)
    known = {named(one): (one, type(settings)) for one, settings in sections(masked.file).items()} | _FIXED
    if place not in known or place == "ledger" or place.startswith("plugins"):
        raise NotFound(f"the job has no {place!a:.80}")
    section, model = known[place]
    return Subject(section, model, at(masked.shown_table, section) or {})


def types_of(place: str) -> dict[str, str]:
    """The installed types for a kind of section, each with its description."""
    found = {}
    for name in installed(KINDS[place]):
        try:
            found[name] = (load_extension(KINDS[place], name).__doc__ or "").partition("\n")[0]
        except ValueError as error:
            found[name] = str(error)
    return found
