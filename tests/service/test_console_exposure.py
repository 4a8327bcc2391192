"""The exposure report in the service: its page, its route, and when it is made again."""

import csv
import io
from pathlib import Path

from playwright.sync_api import expect

from indexfeed.job.file.job_file import JobFile
from indexfeed.service.live_job import LiveJob
from indexfeed.service.views import exposure
from tests.service.browsing import PHONE, TRAP, click, fits_its_window, log_in


def with_staff(shop):
    shop.stock().sql("CREATE TABLE member AS SELECT 'bakers' AS group_name, 'dee' AS member")
    shop.sql("INSERT INTO member VALUES ('bakers', 'cy'), ('clerks', 'eve'), ('clerks', 'flo')")
    shop.job["directories"] = {"staff": {"type": "sql", "url": shop.url, "query": "SELECT * FROM member"}}
    return shop


def test_page_lists_narrows_downloads_and_follows_a_sync(either_shop, serve, page):
    shop, title = with_staff(either_shop), "Brötchen " + TRAP + "x" * 80
    shop.sql(f"UPDATE article SET headline = '{title.replace(chr(39), 2 * chr(39))}' WHERE id = 2")
    shop.json("sync")
    service = serve(shop)
    rows = page.locator("#documents tbody tr")

    log_in(page, service, "/exposure")

    expect(rows.locator(".reach")).to_have_text(["3 people", "3 people", "1 person"])
    expect(rows.first).to_contain_text(title)
    expect(rows.nth(1)).to_contain_text("Denies keep out 1 person: user:cy")
    expect(page.locator("#folders tbody")).to_contain_text("2 of 3 documents are that open")
    page.set_viewport_size(PHONE)
    assert (fits_its_window(page), page.locator(".trap").count()) == (True, 0)

    page.get_by_label("Query").fill("butter")
    click(page, "Show")
    expect(rows).to_have_count(1)
    with page.expect_download() as download:
        click(page, "Download CSV", "link")
    table = list(csv.DictReader(io.StringIO(Path(download.value.path()).read_text("utf-8-sig"))))
    assert [(row["kind"], row["id"], row["title"], row["people"]) for row in table] == [
        ("document", "'2", title, "3"),
        ("folder", "", "", "3"),
    ]

    shop.sql("UPDATE article SET readers = 'bakers, clerks' WHERE id = 2")
    service.sync()
    click(page, "Make it again")
    expect(rows.locator(".reach")).to_have_text(["5 people"])
    expect(page.locator("#outdated")).to_have_count(0)

    page.goto(f"{service.url}/exposure?source=artcles")
    expect(page.get_by_role("alert")).to_contain_text('has no source "artcles"')


def test_route_gives_the_commands_report_or_the_cause(shop, serve):
    service = serve(with_staff(shop))
    assert "has not been synced yet" in service.get("exposure?wait=90", status=503)["error"]
    service.sync()

    assert service.get("exposure?wait=0&q=bagel", status=202)["state"] == "running"
    view = service.get("exposure?wait=90&limit=2&again=true", status=200)

    assert (view["state"], view["outdated"]) == ("done", None)
    assert view["report"] == shop.json("exposure", "--limit", "2")
    table = service.request("GET", "/api/v1/exposure?format=csv")
    assert table.data == shop.run("exposure", "--csv").stdout_bytes
    assert "has no source" in service.get("exposure?source=x", status=400)["error"]
    assert "limit" in service.get("exposure?limit=1001", status=400)["error"]
    service.get("exposure", token=service.post("tokens", {"name": "app"})["token"], status=403)


def test_report_is_made_only_when_asked_for_and_syncs_cannot_keep_it_busy(shop, monkeypatch):
    children, make_child = [], exposure.Child
    monkeypatch.setattr(exposure, "Child", lambda *args, **more: children.append(args) or make_child(*args, **more))
    monkeypatch.setattr(exposure, "_SHARE_OF_TIME", 1e-6)  # so one report uses up the credit
    with_staff(shop).json("sync")
    job = LiveJob(JobFile(shop.path))
    cache = exposure.ExposureCache(job)
    assert children == []

    first = cache.view("", (), 5, wait=90)
    assert (cache.view(" ", (), 5, wait=90), len(children)) == (first, 1)

    shop.sql("DELETE FROM article WHERE id = 1")
    shop.json("sync")
    stale = cache.view("", (), 5, wait=90)
    assert (stale.report, stale.outdated, len(children)) == (first.report, "a run has synced articles", 1)

    monkeypatch.setattr(exposure, "_CREDIT_SECONDS", 1e12)
    meanwhile = cache.view("", (), 5, wait=0)
    assert (meanwhile.state, meanwhile.report) == ("running", first.report)
    fresh = cache.view("", (), 5, wait=90)
    assert (fresh.report.total, fresh.outdated, len(children)) == (2, None, 2)

    waiting = [cache.view(word, (), 5, wait=0).state for word in ("rye", "bagel", "brioche")]
    assert (waiting, len(children)) == (["running"] * 3, 4)
    assert cache.view("brioche", (), 5, wait=90).report.total == 1

    shop.json("forget", "articles", "2")
    assert cache.view("brioche", (), 5, wait=0).report is None
    cache.close()
    job.close_stale(age=0)
