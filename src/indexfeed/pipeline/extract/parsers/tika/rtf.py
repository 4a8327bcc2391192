"""What Tika leaves undone for RTF."""

import re
import struct
from binascii import unhexlify
from collections.abc import Callable

_HEADER_GROUPS = {b"fonttbl", b"filetbl", b"colortbl", b"stylesheet", b"info", b"listtable", b"pict", b"upr"}
_FOOTNOTE = re.compile(rb"\{\s*(?:\\\*)?\\footnote(?![a-z])")
_LIST_NUMBER = re.compile(rb"\{\\(?:listtext|pntext)(?![a-z]) ?(?=[^{}]{0,500}\w[.)]\s*\\tab)")
_UNSEEN_WORD = re.compile(rb"\\(?:deleted|v)(?![a-z])")
_ANCHORED = {b"footnote", b"annotation", b"shp", b"shpgrp", b"do", b"object"}
_WHOLE = b"whole"
"""The reason for a group's text to be unseen that nothing inside it can reset."""
_OBJECT_DATA = re.compile(rb"\{\s*(?:\\\*\s*)?\\objdata(?![a-z])")
_NOT_HEX = bytes(set(range(256)).difference(b"0123456789abcdefABCDEF"))
_PIECE = re.compile(rb"\\(?P<word>[a-zA-Z]+)(?P<number>-?\d{1,10})? ?|\\'\w\w|\\.?|[{}]|[^\\{}]+", re.DOTALL)


def without_deletions(data: bytes) -> bytes:
    """Without tracked deletions and hidden text. Like bold, those last until their group ends or they are reset.

    A note, comment, shape or object goes as a whole if the place where it stands is deleted.
    """
    if not _UNSEEN_WORD.search(data):
        return data
    kept = []
    unseen = [frozenset[bytes]()]  # for each group that is open, the reasons why its text is not seen
    follows_deleted_reference = False
    at = 0
    while piece := _PIECE.match(data, at):
        start, at = piece.span()
        word, number = piece["word"], piece["number"]
        if piece[0] == b"{":
            unseen.append(unseen[-1])
        elif piece[0] == b"}":
            if len(unseen) > 1:
                unseen.pop()
        elif word in (b"deleted", b"v"):
            unseen[-1] = unseen[-1] - {word} if number == b"0" else unseen[-1] | {word}
        elif word == b"plain":
            unseen[-1] &= {_WHOLE}
        elif word in (b"chftn", b"chatn"):
            follows_deleted_reference = b"deleted" in unseen[-1] and _WHOLE not in unseen[-1]
        elif word in _ANCHORED:
            if b"deleted" in unseen[-1] or follows_deleted_reference:
                unseen[-1] |= {_WHOLE}
            follows_deleted_reference = False
        elif word == b"bin":  # that many raw bytes follow
            at += max(int(number or 0), 0)
            if unseen[-1]:
                continue
        elif word in (None, b"u") and piece[0] != b"\\*":
            if unseen[-1]:
                continue
            if piece[0].strip():
                follows_deleted_reference = False
        kept.append(data[start:at])
    return b"".join(kept)


def with_objects_swapped(data: bytes, swap: Callable[[bool, bytes], bytes]) -> bytes:
    """`swap` is told whether an embedded object is a packaged file, is given its bytes, and returns others."""
    parts, at = [], 0
    while opening := _OBJECT_DATA.search(data, at):
        stored, end = _binary_until_group_ends(data, opening.end())
        kind, content = _object_in(stored)
        other = swap(kind.lower() == b"package", content)
        header = struct.pack("<III2s3I", 0x501, 2, 2, b"x", 0, 0, len(other))
        parts += [data[at : opening.end()], b" ", (header + other).hex().encode()]
        at = end
    return b"".join([*parts, data[at:]])


def _binary_until_group_ends(data: bytes, at: int) -> tuple[bytes, int]:
    """With the place of the closing brace."""
    digits, depth = [], 0
    while (piece := _PIECE.match(data, at)) and (depth or piece[0] != b"}"):
        at = piece.end()
        if piece[0] in (b"{", b"}"):
            depth += 1 if piece[0] == b"{" else -1
        elif piece["word"] == b"bin":
            end = at + max(int(piece["number"] or 0), 0)
            digits.append(data[at:end].hex().encode())
            at = end
        elif not piece[0].startswith(b"\\"):
            digits.append(piece[0].translate(None, _NOT_HEX))
    joined = b"".join(digits)
    return unhexlify(joined[: len(joined) // 2 * 2]), at


def _object_in(stored: bytes) -> tuple[bytes, bytes]:
    """Its class and its data. After 8 bytes come class, topic, item and data, each with its length: [MS-OLEDS] 2.2."""
    values, at = [], 8
    for _ in range(4):
        end = at + 4 + int.from_bytes(stored[at : at + 4], "little")
        values.append(stored[at + 4 : end])
        at = end
    return values[0].rstrip(b"\0"), values[3]


def with_header_ended(data: bytes) -> bytes:
    """Tika drops all text until a word such as `\\pard` ends the header. Small programs write no such word."""
    is_header = [False]  # for each group that is open
    body = None  # where the first group or choice of a font after the header's groups begins
    for piece in _PIECE.finditer(data, 1):
        word = piece["word"]
        if piece[0] == b"}":
            if len(is_header) > 1:
                is_header.pop()
        elif piece[0] == b"\\*" or word in _HEADER_GROUPS:
            is_header[-1], body = True, None
        elif not is_header[-1]:
            if word in (b"pard", b"plain", b"sectd"):
                break
            is_text = word in (None, b"u") and piece[0].strip() not in (b"", b"{")
            if is_text or piece[0] == b"{" or word == b"f":
                body = body or piece.start()
            if is_text:
                return data[:body] + b"\\ltrch " + data[body:]  # which changes no font
        if piece[0] == b"{":
            is_header.append(is_header[-1])
    return data


def with_notes_and_numbers(data: bytes) -> bytes:
    """Tika skips the numbers of lists and LibreOffice's footnotes, and joins Word's footnotes to the word before."""
    return _LIST_NUMBER.sub(b"{", _FOOTNOTE.sub(rb"{\\line", data))


def checked(data: bytes) -> bytes:
    """Tika reads a cut-off file without complaint."""
    bare = re.sub(rb"\\[\\{}]", b"", data)
    # Unbalanced braces alone prove nothing: binary runs hold some, and some writers are careless.
    if bare.count(b"{") > bare.count(b"}") and not bare.rstrip(b"\0\r\n\t ").endswith(b"}"):
        raise ValueError("it is a cut-off RTF file")
    return data.removeprefix(b"\xef\xbb\xbf").lstrip()
