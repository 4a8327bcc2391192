"""Editing the settings and uploading alias tables, in a browser and through the API."""

import tomllib

import pytest
from playwright.sync_api import expect

from tests.service.browsing import PHONE, TRAP, click, fits_its_window, log_in
from tests.service.served import until

STORED = "a-stored-secret"
FORM = "/settings/form?place=sources.articles"
USERS = "Name;Account;Email\r\nAnn Maß;ann;ann@x\r\nBob Öz;bob;bob@x\r\nCy Lee;cy;cy@x\r\n"


def saved(shop):
    return tomllib.loads(shop.path.read_text())


def expect_saved(page):
    expect(page.get_by_role("status").filter(has_text="Saved.")).to_be_visible()


def question(page):
    return page.get_by_role("region", name="Nothing is saved yet")


def edit_text(page, service, old, new):
    page.goto(f"{service.url}/settings/text")
    editor = page.get_by_label("The job file")
    assert old in editor.input_value()
    editor.fill(editor.input_value().replace(old, new))
    click(page, "Save")


def upload(page, name, data):
    page.get_by_label("Upload an alias table").set_input_files({"name": name, "mimeType": "text/csv", "buffer": data})
    click(page, "Upload")


@pytest.fixture
def remote(shop):
    """Its database has a password. Nothing connects to it."""
    shop.source |= {"url": "postgresql://feed@127.0.0.1:1/shpo", "password": STORED}
    return shop


def test_secret_stays_with_its_origin_and_goes_only_after_a_question(remote, serve, page):
    service = serve(remote)
    log_in(page, service, FORM)
    page.locator("#field-url").fill("postgresql://feed@127.0.0.1:1/shop?connect_timeout=5")
    click(page, "Save")
    expect_saved(page)
    assert saved(remote)["sources"]["articles"]["password"] == STORED

    page.goto(service.url + FORM)
    before = remote.path.read_text()
    page.locator("#field-url").fill("postgresql://feed@127.0.0.1:2/shop")
    for _ in range(2):  # Enter never confirms
        with page.expect_response(lambda response: response.status == 409):
            page.locator("#field-url").press("Enter")
        expect(question(page)).to_be_focused()
    expect(question(page)).to_contain_text("The secret in sources.articles.password will be deleted")
    assert remote.path.read_text() == before and STORED not in page.content()
    click(page, "Go to password", "link")
    page.keyboard.type("typed-again")
    page.keyboard.press("Enter")
    expect_saved(page)
    assert saved(remote)["sources"]["articles"]["password"] == "typed-again"

    edit_text(page, service, ":2/", ":3/")
    click(page, "Save without the secret")
    expect_saved(page)
    assert "password" not in saved(remote)["sources"]["articles"]


def test_api_drops_a_secret_only_when_told_to(remote, serve):
    service = serve(remote)
    view = service.get("settings")
    change = {"text": view["text"].replace(":1/", ":2/"), "edition": view["edition"]}

    assert "set drop_secrets" in service.call("PUT", "settings", change, status=409)["error"]
    assert STORED in remote.path.read_text()
    assert "dropped" in service.call("PUT", "settings", change | {"drop_secrets": True})["notices"][0]
    assert STORED not in remote.path.read_text()


def test_rename_removal_and_new_target_do_what_was_announced(either_shop, serve, page):
    shop = either_shop.stock()
    service = serve(shop)
    service.sync()
    log_in(page, service, "/settings")

    edit_text(page, service, "sources.articles", "sources.bread")
    expect(question(page)).to_contain_text("The source articles is renamed to bread")
    expect(question(page)).to_contain_text("The next run hides the 3 documents of articles")
    assert list(saved(shop)["sources"]) == ["articles"]
    click(page, "Confirm and save")
    expect_saved(page)
    until(lambda: service.ids("as=ann") == [])  # the service runs a source that has left the job by itself
    service.wait(service.get("runs")[0]["id"])
    run = service.sync()
    assert (run["held"], run["deleted"], run["added"], service.ids("as=ann")) == (3, 0, 3, ["1"])

    page.goto(f"{service.url}/settings/form?place=target&type={'local' if 'target' in shop.job else 'jsonl'}")
    click(page, "Save")
    expect(question(page)).to_contain_text("3 documents of 1 source if it is empty")
    expect(question(page)).to_contain_text("target keeps its 6 documents")
    click(page, "Confirm and save")
    expect_saved(page)
    run = service.sync()
    assert run["added"] + run["updated"] == 3

    page.goto(f"{service.url}/settings/form?place=sources.bread")
    click(page, "Remove")
    expect(question(page)).to_contain_text("The next run hides the 3 documents of bread")
    click(page, "Confirm and remove")
    expect_saved(page)
    assert "bread" not in saved(shop).get("sources", {})


