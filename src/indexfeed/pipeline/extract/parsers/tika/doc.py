"""Blanks the tracked deletions of a DOC file. Tika leaves out those of its body only, and none before Word 97.

A deletion is a property of characters: see [MS-DOC] 2.4.1 and 2.4.6.2. A note, comment, text box or embedded object
is deleted with the character that refers to it, even if its own text is not marked.
"""

import re
import struct
from collections.abc import Iterator
from io import BytesIO
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from indexfeed.pipeline.archives.compound_file import compound_file, read_compound_file
from indexfeed.pipeline.extract.parsers.tika import doc_properties
from indexfeed.pipeline.extract.parsers.tika.doc_groups import outermost_groups
from indexfeed.pipeline.extract.parsers.tika.doc_properties import Properties

_WORD_6, _WORD_97 = 0x65, 0xC0
_IS_FAST_SAVED, _IS_ENCRYPTED, _SECOND_TABLE, _IS_WIDE = 0x4, 0x100, 0x200, 0x1000
_ONE_BYTE = 1 << 30
_PICTURE = 1
_OPTIONAL_HYPHEN = 0x1F  # which gives no text
_DELETED_RUNS = re.compile(b"\1+")
_PAGE_BYTES = 512
_PAGE_NUMBER = (1 << 22) - 1

# The parts of the text, in their order.
_BODY, _FOOTNOTES, _HEADERS, _MACROS, _COMMENTS, _ENDNOTES, _BOXES, _HEADER_BOXES = range(8)
# Tables go by their number in FibRgFcLcb97.
_FORMATTING_PAGES, _PIECES, _DRAWINGS = 12, 33, 50
_NOTE_TABLES = {_FOOTNOTES: (2, 3), _ENDNOTES: (46, 47), _COMMENTS: (4, 5)}
"""Those of their references and of their texts."""
_BOX_TABLES = {_BOXES: (_BODY, 40, 56), _HEADER_BOXES: (_HEADERS, 41, 58)}
"""The part that has their anchors, and the tables of those anchors and of their texts."""
_OLD_BOX_TABLES = {_BOXES: (_BODY, 38, 56), _HEADER_BOXES: (_HEADERS, 39, 58)}


class _Piece(NamedTuple):
    """Characters that follow one another, both in the text and in the main stream."""

    first: int
    length: int
    start: int
    """In the main stream."""
    width: int
    is_deleted: bool | None = None
    """A fast save marks a whole piece. None if its runs decide."""


class _Run(NamedTuple):
    start: int
    end: int
    properties: Properties


class _Document(NamedTuple):
    main: bytes
    tables: bytes
    flags: int
    is_old: bool
    """From Word 6 or 95."""

    def table(self, number: int) -> bytes:
        at = 0x9A + 8 * number
        if self.is_old:
            at = (0x58 if number < 38 else 0x62) + 8 * number
        place, size = struct.unpack_from("<II", self.main, at)
        return self.tables[place : place + size]

    def first_character(self, part: int) -> int:
        lengths = struct.unpack_from("<8I", self.main, 0x34 if self.is_old else 0x4C)
        return int([0, *accumulate(lengths)][part])


def without_deletions(data: bytes) -> bytes:
    import olefile

    file = BytesIO(data)
    ole = olefile.OleFileIO(file, write_mode=True)
    main = ole.openstream("WordDocument").read()
    version, flags = struct.unpack_from("<H6xH", main, 2)
    if version < _WORD_6 or flags & _IS_ENCRYPTED:
        return data
    is_old = version < _WORD_97
    tables = main if is_old else ole.openstream("1Table" if flags & _SECOND_TABLE else "0Table").read()
    document = _Document(main, tables, flags, is_old)
    pieces, runs = list(_pieces(document)), list(_runs(document))
    characters = _deleted_characters(document, pieces, runs)
    if 1 not in characters:
        return data
    blanked, deleted_bytes = _blanked(main, pieces, characters)
    ole.write_stream("WordDocument", blanked)
    return _without_objects(file.getvalue(), _deleted_objects(runs, deleted_bytes))


