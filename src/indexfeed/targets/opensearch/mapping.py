"""Builds the mappings of a new index, and reads those of an existing one."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from indexfeed.model.access.acl import MAX_NAME
from indexfeed.targets.engines.server import PASSAGES, Field, Kind, Recipe, Schema, vector_field

SHOWN = ("text", "place", "key")
_SPARE_FIELDS = 50
_LONGEST_PRINCIPAL = 2 * (len("group:") + MAX_NAME)  # Java counts some characters twice
_NO_LIMIT = 2**31 - 1
_STEMS = "indexfeed_stems"
_STEMMER = f"index.analysis.filter.{_STEMS}"
_CHAIN = "index.analysis.analyzer.default.filter"
_SEARCH = "index.analysis.analyzer.default_search"
_REPEAT, _DISTINCT = "keyword_repeat", "remove_duplicates"
_EXACT = {"keyword": {"type": "keyword", "ignore_above": 256}}
_RECIPES: dict[Recipe, dict[str, Any]] = {
    "prose": {"type": "text"},
    "words": {"type": "text"},
    "label": {"type": "text", "fields": _EXACT},
    "text": {"type": "text", "fields": _EXACT},
    "keyword": {"type": "keyword", "ignore_above": _NO_LIMIT},  # or index.mapping.ignore_above would apply
    "stored": {"type": "keyword", "index": False, "doc_values": False},
    "integer": {"type": "long"},
    "number": {"type": "double"},
    "date": {"type": "date"},
    "boolean": {"type": "boolean"},
}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("text", "match_only_text", "search_as_you_type"), "text"),
    **dict.fromkeys(("long", "integer", "short", "byte", "unsigned_long"), "integer"),
    **dict.fromkeys(("double", "float", "half_float", "scaled_float"), "number"),
    **dict.fromkeys(("date", "date_nanos"), "date"),
    "keyword": "keyword",
    "boolean": "boolean",
}


def new_index(language: str, keywords: Iterable[str]) -> dict[str, Any]:
    """The settings and mappings of a new index.

    Words are split at all punctuation, as in the local index: `annual_report.pdf` has three. The refresh interval can
    be long, because each commit refreshes. The `keywords` are created with the index, because only then do they
    override a template's fields.
    """
    marks = ("split_on_case_change", "split_on_numerics", "stem_english_possessive")
    settings = {
        "index.auto_expand_replicas": "0-1",
        "index.refresh_interval": "30s",
        "index.analysis.filter.indexfeed_marks.type": "word_delimiter",
        **{f"index.analysis.filter.indexfeed_marks.{option}": False for option in marks},
        "index.analysis.analyzer.default.type": "custom",
        "index.analysis.analyzer.default.tokenizer": "standard",
        _CHAIN: ["indexfeed_marks", "lowercase", "asciifolding"],
    }
    return {
        "settings": in_language(settings, language),
        "mappings": {"properties": properties(dict.fromkeys(keywords, "keyword"), None)},
    }


def language_of(settings: dict[str, Any]) -> str | None:
    """The stemming language in these flat settings. None if the analysis is not the one that indexfeed creates."""
    chain = settings.get(_CHAIN, ())
    if "indexfeed_marks" not in chain:
        return None
    return settings.get(f"{_STEMMER}.language") if _STEMS in chain else "none"


def in_language(settings: dict[str, Any], language: str) -> dict[str, Any]:
    """These flat settings with another stemmer. An analysis that indexfeed did not create is left as it is.

    Each word is indexed beside its stem, so that a prefix finds it. A query's words are only stemmed.
    """
    if language_of(settings) is None:
        return settings
    chain = [name for name in settings[_CHAIN] if name not in (_REPEAT, _DISTINCT)]
    if _STEMS not in chain:
        chain.append(_STEMS)
    at = chain.index(_STEMS)
    if language == "none":
        for_documents = for_queries = chain[:at] + chain[at + 1 :]
    else:
        for_documents, for_queries = [*chain[:at], _REPEAT, _STEMS, _DISTINCT, *chain[at + 1 :]], chain
        settings = settings | {f"{_STEMMER}.type": "stemmer", f"{_STEMMER}.language": language}
    default = _CHAIN.removesuffix(".filter")
    alike = {
        _SEARCH + key.removeprefix(default): value for key, value in settings.items() if key.startswith(f"{default}.")
    }
    return settings | alike | {_CHAIN: for_documents, f"{_SEARCH}.filter": for_queries}


def properties(recipes: Mapping[str, Recipe], words: str | None) -> dict[str, Any]:
    copied = {"copy_to": words} if words else {}
    return {name: _RECIPES[recipe] | (copied if recipe == "text" else {}) for name, recipe in recipes.items()}


def passage_properties(recipes: Mapping[str, Recipe]) -> dict[str, Any]:
    """A hit's fields are stored apart, or each hit would parse the whole document with all of its vectors."""
    return {name: _RECIPES[recipe] | ({"store": True} if name in SHOWN else {}) for name, recipe in recipes.items()}


