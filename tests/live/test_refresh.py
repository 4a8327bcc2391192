"""`sync SOURCE --id ID`, and the service's part in following."""

import os
import re
import signal
from pathlib import Path

import pytest

from tests.live.following import with_grants
from tests.service.conftest import serve  # noqa: F401
from tests.service.served import until
from tests.share import zipped
from tests.world.world import counts


def test_only_the_named_rows_are_read_again(any_shop):
    shop = with_grants(any_shop, live=False)
    shop.json("sync")
    shop.sql(
        "UPDATE article SET content = 'toasted'; DELETE FROM article WHERE id = 2;"
        "INSERT INTO article VALUES (4, 'Pita', 'flat', 0), (5, 'Naan', 'flat', 0)"
    )
    report = shop.json("sync", "articles", "--id", "1", "--id", "2", "--id", "4", "--id", "x", "--id", "9" * 30)
    assert counts(report) == {"added": 1, "updated": 1, "deleted": 1}
    assert "x: neither the source nor the index has this id" in report["sources"]["articles"]["notes"]
    assert (shop.ids(), shop.ids(query="toasted")) == (["1", "3", "4"], ["1"])
    shop.sql("DELETE FROM reader WHERE name = 'bob'")
    assert counts(shop.json("sync", "articles", "--id", "1")) == {"acl_updated": 1}
    assert counts(shop.json("sync")) == {"added": 1, "updated": 1, "unchanged": 2}
    assert shop.json("verify")["status"] == "ok"


def test_a_row_is_fetched_even_if_its_version_has_not_moved(shop):
    with_grants(shop, live=False).source.update(
        mode="batched",
        query="SELECT * FROM article WHERE id IN (:ids)",
        ids_query="SELECT id, 1 AS version FROM article",
    )
    shop.json("sync")
    shop.sql("UPDATE article SET content = 'toasted'")
    assert counts(shop.json("sync", "articles", "--id", "3")) == {"updated": 1}


def test_ids_of_several_types_in_one_sqlite_column_are_found(shop):
    shop.sql("CREATE TABLE article (id, title); INSERT INTO article VALUES ('a', 'x'), (5, 'x'), ('6', 'x')")
    shop.json("sync")
    assert counts(shop.json("sync", "articles", "--id", "a", "--id", "5", "--id", "6")) == {"unchanged": 3}


def test_an_outage_deletes_nothing_and_the_ids_are_read_by_the_next_sync(shop):
    with_grants(shop, live=False).json("sync")
    shop.sql("ALTER TABLE reader RENAME TO away")
    assert "reader" in shop.error("sync", "articles", "--id", "1", status=1)
    assert shop.ids("--as", "ann") == ["1"]
    shop.sql("ALTER TABLE away RENAME TO reader")
    assert counts(shop.json("sync", "articles", "--id", "2")) == {"unchanged": 1}


def test_many_missing_ids_are_held(shop):
    shop.bulk(40).json("sync")
    shop.sql("DELETE FROM article WHERE id > 5")
    ids = [word for id in range(1, 41) for word in ("--id", str(id))]
    assert counts(shop.json("sync", "articles", *ids, status=3)) == {"unchanged": 5, "held": 35}
    assert len(shop.ids("--anonymous")) == 5


def test_a_file_or_a_member_is_read_again_by_the_rules_of_a_scan(share):
    share.source |= {"exclude": ["private"], "acl": "public"}
    share.put("a/box.zip", zipped({"one.txt": "old"}))
    share.put("b.txt")
    share.sync()
    share.put("a/box.zip", zipped({"one.txt": "new"}))
    share.fill("private/c.txt", "../outside.txt")
    (share.root / "link.txt").symlink_to(share.folder / "outside.txt")
    refused = ["private/c.txt", "../outside.txt", "link.txt", str(share.folder / "outside.txt"), "B.TXT", "a"]
    share.sync("docs", "--id", "a/box.zip!/one.txt", *(word for id in refused for word in ("--id", id)))
    assert share.ids(query="new") == ["a/box.zip!/one.txt"]
    assert share.ids() == ["a/box.zip", "a/box.zip!/one.txt", "b.txt"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--id", "1"], "--id needs the name of one source"),
        (["articles", "--id", "1"], 'the source "articles" has not been synced yet'),
        (["articels", "--id", "1"], 'has no source "articels"'),
        (["articles", "--id", ""], "the id is empty"),
        (["articles", "--id", "1", "--full"], "--id cannot be used with --full"),
        (["site", "--id", "1"], 'a "web" source finds its items only by listing all of them'),
        (["--follow"], "no source has live = true"),
        (["--follow", "--approve-deletes"], "--follow cannot be used with --approve-deletes"),
    ],
)
def test_a_request_that_cannot_be_carried_out_is_refused(shop, arguments, message):
    shop.stock().job["sources"]["site"] = {"type": "web", "seeds": ["http://127.0.0.1:1/"]}
    assert message in shop.error("sync", *arguments)


