"""Any source, with ids and versions made from its key and hash attributes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from indexfeed.model.access.acl_rule import AclRule
from indexfeed.model.content.keys import key_text
from indexfeed.model.contracts import outcomes
from indexfeed.model.contracts.live import LooksUp
from indexfeed.model.contracts.outcomes import (
    Entry,
    Failed,
    Fetched,
    FetchOutcome,
    Gone,
    Partition,
    ScanOutcome,
    Skipped,
)
from indexfeed.model.contracts.source import Absence, DeadLink, Source, SourceSettings
from indexfeed.model.digest import digest
from indexfeed.pipeline.attributes import Attributes, raw_values


class KeyedSource(Source[SourceSettings], LooksUp):
    """Each of its entries has the inner source's entry as its payload."""

    def __init__(self, inner: Source[Any], plugins_use_permissions: bool) -> None:
        super().__init__(inner.settings, inner.context)
        self.has_permissions, self.applies_rules = inner.has_permissions, inner.applies_rules  # type: ignore[misc]
        self.is_local = inner.is_local  # type: ignore[misc]
        self.lists_from_store = inner.lists_from_store  # type: ignore[misc]
        self._inner = inner
        declared = self.settings.attributes
        self._attributes = Attributes(declared)
        self._keys = [name for name, attribute in declared.items() if attribute.key]
        # A change of permissions always counts, and a plug-in may take them from anything.
        self._hashed = [name for name, one in declared.items() if one.hash and not plugins_use_permissions]
        rule = self.settings.acl and AclRule(self.settings.acl, self.context.naming)
        self._acl_inputs = [name.lower() for _, name in rule.inputs] if rule and not inner.applies_rules else []
        roles = [declared[name] for name in (*self._keys, *self._hashed)]
        read = {(declared[name].field or name).lower() for name in (*self._keys, *self._hashed)}
        needs_content = read & {"content", "data"} or any(attribute.type == "bytes" for attribute in roles)
        self._look = inner.fetch if needs_content else inner.peek

    def partitions(self) -> Iterable[Partition]:
        return self._inner.partitions()

    def inspect(self) -> Iterable[str]:
        return self._inner.inspect()

    def field_names(self) -> Collection[str] | None:
        return self._inner.field_names()

    def may_miss_entries(self) -> bool:
        return self._inner.may_miss_entries()

    def why_left_out(self, id: str) -> str | None:
        return None if self._keys else self._inner.why_left_out(id)

    def ids_for(self, location: str) -> Sequence[str]:
        return () if self._keys else self._inner.ids_for(location)

    def why_missing(self, id: str) -> Absence | None:
        return None if self._keys else self._inner.why_missing(id)

    def dead_links(self) -> Iterable[DeadLink]:
        return self._inner.dead_links()

    def member_filter(self) -> str:
        return self._inner.member_filter()

    def why_member_left_out(self, id: str) -> str | None:
        return self._inner.why_member_left_out(id)

    def scan(self, partition: Partition, cursor: str | None) -> Iterator[ScanOutcome]:
        for outcome in self._inner.scan(partition, cursor):
            if isinstance(outcome, list):
                yield from self._listed(outcome)
            elif not (self._keys and isinstance(outcome, Gone | outcomes.ScopeListed)):
                yield outcome  # those two speak of the inner ids, and two scopes could now share one

    def look_up(self, ids: Sequence[str]) -> Iterator[ScanOutcome | outcomes.Missing]:
        """Only with hash attributes: keys give ids that the inner source does not know."""
        if isinstance(self._inner, LooksUp) and not self._keys:
            for outcome in self._inner.look_up(ids):
                yield from self._listed(outcome) if isinstance(outcome, list) else [outcome]

    def fetch(self, entries: Sequence[Entry]) -> Iterator[FetchOutcome]:
        outer = {entry.payload.id: entry for entry in entries}
        for outcome in self._inner.fetch([entry.payload for entry in entries]):
            if isinstance(outcome, Fetched):
                yield self._renamed(outcome, outer[outcome.entry.id])
            elif isinstance(outcome, Gone | outcomes.Missing) and self._keys:
                yield Failed(outer[outcome.id].id, "it moved or vanished during the run")
            else:
                yield replace(outcome, id=outer[outcome.id].id)

    def _listed(self, entries: list[Entry]) -> Iterator[ScanOutcome]:
        waiting = {entry.id: entry for entry in entries}
        found: list[Entry] = []
        looked_at = self._look(entries) if self._keys or self._hashed else ()
        for outcome in looked_at:
            entry = waiting.get(outcome.entry.id if isinstance(outcome, Fetched) else outcome.id)
            if entry is None:
                continue
            if isinstance(outcome, Fetched):
                del waiting[entry.id]
                try:
                    found.append(replace(self._entry(outcome), payload=entry, scope=entry.scope))
                except ValueError as error:
                    yield outcomes.Unidentified(f"{entry.id} has no key: {error}", entry.scope)
            elif self._keys and isinstance(outcome, Gone | outcomes.Missing | Skipped):
                del waiting[entry.id]
            elif self._keys and isinstance(outcome, Failed):
                del waiting[entry.id]
                # Which document it was is unknown, so what is missing from its scope is hidden, not deleted.
                yield outcomes.ScopeDenied(entry.scope, f"the key of {entry.id} is unknown: {outcome.reason}")
        for entry in waiting.values():
            if self._keys:
                yield outcomes.ScopeDenied(entry.scope, f"the source gave no answer for {entry.id}")
            else:
                found.append(replace(entry, payload=entry))
        yield found

    def _entry(self, fetched: Fetched) -> Entry:
        """Raises ValueError if it has no key."""
        entry = fetched.entry
        keys = self._attributes.read(fetched, self._keys)
        if lacking := [name for name, value in keys.items() if value is None]:
            raise ValueError(f'the attribute "{lacking[0]}" has no value')
        try:
            hashed = list(self._attributes.read(fetched, self._hashed).values())
        except ValueError:
            hashed = []  # so it is fetched, and fails there under its own id
        if all(value is None for value in hashed):
            hashed = []  # or a misspelt name would freeze the document
        counted = [*hashed, *map(raw_values(fetched).get, self._acl_inputs)] if hashed else [entry.id, entry.version]
        version = digest([value if isinstance(value, bytes) else ascii(value) for value in counted])
        return replace(entry, id=key_text(list(keys.values())) if keys else entry.id, version=version)

    def _renamed(self, fetched: Fetched, listed: Entry) -> Fetched | Failed:
        inner = fetched.entry.id
        try:
            entry = self._entry(fetched) if self._keys or self._hashed else fetched.entry
        except ValueError as error:
            return Failed(listed.id, str(error))
        if entry.id != listed.id:
            return Failed(listed.id, "its key changed during the run")
        values = {"id": inner, **(fetched.values or {})}
        for document in fetched.documents:
            document.id = entry.id + document.id.removeprefix(inner)
        return Fetched(entry, fetched.documents, values, fetched.fingerprint)
