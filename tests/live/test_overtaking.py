"""Hints beside a run, a rebuild or a backlog: neither waits for the other, and neither undoes the other."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from indexfeed.sources.sql.source import SqlSource
from tests.live.following import View, following, with_grants, without_a_pass
from tests.service.served import until


@contextmanager
def stalled(monkeypatch, method, action, applies=lambda *_: True):
    """Runs `action` on a thread. The block begins when `method` has read the database, and holds its answer back."""
    has_read, may_go_on, real = threading.Event(), threading.Event(), getattr(SqlSource, method)

    def slow(self, *arguments):
        outcomes = list(real(self, *arguments))
        if applies(*arguments) and not has_read.is_set():
            has_read.set()
            assert may_go_on.wait(60)
        return iter(outcomes)

    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr(SqlSource, method, slow)
        future = pool.submit(action)
        assert has_read.wait(30), future.result(0)
        try:
            yield future
        finally:
            may_go_on.set()
        future.result()


CHANGES = """
DELETE FROM reader WHERE name = 'bob' AND article = 1;
DELETE FROM article WHERE id = 2;
UPDATE article SET content = 'toasted' WHERE id = 3;
INSERT INTO article VALUES (4, 'Pita', 'flat', 0);
"""


def has_the_changes(view):
    view.finds([1, 3, 4])
    view.finds([], "bob")
    view.finds([3], query="toasted")


@pytest.mark.parametrize("options", [{}, {"full": True}, {"rebuild": True}], ids=["plain", "full", "rebuild"])
def test_a_run_that_read_earlier_neither_delays_nor_undoes_a_change(postgres_shop, monkeypatch, options):
    scans = iter([False, True] if options.get("rebuild") else [True])  # a rebuild first narrows the old index
    with following(postgres_shop.write()) as view:
        with stalled(monkeypatch, "scan", lambda: view.job.sync(**options), lambda *_: next(scans, False)) as run:
            postgres_shop.sql(CHANGES)
            has_the_changes(view)
        assert run.result().status == "ok"
        assert (view.ids(), view.ids("bob"), view.ids(query="toasted")) == (["1", "3", "4"], [], ["3"])
        postgres_shop.sql("DELETE FROM reader WHERE name = 'ann'")
        view.finds([], "ann")
        view.converges()
        assert view.job.verify().status == "ok"


@pytest.mark.parametrize("detection", ["hash", "checksum"])
def test_a_refresh_during_a_run_is_applied_by_that_run_and_not_undone(pg_shop, monkeypatch, detection):
    with_grants(pg_shop, live=False).source["change_detection"] = detection
    view = View(pg_shop.write())
    view.job.sync()
    pg_shop.sql("UPDATE article SET title = title || '!'")
    with stalled(monkeypatch, "scan", view.job.sync):
        pg_shop.sql(CHANGES)
        report = view.job.refresh("articles", "1", "2", "3", "4")
        assert (report.added, report.updated, report.deleted) == (1, 2, 1)
    assert (view.ids(), view.ids("bob"), view.ids(query="toasted")) == (["1", "3", "4"], [], ["3"])
    # Back to what the run had read, which no checksum of that run may vouch for.
    pg_shop.sql(
        "INSERT INTO reader VALUES (1, 'bob'); INSERT INTO article VALUES (2, 'Brioche!', 'sweet', 0);"
        "UPDATE article SET content = 'boiled' WHERE id = 3; DELETE FROM article WHERE id = 4"
    )
    view.job.sync()
    assert (view.ids(), view.ids("bob"), view.ids(query="toasted")) == (["1", "2", "3"], ["1", "2"], [])


def test_a_row_that_a_hint_adds_does_not_hide_a_delete_from_the_run(shop, monkeypatch):
    view = View(with_grants(shop, live=False).write())
    view.job.sync()
    shop.sql("DELETE FROM article WHERE id = 2; INSERT INTO article VALUES (4, 'Pita', 'flat', 0)")
    with stalled(monkeypatch, "scan", view.job.sync):
        assert view.job.refresh("articles", "4").added == 1
    assert view.ids() == ["1", "3", "4"]


def test_a_revocation_overtakes_an_edit_of_the_same_row(postgres_shop, monkeypatch):
    edit = "UPDATE article SET content = 'secret' WHERE id < 3; INSERT INTO article VALUES (4, 'Pita', 'secret', 0)"
    postgres_shop.sql("INSERT INTO reader VALUES (4, 'bob')")
    with following(postgres_shop.write()) as view, without_a_pass(view):
        seen_by_bob = set()
        with stalled(monkeypatch, "fetch", lambda: postgres_shop.sql(edit)):
            postgres_shop.sql("DELETE FROM reader WHERE name = 'bob'; DELETE FROM article WHERE id = 2")
            view.finds([], "bob")
            view.finds([1, 3])
        until(lambda: seen_by_bob.update(view.ids("bob")) or view.ids(query="secret") == ["1", "4"])
        assert not seen_by_bob
        view.converges()


def test_deletes_and_revocations_overtake_a_backlog_of_edits(postgres_shop, monkeypatch):
    postgres_shop.sql(
        "INSERT INTO article SELECT n, 'Roll', 'plain', 0 FROM generate_series(10, 6000) n;"
        "INSERT INTO reader VALUES (5990, 'dee'), (5991, 'eve')"
    )
    postgres_shop.job["workers"] = 1
    edit = "UPDATE article SET content = 'toasted'; DELETE FROM reader WHERE name = 'dee'"
    with following(postgres_shop.write()) as view, without_a_pass(view):
        with stalled(monkeypatch, "fetch", lambda: postgres_shop.sql(edit), lambda entries: len(entries) > 100):
            postgres_shop.sql("DELETE FROM reader WHERE name = 'eve'; DELETE FROM article WHERE id = 5992")
            view.finds([], "dee")
            view.finds([], "eve")
            view.finds([], query="id:5992")
            assert view.total(query="toasted") < 100
            assert view.statuses()["sources.articles"].lag > 0
        until(lambda: view.total(query="toasted") == view.total() == 5993)


def test_a_source_does_not_wait_for_another(postgres_shop, monkeypatch):
    slow = {**postgres_shop.source, "query": "SELECT id, title FROM article WHERE id < 0"}
    postgres_shop.job["sources"] = {"slow": slow, "articles": postgres_shop.source}
    with following(postgres_shop.write()) as view, stalled(monkeypatch, "scan", view.job.sync):
        postgres_shop.sql(CHANGES)
        has_the_changes(view)
        postgres_shop.sql("TRUNCATE reader")  # which needs a pass, although the run has this source's lock
        view.finds([], "ann")


def test_rows_that_leave_the_query_in_bulk_are_hidden_and_held(postgres_shop):
    postgres_shop.sql("INSERT INTO article SELECT n, 'Roll', 'plain', 0 FROM generate_series(10, 50) n")
    with following(postgres_shop.write()) as view:
        postgres_shop.sql("UPDATE article SET is_draft = 1 WHERE id <> 1")
        view.finds([1], "bob")
        view.settles()
        assert postgres_shop.json("status")["sources"]["articles"]["held"] == 43
        postgres_shop.sql("UPDATE article SET is_draft = 0 WHERE id = 2")
        view.finds([1, 2], "bob")
        assert view.job.sync(approve_deletes=True).deleted == 42


def test_a_new_acl_in_the_job_file_applies_while_it_is_followed(postgres_shop):
    with following(postgres_shop.write()) as view:
        postgres_shop.source["acl"]["deny"] = ["user:bob"]
        postgres_shop.write()
        view.finds([], "bob")
        postgres_shop.sql("INSERT INTO reader VALUES (3, 'bob'), (3, 'ann')")
        view.finds([1, 3], "ann")
        assert view.ids("bob") == []


@pytest.mark.engines
@pytest.mark.parametrize("kind", ["opensearch", "solr"])
def test_two_followers_and_a_run_share_a_search_server(postgres_shop, request, kind):
    postgres_shop.job["target"] = request.getfixturevalue(kind).new_index()
    postgres_shop.job["sources"]["copies"] = {**postgres_shop.source, "acl": {"allow": ["user:dee"]}, "children": {}}
    with following(postgres_shop.write()) as view:
        view.finds([1, 2, 3], "dee")
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(view.job.sync, full=True)
            for number in range(20):
                postgres_shop.sql(f"UPDATE article SET title = 'Take {number}'")
            postgres_shop.sql(CHANGES)
        view.finds([], "bob")
        view.finds([1, 3, 4], "dee")
        view.finds([3, 3], query="toasted")
        view.settles()
    report = view.job.sync()
    assert (run.result().status, report.unchanged) == ("ok", 6)
    assert [source.notes for source in report.sources.values()] == [[], []]  # no marker was lost


def test_a_run_under_earlier_settings_does_not_count_as_the_pass_for_new_ones(postgres_shop, monkeypatch):
    first = {**postgres_shop.source, "live": False, "query": "SELECT id, title FROM article WHERE id < 0"}
    postgres_shop.job["sources"] = {"first": first, "articles": postgres_shop.source}
    with following(postgres_shop.write()) as view:
        with stalled(monkeypatch, "scan", view.job.sync):
            postgres_shop.source["query"] += " AND id <> 2"
            postgres_shop.write()
            until(lambda: view.statuses()["sources.articles"].lag > 1)
        view.finds([1, 3])
