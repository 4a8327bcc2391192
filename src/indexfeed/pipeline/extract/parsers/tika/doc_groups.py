"""Finds the groups of shapes in a DOC's drawings. Only the outermost group has an anchor in the text.

See OfficeArtContent in [MS-DOC], and OfficeArtSpgrContainer in [MS-ODRAW].
"""

import struct
from collections.abc import Iterator

_HEADER = struct.Struct("<2xHI")
_GROUP, _SHAPE, _SHAPE_ID = 0xF003, 0xF004, 0xF00A


def outermost_groups(content: bytes) -> dict[bytes, bytes]:
    """For the id of each grouped shape, that of its outermost group."""
    outermost: dict[bytes, bytes] = {}
    for drawing in _drawings(content):
        for page in _groups(drawing):  # a drawing keeps all its shapes in one group, which has no anchor
            for group in _groups(page):
                if ids := list(_shape_ids(group)):
                    outermost |= dict.fromkeys(ids, ids[0])
    return outermost


def _drawings(content: bytes) -> Iterator[bytes]:
    """The first record is what the drawings share. Before each later one, a byte says whether it is the body's."""
    records = _records(content, gap=1)
    next(records, None)
    return (body for _, body in records)


def _groups(container: bytes) -> Iterator[bytes]:
    return (body for kind, body in _records(container) if kind == _GROUP)


def _records(data: bytes, gap: int = 0) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + _HEADER.size <= len(data):
        kind, size = _HEADER.unpack_from(data, at)
        at += _HEADER.size
        yield kind, data[at : at + size]
        at += size + gap


def _shape_ids(group: bytes) -> Iterator[bytes]:
    """At any depth. The group's own comes first."""
    at = 0
    while at + _HEADER.size <= len(group):
        kind, size = _HEADER.unpack_from(group, at)
        at += _HEADER.size
        if kind == _SHAPE_ID:
            yield group[at : at + 4]
        if kind not in (_GROUP, _SHAPE):  # those two are stepped into
            at += size
