"""OpenDocument texts, spreadsheets, presentations and drawings, which all hold their text in the same elements."""

from collections import defaultdict
from typing import IO
from xml.parsers import expat

from indexfeed.pipeline.parsers.office import open_package
from indexfeed.pipeline.parsers.parsed import ENCRYPTED, Parsed, found

_BREAKS = {"p": "\n", "h": "\n", "line-break": "\n", "tab": "\t", "s": " ", "note": " ", "annotation": " "}
# Number formats, deleted text, a comment's author and date, a footnote's number, and pictures.
_UNSEEN = {"automatic-styles", "tracked-changes", "creator", "date", "creator-initials", "note-citation", "binary-data"}


def read_opendocument(data: bytes, kind: str) -> Parsed:
    package = open_package(data)
    names = package.namelist()
    if "META-INF/manifest.xml" in names and b":encryption-data" in package.read("META-INF/manifest.xml"):
        return Parsed(kind, note=ENCRYPTED)
    meta = _values(package.open("meta.xml")) if "meta.xml" in names else {}
    first = {name: values[0] for name, values in meta.items()}
    return found(
        kind,
        _text(package.open("content.xml")),
        first.get("title"),
        author=first.get("initial-creator") or first.get("creator"),
        keywords=meta.get("keyword"),
        languages=first.get("language"),
        created=first.get("creation-date"),
        modified=first.get("date"),
    )


def _parser() -> expat.XMLParserType:
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.DefaultHandler = lambda _: None  # so that no entity is expanded
    return parser


def _text(stream: IO[bytes]) -> str:
    parts: list[str] = []
    unseen = 0

    def edge(tag: str, step: int) -> None:
        nonlocal unseen
        name = tag.rpartition(":")[2]
        if name in _UNSEEN:
            unseen += step
        elif name in _BREAKS and (step > 0 or _BREAKS[name] == "\n"):
            parts.append(_BREAKS[name])

    parser = _parser()
    parser.StartElementHandler = lambda tag, _: edge(tag, 1)
    parser.EndElementHandler = lambda tag: edge(tag, -1)
    parser.CharacterDataHandler = lambda text: None if unseen else parts.append(text)
    parser.ParseFile(stream)
    return "\n".join(filter(str.strip, "".join(parts).split("\n")))


def _values(stream: IO[bytes]) -> dict[str, list[str]]:
    """The text of each innermost element, by its local name."""
    values: dict[str, list[str]] = defaultdict(list)
    parts: list[str] = []
    parser = _parser()
    parser.StartElementHandler = lambda *_: parts.clear()
    parser.EndElementHandler = lambda tag: values[tag.rpartition(":")[2]].append("".join(parts))
    parser.CharacterDataHandler = parts.append
    parser.ParseFile(stream)
    return values
