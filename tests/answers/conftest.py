import random
import sqlite3
from contextlib import closing

import pytest

from indexfeed import Job
from tests.servers.embeddings import EmbeddingService
from tests.targets.engines.conftest import SERVERS, FedShop

WORDS = [first + second for first in ("lor", "mip", "dol", "sem", "vek", "tub") for second in "aiou"]


def filler(sentences, seed=0):
    """Sentences of words that no test asks for, in paragraphs."""
    chance = random.Random(seed)
    made = (" ".join(chance.choices(WORDS, k=12)).capitalize() + "." for _ in range(sentences))
    return "".join(sentence + ("\n\n" if number % 5 == 4 else " ") for number, sentence in enumerate(made))


class Library(FedShop):
    """Rows with a title, content, an author and readers."""

    def __init__(self, folder, engine):
        super().__init__(folder, engine)
        self.sql("CREATE TABLE article (id TEXT PRIMARY KEY, title, content, author, readers, banned)")
        self.source["acl"] = {"allow_users": "readers", "deny_users": "banned"}

    def shelve(self, id, content, title=None, author=None, readers="ann", banned=None):
        self.shelve_all([(id, title, content, author, readers, banned)])

    def shelve_all(self, rows):
        with closing(sqlite3.connect(self.folder / "shop.db")) as database, database:
            database.executemany("REPLACE INTO article VALUES (?, ?, ?, ?, ?, ?)", rows)

    def embed_with(self, service):
        self.job["embedding"] = {"type": "openai", "url": service.url, "model": "words", "retry_for": "0s"}

    def load(self):
        return Job.load(self.write())

    def sync(self, **options):
        report = self.load().sync(**options)
        assert report.status == "ok", report
        return report

    def search(self, query, user="ann", **options):
        return self.load().search(query, user=user, **options)

    def found(self, query, user="ann", **options):
        return [hit.id for hit in self.search(query, user, **options).hits]

    def passages(self, question, user="ann", **options):
        return self.load().retrieve(question, user=user, **options).passages


def _library(request, tmp_path):
    return Library(tmp_path, None if request.param == "local" else request.getfixturevalue(request.param))


@pytest.fixture(params=["local", *SERVERS])
def library(request, tmp_path):
    return _library(request, tmp_path)


@pytest.fixture
def local(tmp_path):
    return Library(tmp_path, None)


@pytest.fixture
def service():
    with EmbeddingService() as server:
        server.meanings = {"automobile": "car", "physician": "doctor"}
        yield server


@pytest.fixture(params=["local", pytest.param("solr", marks=pytest.mark.engines)])
def embedded(request, tmp_path, service):
    """A library whose job has an embedder, on each target that searches vectors here."""
    library = _library(request, tmp_path)
    library.embed_with(service)
    return library
