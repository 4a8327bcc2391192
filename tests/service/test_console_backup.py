"""Backing up and restoring through a running service."""

import shutil

from playwright.sync_api import expect

from tests.backup.jobs import stocked
from tests.service.browsing import PHONE, TRAP, click, fits_its_window, log_in
from tests.service.served import until


def push(service, id, token=None):
    document = {"id": id, "title": id, "acl": {"allow": ["user:ann"]}}
    return service.post("sources/notes/documents", {"documents": [document]}, token=token)


def when_idle(service):
    until(lambda: all(run["ended"] for run in service.get("runs")))


def started(serve, shop):
    """Once the run that a start makes of the pushed documents has ended."""
    service = serve(shop)
    until(lambda: any(run["trigger"] == "push" for run in service.get("runs")))
    when_idle(service)
    return service


def upload(page, name, data):
    page.get_by_label("Backup file").set_input_files({"name": name, "mimeType": "application/zip", "buffer": data})
    click(page, "Check the file")


def test_backup_is_downloaded_and_restored_after_a_look_at_it(either_shop, serve, page):
    shop = stocked(either_shop)
    service = started(serve, shop)
    revoked = service.post("tokens", {"name": "intranet"})["token"]
    log_in(page, service, "/backup")
    with page.expect_download() as download:
        click(page, "Download a backup")
    data = download.value.path().read_bytes()
    service.call("DELETE", "tokens/intranet")
    later = service.post("tokens", {"name": "wiki"})["token"]
    shop.sql("UPDATE article SET owner = 'zoe' WHERE id = 1")
    service.sync()
    push(service, "list")
    when_idle(service)

    page.set_viewport_size(PHONE)
    upload(page, "short.backup", data[:-100])
    expect(page.get_by_role("alert")).to_contain_text("Nothing was restored. short.backup is cut off")
    assert fits_its_window(page)
    upload(page, TRAP + "x" * 80, data)
    expect(page.locator("dl")).to_contain_text("articles: 3 documents")
    assert fits_its_window(page) and not page.locator(".trap").count()
    page.get_by_role("button", name="Restore", exact=True).dblclick()

    expect(page.get_by_text("1 token was not restored, as revoked since the backup: intranet")).to_be_visible()
    assert download.value.suggested_filename.startswith("bakery-20") and fits_its_window(page)
    assert service.get("search", token=revoked, status=401)
    until(lambda: service.ids("as=ann", token=later) == ["list", "memo"])
    when_idle(service)
    click(page, "Sync now")
    until(lambda: service.ids("as=zoe") == ["1"])
    when_idle(service)
    assert (service.ids(), shop.json("verify")["status"]) == (["1", "2", "3", "list", "memo", "plan"], "ok")


def test_new_service_gets_pushed_documents_and_tokens_through_the_api(shop, serve):
    old = started(serve, stocked(shop))
    token = old.post("tokens", {"name": "desk", "role": "push", "source": "notes"})["token"]
    push(old, "list", token)
    data = old.request("GET", "/api/v1/backup").data
    old.stop()
    shutil.rmtree(shop.folder / ".indexfeed")
    service = serve(shop)

    assert "is cut off" in service.post("restore", data[:-1], status=400)["error"]
    assert "is empty" in service.post("restore", b"", status=400)["error"]
    done = service.post("restore", data)

    assert (done["pushed"], done["tokens"], service.ids("as=ann")) == ({"notes": 3}, 1, ["1", "list", "memo"])
    assert push(service, "more", token)["status"] == "indexed"
    assert list((shop.folder / ".indexfeed").glob("*tmp*")) == []


def test_restore_waits_for_an_open_run_and_keeps_the_upload(slow_shop, serve, page):
    service = serve(slow_shop)
    run = service.start()
    until(lambda: service.ids())
    data = service.request("GET", "/api/v1/backup").data
    assert f"run {run} is running" in service.post("restore", data, status=409)["error"]
    log_in(page, service, "/backup")
    upload(page, "one", data)
    click(page, "Cancel")
    expect(page.get_by_text("the upload was deleted")).to_be_visible()
    upload(page, "one", data)

    click(page, "Restore")
    expect(page.get_by_role("alert")).to_contain_text(f"run {run} is running; wait for it, or stop it")
    (slow_shop.folder / "brake").unlink()
    service.wait(run)
    click(page, "Restore")

    expect(page.get_by_text("1 run that was unfinished at the backup is now stopped")).to_be_visible()
    assert [one["status"] for one in service.get("runs")] == ["stopped"]
    assert (service.sync()["status"], service.get("search?everything=true")["total"]) == ("ok", 3000)


def test_renewed_operators_token_is_not_brought_back(shop, serve, tmp_path):
    first = serve(shop.stock(), token=None)
    shop.json("backup", str(tmp_path / "one"))
    first.stop()
    serve(shop, "--new-token", token=None).stop()
    (tmp_path / ".indexfeed" / "tokens.json").unlink()

    shop.json("restore", str(tmp_path / "one"))

    assert serve(shop, token=None).get("runs", token=first.token, status=401)
