"""The field types and fields that we add, as commands of the Schema API."""

import unicodedata
from collections.abc import Container, Iterable, Mapping
from typing import Any

from indexfeed.targets.engines.server import Recipe, vector_field

TEXT_TYPE = "indexfeed_text"
STRING_TYPE = "indexfeed_string"
EXACT, SORTED = "__exact", "__sorted"
"""Suffixes for a label's helper fields: a copy for facets, and a sort key that we send with the value."""
OVERFLOW = "__more"
"""Suffix for the stored field that feeds the catch-all field. It is needed as an atomic update empties copy targets."""

PASSAGE_PREFIX = "indexfeed_passage_"
"""Begins the name of each field of a passage, which is a child document."""

_LONGEST_COPY = 256
_TYPES: dict[str, dict[str, Any]] = {
    STRING_TYPE: {"class": "solr.StrField"},
    "indexfeed_integer": {"class": "solr.LongPointField"},
    "indexfeed_number": {"class": "solr.DoublePointField"},
    "indexfeed_date": {"class": "solr.DatePointField"},
    "indexfeed_boolean": {"class": "solr.BoolField"},
}
_FOLDING = [{"name": "lowercase"}, {"name": "asciiFolding"}]
_PROSE = {"type": TEXT_TYPE}
_STORED = {"type": STRING_TYPE, "indexed": False, "docValues": False}
_FIELDS: dict[Recipe, dict[str, Any]] = {
    "prose": _PROSE,
    "label": _PROSE,
    "text": _PROSE,
    "words": _PROSE | {"stored": False},
    "keyword": {"type": STRING_TYPE, "docValues": True},
    "stored": _STORED,
    "integer": {"type": "indexfeed_integer", "docValues": True},
    "number": {"type": "indexfeed_number", "docValues": True},
    "date": {"type": "indexfeed_date", "docValues": True},
    "boolean": {"type": "indexfeed_boolean", "docValues": True},
}
_COLUMN = {"type": STRING_TYPE, "docValues": True, "stored": False, "useDocValuesAsStored": False}


def sort_key(value: object) -> str:
    """Solr cannot sort by an analysed field that takes a list, so letter case is taken out here."""
    return unicodedata.normalize("NFD", str(value)[:_LONGEST_COPY].lower())


def commands(
    recipes: Mapping[str, Recipe], words: str | None, language: str, types: Container[str], fields: Container[str]
) -> dict[str, list[dict[str, Any]]]:
    """`types` and `fields` exist already.

    Solr applies a request completely or not at all, and reloads the core once.
    """
    added: dict[str, dict[str, Any]] = {}
    copies: list[dict[str, Any]] = []
    for name, recipe in recipes.items():
        added[name] = _FIELDS[recipe]
        if recipe in ("label", "text"):
            added |= {name + EXACT: _COLUMN, name + SORTED: _COLUMN | {"indexed": False, "useDocValuesAsStored": True}}
            copies.append({"source": name, "dest": name + EXACT, "maxChars": _LONGEST_COPY})
        if words and recipe == "text":
            copies.append({"source": name, "dest": words})
    if words and words + OVERFLOW not in fields:
        added[words + OVERFLOW] = _STORED
        copies.append({"source": words + OVERFLOW, "dest": words})
    usual = {"indexed": True, "stored": True, "multiValued": True}
    every = {
        "add-field-type": [{"name": name, **spec} for name, spec in _types(language).items() if name not in types],
        "add-field": [{"name": name, **usual, **spec} for name, spec in added.items()],
        "add-copy-field": copies,
    }
    return {command: some for command, some in every.items() if some}


def passage_commands(recipes: Mapping[str, Recipe], language: str, types: Container[str]) -> dict[str, Any]:
    """All are stored, since a change of permissions has Solr index the children again from what is stored."""
    usual = {"indexed": True, "stored": True, "multiValued": False}
    fields = [{"name": PASSAGE_PREFIX + name, **usual, **_FIELDS[recipe]} for name, recipe in recipes.items()]
    return commands({}, None, language, types, ()) | {"add-field": fields}


def vector_commands(model: str, dimensions: int) -> dict[str, Any]:
    name = PASSAGE_PREFIX + vector_field(model)
    kind = {"class": "solr.DenseVectorField", "vectorDimension": dimensions, "similarityFunction": "cosine"}
    return {"add-field-type": {"name": name, **kind}, "add-field": {"name": name, "type": name, "stored": True}}


def with_whole_words(types: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Our text type as an earlier version made it, now with whole words. Filters that its owner has added stay."""
    spec = dict(next(spec for spec in types if spec["name"] == TEXT_TYPE))
    for_queries = spec.pop("analyzer")
    filters = []
    for one in for_queries.get("filters", ()):
        filters += [{"name": "keywordRepeat"}, one, {"name": "removeDuplicates"}] if "language" in one else [one]
    return spec | {"indexAnalyzer": for_queries | {"filters": filters}, "queryAnalyzer": for_queries}


def has_whole_words(types: Iterable[dict[str, Any]]) -> bool:
    return any(spec["name"] == TEXT_TYPE and "indexAnalyzer" in spec for spec in types)


def language_of(types: Iterable[dict[str, Any]]) -> str | None:
    """The language of our text type among a schema's field types. None if it has no such type."""
    for spec in types:
        if spec["name"] == TEXT_TYPE:
            filters = (spec.get("analyzer") or spec.get("indexAnalyzer") or {}).get("filters", ())
            return next((str(one["language"]).lower() for one in filters if "language" in one), "none")
    return None


def _types(language: str) -> dict[str, dict[str, Any]]:
    """Words are split at all punctuation, as in the local index: `annual_report.pdf` has three."""
    whole = {"splitOnCaseChange": "0", "splitOnNumerics": "0", "stemEnglishPossessive": "0"}
    stems = [] if language == "none" else [{"name": "snowballPorter", "language": language.capitalize()}]
    # A word's parts follow one another, so the token graph is flat and can be indexed.
    words = [{"name": "wordDelimiterGraph", **whole}, *_FOLDING]
    # Each word is indexed beside its stem, so that a prefix finds it.
    both = [{"name": "keywordRepeat"}, *stems, {"name": "removeDuplicates"}] if stems else []
    analyzers = {
        "indexAnalyzer": {"tokenizer": {"name": "standard"}, "filters": words + both},
        "queryAnalyzer": {"tokenizer": {"name": "standard"}, "filters": words + stems},
    }
    return _TYPES | {TEXT_TYPE: {"class": "solr.TextField", "positionIncrementGap": "100", **analyzers}}
