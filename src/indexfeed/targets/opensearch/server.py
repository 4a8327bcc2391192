"""One index of OpenSearch or Elasticsearch, through the API that they share."""

import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote
from uuid import uuid4

from filelock import FileLock

from indexfeed.model.errors import JobError, TargetError
from indexfeed.model.secrecy import redact
from indexfeed.targets.engines.naming import ADDED_NAMES, Names
from indexfeed.targets.engines.server import (
    PASSAGES,
    VERSION,
    Action,
    PassageHit,
    Recipe,
    Schema,
    SearchResponse,
    Sent,
    Server,
    Sort,
    Values,
    vector_field,
)
from indexfeed.targets.opensearch import bulk, ingest, mapping, nested
from indexfeed.targets.opensearch.api import OpenSearchApi, OpenSearchError, require_all_shards
from indexfeed.targets.opensearch.principals import FIELDS
from indexfeed.targets.opensearch.queries import sorting, to_query
from indexfeed.targets.opensearch.scroll import Scroller
from indexfeed.targets.opensearch.settings import OpenSearchSettings
from indexfeed.targets.searching.conditions import All, Condition
from indexfeed.targets.searching.facets import FACET_CANDIDATES, FACET_VALUES

_FACET = {"size": FACET_VALUES, "shard_size": FACET_CANDIDATES}
_MARKER_LOCK_SECONDS = 5
_SUCCESSOR = "-indexfeed-"
_OWN_UUID = "indexfeed_uuid"
"""A key in `_meta`, for an engine that does not tell `index.uuid`."""
_NOT_IN_SERVERLESS = re.compile(r"Settings \[(.+?)\] are not available when running in serverless mode")
_NOT_INHERITED = (
    "index.uuid", "index.provided_name", "index.creation_date", "index.version.", "index.history.", "index.resize.",
    "index.routing.allocation.initial_recovery.", "index.verified_before_close", "index.blocks.", "index.remote_store.",
    "index.replication.type",
)  # fmt: skip


class Use(NamedTuple):
    is_elasticsearch: bool = False
    embeds: bool = False
    marker_lock: Path | None = None
    """A file by which this machine's processes take turns at the markers."""


class _Identity(NamedTuple):
    uuid: str | None = None
    history: str | None = None
    own: str | None = None


class _Index(NamedTuple):
    name: str
    aliases: dict[str, Any]
    mappings: dict[str, Any]
    settings: dict[str, Any]

    @property
    def meta(self) -> dict[str, Any]:
        return dict(self.mappings.get("_meta", {}))

    @property
    def identity(self) -> _Identity | None:
        """Changes when the index is recreated or restored. None until the index has a uuid of either kind."""
        if uuid := self.settings.get("index.uuid"):
            return _Identity(uuid, self.settings.get("index.history.uuid"))
        return _Identity(own=self.meta[_OWN_UUID]) if _OWN_UUID in self.meta else None

    @property
    def markers(self) -> dict[str, dict[str, str]]:
        stored = self.meta.get("indexfeed", {})
        return {job: dict(sources) for job, sources in stored.items()}