def test_a_tightened_acl_must_be_synced_before_single_ids_are(shop):
    shop.stock().json("sync")
    shop.source["acl"] = {"allow": ["user:ann"]}
    assert "have new settings; run `indexfeed sync articles` first" in shop.error("sync", "articles", "--id", "1")


def test_a_refresh_token_can_only_refresh_its_source(shop, serve):  # noqa: F811
    with_grants(shop, live=False).job["sources"]["notes"] = {"type": "push"}
    shop.json("sync")
    service = serve(shop)
    token = service.post("tokens", {"name": "hook", "role": "refresh", "source": "articles"})["token"]
    shop.sql("DELETE FROM reader WHERE name = 'bob'")
    answer = service.post("sources/articles/refresh", {"ids": ["1", 2]}, token=token, status=200)
    assert (answer["status"], service.ids("as=bob")) == ("indexed", [])
    for method, path in [
        ("POST", "sources/notes/refresh"),
        ("POST", "sources/articles/documents"),
        ("POST", "runs"),
        ("GET", "search"),
        ("GET", "sources"),
    ]:
        service.call(method, path, token=token, status=403)
    search = service.post("tokens", {"name": "portal", "role": "search"})["token"]
    service.post("sources/articles/refresh", {"ids": ["1"]}, token=search, status=403)
    service.post("sources/absent/refresh", {"ids": ["1"]}, status=404)
    service.post("sources/articles/refresh", {"ids": []}, status=400)
    service.post("sources/articles/refresh", {"ids": ["1"] * 10_001}, status=400)
    assert service.get("runs")[0]["id"] == 1


def test_the_service_follows_shows_the_lag_and_notices_a_dead_follower(postgres_shop, serve):  # noqa: F811
    service = serve(postgres_shop)

    def source():
        return service.get("sources")[0]

    def metric(name):
        return float(
            re.search(rf"^indexfeed_source_{name}{{.*}} (.*)", service.request("GET", "/metrics").data.decode(), re.M)[
                1
            ]
        )

    until(lambda: source()["health"] == "ok" and source()["live"]["lag"] == 0 and source()["documents"] == 3)
    runs = len(service.get("runs"))
    postgres_shop.sql("DELETE FROM reader WHERE name = 'bob'; DELETE FROM article WHERE id = 3")
    until(lambda: service.ids("as=bob") == [] and source()["documents"] == 2)
    assert service.post("sources/articles/refresh", {"ids": ["1"]})["status"] == "indexed"
    assert (len(service.get("runs")), metric("following"), metric("lag_seconds")) == (runs, 1, 0)
    assert "live, lag 0 s" in service.request("GET", "/", token=False, headers=service.log_in()[0]).data.decode()

    tasks = Path(f"/proc/{service.process.pid}/task").glob("*/children")
    [follower] = [int(pid) for task in tasks for pid in task.read_text().split()]
    os.kill(follower, signal.SIGKILL)
    until(lambda: source()["health"] == "failed" and source()["live"]["state"] == "stopped")
    postgres_shop.sql("DELETE FROM reader WHERE name = 'ann'")
    until(lambda: service.ids("as=ann") == [] and source()["health"] == "ok")
    assert service.get("runs")[0]["trigger"] == "live"


def test_a_date_that_python_cannot_hold_is_found_by_its_id(pg_shop):
    pg_shop.sql(
        "CREATE TABLE article AS SELECT unnest('{2024-01-02,0044-03-15 BC,10000-01-01,infinity}'::date[]) AS id"
    )
    pg_shop.json("sync")
    ids = [word for id in pg_shop.ids() for word in ("--id", id)]
    assert counts(pg_shop.json("sync", "articles", *ids)) == {"unchanged": 4}
