"""What entries become: fields, text, links and downloaded bodies."""

import io
import zipfile
from datetime import UTC, datetime

import pytest

from indexfeed import Job, JobError
from tests.servers.connections import LOGIN_PAGE, PASSWORD, Answer, Connections, feed
from tests.social import notes
from tests.world.world import counts

GUID = "0f6ff7a2-5c3b-4e0e-9d55-3d0c6f1f7a01"


def serve(site, *entries):
    """These entries, as they are written, on one page."""
    inner = "".join(f"<entry>{entry}</entry>" for entry in entries)
    site.interfere = lambda one: one.kind == "seedlist" and feed(f"<wplc:timestamp>t</wplc:timestamp>{inner}")


@pytest.fixture
def files(social):
    social.source["apps"] = ["files"]
    return social


def test_fields_have_the_types_that_the_feed_and_the_entry_give(social, site):
    due = datetime(1971, 5, 6, 7, 8, 9, tzinfo=UTC)
    site.epoch_dates = True
    fields = {"likes": 12, "size": 2**40, "rating": 4.5, "due": due, "pinned": True, "state": "007", "tag": ["a", "b"]}
    described = (
        '<a:author><a:name>Ann Lee</a:name></a:author><a:category term="bread"/>'
        '<a:category term="page" scheme="http://www.ibm.com/xmlns/prod/sn/type"/>'
        '<w:field id="mixed">one <![CDATA[<two>]]></w:field>'
    )
    site.put("wikis", "typed", fields=fields, xml=described)
    site.put("wikis", "own", fields={"likes": "many", "state": "7"}, xml='<w:fieldInfo id="likes" type="string"/>')
    site.put("wikis", "bad", fields={"likes": ["3", "x"], "size": 2**70, "rating": "NaN", "URL": "javascript:x"})

    social.sync()

    found = {id.removeprefix("wikis/"): document["fields"] for id, document in social.indexed().items()}
    assert found["typed"] == fields | {
        "due": "1971-05-06T07:08:09Z",
        "mixed": "one <two>",
        "author": "Ann Lee",
        "keywords": ["bread"],
        "item_type": "page",
        "application": "wikis",
        "created": "2024-03-01T10:01:00Z",
        "modified": "2024-03-01T10:01:00Z",
        "url": f"{site.url}/wikis/app#/view/typed",
    }
    assert (found["own"]["likes"], found["own"]["state"]) == ("many", "7")
    assert (found["bad"]["likes"], found["bad"]["wplc_URL"]) == (["3", "x"], "javascript:x")
    assert [found["bad"].get(name) for name in ("size", "rating", "URL")] == [str(2**70), "NaN", None]
    assert "likes: kept as text, as 'x' is not of the type int" in social.load().explain("social", "wikis/bad").reason


def test_display_links_get_their_own_base(social, site):
    social.source["display_url"] = "https://social.example/front"
    serve(
        site,
        f'<id>a</id><link rel="alternate" href="/x"/><link rel="via" href="{site.url}/wikis/home#!/wiki/Tea time"/>',
        '<id>b</id><link rel="edit" href="/x"/><link href="/wikis/b?lang=en&amp;p=2"/>',
        '<id>c</id><link rel="alternate" href="https://elsewhere.example/c"/>',
        '<id>d</id><link rel="via" href="javascript:alert(1)"/>',
    )

    social.sync()

    assert {id[-1]: document["fields"].get("url") for id, document in social.indexed().items()} == {
        "a": "https://social.example/front/wikis/home#!/wiki/Tea%20time",
        "b": "https://social.example/front/wikis/b?lang=en&p=2",
        "c": "https://elsewhere.example/c",
        "d": None,
    }


