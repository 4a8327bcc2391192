"""The console under double clicks, stale pages, small screens and large holds."""

import ast
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from playwright.sync_api import expect

import indexfeed
from indexfeed.model.errors import storable
from indexfeed.service.console.formats import prose
from tests.service.browsing import PHONE, click, fits_its_window, log_in
from tests.service.served import TOKEN

LONG = "quarterly_reports_of_the_northern_regional_office_and_all_its_depots"[:60]
ONLY_ON_THE_COMMAND_LINE = (
    "cli/",
    "job/file/draft.py",
    "targets/sharepoint/target.py",
    "service/auth/tokens.py",
    "importers/",
    "operations/live/follow.py",
    "service/server.py",
    "job/file/job_file.py",
)


def hidden_fields(service, headers, path):
    text = service.request("GET", path, token=False, headers=headers).data.decode()
    return {name: re.search(f'name="{name}" value="(.*?)"', text)[1] for name in ("csrf", "once")}


def test_form_that_is_sent_again_takes_effect_once_and_gets_the_same_answer(shop, serve):
    service = serve(shop.stock())
    headers, _ = service.log_in()
    fields = hidden_fields(service, headers, "/runs")
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda _: service.form("/runs", headers, **fields), range(4)))
    service.wait(1)
    answers.append(service.form("/runs", headers, **fields))
    assert {answer.headers["Location"] for answer in answers} == {"/runs/1"} and len(service.get("runs")) == 1
    assert service.form("/runs", headers, **hidden_fields(service, headers, "/runs")).headers["Location"] == "/runs/2"

    fields = hidden_fields(service, headers, "/tokens") | {"name": "intranet", "role": "search"}
    with ThreadPoolExecutor(2) as threads:
        pages = list(threads.map(lambda _: service.form("/tokens", headers, **fields).data.decode(), range(2)))
    [token] = {re.search('id="token">(.*?)<', page)[1] for page in pages}
    assert service.ids("", token=token) == [] and len(service.get("tokens")) == 1


def test_double_clicks_in_the_browser_make_one_run_and_show_the_token(either_shop, serve, page):
    service = serve(either_shop.stock())
    log_in(page, service)
    page.get_by_role("button", name="Sync everything").dblclick(delay=5)
    expect(page.get_by_role("heading", level=1)).to_have_text("Run 1 OK")
    assert len(service.get("runs")) == 1
    click(page, "Tokens", "link")
    page.get_by_label("Name").fill("intranet")
    page.get_by_role("button", name="Make a token").dblclick(delay=5)
    assert service.ids("", token=page.locator("#token").inner_text()) == []


def test_logging_out_ends_each_login_of_that_browser_and_no_other(bakery):
    def log_in_with(headers=None, **fields):
        answer = bakery.form("/login", headers or {}, token=TOKEN, **fields)
        return {"Cookie": answer.headers["Set-Cookie"].partition(";")[0]}

    def is_alive(headers):
        return bakery.request("GET", "/runs", token=False, headers=headers).status == 200

    elsewhere, first = log_in_with(once="other page"), log_in_with()
    twin, last = log_in_with(first, once="one page"), log_in_with(first, once="one page")
    bakery.form("/logout", last, **hidden_fields(bakery, last, "/runs"))
    assert [is_alive(one) for one in (elsewhere, first, twin, last)] == [True, False, False, False]


def test_large_hold_is_searched_and_approved_only_with_its_count(either_shop, serve, page):
    shop = either_shop.bulk(1300)
    shop.sql("UPDATE article SET title = 'Zebra crossing' WHERE id IN (3, 999)")
    service = serve(shop)
    service.sync()
    shop.sql("DELETE FROM article WHERE id > 50")
    service.sync()
    log_in(page, service, "/held/articles")
    for text, ids in (("zebra", ["999"]), ("1299", ["1299"]), ('"', [])):
        page.get_by_label("Search what is held").fill(text)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert page.locator("tbody th").all_inner_texts() == ids

    page.get_by_label("Type 1,250 to approve").fill("125")
    click(page, "Approve 1,250 deletes")
    expect(page.get_by_role("status").last).to_contain_text("Nothing was approved")
    assert len(service.get("runs")) == 2
    page.get_by_label("Type 1,250 to approve").fill("1,250")
    click(page, "Approve 1,250 deletes")
    expect(page.get_by_role("heading", level=1)).to_have_text("Run 3 OK")
    assert len(service.ids()) == 50


def test_long_names_fit_a_phone_and_a_refresh_keeps_the_sideways_scrolling(shop, serve, page):
    shop.sql(f"CREATE TABLE article AS SELECT '{LONG * 3}' AS id, '{LONG * 2}' AS title, 'words' AS content")
    broken = shop.source | {"query": f"SELECT * FROM {LONG}{LONG}"}
    shop.job = {"name": LONG, "sources": {LONG: shop.source, f"{LONG[:50]}_too": broken}}
    service = serve(shop)
    service.post("tokens", {"name": LONG})
    service.sync()
    page.set_viewport_size(PHONE)
    log_in(page, service)
    paths = [
        "/runs",
        "/runs/1",
        "/failures",
        f"/failures/{LONG}",
        "/plan",
        "/search?q=*",
        "/settings",
        "/tokens",
        "/backup",
    ]
    paths += [f"/{name}?source={LONG}&id={LONG * 3}" for name in ("document", "forget")]
    paths += [f"/settings/form?place=sources.{LONG}", "/settings/text", "/exposure"]
    for path in paths:
        page.goto(service.url + path)
        assert fits_its_window(page), path
    shop.sql("DELETE FROM article")
    service.sync()
    for path in ("/held", f"/held/{LONG}", "/runs/2", "/"):
        page.goto(service.url + path)
        assert fits_its_window(page), path
        assert not re.search(r" --[a-z]|\b1 (deletes|documents)", page.locator("main").inner_text()), path
    expect(page.locator("#overview")).to_contain_text(f"no such table: {LONG}{LONG}")

    table = page.locator("#overview .scroll").first
    table.evaluate("one => { one.scrollLeft = 150; one.dataset.old = 1 }")
    expect(page.locator("[data-old]")).to_have_count(0)
    assert table.evaluate("one => one.scrollLeft") == 150


def test_long_reason_keeps_its_cause():
    reason = storable(f"the query {'x, ' * 2000} failed: no such table: article")
    assert len(reason) == 2000 and reason.endswith("no such table: article")


def messages(path):
    """Its texts, with a dot for each value. Docstrings are left out."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    inner = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    inner |= {id(part) for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in node.values}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "." for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in inner:
            yield node.value


def test_no_message_that_can_reach_the_console_names_a_flag_there():
    root = Path(indexfeed.__file__).parent
    paths = [
        path
        for path in root.rglob("*.py")
        if not path.relative_to(root).as_posix().startswith(ONLY_ON_THE_COMMAND_LINE)
    ]
    shown = {(path.name, str(prose(text))) for path in paths for text in messages(path) if " " in text}
    assert sorted(one for one in shown if re.search(r"(?<![\w-])--[a-z]{2}", one[1])) == []
