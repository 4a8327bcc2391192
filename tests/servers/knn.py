"""Stand-ins for vector search, which does not install here. Each is a fault for a `Proxy` before the real OpenSearch.

They take the part of each vendor's published API that concerns vectors in nested objects, and refuse the rest. A vector
is kept as the text of a keyword field, so that it shares its document's writes, versions and partial updates. Cosines
are computed here. The real server applies every filter, and builds the answer. Neighbours are exact, not approximate.
"""

import json
import math
from dataclasses import dataclass
from urllib.parse import urlsplit

from tests.servers.proxy import Answer

_KNN = "index.knn"
_PLAIN = {"type": "keyword"}
_MOST = 10_000


class Refusal(Exception):
    pass


def require(condition, reason):
    if not condition:
        raise Refusal(reason)


def require_keys(given, required, optional=()):
    require(set(required) <= set(given), f"missing {sorted(set(required) - set(given))}")
    require(set(given) <= {*required, *optional}, f"unknown field {sorted(set(given) - {*required, *optional})}")


@dataclass
class VectorQuery:
    field: str
    vector: list
    filter: object
    """On the documents, before the nearest are chosen."""
    k: int
    """How many documents match."""
    matches_all: bool
    """Whether all of a chosen document's objects match, or only its nearest."""
    shows_all: bool
    """The same for inner hits."""


