"""The `graph` target. Graph has stored an item when it answers, so a commit only moves the marker."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from functools import partial

import msgspec

from indexfeed.clients.scratch import scratch_database
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.operations import Delete, Operation, Upsert
from indexfeed.model.contracts.target import (
    Fault,
    Holding,
    Listable,
    Rejected,
    RunHooks,
    Target,
    Unconfirmed,
    in_rounds,
)
from indexfeed.model.contracts.translation import People, Translates, Translator
from indexfeed.model.counting import counted
from indexfeed.model.digest import digest
from indexfeed.model.errors import TargetError
from indexfeed.model.report import TargetReport
from indexfeed.targets.graph.acls import EntraTranslator, native_of
from indexfeed.targets.graph.api import GraphApi
from indexfeed.targets.graph.entra import Entra
from indexfeed.targets.graph.group_store import GroupStore
from indexfeed.targets.graph.groups import ExternalGroups
from indexfeed.targets.graph.id_list import IdList, NotListed, page_id
from indexfeed.targets.graph.item_calls import ItemCalls
from indexfeed.targets.graph.items import Items
from indexfeed.targets.graph.metadata import ConnectionMetadata
from indexfeed.targets.graph.schema import Registration, declarations
from indexfeed.targets.graph.settings import OWN_PROPERTIES, GraphSettings
from indexfeed.targets.microsoft.fields import properties

_SOURCES = "sources"
_OF_SOURCES = ""
"""The name of the IdList that lists the sources. No source can have this name."""
_READ_AT_ONCE = 100


class GraphTarget(Target[GraphSettings], Listable, Translates, RunHooks):
    """A Microsoft Graph connection: SharePoint Online, Microsoft Search and Copilot."""

    settings_model = GraphSettings
    late_seconds = 300
    writes_at_once = 1
    lists_directly = False

    def __init__(self, settings: GraphSettings, context: Context) -> None:
        super().__init__(settings, context)
        fields = properties(settings.fields, OWN_PROPERTIES)
        schema = declarations(settings, fields)
        self._api = GraphApi(settings, context)
        self._registration = Registration(self._api, settings, context, schema)
        self._items = Items(settings, fields)
        self._calls = ItemCalls(self._api, self._items, context.job, settings.tenant)
        self._metadata = ConnectionMetadata(self._api, context.job)
        self._entra = Entra(self._api, settings, context.store)
        self._group_store = GroupStore(context.store, self._metadata)
        self._groups: ExternalGroups | None = None
        self._mutex = threading.Lock()
        self._id_lists: dict[str, IdList] = {}
        self._markers: dict[str, str] | None = None
        self._is_registered = False
        self._not_registered: TargetError | None = None
        self.layout = digest([self._items.shaper.digest, schema, settings.max_item_size])

    def prepare(self) -> None:
        self._markers = None  # the caller now has the source's lock
        if self._not_registered:  # otherwise every source would wait again
            raise self._not_registered
        if not self._is_registered:
            try:
                self._registration.complete()
            except TargetError as error:
                self._not_registered = error
                raise
            self._is_registered = True
        if self._groups:
            self._groups.settle()

    def inspect(self) -> list[str]:
        self._entra.inspect()
        if not (state := self._registration.state()):
            return ["the first sync creates the connection, and waits 5 to 15 minutes for its schema"]
        notes = [f"the connection is {state}"]
        if self._registration.update():
            notes.append("the next sync registers its schema")
        return notes

    def markers(self) -> Mapping[str, str]:
        """Read once for each source's run, because Graph does not promise that a read sees the latest write."""
        with self._mutex:
            if self._markers is None:
                names = list(dict.fromkeys([*self.context.sources, *self.sources()]))
                found = self._metadata.read([f"marker:{name}" for name in names])
                self._markers = {key.removeprefix("marker:"): marker for key, marker in found.items()}
            return dict(self._markers)

    def write(self, source: str, operations: Sequence[Operation]) -> Sequence[Fault | None]:
        return in_rounds(operations, partial(self._write, source))

    def commit(self, source: str, marker: str | None) -> None:
        markers = dict(self.markers())
        self._entra.save()
        if marker is None:
            self._metadata.remove(f"marker:{source}")
            markers.pop(source, None)
        else:
            if source not in markers or source not in self.sources() or not self.context.store.get(_SOURCES):
                self._register_source(source)
            if not self._metadata.write(f"marker:{source}", marker) and source in markers:
                self._metadata.remove(f"marker:{source}")
                raise TargetError("the connection was replaced during this run; the next sync fills it again")
            markers[source] = marker
        self._markers = markers

    def holdings(self, source: str) -> Iterator[Sequence[Holding]]:
        with closing(scratch_database("listed (id TEXT PRIMARY KEY)")) as listed:
            for page in self._id_list(source).pages():
                listed.executemany("REPLACE INTO listed VALUES (?)", [(id,) for id in page])
            rows = listed.execute("SELECT id FROM listed")
            while batch := rows.fetchmany(_READ_AT_ONCE):
                yield self.look_up(source, [id for (id,) in batch])

    def look_up(self, source: str, ids: Collection[str]) -> list[Holding]:
        return self._calls.look_up(source, ids)

    def sources(self) -> Collection[str]:
        if stored := self.context.store.get(_SOURCES):
            return msgspec.json.decode(stored, type=list[str])
        return sorted({name for page in self._id_list(_OF_SOURCES).pages() for name in page})

    def translator(self, people: People) -> Translator:
        return EntraTranslator(people, self._entra, self.settings, self.context.job, self._group_store.state())

    def follow(self, people: People, afresh: bool) -> None:
        self._groups = self._groups or ExternalGroups(
            self._api, self._group_store, self._entra, people, self.context.job
        )
        self._entra.tolerates_errors = True
        if afresh:
            self._entra.ignore_cache()
        self._groups.follow(afresh)

    def begin(self, stop: threading.Event) -> None:
        self._api.transport.stop = stop

    def finish(self, patience: float, report: TargetReport, meanwhile: Callable[[], None]) -> None:
        self._entra.save()
        report.notes += self._items.notes()
        if self._is_registered:
            for id in self._registration.abandoned(page_id(self.context.job, _OF_SOURCES, 0)):
                report.fall_short(
                    f"the connection {id} still shows this job's documents, with permissions that nothing updates; "
                    "delete it"
                )
        if self._groups and (failures := list(self._groups.failures.values())):
            report.fall_short(
                f"{counted(len(failures), 'external group is', 'external groups are')} not up to date yet. "
                f"For example, {failures[0].reason}"
            )
        if self._entra.lookup_error:
            raise TargetError(
                f"{self._entra.lookup_error}. Accounts that were not already cached are treated as missing"
            )

    def close(self) -> None:
        self._api.transport.close()

    def _write(self, source: str, operations: Sequence[Operation]) -> list[Fault | None]:
        faults = self._provide_groups(operations)
        new = [one.id for one in operations if isinstance(one, Upsert) and not one.known and one.id not in faults]
        try:
            if new:
                with self._mutex:
                    self._id_list(source).add(new)
        except NotListed as error:
            faults |= dict.fromkeys(new, Rejected(str(error)))
        results = self._calls.write(source, [one for one in operations if one.id not in faults]) | faults
        return [results[one.id] for one in operations]

    def _register_source(self, source: str) -> None:
        # Another process may be registering its own source.
        with self._groups.locked() if self._groups else nullcontext():
            known = self.sources()
            IdList(self._api, self.context, self.settings.tenant, _OF_SOURCES).add([source])
            self.context.store.put({_SOURCES: msgspec.json.encode(sorted({*known, source})).decode()})

    def _provide_groups(self, operations: Sequence[Operation]) -> dict[str, Fault]:
        """Create and fill the groups that the operations name.

        Returns a fault for each one that names a leaking group.
        """
        named = [(one, native_of(one.acl).groups) for one in operations if not isinstance(one, Delete)]
        if not (terms := {id: term for _, groups in named for id, term in groups.items()}):
            return {}
        assert self._groups, "follow comes before the first write"
        self._groups.provide(terms)
        leaks = {id: one.reason for id, one in self._groups.failures.copy().items() if one.leaks}
        # A Rejected ACL change would leave the old permissions in place. An Unconfirmed one gets the document hidden.
        return {
            one.id: (Rejected if isinstance(one, Upsert) else Unconfirmed)(leaks[id])
            for one, groups in named
            for id in groups.keys() & leaks.keys()
        }

    def _id_list(self, name: str) -> IdList:
        return self._id_lists.setdefault(name, IdList(self._api, self.context, self.settings.tenant, name))
