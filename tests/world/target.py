from pkgutil import resolve_name

from indexfeed import Absent, Delete, Holding, Listable, Rejected, Settings, Target, TargetError, Unconfirmed, Upsert
from indexfeed.model.contracts.translation import Translates
from indexfeed.model.contracts.vectors import TakesVectors
from indexfeed.targets.local.settings import LocalSettings
from indexfeed.targets.local.target import LocalTarget
from indexfeed.targets.searching.searchable import SearchableIndex
from tests.world.state import STATES

SERVER_TARGETS = {
    "opensearch": "indexfeed.targets.opensearch.target:OpenSearchTarget",
    "solr": "indexfeed.targets.solr.target:SolrTarget",
}
OWN_ACCOUNTS = {
    "sharepoint": "indexfeed.targets.sharepoint.target:SharePointTarget",
    "graph": "indexfeed.targets.graph.target:GraphTarget",
}


class MemoryTarget(Target, Listable):
    """Like a search server: a write takes effect at once, committed or not."""

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.state = STATES[context.folder]

    def markers(self):
        return {source: marker for (job, source), marker in self.state.markers.items() if job == self.context.job}

    def write(self, source, operations):
        return [self._apply((self.context.job, source, operation.id), operation) for operation in operations]

    def commit(self, source, marker):
        self.state.markers.pop((self.context.job, source), None)
        if marker:
            self.state.markers[self.context.job, source] = marker

    def holdings(self, source):
        yield [holding for key, holding in list(self.state.index.items()) if key[:2] == (self.context.job, source)]

    def _apply(self, key, operation):
        index = self.state.index
        if isinstance(operation, Upsert):
            assert not (operation.new and key in index), f"{key} was sent as new, and would be there twice"
            index[key] = Holding(operation.id, operation.content_hash, operation.acl.digest)
        elif isinstance(operation, Delete):
            index.pop(key, None)
        elif key in index:
            index[key] = Holding(operation.id, index[key].content_hash, operation.acl.digest)
        else:
            return Absent()
        return None


class WorldTargetSettings(Settings):
    engine: str = "memory"


def engine(name, context):
    if name in OWN_ACCOUNTS:
        target = resolve_name(OWN_ACCOUNTS[name])
        return target(target.settings_model(**STATES[context.folder].server.settings), context)
    if name in SERVER_TARGETS:
        state, target = STATES[context.folder], resolve_name(SERVER_TARGETS[name])
        return target(target.settings_model(url=state.server.url, index=state.index_name), context)
    return LocalTarget(LocalSettings(), context) if name == "local" else MemoryTarget(Settings(), context)


class BlindTarget(Target):
    """Puts the state's faults in front of an engine. It cannot list what it holds."""

    settings_model = WorldTargetSettings

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.state = STATES[context.folder]
        self.fuse = self.state.fuse
        self.late_seconds = self.state.late_seconds
        self.engine = engine(settings.engine, context)

    def prepare(self):
        self.engine.prepare()

    def markers(self):
        self._reach("markers")
        return self.engine.markers()

    def write(self, source, operations):
        results = []
        for operation in operations:
            self._reach("write")
            results.append(self._write(source, operation))
        self._reach("written")
        return results

    def commit(self, source, marker):
        self._reach("commit")
        self.engine.commit(source, marker)
        self._reach("committed")

    def close(self):
        self.engine.close()

    def _write(self, source, operation):
        state = self.state
        state.sent.append(operation)
        if isinstance(operation, Upsert):
            state.contents[operation.content_hash] = operation.document.content
        if not isinstance(operation, Delete):
            state.acls[operation.acl.digest] = operation.acl
        if operation.id in state.frozen or (operation.id in state.rejected and isinstance(operation, Upsert)):
            return Rejected("the engine refuses it")
        if operation.id in state.slow:
            self._delay(source, operation)
            return Unconfirmed("timed out")
        return self.engine.write(source, [operation])[0]

    def _delay(self, source, operation):
        self.state.late.append((source, operation))

    def _reach(self, step):
        self.fuse.step(step)
        if self.state.target_down:
            raise TargetError("the target is down")


class WorldTarget(BlindTarget, Listable):
    def holdings(self, source):
        self._reach("holdings")
        return self.engine.holdings(source)

    def look_up(self, source, ids):
        self._reach("holdings")
        return self.engine.look_up(source, ids)

    def count(self, source):
        return self.engine.count(source)

    def sources(self):
        return self.engine.sources()


class SearchableTarget(WorldTarget, SearchableIndex, TakesVectors):
    """For an engine that has passages and takes vectors."""

    def view(self, principals, barred):
        return self.engine.view(principals, barred)

    def count_unembedded(self, vectors):
        self._reach("vectors")
        return self.engine.count_unembedded(vectors)

    def unembedded(self, vectors):
        return self.engine.unembedded(vectors)

    def add_vectors(self, model, documents, vectors):
        self._reach("vectors")
        return self.engine.add_vectors(model, documents, vectors)

    def vector_keys(self):
        return self.engine.vector_keys()


class TranslatingTarget(WorldTarget, Translates):
    def translator(self, people):
        return self.engine.translator(people)

    def follow(self, people, afresh):
        self._reach("follow")
        self.engine.follow(people, afresh)

    def _delay(self, source, operation):
        self.state.late.append(self.state.server.delay(self.engine, source, operation))
