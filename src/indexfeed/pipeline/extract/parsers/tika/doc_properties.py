"""Reads a DOC's lists of properties (Sprms). Their codes take one byte in Word 6 and 95, and two from Word 97 on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

_DELETED = 0x0800  # sprmCFRMarkDel
_OLD_DELETED = 0x41  # the same in Word 6 and 95, and in any Prm0
_OBJECT_NUMBER = 0x6A03  # sprmCPicLocation
_TABLE_DEFINITION = 0xD608  # the one operand whose length takes two bytes
_OPERAND_BYTES = (1, 1, 2, 4, 2, 2, None, 3)
"""By the top three bits of a code."""
_OLD_CODES = {
    0: (0, 83),
    1: (
        *(*range(4, 12), 13, 14, 24, 25, 29, 37, 44, 50, 51),
        *(65, 66, 67, 71, 75, *range(85, 93), 94, 98, 100, 102, 104, 117, 118),
    ),
    2: (
        *(2, *range(16, 20), 21, 22, 26, 27, 28, *range(30, 37), *range(38, 44), *range(45, 50)),
        *(69, 72, 80, 93, 96, 97, 99, 101, 107, 109, 110),
    ),
    3: (73, 95),
    4: (20, 70),
}
"""Those of paragraphs and of characters, by the bytes of their operands. Other operands state their length."""
_OLD_OPERAND_BYTES = {code: size for size, codes in _OLD_CODES.items() for code in codes}


class Properties(NamedTuple):
    is_deleted: bool | None
    """None if the list says nothing of it."""
    object_number: int | None
    """Of the embedded object or picture that the character stands for."""


def read(properties: bytes, is_old: bool) -> Properties:
    operands = dict(_old_operands(properties) if is_old else _operands(properties))
    deleted, number = operands.get(_OLD_DELETED if is_old else _DELETED), operands.get(_OBJECT_NUMBER)
    return Properties(_is_on(deleted[0]) if deleted else None, int.from_bytes(number, "little") if number else None)


def is_piece_deleted(modifier: int, shared: Sequence[bytes], is_old: bool) -> bool | None:
    """Its `modifier` is one property, or the number of a `shared` list. None if that says nothing of it."""
    if modifier & 1:
        return read(shared[modifier >> 1], is_old).is_deleted
    if (modifier & 0xFF) >> 1 == _OLD_DELETED:
        return _is_on(modifier >> 8)
    return None


def _operands(properties: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + 2 < len(properties):
        code = int.from_bytes(properties[at : at + 2], "little")
        at += 2
        size = _OPERAND_BYTES[code >> 13] or 1 + properties[at]
        if code == _TABLE_DEFINITION:
            size = 1 + int.from_bytes(properties[at : at + 2], "little")
        yield code, properties[at : at + size]
        at += size


def _old_operands(properties: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + 1 < len(properties):
        code = properties[at]
        at += 1
        size = _OLD_OPERAND_BYTES.get(code, 1 + properties[at])
        yield code, properties[at : at + size]
        at += size


def _is_on(operand: int) -> bool:
    """0x81 means the opposite of the style, and no style is deleted."""
    return operand in (1, 0x81)