def test_markup_becomes_text_and_text_stays_text(social, site):
    social.source["extraction"] = {"encoding": "cp1251"}
    xhtml = (
        '<h:div xmlns:h="http://www.w3.org/1999/xhtml"><h:p>a &lt;b&gt;</h:p><h:p>c</h:p><h:style>p{}</h:style></h:div>'
    )
    serve(
        site,
        '<id>html</id><title type="html">R&amp;amp;D &lt;b>pl&lt;/b>ans: 1 &lt; 2 > 0</title><summary>&lt;i></summary>'
        '<content type="html"><![CDATA[<p>Crème</p><p>brûlée<script>x()</script></p>]]></content>',
        f'<id>xhtml</id><title type="xhtml"><p>In <em>short</em></p></title><content type="xhtml">{xhtml}</content>',
        "<id>text</id><title>a &lt;b&gt; c</title><summary>x &lt;y&gt;</summary><content>x &lt;y&gt;</content>",
        "<id>controls</id><title>a\x0bb&#11;c&#55357;d&#x1F600;</title>",
    )

    social.sync()

    assert {id[6:]: (document["title"], document["content"]) for id, document in social.indexed().items()} == {
        "html": ("R&D plans: 1 < 2 > 0", "<i>\nCrème\nbrûlée"),
        "xhtml": ("In short", "a <b>\nc"),
        "text": ("a <b> c", "x <y>"),
        "controls": ("a?b?c?d😀", None),
    }


def test_character_reference_of_any_length_is_read(social, site):
    serve(site, f'<id>a</id><title type="html">a&amp;#{"9" * 5000};b</title><wplc:acl>public</wplc:acl>')

    assert (social.sync().added, [one["title"] for one in social.indexed().values()]) == (1, ["a\ufffdb"])


def test_one_odd_entry_costs_one_document(social, site):
    acl = "<wplc:acl>public</wplc:acl>"
    serve(site, f"<id>a</id>{acl}", f"<id>a!/b</id>{acl}", f"<id>c</id>{acl}")
    social.sync()
    serve(
        site,
        "<title>No id</title>",
        f'<id>a</id><wplc:action do="purge"/>{acl}',
        '<id>c</id><wplc:action do="delete"/>',
        f"<id>c</id><title>Restored</title>{acl}",
    )

    report = social.sync()

    assert (report.status, report.failed, report.updated) == ("partial", 2, 1)
    assert (social.readable(), len(social.indexed())) == (["wikis/a%21/b", "wikis/c"], 3)


def test_bodies_are_downloaded_and_extracted(files, site):
    files.source |= {"apps": ["files", "libraries", "wikis"], "extraction": {"max_size": "2KB", "ocr": False}}
    with zipfile.ZipFile(box := io.BytesIO(), "w") as archive:
        archive.writestr("inner.txt", "Packed words")
    site.upload("memo", "Memo.RTF", rb"{\rtf1 Quarterly figures}", type="application/octet-stream", text="For Ann")
    site.upload("box", "box.zip", box.getvalue(), type="application/zip")
    site.upload("form", "login.html", LOGIN_PAGE.body, type="text/html")
    site.upload("large", "large.txt", b"word " * 1000)
    site.upload("photo", "photo.png", b"\x89PNG", type="image/png")
    site.put("libraries", "doc", title="doc.txt", text="", body=b"From the library", type="text/plain")
    site.put("wikis", "page", text="", body=b"<p>A <b>wiki</b> page</p>", type="text/html")

    report = files.sync()

    assert (report.status, site.downloads()) == ("ok", ["box", "doc", "form", "large", "memo", "page"])
    assert {id: document["content"] for id, document in files.indexed().items()} == {
        "files/memo": "For Ann\n\nQuarterly figures",
        "files/box": None,
        "files/box!/inner.txt": "Packed words",
        "files/form": "Log in",
        "files/large": None,
        "files/photo": None,
        "libraries/doc": "From the library",
        "wikis/page": "A wiki page",
    }
    memo = files.indexed()["files/memo"]["fields"]
    assert (memo["name"], memo["extension"], memo["mime_type"]) == ("Memo.RTF", "rtf", "application/rtf")
    assert "larger than extraction.max_size" in files.load().explain("social", "files/large").reason
    ledger = b"".join(path.read_bytes() for path in files.folder.glob(".indexfeed/ledger.sqlite*") if path.is_file())
    assert not any(text in ledger for text in (b"Quarterly", b"For Ann", PASSWORD.encode()))


def test_only_what_a_document_shows_leads_to_a_download(files, site):
    site.upload("a", "a.txt", b"Words", fields={"likes": 1})
    site.upload("b", "b.txt", b"More words")
    files.sync()

    site.put("files", "a", acl=(GUID,))
    assert (counts(files.sync()), site.downloads()) == ({"acl_updated": 1, "unchanged": 1}, [])
    files.source |= {"timeout": "1m", "exclude": "tmp$", "public_tokens": ["everybody"], "page_size": 2}
    assert (counts(files.sync()), site.downloads()) == ({"acl_updated": 1, "unchanged": 1}, [])
    site.put("files", "b", body=b"Other words")
    assert (counts(files.sync()), site.downloads()) == ({"updated": 1, "unchanged": 1}, ["b"])


