"""The `local` target."""

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from indexfeed.model.context import Context
from indexfeed.model.errors import TargetError, describe
from indexfeed.model.search import Results, Search
from indexfeed.model.target import Fault, Holding, Listable, Operation, Searchable, Target
from indexfeed.targets.local.record import Record, key_prefix
from indexfeed.targets.local.searching import nothing_found, run_search
from indexfeed.targets.local.settings import LocalSettings
from indexfeed.targets.local.store import Snapshot, open_index, translated_errors
from indexfeed.targets.local.writer import Writer, fits


class LocalTarget(Target[LocalSettings], Listable, Searchable):
    """An embedded index in a folder. Any number of processes can search it while one writes."""

    settings_model = LocalSettings
    writes_at_once = 1

    def __init__(self, settings: LocalSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._path = settings.path or context.state_folder / "index"
        self._mutex = threading.Lock()
        self._writer: Writer | None = None
        self._failure: str | None = None

    def prepare(self) -> None:
        with self._reading() as snapshot:
            outdated = snapshot and not fits(snapshot.layout(), self.settings)
        if outdated:
            with self._writing():
                pass

    def markers(self) -> Mapping[str, str]:
        with self._reading() as snapshot:
            return snapshot.layout().markers.get(self.context.job, {}) if snapshot else {}

    def write(self, source: str, operations: Sequence[Operation]) -> Sequence[Fault | None]:
        with self._writing() as writer:
            return writer.write(source, operations)

    def commit(self, source: str, marker: str | None) -> None:
        with self._writing() as writer:
            writer.commit(source, marker)

    def holdings(self, source: str) -> Iterator[Sequence[Holding]]:
        with self._reading() as snapshot:
            if snapshot:
                mine = snapshot.term("job", self.context.job).and_must_match(snapshot.term("source", source))
                for batch in snapshot.records(mine):
                    yield list(map(_holding, batch))

    def look_up(self, source: str, ids: Collection[str]) -> list[Holding]:
        prefix = key_prefix(self.context.job, source)
        with self._reading() as snapshot:
            return list(map(_holding, snapshot.by_keys([prefix + id for id in ids]))) if snapshot else []

    def search(self, request: Search, principals: Collection[str] | None) -> Results:
        with self._reading() as snapshot:
            if snapshot is None:
                return nothing_found(request)
            return run_search(snapshot, self.settings, self.context.job, request, principals)

    def close(self) -> None:
        with self._mutex, translated_errors(self._path):
            writer, self._writer = self._writer, None
            if writer and not self._failure:
                writer.close()

    @contextmanager
    def _reading(self) -> Iterator[Snapshot | None]:
        with translated_errors(self._path):
            index = open_index(self._path)
            yield Snapshot(index) if index else None

    @contextmanager
    def _writing(self) -> Iterator[Writer]:
        with self._mutex:
            # After a failure tantivy may have lost earlier writes, and a later commit would vouch for them.
            if self._failure:
                raise TargetError(self._failure)
            try:
                with translated_errors(self._path):
                    self._writer = self._writer or Writer(self._path, self.context.job, self.settings)
                    yield self._writer
            except BaseException as error:
                self._failure = describe(error)
                raise


def _holding(record: Record) -> Holding:
    return Holding(record.id, record.content_hash, record.acl_hash)
