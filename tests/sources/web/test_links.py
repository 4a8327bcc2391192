"""A link is requested as a browser would request it, whatever its id is. One that gives no page is listed."""

import codecs

import pytest

from indexfeed.sources.web.markup import read_page
from tests.servers.site import Page, Site, html, redirect

HOST = "http://h.example"
IN_BROWSERS = [
    # The header's label, the page, and what Chromium requests. It leaves @ and { unescaped, where we escape them.
    ("windows-1252", '<a href="/köln?town=Köln">'.encode("cp1252"), "/k%C3%B6ln?town=K%F6ln"),
    ("ISO-8859-1", '<a href="/€?a=€&amp;b=&euro;">'.encode("cp1252"), "/%E2%82%AC?a=%80&b=%80"),
    ("ISO-8859-1", '<a href="/?a=Á">'.encode(), "/?a=%C3%81"),
    ("windows-1252", b'<a href="/?a=&#1078;&amp;b=%C3%B6">', "/?a=%26%231078%3B&b=%C3%B6"),
    (None, '<meta charset=windows-1251><a href="/ж?a=ж">'.encode("cp1251"), "/%D0%B6?a=%E6"),
    (None, '<meta http-equiv=Content-Type content="a/b; charset=koi8-r"><a href=?ж>'.encode("koi8-r"), "/?%D6"),
    ("koi8-r", '<meta charset=utf-8><a href="/?ж">'.encode("koi8-r"), "/?%D6"),
    ("Shift_JIS", '<a href="/?a=①日本">'.encode("cp932"), "/?a=%87%40%93%FA%96%7B"),
    ("gb2312", '<a href="/?a=中國">'.encode("gbk"), "/?a=%D6%D0%87%F8"),
    ("utf-16", '<a href="/?a=ö">'.encode("utf-16"), "/?a=%C3%B6"),
    ("windows-1252", codecs.BOM_UTF8 + '<a href="/ö?a=ö">'.encode(), "/%C3%B6?a=%C3%B6"),
    ("utf-8", '<a href="/ö?a=ö">'.encode(), "/%C3%B6?a=%C3%B6"),
    ("base64", '<meta charset=utf-8><a href="/?a=ö">'.encode(), "/?a=%C3%B6"),
    (None, '<base href="/schön/"><a href="größe?a=ö">'.encode("cp1252"), "/sch%C3%B6n/gr%C3%B6%C3%9Fe?a=%F6"),
]


def legacy(*links, encoding="windows-1252"):
    return Page(html("home", *links).body.encode(encoding), headers={"Content-Type": f"text/html; charset={encoding}"})


def dead_links(crawler):
    found = crawler.json("failures", "--links")
    site = crawler.site.url
    return {one["id"].removeprefix(site): ((one["found_on"] or "").removeprefix(site), one["reason"]) for one in found}


@pytest.mark.parametrize(("label", "data", "requested"), IN_BROWSERS)
def test_query_is_in_the_encoding_of_its_page_and_the_path_in_utf_8(label, data, requested):
    found = read_page(data, f"{HOST}/", label)

    assert [found.addresses.get(link, link) for link in found.links] == [HOST + requested]


@pytest.mark.parametrize(
    ("label", "data", "ids"),
    [
        ("windows-1252", b'<a href="/?a=\xf6">', ["/?a=%C3%B6"]),
        ("iso-8859-1", b'<a href="/?a=\x80">', ["/?a=%C2%80"]),
        (None, b'<a href="/?a=\xf6"></a><a href="/?a=\xfc">', ["/?a=%EF%BF%BD", "/?a=%FC"]),
    ],
)
def test_ids_are_those_that_released_ledgers_hold(label, data, ids):
    assert read_page(data, f"{HOST}/", label).links == [HOST + id for id in ids]


