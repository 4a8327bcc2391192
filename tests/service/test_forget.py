"""Forgetting through the service."""

from playwright.sync_api import expect

from tests.safety.test_forget import NAME, WORD, traces
from tests.service.browsing import click, log_in
from tests.service.served import until


def test_pushed_document_is_erased_and_a_later_push_of_it_is_not_kept(shop, serve):
    shop.job["sources"] = {"notes": {"type": "push", "acl": "public"}}
    service = serve(shop)
    pushed = {"documents": [{"id": NAME, "content": WORD}, {"id": "b", "content": "other"}]}
    service.post("sources/notes/documents", pushed)
    assert "notes.sqlite" in traces(shop, WORD)
    assert service.post("sources/notes/forget", {"ids": [NAME]})["status"] == "erased"
    assert traces(shop, NAME, WORD) == [] and service.ids() == ["b"]

    assert service.post("sources/notes/documents", pushed)["problems"] == {NAME: "it was forgotten, so it is kept out"}
    assert traces(shop, NAME, WORD) == [] and service.ids() == ["b"]
    assert "has no document" in service.post("sources/notes/forget", {"ids": ["c"]}, status=400)["error"]


def test_document_leaves_searches_at_once_beside_a_run_and_is_erased_after_it(slow_shop, serve):
    (slow_shop.folder / "creep").unlink()
    service = serve(slow_shop)
    run = service.start()
    until(lambda: "7" in service.ids())
    assert service.post("sources/articles/forget?wait=0", {"ids": ["7"]}, status=202)["status"] == "erasing"
    assert "7" not in service.ids() and service.get(f"runs/{run}")["status"] == "running"
    service.post("sources/articles/forget?wait=0", {"ids": ["2500"], "anyway": True})
    (slow_shop.folder / "brake").unlink()
    assert service.wait(run)["added"] == 2999
    until(lambda: service.get("forget")["status"] == "erased")
    assert service.get("search?everything=true")["total"] == 2998
    assert slow_shop.json("verify")["status"] == "ok"


def test_operator_forgets_a_document_and_allows_it_again(either_shop, serve, page):
    service = serve(either_shop.stock())
    service.sync()
    log_in(page, service, "/forget")

    def look_up():
        page.get_by_label("Id", exact=True).fill("2")
        click(page, "Look it up")

    look_up()
    expect(page.locator("#subject")).to_contain_text("Brioche")
    click(page, "Forget it")
    expect(page.locator("#forgetting")).to_contain_text("Nothing waits to be erased")
    service.sync(full=True)
    assert service.ids() == ["1", "3"]
    look_up()
    click(page, "Let syncs index it again")
    expect(page.get_by_role("status").last).to_contain_text("no longer kept out")
    assert service.sync()["added"] == 1