class VectorServer:
    """`refused` gathers the reasons for its refusals, and `asked` the kinds of vector query that it has answered."""

    type = None
    size_key = None
    shows_vectors = True

    def __init__(self):
        self.refused, self.asked = [], set()
        self.knn_indexes = set()
        self._fields = {}
        """By index, the mapping of each vector field as it was sent. A field's key is its path and its name."""

    def __call__(self, request):
        name, endpoint, *_ = [*urlsplit(request.path).path.split("/")[1:], ""]
        try:
            match request.method, endpoint:
                case "PUT", "":
                    return self._create(request, name)
                case "GET", "":
                    return self._describe(request)
                case "PUT", "_mapping":
                    return request.forward(body=_bytes(self._mapped(request.json(), _index(request, name))))
                case "POST", "_bulk":
                    return self._bulk(request, _index(request, name))
                case "POST", "_search":
                    return self._with_sources(self._search(request, _index(request, name)))
                case "POST", "scroll":
                    return self._with_sources(request.forward())
        except Refusal as refusal:
            self.refused.append(str(refusal))
            return Answer(400, {"error": {"type": "illegal_argument_exception", "reason": str(refusal)}})
        return None

    def _create(self, request, index):
        body = request.json()
        if _KNN in body["settings"]:
            require(self.type == "knn_vector", f"unknown setting [{_KNN}]")
            if str(body["settings"].pop(_KNN)).lower() == "true":
                self.knn_indexes.add(index)
        self._mapped(body.get("mappings", {}), index)
        return request.forward(body=_bytes(body))

    def _mapped(self, mappings, index):
        for path, holder in mappings.get("properties", {}).items():
            for name, spec in holder.get("properties", {}).items():
                if spec.get("type") in ("knn_vector", "dense_vector"):
                    require(spec["type"] == self.type, f"No handler for type [{spec['type']}]")
                    self._check_mapping(spec, index)
                    known = self._fields.setdefault(index, {}).setdefault((path, name), spec)
                    require(known == spec, f"Mapper for [{path}.{name}] conflicts with existing mapper")
                    holder["properties"][name] = _PLAIN
        return mappings

    def _describe(self, request):
        answer = request.forward()
        if answer.status != 200:
            return answer
        indexes = answer.json()
        for index, found in indexes.items():
            if index in self.knn_indexes:
                found["settings"][_KNN] = "true"
            for (path, name), spec in self._fields.get(index, {}).items():
                found["mappings"]["properties"][path]["properties"][name] = spec
        return Answer(200, indexes)

    def _bulk(self, request, index):
        lines = request.lines()
        for line in lines:
            for (path, name), spec in self._fields.get(index, {}).items():
                for holder in line.get("doc", line).get(path) or ():
                    if name in holder:
                        self._check_vector(holder[name], spec)
                        holder[name] = json.dumps(holder[name])
        return request.forward(body=b"".join(_bytes(line) + b"\n" for line in lines))

    def _check_vector(self, vector, spec):
        require(isinstance(vector, list) and all(type(one) in (int, float) for one in vector), "not a vector")
        require(len(vector) == spec[self.size_key], f"Vector dimension mismatch. Expected: {spec[self.size_key]}")
        require(any(vector), "zero vector is not supported for cosine similarity")

    def _search(self, request, index):
        body = request.json()
        for clause in [one for one in _objects(body["query"]) if "nested" in one]:
            for leaf in [one for one in _objects(clause["nested"]["query"]) if one.keys() & {"knn", "script_score"}]:
                self._replace(request, index, clause, leaf, body.get("size", 10))
        return request.forward(body=_bytes(body))

    def _replace(self, request, index, clause, leaf, size):
        """Turns a nested `clause`, whose `leaf` is a vector query, into one that the real server knows."""
        nested = clause.pop("nested")
        query = self._parse(leaf, nested, index, size)
        self.asked |= leaf.keys()
        path, _, name = query.field.rpartition(".")
        spec = self._fields.get(index, {}).get((path, name))
        require(spec and path == nested["path"], f"[{query.field}] is not a {self.type} field of [{nested['path']}]")
        self._check_vector(query.vector, spec)
        require(f'"{path}.' not in json.dumps(query.filter), "the filter must be over top-level fields")

        scores = _scores(request, index, query)
        chosen = sorted(scores, key=lambda id: -max(scores[id].values()))[: query.k]
        every = {vector: score for id in chosen for vector, score in scores[id].items()}
        nearest = dict(max(scores[id].items(), key=lambda pair: pair[1]) for id in chosen)

        def among(vectors):
            script = {"source": "params.scores[doc[params.field].value]"}
            script["params"] = {"scores": vectors, "field": query.field}
            leaf.clear()
            leaf["script_score"] = {"query": {"terms": {query.field: list(vectors)}}, "script": script}
            return json.loads(json.dumps(nested))

        matching = {"path": path, "query": among(every if query.matches_all else nearest)["query"]}
        shown = among(every if query.shows_all else nearest)
        clause["bool"] = {"must": {"nested": shown}, "filter": [{"ids": {"values": chosen}}, {"nested": matching}]}

    def _with_sources(self, answer):
        if answer.status != 200:
            return answer
        body = answer.json()
        fields = {field for fields in self._fields.values() for field in fields}
        for hit in body["hits"]["hits"]:
            for path, name in fields:
                for holder in hit.get("_source", {}).get(path) or ():
                    vector = holder.pop(name, None)
                    if vector and self.shows_vectors:
                        holder[name] = list(map(float, json.loads(vector)))
        return Answer(200, body)


