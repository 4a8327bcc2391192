"""The search page and a document's page, in a browser."""

import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.service.browsing import PHONE, click, fits_its_window, log_in

ODD_QUERIES = ['words"', '"words about', "words OR number", "words OR", "words NOT", "words \\", "-17", "*", "(words"]


def catalogue(shop):
    """120 articles by 15 authors, whose names hold what the query language takes for syntax."""
    shop.bulk(120).source["query"] = (
        """SELECT *, id AS price, 'Lee "' || (id % 15) || '\\ OR' AS author, 'k' || (id % 2) AS kind FROM article"""
    )
    shop.json("sync")
    return shop


def total(page):
    return int(page.locator("#total").inner_text().split()[0])


def follow(page, link):
    with page.expect_navigation():
        link.click()


def test_hits_are_sorted_paged_and_narrowed(either_shop, serve, page):
    service = serve(catalogue(either_shop))
    log_in(page, service, "/search?q=words")
    titles, pager = page.locator(".hits h2 a"), page.get_by_label("Pages of hits")
    expect(page.get_by_role("heading", name="Why is a document missing?")).to_be_visible()

    page.get_by_label("Sort by").select_option("price:desc")
    expect(titles.first).to_have_text("Article 120")
    follow(page, pager.get_by_role("link", name="12", exact=True))
    expect(titles).to_have_text([f"Article {number}" for number in range(10, 0, -1)])
    expect(pager.get_by_role("link")).to_have_text(["Previous", "1", "10", "11", "12"])
    page.goto(page.url.replace("page=12", "page=99999"))
    expect(pager.locator("[aria-current]")).to_have_text("12")

    for name in ("knd", "kind"):
        page.get_by_label("Count by a field").fill(name)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert page.get_by_text('Cannot facet by "knd": no document has that field').count() == (name == "knd")
        assert total(page) == 120
    assert "knd" not in page.url

    expect(page.locator(".facet a:visible")).to_have_count(12)
    page.get_by_text("5 more").click()
    follow(page, page.get_by_role("link", name='Lee "9\\ OR'))
    follow(page, page.get_by_role("link", name="k1"))
    expect(titles).to_have_text(["Article 99", "Article 69", "Article 39", "Article 9"])
    page.set_viewport_size(PHONE)
    assert fits_its_window(page)
    follow(page, page.get_by_label("Filters").get_by_role("link", name="author"))
    assert total(page) == 60

    for query, mode in [*((query, "all") for query in ODD_QUERIES), ('which "words', "best"), ("*", "best")]:
        page.goto(f"{service.url}/search?{urlencode({'q': query, 'mode': mode})}")
        value = page.locator(".facet a").first
        count = int(value.locator("span").inner_text())
        follow(page, value)
        assert (query, total(page), page.get_by_label("Query").input_value()) == (query, count, query)

    page.goto(f"{service.url}/search?q=words&sort=prize:asc")
    expect(page.get_by_text('Cannot sort by "prize"')).to_be_visible()
    assert (total(page), page.get_by_label("Sort by").input_value()) == (120, "")


def test_page_does_not_vouch_for_a_lost_index(either_shop, serve, page, request):
    shop = either_shop.stock()
    target = shop.job.setdefault("target", {"type": "local", "path": "index"})
    shop.json("sync")
    service = serve(shop)
    log_in(page, service, "/document?source=articles&id=1&as=ann")
    expect(page.locator("#verdict")).to_contain_text("ann can see it")
    expect(page.get_by_role("link", name="Forget this document")).to_have_attribute(
        "href", "/forget?source=articles&id=1"
    )

    if target["type"] == "local":
        shutil.rmtree(shop.folder / "index")
    else:
        request.getfixturevalue("opensearch").drop(target["index"])
    page.reload()

    expect(page.get_by_role("heading", level=1)).to_contain_text("Lost by the index")
    expect(page.locator("#verdict")).to_contain_text("ann cannot see it: the index has lost it")
    assert "known user" not in page.locator("main").inner_text()
    view = service.get("document?source=articles&id=1&as=ann")
    assert view["explanation"] == shop.json("explain", "articles", "1", "--as", "ann")
    assert (view["access"]["state"], view["access"]["users"]) == ("pending", [])


@pytest.mark.parametrize("has_clipboard_api", [True, False])
def test_path_is_copied_and_leads_back_to_its_document(share, serve, page, has_clipboard_api):
    share.source["acl"] = "public"
    path = share.put("hr/Maße & #1.txt", "walnut")
    share.fill("hr/plan.txt", "it/plan.txt")
    share.sync()
    if not has_clipboard_api:  # as on plain http
        page.add_init_script("delete Navigator.prototype.clipboard")
    log_in(page, serve(share), "/search?q=walnut")

    click(page, "Copy path")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    page.get_by_label("Id", exact=True).press("ControlOrMeta+V")
    expect(page.get_by_label("Id", exact=True)).to_have_value(str(path))
    click(page, "Explain")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Indexed")
    expect(page.locator("#asked")).to_contain_text("Its id is hr/Maße & #1.txt")

    page.go_back()
    page.get_by_label("Id", exact=True).fill("plan.txt")
    click(page, "Explain")
    expect(page.locator("#candidates a")).to_have_text(["hr/plan.txt", "it/plan.txt"])
    assert page.get_by_text("Forget this document").count() == 0


def test_stranger_and_failed_directory_are_pointed_out(shop, serve, page):
    shop.stock().job["directories"] = {"staff": {"type": "sql", "url": shop.url, "query": "SELECT * FROM member"}}
    shop.run("sync")
    service = serve(shop)
    log_in(page, service)

    def notices(user):
        said = []
        for path in ("/search?q=*", "/document?source=articles&id=2"):
            page.goto(f"{service.url}{path}&as={user}")
            text = page.locator("main").inner_text()
            said.append(("No directory lists" in text, 'directory "staff" failed' in text and "no such table" in text))
        assert said[0] == said[1]
        return said[0]

    for path in ("/search?as=dee", "/document?source=articles&id=2&as=dee"):
        text = service.request("GET", path, token=False, headers=service.log_in()[0]).data.decode()
        assert "has not been synced yet" in text and "no such table" in text
    shop.sql("CREATE TABLE member AS SELECT 'bakers' AS group_name, 'dee' AS member")
    service.sync()
    assert (notices("dee"), notices("dea")) == ((False, False), (True, False))
    shop.sql("DROP TABLE member")
    service.sync()
    assert (notices("dee"), notices("dea")) == ((False, True), (True, True))