def _pieces(document: _Document) -> Iterator[_Piece]:
    main, old_width = document.main, 2 if document.flags & _IS_WIDE else 1
    if document.is_old and not document.flags & _IS_FAST_SAVED:
        start, end = struct.unpack_from("<II", main, 0x18)
        yield _Piece(0, max(min(end, len(main)) - start, 0) // old_width, start, old_width)
        return
    table, at, shared = document.table(_PIECES), 0, []
    while table[at] == 1:  # before the list of pieces
        [size] = struct.unpack_from("<H", table, at + 1)
        shared.append(table[at + 3 : at + 3 + size])
        at += 3 + size
    edges, entries = _edges_and_entries(table[at + 5 : at + 5 + struct.unpack_from("<I", table, at + 1)[0]], 8)
    if not edges or sorted(edges) != edges or edges[-1] > len(main):
        raise ValueError("it is cut off or damaged: its pieces of text do not fit in it")
    for (first, end), entry in zip(pairwise(edges), entries, strict=True):
        start, modifier = struct.unpack("<2xIH", entry)
        width = old_width if document.is_old else 2
        if start & _ONE_BYTE:
            start, width = (start - _ONE_BYTE) // 2, 1
        length = min(end - first, max(len(main) - start, 0) // width)
        yield _Piece(first, length, start, width, doc_properties.is_piece_deleted(modifier, shared, document.is_old))


def _runs(document: _Document) -> Iterator[_Run]:
    """The stretches of the main stream that have properties of their own."""
    for number in _formatting_pages(document):
        page = document.main[number * _PAGE_BYTES : (number + 1) * _PAGE_BYTES]
        if len(page) < _PAGE_BYTES:
            raise ValueError("it is cut off or damaged: its formatting does not fit in it")
        count = page[-1]
        for run, (start, end) in enumerate(pairwise(struct.unpack_from(f"<{count + 1}I", page))):
            if at := 2 * page[4 * (count + 1) + run]:
                properties = doc_properties.read(page[at + 1 : at + 1 + page[at]], document.is_old)
                yield _Run(start, min(end, len(document.main)), properties)


def _formatting_pages(document: _Document) -> set[int]:
    _, entries = _edges_and_entries(document.table(_FORMATTING_PAGES), 2 if document.is_old else 4)
    numbers = [int.from_bytes(entry, "little") & _PAGE_NUMBER for entry in entries]
    if document.is_old:  # it may list only the first pages, and the others follow them
        first, count = struct.unpack_from("<H2xH", document.main, 0x18A)
        unlisted = numbers[-1] + 1 if numbers else first
        numbers += range(unlisted, unlisted + count - len(numbers))
    return set(numbers)


def _deleted_characters(document: _Document, pieces: list[_Piece], runs: list[_Run]) -> bytearray:
    """For each character of the text, 1 if it is deleted."""
    marked = bytearray(len(document.main))
    for run in runs:
        if run.properties.is_deleted:
            _mark(marked, run.start, run.end)
    characters = bytearray(max((piece.first + piece.length for piece in pieces), default=0))
    for first, length, start, width, is_deleted in pieces:
        if is_deleted:
            _mark(characters, first, first + length)
        elif is_deleted is None:
            characters[first : first + length] = marked[start : start + length * width : width]
    boxes = _old_boxes(document) if document.is_old else _boxes(document)
    for reference, start, end in (*boxes, *_notes(document)):
        if reference < len(characters) and characters[reference]:
            _mark(characters, start, end)
    return characters


def _notes(document: _Document) -> Iterator[tuple[int, int, int]]:
    """The character that refers to each note or comment, and where its text starts and ends."""
    for part, (references, texts) in _NOTE_TABLES.items():
        first = document.first_character(part)
        edges = _numbers(document.table(texts))[:-1]  # the last one ends a mark that belongs to no note
        for reference, (start, end) in zip(_numbers(document.table(references)), pairwise(edges), strict=False):
            yield reference, first + start, first + end


def _boxes(document: _Document) -> Iterator[tuple[int, int, int]]:
    """As `_notes`. An anchor and a text belong together if they name the same shape, or a group and a shape in it."""
    groups = outermost_groups(document.table(_DRAWINGS))
    for part, (anchored_in, anchors, texts) in _BOX_TABLES.items():
        places, shapes = _edges_and_entries(document.table(anchors), 26)
        anchor_of = {shape[:4]: place for shape, place in zip(shapes, places, strict=False)}
        first_anchor, first = document.first_character(anchored_in), document.first_character(part)
        edges, boxes = _edges_and_entries(document.table(texts), 22)
        for box, (start, end) in zip(boxes, pairwise(edges), strict=True):
            shape = groups.get(box[14:18], box[14:18])
            if shape in anchor_of:
                yield first_anchor + anchor_of[shape], first + start, first + end


def _old_boxes(document: _Document) -> Iterator[tuple[int, int, int]]:
    """As `_notes`, for Word 6 and 95. Each anchor counts its boxes, and the texts are in the order of the anchors."""
    for part, (anchored_in, anchors, texts) in _OLD_BOX_TABLES.items():
        places, drawings = _edges_and_entries(document.table(anchors), 6)
        first_anchor, first = document.first_character(anchored_in), document.first_character(part)
        boxes = pairwise(_numbers(document.table(texts)))
        for place, drawing in zip(places, drawings, strict=False):
            for start, end in islice(boxes, int.from_bytes(drawing[4:], "little")):
                yield first_anchor + place, first + start, first + end


def _blanked(main: bytes, pieces: list[_Piece], characters: bytearray) -> tuple[bytes, bytearray]:
    """The main stream without these characters, and for each of its bytes, 1 if it was of one of them."""
    blanked, deleted_bytes = bytearray(main), bytearray(len(main))
    for first, length, start, width, _ in pieces:
        for run in _DELETED_RUNS.finditer(characters, first, first + length):
            places = range(start + width * (run.start() - first), start + width * (run.end() - first), width)
            _mark(deleted_bytes, places.start, places.stop)
            for at in places:
                code = int.from_bytes(main[at : at + width], "little")
                if code >= 0x20 or code == _PICTURE:  # the marks of paragraphs and fields stay
                    blanked[at : at + width] = _OPTIONAL_HYPHEN.to_bytes(width, "little")
    return bytes(blanked), deleted_bytes


def _deleted_objects(runs: list[_Run], deleted_bytes: bytearray) -> set[str]:
    """Their names in the ObjectPool."""
    deleted: set[str] = set()
    kept: set[str] = set()
    for start, end, properties in runs:
        if properties.object_number is not None and start < end:
            (deleted if deleted_bytes[start] else kept).add(f"_{properties.object_number}")
    return deleted - kept


def _without_objects(data: bytes, names: set[str]) -> bytes:
    if not names:
        return data
    root = read_compound_file(data)
    pool = root.get("ObjectPool")
    if not isinstance(pool, dict):
        return data
    return compound_file(root | {"ObjectPool": {name: one for name, one in pool.items() if name not in names}})


def _edges_and_entries(table: bytes, entry_bytes: int) -> tuple[list[int], list[bytes]]:
    """A PLC has one position more than it has entries, and the positions come first."""
    count = max(len(table) - 4, 0) // (4 + entry_bytes)
    first = 4 * (count + 1)
    places = range(first, first + count * entry_bytes, entry_bytes)
    return _numbers(table[:first]), [table[at : at + entry_bytes] for at in places]


def _numbers(table: bytes) -> list[int]:
    return list(struct.unpack_from(f"<{len(table) // 4}I", table))


def _mark(marks: bytearray, start: int, end: int) -> None:
    marks[start:end] = b"\1" * (min(end, len(marks)) - start)
