"""Health is the worst thing that is not yet mended."""

import re
import shutil
import signal
import time

import pytest

from indexfeed.sync.finish.causes import group_by_cause
from tests.servers.relay import Relay
from tests.service.served import until

FAULTY = """
def rule(doc):
    return {"1": {}}[doc.id]["owner"] if doc.id == "1" else {}["department"] if doc.id == "2" else doc
"""


@pytest.fixture
def fed_shop(shop):
    shop.bulk(5).sql("ALTER TABLE article ADD changed DEFAULT 1")
    shop.source["changes"] = {"cursor": "changed"}
    return shop


def reasons(view):
    return [concern["reason"] for concern in view["concerns"]]


def metric(service, name):
    lines = service.request("GET", "/metrics").data.decode().splitlines()
    [line] = [line for line in lines if line.startswith(f"indexfeed_{name} ")]
    return float(line.rpartition(" ")[2])


def fail_once(shop, service, **options):
    shop.sql("ALTER TABLE article RENAME TO away")
    run = service.sync(**options)
    shop.sql("ALTER TABLE away RENAME TO article")
    assert run["status"] == "failed"
    return run["id"]


def test_failed_complete_run_stands_until_a_complete_run_succeeds(fed_shop, serve):
    fed_shop.job["history"] = 3
    service = serve(fed_shop)
    service.sync()
    [before] = service.get("sources")
    failed = fail_once(fed_shop, service)
    for options in [{"changes": True}] * 3 + [{"delete": False}]:
        assert service.sync(**options)["status"] == "ok"

    [source] = service.get("sources")
    assert (source["health"], reasons(source)) == ("failed", ["its last complete run failed"])
    assert source["last_complete_run"] == before["last_complete_run"] < source["last_good_run"]
    assert [(one["of"], one["run"], one["kind"]) for one in service.get("failures")] == [("source", failed, "complete")]
    assert [run["id"] for run in service.get("runs?limit=2")] == [6, 5, failed]
    assert [run["id"] for run in fed_shop.json("runs")] == [6, 5, 4, failed]
    assert fed_shop.json("status")["sources"]["articles"]["health"] == "failed"
    assert "its last complete run failed: " in fed_shop.run("status").stdout
    assert metric(service, 'source_last_run_failed{source="articles"}') == 1
    age = metric(service, 'source_last_complete_run_age_seconds{source="articles"}')
    assert age > metric(service, 'source_last_good_run_age_seconds{source="articles"}')

    service.sync()
    assert [one["health"] for one in service.get("sources")] == ["ok"] and service.get("failures") == []
    assert metric(service, 'source_healthy{source="articles"}') == 1


def test_failed_change_feed_stands_until_it_succeeds_or_leaves_the_job(fed_shop):
    def health():
        return fed_shop.json("status")["sources"]["articles"]["health"]

    def fail_the_feed():
        fed_shop.sql("ALTER TABLE article RENAME TO away")
        assert fed_shop.run("sync", "--changes").exit_code
        fed_shop.sql("ALTER TABLE away RENAME TO article")
        fed_shop.json("sync")
        assert health() == "failed"

    fed_shop.json("sync")
    fail_the_feed()
    fed_shop.json("sync", "--changes")
    assert health() == "ok"
    fail_the_feed()
    del fed_shop.source["changes"]
    assert health() == "ok"


def test_paused_run_is_no_health_and_its_next_run_waits_for_it(slow_shop, serve):
    slow_shop.source["schedule"] = "every 1s"
    service = serve(slow_shop)
    until(lambda: service.get("runs"))
    service.wait(1, "running")
    assert [run["status"] for run in slow_shop.json("runs")] == ["running"]  # also before its process has its lock
    service.post("runs/1/pause")
    service.wait(1, "paused")
    until(lambda: service.get("sources")[0]["next_run_waits_for"])
    for source in (service.get("sources")[0], slow_shop.json("status")["sources"]["articles"]):
        assert (source["health"], reasons(source)) == ("partial", ["run 1 is paused, so nothing new is indexed"])


def test_stopped_run_stands_until_one_of_its_kind_ends(slow_shop, serve):
    service = serve(slow_shop)
    run = service.start()
    until(service.ids)
    service.post(f"runs/{run}/stop")
    service.wait(run)
    assert reasons(service.get("sources")[0]) == ["its last complete run did not finish"]
    (slow_shop.folder / "brake").unlink()
    service.sync()
    assert service.get("sources")[0]["health"] == "ok"


def test_run_that_could_not_list_a_folder_is_no_complete_run(share):
    share.fill("a.txt", "closed/b.txt")
    (share.root / "closed").chmod(0)
    assert share.sync_unprivileged()["status"] == "partial"
    source = share.json("status")["sources"]["docs"]
    assert (source["last_complete_run"], reasons(source)) == (None, ["not all of it could be read"])


