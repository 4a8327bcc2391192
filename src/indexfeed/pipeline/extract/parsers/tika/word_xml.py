"""Word's two forms of XML in one file."""

import re
import zipfile
from base64 import b64decode
from io import BytesIO
from xml.etree import ElementTree

_FLAT_PACKAGE = re.compile(rb"(?:\xef\xbb\xbf)?(?:<[?!][^>]*>\s*)*<(?:\w+:)?package\s")
_ANNOTATION = re.compile(rb"<aml:annotation\s[^<>]*(?<!/)>|</aml:annotation>")
_DELETED_TEXT = re.compile(rb"<w:delText[^<>]*>[^<]*</w:delText>")


def is_flat_package(data: bytes) -> bool:
    """Word 2007 and later write the parts of a DOCX one after another."""
    return bool(_FLAT_PACKAGE.match(data))


def as_docx(flat_package: bytes) -> bytes:
    with zipfile.ZipFile(data := BytesIO(), "w") as package:
        for part in ElementTree.fromstring(flat_package).iterfind("{*}part"):
            name = next((value for key, value in part.attrib.items() if key.endswith("name")), "")
            root = part.find("{*}xmlData/*")
            content = b64decode(part.findtext("{*}binaryData", "")) if root is None else ElementTree.tostring(root)
            package.writestr(name.removeprefix("/"), content)
    return data.getvalue()


def without_deletions(data: bytes) -> bytes:
    """Of Word 2003's form. A deletion may hold a note that has tracked changes of its own."""
    kept, start, depth = [], 0, 0
    for tag in _ANNOTATION.finditer(data):
        if depth:
            depth += -1 if tag[0].startswith(b"</") else 1
            start = tag.end()
        elif b"Word.Deletion" in tag[0]:
            kept.append(data[start : tag.start()])
            depth = 1
    if not depth:
        kept.append(data[start:])
    return _DELETED_TEXT.sub(b"", b"".join(kept))
