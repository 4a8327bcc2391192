"""Forgetting through the service."""

import pytest
from playwright.sync_api import expect

from indexfeed.job.components import open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.operations.forget import keep_out
from tests.safety.test_forget import NAME, WORD, traces
from tests.service.browsing import click, log_in
from tests.service.served import until

GATES = """
import time
from pathlib import Path

def rule(doc):
    here = Path(__file__).parent
    (here / f"reached {doc.id}").touch()
    while (here / f"gate {doc.id}").exists():
        time.sleep(0.02)
    return doc
"""


@pytest.fixture
def gated_shop(shop):
    """Synced. From now on a row waits in a plug-in for as long as the file `gate ID` is there."""
    shop.bulk(3).source["batch_size"] = 1
    (shop.folder / "rules.py").write_text(GATES)
    shop.job |= {"workers": 1, "commit_interval": "100ms", "plugins": [{"call": "rules.py:rule", "fenced": False}]}
    shop.json("sync")
    for path in shop.folder.glob("reached *"):
        path.unlink()
    return shop


def test_run_that_holds_the_document_does_not_bring_it_back(gated_shop, serve):
    folder = gated_shop.folder
    gated_shop.sql("UPDATE article SET content = 'edited'")
    (folder / "gate 1").touch(), (folder / "gate 3").touch()
    service = serve(gated_shop)
    service.start()
    until((folder / "reached 1").exists)
    service.post("sources/articles/forget?wait=0", {"ids": ["1"]})
    (folder / "gate 1").unlink()
    until(lambda: "2" in service.ids("everything=true&q=edited"))
    assert service.ids() == ["2", "3"]


def test_rebuild_does_not_swap_it_back_in(gated_shop):
    folder = gated_shop.folder
    (folder / "gate 3").touch()
    with gated_shop.spawn("sync", "--rebuild") as rebuild:
        until((folder / "reached 3").exists)
        with open_components(JobFile(gated_shop.path)) as components:
            keep_out(components, "articles", ["1"])
        assert gated_shop.ids() == ["2", "3"]
        (folder / "gate 3").unlink()
        assert "the new index now serves" in rebuild.communicate()[1]
    assert gated_shop.ids() == ["2", "3"]


def test_follower_does_not_store_its_name_again(share, serve):
    share.put(f"{NAME}.txt", WORD)
    share.source["live"] = True
    service = serve(share)
    until(lambda: service.ids() and service.get("sources")[0]["live"]["state"] == "following")
    assert service.post("sources/docs/forget", {"ids": [f"{NAME}.txt"]})["status"] == "erased"
    share.fill(f"{NAME}.txt", "later.txt")
    until(lambda: service.ids() == ["later.txt"])
    assert traces(share, NAME, WORD) == []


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
