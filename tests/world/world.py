"""A job between the stand-in source and target, run by the real engine on a real ledger."""

import shutil
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from unittest import mock

import msgspec
import tomlkit

from indexfeed import Job, Upsert
from indexfeed.job.components import open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.ledger.db.database import Database
from indexfeed.model.access.reader import Reader
from indexfeed.model.contracts.search import Question, Words
from indexfeed.query.search import MAX_PASSAGES, retrieve
from indexfeed.testing.harness import MemoryContext
from tests.late_trimming import no_late_trimming
from tests.world.state import STATES, Crash, Fuse, State, Thing
from tests.world.target import engine

USERS = {
    "ann": {"public", "user:ann", "group:staff"},
    "bob": {"public", "user:bob", "group:staff"},
    "eve": {"public", "user:eve"},
}
EVERYONE = set(USERS)


def readers(acl):
    return {user for user, principals in USERS.items() if acl.permits(principals)}


class World(State):
    def __init__(self, folder, engine="memory"):
        """`engine` is "memory", "local", or a server of tests/servers."""
        super().__init__()
        if not isinstance(engine, str):
            self.server, self.index_name, engine = engine, engine.new_index()["index"], engine.type
        STATES[folder] = self
        self.folder = folder
        self.source = {"type": "world"}
        self.job = {"name": "test", "target": {"type": "world", "engine": engine}, "sources": {"s": self.source}}

    def put(self, id, content=None, **changes):
        thing = self.things.get(id) or Thing(f"about {id}")
        self.things[id] = replace(thing, content=content or thing.content, **changes)
        self.journal.append(id)

    def fill(self, count, prefix="d", **changes):
        ids = [f"{prefix}{number:03}" for number in range(count)]
        for id in ids:
            self.put(id, **changes)
        return ids

    def remove(self, *ids):
        for id in ids:
            del self.things[id]
            self.journal.append(id)

    def plug_in(self, code, **settings):
        (self.folder / "rules.py").write_text(code)
        self.job["plugins"] = [{"call": "rules.py:rule", "fenced": False, **settings}]

    def load(self):
        (self.folder / "indexfeed.toml").write_text(tomlkit.dumps(self.job))
        return Job.load(self.folder / "indexfeed.toml")

    def sync(self, *sources, **options):
        self.listed, self.fetched, self.sent = [], [], []
        return self.load().sync(*sources, **options)

    def crash(self, steps=None, when=None, **options):
        """Sync, and die at that step. Every ledger transaction, scan, fetch, write and commit is one."""
        self.fuse = fuse = Fuse(steps, when)
        write = Database.write

        @contextmanager
        def mortal(database):
            fuse.step("ledger")
            with write(database) as connection:
                yield connection

        try:
            with mock.patch.object(Database, "write", mortal):
                self.sync(**options)
        except Crash:
            pass
        self.fuse = Fuse()
        return fuse.blown

    def explain(self, id):
        return self.load().explain("s", id)

    @contextmanager
    def book(self):
        self.load()
        with open_components(JobFile(self.folder / "indexfeed.toml")) as components:
            yield components.ledger.sources().get("s")

    def engine(self):
        return closing(engine(self.job["target"]["engine"], MemoryContext(self.folder, self.job["name"])))

    def holdings(self, source="s"):
        with self.engine() as target:
            found = [holding for batch in target.holdings(source) for holding in batch]
        assert len({holding.id for holding in found}) == len(found), "an id is in the index twice"
        return {holding.id: holding for holding in found}

    def indexed(self, source="s"):
        """Each document's content and readers, as the target has them."""
        holdings = self.holdings(source).items()
        return {id: (self.contents[h.content_hash], readers(self.acls[h.acl_hash])) for id, h in holdings}

    def expected(self):
        """The same, as a fresh load should give them."""
        documents = {}
        for id, thing in self.things.items():
            documents[id] = (thing.content + self.source.get("suffix", ""), readers(thing.acl))
            documents |= {f"{id}!/{name}": (text, readers(thing.acl)) for name, text in thing.members.items()}
        return documents

    def passages_by_words(self, words):
        """For each user, the id and text of every passage that has any of the words. The target must be searchable."""
        question = Question(tuple(map(Words, words)))
        with no_late_trimming(), open_components(JobFile(self.folder / "indexfeed.toml")) as components:
            find = partial(components.target.retrieve, question, MAX_PASSAGES, MAX_PASSAGES)
            return {user: _ids_and_texts(find(principals)) for user, principals in USERS.items()}

    def passages_by_meaning(self):
        """The same for every passage that has a vector, since no document has the question's word."""
        found = {}
        with no_late_trimming(), open_components(JobFile(self.folder / "indexfeed.toml")) as components:
            for user, principals in USERS.items():
                reader = Reader(f"user:{user}", dict.fromkeys(principals))
                found[user] = _ids_and_texts(retrieve(components, "zebra", reader, MAX_PASSAGES).passages)
        return found

    def land_late_writes(self):
        if self.late:
            with self.engine() as target:
                for source, operation in self.late:
                    late = msgspec.structs.replace(operation, new=False) if isinstance(operation, Upsert) else operation
                    target.write(source, [late])
                    target.commit(source, target.markers().get(source))
        self.late.clear()

    def heal(self):
        self.source_down = self.target_down = self.aliaser_down = False
        for faults in (self.failing_scopes, self.denied_scopes, self.unreadable, self.explosive):
            faults.clear()
        for faults in (self.rejected, self.frozen, self.slow):
            faults.clear()

    def back_up_index(self):
        if self.server:
            return self.server.back_up(self.index_name)
        return dict(self.index), dict(self.markers), self._files("index")

    def restore_index(self, backup=None):
        """With no backup, the index is gone."""
        if self.server:
            if backup is None:
                self.server.drop(self.index_name)
                return
            with self.engine() as target:
                target.prepare()  # Solr restores only into a core that exists
            self.server.restore(self.index_name, backup)
            return
        backup = backup or ({}, {}, {})
        self.index, self.markers = dict(backup[0]), dict(backup[1])
        shutil.rmtree(self.folder / ".indexfeed/index", ignore_errors=True)
        self._restore(backup[2])

    def back_up_ledger(self):
        return self._files("ledger.sqlite")

    def restore_ledger(self, backup=None):
        for path in self._files("ledger.sqlite"):
            path.unlink()
        self._restore(backup or {})

    def _files(self, name):
        state = self.folder / ".indexfeed"
        return {
            path: path.read_bytes() for path in [*state.glob(f"{name}*"), *state.glob(f"{name}/*")] if path.is_file()
        }

    def _restore(self, files):
        for path, data in files.items():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(data)


def _ids_and_texts(passages):
    return Counter((passage.id, passage.text) for passage in passages)


def counts(report):
    """The counts that are not zero."""
    names = ("added", "updated", "acl_updated", "unchanged", "deleted", "held", "skipped", "failed")
    get = report.get if isinstance(report, dict) else lambda name: getattr(report, name)
    return {name: get(name) for name in names if get(name)}
