"""Checks the index's files against the checksums that tantivy ends them with. Its Python binding cannot."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from indexfeed.targets.local.store import last_commit

SEGMENT_SUFFIXES = ("idx", "pos", "term", "store", "fast", "fieldnorm")
_TRAILER = struct.Struct("<II")  # the length of the footer before it, and a magic number
_MAGIC = 1337
_CHUNK = 2**20


class _Deletes(msgspec.Struct):
    opstamp: int


class _Segment(msgspec.Struct):
    segment_id: str
    deletes: _Deletes | None = None


class _Commit(msgspec.Struct):
    segments: list[_Segment]


class _Footer(msgspec.Struct):
    crc: int


def damaged_files(folder: Path) -> list[str]:
    """The names of those files of the last commit that are altered, cut short or missing. This reads them all."""
    commit = last_commit(folder)
    if commit is None:
        return []
    try:
        damaged = {name for name in files_of(commit) if not _is_intact(folder / name)}
        # Another process may have merged some away meanwhile.
        return sorted(damaged.intersection(files_of(last_commit(folder) or commit)))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return ["meta.json"]


def files_of(commit: bytes) -> Iterator[str]:
    for segment in msgspec.json.decode(commit, type=_Commit).segments:
        stem = segment.segment_id.replace("-", "")
        yield from (f"{stem}.{suffix}" for suffix in SEGMENT_SUFFIXES)
        if segment.deletes:
            yield f"{stem}.{segment.deletes.opstamp}.del"


def _is_intact(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            file.seek(max(size - _TRAILER.size, 0))
            footer_size, magic = _TRAILER.unpack(file.read())
            left = size - _TRAILER.size - footer_size
            if magic != _MAGIC or left < 0 or footer_size > _CHUNK:
                return False
            file.seek(0)
            crc = 0
            while chunk := file.read(min(left, _CHUNK)):
                crc, left = zlib.crc32(chunk, crc), left - len(chunk)
            return crc == msgspec.json.decode(file.read(footer_size), type=_Footer).crc
    except (FileNotFoundError, struct.error, msgspec.DecodeError, UnicodeDecodeError):
        return False
