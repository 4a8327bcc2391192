"""The backup file: a ZIP archive that begins with a marker and ends with a manifest."""

import hashlib
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec

from indexfeed.clients.private_folder import make_private_file
from indexfeed.ledger.db.migrate import KNOWN
from indexfeed.model.errors import JobError
from indexfeed.sources.push import inbox
from indexfeed.targets.local import layout

FORMAT = 1
LEDGER, INDEX, VECTORS, PUSHED = "ledger.sqlite", "index", "vectors", "pushed"

_MARKER = "indexfeed-backup"
_FIRST_NAME_AT = 30  # after the fixed part of a ZIP member's header
_MANIFEST = "manifest.json"
_LARGEST_MANIFEST = 16 << 20
_CHUNK = 1 << 20
_PLAIN = r"\.?[\w-][\w.-]{0,200}"
_MEMBER = re.compile(rf"ledger\.sqlite|(revoked-)?tokens\.json|(pushed|index|vectors/{_PLAIN})/{_PLAIN}")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, NotImplementedError)


class Contents(msgspec.Struct, kw_only=True):
    """What a backup holds."""

    job: str
    created: str
    version: str
    """Of the indexfeed that wrote the file."""
    documents: dict[str, int]
    """How many the target held, by source."""
    pushed: dict[str, int]
    """How many pushed documents it holds, by source."""
    tokens: int
    has_vectors: bool
    ledger_format: str
    index_format: int | None
    """None if it holds no local index."""
    pushed_format: int = inbox.FORMAT


class Member(msgspec.Struct):
    size: int
    sha256: str


class Manifest(msgspec.Struct):
    format: int
    contents: Contents
    members: dict[str, Member]


class _AnyManifest(msgspec.Struct):
    format: int


class ArchiveWriter:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members: dict[str, Member] = {}

    def add(self, name: str, file: IO[bytes], size: int | None = None) -> None:
        """With `size`, only that much of a file that may be growing."""
        if not is_member_name(name) or name in self._members:
            raise JobError(f"a backup cannot hold a file called {name!a:.80}, so none was written; rename it")
        with self._archive.open(name, "w", force_zip64=True) as member:
            self._members[name] = _copy(file, member, size)

    def finish(self, contents: Contents) -> None:
        manifest = Manifest(FORMAT, contents, self._members)
        self._archive.writestr(_MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))


@contextmanager
def writing(out: IO[bytes]) -> Iterator[ArchiveWriter]:
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_MARKER, b"")
        yield ArchiveWriter(archive)


def is_member_name(name: str) -> bool:
    return bool(_MEMBER.fullmatch(name))


def is_backup(file: IO[bytes]) -> bool:
    """Also true of one that is damaged or cut off."""
    file.seek(0)
    start = file.read(_FIRST_NAME_AT + len(_MARKER))
    return start.startswith(b"PK") and start[_FIRST_NAME_AT:] == _MARKER.encode()


class ArchiveReader:
    """Raises JobError for a file that this version cannot restore."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name = name
        if not is_backup(file):
            raise JobError(f"{name} is not a backup of indexfeed" if file.tell() else f"{name} is empty")
        try:
            self._archive = zipfile.ZipFile(file)
        except (*_DAMAGE, OSError):
            raise JobError(f"{name} is cut off or damaged: its end is missing; copy it again") from None
        with self._reading(_MANIFEST), self._archive.open(_MANIFEST) as member:
            text = member.read(_LARGEST_MANIFEST)
            self._require_known(msgspec.json.decode(text, type=_AnyManifest).format <= FORMAT, "")
            manifest = msgspec.json.decode(text, type=Manifest)
        self.contents, self._members = manifest.contents, manifest.members
        self.size = sum(member.size for member in self._members.values())
        """When unpacked."""
        self._require_known(_has_known_formats(self.contents), f" ({self.contents.version:.40})")
        self._require_listed_members()

    def verify(self) -> None:
        with Path(os.devnull).open("wb") as nowhere:
            for name in self._members:
                self._read(name, nowhere)

    def unpack(self, folder: Path) -> None:
        """It verifies each member, and makes it durable."""
        for name in self._members:
            make_private_file(folder / name)
            with (folder / name).open("wb") as file:
                self._read(name, file)
                file.flush()
                os.fsync(file.fileno())

    def _read(self, name: str, out: IO[bytes]) -> None:
        expected = self._members[name]
        with self._reading(name):
            try:
                member = self._archive.open(name)
            except OSError:  # a seek to an offset that makes no sense
                raise EOFError from None
            with member:
                if _copy(member, out, expected.size + 1) != expected:
                    raise ValueError

    def _require_known(self, is_known: bool, version: str) -> None:
        if not is_known:
            raise JobError(f"{self.name} was written by a newer indexfeed{version}; upgrade indexfeed to restore it")

    def _require_listed_members(self) -> None:
        names = self._archive.namelist()
        for name in {*names, *self._members} - {_MARKER, _MANIFEST}:
            if not is_member_name(name):
                raise JobError(f"{self.name} holds {name!a:.80}, which is no part of a backup")
        if LEDGER not in names or sorted(names) != sorted([_MARKER, _MANIFEST, *self._members]):
            raise JobError(f"{self.name} is damaged: its parts are not those that its manifest lists")

    @contextmanager
    def _reading(self, member: str) -> Iterator[None]:
        try:
            yield
        except (*_DAMAGE, msgspec.DecodeError):
            raise JobError(f"{self.name} is damaged, in {member}; copy it again, or use another backup") from None


def _has_known_formats(contents: Contents) -> bool:
    is_newer = (contents.index_format or 0) > layout.FORMAT or contents.pushed_format > inbox.FORMAT
    return contents.ledger_format in KNOWN and not is_newer


def _copy(source: IO[bytes], out: IO[bytes], most: int | None) -> Member:
    checksum, size = hashlib.sha256(), 0
    while chunk := source.read(_CHUNK if most is None else min(_CHUNK, most - size)):
        checksum.update(chunk)
        out.write(chunk)
        size += len(chunk)
    return Member(size, checksum.hexdigest())