def test_rebuild_that_a_source_has_failed_is_not_the_targets_failure(shop):
    shop.stock().json("sync")
    shop.sql("DROP TABLE article")
    assert shop.run("sync", "--rebuild").exit_code
    status = shop.json("status")
    assert (status["sources"]["articles"]["health"], status["target"]["health"]) == ("failed", "ok")


def test_run_that_hangs_is_no_health_until_it_goes_on(slow_shop, serve):
    (slow_shop.folder / "creep").unlink()
    slow_shop.source["schedule"] = "every 1s"
    service = serve(slow_shop)
    [source] = until(lambda: (found := service.get("sources"))[0]["concerns"] and found)
    assert source["health"] == "partial" and reasons(source)[0].startswith("run 1 has got no further since ")
    assert source["next_run_waits_for"] == "run 1" and metric(service, 'source_healthy{source="articles"}') == 0
    assert slow_shop.json("status")["sources"]["articles"]["health"] == "partial"
    (slow_shop.folder / "brake").unlink()
    until(lambda: service.get("sources")[0]["health"] == "ok")


@pytest.mark.parametrize("is_suspended", [False, True])
def test_run_on_the_command_line_that_hangs_is_no_health_until_it_goes_on(slow_shop, is_suspended):
    slow_shop.source["schedule"] = "every 1s"

    def status():
        return slow_shop.json("status")["sources"]["articles"]

    with slow_shop.spawn("sync") as process:
        try:
            until(lambda: status()["documents"])
            if is_suspended:
                process.send_signal(signal.SIGSTOP)
            else:
                (slow_shop.folder / "creep").unlink()
            [reason] = until(lambda: reasons(status()))
        finally:
            process.send_signal(signal.SIGCONT)
            (slow_shop.folder / "brake").unlink()
        assert reason.startswith("run 1 has got no further since ") and process.wait() == 0
    assert status()["health"] == "ok"


def test_rebuild_on_the_command_line_that_hangs_is_no_health_until_it_goes_on(slow_shop):
    slow_shop.source["schedule"] = "every 1s"
    (slow_shop.folder / "brake").unlink()
    (slow_shop.folder / "creep").unlink()
    slow_shop.json("sync")
    (slow_shop.folder / "brake").touch()
    with slow_shop.spawn("sync", "--rebuild") as process:
        try:
            [reason] = until(lambda: reasons(slow_shop.json("status")["sources"]["articles"]))
        finally:
            (slow_shop.folder / "brake").unlink()
        assert reason.startswith("run 2 has got no further since ") and process.wait() == 0
    assert slow_shop.json("status")["sources"]["articles"]["health"] == "ok"


def test_run_on_the_command_line_that_is_only_slow_is_no_concern(slow_shop):
    slow_shop.source["schedule"] = "every 1s"
    with slow_shop.spawn("sync") as process:
        time.sleep(8)  # its patience is 5 s
        source, is_running = slow_shop.json("status")["sources"]["articles"], process.poll() is None
        (slow_shop.folder / "brake").unlink()
    assert is_running and reasons(source) == []


def test_killed_run_stands_until_one_of_its_kind_ends(slow_shop):
    slow_shop.sql("ALTER TABLE article ADD changed DEFAULT 1")
    slow_shop.source["changes"] = {"cursor": "changed"}

    def status():
        return slow_shop.json("status")["sources"]["articles"]

    with slow_shop.spawn("sync") as process:
        until(lambda: status()["documents"])
        assert status()["concerns"] == []
        process.send_signal(signal.SIGKILL)
    assert reasons(status()) == ["its last complete run did not finish"]
    (slow_shop.folder / "brake").unlink()
    slow_shop.json("sync", "--changes")
    assert reasons(status()) == ["its last complete run did not finish"]
    slow_shop.json("sync")
    assert status()["health"] == "ok"


def test_directory_that_is_down_and_an_index_that_is_lost_are_failures(shop, serve):
    shop.stock().sql("CREATE TABLE member AS SELECT 'bakers' AS group_name, 'dee' AS member")
    shop.job["directories"] = {"staff": {"type": "sql", "url": shop.url, "query": "SELECT * FROM member"}}
    service = serve(shop)
    service.sync()
    shop.sql("DROP TABLE member")
    service.sync()
    shutil.rmtree(shop.folder / ".indexfeed/index")
    until(lambda: service.get("target")["health"] == "failed")
    assert [one["of"] for one in service.get("failures")] == ["target", "directory"]
    assert '<strong class="failed">2</strong>' in service.request("GET", "/").data.decode()
    assert metric(service, "target_up") == 0
    assert "the index has lost the documents of articles" in shop.run("status").stdout
    assert [shop.json("access", "articles", "1")[key] for key in ("state", "total")] == ["pending", 0]
    service.sync()
    assert service.get("target")["health"] == "ok"


