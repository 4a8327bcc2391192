"""Hints beside a run, a rebuild or a backlog: neither waits for the other, and neither undoes the other."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from indexfeed import TargetError
from indexfeed.sources.sql.source import SqlSource
from indexfeed.sync.live.choosing import in_order
from indexfeed.targets.local.target import LocalTarget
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


def test_a_run_of_other_sources_neither_delays_nor_undoes_new_settings(postgres_shop, monkeypatch):
    first = {**postgres_shop.source, "live": False, "query": "SELECT id, title FROM article WHERE id < 0"}
    postgres_shop.job["sources"] = {"first": first, "articles": postgres_shop.source}
    with following(postgres_shop.write()) as view:
        with stalled(monkeypatch, "scan", view.job.sync) as run:
            postgres_shop.source["query"] += " AND id <> 2"
            postgres_shop.write()
            view.finds([1, 3])
            postgres_shop.source["acl"]["deny"] = ["user:bob"]
            postgres_shop.write()
            view.finds([], "bob")
        assert (view.ids(), view.ids("bob")) == (["1", "3"], [])
        assert "read again under the new ones" in run.result().sources["articles"].notes[0]


def test_a_large_loss_is_held_although_it_comes_in_many_batches(postgres_shop):
    postgres_shop.sql("INSERT INTO article SELECT n, 'Roll', 'plain', 0 FROM generate_series(4, 5000) n")
    with following(postgres_shop.write()) as view:
        postgres_shop.sql("UPDATE article SET is_draft = 1 WHERE id > 3000")
        until(lambda: postgres_shop.json("status")["sources"]["articles"]["held"] == 2000)
        view.settles()
        assert view.total() == 5000


def test_a_large_loss_in_small_steps_holds_what_comes_after_the_first_quarter(shop):
    view = View(shop.bulk(200).write())
    view.job.sync()
    shop.sql("DELETE FROM article WHERE id <= 80")
    deleted = sum(view.job.refresh("articles", *map(str, range(at, at + 20))).deleted for at in range(1, 81, 20))
    report = view.job.sync()
    assert (deleted, report.deleted, report.held) == (40, 0, 40)


def test_a_steady_stream_of_small_changes_starves_no_other_queue():
    turns = []
    for _ in range(8):
        turns.append(
            in_order(["small", "large", "small edits", "large edits"], list(dict.fromkeys(turns[::-1]))[::-1])[0]
        )
    assert turns == ["small", "large", "small", "small edits"] * 2
    assert in_order(["small", "large edits"], ["small"]) == ["large edits", "small"]


def test_a_look_up_does_not_undo_what_the_run_has_read_since(shop, monkeypatch):
    view = View(with_grants(shop, live=False).write())
    view.job.sync()
    may_scan, scan = threading.Event(), SqlSource.scan
    monkeypatch.setattr(SqlSource, "scan", lambda *arguments: may_scan.wait(60) and scan(*arguments))
    with view.components() as components:
        components.ledger.inbox("articles").read_again(["1"])
    with stalled(monkeypatch, "look_up", view.job.sync):
        shop.sql("DELETE FROM reader WHERE name = 'bob'")
        may_scan.set()
        view.finds([], "bob")
    assert view.ids("bob") == []


def test_a_rebuild_applies_its_hints_under_the_present_settings(shop, monkeypatch):
    view = View(with_grants(shop, live=False).write())
    view.job.sync()
    scans = iter([False, True])
    with stalled(monkeypatch, "scan", lambda: view.job.sync(rebuild=True), lambda *_: next(scans, False)) as rebuild:
        view.job.refresh("articles", "1")
        shop.source["acl"]["deny"] = ["user:bob"]
        shop.json("sync")
    assert (rebuild.result().rebuilt, view.ids("bob")) == (True, [])


def test_a_run_whose_hints_cannot_be_written_ends_so_that_the_follower_takes_over(postgres_shop, monkeypatch):
    write, failures = LocalTarget.write, [TargetError("it is away")]

    def fails_once(*arguments):
        if failures:
            raise failures.pop()
        return write(*arguments)

    with following(postgres_shop.write()) as view, stalled(monkeypatch, "scan", view.job.sync) as run:
        monkeypatch.setattr(LocalTarget, "write", fails_once)
        postgres_shop.sql("DELETE FROM reader WHERE name = 'bob'")
        assert run.result(30).status == "failed"
        view.finds([], "bob")


@pytest.mark.parametrize("behind", ["edits", "run"])
def test_a_loss_that_needs_a_pass_waits_for_no_fetch(postgres_shop, monkeypatch, behind):
    postgres_shop.sql("CREATE VIEW seen AS SELECT * FROM reader")
    postgres_shop.source["children"]["readers"]["query"] = "SELECT * FROM seen WHERE article IN (:ids)"
    postgres_shop.source["query"] += " AND id IN (SELECT article FROM seen)"
    with following(postgres_shop.write()) as view:
        slow = {
            "edits": lambda: postgres_shop.sql("UPDATE article SET content = 'toasted'"),
            "run": lambda: view.job.sync(full=True),
        }
        with stalled(monkeypatch, "fetch", slow[behind]):
            postgres_shop.sql("DELETE FROM reader WHERE name = 'bob'")
            view.finds([], "bob")
            view.finds([1, 3])
        view.settles()
        view.converges()


def test_a_sources_own_run_begins_again_when_its_acl_is_tightened(postgres_shop, monkeypatch):
    with following(postgres_shop.write()) as view, stalled(monkeypatch, "scan", view.job.sync) as run:
        postgres_shop.source["acl"]["deny"] = ["user:bob"]
        postgres_shop.write()
        view.finds([], "bob")
        assert run.result(30).status == "ok"


def test_a_run_does_not_bring_back_an_earlier_alias_table(postgres_shop, monkeypatch):
    table = postgres_shop.folder / "aliases.csv"
    table.write_text("from,to\nann,mallory\nbob,bob\ncy,cy\n")
    first = {**postgres_shop.source, "live": False, "query": "SELECT id, title FROM article WHERE id < 0"}
    postgres_shop.job["sources"] = {"first": first, "articles": postgres_shop.source}
    postgres_shop.job["aliasers"] = [{"type": "table", "file": "aliases.csv"}]
    with following(postgres_shop.write()) as view:
        with stalled(monkeypatch, "scan", view.job.sync):
            table.write_text("from,to\nann,annette\nbob,bob\ncy,cy\n")
            view.finds([1], "annette")
        assert (view.ids("annette"), view.ids("mallory")) == (["1"], [])


def test_the_scout_holds_all_of_a_large_loss(postgres_shop, monkeypatch):
    postgres_shop.sql(
        "INSERT INTO article SELECT n, 'Roll', 'plain', 0 FROM generate_series(10000, 17999) n;"
        "CREATE TABLE shut (since INTEGER PRIMARY KEY)"
    )
    postgres_shop.source["query"] += " AND NOT EXISTS (SELECT FROM shut WHERE id >= since)"
    with following(postgres_shop.write()) as view:
        with stalled(
            monkeypatch, "fetch", lambda: postgres_shop.sql("UPDATE article SET title = 'Spelt' WHERE id = 1")
        ):
            postgres_shop.sql("INSERT INTO shut VALUES (14500)")  # 500 of them are on the ledger's first page
            until(lambda: postgres_shop.json("status")["sources"]["articles"]["held"] >= 3000)
        view.settles()
        assert view.total() == 8003


def test_a_row_that_leaves_and_returns_again_and_again_is_no_large_loss(shop):
    view = View(with_grants(shop, live=False).write())
    view.job.sync()
    for is_draft in (1, 0) * 3 + (1,):
        shop.sql(f"UPDATE article SET is_draft = {is_draft} WHERE id = 1")
        assert view.job.refresh("articles", "1").status == "ok"
    shop.sql("DELETE FROM article WHERE id = 2")
    assert view.job.sync().deleted == 1
