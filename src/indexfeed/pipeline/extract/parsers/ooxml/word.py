"""DOCX."""

import re
from dataclasses import dataclass, replace
from xml.etree import ElementTree

from indexfeed.model.content import media_types as types
from indexfeed.model.content.no_text import ENCRYPTED
from indexfeed.model.contracts.parser import Parsed, Parser, RawFile
from indexfeed.pipeline.extract.parsers.marks import HEADING, HEADING_END, NEXT_PAGE, NO_PAGE, sections_of
from indexfeed.pipeline.extract.parsers.ooxml.deletions import Deletions
from indexfeed.pipeline.extract.parsers.ooxml.numbering import Numbering
from indexfeed.pipeline.extract.parsers.ooxml.parts import (
    TEXT,
    Linked,
    attribute,
    is_encrypted,
    links_of,
    value_in,
    with_properties,
)
from indexfeed.pipeline.extract.parsers.package import Package, once_each, text_of

_BODY = re.compile(r"word/document\d*\.xml")
_ASIDES = re.compile(r"word/(?:footnotes|endnotes|comments|header|footer|glossary/document)\d*\.xml")
_BODY_TEXT = "9"
"""The outline level of a paragraph that is no heading."""


class Word(Parser):
    mime_types = (types.DOCX,)
    version = 2

    def parse(self, file: RawFile) -> Parsed:
        if is_encrypted(file):
            return Parsed(note=ENCRYPTED)
        package = Package(file.data)
        named = [link.part for link in links_of(package, "") if link.role == "officeDocument"]
        main = [*named, *sorted(filter(_BODY.fullmatch, package.names)), "word/document.xml"][0]
        body = NEXT_PAGE + text_of(package.open(main), _Body(package).vocabulary)
        # Word notes where it last broke the pages. Other programs do not, and leave their template's count.
        pages = body.count(NEXT_PAGE)
        if pages == 1 or package.values("docprops/app.xml").get("Pages") != [str(pages)]:
            body = body.replace(NEXT_PAGE, "")
        asides = sorted(filter(_ASIDES.fullmatch, package.names))
        linked = Linked(package, file, read_elsewhere=asides)
        deletions = Deletions(package, [main, *sorted(asides, key=lambda name: "comments" in name)])
        texts = [deletions.text_without_deleted_notes(name) for name in asides]
        texts += [text for name in (main, *asides) for text in linked.texts(name, deletions.link_ids(name))]
        return with_properties(package, sections_of(body + NO_PAGE + once_each(texts)))


@dataclass
class _Format:
    """Of a paragraph, or of its style. None is for what it inherits."""

    style: str | None = None
    outline_level: str | None = None
    list_id: str | None = None
    list_level: str | None = None

    def over(self, base: "_Format") -> "_Format":
        return replace(base, **{name: value for name, value in vars(self).items() if value is not None})


class _Body:
    """Writes the numbers of lists, and marks headings and pages."""

    def __init__(self, package: Package) -> None:
        self._styles = _styles(_root(package, "word/styles.xml"))
        self._numbering = Numbering(_root(package, "word/numbering.xml"))
        self._format = _Format()
        self._are_headings: list[bool] = []
        """For each paragraph that is open. A text box has paragraphs inside a paragraph."""
        self._rows_have_broken: list[bool] = []
        on_start = {
            "p": lambda _: self._are_headings.append(False),
            "pStyle": lambda given: setattr(self._format, "style", given.get("val")),
            "outlineLvl": lambda given: setattr(self._format, "outline_level", given.get("val")),
            "numId": lambda given: setattr(self._format, "list_id", given.get("val")),
            "ilvl": lambda given: setattr(self._format, "list_level", given.get("val")),
            "tr": lambda _: self._rows_have_broken.append(False),
            "lastRenderedPageBreak": lambda _: self._page_break(),
        }
        on_end = {"pPr": self._begin_text, "p": self._end_paragraph, "tr": self._end_row}
        self.vocabulary = TEXT._replace(on_start={**TEXT.on_start, **on_start}, on_end=on_end)

    def _begin_text(self) -> str:
        own, self._format = self._format, _Format()
        format = own.over(self._styles.get(own.style or "", _Format()))
        level = format.list_level or "0"
        label = self._numbering.next_label(format.list_id, int(level)) if format.list_id and level.isdecimal() else ""
        is_heading = format.outline_level not in (None, _BODY_TEXT) and bool(self._are_headings)
        if is_heading:
            self._are_headings[-1] = True
        return (HEADING if is_heading else "") + (f"{label} " if label else "")

    def _end_paragraph(self) -> str | None:
        return HEADING_END if self._are_headings.pop() else None

    def _end_row(self) -> None:
        self._rows_have_broken.pop()

    def _page_break(self) -> str | None:
        """Each cell of a row that runs over two pages has the mark."""
        if self._rows_have_broken:
            if self._rows_have_broken[-1]:
                return None
            self._rows_have_broken[-1] = True
        return NEXT_PAGE


def _root(package: Package, name: str) -> ElementTree.Element:
    with package.passing_over(name):
        if name in package.names:
            return ElementTree.parse(package.open(name)).getroot()
    return ElementTree.Element("none")


def _styles(root: ElementTree.Element) -> dict[str, _Format]:
    """The format that each style gives, with what it inherits."""
    own = {}
    for element in root.iterfind("{*}style"):
        if attribute(element, "type") == "paragraph":
            is_heading = (value_in(element, "name") or "").lower().startswith("heading ")
            own[attribute(element, "styleId")] = _Format(
                value_in(element, "basedOn"),
                value_in(element, "pPr/outlineLvl") or ("0" if is_heading else None),
                value_in(element, "pPr/numPr/numId"),
                value_in(element, "pPr/numPr/ilvl"),
            )
    styles = {}
    for name, format in own.items():
        base = own.get(format.style or "")
        for _ in range(10):  # styles may be based on one another in a circle
            if base is None:
                break
            format, base = format.over(base), own.get(base.style or "")
        styles[name] = format
    return styles
