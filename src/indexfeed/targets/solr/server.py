"""One core, collection or alias of Solr."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from functools import cache, cached_property
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

import msgspec

from indexfeed.model.errors import JobError, TargetError
from indexfeed.targets.engines.codec import listed, single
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
from indexfeed.targets.searching.conditions import All, Condition, having
from indexfeed.targets.searching.facets import FACET_CANDIDATES, FACET_VALUES
from indexfeed.targets.solr import children, handlers
from indexfeed.targets.solr import recipes as making
from indexfeed.targets.solr.admin import Admin, Cores, admin_of
from indexfeed.targets.solr.api import WIPED, SolrApi, SolrError
from indexfeed.targets.solr.layout import SolrSchema
from indexfeed.targets.solr.markers import Marker, MarkerStore, MarkerValidator
from indexfeed.targets.solr.queries import QueryWriter, instant, sorting
from indexfeed.targets.solr.settings import SolrSettings
from indexfeed.targets.solr.updates import Update, command

_PAGE = 500
_FACET = {"type": "terms", "limit": FACET_VALUES, "overrequest": FACET_CANDIDATES, "refine": True}
_ATTEMPTS = 3
_CANDIDATES = 3


class SolrServer(Server):
    reserved = ("id", "score", "set", "_version_", "_root_", "_nest_path_", "_text_")
    """A field called `set` would turn an application's own atomic updates in JSON into child documents."""
    updates_analysis = True
    language_remedy = "Solr cannot change that, even in a rebuild, so change it back or name a new index"

    def __init__(self, api: SolrApi, settings: SolrSettings, name: str) -> None:
        self._api, self._settings, self._name = api, settings, name
        self._known: SolrSchema | None = None
        self._marker_store, self._marker_validator = MarkerStore(api, settings.index), MarkerValidator(self._newest)
        self._withheld: dict[tuple[str, str], Marker | None] | None = None if name == settings.index else {}
        """A successor's markers.

        It shares the configset with the old index, so they are stored only when it takes over.
        """
        self._has_deleted = self._has_recalled = False
        self._committing = threading.Lock()

    def schema(self) -> Schema | None:
        if not self._known:
            self._check_routing()
        layout = self._read()
        if layout is None:
            return None
        schema = layout.schema()
        schema.unfit = schema.unfit or handlers.search_fault(layout.config) or self._update_fault(layout)
        return schema

    def create(self) -> None:
        if self._admin.create(self._settings.configset):
            self._marker_store.write(
                self._name, {(one.job, one.source): None for one in self._marker_store.read(self._name)}
            )
            self._api.post(f"/{self._name}/config", {"set-user-property": {"update.autoCreateFields": "false"}})
        if (layout := self._read()) and layout.is_mutable:
            self.add_fields({}, None)

    def add_fields(self, recipes: Mapping[str, Recipe], words: str | None) -> None:
        def commands(layout: SolrSchema) -> dict[str, Any]:
            lacking = {name: recipe for name, recipe in recipes.items() if name not in layout.specs}
            return making.commands(lacking, words, self._settings.language, layout.classes, layout.specs)

        self._change_schema(commands)

    def add_passage_fields(self, recipes: Mapping[str, Recipe]) -> None:
        language = self._settings.language
        self._change_schema(
            lambda now: {} if now.has_passages else making.passage_commands(recipes, language, now.classes)
        )

    def add_vector_field(self, model: str, dimensions: int) -> None:
        name = self.passage_field(vector_field(model))
        self._change_schema(lambda now: {} if name in now.specs else making.vector_commands(model, dimensions))

    def passage_field(self, name: str) -> str:
        return making.PASSAGE_PREFIX + name

    def keep_whole_words(self) -> None:
        """It only adds terms, so documents that were indexed before are found as before."""
        types = self._api.get(f"/{self._name}/schema")["schema"]["fieldTypes"]
        if self._layout().is_mutable and not making.has_whole_words(types):
            self._api.post(f"/{self._name}/schema", {"replace-field-type": making.with_whole_words(types)})

    def moment(self, value: date) -> str:
        if not isinstance(value, datetime):
            return instant(datetime(value.year, value.month, value.day))
        try:
            return instant(value.astimezone(UTC) if value.tzinfo else value)
        except OverflowError:
            return instant(datetime.min if value.year == 1 else datetime.max)

    def keeps(self, name: str, sent: list[Any], held: list[Any]) -> bool:
        return sent == held or self._layout().keeps(name, sent, held)

    def encode(self, action: Action) -> bytes:
        return command(action, self._layout())

    def send(self, actions: Sequence[Action], encoded: Sequence[bytes]) -> Sent:
        self._check_fields()
        if any(action.version for action in actions) and self._fields(["set"]):
            raise TargetError('the schema has a field "set" or "*", so Solr would take vectors for a new document')
        self._has_deleted = self._has_deleted or any(action.verb == "delete" for action in actions)
        update = Update(self._api, self._name, self._settings.pipeline)
        return Sent(update.send(actions, encoded), update.repeated)

    def expect_deletes(self) -> None:
        self._has_deleted = True

    def markers(self) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = {}
        if not (stored := self._stored_markers()):
            return found
        own = self._layout().own
        is_shared = not (own.job and own.source)  # then another job's deletes can remove the newest document
        for marker in stored:
            if text := self._marker_validator.text(marker, self._has_deleted or is_shared):
                found.setdefault(marker.job, {})[marker.source] = text
        return found

    def all_markers(self) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = {}
        for marker in self._stored_markers():
            found.setdefault(marker.job, {})[marker.source] = marker.text
        return found

    def commit(self, job: str, source: str, marker: str | None) -> None:
        with self._committing:
            self._check_fields()
            if self._withheld is None and not self._has_recalled:
                with _if_permitted():
                    self._admin.recall_aliases()
                self._has_recalled = True
            self._api.post(f"/{self._name}/update", {"commit": {}}, **{"update.chain": self._settings.pipeline})
            stored = Marker(job, source, marker, self._newest(job, source)) if marker else None
            if stored:
                self._marker_validator.trust(stored)
            if self._withheld is None:
                self._marker_store.write(self._name, {(job, source): stored})
            else:
                self._withheld[job, source] = stored

    def refresh(self) -> None:
        self._api.post(f"/{self._name}/update", {"commit": {"softCommit": True}})

    def count(self, condition: Condition) -> int:
        return int(self._select(condition, rows=0)["response"]["numFound"])

    def documents(self, condition: Condition) -> Iterator[list[tuple[str, Values]]]:
        layout, mark = self._layout(), "*"
        self.refresh()  # what a run sent before it crashed may not be visible yet
        fields = "*,[child limit=-1 fl=*]" if layout.has_passages else "*"
        while True:
            page = self._select(condition, rows=_PAGE, fl=fields, sort=f"{layout.key} asc", cursorMark=mark)
            hits = self._hits(page)
            for (_, values), held in zip(hits, page["response"]["docs"], strict=True):
                values[VERSION] = held.get("_version_")
                if PASSAGES in held:
                    values[PASSAGES] = list(map(children.as_passage, listed(held[PASSAGES])))
            if hits:
                yield hits
            if len(hits) == page["response"]["numFound"] and mark == "*":
                return
            if page["nextCursorMark"] == mark:
                return
            mark = page["nextCursorMark"]

    def search(
        self, query: Condition, within: Condition, limit: int, offset: int, sort: Sort | None, facets: Sequence[str]
    ) -> SearchResponse:
        layout = self._layout()
        params: dict[str, object] = {"rows": limit, "start": offset, "fl": "*", "sort": "score desc"}
        params |= sorting(sort, layout) if sort else {}
        if asked := {f"f{at}": _FACET | {"field": name} for at, name in enumerate(facets)}:
            params["json.facet"] = msgspec.json.encode(asked).decode()
        answer = self._find(query, within, params)
        counts = {name: self._counts(name, answer, key) for name, key in zip(facets, asked, strict=True)}
        return SearchResponse(answer["response"]["numFound"], self._hits(answer), counts)

    def ranked(self, query: Condition, within: Condition, limit: int) -> dict[str, float]:
        key = self._layout().key
        answer = self._find(query, within, {"rows": limit, "fl": f"{key},score", "sort": "score desc"})
        return {str(held[key]): held["score"] for held in answer["response"]["docs"]}

    def passages(self, query: Condition, within: Condition, limit: int) -> list[PassageHit]:
        return self._children(self._to_query(query, is_loose=True), All(), within, limit)

    def nearest(
        self, model: str, vector: Sequence[int], among: Condition, within: Condition, limit: int
    ) -> list[PassageHit]:
        # Its graph search looks at only as many as it is to return.
        query = f"{{!knn f={self.passage_field(vector_field(model))} topK={_CANDIDATES * limit}}}{list(vector)}"
        return self._children(query, among, within, limit)

    def filter(self, condition: Condition) -> object:
        return QueryWriter().to_query(condition)

    def successor(self) -> "SolrServer":
        language = self._layout().language
        if language not in (None, self._settings.language):  # the old index would search with the new stemmer
            raise JobError(f'target.language: the index has "{language}"; {self.language_remedy}')
        return SolrServer(self._api, self._settings, self._admin.successor())

    def give_way_to(self, successor: Server) -> None:
        assert isinstance(successor, SolrServer)
        assert successor._withheld is not None
        # Store the markers first. The old documents are older than they are, so a crash here leads to a comparison.
        self._marker_store.write(successor._name, successor._withheld)
        self._admin.swap_in(successor._name)
        self._known, self._marker_validator = None, MarkerValidator(self._newest)

    def discard(self) -> None:
        if self._withheld is not None:
            self._admin.discard(self._name)

    def close(self) -> None:
        self._api.http.close()

    @cached_property
    def _admin(self) -> Admin:
        return admin_of(self._api, self._settings.index)

    def _change_schema(self, commands_for: Callable[[SolrSchema], dict[str, Any]]) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            layout = self._layout()
            if not (commands := commands_for(layout)):
                return
            try:
                self._api.post(f"/{self._name}/schema", commands)
            except SolrError as refusal:
                if "already exists" not in refusal.reason or attempt == _ATTEMPTS:
                    raise
                if self._read() == layout:  # another core that shares the schema added them
                    self._admin.reload(self._name)
            self._read()

    def _stored_markers(self) -> list[Marker]:
        if self._withheld is not None:
            return [marker for marker in self._withheld.values() if marker]
        try:
            return self._marker_store.read(self._name)
        except SolrError as refusal:
            if refusal.status == 404:
                return []
            raise

    def _check_routing(self) -> None:
        """Raises if a write could reach the wrong shard. A single core needs no admin permission for this check."""
        nodes = len(self._settings.url)
        try:
            self._admin.check(nodes)
        except SolrError as refusal:
            if refusal.status != 403:
                raise
            if self._fields() is None:
                return
            if "zkConnected" in self._api.select(self._name, {"rows": 0})["responseHeader"]:  # only SolrCloud says so
                raise JobError(
                    "target.index: the account may not read how the collection routes documents, so a "
                    "change of permissions could go to the wrong shard; give the account collection-admin-read. "
                    f"{refusal}"
                ) from None
            Cores(self._api, self._name).check(nodes)

    def _update_fault(self, layout: SolrSchema) -> str | None:
        names = filter(None, (layout.own.allow, layout.own.deny))
        types = {name: layout.specs.get(name, {}).get("type", making.STRING_TYPE) for name in names}
        return handlers.update_fault(layout.config, self._settings.pipeline, types, cache(self._solrconfig))

    def _solrconfig(self) -> Element | None:
        reply = self._api.request("GET", f"/{self._name}/admin/file", {"file": "solrconfig.xml", "wt": None})
        try:
            return fromstring(reply.data) if reply.status == 200 else None
        except ParseError:
            return None

    def _check_fields(self) -> None:
        """Raises if the index was recreated.

        Solr would then guess types for our fields, under which a deny could miss.
        """
        layout = self._layout()
        names = [name for name in (layout.own.allow, layout.own.deny, layout.own.job) if name and name in layout.specs]
        found = self._fields([*names, layout.key]) or {}
        if any(found.get(name, {}).get("type") != layout.specs[name]["type"] for name in (*names, layout.key)):
            raise TargetError(WIPED)

    def _fields(self, names: Sequence[str] = ()) -> dict[str, dict[str, Any]] | None:
        """The named fields, declared or dynamic. Without names, all declared fields. None if there is no index."""
        params = {"fl": ",".join(names), "includeDynamic": "true"} if names else {}
        try:
            answer = self._api.get(f"/{self._name}/schema/fields", showDefaults="true", **params)
        except SolrError as refusal:
            if refusal.status == 404:
                return None
            raise
        return {spec["name"]: spec for spec in answer["fields"]}

    def _read(self) -> SolrSchema | None:
        if (specs := self._fields()) is None:
            return None
        if named := [name for name in self._settings.fields.values() if name and name not in specs]:
            specs |= self._fields(named) or {}
        whole = self._api.get(f"/{self._name}/schema")["schema"]
        if "uniqueKey" not in whole:
            raise JobError("target.index: its schema has no uniqueKey, so no document could be replaced or deleted")
        copies = [(one["source"], one["dest"]) for one in whole.get("copyFields", ())]
        if dynamic := [dest for source, dest in copies if source in specs and dest not in specs and "*" not in dest]:
            specs |= self._fields(dynamic) or {}
        classes = {one["name"]: one["class"] for one in whole["fieldTypes"]}
        config = self._api.get(f"/{self._name}/config")["config"]
        language = making.language_of(whole["fieldTypes"])
        self._known = SolrSchema(
            self._settings,
            whole["uniqueKey"],
            specs,
            classes,
            copies,
            config,
            language,
            making.has_whole_words(whole["fieldTypes"]),
        )
        return self._known

    def _layout(self) -> SolrSchema:
        if layout := self._known or self._read():
            return layout
        raise TargetError(WIPED)

    def _to_query(self, condition: Condition, is_loose: bool = False) -> str:
        to_query = (writer := QueryWriter(self._layout(), is_loose)).to_query(condition)
        if writer.lacked and (layout := self._read()):  # another process may have added the field
            return QueryWriter(layout, is_loose).to_query(condition)
        return to_query

    def _select(self, within: Condition, **params: object) -> Any:
        filter = self._to_query(within)
        if self._layout().has_passages:
            filter = f"+{filter} {children.NO_PASSAGES}"
        return self._api.select(self._name, {"fq": filter, **params})

    def _find(self, query: Condition, within: Condition, params: dict[str, object]) -> Any:
        # A phrase's unfinished word is expanded to a clause for each term, and Solr limits those.
        for to_query in dict.fromkeys(self._to_query(query, is_loose) for is_loose in (False, True)):
            try:
                return self._select(within, q=to_query, **params)
            except SolrError as error:
                refusal = error
        if "clauses" in refusal.reason.lower() or "maxClauseCount" in refusal.reason:
            raise JobError("the query has too many words for Solr's maxBooleanClauses")
        raise refusal

    def _children(self, query: str, among: Condition, within: Condition, limit: int) -> list[PassageHit]:
        key = self._layout().key
        parents = f"+{self._to_query(within)} {children.NO_PASSAGES}"
        params = children.search_params(query, self._to_query(among), parents, key, limit)
        return children.hits(self._api.select(self._name, params), key)

    def _newest(self, job: str, source: str) -> int:
        own = self._layout().own
        theirs = All(having({own.job: job, own.source: source}))
        found = self._select(theirs, rows=1, fl="_version_", sort="_version_ desc")["response"]["docs"]
        return int(found[0]["_version_"]) if found else 0

    def _hits(self, answer: Any) -> list[tuple[str, Values]]:
        layout, hits = self._layout(), []
        for held in answer["response"]["docs"]:
            id = held[layout.key] if layout.key == layout.own.id else held.pop(layout.key)
            hits.append((str(id), {name: single(value) for name, value in held.items() if layout.shows(name)}))
        return hits

    def _counts(self, name: str, answer: Any, key: str) -> list[tuple[Any, int]]:
        buckets = answer.get("facets", {}).get(key, {}).get("buckets", ())
        if "Date" not in self._layout().class_of(name):
            return [(one["val"], one["count"]) for one in buckets]
        counts = []
        for one in buckets:
            with suppress(ValueError):  # Solr also has years before 1 and after 9999
                counts.append((round(datetime.fromisoformat(one["val"]).timestamp() * 1000), one["count"]))
        return counts


@contextmanager
def _if_permitted() -> Iterator[None]:
    """Ignores a 403. The account may be allowed to write to its index, and nothing else."""
    try:
        yield
    except SolrError as refusal:
        if refusal.status != 403:
            raise
