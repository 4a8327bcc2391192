"""Shows a job file without its secrets, and puts them back into an edited text."""

import re
import tomllib
from copy import deepcopy
from typing import Any

import tomlkit

from indexfeed.job.file.job_file import JobFile
from indexfeed.model.errors import IndexfeedError
from indexfeed.model.settings.base import SecretValue
from indexfeed.service.editing.addresses import Destination, destinations_of
from indexfeed.service.editing.database_destinations import has_stray_mask
from indexfeed.service.editing.masks import (
    ADDRESS_SECRETS,
    MASK,
    SECRET_KEY,
    masked_address,
    masked_comment,
    masked_value,
    stands_for_secret,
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
from indexfeed.service.editing.toml_text import tokens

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
        self._comments: dict[str, list[str]] = {}
        parts = tokens(tomlkit.dumps(document))
        for number, part in enumerate(parts):
            if part.startswith("#"):
                parts[number] = masked_comment(part)
                self._comments.setdefault(parts[number].rstrip(), []).append(part)
        self.text = "".join(parts)
        self.shown_table = tomllib.loads(self.text)
        if any(at(self.shown_table, place) != shown for place, shown in self._masks.items()):
            raise IndexfeedError(f"the secrets in {file.shown_path} could not be hidden; edit it on the server")

    def written_secrets(self) -> set[str]:
        """The values that are masked because the file itself holds a secret there."""
        return {at(self.table, place) for place in self._masks}

    def replaced_in(self, newer: "Masked") -> list[KeyPath]:
        """The places where a `newer` version has another secret behind the same mask."""
        alike = [place for place, shown in self._masks.items() if newer._masks.get(place) == shown]
        return [place for place in alike if at(self.table, place) != at(newer.table, place)]

    def left_out(self, edited: Any) -> list[KeyPath]:
        """The stored secrets that the `edited` table neither keeps nor replaces."""
        references = [place for place in self._secrets if isinstance(at(self.table, place), dict)]
        stored: dict[KeyPath, list[KeyPath]] = {}
        for place in (*self._masks, *references):
            stored.setdefault(_without_positions(place), []).append(place)
        present: dict[KeyPath, list[tuple[KeyPath, object]]] = {key: [] for key in stored}
        for place, value in leaves(edited):
            former = self.former_place(place, edited)
            key = _without_positions(former)
            if key[:-1] in stored:  # { env = … } or { file = … }
                present[key[:-1]].append((former[:-1], None))
            elif key in stored and self._holds_secret(stored[key][0], value):
                present[key].append((former, value))
        missing: list[KeyPath] = []
        for key, places in stored.items():
            # Entries of a list may have moved. So count them, and name those that have left the least trace.
            formers, values = [one for one, _ in present[key]], [one for _, one in present[key]]
            traces = {place: (self._masks.get(place) in values, place in formers) for place in places}
            missing += sorted(places, key=traces.__getitem__)[: max(0, len(places) - len(values))]
        return missing

    def former_place(self, place: KeyPath, edited: Any) -> KeyPath:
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
        return {named(old): named(place) for place in places if (old := self.former_place(place, edited)) != place}

    def restore(self, text: str) -> tuple[str, list[str]]:
        """Puts the secrets back into an edited text.

        Also returns the places of those that were left out, because they would have gone to another origin.
        """
        edited, document = self.file.parse(text), tomlkit.parse(self._with_comments(text))
        kept: dict[KeyPath, KeyPath] = {}
        for place, value in leaves(edited):
            former = self.former_place(place, edited)
            if hidden := self._hidden_by(value, former):
                _put(document, place, at(self.table, hidden))
                kept[place] = hidden
            elif former[:-1] in self._secrets and at(edited, place[:-1]) == at(self.table, former[:-1]):
                kept[place[:-1]] = former[:-1]  # { env = … } or { file = … }
            elif key_of(place) in _OWN_CERTIFICATE and value == at(self.table, former):
                kept[place] = former
            elif isinstance(value, str) and MASK in value and value != at(self.table, former):
                if address := self._edited_address(value, former):
                    _put(document, place, address)
                    kept[place] = former
                elif value == MASK or former in self._masks or re.search(rf"://\S*[:=]{re.escape(MASK)}", value):
                    raise self.file.error(
                        named(place), f"{MASK} stands for a secret only in its original place; type the secret again"
                    )
        restored = tomllib.loads(tomlkit.dumps(document))
        lost = [place for place, former in kept.items() if self.has_moved(place, former, restored)]
        for place in lost:
            if self._is_in_address(kept[place]):
                _put(document, place, without_secrets(at(edited, place)))
            else:
                del at(document, place[:-1])[place[-1]]
        return tomlkit.dumps(document), list(map(named, lost))

    def has_moved(self, place: KeyPath, former: KeyPath, table: Any) -> bool:
        """Whether the value at `place` of an edited and restored `table` would go where it did not go before."""
        settings = sections(self.file).get(section_of(former))

        def destinations(table: Any, place: KeyPath) -> list[Destination]:
            section = section_of(place)
            address = at(table, place) if self._is_in_address(former) else None
            return destinations_of(at(table, section), place[len(section) :], settings, self.file.folder, address)

        old_destinations = destinations(self.table, former)
        return not all(any(old.covers(new) for old in old_destinations) for new in destinations(table, place))

    def _holds_secret(self, place: KeyPath, value: object) -> bool:
        return isinstance(value, str) and value != "" and MASK in self._shown(place, value)

    def _is_in_address(self, place: KeyPath) -> bool:
        return self._masks.get(place, MASK) != MASK

    def _edited_address(self, value: str, former: KeyPath) -> str | None:
        """An edited address with its secrets. None if one would stand where it is no longer masked."""
        if not self._is_in_address(former) or has_stray_mask(value, self.file.folder):
            return None
        address = with_secrets(value, self._masks[former], at(self.table, former))
        return address if address and self._shown(former, address) == value else None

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

    def _hidden_by(self, value: object, former: KeyPath) -> KeyPath | None:
        """The path of the secret that `value` masks. In a list of addresses, it may have moved."""
        if self._masks.get(former) == value:
            return former
        if isinstance(former[-1], int) and value != MASK:
            alike = [place for place, shown in self._masks.items() if (place[:-1], shown) == (former[:-1], value)]
            return alike[0] if len(alike) == 1 else None
        return None

    def _with_comments(self, text: str) -> str:
        """Only an unchanged comment gets its secret back. In an edited one, it might no longer be masked."""
        parts, waiting, new_comments = tokens(text), deepcopy(self._comments), []
        for number, part in enumerate(parts):
            if part.startswith("#") and MASK in part:
                if originals := waiting.get(part.rstrip()):
                    parts[number] = originals.pop(0)
                else:
                    new_comments.append(number)
        has_lost_secret = any(one.rstrip() != shown for shown, originals in waiting.items() for one in originals)
        for number in new_comments:
            if has_lost_secret or stands_for_secret(parts[number]):
                line = "".join(parts[:number]).count("\n") + 1
                raise self.file.error(
                    "",
                    f"a new or edited comment cannot keep the secret behind {MASK} (at line {line}); "
                    "undo that edit, or replace the stars with the secret or with other text",
                )
        if repr(tomllib.loads("".join(parts))) != repr(tomllib.loads(text)):
            raise self.file.error("", "the secrets in its comments could not be kept; edit it on the server")
        return "".join(parts)


def _put(document: Any, place: KeyPath, value: object) -> None:
    at(document, place[:-1])[place[-1]] = value


def _without_positions(place: KeyPath) -> KeyPath:
    return tuple(step for step in place if isinstance(step, str))