def test_api_says_what_becomes_of_documents_and_memberships(shop, serve):
    shop.stock().source["hide_held"] = False
    (shop.folder / "members.csv").write_text("group,member\nbakers,dee\nclerks,eve\n")
    shop.job["directories"] = {"staff": {"type": "file", "path": "members.csv"}}
    service = serve(shop)
    service.sync()
    assert service.ids("as=dee") == ["2", "3"]

    view = service.get("settings")
    change = {"text": view["text"] + '[target]\nlanguage = "none"\n', "edition": view["edition"]}
    assert "indexes the 3 documents again" in service.call("PUT", "settings", change)["notices"][0]
    assert service.ids("as=ann&q=breads") == ["1"]
    assert (service.sync()["unchanged"], service.ids("as=ann&q=breads")) == (3, [])

    change = {"text": '[sources.notes]\ntype = "push"\n', "edition": service.get("settings")["edition"]}
    source, directory = service.call("PUT", "settings", change)["notices"]
    service.sync()

    assert "The 3 documents of articles will stay searchable" in source and service.ids("as=ann") == ["1"]
    assert "nobody is allowed anything through the 2 memberships" in directory and service.ids("as=dee") == []


def test_second_tab_keeps_what_was_typed(shop, serve, page):
    service = serve(shop.stock())
    log_in(page, service, FORM)
    other = page.context.new_page()
    edit_text(other, service, 'id = "id"', 'id = "id"\n# Theirs\nschedule = "0 3 1 1 *"\nbatch_size = 7')
    expect_saved(other)
    other.goto(f"{service.url}/settings/text")

    page.get_by_label("schedule", exact=True).fill("0 4 1 1 *")
    page.locator("#field-query").fill("SELECT * FROM article WHERE id < 3")
    click(page, "Save")
    expect(question(page)).to_contain_text('In the file now: "0 3 1 1 *"')
    expect(question(page)).to_contain_text("sources.articles.batch_size was changed elsewhere")
    page.get_by_label('Yours: "0 4 1 1 *"').check()
    click(page, "Confirm and save")
    expect_saved(page)

    editor = other.get_by_label("The job file")
    editor.fill(f"# Mine\nworkers = 2\n{editor.input_value()}")
    click(other, "Save")
    expect_saved(other)
    source = saved(shop)["sources"]["articles"]
    assert (source["schedule"], source["batch_size"], source["query"][-6:]) == ("0 4 1 1 *", 7, "id < 3")
    assert shop.path.read_text().startswith("# Mine\nworkers = 2\n") and "# Theirs" in shop.path.read_text()


def test_error_stands_at_its_field_or_line(shop, serve, page):
    service = serve(shop.stock())
    page.set_viewport_size(PHONE)
    log_in(page, service, FORM)
    alert, schedule = page.get_by_role("alert"), page.get_by_label("schedule", exact=True)

    schedule.fill("sometimes")
    click(page, "Save")
    expect(schedule).to_be_focused()
    expect(alert).to_be_in_viewport()
    assert alert.get_attribute("id") in schedule.get_attribute("aria-describedby").split()

    schedule.fill("")
    page.get_by_text("More settings").click()
    page.get_by_label("batch_size").fill("1,000")
    page.get_by_text("More settings").click()
    click(page, "Save")
    expect(page.get_by_label("batch_size")).to_be_focused()
    expect(alert).to_contain_text("must be a number")
    assert schedule.get_attribute("aria-invalid") is None and fits_its_window(page)

    for typed, message in (("qurey = 1", 'did you mean "query"'), ("query = = 1", "is not valid TOML")):
        edit_text(page, service, 'id = "id"', 'id = "id"' + "\n" * 60 + typed)
        editor = page.get_by_label("The job file")
        expect(alert).to_contain_text(message)
        expect(alert).to_be_in_viewport()
        expect(editor).to_be_focused()
        assert editor.evaluate("one => one.value.slice(one.selectionStart)").startswith(typed)


