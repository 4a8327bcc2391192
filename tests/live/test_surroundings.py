"""A follower whose job, plug-ins, ledger or index change under it."""

import shutil

from tests.live.following import following
from tests.service.served import until


def test_a_source_that_leaves_the_job_is_hidden_and_one_that_is_not_live_takes_its_new_acl(postgres_shop):
    sources = postgres_shop.job["sources"]
    sources["copies"] = {**postgres_shop.source, "children": {}, "acl": {"allow": ["user:dee"]}}
    sources["still"] = {**sources["copies"], "live": False, "acl": {"allow": ["user:eve"]}}
    with following(postgres_shop.write()) as view:
        view.finds([1, 2, 3], "dee")
        view.finds([1, 2, 3], "eve")
        del sources["copies"]
        sources["still"]["acl"] = {"allow": ["user:fay"]}
        postgres_shop.write()
        view.finds([], "dee")
        view.finds([], "eve")


def test_an_edited_plug_in_applies_to_old_rows_and_new_ones(postgres_shop):
    rules = postgres_shop.folder / "rules.py"
    rules.write_text("def rule(doc):\n    return doc\n")
    postgres_shop.job["plugins"] = [{"call": "rules.py:rule", "fenced": False}]
    with following(postgres_shop.write()) as view:
        rules.write_text("def rule(doc):\n    return None if 'sour' in doc.content else doc\n")
        view.finds([2, 3])
        postgres_shop.sql("UPDATE article SET content = 'sour' WHERE id = 2")
        view.finds([3])


def test_a_deleted_ledger_is_made_again_and_revocations_go_on(postgres_shop):
    with following(postgres_shop.write()) as view:
        for path in (postgres_shop.folder / ".indexfeed").glob("ledger.sqlite*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        until(view.passes)
        view.settles()
        postgres_shop.sql("DELETE FROM reader WHERE name = 'bob'")
        view.finds([], "bob")
        view.settles()
    assert view.job.verify().status == "ok"


def test_a_deleted_index_is_filled_again_although_nothing_changes(postgres_shop):
    with following(postgres_shop.write()) as view:
        shutil.rmtree(postgres_shop.folder / ".indexfeed/index")
        view.finds([1, 2], "bob")


def test_a_pass_that_keeps_failing_shows_as_failed(postgres_shop):
    with following(postgres_shop.write()) as view:
        postgres_shop.sql("ALTER TABLE reader RENAME TO away")
        until(lambda: view.statuses()["sources.articles"].state == "failed")
        assert "reader" in view.statuses()["sources.articles"].reason
        postgres_shop.sql("ALTER TABLE away RENAME TO reader")
        view.settles()
