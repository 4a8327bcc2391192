from indexfeed import (
    ChangeFeed,
    Cursor,
    Document,
    Entry,
    Failed,
    Fetched,
    Gone,
    Partition,
    ScopeDenied,
    ScopeFailed,
    ScopeListed,
    ScopeUnchanged,
    Source,
    SourceError,
    SourceSettings,
)
from indexfeed.model.digest import digest
from tests.world.state import STATES


class WorldSettings(SourceSettings):
    checksums: bool = False
    acl_on_fetch: bool = False
    suffix: str = ""


class WorldSource(Source, ChangeFeed):
    """Like a share: the root partition finds one more for each scope."""

    settings_model = WorldSettings
    has_permissions = True

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.state = STATES[context.folder]
        self.fuse = self.state.fuse

    def partitions(self):
        return [Partition("root")]

    def scan(self, partition, cursor):
        self._reach("scan")
        state, scope = self.state, partition.scope
        if partition.key == "root":
            scopes = {thing.scope for thing in state.things.values()} | state.failing_scopes | state.denied_scopes
            yield from (Partition(f"scope {scope}", scope) for scope in sorted(scopes))
            return
        if scope in state.denied_scopes:
            yield ScopeDenied(scope, "permission denied")
            return
        entries = [self._entry(id) for id, thing in sorted(state.things.items()) if thing.scope == scope]
        checksum = digest([(entry.id, entry.version, repr(entry.acl)) for entry in entries])
        if scope not in state.failing_scopes and self.context.checksums([scope]) == {scope: checksum}:
            yield ScopeUnchanged(scope)
            return
        rest = [entry for entry in entries if cursor is None or entry.id > cursor]
        for at in range(0, len(rest), 2):
            self._reach("scan")
            if at and scope in state.failing_scopes:
                break
            state.listed += [entry.id for entry in rest[at : at + 2]]
            yield rest[at : at + 2]
            yield Cursor(rest[at : at + 2][-1].id)
        if scope in state.failing_scopes:
            yield ScopeFailed(scope, "the listing timed out")
        elif self.settings.checksums and cursor is None:
            yield ScopeListed(scope, checksum)

    def fetch(self, entries):
        self._reach("fetch")
        if any(entry.id in self.state.explosive for entry in entries):
            raise RuntimeError("the driver choked")
        for entry in entries:
            self.state.fetched.append(entry.id)
            thing = self.state.things.get(entry.id)
            if thing is None:
                yield Gone(entry.id)
            elif entry.id in self.state.unreadable:
                yield Failed(entry.id, "it cannot be read")
            else:
                members = [Document(f"{entry.id}!/{name}", content=text) for name, text in thing.members.items()]
                own = Document(entry.id, content=thing.content + self.settings.suffix, fields=dict(thing.fields))
                yield Fetched(Entry(entry.id, self._entry(entry.id).version, thing.acl), [own, *members])

    def changes(self, partition, cursor):
        for at in range(int(cursor or 0), len(self.state.journal)):
            yield from self.find([self.state.journal[at]])
            yield Cursor(str(at + 1))

    def find(self, locators):
        self._reach("feed")
        return [[self._entry(id)] if id in self.state.things else Gone(id) for id in locators]

    def _entry(self, id):
        thing = self.state.things[id]
        version = [thing.content, thing.members, thing.fields]
        if self.settings.acl_on_fetch:
            return Entry(id, digest([version, thing.acl.digest]), scope=thing.scope)
        return Entry(id, digest(version), thing.acl, scope=thing.scope)

    def _reach(self, step):
        self.fuse.step(step)
        if self.state.source_down:
            raise SourceError("the source is down")
