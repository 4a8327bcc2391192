"""Lowers the query tree to conditions on the fields of one index. A target then only translates the conditions."""

import re
from collections.abc import Callable, Sequence

from indexfeed.model.contracts import search as tree
from indexfeed.model.errors import JobError
from indexfeed.targets.searching.analysis import has_unspaced, words_of
from indexfeed.targets.searching.bounds import ends, span
from indexfeed.targets.searching.catalog import Catalog, IndexField
from indexfeed.targets.searching.columns import Kind
from indexfeed.targets.searching.conditions import All, Condition, Either, Ids, Prefix, Terms
from indexfeed.targets.searching.words import MAX_TERMS

LARGEST_INTEGER = 2**63 - 1

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_GREEK_OR_CYRILLIC_END = re.compile(r"(?<!\w)[\u0370-\u04ff]+$")
_FULL_DATE_LENGTH = len("2024-01-31")
_BOUND_KINDS: dict[str, Kind] = {"integer": "number", "number": "number", "date": "date"}
"""For each kind of field that supports ranges, how its bounds are parsed."""
_BOUND_EXAMPLES = {"number": "numbers such as 9.5", "date": "dates such as 2024-01-31"}


class Lowering:
    """Walks the queries of one search. On the way it counts the words, and collects those to highlight."""

    def __init__(self, catalog: Catalog) -> None:
        self.highlights: list[tree.Words] = []
        self._catalog = catalog
        self._word_count = 0

    def lower(self, query: tree.Query) -> Condition:
        """The user's query alone. The target must add the filters for the job and the reader.

        Raises JobError for a query with too many words, or with a range that its field does not support.
        """
        condition = self._lower(query, highlight=True)
        return Either() if condition is None else condition

    def _lower(self, node: tree.Query, highlight: bool) -> Condition | None:
        """Returns None for a part that has no word in it, such as a lone dash. Such a part is ignored."""
        match node:
            case tree.Words():
                found = self._words(node, highlight)
                if found is None or not node.languages:
                    return found
                return All([found], within=[Terms(self._catalog.language_field(), node.languages)])
            case tree.Equals(field, value):
                return All(within=[self._catalog.equals(field, value)])
            case tree.Range():
                return self._range(node)
            case tree.Exactly(source, ids):
                return Ids([self._catalog.key(source, id) for id in ids])
            case tree.Everything(field):
                return All() if field is None else self._catalog.exists(field)
            case tree.Not(part):
                excluded = self._lower(part, not highlight)
                return None if excluded is None else All(but=[excluded])
        lowered = [self._lower(part, highlight) for part in node.parts]
        parts = [part for part in lowered if part is not None]
        if not parts:
            return None
        return All(parts) if isinstance(node, tree.AllOf) else Either(parts)

    def _words(self, node: tree.Words, highlight: bool) -> Condition | None:
        catalog = self._catalog
        name = node.field.lower() if node.field else None
        words = words_of(node.text)
        if name is None:
            fields = catalog.default_fields(lambda field: self._is_default_for(field, node.text))
        elif name == "source" and (source_field := catalog.source_field()):
            return Terms(source_field, [node.text])
        elif name == "id":
            keys = Ids([catalog.key(source, node.text) for source in catalog.sources()])
            return Either([keys, *self._matches(node, words, catalog.fields(name))])
        elif not catalog.has_field(name):  # as in 10:30, the colon is part of the text
            return self._words(tree.Words(f"{node.field} {node.text}", None, node.prefix), highlight)
        elif catalog.is_search_disabled(name):
            return Either()
        else:
            fields = catalog.fields(name)
        if not words:
            return None
        if highlight:
            self.highlights.append(node)
        return Either(self._matches(node, words, fields))

    def _matches(self, node: tree.Words, words: list[str], fields: Sequence[IndexField]) -> list[Condition]:
        """Each way in which one of the `fields` can match. `words` are the node's words, not stemmed."""
        self._word_count += len(words)
        if self._word_count > MAX_TERMS:
            raise JobError(f"the query has more than {MAX_TERMS} words")
        matches: list[Condition] = []
        texts = [field for field in fields if field.kind == "text" and words]
        if node.prefix:
            # Search servers keep the accents of these letters.
            starts = dict.fromkeys([*words[-1:], *_GREEK_OR_CYRILLIC_END.findall(node.text.lower())])
            matches += [Prefix(one.name, " ".join(words[:-1]), start, one.weight) for one in texts for start in starts]
        # Among stems, "connection*" needs its own stem too. And a script without spaces is only found as a phrase.
        if texts and not (node.prefix and self._catalog.has_whole_words and not has_unspaced(node.text)):
            matches.append(self._phrase(node.text, texts))
        for field in fields:
            if field.kind == "keyword" and node.prefix:
                matches.append(Prefix(field.name, "", node.text, field.weight))
            elif field.kind == "keyword":
                matches.append(Terms(field.name, [node.text]))
            elif not node.prefix:
                equal = self._equal(field, node.text)
                if equal is not None:
                    matches.append(equal)
        return matches

    def _phrase(self, text: str, fields: Sequence[IndexField]) -> Condition:
        catalog = self._catalog
        return in_each_language(catalog, lambda language: [catalog.phrase(one, text, language) for one in fields])

    def _is_default_for(self, field: IndexField, text: str) -> bool:
        """Without a field name, "2024" is a word or a number. It must not find every document of that year."""
        if field.kind == "date" and len(text) < _FULL_DATE_LENGTH:
            return False
        return self._equal(field, text) is not None

    def _equal(self, field: IndexField, text: str) -> Condition | None:
        """Matches the boolean, number or date that `text` stands for. None if it is no value of the field's type."""
        if field.kind == "boolean" and text.lower() in ("true", "false"):
            return Terms(field.name, [text.lower() == "true"])
        if field.kind == "integer" and _INTEGER.fullmatch(text) and abs(int(text)) <= LARGEST_INTEGER:
            return Terms(field.name, [int(text)])
        if field.kind not in _BOUND_KINDS:
            return None
        bounds = span(_BOUND_KINDS[field.kind], text)
        if bounds is None or abs(bounds[0]) >= field.exact_below:
            return None
        return self._catalog.between(field, *bounds)

    def _range(self, node: tree.Range) -> Condition:
        fields = [field for field in self._catalog.fields(node.field) if field.kind in _BOUND_KINDS]
        if not fields:
            raise JobError(f'the query has a range on "{node.field}", which is not a searchable number or date field')
        matches = []
        for field in fields:
            bounds = ends(_BOUND_KINDS[field.kind], node)
            if bounds is not None:
                matches.append(self._catalog.between(field, *bounds))
        if not matches:
            examples = sorted({_BOUND_EXAMPLES[_BOUND_KINDS[field.kind]] for field in fields})
            raise JobError(f'the range on "{node.field}" needs {" or ".join(examples)}')
        return Either(matches)


def in_each_language(catalog: Catalog, choices: Callable[[str | None], Sequence[Condition]]) -> Condition:
    """Matches the documents that match one of the `choices` for the index's language, which is None, or for their own.

    A document's own language may be a wrong guess, so it only ever adds matches.
    """
    usual = Either(choices(None))
    field = catalog.language_field()
    others = [All([Either(choices(one))], within=[Terms(field, [one])]) for one in catalog.other_languages()]
    return Either([usual, *others], best_only=True) if others else usual
