"""Cuts a document into passages: at pages and headings, then at paragraphs, sentences and lines.

Indexes hold what this gives, so a change to the cuts needs a new index format.
"""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import islice, pairwise

from xxhash import xxh3_64_intdigest

from indexfeed.model.content.document import Boundary, Document, Passage
from indexfeed.model.content.standard_fields import as_text

MAX_LENGTH = 1500
"""In characters. That is about 350 tokens of English, which fits every usual embedding model."""
MAX_PASSAGES = 10_000
"""Of one document. OpenSearch and Elasticsearch allow no more nested objects."""
_MIN_LENGTH = 400
_LONGEST_CONTEXT = 200
_HASHED = 24
_BREAKS = (
    re.compile(r"\n[ \t]*\n"),
    re.compile(r"[.!?।؟。！？](?:(?<=[。！？])|[\"”’)]?\s(?![a-z]))"),
    re.compile(r"\n"),
)
_NOT_TEXT = {"url", "preview_url", "breadcrumbs", "mime_type", "languages"}


def passages_of(document: Document) -> list[Passage]:
    """At least one. A document without content has its fields as its text, so leave out those that may not be shown."""
    if document.passages:
        sections = iter(document.passages)
    elif document.content and not document.content.isspace():
        sections = _sections(document.content, document.outline)
    else:
        lines = [f"{name}: {as_text(value)}" for name, value in document.fields.items() if name not in _NOT_TEXT]
        sections = iter([Passage("\n".join(lines))])
    pieces = (
        Passage(text, section.heading, section.page)
        for section in sections
        for text in map(str.strip, _pieces(section.text, 0))
        if text
    )
    return list(islice(pieces, MAX_PASSAGES)) or [Passage(document.title or "")]


def is_split(document: Document, passages: list[Passage]) -> bool:
    """If not, the document is its own passage, and an index need not hold its words twice."""
    return len(passages) > 1 or bool(document.passages)


def context_of(document: Document, passage: Passage) -> str:
    """The title and the heading, which say what a passage is about where it does not."""
    parts = dict.fromkeys(filter(None, (document.title, passage.heading)))
    return "\n".join(part[:_LONGEST_CONTEXT] for part in parts)


def text_to_embed(document: Document, passage: Passage) -> str:
    """It leaves out the page, so that a passage keeps its vector when it moves."""
    return f"{context_of(document, passage)}\n{passage.text}".strip()


def vector_key(text: str) -> int:
    """Under which the vector of a `text_to_embed` is kept."""
    return xxh3_64_intdigest(text.encode())


def place_of(document: Document, offset: int) -> tuple[str | None, int | None]:
    """The heading and the page at this offset of the content."""
    heading, page = None, None
    for boundary in document.outline:
        if boundary.offset > offset:
            break
        heading, page = boundary.heading or heading, boundary.page
    return heading, page


def _sections(content: str, outline: tuple[Boundary, ...]) -> Iterator[Passage]:
    """A heading holds until the next one, also across pages. One with no text of its own joins the next section."""
    start, heading = 0, None
    for this, following in pairwise([Boundary(0), *outline, Boundary(len(content), page=0)]):
        heading = this.heading or heading
        is_bare_heading = this.heading and following.offset - start <= _LONGEST_CONTEXT
        if (
            is_bare_heading
            and following.page == this.page
            and content[this.offset : following.offset].strip() == heading
        ):
            continue
        yield Passage(content[start : following.offset], heading, this.page)
        start = following.offset


def _pieces(text: str, level: int) -> Iterator[str]:
    if len(text) <= MAX_LENGTH:
        yield text
    elif level < len(_BREAKS):
        for start, end in pairwise(_cuts(text, _BREAKS[level])):
            yield from _pieces(text[start:end], level + 1)
    else:
        yield from _at_spaces(text)


def _cuts(text: str, breaks: re.Pattern[str]) -> list[int]:
    """The text's two ends, and enough of its breaks between them.

    Breaks are tried in the order of a hash of the words before them. So an edit moves only the cuts next to it, and
    the other passages keep their vectors. Filling each passage in turn would move every cut after the edit.
    """
    cuts = [0, len(text)]
    places = [found.end() for found in breaks.finditer(text, _MIN_LENGTH, len(text) - _MIN_LENGTH)]
    for place in sorted(places, key=lambda at: xxh3_64_intdigest(text[at - _HASHED : at].encode())):
        index = bisect(cuts, place)
        before, after = cuts[index - 1], cuts[index]
        if after - before > MAX_LENGTH and min(place - before, after - place) >= _MIN_LENGTH:
            cuts.insert(index, place)
    return cuts


def _at_spaces(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > MAX_LENGTH:
        limit = min(start + MAX_LENGTH, len(text) - _MIN_LENGTH)
        end = text.rfind(" ", start + _MIN_LENGTH, limit) + 1 or limit
        yield text[start:end]
        start = end
    yield text[start:]
