"""A target on a search server."""

import logging
import threading
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeVar, get_args

from indexfeed.clients.http.service import checking_first
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.forgetting import DropsAtOnce
from indexfeed.model.contracts.operations import Delete, Operation, as_batches
from indexfeed.model.contracts.outcomes import id_fault
from indexfeed.model.contracts.target import (
    ALTERED,
    Fault,
    Filterable,
    Holding,
    Rebuildable,
    Shareable,
    Target,
    WriteGuard,
)
from indexfeed.model.contracts.vectors import TakesVectors, Unembedded, Vectors
from indexfeed.model.digest import digest
from indexfeed.targets.engines.actions import ActionPlanner
from indexfeed.targets.engines.catalog import EngineCatalog
from indexfeed.targets.engines.codec import Codec, single
from indexfeed.targets.engines.field_mapper import FieldMapper
from indexfeed.targets.engines.ids import STRAY, EngineIds
from indexfeed.targets.engines.naming import LANGUAGE, Names
from indexfeed.targets.engines.server import Server, Values
from indexfeed.targets.engines.settings import EngineSettings
from indexfeed.targets.engines.vectors import VectorWriter
from indexfeed.targets.engines.view import EngineView
from indexfeed.targets.engines.writing import Writing
from indexfeed.targets.searching.conditions import All, Condition, Either, Exists, Ids, Terms, having
from indexfeed.targets.searching.searchable import SearchableIndex
from indexfeed.targets.searching.words import Language

S = TypeVar("S", bound=EngineSettings)

_IDS_AT_ONCE = 500
_AN_EARLIER_FEEDERS = "earlier"
_LAYOUT_WITH_PASSAGES = "whole words, passages and named fields"

log = logging.getLogger(__name__)