def test_links_seeds_redirects_and_canonical_links_keep_their_order(crawler):
    asked = ["/?z&a", "/canonical?z&a", "/db?OpenView&Count=30", "/list?town=K%F6ln", "/moved?z&a", "/x!/y", "/x!/z"]
    crawler.source["seeds"] = f"{crawler.site.url}/?z&a"
    crawler.pages |= dict.fromkeys(asked, html("page"))
    crawler.pages |= {
        "/?z&a": legacy("/db?OpenView&amp;utm_source=x&amp;Count=30", "/list?town=Köln", "/old", "/copy", "/x!/y"),
        "/old": redirect("/moved?z&a", 301),
        "/copy": html("copy", head='<link rel=canonical href="/canonical?z&a">'),
        "/x!/y": html("page", "z"),
    }

    assert (crawler.sync(), crawler.site.asked(404)) == ({"added": 7}, [])
    assert {id: hit.url.removeprefix(crawler.site.url) for id, hit in crawler.hits().items()} == dict(
        zip(
            [
                "/?a&z",
                "/canonical?a&z",
                "/db?Count=30&OpenView",
                "/list?town=K%C3%B6ln",
                "/moved?a&z",
                "/x%21/y",
                "/x%21/z",
            ],
            asked,
            strict=True,
        )
    )
    assert (crawler.sync(), crawler.site.asked(200)) == ({"unchanged": 7}, [])


def test_page_is_asked_for_as_linked_by_a_later_fetch_and_when_no_link_reaches_it(crawler):
    large = Page("walrus " * 200_000, headers={"Content-Type": "text/plain"})
    crawler.pages |= {"/": html("home", "/get?z&a"), "/get?z&a": large}
    assert (crawler.sync(), crawler.found("walrus")) == ({"added": 2}, ["/get?a&z"])

    crawler.pages |= {"/": html("home", "/new"), "/new": Page(status=500)}
    crawler.sync()

    assert (crawler.found("walrus"), crawler.site.asked(404)) == (["/get?a&z"], [])


def test_robots_rules_and_exclude_see_the_address_as_linked(crawler):
    crawler.pages |= {
        "/": legacy("/a?z&b", "/b?z&b", "/gr%F6%DFe"),
        "/robots.txt": Page("User-agent: *\nDisallow: /a?z"),
    }
    crawler.source["exclude"] = [r"/b\?z", "größe"]

    crawler.sync()

    assert (crawler.site.asked(), crawler.notes) == (["/"], "")


@pytest.mark.parametrize(
    ("encoding", "path", "name"),
    [
        ("windows-1252", "/M%FCller.txt", "Müller.txt"),
        ("windows-1251", "/%E6%F3%EA.txt", "жук.txt"),
        ("windows-1251", "/%E6/%D0%B6.txt", "ж.txt"),
    ],
)
def test_file_name_is_decoded_by_the_encoding_of_the_page_that_links_to_it(crawler, encoding, path, name):
    crawler.pages |= {"/": legacy(path, encoding=encoding), path: Page("text", headers={"Content-Type": "text/plain"})}

    crawler.sync()

    assert crawler.hits()[path].fields["name"] == name


def test_links_that_gave_no_page_are_counted_and_listed_until_they_are_mended(crawler):
    links = ["/a", "/typo", "/admin", "/ping", "/away", "/moved", "/barred", "/hidden"]
    crawler.pages |= {"/": html("home", *links), "/a": html("a", "/typo", "/old"), "/admin": Page(status=403)}
    crawler.pages |= {"/ping": redirect("/pong"), "/pong": redirect("/ping"), "/moved": redirect("/a", 301)}
    crawler.pages |= {"/away": redirect("http://127.0.0.1:1/"), "/old": redirect("/lost", 301)}
    crawler.pages["/robots.txt"] = Page("User-agent: *\nDisallow: /barred")
    crawler.pages["/hidden"] = html(head="<meta name=robots content=noindex>")
    assert dead_links(crawler) == {}

    for _ in range(2):
        crawler.sync()
        assert crawler.report.status == "ok"
        assert crawler.notes == "5 links gave no page (`indexfeed failures site --links`)"
    found = dead_links(crawler)
    assert "outside the scope" in found.pop("/away")[1]
    assert found == {
        "/typo": ("/", "the server answers 404"),
        "/admin": ("/", "the server refuses access (403)"),
        "/ping": ("/", "it redirects in a loop, or more than 10 times"),
        "/lost": ("/old", "the server answers 404"),
    }
    assert "/typo" in crawler.run("failures", "--links").output

    crawler.pages["/"] = html("home")
    crawler.sync()
    assert (crawler.notes, dead_links(crawler)) == ("", {})


def test_many_dead_links_on_several_hosts_are_all_listed(crawler):
    with Site() as other:
        crawler.pages["/"], other.pages["/"] = html("home", *map(str, range(210))), html("other", "typo")
        crawler.source |= {"seeds": [crawler.site.url, other.url], "by_host": True}

        crawler.sync()

    assert (len(dead_links(crawler)), crawler.notes.count("gave no page")) == (211, 2)