class OpenSearchServer(Server):
    """Markers are stored in the mapping's `_meta`. A snapshot restores it with the documents, and no search sees it."""

    language_remedy = "it keeps that until a rebuild has ended (`indexfeed sync --rebuild`)"

    def __init__(self, api: OpenSearchApi, settings: OpenSearchSettings, name: str, use: Use) -> None:
        self._api, self._settings, self._name, self._use = api, settings, name, use
        self.returns_vectors = not use.is_elasticsearch  # which leaves them out of _source since 9.2
        self._has_knn = False
        self._path = f"/{quote(name)}"
        self._words = settings.fields.get("indexfeed_words", "indexfeed_words") or None
        self._has_objects = any(name and "." in name for name in settings.fields.values())
        self._names = Names(settings, self.reserved)
        self._holds_users = name == settings.principals_index
        self._scroller = Scroller(api, self._path)
        self._committing = threading.Lock()
        self._identity: _Identity | None = None
        self._committed: dict[tuple[str, str], str | None] = {}
        """The markers that we committed. They override `_meta` for as long as the index keeps its identity.

        `_meta` is written whole, so another process can overwrite our markers.
        """

    def schema(self) -> Schema | None:
        if (index := self._index()) is None:
            return None
        self._identity = self._identity or index.identity
        self._has_knn = str(index.settings.get(nested.KNN)).lower() == "true"
        self._has_objects = self._has_objects or any(
            "properties" in one for name, one in index.mappings.get("properties", {}).items() if name != PASSAGES
        )
        schema = mapping.read_schema(index.mappings, index.settings, self._words, bool(self._settings.pipeline))
        if index.aliases.get(self._name, {}).keys() & {"filter", "search_routing"}:
            schema.unfit = "is an alias that shows only part of its index; name the index itself"
        schema.unfit = schema.unfit or self._permissions_fault(index)
        return schema

    def create(self) -> None:
        self._identity = None
        keywords = [name for _, name, recipe in self._names.own_recipes() if recipe == "keyword"]
        self._create(self._path, mapping.new_index(self._settings.language, () if self._holds_users else keywords))

    def identify(self) -> None:
        if self._identity is None:
            index = self._present()
            if index.identity is None:
                self._api.call("PUT", f"{self._path}/_mapping", {"_meta": index.meta | {_OWN_UUID: uuid4().hex}})
                index = self._present()
            self._identity = index.identity

    def add_fields(self, recipes: Mapping[str, Recipe], words: str | None) -> None:
        try:
            self._api.call("PUT", f"{self._path}/_mapping", {"properties": mapping.properties(recipes, words)})
        except OpenSearchError:
            if not ((schema := self.schema()) and schema.fields.keys() & recipes.keys()):
                raise

    def add_passage_fields(self, recipes: Mapping[str, Recipe]) -> None:
        self._add_nested(mapping.passage_properties(recipes))

    def add_vector_field(self, model: str, dimensions: int) -> None:
        try:
            self._add_nested({vector_field(model): self._vectors().mapping(dimensions)})
        except OpenSearchError as error:
            if "No handler for type" not in str(error):
                raise
            lack = "is not Elasticsearch" if self._use.is_elasticsearch else "lacks the k-NN plug-in"
            raise TargetError(f"the server {lack}, so it cannot take vectors") from None

    def passage_field(self, name: str) -> str:
        return f"{PASSAGES}.{name}"

    def moment(self, value: date) -> str:
        if isinstance(value, datetime) and (offset := value.utcoffset()) and offset.seconds % 60:
            value = value.astimezone(UTC)
        return value.isoformat()

    def encode(self, action: Action) -> bytes:
        return bulk.lines(action, self._settings.pipeline, self._has_objects)

    def send(self, actions: Sequence[Action], encoded: Sequence[bytes]) -> Sent:
        # A bulk request would recreate a deleted index with guessed mappings, under which a deny matches nobody.
        if not self._is_the_same_index():
            raise TargetError(bulk.WIPED)
        return bulk.send(self._api.http, self._path, encoded)

    def markers(self) -> dict[str, dict[str, str]]:
        return self._with_ours(index) if (index := self._index()) else {}

    def commit(self, job: str, source: str, marker: str | None) -> None:
        with self._committing:
            self.identify()
            if (index := self._present()).identity != self._identity:
                raise TargetError(bulk.WIPED)
            is_lazy = str(index.settings.get("index.translog.durability")).lower() == "async"
            for step in ("_flush", "_refresh") if is_lazy else ("_refresh",):
                require_all_shards(self._api.call("POST", f"{self._path}/{step}"))
            with self._turn_at_the_markers():
                index = self._index() or index
                markers = self._with_ours(index)
                markers[job] = {**markers.get(job, {}), source: marker or ""}
                markers[job] = {name: one for name, one in markers[job].items() if one}
                meta = index.meta | {"indexfeed": {name: own for name, own in markers.items() if own}}
                self._committed[job, source] = marker
                self._api.call("PUT", f"{self._path}/_mapping", {"_meta": meta})

    def refresh(self) -> None:
        require_all_shards(self._api.call("POST", f"{self._path}/_refresh"))

    def count(self, condition: Condition) -> int:
        self.refresh()
        return int(
            require_all_shards(self._api.call("POST", f"{self._path}/_count", {"query": to_query(condition, False)}))[
                "count"
            ]
        )

    def documents(self, condition: Condition) -> Iterator[list[tuple[str, Values]]]:
        self.refresh()
        yield from map(_hits, self._scroller.pages(to_query(condition, False)))

    def search(
        self, query: Condition, within: Condition, limit: int, offset: int, sort: Sort | None, facets: Sequence[str]
    ) -> SearchResponse:
        body = {
            "query": {"bool": {"must": to_query(query), "filter": to_query(within, False)}},
            "from": offset,
            "size": limit,
            "_source": {"excludes": list(ADDED_NAMES)},
            "track_total_hits": True,
            "sort": [sorting(sort)] if sort else ["_score"],
            "aggs": {str(at): {"terms": {"field": field, **_FACET}} for at, field in enumerate(facets)},
        }
        answer = self._search(body)
        buckets = {field: answer["aggregations"][str(at)]["buckets"] for at, field in enumerate(facets)}
        counts = {field: [(one["key"], one["doc_count"]) for one in found] for field, found in buckets.items()}
        return SearchResponse(answer["hits"]["total"]["value"], _hits(answer), counts)

    def ranked(self, query: Condition, within: Condition, limit: int) -> dict[str, float]:
        both = {"bool": {"must": to_query(query), "filter": to_query(within, False)}}
        answer = self._search({"query": both, "size": limit, "_source": False, "track_total_hits": False})
        return {hit["_id"]: hit["_score"] for hit in answer["hits"]["hits"]}

    def passages(self, query: Condition, within: Condition, limit: int) -> list[PassageHit]:
        return nested.best_passages(self._search, to_query(query), to_query(within, False), limit)

    def nearest(
        self, model: str, vector: Sequence[int], among: Condition, within: Condition, limit: int
    ) -> list[PassageHit]:
        documents = to_query(within, False)
        query = self._vectors().query(self.passage_field(vector_field(model)), vector, documents, limit)
        if among != All():
            query = {"bool": {"must": query, "filter": to_query(among, False)}}
        return nested.best_passages(self._search, query, documents, limit)

    def filter(self, condition: Condition) -> object:
        return to_query(condition, scored=False)

    def successor(self) -> "OpenSearchServer":
        old, stem = self._present(), self._name + _SUCCESSOR
        for name, found in self._api.call("GET", f"/{quote(stem)}*/_alias").items():
            if name != old.name and name.removeprefix(stem).isdecimal() and not found["aliases"]:
                self._api.call("DELETE", f"/{quote(name)}", absent=[404])
        meta = {key: value for key, value in old.meta.items() if key not in ("indexfeed", _OWN_UUID)}
        settings = {key: value for key, value in old.settings.items() if not key.startswith(_NOT_INHERITED)}
        settings = mapping.in_language(settings, self._settings.language)
        name = f"{stem}{time.time_ns() // 10**6}"
        # Without its vector fields, whose kind depends on index.knn. `prepare` adds the passages again.
        properties = {key: spec for key, spec in old.mappings.get("properties", {}).items() if key != PASSAGES}
        is_strict = str(old.mappings.get("dynamic")).startswith("strict")
        mappings = old.mappings | {"_meta": meta} | ({} if is_strict else {"properties": properties})
        self._create(f"/{quote(name)}", {"settings": settings, "mappings": mappings})
        return OpenSearchServer(self._api, self._settings, name, self._use)

    def give_way_to(self, successor: Server) -> None:
        assert isinstance(successor, OpenSearchServer)
        old = self._present()
        aliases: dict[str, Any] = {self._name: {}, **old.aliases}
        added = [{"add": {"index": successor._name, "alias": name, **more}} for name, more in aliases.items()]
        self._identity, self._committed = None, {}
        refusal = TargetError("the engine did not move the alias to the new index")
        try:
            self._api.call("POST", "/_aliases", {"actions": [*added, {"remove_index": {"index": old.name}}]})
        except OpenSearchError as error:  # a retried request fails if its first attempt succeeded
            refusal = error
        if self._present().name != successor._name:
            raise refusal

    def discard(self) -> None:
        if (index := self._index()) and not index.aliases:
            self._api.call("DELETE", self._path, absent=[404])

    def close(self) -> None:
        self._api.http.close()

    def _search(self, body: dict[str, Any]) -> Any:
        try:
            return require_all_shards(self._api.call("POST", f"{self._path}/_search", body))
        except OpenSearchError as error:
            if "Result window is too large" in str(error):
                raise JobError(f"offset plus limit exceeds the index's max_result_window; {error}") from None
            raise

    def _vectors(self) -> nested.VectorDialect:
        if self._use.is_elasticsearch:
            return nested.Elasticsearch()
        return nested.OpenSearchApproximate() if self._has_knn else nested.OpenSearchExact()

    def _add_nested(self, properties: dict[str, Any]) -> None:
        field = {"type": "nested", "properties": properties}
        self._api.call("PUT", f"{self._path}/_mapping", {"properties": {PASSAGES: field}})

    def _is_the_same_index(self) -> bool:
        self.identify()
        if not (self._identity and self._identity.uuid):
            return self._present().identity == self._identity
        found = self._api.call("GET", f"{self._path}/_settings/index.uuid?flat_settings=true", absent=[404]) or {}
        return {one.get("settings", {}).get("index.uuid") for one in found.values()} == {self._identity.uuid}

    def _permissions_fault(self, index: _Index) -> str | None:
        pipelines = mapping.pipelines_of(index.settings, self._settings.pipeline)
        if self._holds_users:  # a terms lookup reads _source
            return ingest.fault_of(self._api, pipelines, FIELDS)
        fields = [name for name in (self._names.own.allow, self._names.own.deny) if name]
        for name in fields:
            if mapping.unindexed(index.mappings, name):
                return f'"{name}" is inside an object that is nested or not enabled, so no permission there would match'
        return ingest.fault_of(self._api, pipelines, fields)

    def _index(self) -> _Index | None:
        found = self._api.call("GET", f"{self._path}?flat_settings=true&ignore_unavailable=true")
        if len(found) > 1:
            raise TargetError(f'"{self._name}" stands for {len(found)} indexes; name one index, or an alias of one')
        try:
            return next((_Index(name, *map(one.__getitem__, _Index._fields[1:])) for name, one in found.items()), None)
        except (KeyError, AttributeError):
            raise TargetError(
                "the server does not answer as OpenSearch or Elasticsearch do; check target.url. "
                f"It said: {redact(str(found)):.300}"
            ) from None

    def _present(self) -> _Index:
        if (index := self._index()) is None:
            raise TargetError(bulk.WIPED)
        return index

    def _create(self, path: str, body: dict[str, Any]) -> None:
        """With `index.knn`, if that is of use. It can only be set now."""
        if self._use.embeds and not self._use.is_elasticsearch:
            body = body | {"settings": body["settings"] | {nested.KNN: True}}
        self._create_as_allowed(path, body)

    def _create_as_allowed(self, path: str, body: dict[str, Any]) -> None:
        """Elasticsearch Serverless manages replicas and the like itself, and names the settings that it refuses."""
        try:
            self._api.call("PUT", path, body)
        except OpenSearchError as error:
            refused = _NOT_IN_SERVERLESS.search(str(error))
            names = re.split(r",\s*", refused[1]) if refused else []
            if f"unknown setting [{nested.KNN}]" in str(error):
                names.append(nested.KNN)
            allowed = {name: value for name, value in body["settings"].items() if name not in names}
            if allowed != body["settings"]:
                self._create_as_allowed(path, body | {"settings": allowed})
            elif error.kind != "resource_already_exists_exception":
                raise

    @contextmanager
    def _turn_at_the_markers(self) -> Iterator[None]:
        """Without the lock, a marker can be lost. That only costs the next run a comparison with the index."""
        with ExitStack() as stack:
            if (path := self._use.marker_lock) and path.parent.is_dir():
                with suppress(OSError):
                    stack.enter_context(FileLock(path).acquire(timeout=_MARKER_LOCK_SECONDS, poll_interval=0.005))
            yield

    def _with_ours(self, index: _Index) -> dict[str, dict[str, str]]:
        markers = index.markers
        if self._identity and index.identity == self._identity:
            for (job, source), marker in list(self._committed.items()):
                if marker and _number(markers.get(job, {}).get(source, "")) > _number(marker):
                    continue  # the source's next writer has committed since
                others = {name: theirs for name, theirs in markers.get(job, {}).items() if name != source}
                markers[job] = others | ({source: marker} if marker else {})
        return {job: sources for job, sources in markers.items() if sources}


def _number(marker: str) -> int:
    number = marker.partition("-")[0]
    return int(number) if number.isdecimal() else 0


def _hits(answer: Any) -> list[tuple[str, Values]]:
    found = []
    for hit in answer["hits"]["hits"]:
        values = dict(bulk.flat(hit.get("_source", {})))
        if "_seq_no" in hit:
            values[VERSION] = hit["_seq_no"], hit["_primary_term"]
        found.append((hit["_id"], values))
    return found
