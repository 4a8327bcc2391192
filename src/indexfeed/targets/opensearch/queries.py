"""Translates conditions and sorting to the OpenSearch and Elasticsearch query DSL.

Text from users is only ever sent as a value, never as syntax.
"""

from datetime import datetime, timedelta
from typing import Any

from indexfeed.targets.engines.server import Sort
from indexfeed.targets.searching.conditions import (
    All,
    AnyWord,
    Between,
    Condition,
    Either,
    Exists,
    Fuzzy,
    Ids,
    Phrase,
    Prefix,
    Terms,
)

_MOST_TERMS = 65_536
_EXPANSIONS = {"max_expansions": 50_000}
_FIRST = "for (f in params.fields) if (doc[f].size() > 0) return %s; return params.none"
_TEXT = _FIRST % "Normalizer.normalize(doc[f].value.toLowerCase(Locale.ROOT), Normalizer.Form.NFD)"
_NUMBER = _FIRST % "doc[f].value"


def to_query(condition: Condition, scored: bool = True) -> dict[str, Any]:
    match condition:
        case Phrase(field, text, weight):
            return {"match_phrase": {field: {"query": text, "boost": weight}}}
        case AnyWord(field, text, weight):
            return {"match": {field: {"query": text, "boost": weight}}}
        case Fuzzy(field, word, edits):  # by default it would take only the 50 nearest words of the whole index
            return {"fuzzy": {field: {"value": word, "fuzziness": edits, "rewrite": "constant_score"}}}
        case Prefix(field, "", start, weight):
            return {"prefix": {field: {"value": start, "boost": weight}}}
        case Prefix(field, before, start, weight):
            return {"match_phrase_prefix": {field: {"query": f"{before} {start}", "boost": weight, **_EXPANSIONS}}}
        case Terms(field, values) if len(values) > _MOST_TERMS:
            return to_query(Either([Terms(field, values[:_MOST_TERMS]), Terms(field, values[_MOST_TERMS:])]))
        case Terms(field, values):
            return {"terms": {field: list(values)}}
        case Between(field, None, None, _) | Exists(field):
            return {"exists": {"field": field}}
        case Between(field, low, high, is_date):
            bounds: dict[str, Any] = {name: end for name, end in (("gte", low), ("lte", high)) if end is not None}
            if is_date:  # as milliseconds, an upper bound before 1970 would miss its own moment
                bounds = {name: _instant(end) for name, end in bounds.items()} | {"format": "strict_date_optional_time"}
            return {"range": {field: bounds}}
        case Ids(ids):
            return {"ids": {"values": list(ids)}}
        case Either(parts, True) if parts and scored:
            return {"dis_max": {"queries": list(map(to_query, parts))}}
        case All(parts, but, within):
            must, filter = (parts, within) if scored else ((), [*parts, *within])
            clauses = {"must": must, "filter": filter, "must_not": but}
            filled = {name: [to_query(one, scored) for one in some] for name, some in clauses.items() if some}
            return {"bool": filled} if filled else {"match_all": {}}
    should = [to_query(one, scored) for one in condition.parts]
    return {"bool": {"should": should, "minimum_should_match": 1}} if should else {"match_none": {}}


def sorting(sort: Sort) -> dict[str, Any]:
    order = "desc" if sort.descending else "asc"
    if len(sort.fields) == 1 and not sort.is_text:
        return {sort.fields[0]: {"order": order, "missing": "_last"}}
    last = _last_value(sort)
    script = {"source": _TEXT if sort.is_text else _NUMBER, "params": {"fields": sort.fields, "none": last}}
    return {"_script": {"type": "string" if sort.is_text else "number", "script": script, "order": order}}


def _instant(milliseconds: float) -> str:
    return (datetime(1970, 1, 1) + timedelta(milliseconds=milliseconds)).isoformat(timespec="milliseconds") + "Z"


def _last_value(sort: Sort) -> str | float:
    """Stands in for a missing value, so that its document sorts last."""
    if sort.is_text:
        return "" if sort.descending else "\U0010ffff"
    return -1e308 if sort.descending else 1e308