def test_patterns_choose_files_by_name_and_a_rename_applies_them(files, site):
    files.source |= {"apps": ["files", "wikis"], "include": [r"\.png$", r"\.jpg$"], "exclude": "^draft"}
    files.source["extraction"] = {"ocr": False}
    for id, name in {"a": "a.PNG", "b": "b.jpg", "c": "c.txt", "d": "Draft.png"}.items():
        site.upload(id, name, b"", type="")
    site.put("wikis", "page", title="Draft notes")
    assert (counts(files.sync()), site.downloads()) == ({"added": 3, "skipped": 2}, [])
    site.put("files", "a", title="draft of a.png")
    site.put("files", "d", title="d.png")

    files.sync()

    assert sorted(files.indexed()) == ["files/b", "files/d", "wikis/page"]
    assert "its name matches '^draft' in exclude" in files.json("explain", "social", "files/a")["reason"]
    assert "no pattern in include" in files.json("explain", "social", "files/c")["reason"]


def test_failed_downloads_keep_the_old_version_and_are_retried_without_a_full_crawl(files, site):
    with Connections() as other:
        troubles = {
            "busy": Answer(503),
            "denied": Answer(403),
            "elsewhere": Answer(302, headers={"Location": f"{other.url}/download/files/elsewhere"}),
            "login": LOGIN_PAGE,
            "lost": Answer(404),
            "redirected": Answer(302, headers={"Location": "/login"}),
            "untyped": Answer(200, LOGIN_PAGE.body),
        }
        for id in ["fine", *troubles]:
            site.upload(id, f"{id}.txt", b"Old")
        files.sync()
        for id in ["fine", *troubles]:
            site.put("files", id, body=b"New")
        site.interfere = lambda one: LOGIN_PAGE if one.path == "/login" else troubles.get(one.path.rpartition("/")[2])

        assert counts(files.sync()) == {"updated": 1, "failed": 7}
        assert (counts(files.sync()), site.downloads()) == ({"unchanged": 1, "failed": 7}, sorted(troubles))
        assert other.requests == []
    assert {id for id, document in files.indexed().items() if document["content"] != "Old"} == {"files/fine"}
    assert set(files.indexed()) - set(files.readable()) == {"files/denied"}
    troubles.clear()

    assert (counts(files.sync()), site.full_crawls()) == ({"updated": 7, "unchanged": 1}, [])
    assert len(site.asked("seedlist")) == 1 + 3
    assert ({document["content"] for document in files.indexed().values()}, len(files.readable())) == ({"New"}, 8)


def test_login_page_is_not_taken_for_a_body_that_is_a_page_too(social, site):
    for id in ("form", "redirected"):
        site.put("wikis", id, body=b"<p>Words</p>", type="text/html")
    answers = {
        "/download/wikis/form": LOGIN_PAGE,
        "/download/wikis/redirected": Answer(302, headers={"Location": "/login"}),
        "/login": Answer(200, b"<html>Choose how to log in</html>", {"Content-Type": "text/html"}),
    }
    site.interfere = lambda request: answers.get(request.path)

    assert (counts(social.sync()), social.indexed()) == ({"failed": 2}, {})
    assert "is it a login page?" in social.run("failures").stdout


def test_body_on_another_site_is_not_requested(files, site):
    with Connections() as other:
        serve(site, f'<id>a</id><title>a.txt</title><content type="text/plain" src="{other.url}/download/files/a"/>')

        assert (files.sync().failed, other.requests) == (1, [])
    assert "is not on the site that url names" in files.load().explain("social", "files/a").reason


def test_failed_file_that_the_feed_tells_of_again_needs_no_full_crawl(files, site):
    files.sync()
    for id in "ab":
        site.upload(id, f"{id}.txt", b"Words")
    site.interfere = lambda request: request.kind == "download" and Answer(503)
    files.sync()
    site.remove("files", "a")
    site.put("files", "b", title="b2.txt")

    assert (files.sync().failed, site.downloads(), len(site.asked("seedlist"))) == (1, ["b"], 1)