class KnnPlugin(VectorServer):
    """OpenSearch 2.19 or 3. Its derived source gives vectors back as floats."""

    type = "knn_vector"
    size_key = "dimension"

    def _check_mapping(self, spec, index):
        require_keys(spec, ["type", "dimension"], ["method"])
        require(1 <= spec["dimension"] <= 16_000, "Dimension value cannot be greater than 16000")
        if method := spec.get("method"):
            require(index in self.knn_indexes, "Cannot set method parameters when index.knn setting is false")
            require_keys(method, ["name", "engine", "space_type"], ["parameters"])
            require(method["name"] == "hnsw" and method["engine"] in ("lucene", "faiss"), "no filters with that method")
            require(method["space_type"] == "cosinesimil", "this stand-in knows only cosines")

    def _parse(self, leaf, nested, index, size):
        if "script_score" in leaf:
            return self._parse_script(leaf["script_score"])
        require(len(leaf["knn"]) == 1, "[knn] query doesn't support multiple fields")
        [(field, knn)] = leaf["knn"].items()
        require(index in self.knn_indexes, f"Field '{field}' is not built for ANN search")
        require_keys(knn, ["vector", "k"], ["filter", "method_parameters", "expand_nested_docs"])
        require(1 <= knn["k"] <= _MOST, "[knn] requires k to be in the range (0, 10000]")
        require(isinstance(knn.get("filter", {}), dict), "[knn] filter must be one query")
        tuning = knn.get("method_parameters", {})
        require_keys(tuning, [], ["ef_search"])
        require(tuning.get("ef_search", 1) > 0, "ef_search should be greater than 0")
        expands = knn.get("expand_nested_docs", False)
        return VectorQuery(field, knn["vector"], knn.get("filter", []), knn["k"], expands, expands)

    def _parse_script(self, scoring):
        require_keys(scoring, ["query", "script"])
        script = scoring["script"]
        require_keys(script, ["lang", "source", "params"])
        require((script["lang"], script["source"]) == ("knn", "knn_score"), "Unknown script name")
        params = script["params"]
        require_keys(params, ["field", "query_value", "space_type"])
        require(params["space_type"] == "cosinesimil", "this stand-in knows only cosines")
        require(scoring["query"] == {"exists": {"field": params["field"]}}, "this stand-in scores only what exists")
        return VectorQuery(params["field"], params["query_value"], [], _MOST, True, True)


class Elasticsearch(VectorServer):
    """With the queries of 8.13, and the `_source` of 9.2: it lacks vectors, which a partial update still keeps."""

    type = "dense_vector"
    size_key = "dims"
    shows_vectors = False

    def _check_mapping(self, spec, index):
        require_keys(spec, ["type", "dims"], ["index", "similarity"])
        require(1 <= spec["dims"] <= 4096, "The number of dimensions should be in the range [1, 4096]")
        require(spec.get("index", True), "to perform knn search on a field, its mapping must have [index] set to true")
        require(spec.get("similarity", "cosine") == "cosine", "this stand-in knows only cosines")

    def _parse(self, leaf, nested, index, size):
        require("knn" in leaf, "script_lang not supported [knn]")
        knn = leaf["knn"]
        require_keys(knn, ["field", "query_vector"], ["num_candidates", "filter"])
        require(1 <= knn.get("num_candidates", 1) <= _MOST, "[num_candidates] cannot exceed [10000]")
        require(nested.get("score_mode") == "max", "nested knn only supports score_mode=max")
        k = min(size, knn.get("num_candidates", size))  # the request's size is the default of k
        return VectorQuery(knn["field"], knn["query_vector"], knn.get("filter", []), k, False, True)


def _bytes(value):
    return json.dumps(value).encode()


def _index(request, name):
    """The index behind a name that may be an alias."""
    answer = request.forward(method="GET", path=f"/{name}/_alias", body=b"")
    return next(iter(answer.json())) if answer.status == 200 else name


def _objects(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _objects(inner)


def _scores(request, index, query):
    """For each document that passes the filter, the score of each of its vectors."""
    path, _, name = query.field.rpartition(".")
    body = {"query": {"bool": {"filter": query.filter}}, "size": _MOST, "_source": [query.field]}
    answer = request.forward(path=f"/{index}/_search", body=_bytes(body))
    require(answer.status == 200, f"the filter is not valid: {answer.body}")
    scores = {}
    for hit in answer.json()["hits"]["hits"]:
        if vectors := [holder[name] for holder in hit["_source"].get(path, ())]:
            scores[hit["_id"]] = {one: (1 + _cosine(json.loads(one), query.vector)) / 2 for one in vectors}
    return scores


def _cosine(one, other):
    return sum(a * b for a, b in zip(one, other, strict=True)) / math.hypot(*one) / math.hypot(*other)
