"""Opens an OLE compound file, and writes one ([MS-CFB] version 4), which olefile cannot."""

import struct
from io import BytesIO
from typing import Any, TypeAlias

Storage: TypeAlias = "dict[str, bytes | Storage]"

SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_STREAM = 2
_SECTOR, _MINI_SECTOR = 4096, 64
_FAT, _END, _FREE = 0xFFFFFFFD, 0xFFFFFFFE, 0xFFFFFFFF
_HEADER_FATS = 109
_ENTRY = struct.Struct("<64sHBBIII36xIQ")


def open_compound_file(data: bytes) -> Any:
    import olefile

    return olefile.OleFileIO(BytesIO(data))


def read_compound_file(data: bytes) -> Storage:
    """All of its streams. Raises ValueError if one at the top is cut off, which writing it again would conceal."""
    ole = open_compound_file(data)

    def read(entry: Any, path: list[str]) -> "bytes | Storage":
        if entry.entry_type != _STREAM:
            return {kid.name: read(kid, [*path, kid.name]) for kid in entry.kids}
        stream: bytes = ole.openstream(path).read()
        if len(path) == 1 and len(stream) < entry.size:
            raise ValueError("it is cut off or damaged: one of its streams ends too early")
        return stream

    return {kid.name: read(kid, [kid.name]) for kid in ole.root.kids}


class _Sectors:
    def __init__(self, size: int) -> None:
        self.size, self.data = size, bytearray()
        self.links: list[int] = []

    def add(self, data: bytes | bytearray) -> int:
        """Store a chain, and return its first sector."""
        if not data:
            return _END
        first = len(self.links)
        self.data += data + bytes(-len(data) % self.size)
        self.links += [*range(first + 1, len(self.data) // self.size), _END]
        return first


def _table(links: list[int], length: int) -> bytes:
    return struct.pack(f"<{len(links)}I", *links) + b"\xff" * (-4 * len(links) % length)


def _entry(name: str, kind: int, left: int, right: int, child: int, start: int, size: int) -> bytes:
    encoded = name.encode("utf-16-le")
    return _ENTRY.pack(encoded, len(encoded) + 2, kind, 1, left, right, child, start, size)


def compound_file(root: Storage) -> bytes:
    large, small, entries = _Sectors(_SECTOR), _Sectors(_MINI_SECTOR), [b""]

    def add(storage: Storage, names: list[str] | None = None) -> int:
        """Store the names as a binary tree, and return its top."""
        names = sorted(storage, key=lambda name: (len(name), name.upper())) if names is None else names
        if not names:
            return _FREE
        middle = len(names) // 2
        name, left, right = names[middle], add(storage, names[:middle]), add(storage, names[middle + 1 :])
        if isinstance(value := storage[name], dict):
            entries.append(_entry(name, 1, left, right, add(value), 0, 0))
        else:
            start = (small if len(value) < _SECTOR else large).add(value)
            entries.append(_entry(name, _STREAM, left, right, _FREE, start, len(value)))
        return len(entries) - 1

    top = add(root)
    entries[0] = _entry("Root Entry", 5, _FREE, _FREE, top, large.add(small.data), len(small.data))
    entries += [_ENTRY.pack(b"", 0, 0, 0, _FREE, _FREE, _FREE, 0, 0)] * (-len(entries) % (_SECTOR // _ENTRY.size))
    directory, mini_fat = b"".join(entries), _table(small.links, _SECTOR)
    directory_start, mini_start = large.add(directory), large.add(mini_fat)
    used = len(large.links)
    fats = -(-used // (_SECTOR // 4 - 1))
    if fats > _HEADER_FATS:
        raise ValueError("it is larger than the limit of 450 MB for a compound file with others in it")
    header = SIGNATURE + struct.pack("<16x5H6x", 0x3E, 4, 0xFFFE, 12, 6)
    header += struct.pack("<3I4x", len(directory) // _SECTOR, fats, directory_start)
    header += struct.pack("<5I", _SECTOR, mini_start, len(mini_fat) // _SECTOR, _END, 0)
    header += _table(list(range(used, used + fats)), 4 * _HEADER_FATS)
    return header.ljust(_SECTOR, b"\0") + large.data + _table(large.links + [_FAT] * fats, _SECTOR)
