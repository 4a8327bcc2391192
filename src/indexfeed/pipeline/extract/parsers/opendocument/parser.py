"""OpenDocument texts, spreadsheets, presentations and drawings, which all hold their text in the same elements."""

import re
import zipfile
from contextlib import suppress
from io import BytesIO

from indexfeed.model.content import media_types as types
from indexfeed.model.content.no_text import ENCRYPTED
from indexfeed.model.contracts.parser import Parsed, Parser, RawFile
from indexfeed.pipeline.extract.parsers.marks import HEADING, HEADING_END, NEXT_PAGE, NO_PAGE, heading, sections_of
from indexfeed.pipeline.extract.parsers.opendocument.lists import Lists
from indexfeed.pipeline.extract.parsers.package import Handler, Package, Vocabulary, once_each, text_of
from indexfeed.pipeline.extract.parsers.sheets import stored_form, with_stored_values

_BREAKS = {"tab": "\t", "s": " ", "note": " ", "annotation": " "} | dict.fromkeys(
    ("p", "h", "line-break", "desc", "frame"), "\n"
)
# Number formats, deleted text, a comment's author and date, a footnote's number, and pictures.
_UNSEEN = {"automatic-styles", "tracked-changes", "creator", "date", "creator-initials", "note-citation", "binary-data"}
_UNSEEN |= {"meta", "settings", "styles", "scripts"}  # a flat file has these in the same part
_PLAIN = Vocabulary(_BREAKS, _UNSEEN)
# In a header or a master, also the fields that stand for something else.
_MASTERS = Vocabulary(_BREAKS, _UNSEEN | {"sheet-name", "page-number", "page-count", "time", "title"})
_PROMPTS = re.compile(rb"(?s)<draw:frame [^>]*:class=\"(?:title|outline|notes)\"[^>]*(?<!/)>.*?(?:</draw:frame>|\Z)")
_INNER_DOCUMENT = re.compile(r"object[^/]*/content\.xml")
_EMBEDDED_FILE = re.compile(r"object[^/]*")


class OpenDocument(Parser):
    mime_types = (types.ODT, types.ODS, types.ODP, types.ODG, types.ODF)
    version = 2

    def parse(self, file: RawFile) -> Parsed:
        package = Package(file.data if file.data.startswith(b"PK") else _zipped(file.data))
        if "meta-inf/manifest.xml" in package.names and b":encryption-data" in package.read("meta-inf/manifest.xml"):
            return Parsed(note=ENCRYPTED)
        body = _Body(Lists(package), is_spreadsheet=file.mime_type == types.ODS)
        sections = sections_of(text_of(package.open("content.xml"), body.vocabulary) + NO_PAGE + _asides(package, file))
        meta = package.values("meta.xml")
        first = {name: values[0] for name, values in meta.items()}
        fields = {
            "author": first.get("initial-creator") or first.get("creator"),
            "keywords": meta.get("keyword"),
            "languages": first.get("language"),
            "created": first.get("creation-date"),
            "modified": first.get("date"),
        }
        return Parsed(with_stored_values(sections, body.stored), first.get("title"), fields, package.note)


class _Body:
    """Marks the pages, sheets and headings of `content.xml`, and collects what its cells store."""

    def __init__(self, lists: Lists, is_spreadsheet: bool) -> None:
        self.stored: list[list[str]] = []
        """For each sheet."""
        self._frames_are_titles: list[bool] = []
        on_start: dict[str, Handler] = {
            "page": lambda _: NEXT_PAGE,
            "frame": self._frame,
            "list": lists.begin,
            "list-item": lists.next_item,
            "h": lambda _: HEADING + lists.take_label(),
            "p": lambda _: lists.take_label(),
        }
        if is_spreadsheet:
            on_start |= {"table": self._sheet, "table-cell": self._cell}
        on_end = {"h": lambda: HEADING_END, "frame": self._end_frame, "list": lists.end}
        self.vocabulary = _PLAIN._replace(unseen=_UNSEEN | {"number"}, on_start=on_start, on_end=on_end)

    def _frame(self, attributes: dict[str, str]) -> str | None:
        self._frames_are_titles.append(attributes.get("class") == "title")
        return HEADING if self._frames_are_titles[-1] else None

    def _end_frame(self) -> str | None:
        return HEADING_END if self._frames_are_titles.pop() else None

    def _sheet(self, attributes: dict[str, str]) -> str:
        self.stored.append([])
        return NEXT_PAGE + heading(attributes.get("name", ""))

    def _cell(self, attributes: dict[str, str]) -> None:
        if value := attributes.get("value"):
            with suppress(ValueError):
                self.stored[-1].append(stored_form(float(value)))
        elif day := attributes.get("date-value"):
            self.stored[-1].append(day.replace("T", " ").removesuffix(" 00:00:00"))


def _asides(package: Package, file: RawFile) -> str:
    """Headers, footers and masters, charts and formulas, and embedded files."""
    texts = []
    for name in sorted(package.names):
        with package.passing_over(name):
            if name == "styles.xml":
                texts += text_of(BytesIO(_PROMPTS.sub(b"", package.read(name))), _MASTERS).split("\n")
            elif _INNER_DOCUMENT.fullmatch(name):
                texts.append(text_of(package.open(name), _PLAIN))
            elif _EMBEDDED_FILE.fullmatch(name):
                texts.append(file.text_of(package.read(name), ""))
    return once_each(texts)


def _zipped(flat: bytes) -> bytes:
    """A flat file, such as FODT, is one XML document with all of the parts."""
    with zipfile.ZipFile(data := BytesIO(), "w") as package:
        package.writestr("content.xml", flat)
        if meta := re.search(rb"(?s)<office:meta>.*?</office:meta>", flat[:100_000]):
            package.writestr("meta.xml", meta[0])
    return data.getvalue()
