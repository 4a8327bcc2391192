"""What all Office Open XML files share: links between parts, drawings, embedded files and properties."""

import posixpath
import re
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

from indexfeed.model.contracts.parser import Parsed, RawFile, Section
from indexfeed.pipeline.extract.parsers.package import Package, Vocabulary, lines_from, text_of

TEXT = Vocabulary(
    {"tab": "\t", "ptab": "\t", "noBreakHyphen": "-", "v": "\t"}
    | dict.fromkeys(("p", "br", "cr", "comment", "text", "Text", "ser", "lvl"), "\n"),
    # A second copy for old readers, tab stops, text that was deleted or moved away, former formats, and readings
    # above Asian text.
    {"Fallback", "tabs", "tabLst", "del", "moveFrom", "pPrChange", "rt", "rPh"},
    {"t", "v", "text", "Text"},  # runs, a chart's values, a slide's comments, and Visio's shapes
    {
        "docPr": lines_from("title", "descr"),
        "cNvPr": lines_from("title", "descr"),
        "shape": lines_from("alt"),
        "textpath": lines_from("string"),  # WordArt and watermarks
    },
)

_WITH_TEXT = {"chart", "chartEx", "chartUserShapes", "diagramData", "drawing", "comments", "threadedComment"}
_EMBEDDED = {"oleObject", "package", "aFChunk"}
_METAFILE = re.compile(r".*\.[ew]mf")


class Link(NamedTuple):
    id: str
    role: str
    """The last word of its type, which is the same in strict files."""
    part: str


def links_of(package: Package, part: str) -> list[Link]:
    """The part's links to other parts that exist. The package's own have the part ""."""
    folder, name = posixpath.split(part)
    listing = posixpath.join(folder, "_rels", f"{name}.rels")
    links = []
    for one in ElementTree.parse(package.open(listing)).getroot() if listing in package.names else ():
        target = posixpath.normpath(posixpath.join("/", folder, one.get("Target", "").replace("\\", "/"))).lower()[1:]
        target = target if target in package.names else unquote(target)
        if one.get("TargetMode") != "External" and target in package.names:
            links.append(Link(one.get("Id", ""), one.get("Type", "").rpartition("/")[2], target))
    return links


def link_ids(package: Package, part: str, element: str) -> list[str]:
    """The ids of the links that the elements of this name have, in their order."""
    found = ElementTree.parse(package.open(part)).iterfind(f".//{{*}}{element}")
    return [value for one in found for name, value in one.attrib.items() if name.endswith("}id")]


class Linked:
    """Reads the charts, diagrams, comments and embedded files that parts link to, each once."""

    def __init__(self, package: Package, file: RawFile, read_elsewhere: Iterable[str] = ()) -> None:
        self._package = package
        self._file = file
        self._read = set(read_elsewhere)

    def texts(self, part: str, deleted_ids: Container[str] = ()) -> Iterator[str]:
        for id, role, target in links_of(self._package, part):
            if target in self._read or id in deleted_ids:
                continue
            with self._package.passing_over(target):
                if role in _WITH_TEXT:
                    self._read.add(target)
                    yield text_of(self._package.open(target), TEXT)
                    yield from self.texts(target)
                elif role in _EMBEDDED or _METAFILE.fullmatch(target):
                    self._read.add(target)
                    yield self._file.text_of(self._package.read(target), target)


def with_properties(package: Package, sections: Iterable[Section]) -> Parsed:
    meta = {name: values[0] for name, values in package.values("docprops/core.xml").items()}
    fields = {
        "author": meta.get("creator"),
        "keywords": meta.get("keywords"),
        "languages": meta.get("language"),
        "created": meta.get("created"),
        "modified": meta.get("modified"),
    }
    return Parsed(list(sections), meta.get("title"), fields, package.note)


def value_in(element: ElementTree.Element | None, path: str) -> str | None:
    """The `val` of the first element at `path`, which has local names."""
    found = None if element is None else element.find("/".join(f"{{*}}{name}" for name in path.split("/")))
    return None if found is None else attribute(found, "val")


def attribute(element: ElementTree.Element, name: str) -> str:
    return next((value for key, value in element.attrib.items() if key.rpartition("}")[2] == name), "")


def is_encrypted(file: RawFile) -> bool:
    """Such a file is a compound file that holds the ZIP."""
    return not file.data.startswith(b"PK")
