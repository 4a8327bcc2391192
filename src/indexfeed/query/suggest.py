"""Suggests a query with its misspelt words corrected."""

import re
from collections.abc import Collection, Iterator, Sequence

from indexfeed.model.contracts.search import AllOf, AnyOf, Hit, Query, Words
from indexfeed.model.contracts.target import Searchable
from indexfeed.targets.searching.analysis import has_unspaced

_MOST_WORDS = 12
_WORD = re.compile(r"(?<![\w\\])[^\W\d_]{3,40}(?![\w:*])")
_EXACT_VALUE = re.compile(r'(:=(?:"(?:[^"\\]|\\.)*"|\S+))')


def suggestion(
    target: Searchable,
    text: str,
    query: Query,
    hits: Sequence[Hit],
    principals: Collection[str] | None,
    barred: Collection[str],
) -> str | None:
    """None if each word is in some document that the reader may see, or is near to none."""
    shown = " ".join(f"{hit.title} {hit.snippet}" for hit in hits).lower()
    typed = (word.lower() for node in _wanted(query) for word in _WORD.findall(node.text))
    words = [word for word in dict.fromkeys(typed) if word not in shown and not has_unspaced(word)]
    if not 0 < len(words) <= _MOST_WORDS:
        return None
    corrections = target.corrections(words, principals, barred)
    pieces = _EXACT_VALUE.split(text)
    pieces[::2] = [_WORD.sub(lambda word: corrections.get(word[0].lower(), word[0]), piece) for piece in pieces[::2]]
    corrected = "".join(pieces)
    return None if corrected == text else corrected


def _wanted(node: Query) -> Iterator[Words]:
    if isinstance(node, Words) and not node.prefix and (node.field or "").lower() not in ("id", "source"):
        yield node
    elif isinstance(node, AllOf | AnyOf):
        for part in node.parts:
            yield from _wanted(part)
