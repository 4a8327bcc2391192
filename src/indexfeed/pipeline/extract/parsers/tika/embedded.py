"""Keeps embedded files from Tika, which would read their tracked deletions, and copy them to the disk.

Each is swapped for a placeholder, and the placeholder's text for that of the file, as its own parser gives it.
So Tika still decides which files belong to the document, and where they stand.
"""

import html
import re
import secrets
import struct
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import BytesIO

from indexfeed.pipeline.archives.compound_file import (
    SIGNATURE,
    Storage,
    compound_file,
    open_compound_file,
    read_compound_file,
)
from indexfeed.pipeline.extract.parsers.tika import compressed_rtf, rtf

_MAX_OBJECT_BYTES = 2**28
_SLIDES, _MAIL_BODY, _WORD_OBJECTS, _EXCEL_OBJECT = "PowerPoint Document", "__substg1.0_10090102", "ObjectPool", "MBD"
_SLIDE_OBJECT = 0x1011  # ExOleObjStg
_TNEF, _ONENOTE = b"\x78\x9f\x3e\x22", b"\xe4\x52\x5c\x7b\x8c\xd8\xa7\x4d"
_TNEF_FILE, _TNEF_PROPERTIES = 0x0006800F, 0x00069003
_TNEF_BODY = b"\x02\x01\x09\x10\1\0\0\0"  # PidTagRtfCompressed, with one value
_ONENOTE_FILE = re.compile(re.escape(bytes.fromhex("e716e3bd65261145a4c48d4d0b7a9eac")) + rb"(.{8}).{12}", re.DOTALL)