def test_alias_table_is_shown_before_it_is_applied_and_replaced_under_another_name(either_shop, serve, page):
    shop = either_shop.stock()
    service = serve(shop)
    service.sync()
    log_in(page, service, "/settings")
    verdict = page.locator(".alias-preview").get_by_role("status")

    upload(page, "Users, HR & IT.csv", USERS.encode("cp1252"))
    expect(verdict).to_contain_text("It maps 3 of 3 known users.")
    expect(page.get_by_role("table", name="The first rows")).to_contain_text("Bob Öz")
    page.get_by_label("Old names").select_option(label="Name")
    expect(verdict).to_contain_text("locks out 3: ann, bob, cy")
    click(page, "Apply the table")  # which takes a tick as well now
    page.get_by_label("Old names").select_option(label="Account")
    expect(verdict).to_contain_text("3 of 3")
    assert "aliasers" not in saved(shop)
    click(page, "Apply the table")
    expect(page.get_by_text("aliases/Users, HR & IT.csv maps 3 names")).to_be_visible()
    service.sync()
    assert service.ids("as=ann@x") == ["1"]

    upload(page, "users.csv", USERS.replace("bob@x", "ann@x").encode())
    expect(page.get_by_role("alert")).to_contain_text("ann@x for ann, bob")
    page.get_by_label("Accounts that share a name").check()
    with page.expect_navigation():
        click(page, "Apply the table")
    service.sync()
    assert service.ids("as=ann@x") == ["1", "2"]

    trap = TRAP.replace('"', '""')
    upload(page, "users (1).csv", USERS.replace("Bob Öz;bob", f'"{trap}";rob').replace("ann@", "lee@").encode("utf-16"))
    expect(verdict).to_contain_text("It maps 2 of 3 known users, and locks out 1: bob.")
    page.set_viewport_size(PHONE)
    assert page.locator(".trap").count() == 0 and fits_its_window(page)
    click(page, "Apply the table")
    expect(page.get_by_text("maps 3 names. Sync")).to_be_visible()
    service.sync()
    assert saved(shop)["aliasers"] == [{"type": "table", "file": "aliases/Users, HR & IT.csv"}]
    assert [service.ids(f"as={user}") for user in ("lee@x", "ann@x", "bob@x")] == [["1"], [], []]


def test_api_refuses_a_table_that_locks_everybody_out(shop, serve):
    (shop.folder / "members.csv").write_text("group,member\nbakers,dee\n")
    shop.stock().job["directories"] = {"staff": {"type": "file", "path": "members.csv"}}
    service = serve(shop)
    service.sync()
    data = b"ann,a@x\nbob,b@x\ncy,c@x\n"

    preview = service.call("PUT", "alias-tables/users.csv?preview=true", data)
    assert (preview["known_users"], preview["locked_out_examples"], "aliasers" in saved(shop)) == (4, ["dee"], False)
    service.call("PUT", "alias-tables/users.csv", data)
    service.sync()

    again = "alias-tables/users%20(1).csv"
    assert "would lock out every known user" in service.call("PUT", f"{again}?aliaser=0", data, status=409)["error"]
    assert "aliaser=1 to replace" in service.call("PUT", f"{again}?force=true", data, status=409)["error"]
    replaced = service.call("PUT", f"{again}?aliaser=1", data + b"dee,d@x\n")
    assert (replaced["is_new"], replaced["known_users"], replaced["locked_out"]) == (False, 4, 0)
    assert service.call("PUT", f"{again}?aliaser=0&force=true", data + b"adm,a@x\n")["is_new"]
