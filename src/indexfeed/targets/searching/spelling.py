"""Corrects misspelt words. A correction is taken from the text of a document that the reader may see."""

import re
from collections import Counter
from collections.abc import Sequence

from rapidfuzz import process
from rapidfuzz.distance import OSA

from indexfeed.model.content.standard_fields import as_text
from indexfeed.model.contracts.search import Everything, Search, Words
from indexfeed.targets.searching.analysis import prepare, stems_of
from indexfeed.targets.searching.conditions import Either, Fuzzy
from indexfeed.targets.searching.lowering import Lowering
from indexfeed.targets.searching.view import IndexView, Stored

_DOCUMENTS = 20
_ENOUGH_TEXT = 500_000
_MOST_FIELDS = 12
_SHORT = 5
"""A word of up to this many letters may have one mistake, and a longer one two."""
_WORD = re.compile(r"[^\W\d_]{3,}")


def corrections(view: IndexView, words: Sequence[str]) -> dict[str, str]:
    unknown = [word for word in words if not view.ranked(Lowering(view.catalog).lower(Words(word)), 1)]
    return {word: correction for word in unknown if (correction := _correction(view, prepare(word)))}


def _correction(view: IndexView, word: str) -> str | None:
    catalog = view.catalog
    fields = [field for field in catalog.default_fields(lambda field: False) if field.kind == "text"]
    fields = sorted(fields, key=lambda field: -field.weight)[:_MOST_FIELDS]
    forms = dict.fromkeys([word] if catalog.has_whole_words else [word, *stems_of(word, catalog.language)])
    for edits in (1,) if len(word) <= _SHORT else (1, 2):
        near = Either([Fuzzy(field.name, form, edits) for field in fields for form in forms])
        if counts := _near_words(view.page(near, Search(Everything(), _DOCUMENTS)).documents, word, edits):
            return min(counts, key=lambda one: (-counts[one], one))
    return None


def _near_words(documents: Sequence[Stored], word: str, edits: int) -> Counter[str]:
    """How often these documents have each word that is near `word`, as they spell it."""
    counts: Counter[str] = Counter()
    read = 0
    for stored in documents:
        document = stored.searched
        text = " ".join(map(as_text, filter(None, [document.title, document.content, *document.fields.values()])))
        present = Counter(_WORD.findall(text.lower()))
        near = process.extract(
            word, list(present), scorer=OSA.distance, processor=prepare, score_cutoff=edits, limit=20
        )
        counts.update({found: present[found] for found, distance, _ in near if distance and _may_be(word, found)})
        read += len(text)
        if counts and read > _ENOUGH_TEXT:
            break
    return counts


def _may_be(typed: str, found: str) -> bool:
    """A short word with another first letter is mostly another word: "boss" is no slip for "loss"."""
    return len(typed) > _SHORT or prepare(found)[0] in typed[:2]