class EmbeddedFiles:
    """Those of one document."""

    def __init__(self, text_of: Callable[[bytes, str], str]) -> None:
        self._text_of = text_of
        self._word = secrets.token_hex(8)
        self._files: list[Callable[[], bytes]] = []
        self._appended: list[str] = []
        """The placeholders that do not pass through Tika."""

    def take_out(self, data: bytes) -> bytes:
        """The document with placeholders."""
        if data.startswith(SIGNATURE):
            return self._compound_file(data)
        if data.startswith(b"{\\rtf"):
            return rtf.with_objects_swapped(data, self._rtf_object)
        if data.startswith(b"PK"):
            return self._package(data)
        if data.startswith(_TNEF):
            return self._tnef(data)
        if data.startswith(_ONENOTE):
            return self._onenote(data)
        return data

    def put_back(self, xhtml: str) -> str:
        def text(placeholder: re.Match[str]) -> str:
            return html.escape(self._text_of(self._files[int(placeholder[1])](), ""))

        if not self._files:
            return xhtml
        return re.sub(rf"{self._word}x(\d+)x", text, xhtml + "".join(self._appended))

    def _word_for(self, read: Callable[[], bytes]) -> str:
        self._files.append(read)
        return f"{self._word}x{len(self._files) - 1}x"

    def _placeholder(self, read: Callable[[], bytes]) -> bytes:
        """It is RTF, since Tika would guess at the type and encoding of plain text."""
        return rb"{\rtf1\pard %s\par}" % self._word_for(read).encode()

    def _package(self, data: bytes) -> bytes:
        """Tika takes no placeholder for an object there, so the texts come at the end."""
        package = zipfile.ZipFile(BytesIO(data))
        for name in filter(_is_embedded_part, package.namelist()):
            self._appended.append(f"<p>{self._word_for(partial(_part, package, name))}</p>")
        return without_embedded_parts(data)

    def _in_place_of(self, file: bytes) -> bytes:
        """A placeholder of the same length, if there is room for one."""
        placeholder = self._placeholder(lambda: file)
        return placeholder.ljust(len(file)) if len(placeholder) <= len(file) else file

    def _compound_file(self, data: bytes) -> bytes:
        names = [entry.name for entry in open_compound_file(data).root.kids]
        if not any(name in (_SLIDES, _MAIL_BODY, _WORD_OBJECTS) or name.startswith(_EXCEL_OBJECT) for name in names):
            return data
        root = read_compound_file(data)
        swapped = {name: self._entry(name, entry) for name, entry in root.items()}
        return data if swapped == root else compound_file(swapped)

    def _entry(self, name: str, entry: "bytes | Storage") -> "bytes | Storage":
        if isinstance(entry, bytes):
            if name == _SLIDES:
                return self._slides(entry)
            return self._mail_body(entry) if name == _MAIL_BODY else entry
        if name == _WORD_OBJECTS:
            return {key: self._object(one) if isinstance(one, dict) else one for key, one in entry.items()}
        return self._object(entry) if name.startswith(_EXCEL_OBJECT) else entry

    def _object(self, storage: Storage) -> Storage:
        return {"Package": self._placeholder(partial(compound_file, storage))}

    def _slides(self, stream: bytes) -> bytes:
        """Records keep their length, since others point to them."""
        swapped, at = bytearray(stream), 0
        while at + 8 <= len(stream):
            options, kind, size = struct.unpack_from("<HHI", stream, at)
            start, at = at + 8, at + 8 + size
            if kind != _SLIDE_OBJECT or at > len(stream):
                continue
            is_compressed = options >> 4
            if not is_compressed:
                swapped[start:at] = self._in_place_of(stream[start:at])
                continue
            placeholder = self._placeholder(partial(_inflated, stream[start + 4 : at]))
            record = struct.pack("<I", len(placeholder)) + zlib.compress(placeholder)
            if len(record) <= size:
                swapped[start:at] = record.ljust(size, b"\0")
        return bytes(swapped)

    def _rtf_object(self, is_package: bool, data: bytes) -> bytes:
        if is_package:
            data = compound_file({"\x01Ole10Native": struct.pack("<I", len(data)) + data})
        return self._placeholder(lambda: data)

    def _mail_body(self, stored: bytes) -> bytes:
        """It stays with Tika, which knows how Outlook wraps HTML in RTF."""
        body = compressed_rtf.unpacked(stored)
        cleaned = rtf.with_objects_swapped(rtf.without_deletions(body), self._rtf_object)
        return stored if cleaned == body else compressed_rtf.packed(cleaned)

    def _tnef(self, data: bytes) -> bytes:
        """Each attribute has a level, a kind, a length, its value and a checksum: see [MS-OXTNEF] 2.1.3."""
        parts, at = [data[:6]], 6
        while at + 9 <= len(data):
            level, kind, size = struct.unpack_from("<BII", data, at)
            if at + 11 + size > len(data):
                break
            value = data[at + 9 : at + 9 + size]
            at += 11 + size
            if kind == _TNEF_FILE:
                value = self._in_place_of(value)
            elif kind == _TNEF_PROPERTIES:
                value = self._tnef_properties(value)
            parts += [struct.pack("<BII", level, kind, len(value)), value, struct.pack("<H", sum(value) % 2**16)]
        return b"".join([*parts, data[at:]])

    def _tnef_properties(self, properties: bytes) -> bytes:
        before, tag, rest = properties.partition(_TNEF_BODY)
        if rest[12:16] not in (b"LZFu", b"MELA"):
            return properties
        size = int.from_bytes(rest[:4], "little")
        body = self._mail_body(rest[4 : 4 + size])
        after = rest[4 + size + -size % 4 :]
        return before + tag + struct.pack("<I", len(body)) + body + bytes(-len(body) % 4) + after

    def _onenote(self, data: bytes) -> bytes:
        """A file is a FileDataStoreObject: see [MS-ONESTORE] 2.6.13."""
        swapped, at = bytearray(data), 0
        while header := _ONENOTE_FILE.search(data, at):
            start, at = header.end(), header.end() + int.from_bytes(header[1], "little")
            if at > len(data):
                break
            swapped[start:at] = self._in_place_of(data[start:at])
        return bytes(swapped)


def without_embedded_parts(data: bytes) -> bytes:
    """A workbook's ZIP, in which the embedded files are empty."""
    package = zipfile.ZipFile(BytesIO(data))
    if not any(map(_is_embedded_part, package.namelist())):
        return data
    with zipfile.ZipFile(result := BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as emptied:
        for name in dict.fromkeys(package.namelist()):
            emptied.writestr(name, b"" if _is_embedded_part(name) else package.read(name))
    return result.getvalue()


def _part(package: zipfile.ZipFile, name: str) -> bytes:
    """Nothing if it is damaged."""
    with suppress(zipfile.BadZipFile, zlib.error):
        return package.read(name)
    return b""


def _is_embedded_part(name: str) -> bool:
    return name.lower().startswith("xl/embeddings/")


def _inflated(data: bytes) -> bytes:
    """Nothing if it is damaged."""
    with suppress(zlib.error):
        return zlib.decompressobj().decompress(data, _MAX_OBJECT_BYTES)
    return b""
