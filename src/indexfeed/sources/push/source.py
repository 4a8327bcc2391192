"""The `push` source."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from indexfeed.model.access.acl import Acl
from indexfeed.model.content.document import unpack
from indexfeed.model.contracts.outcomes import (
    Cursor,
    Entry,
    Fetched,
    FetchOutcome,
    Gone,
    Partition,
    ScanOutcome,
    ScopeEmptied,
)
from indexfeed.model.contracts.source import ChangeFeed, Source, SourceSettings
from indexfeed.model.settings.base import Secret
from indexfeed.sources.push.inbox import Inbox, Item


class PushSettings(SourceSettings):
    token: Secret | None = None
    """A token that may push to this source and do nothing else. The console can also make one."""

    def shape(self) -> object:
        return self.link


class PushSource(Source[PushSettings], ChangeFeed):
    """Documents and deletes that an application sends to the service's API."""

    settings_model = PushSettings
    has_permissions = True
    is_local = True

    def scan(self, partition: Partition, cursor: str | None) -> Iterator[ScanOutcome]:
        yield ScopeEmptied("")  # what was deleted is reported as gone, so anything else that is missing has been lost
        for page in self._inbox.listing():
            yield from self._outcomes(page)

    def fetch(self, entries: Sequence[Entry]) -> Iterator[FetchOutcome]:
        for item in self._inbox.get([entry.id for entry in entries], content=True):
            if item.packed is None:
                yield Gone(item.id)
            else:
                document = unpack(item.id, item.packed)
                document.data = item.data
                yield Fetched(self._entry(item), [document])

    def positions(self) -> Mapping[str, str]:
        return {"": self._inbox.position()}

    def changes(self, partition: Partition, cursor: str | None) -> Iterator[ScanOutcome]:
        for page, position in self._inbox.since(cursor):
            yield from self._outcomes(page)
            yield Cursor(position)

    def find(self, locators: Mapping[str, str | None]) -> Iterator[ScanOutcome]:
        return self._outcomes(list(self._inbox.get(list(locators), content=False)))

    @property
    def _inbox(self) -> Inbox:
        return Inbox(self.context.state_folder, self.context.name)

    def _outcomes(self, items: Sequence[Item]) -> Iterator[ScanOutcome]:
        if forgotten := self.context.forgotten:  # a push is stored without asking the ledger
            self._inbox.erase([item.id for item in items if forgotten.holds(item.id)])
        yield [self._entry(item) for item in items if item.version]
        yield from (Gone(item.id) for item in items if not item.version)

    def _entry(self, item: Item) -> Entry:
        sides = msgspec.json.decode(item.acl, type=tuple[list[str], list[str]]) if item.acl else None
        acl = sides and Acl(map(self.context.naming.principal, sides[0]), map(self.context.naming.principal, sides[1]))
        return Entry(item.id, item.version or "", acl)
