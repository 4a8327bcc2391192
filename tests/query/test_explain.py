"""`explain` finds the document or the cause, and believes the target and the source over the ledger."""

import shutil
import threading
import unicodedata

import pytest

from indexfeed.job.components import open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.ledger.forgotten import SourceIdentity
from indexfeed.model.content.file_urls import path_in
from indexfeed.query import deadline
from indexfeed.sources.files.source import FilesSource
from tests.servers.site import html
from tests.share import zipped

PAY = "hr/Größe 100%.txt"


@pytest.fixture
def synced(share):
    share.source |= {"acl": "public", "exclude": ["*.tmp"]}
    share.fill(PAY, "hr/plan.txt", "it/plan.txt", "it/only.txt", "wow!/a.txt", "it/Old.tmp")
    share.put("box.zip", zipped({"in/a.txt": "walnut"}))
    share.sync()
    return share


def test_every_spelling_of_a_path_finds_the_file(synced):
    whole = synced.root / PAY
    spellings = [str(whole), whole.as_uri(), f"{whole.as_uri()}#page=2", f'"{whole}"', f" {PAY}\n", f"./{PAY}"]
    spellings += [PAY.replace("/", "\\"), "HR/GRÖßE 100%.TXT", str(whole).lower(), unicodedata.normalize("NFD", PAY)]
    spellings += [whole.as_uri().replace("file://", "file://localhost"), f"{synced.root}/it/../{PAY}"]

    found = {one: synced.explain(one) for one in spellings}

    assert {one: (why["state"], why.get("id")) for one, why in found.items()} == dict.fromkeys(found, ("indexed", PAY))
    assert synced.explain(f"{synced.root}/box.zip!/in/a.txt")["id"] == "box.zip!/in/a.txt"
    assert synced.explain("BOX.zip!/IN/a.txt")["id"] == "box.zip!/in/a.txt"
    assert synced.explain(f"{synced.root}/wow!/a.txt")["id"] == "wow\\x21/a.txt"
    assert "id" not in synced.explain(PAY)


def test_name_or_foreign_path_lists_the_candidates(synced):
    assert synced.explain("PLAN.txt")["candidates"] == ["hr/plan.txt", "it/plan.txt"]
    assert synced.explain("only.txt")["reason"].endswith('did you mean "it/only.txt"?')
    assert synced.explain(r"\\fs1\docs\it\plan.txt")["candidates"] == ["it/plan.txt", "hr/plan.txt"]
    assert "it/plan.txt" in synced.run("explain", "docs", "plan.txt").stdout
    assert ["candidates" in synced.explain(name) for name in ("%", "plan_txt", "%.txt", "lan.txt")] == [False] * 4


def test_source_is_asked_about_a_file_that_no_run_has_listed(synced):
    synced.fill("hr/new.txt", "hr/Plan.txt")
    synced.put("new.zip", zipped({"a.txt": "pecan"}))

    for typed in ("hr/new.txt", str(synced.root / "HR/NEW.txt"), "hr/Plan.txt", "new.zip!/a.txt"):
        why = synced.explain(typed, "--as", "ann")
        assert (why["state"], why["finding"], why["visible"]) == ("pending", "new", False)
        assert "newer than that run" in why["reason"]
    assert "subfolders were not searched" in synced.explain("new.txt")["reason"]
    assert synced.explain("hr/no.txt")["reason"] == f'there is no file called "no.txt" in {synced.root}/hr'
    assert synced.explain((synced.root / "it/old.tmp").as_uri())["reason"] == "it matches exclude"


def test_deleted_file_that_is_back_is_pointed_out(synced):
    (synced.root / "it/only.txt").unlink()
    synced.sync()
    assert "again" not in synced.explain("it/only.txt")["reason"]

    synced.put("it/only.txt")

    assert synced.explain("it/only.txt")["reason"].endswith("the source has it again, and the next run reads it")


def test_nothing_is_told_of_files_outside_the_roots(synced):
    (synced.folder / "beside").mkdir()
    (synced.folder / "beside/here.txt").touch()
    (synced.root / "link").symlink_to(synced.folder / "beside")

    for start in (f"{synced.folder}/beside", f"{synced.root}/../beside", "../beside", "..\\beside", "link"):
        here, other = (synced.explain(f"{start}/{name}")["reason"] for name in ("here.txt", "none.txt"))
        assert here == other
    assert "is not the path of a file below" in synced.explain(f"{synced.folder}/beside/here.txt")["reason"]