class EngineTarget(Target[S], Shareable, SearchableIndex, Filterable, Rebuildable, TakesVectors, DropsAtOnce):
    late_seconds = 600

    @abstractmethod
    def connect(self) -> Server:
        """It does no I/O."""

    def __init__(self, settings: S, context: Context, server: Server | None = None) -> None:
        super().__init__(settings, context)
        self.server = server or self.connect()
        self.writes_at_once = settings.in_flight
        self._names = Names(settings, self.server.reserved)
        self._own = own = self._names.own
        self._ids = EngineIds(settings, context)
        self.lists_all = bool(own.job and own.source)
        if settings.take_over and not self.lists_all:
            raise context.error("take_over", "needs indexfeed_job and indexfeed_source, which target.fields leaves out")
        self._shape = digest(settings.model_dump(include={"fields", "pipeline"}))[:8]
        self._filtering = digest([own.job, own.allow, own.deny])[:8]
        self._mapper = FieldMapper(self.server, self._names, context)
        self._codec = Codec(self.server, self._names, self._mapper, int(self._shape, 16))
        self._planner = ActionPlanner(self._codec, self._ids, own, context.job)
        self._writing = Writing(self.server, settings)
        mine = All(having({own.job: context.job}))
        self._vectors = VectorWriter(self.server, self._names, self._mapper, self._codec, self._writing, mine)
        self.layout = _LAYOUT_WITH_PASSAGES if self._names.wants_passages else "whole words"
        self._preparing = threading.Lock()
        self._is_prepared = False

    def prepare(self) -> None:
        with self._preparing:
            if not self._is_prepared:
                if not self.lists_all:
                    self._require_the_same_ids()
                self._require_the_same_places()
                self._mapper.prepare()
                self.server.identify()
                for note in self.inspect():
                    log.warning("%s", note)
                self._is_prepared = True

    def inspect(self) -> Sequence[str]:
        """A changed language is no reason to refuse a sync, whose deletes and permissions must not wait."""
        schema, wanted = self._mapper.schema(), self.settings.language
        if schema is None or schema.language is None:
            return []
        if schema.language != wanted:
            return [
                f'target.language is "{wanted}", but the index has "{schema.language}"; {self.server.language_remedy}'
            ]
        if not schema.has_whole_words and not self.server.updates_analysis:
            return [
                "the index holds only stems, so a long prefix can miss words; "
                "a rebuild fixes that (`indexfeed sync --rebuild`)"
            ]
        return []

    def markers(self) -> Mapping[str, str]:
        """One that was committed under other settings differs, so that every document is looked at again."""
        if not self._mapper.schema():
            return {}
        stored = self.server.markers().get(self.context.job, {})
        return {source: marker.removesuffix(self._form(source)) for source, marker in stored.items()}

    def write(self, source: str, operations: Sequence[Operation]) -> Sequence[Fault | None]:
        return self._write(source, operations, moment=0)

    def drop(self, source: str, ids: Sequence[str]) -> None:
        self.write(source, [Delete(id) for id in ids])
        self.server.refresh()

    def expect_others(self) -> None:
        self.server.expect_deletes()

    def write_fenced(self, source: str, operations: Sequence[Operation], fence: WriteGuard) -> Sequence[Fault | None]:
        with checking_first(fence):
            return self._write(source, operations, fence())

    def _write(self, source: str, operations: Sequence[Operation], moment: int) -> Sequence[Fault | None]:
        planned = [one for batch in as_batches(operations) for one in self._planner.plan(source, batch)]
        actions = [action for action, _ in planned if action]
        if moment:
            for action in actions:
                action.moment = moment
        results = iter(self._writing.send(actions))
        return [(next(results) if action else None) or outcome for action, outcome in planned]

    def commit(self, source: str, marker: str | None) -> None:
        self.server.commit(self.context.job, source, marker and marker + self._form(source))

    def holdings(self, source: str) -> Iterator[list[Holding]]:
        if not self._mapper.schema():
            return
        for batch in self.server.documents(self._of(source)):
            yield [self._holding(self._id(source, engine_id, held), held) for engine_id, held in batch]

    def look_up(self, source: str, ids: Collection[str]) -> list[Holding]:
        wanted = {self._ids.of(source, id): id for id in ids} if self._mapper.schema() else {}
        names = list(wanted)
        chunks = (
            All([Ids(names[at : at + _IDS_AT_ONCE]), self._of(source)]) for at in range(0, len(names), _IDS_AT_ONCE)
        )
        batches = (batch for chunk in chunks for batch in self.server.documents(chunk))
        return [self._holding(wanted[engine_id], held) for batch in batches for engine_id, held in batch]

    def count(self, source: str) -> int | None:
        if not self.lists_all:
            return None
        return self.server.count(self._of(source)) if self._mapper.schema() else 0

    def sources(self) -> Collection[str]:
        own = self._own
        if not (own.job and own.source and (schema := self._mapper.schema()) and own.source in schema.fields):
            return ()
        mine = Terms(own.job, [self.context.job])
        found = self.server.search(
            All(), All([mine], [Terms(own.source, self.context.sources)]), 0, 0, None, [own.source]
        )
        return [*self.markers(), *(str(name) for name, _ in found.facets[own.source])]

    @contextmanager
    def view(self, principals: Collection[str] | None, barred: Collection[str]) -> Iterator[EngineView | None]:
        if (schema := self._mapper.schema()) is None:
            yield None
            return
        sources = list(dict.fromkeys([*self.context.sources, *self.markers()]))
        language = schema.language or self.settings.language
        catalog = EngineCatalog(self._names, schema, self._ids, sources, language, self._other_languages())
        readable = self._readable(principals, barred)
        yield EngineView(self.server, self.settings, self._names, schema, self._codec, self._ids, catalog, readable)

    def count_unembedded(self, vectors: Vectors | None) -> int:
        return self._vectors.count(vectors)

    def unembedded(self, vectors: Vectors) -> Iterator[Sequence[Unembedded]]:
        return self._vectors.unembedded(vectors)

    def add_vectors(self, model: str, documents: Sequence[Unembedded], vectors: Sequence[Sequence[bytes]]) -> list[str]:
        return self._vectors.add(model, documents, vectors)

    def vector_keys(self) -> Iterator[Sequence[int]]:
        return self._vectors.keys()

    def filter(self, principals: Collection[str], barred: Collection[str] = ()) -> object:
        return self.server.filter(self._readable(principals, barred))

    def size(self, besides: Collection[str] = ()) -> int:
        return self.server.count(All(but=[Either(list(map(self._of, besides)))])) if self._mapper.schema() else 0

    def successor(self) -> Self:
        self.prepare()
        return type(self)(self.settings, self.context, self.server.successor())

    def give_way_to(self, successor: Target[Any]) -> None:
        assert isinstance(successor, EngineTarget)
        self.server.give_way_to(successor.server)
        self._mapper.prepare()

    def discard(self) -> None:
        self.server.discard()

    def close(self) -> None:
        self.server.close()

    def _other_languages(self) -> list[str]:
        if not self._names.holds_passages(self._mapper.schema()):
            return []
        found = self.server.search(All(), Exists(LANGUAGE), 0, 0, None, [LANGUAGE]).facets[LANGUAGE]
        return sorted(name for name, _ in found if name in get_args(Language))

    def _form(self, source: str) -> str:
        """The end of a marker, which tells under what settings it was committed."""
        return f"~{self._shape}~{self._filtering}~{self._ids.form(source)}"

    def _require_the_same_ids(self) -> None:
        """An id is then all that says whose a document is."""
        markers = self.server.markers().get(self.context.job, {}) if self._mapper.schema() else {}
        if pair := self._ids.sharing(dict.fromkeys([*markers, *self.context.sources])):
            raise self.context.error(
                "id", f'deleting what "{pair[0]}" left would delete the documents of "{pair[1]}"; keep the old name'
            )
        for source, marker in markers.items():
            if not marker.endswith(self._ids.form(source)):
                cause = f'has changed for "{source}", whose old documents could never be found'
                raise self.context.error("id", f"{cause}; change it back, or use a new index")

    def _require_the_same_places(self) -> None:
        """A document has its permissions and its owner in the old fields until it is sent again, if it ever is."""
        own, schema = self._own, self._mapper.schema()
        stored = self.server.all_markers().get(self.context.job, {}).values() if schema else ()
        others = [marker for marker in stored if "~" in marker and f"~{self._shape}~" not in marker]
        if not (schema and others and self.size()):
            return
        # A permission field that was left out may be added, since no document needed it.
        harmless = [digest([own.job, allow, deny])[:8] for allow in (own.allow, None) for deny in (own.deny, None)]
        has_moved = not all(any(f"~{one}~" in marker for one in harmless) for marker in others)
        if not has_moved and own.job and own.source and own.job in schema.fields:
            placed = [Exists(own.source)] if own.source in schema.fields else []
            has_moved = self.server.count(All([Terms(own.job, [self.context.job])], but=placed)) > 0
        if has_moved:
            raise self.context.error(
                "fields",
                "has moved indexfeed_allow, indexfeed_deny, indexfeed_job or indexfeed_source, so a deny or a delete "
                "could miss the documents that the index has; change it back, or use a new index",
            )

    def _of(self, source: str) -> Condition:
        mine = All(having({self._own.job: self.context.job, self._own.source: source}))
        if (marks := self.settings.take_over.get(source)) is None:
            return mine
        assert self._own.job
        schema = self._mapper.schema()
        fields = schema.fields if schema else {}
        if unknown := [name for name in marks if not (name in fields and fields[name].exact)]:
            raise self.context.error(f"take_over.{source}", f'the index has no field "{unknown[0]}" to match exactly')
        earlier = having({fields[name].exact: value for name, value in marks.items()})
        return Either([mine, All(earlier, but=[Exists(self._own.job)] if self._own.job in fields else [])])

    def _id(self, source: str, engine_id: str, held: Values) -> str:
        for id in (single(held.get(self._own.id or "")), self._ids.parse(source, engine_id)):
            if isinstance(id, str) and not id_fault(id) and self._ids.of(source, id) == engine_id:
                return id
        return STRAY + engine_id

    def _holding(self, id: str, held: Values) -> Holding:
        own = self._own
        if own.job and own.job not in held:
            return Holding(id, _AN_EARLIER_FEEDERS, self._codec.acl_hash(held))
        misplaced = id.startswith(STRAY) or (own.id and single(held.get(own.id)) != id)
        return Holding(id, ALTERED if misplaced else self._codec.content_hash(held), self._codec.acl_hash(held))

    def _readable(self, principals: Collection[str] | None, barred: Collection[str]) -> Condition:
        own, mine = self._own, having({self._own.job: self.context.job})
        if principals is None:
            return All(mine)
        self._require_the_same_places()
        names = sorted(principals)
        allowed = [Terms(own.allow, names)] if own.allow else [] if "public" in names else [Either()]
        return All([*mine, *allowed], but=[Terms(own.deny, [*names, *sorted(barred)])] if own.deny else [])
