"""What a DOCX's tracked deletions take with them from other parts: notes, comments, charts and embedded files."""

import re
from functools import partial

from indexfeed.pipeline.extract.parsers.ooxml.parts import TEXT
from indexfeed.pipeline.extract.parsers.package import Package, local_names, new_parser, text_of

_NOTES = ("footnote", "endnote", "comment")
_REFERENCES = {f"{note}Reference": note for note in _NOTES}
_DELETION = re.compile(rb"[<:](?:del|moveFrom)[\s>]")
_LINK_ATTRIBUTES = ("id", "embed", "dm")
_WITH_LINKS = ("OLEObject", "objectEmbed", "imagedata", "blip", "chart", "relIds", "altChunk")
_EDGE = "\0"
"""Stands at both ends of a deleted note. No XML has this character."""


class Deletions:
    """A thing is deleted if each reference to it is."""

    def __init__(self, package: Package, parts: list[str]) -> None:
        """A part must come after those that refer to it."""
        self._package = package
        self._deleted: set[tuple[str, str]] = set()
        """Each is a kind of note with its id, or a part with the id of its link."""
        self._kept: set[tuple[str, str]] = set()
        if any(map(self._has_deletions, parts)):
            for part in parts:
                self._find_references(part)

    def link_ids(self, part: str) -> set[str]:
        """Those of the part's links that are deleted."""
        return {id for owner, id in self._deleted - self._kept if owner == part}

    def text_without_deleted_notes(self, part: str) -> str:
        edges: list[str] = []

        def begin(note: str, attributes: dict[str, str]) -> str:
            edges.append(_EDGE if self._is_deleted(note, attributes) else "")
            return edges[-1]

        on_start = {note: partial(begin, note) for note in _NOTES}
        vocabulary = TEXT._replace(on_start={**TEXT.on_start, **on_start}, on_end=dict.fromkeys(_NOTES, edges.pop))
        return "".join(text_of(self._package.open(part), vocabulary).split(_EDGE)[::2])

    def _is_deleted(self, note: str, attributes: dict[str, str]) -> bool:
        key = note, attributes.get("id", "")
        return key in self._deleted and key not in self._kept

    def _has_deletions(self, part: str) -> bool:
        file, end = self._package.open(part), b""
        while chunk := file.read(2**20):
            if _DELETION.search(end + chunk):
                return True
            end = chunk[-16:]
        return False

    def _find_references(self, part: str) -> None:
        are_deleted = [False]  # for each element that is open

        def start(tag: str, given: dict[str, str]) -> None:
            name, attributes = tag.rpartition(":")[2], local_names(given)
            is_deleted = are_deleted[-1] or name in ("del", "moveFrom") or self._is_deleted(name, attributes)
            are_deleted.append(is_deleted)
            found = self._deleted if is_deleted else self._kept
            if name in _REFERENCES:
                found.add((_REFERENCES[name], attributes.get("id", "")))
            elif name in _WITH_LINKS:
                found.update((part, attributes[key]) for key in _LINK_ATTRIBUTES if key in attributes)

        parser = new_parser()
        parser.StartElementHandler = start
        parser.EndElementHandler = lambda _: are_deleted.pop()
        parser.ParseFile(self._package.open(part))