def test_target_that_is_down_is_a_failure_before_any_run_has_failed(shop, serve, opensearch):
    target = opensearch.new_index()
    with Relay(opensearch.port) as relay:
        shop.stock().job["target"] = target | {"url": f"http://127.0.0.1:{relay.port}"}
        service = serve(shop)
        service.sync()
        assert service.get("target")["health"] == "ok"
    until(lambda: service.get("target")["health"] == "failed")
    assert '<strong class="failed">1</strong>' in service.request("GET", "/").data.decode()


def test_removed_source_and_directory_take_their_failures_with_them(shop, serve):
    broken = {"type": "sql", "url": shop.url, "query": "SELECT * FROM nowhere", "id": "id", "acl": "public"}
    shop.stock().job["sources"]["broken"] = broken
    shop.job["directories"] = {"staff": {"type": "sql", "url": shop.url, "query": "SELECT * FROM nowhere"}}
    service = serve(shop)
    assert service.sync()["status"] == "failed" and len(service.get("failures")) == 2
    del shop.job["sources"]["broken"], shop.job["directories"]
    shop.write()
    assert [one["name"] for one in service.get("sources")] == list(shop.json("status")["sources"]) == ["articles"]
    assert service.get("failures") == service.get("directories") == shop.json("failures") == []

    until(lambda: [run for run in service.get("runs") if run["trigger"] == "removal" and run["ended"]])
    shop.job["sources"]["broken"] = broken
    shop.write()
    assert [one["health"] for one in service.get("sources")] == ["ok", "new"]


@pytest.mark.parametrize("kind", ["full", "rebuild"])
def test_resumed_run_that_begins_again_counts_each_document_once(slow_shop, serve, kind):
    service = serve(slow_shop)
    number = service.start(**{kind: True})
    until(lambda: service.get(f"runs/{number}")["progress"].get("articles", {}).get("landed"))
    service.post(f"runs/{number}/pause")
    service.wait(number, "paused")
    (slow_shop.folder / "brake").unlink()
    service.post(f"runs/{number}/resume")
    run = service.wait(number)
    assert (run["added"], run["updated"], run["unchanged"]) == (3000, 0, 0)


def test_each_document_is_shown_under_its_own_reason_in_failures_and_in_a_plan(shop, serve):
    (shop.folder / "rules.py").write_text(FAULTY)
    shop.stock().job["plugins"] = [{"call": "rules.py:rule", "fenced": False}]
    planned = shop.json("plan", status=3)["failures"]["articles"]
    assert "'owner'" in shop.run("plan").stdout
    service = serve(shop)
    service.sync()
    for causes, ids in ((planned, "ids"), (service.get("failures"), "examples")):
        assert [(one[ids], re.search("'.*'", one["reason"])[0]) for one in causes] == [
            (["1"], "'owner'"),
            (["2"], "'department'"),
        ]


def test_many_variants_are_one_cause_whose_examples_keep_their_own_reasons():
    failures = [(str(id), f"column 'price' cannot hold 'x{id}'") for id in range(30)]
    [cause] = group_by_cause(failures)
    assert (cause.reason, cause.count) == ("column 'price' cannot hold …", 30)
    assert list(zip(cause.ids, cause.reasons, strict=True)) == failures[:10]

    one, other = group_by_cause([("a.pdf", "a.pdf is torn"), ("b.pdf", "b.pdf is torn"), ("c.pdf", "c.pdf is wet")])
    assert (one.reason, one.reasons) == ("… is torn", ["a.pdf is torn", "b.pdf is torn"])
    assert (other.reason, other.reasons) == ("c.pdf is wet", [])


@pytest.mark.parametrize(
    "change", ["the settings have changed", "a file that the job reads has changed", "a run has synced articles"]
)
def test_plan_says_when_it_is_out_of_date(shop, serve, change):
    (shop.folder / "rules.py").write_text("def rule(doc):\n    return doc\n")
    shop.stock().job["plugins"] = [{"call": "rules.py:rule", "fenced": False}]
    service = serve(shop)
    service.post("plan")
    assert until(lambda: (found := service.get("plan"))["state"] == "done" and found)["outdated"] is None
    if "settings" in change:
        shop.job["workers"] = 3
        shop.write()
    elif "file" in change:
        (shop.folder / "rules.py").write_text("def rule(doc):\n    return None\n")
    else:
        service.sync()
    assert service.get("plan")["outdated"] == change