def test_path_of_another_source_names_that_source(synced):
    synced.job["sources"]["notes"] = {"type": "push", "acl": "public"}

    assert synced.json("explain", "notes", str(synced.root / PAY))["other_sources"] == ["docs"]
    assert "other_sources" not in synced.json("explain", "notes", str(synced.root / "none.txt"))


def test_named_roots_begin_the_id(share):
    share.source |= {"acl": "public", "path": {"hr": "docs/a", "it": "docs/b"}}
    share.fill("a/x.txt", "b/x.txt")
    share.sync()
    share.put("b/new.txt")

    assert share.explain(str(share.root / "b/x.txt"))["id"] == "it/x.txt"
    assert (share.explain("new.txt")["id"], share.explain("new.txt")["finding"]) == ("it/new.txt", "new")


def test_source_that_is_gone_or_hangs_is_not_taken_for_an_absence(synced, monkeypatch):
    synced.root.rename(synced.folder / "away")
    assert "cannot be asked now: cannot list" in synced.explain("hr/no.txt")["reason"]

    release = threading.Event()
    monkeypatch.setattr(deadline, "PATIENCE_SECONDS", 1)
    monkeypatch.setattr(FilesSource, "ids_for", lambda *_: release.wait() and [])
    try:
        assert synced.explain("hr/no.txt")["reason"].endswith("no answer within 1 seconds")
        assert synced.explain("HR/plan.txt")["id"] == "hr/plan.txt"
    finally:
        release.set()


@pytest.mark.parametrize("which", ["shop", "pg_shop", "mysql_shop"])
def test_row_that_the_query_leaves_out(which, request):
    shop = request.getfixturevalue(which).stock()
    shop.source["query"] = "SELECT a.* FROM article a WHERE price > 2 OR price IS NULL ORDER BY id;"
    shop.json("sync")
    shop.sql("INSERT INTO article (id, price) VALUES (4, 9); UPDATE article SET price = 1 WHERE id = 1")

    def explain(id):
        why = shop.json("explain", "articles", id)
        return why["state"], why["reason"]

    left_out = "the table article has a row with this id, which the WHERE of the query leaves out"
    absent = ("unknown", "the source's query returns no row with this id, and the table article has none")
    assert explain("3") == ("skipped", left_out)
    assert [explain(id) for id in ("9", "3' OR '1'='1", "3 OR 1=1", "9" * 60)] == [absent] * 4
    assert explain("4")[0] == "pending"
    assert shop.json("explain", "articles", "02")["id"] == "2"
    with open_components(JobFile(shop.write())) as components:
        assert components.ledger.marks("sources.articles", "store").get("key_types") is None
    shop.json("sync")
    assert explain("1")[1].endswith(f"it still exists, but {left_out}")


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("SELECT id FROM article WHERE id < 3 LIMIT 2", "returns no row with this id"),
        ("SELECT a.id FROM article a, article b WHERE a.id = b.id - 1", "returns no row with this id"),
        ("SELECT a.id FROM article a JOIN article b ON a.id = b.id - 1", "a join or a subquery leaves it out"),
        ("SELECT id FROM (SELECT id FROM article WHERE id < 3)", "a join or a subquery leaves it out"),
        ("SELECT id FROM article WHERE 0", "the WHERE of the query leaves out"),
    ],
)
def test_table_is_not_said_to_lack_a_row_that_it_has(shop, query, reason):
    shop.stock().source.update(query=query, acl="public", map={})
    shop.run("sync")

    assert shop.json("explain", "articles", "3")["reason"].endswith(reason)


@pytest.mark.parametrize("which", ["shop", "pg_shop", "mysql_shop"])
def test_other_letter_case_or_a_link_finds_a_row(which, request):
    shop = request.getfixturevalue(which)
    shop.sql("CREATE TABLE article (id VARCHAR(20)); INSERT INTO article VALUES ('Ärger/Öl_1'), ('b^c/Öl_1')")
    shop.source["link"] = "https://shop.example/a/{id}"
    shop.json("sync")

    assert shop.json("explain", "articles", "ärger/öL_1")["id"] == "Ärger/Öl_1"
    assert shop.json("explain", "articles", "öl_1")["candidates"] == ["b^c/Öl_1", "Ärger/Öl_1"]
    assert shop.json("explain", "articles", shop.hit("b^c/Öl_1")["url"])["id"] == "b^c/Öl_1"


