"""Finds passages, which are nested objects in their documents, by words or by vector.

Vectors are where OpenSearch and Elasticsearch differ.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from indexfeed.targets.engines.server import PASSAGES, PassageHit
from indexfeed.targets.opensearch.mapping import SHOWN

Json = dict[str, Any]

KNN = "index.knn"
_AT_FIRST = 5
_MOST_INNER_HITS = 100  # the servers' own limit
_CANDIDATES = 5
"""How many times as many as are wanted an approximate search looks at."""


class VectorDialect(Protocol):
    def mapping(self, dimensions: int) -> Json: ...

    def query(self, field: str, vector: Sequence[int], within: Json, limit: int) -> Json:
        """For inside a nested query. `within` is about the documents, and applies before the nearest are chosen."""


class OpenSearchApproximate:
    def mapping(self, dimensions: int) -> Json:
        method = {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"}
        return {"type": "knn_vector", "dimension": dimensions, "method": method}

    def query(self, field: str, vector: Sequence[int], within: Json, limit: int) -> Json:
        tuning = {"method_parameters": {"ef_search": _CANDIDATES * limit}, "expand_nested_docs": True}
        return {"knn": {field: {"vector": vector, "k": limit, "filter": within, **tuning}}}


class OpenSearchExact:
    """For an index that was created without `index.knn`. It scores every passage of the documents that match."""

    def mapping(self, dimensions: int) -> Json:
        return {"type": "knn_vector", "dimension": dimensions}

    def query(self, field: str, vector: Sequence[int], within: Json, limit: int) -> Json:
        params = {"field": field, "query_value": vector, "space_type": "cosinesimil"}
        script = {"lang": "knn", "source": "knn_score", "params": params}
        return {"script_score": {"query": {"exists": {"field": field}}, "script": script}}


class Elasticsearch:
    def mapping(self, dimensions: int) -> Json:
        return {"type": "dense_vector", "dims": dimensions, "index": True, "similarity": "cosine"}

    def query(self, field: str, vector: Sequence[int], within: Json, limit: int) -> Json:
        return {
            "knn": {"field": field, "query_vector": vector, "num_candidates": _CANDIDATES * limit, "filter": within}
        }


def best_passages(search: Callable[[Json], Any], query: Json, within: Json, limit: int) -> list[PassageHit]:
    """It asks for a few of each document, and then for more of those documents whose last one was still good enough."""
    found = _by_document(search(_request(query, within, limit, _AT_FIRST)))
    best = _best(found, limit)
    least = best[-1].score if len(best) == limit else -1.0
    if rich := [id for id, hits in found.items() if len(hits) == _AT_FIRST and hits[-1].score > least]:
        only = {"bool": {"filter": [within, {"ids": {"values": rich}}]}}
        # Not len(rich): Elasticsearch takes the size for k, and chooses the nearest before `only` applies.
        found |= _by_document(search(_request(query, only, limit, min(limit, _MOST_INNER_HITS))))
    return _best(found, limit)


def _request(query: Json, within: Json, documents: int, passages: int) -> Json:
    inner = {"size": passages, "_source": False, "stored_fields": [f"{PASSAGES}.{name}" for name in SHOWN]}
    nested = {"nested": {"path": PASSAGES, "score_mode": "max", "query": query, "inner_hits": inner}}
    return {"query": {"bool": {"must": nested, "filter": within}}, "size": documents, "_source": False}


def _by_document(answer: Any) -> dict[str, list[PassageHit]]:
    found = {}
    for hit in answer["hits"]["hits"]:
        inner = hit["inner_hits"][PASSAGES]["hits"]["hits"]
        found[hit["_id"]] = [PassageHit(hit["_id"], one["_score"], _values(one)) for one in inner]
    return found


def _values(inner_hit: Json) -> Json:
    return {name.removeprefix(f"{PASSAGES}."): values[0] for name, values in inner_hit.get("fields", {}).items()}


def _best(found: dict[str, list[PassageHit]], limit: int) -> list[PassageHit]:
    return sorted((hit for hits in found.values() for hit in hits), key=lambda hit: -hit.score)[:limit]
