"""Shows a job file without its secrets, and puts them back into an edited text."""

import re
import tomllib
from contextlib import suppress
from copy import deepcopy
from typing import Any

import tomlkit

from indexfeed.job.file.job_file import JobFile
from indexfeed.model.errors import IndexfeedError
from indexfeed.model.settings.base import SecretValue
from indexfeed.service.editing.addresses import Route, routes_of
from indexfeed.service.editing.database_routes import has_stray_mask
from indexfeed.service.editing.masks import (
    ADDRESS_SECRETS,
    MASK,
    SECRET_KEY,
    masked_address,
    masked_comment,
    masked_value,
    with_secrets,
    without_secrets,
)
from indexfeed.service.editing.places import (
    LISTED,
    NAMED,
    KeyPath,
    at,
    key_of,
    leaves,
    named,
    secrets_and_paths,
    section_of,
    sections,
)

_OWN_CERTIFICATE = ("client_cert", "client_key")


class Masked:
    """One version of a job file, with its secrets masked."""

    def __init__(self, file: JobFile) -> None:
        self.file = file
        self.table = file.parse(file.text)
        self._secrets = [place for place, value in secrets_and_paths(file).items() if isinstance(value, SecretValue)]
        self._masks = {
            place: shown
            for place, value in leaves(self.table)
            if isinstance(value, str) and (shown := self._shown(place, value)) != value
        }
        document = tomlkit.parse(file.text)
        for place, shown in self._masks.items():
            _put(document, place, shown)
        lines = tomlkit.dumps(document).split("\n")
        self.shown_table = tomllib.loads("\n".join(lines))
        if any(at(self.shown_table, place) != shown for place, shown in self._masks.items()):
            raise IndexfeedError(f"the secrets in {file.shown_path} could not be hidden; edit it on the server")
        self._comments: dict[str, list[str]] = {}
        for number, line in enumerate(lines):
            # A # may be inside a string. It starts a comment only if masking what follows changes no value.
            for start in [found.start() for found in re.finditer("#", line)][:10]:
                masked = line[:start] + masked_comment(line[start:])
                if masked != line and _change_comment(lines, number, masked, self.shown_table):
                    self._comments.setdefault(masked[start:], []).append(line[start:])
                    break
        self.text = "\n".join(lines)

    def written_secrets(self) -> set[str]:
        """The values that are masked because the file itself holds a secret there."""
        return {at(self.table, place) for place in self._masks}

    def origin(self, place: KeyPath, edited: Any) -> KeyPath:
        """Where a key of the `edited` table was before the edit.

        If that is unclear for an entry of a list, the result is a path that did not exist.
        """
        if place[0] in NAMED and len(place) > 1:
            return (place[0], self._old_name(place[0], place[1], edited), *place[2:])
        old_entries, new_entries = at(self.shown_table, place[:1]) or [], at(edited, place[:1])
        if place[0] not in LISTED or len(place) < 2 or not isinstance(number := place[1], int):
            return place
        alike = [other for other, old in enumerate(old_entries) if old == new_entries[number]]
        if len(alike) == 1:
            return (place[0], alike[0], *place[2:])
        if alike:  # they differ at most in their secrets
            stayed = all(at(new_entries, (other,)) == old_entries[other] for other in alike)
        else:
            stayed = len(new_entries) >= len(old_entries) and at(old_entries, (number,)) not in new_entries
        return place if stayed else (place[0], len(old_entries), *place[2:])

    def renamed(self, edited: Any) -> dict[str, str]:
        """The new place of each section that has another name in the `edited` table, by its old place."""
        places = [(kind, name) for kind in NAMED for name in edited.get(kind, ())]
        return {named(old): named(place) for place in places if (old := self.origin(place, edited)) != place}

    def restore(self, text: str) -> tuple[str, list[str]]:
        """Puts the secrets back into an edited text.

        Also returns the places of those that were left out, because they would have gone to another origin.
        """
        edited, document = self.file.parse(text), tomlkit.parse(text)
        kept: dict[KeyPath, KeyPath] = {}
        for place, value in leaves(edited):
            origin = self.origin(place, edited)
            if hidden := self._hidden_by(value, origin):
                _put(document, place, at(self.table, hidden))
                kept[place] = hidden
            elif origin[:-1] in self._secrets and at(edited, place[:-1]) == at(self.table, origin[:-1]):
                kept[place[:-1]] = origin[:-1]  # { env = … } or { file = … }
            elif key_of(place) in _OWN_CERTIFICATE and value == at(self.table, origin):
                kept[place] = origin
            elif isinstance(value, str) and MASK in value and value != at(self.table, origin):
                if address := self._edited_address(value, origin):
                    _put(document, place, address)
                    kept[place] = origin
                elif value == MASK or origin in self._masks or re.search(rf"://\S*[:=]{re.escape(MASK)}", value):
                    raise self.file.error(
                        named(place), f"{MASK} stands for a secret only in its original place; type the secret again"
                    )
        restored = tomllib.loads(tomlkit.dumps(document))
        lost = [place for place, origin in kept.items() if self.has_moved(place, origin, restored)]
        for place in lost:
            if self._is_in_address(kept[place]):
                _put(document, place, without_secrets(at(edited, place)))
            else:
                del at(document, place[:-1])[place[-1]]
        return self._with_comments(tomlkit.dumps(document)), list(map(named, lost))

    def has_moved(self, place: KeyPath, origin: KeyPath, table: Any) -> bool:
        """Whether the value at `place` of an edited and restored `table` would go where it did not go before."""
        settings = sections(self.file).get(section_of(origin))

        def routes(table: Any, place: KeyPath) -> list[Route]:
            section = section_of(place)
            address = at(table, place) if self._is_in_address(origin) else None
            return routes_of(at(table, section), place[len(section) :], settings, self.file.folder, address)

        old_routes = routes(self.table, origin)
        return not all(any(old.covers(new) for old in old_routes) for new in routes(table, place))

    def _is_in_address(self, place: KeyPath) -> bool:
        return self._masks.get(place, MASK) != MASK

    def _edited_address(self, value: str, origin: KeyPath) -> str | None:
        """An edited address with its secrets. None if one would stand where it is no longer masked."""
        if not self._is_in_address(origin) or has_stray_mask(value, self.file.folder):
            return None
        address = with_secrets(value, self._masks[origin], at(self.table, origin))
        return address if address and self._shown(origin, address) == value else None

    def _old_name(self, kind: str | int, name: str | int, edited: Any) -> str | int:
        """A new section takes the place of a removed one that it equals, or of the only one if it has its type."""
        old, new = at(self.shown_table, (kind,)) or {}, at(edited, (kind,))
        if name in old or not isinstance(new, dict) or name not in new:
            return name
        removed, added = [one for one in old if one not in new], [one for one in new if one not in old]
        alike: list[str] = [one for one in removed if old[one] == new[name]]
        if len(removed) == len(added) == 1 and old[removed[0]].get("type") == at(new, (name, "type")):
            alike = removed
        return alike[0] if len(alike) == 1 else name

    def _is_secret(self, place: KeyPath) -> bool:
        """Whether the value is a secret. An extension may declare one as plain text, so the key's name counts too."""
        is_own_key = len(place) == len(section_of(place)) + 1
        return place in self._secrets or (is_own_key and bool(SECRET_KEY.fullmatch(key_of(place))))

    def _shown(self, place: KeyPath, value: str) -> str:
        section = section_of(place)
        if key_of(place) in ADDRESS_SECRETS and place in self._secrets and len(place) <= len(section) + 1:
            has_own_syntax = at(self.table, (*section, "jars"))
            return MASK if has_own_syntax else masked_address(value)
        is_argument = place[0] == "plugins" and place[2] == "options" and at(self.table, (*section, "call"))
        return MASK if self._is_secret(place) or is_argument else masked_value(value)

    def _hidden_by(self, value: object, origin: KeyPath) -> KeyPath | None:
        """The path of the secret that `value` masks. In a list of addresses, it may have moved."""
        if self._masks.get(origin) == value:
            return origin
        if isinstance(origin[-1], int) and value != MASK:
            alike = [place for place, shown in self._masks.items() if (place[:-1], shown) == (origin[:-1], value)]
            return alike[0] if len(alike) == 1 else None
        return None

    def _with_comments(self, text: str) -> str:
        lines, table, waiting = text.split("\n"), tomllib.loads(text), deepcopy(self._comments)
        for masked, originals in waiting.items():
            for number in [number for number, line in enumerate(lines) if line.endswith(masked)][: len(originals)]:
                _change_comment(lines, number, lines[number].removesuffix(masked) + originals.pop(0), table)
        return "\n".join(lines)


def _put(document: Any, place: KeyPath, value: object) -> None:
    at(document, place[:-1])[place[-1]] = value


def _change_comment(lines: list[str], number: int, line: str, table: Any) -> bool:
    """Replaces that line, unless that would change a value."""
    with suppress(tomllib.TOMLDecodeError):
        if repr(tomllib.loads("\n".join([*lines[:number], line, *lines[number + 1 :]]))) == repr(table):
            lines[number] = line
            return True
    return False