def test_address_in_another_spelling_finds_the_page(crawler):
    crawler.pages |= {"/": html("home", "/docs/", "/a b"), "/docs/": html("list"), "/a%20b": html("leaf")}
    crawler.sync()
    url = crawler.site.url
    crawler.site.log.clear()
    job = crawler.load()

    for typed in (f"{url}/docs", f"{url}/docs/index.html#top", f"{url[7:]}/docs/", f"https{url[4:]}/docs/", "/docs"):
        assert job.explain("site", typed).id == f"{url}/docs/"
    assert job.explain("site", f"{url.upper()}/DOCS/").id == f"{url}/docs/"
    assert job.explain("site", f"{url}/a b").id == f"{url}/a%20b"
    assert "the last crawl did not reach this address" in crawler.why("/orphan")
    assert crawler.site.asked() == []


def test_lost_or_restored_index_is_believed_over_the_ledger(shop):
    shop.stock().job["target"] = {"type": "local", "path": "index"}
    shop.json("sync")
    shutil.copytree(shop.folder / "index", shop.folder / "yesterday")
    shop.sql("UPDATE article SET owner = 'cy' WHERE id = 2; DELETE FROM article WHERE id = 3")
    shop.json("sync")

    def explain(id, user):
        why = shop.json("explain", "articles", id, "--as", user)
        return why["state"], why.get("finding"), why["visible"]

    shutil.rmtree(shop.folder / "index")
    assert explain("1", "ann") == ("pending", "lost", False)
    said = shop.run("explain", "articles", "1", "--as", "ann").stdout
    assert ("indexed" in said, "ann cannot see it: the index has lost it" in said) == (False, True)

    (shop.folder / "yesterday").rename(shop.folder / "index")
    assert explain("1", "ann") == ("indexed", None, True)
    assert (explain("2", "bob"), explain("3", "bob")) == (("pending", "altered", False), ("deleted", "extra", False))
    assert "bob may or may not see it" in shop.run("explain", "articles", "2", "--as", "bob").stdout

    shop.json("sync")
    assert explain("2", "cy") == ("indexed", None, True)


def test_lost_file_of_a_target_that_cannot_look_up(shop):
    shop.stock().job["target"] = {"type": "jsonl", "path": "out.jsonl"}
    shop.json("sync")
    assert shop.json("explain", "articles", "1")["state"] == "indexed"

    (shop.folder / "out.jsonl").unlink()

    assert shop.json("explain", "articles", "1")["finding"] == "lost"


def test_target_that_is_down_confirms_nothing(world):
    world.fill(1)
    world.sync()
    world.target_down = True

    why = world.load().explain("s", "d000", user="ann")

    assert (why.state, why.finding, why.visible) == ("unknown", "unreachable", False)
    assert why.reason.endswith("the target is down")


def test_forgotten_file_is_not_taken_for_a_new_one(synced):
    synced.put("hr/secret.txt")
    with open_components(JobFile(synced.write())) as components:
        components.ledger.forgotten.add(SourceIdentity("docs"), ["hr/secret.txt"])

    spellings = ("hr/secret.txt", "HR\\secret.txt", (synced.root / "hr/secret.txt").as_uri())

    assert [synced.explain(one)["state"] for one in spellings] == ["forgotten"] * 3


def test_user_whom_no_directory_could_list_is_pointed_out(shop):
    shop.stock().json("sync")

    assert shop.json("explain", "articles", "2", "--as", "di")["notes"] == [
        "the job has no directory, so user:di is in no group"
    ]
    assert "notes" not in shop.json("explain", "articles", "1", "--as", "di")


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("file:///srv/a%20b/%23%25.txt", "/srv/a b/#%.txt"),
        ("file:/srv/a@b/c", "/srv/a@b/c"),
        ("file:///C:/Users/a%20b.txt", r"C:\Users\a b.txt"),
        ("file://C:/a.txt", r"C:\a.txt"),
        ("file://fs1/docs/Ma%C3%9Fe.txt", r"\\fs1\docs\Maße.txt"),
        ("file://///fs1/docs/a.txt", r"\\fs1\docs\a.txt"),
        ("SMB://ann:word@fs1:445/docs/a@b.txt", r"\\fs1\docs\a@b.txt"),
        ("https://fs1/docs/a.txt", None),
        ("file:name", None),
    ],
)
def test_url_gives_a_path_that_its_system_opens(url, path):
    assert path_in(url) == path