def read_schema(mappings: dict[str, Any], settings: dict[str, Any], words: str | None, has_pipeline: bool) -> Schema:
    """`settings` are flat."""
    specs = dict(_walk(mappings, ""))
    passages = specs.get(PASSAGES, {})
    nested = passages.get("properties", {}) if passages.get("type") == "nested" else {}
    used = sum(1 + len(spec.get("fields", ())) for spec in specs.values()) + len(nested)
    limit = int(settings.get("index.mapping.total_fields.limit", 1000))
    is_strict = str(mappings.get("dynamic")).startswith("strict")
    source = mappings.get("_source", {})
    is_cut = source.get("enabled") is False or source.get("excludes") or source.get("includes")
    is_cut = is_cut or "disabled" in (source.get("mode"), str(settings.get("index.mapping.source.mode")).lower())
    longest = int(settings.get("index.mapping.ignore_above", _NO_LIMIT))
    fields = {name: _field(name, spec, words, longest) for name, spec in specs.items() if "properties" not in spec}
    templates = [one.get("mapping", {}) for named in mappings.get("dynamic_templates", ()) for one in named.values()]
    copies = {name for spec in (*specs.values(), *templates) for name in _copies(spec)}
    computed = {*mappings.get("runtime", ()), *mappings.get("derived", ())}  # these hide the field of the same name
    for name in (copies | computed) & fields.keys():
        if fields[name].kind == "keyword":  # it also matches values that we did not send
            fields[name] = fields[name]._replace(kind="text")
    fields |= dict.fromkeys(computed - fields.keys(), Field("other"))
    return Schema(
        fields,
        free_fields=0 if is_strict else (limit - _SPARE_FIELDS - used) // 2,  # a text field counts twice
        is_strict=is_strict,
        is_faithful=not has_pipeline and not pipelines_of(settings, None),
        unfit="its mapping does not keep the whole _source, so a change of permissions would lose content"
        if is_cut
        else None,
        language=language_of(settings),
        has_whole_words=language_of(settings) == "none"
        or (bool(language_of(settings)) and _REPEAT in settings[_CHAIN]),
        can_nest=bool(nested) or not (PASSAGES in specs or "index.sort.field" in settings),
        has_passages="text" in nested,
        models=frozenset(name.removeprefix(vector_field("")) for name in nested if name.startswith(vector_field(""))),
    )


def unindexed(mappings: dict[str, Any], name: str) -> bool:
    """Whether an object around the field `name` keeps a plain query from finding its values."""
    specs = dict(_walk(mappings, ""))
    around = [mappings, *(spec for other, spec in specs.items() if name.startswith(f"{other}."))]
    return any(spec.get("enabled") is False or spec.get("type") == "nested" for spec in around)


def pipelines_of(settings: dict[str, Any], own: str | None) -> list[str]:
    """The pipelines that a write can go through. A partial update does not use `own`, so it may get the default one."""
    names = [own, settings.get("index.default_pipeline"), settings.get("index.final_pipeline")]
    return [name for name in names if name and name != "_none"]


def _walk(holder: dict[str, Any], prefix: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, spec in holder.get("properties", {}).items():
        yield prefix + name, spec
        if spec.get("type") != "nested":
            yield from _walk(spec, f"{prefix}{name}.")


def _field(name: str, spec: dict[str, Any], words: str | None, longest: int) -> Field:
    """`longest` is the index's `ignore_above`. It applies to a field that has none of its own."""
    kind = _KINDS.get(spec.get("type", ""), "other")
    forms = {name: spec, **{f"{name}.{part}": inner for part, inner in spec.get("fields", {}).items()}}
    exact = (form for form, one in forms.items() if _is_exact(one) and (form == name or one["type"] == "keyword"))
    drops_values = int(spec.get("ignore_above", longest)) < _LONGEST_PRINCIPAL
    if kind == "keyword" and (drops_values or any(map(spec.get, ("normalizer", "null_value", "script")))):
        kind = "text"
    return Field(kind, next(exact, None), spec.get("index", True), words in _copies(spec))


def _copies(spec: dict[str, Any]) -> list[str]:
    names = spec.get("copy_to", [])
    return [names] if isinstance(names, str) else list(names)


def _is_exact(spec: dict[str, Any]) -> bool:
    return _KINDS.get(spec.get("type", ""), "text") != "text" and spec.get("doc_values", True)
