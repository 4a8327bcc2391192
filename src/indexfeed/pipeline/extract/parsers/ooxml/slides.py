"""PPTX and VSDX, which both are pages of shapes over masters."""

import re
from collections.abc import Container
from xml.etree import ElementTree

from indexfeed.model.content import media_types as types
from indexfeed.model.content.no_text import ENCRYPTED
from indexfeed.model.contracts.parser import Parsed, Parser, RawFile
from indexfeed.pipeline.extract.parsers.marks import HEADING, HEADING_END, NEXT_PAGE, NO_PAGE, heading, sections_of
from indexfeed.pipeline.extract.parsers.ooxml.parts import (
    TEXT,
    Linked,
    is_encrypted,
    link_ids,
    links_of,
    with_properties,
)
from indexfeed.pipeline.extract.parsers.package import Package, once_each, text_of

_PRESENTATION = "ppt/presentation.xml"
_MASTERS = re.compile(r"ppt/(?:slide|notes|handout)masters/[^/]+\.xml")
_VISIO_PAGES = "visio/pages/pages.xml"
_VISIO_MASTERS = re.compile(r"visio/masters/master\d+\.xml")
# Around the text of a placeholder that is to be left out.
_CUT, _CUT_END = "\ufdd4", "\ufdd5"
_WHAT_IS_CUT = re.compile(f"{_CUT}[^{_CUT_END}]*{_CUT_END}")
_PROMPTS = ("title", "ctrTitle", "subTitle", "body", "obj", "chart", "tbl", "clipArt", "dgm", "media", "pic", "dt")


class PowerPoint(Parser):
    mime_types = (types.PPTX,)
    version = 2

    def parse(self, file: RawFile) -> Parsed:
        if is_encrypted(file):
            return Parsed(note=ENCRYPTED)
        package = Package(file.data)
        linked = Linked(package, file)
        parts = {link.id: link.part for link in links_of(package, _PRESENTATION)}
        texts, masters = [], sorted(filter(_MASTERS.fullmatch, package.names))
        for id in link_ids(package, _PRESENTATION, "sldId"):
            if id not in parts:
                raise ValueError("it is damaged: one of its slides is missing")
            links = links_of(package, parts[id])
            own = [parts[id], *(link.part for link in links if link.role == "notesSlide")]
            masters += [link.part for link in links if link.role == "slideLayout"]
            texts.append(NEXT_PAGE)
            for part in own:
                texts += [_shapes(package, part), *linked.texts(part)]
        behind = []
        for part in dict.fromkeys(masters):
            behind += [_shapes(package, part, _PROMPTS), *linked.texts(part)]
        texts += [NO_PAGE, once_each("\n".join(behind).split("\n"))]
        return with_properties(package, sections_of("\n".join(texts)))


def _shapes(package: Package, part: str, prompts: Container[str] = ()) -> str:
    """Their text, with the title as a heading. Placeholders of the `prompts` types only say "Click to edit"."""
    closing: list[str] = []

    def placeholder(attributes: dict[str, str]) -> str | None:
        kind = attributes.get("type", "obj")
        if kind in prompts:
            closing.append(_CUT_END)
            return _CUT
        if kind in ("title", "ctrTitle"):
            closing.append(HEADING_END)
            return HEADING
        return None

    def end_shape() -> str | None:
        return closing.pop() if closing else None

    on_end = dict.fromkeys(("sp", "pic", "graphicFrame"), end_shape)
    vocabulary = TEXT._replace(on_start={**TEXT.on_start, "ph": placeholder}, on_end=on_end)
    if prompts:  # a master's fields show only signs, such as the one for a number
        vocabulary = vocabulary._replace(unseen={*TEXT.unseen, "fld"})
    return _WHAT_IS_CUT.sub("", text_of(package.open(part), vocabulary)).replace(_CUT, "")


class Visio(Parser):
    mime_types = (types.VSDX,)
    version = 2

    def parse(self, file: RawFile) -> Parsed:
        package = Package(file.data)
        linked = Linked(package, file)
        parts = {link.id: link.part for link in links_of(package, _VISIO_PAGES)}
        texts = []
        if parts:  # a stencil has only masters
            names = [page.get("Name", "") for page in ElementTree.parse(package.open(_VISIO_PAGES)).getroot()]
            for name, id in zip(names, link_ids(package, _VISIO_PAGES, "Rel"), strict=False):
                texts += [NEXT_PAGE, heading(name), text_of(package.open(parts[id]), TEXT), *linked.texts(parts[id])]
        # A shape without text of its own shows its master's.
        master_parts = sorted(filter(_VISIO_MASTERS.fullmatch, package.names))
        masters = [text_of(package.open(part), TEXT) for part in master_parts]
        return with_properties(package, sections_of("\n".join([*texts, NO_PAGE, once_each(masters)])))
