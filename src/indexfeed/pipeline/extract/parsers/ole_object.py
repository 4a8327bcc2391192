"""A compound file of no known application. Most are the wrappers of files that are embedded in Office documents."""

from indexfeed.model.content import media_types as types
from indexfeed.model.contracts.parser import Parsed, Parser, RawFile
from indexfeed.pipeline.archives.compound_file import open_compound_file
from indexfeed.pipeline.extract.parsers.tika.formats import read_with_tika

_PACKAGED_FILE = "\x01Ole10Native"
_WHOLE_FILES = ("Package", "CONTENTS", "package_stream")
"""The streams in which Office, Acrobat and OpenOffice keep their own files."""


class OleObject(Parser):
    mime_types = (types.OLE,)
    version = 2

    def parse(self, file: RawFile) -> Parsed:
        ole = open_compound_file(file.data)
        if ole.exists(_PACKAGED_FILE):
            name, data = _unwrapped(ole.openstream(_PACKAGED_FILE).read())
            return Parsed(f"{name}\n{file.text_of(data, name)}")
        for stream in _WHOLE_FILES:
            if ole.exists(stream) and (text := file.text_of(ole.openstream(stream).read(), "")):
                return Parsed(text)
        return read_with_tika(file)


def _unwrapped(stream: bytes) -> tuple[str, bytes]:
    """After its size and 2 come the file's name, its path, 4 bytes, and a temporary path and the data with sizes."""
    if stream[4:6] != b"\2\0":
        return "", stream[4:]
    name, _, rest = stream[6:].split(b"\0", 2)
    rest = rest[8 + int.from_bytes(rest[4:8], "little") :]
    return name.decode("cp1252", "replace"), rest[4 : 4 + int.from_bytes(rest[:4], "little")]