def test_failed_file_that_has_left_its_page_leads_to_a_full_crawl(files, site):
    files.sync()
    site.upload("a", "a.txt", b"Words")
    site.interfere = lambda request: request.kind == "download" and Answer(503)
    files.sync()
    site.remove("files", "a", reported=False)

    report = files.sync()

    assert (report.status, report.failed, site.full_crawls()) == ("ok", 0, ["files"])
    assert "no longer on the page where it was seen" in notes(report)


def test_check_prints_what_it_understood_of_each_first_page(social, site):
    social.source |= {"apps": ["wikis", "profiles", "blogs"], "deleted_profile": {"state": "gone", "stat": "gone"}}
    site.put("wikis", "a", fields={"likes": 1, "extra": "x"})
    site.put("wikis", "b", acl=(GUID, "PUBLIC"))
    site.put("wikis", "c", acl=())
    site.put("wikis", "d")
    site.put("profiles", "p", fields={"state": "gone"})

    part = social.json("check")["parts"]["sources.social"]

    assert part["notes"][:5] == [
        f"wikis: 3 entries, and the next link {site.url}/wikis/seedlist/myserver?State=-1%3A5&Start=3&Range=3&",
        "  actions: 3 insert",
        "  read as: 3 with text",
        f"  ACL tokens: 1 public (public); 1 ids of users, groups or communities ({GUID}); 1 others (PUBLIC); "
        "1 entry has none, so nobody finds it",
        "  fields: extra (no type), likes (int)",
    ]
    assert "  read as: 1 deleted" in part["notes"]
    assert part["notes"][-2:] == [
        "  deleted_profile names the field stat, which no entry of this page has",
        "blogs: 0 entries, and the timestamp A+blogs/5=",
    ]
    assert [sample["id"] for sample in part["samples"]] == ["wikis/a", "wikis/b", "wikis/c"]


def test_check_fails_for_any_application_that_a_sync_would_fail_on(social, site):
    del social.source["apps"]
    site.fill("activities", 3)
    site.interfere = lambda request: {"forums": feed(""), "wikis": LOGIN_PAGE}.get(request.app)

    result = social.run("check")

    assert (result.exit_code, "cannot read forums, wikis" in result.stderr) == (1, True)
    assert all(
        text in result.stdout
        for text in ("activities: 3 entries", "forums: 0 entries, and neither a timestamp nor a next link", "<html>")
    )


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"apps": ["wikis", "file"]}, 'apps[2]: is not known; did you mean "files"?'),
        ({"apps": []}, "apps: must not be empty"),
        ({"url": "connections.example"}, "url: must be an address such as"),
        ({"url": "https://connections.example/homepage?lang=en"}, "url: must be the site's address alone"),
        ({"paths": {"files": "https://other.example/x"}}, "paths.files: must be a path below url"),
        ({"full_crawl_every": 7}, "full_crawl_every: write a duration with its unit"),
        ({"full_crawl_every": {"profile": "1d"}}, 'full_crawl_every.profile: is not known; did you mean "profiles"?'),
        ({"exclude": ["*.tmp"]}, "exclude[1]: is not a regular expression"),
    ],
)
def test_mistake_in_the_job_is_named(social, setting, message):
    social.source |= setting

    with pytest.raises(JobError) as error:
        Job.load(social.write())

    assert f"sources.social.{message}" in str(error.value)


@pytest.mark.parametrize("raw", [b"\xef\xbf\xbf", b"\xef\xbf\xbe", b"\xed\xa0\xbd"])
def test_code_that_is_no_character_costs_nothing(social, site, raw):
    page = feed("<wplc:timestamp>t</wplc:timestamp><entry><id>a</id><title>a@\ufffd\ud7ff</title></entry>")
    site.interfere = lambda _: page._replace(body=page.body.replace(b"@", raw))

    social.sync()

    assert social.indexed()["wikis/a"]["title"] == "a?\ufffd\ud7ff"


def test_file_without_a_date_is_downloaded_whenever_it_is_listed(files, site):
    serve(site, '<id>a</id><title>a.txt</title><content type="text/plain" src="/download/files/a"/>')
    for body in ("first", "second"):
        site.upload("a", "a.txt", body.encode())
        files.sync()
        assert files.indexed()["files/a"]["content"] == body


def test_patterns_also_apply_to_a_file_without_a_download(files, site):
    files.source["exclude"] = r"\.tmp$"
    serve(site, "<id>a</id><title>a.tmp</title>", "<id>b</id><title>b.txt</title>")

    assert (files.sync().skipped, list(files.indexed())) == (1, ["files/b"])
