"""A job that is being followed, and a schema with grants in a child table."""

import shutil
import threading
import time
from contextlib import contextmanager
from copy import deepcopy

from indexfeed import Job
from indexfeed.job.components import open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.query.live import live_statuses
from tests.service.served import until

SCHEMA = """
CREATE TABLE article (id INTEGER PRIMARY KEY, title VARCHAR(100), content VARCHAR(200), is_draft INTEGER DEFAULT 0);
CREATE TABLE reader (article INTEGER, name VARCHAR(20), PRIMARY KEY (article, name));
INSERT INTO article (id, title, content) VALUES (1, 'Rye', 'sour'), (2, 'Brioche', 'sweet'), (3, 'Bagel', 'boiled');
INSERT INTO reader VALUES (1, 'ann'), (1, 'bob'), (2, 'bob'), (3, 'cy');
"""
SOURCE = {
    "query": "SELECT id, title, content FROM article WHERE is_draft = 0",
    "children": {"readers": {"query": "SELECT article, name FROM reader WHERE article IN (:ids)", "parent": "article"}},
    "acl": {"allow_users": "name"},
}


def with_grants(shop, live=True):
    shop.sql(SCHEMA)
    if live and shop.url.startswith("postgresql"):
        shop.sql("CREATE PUBLICATION indexfeed FOR ALL TABLES")
    shop.source |= deepcopy(SOURCE) | ({"live": True} if live else {})
    return shop


class View:
    """What a job's users and its operator see. It does not write the job file."""

    def __init__(self, path):
        self.path, self.job = path, Job.load(path)

    def ids(self, user=None, query="*"):
        found = self.job.search(query, user=user, everything=user is None, limit=1000)
        return sorted(hit.id for hit in found.hits)

    def total(self, user=None, query="*"):
        return self.job.search(query, user=user, everything=user is None, limit=0).total

    def finds(self, ids, user=None, query="*", seconds=30):
        """Waits until exactly these are found."""
        deadline = time.monotonic() + seconds
        while (found := self.ids(user, query)) != sorted(map(str, ids)) and time.monotonic() < deadline:
            time.sleep(0.02)
        assert found == sorted(map(str, ids))

    @contextmanager
    def components(self):
        with open_components(JobFile(self.path)) as components:
            yield components

    def passes(self):
        with self.components() as components:
            return len(components.ledger.history.latest())

    def statuses(self):
        with self.components() as components:
            return live_statuses(components)

    def settles(self, state="following"):
        def is_settled():
            with self.components() as components:
                is_running = any(not run.ended for run in components.ledger.history.latest(1))
                statuses = live_statuses(components).values()
            return not is_running and all(one.state == state and one.lag == 0 for one in statuses)

        until(is_settled)

    def holdings(self):
        """The hashes of the content and of the permissions of each document in the target."""
        with self.components() as components:
            batches = (batch for name in components.file.sources for batch in components.target.holdings(name))
            return {one.id: (one.content_hash, one.acl_hash) for batch in batches for one in batch}

    def fresh_load(self):
        """The same, of a new index. For a job with the local target and no relative path."""
        folder = self.path.parent / "fresh"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        fresh = View(shutil.copy(self.path, folder / self.path.name))
        assert fresh.job.sync().status == "ok"
        return fresh.holdings()

    def converges(self):
        expected, deadline = self.fresh_load(), time.monotonic() + 60
        while (found := self.holdings()) != expected and time.monotonic() < deadline:
            time.sleep(0.1)
        assert found == expected


@contextmanager
def following(path, state="following"):
    """In this process. The first sync has ended when the block begins."""
    view, stop, errors = View(path), threading.Event(), []

    def follow():
        try:
            view.job.follow(stop=stop)
        except Exception as error:
            errors.append(error)

    before, thread = view.passes(), threading.Thread(target=follow)
    thread.start()
    try:
        until(lambda: errors or view.passes() > before)
        assert not errors
        view.settles(state)
        yield view
    finally:
        stop.set()
        thread.join()
    assert not errors


@contextmanager
def without_a_pass(view):
    view.settles()
    before = view.passes()
    yield
    view.settles()
    assert view.passes() == before


@contextmanager
def with_a_pass(view):
    view.settles()
    before = view.passes()
    yield
    until(lambda: view.passes() > before, 30)
