"""`forget` erases a document from the target and from every file of the state, and keeps it out."""

import json
import shutil
import sqlite3
import zlib
from base64 import b64decode
from contextlib import closing

import pytest
import tantivy

from indexfeed import Job
from indexfeed.job.components import open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.origin import identity_of
from indexfeed.operations.forget import keep_out
from indexfeed.service.runs import pushing
from indexfeed.sources.push.pushed import Push
from indexfeed.targets.local import generations
from tests import scans
from tests.conftest import need
from tests.servers.embeddings import EmbeddingService
from tests.servers.site import Page, html
from tests.share import zipped
from tests.sources.test_feed import rss

NAME, WORD = "quagga", "xylograph"


def traces(shop, *words):
    """The files of the state that have one of the words, and the words that the local index has in any segment."""
    state = shop.folder / ".indexfeed"
    files = [path for path in state.rglob("*") if path.is_file()]
    found = [path.name for path in files if any(word.encode() in path.read_bytes().lower() for word in words)]
    folder = generations.current(state / "index")
    if (folder / "meta.json").exists():  # its files are compressed
        searcher = tantivy.Index.open(str(folder)).searcher()
        found += [word for word in words if searcher.doc_freq("content", word) or searcher.doc_freq("title", word)]
        segments = {
            one["segment_id"].replace("-", "") for one in json.loads((folder / "meta.json").read_text())["segments"]
        }
        found += [path.name for path in folder.glob("*.store") if path.stem not in segments]
    return found


@pytest.fixture
def files(share):
    share.fill(*(f"other{number}.txt" for number in range(30)))
    share.put(f"hr/{NAME}.txt", f"first {WORD}")
    share.sync()
    share.put(f"hr/{NAME}.txt", "\n\n".join(f"{WORD} paragraph {number} " * 40 for number in range(20)))
    share.sync()
    return share


def test_document_and_its_earlier_versions_leave_every_file_and_stay_out(files):
    assert {"ledger.sqlite", WORD} <= set(traces(files, NAME, WORD))
    assert files.json("forget", "docs", f"hr/{NAME}.txt") == {"status": "ok", "documents": 1, "notes": []}
    assert traces(files, NAME, WORD) == [] and len(files.ids()) == 30
    assert files.json("status")["sources"]["docs"]["health"] == "ok"

    files.put(f"hr/{NAME}.txt", f"third {WORD}")
    for options in ((), ("--full",), ("--rebuild",)):
        assert "added" not in files.sync(*options)
        assert traces(files, NAME, WORD) == [] and len(files.ids()) == 30
    assert files.json("verify")["status"] == "ok"
    assert files.json("forget", "docs", f"hr/{NAME}.txt")["documents"] == 0


def test_it_stays_out_of_a_renamed_source_and_returns_when_it_is_allowed_again(files):
    files.json("forget", "docs", f"hr/{NAME}.txt")
    files.job["sources"] = {"papers": files.source}
    files.sync("--approve-deletes", status=3)
    assert files.ids(query=WORD) == []

    assert "is not a forgotten id" in files.error("forget", "papers", f"hr/{NAME}.txt", "other1.txt", "--undo")
    assert "added" not in files.sync("papers")
    files.json("forget", "papers", f"hr/{NAME}.txt", "--undo")
    assert files.sync("papers")["added"] == 1


def test_unknown_id_is_refused_unless_it_is_to_be_kept_out_anyway(files):
    assert "has no document 'later.txt'" in files.error("forget", "docs", "other1.txt", "later.txt")
    assert len(files.ids()) == 31
    files.json("forget", "docs", "later.txt", "--anyway")
    files.put("later.txt")
    assert "added" not in files.sync()


@pytest.mark.parametrize("id", [f"{NAME}.zip", f"all.zip!/{NAME}.zip", f"all.zip!/{NAME}.zip!/{NAME}.txt"])
def test_members_go_with_their_archive_and_can_go_alone(share, id):
    inner = zipped({f"{NAME}.txt": WORD})
    share.put(
        f"{NAME}.zip" if id == f"{NAME}.zip" else "all.zip",
        inner if id == f"{NAME}.zip" else zipped({f"{NAME}.zip": inner, "b.txt": "b"}),
    )
    share.put("c.txt")
    share.sync()
    before = share.ids()
    share.json("forget", "docs", id)
    left = [one for one in before if not one.startswith(id)]
    assert share.ids() == left != before
    share.sync("--full")
    assert share.ids() == left and traces(share, WORD, id) == []


def test_its_name_leaves_the_failures_and_the_history(share):
    share.fill(f"{NAME}.txt", "slow.txt")
    share.plug_in(
        "import time\n\ndef rule(doc):\n    time.sleep(0.05)\n    assert doc.id == 'slow.txt', doc.id\n    return doc",
        fenced=False,
    )
    share.sync(status=3)
    assert NAME in json.dumps(share.json("runs"))
    share.json("forget", "docs", f"{NAME}.txt")
    assert traces(share, NAME) == [] and share.json("failures") == []
    assert "slow.txt" in json.dumps(share.json("runs"))
    assert share.json("status")["sources"]["docs"]["health"] == "ok"
    share.sync()


def test_its_vectors_and_its_text_from_ocr_go(share):
    need(shutil.which("tesseract"), "Tesseract")
    share.put("scan.png", scans.scan("warehouse"))
    share.put("kept.txt")
    with EmbeddingService() as service:
        share.job["embedding"] = {"type": "openai", "url": service.url, "model": "words"}
        share.sync()

        def vectors():
            return sum(path.stat().st_size // 8 for path in share.folder.glob(".indexfeed/vectors/*/*.keys"))

        assert share.ids(query="warehouse") == ["scan.png"] and vectors() >= 2
        share.json("forget", "docs", "scan.png")
        assert vectors() == 1 and traces(share, "warehouse") == []
        with open_components(JobFile(share.path)) as components:
            assert not components.ledger.ocr_texts.any()
        assert share.json("verify")["status"] == "ok"


def test_forgotten_web_page_is_in_no_record_and_still_leads_to_the_pages_behind_it(crawler):
    def records():
        with closing(sqlite3.connect(crawler.folder / ".indexfeed/ledger.sqlite")) as ledger:
            values = ledger.execute("SELECT value FROM indexfeed_marks WHERE kind = 'store' AND name LIKE 'http%'")
            return b"".join(zlib.decompress(b64decode(value)) for (value,) in values).decode()

    crawler.pages |= {"/": html("home", f"/{NAME}", "/a"), f"/{NAME}": html(WORD, "/behind", "/dead")}
    crawler.pages |= {"/a": html("a"), "/behind": html("behind")}
    crawler.sync()
    assert NAME in records()
    crawler.load().forget("site", f"{crawler.site.url}/{NAME}")
    home = crawler.pages["/"]
    for page in (home, Page(status=503), home):
        assert traces(crawler, NAME, WORD) == [] and NAME not in records()
        crawler.pages["/"] = page
        crawler.sync()
        assert crawler.found() == ["/", "/a", "/behind"]


def test_forgotten_entry_leaves_the_archive_of_its_feed(crawler):
    del crawler.source["seeds"]
    crawler.source |= {"type": "feed", "urls": [f"{crawler.site.url}/feed"]}
    crawler.pages["/feed"] = rss(NAME, "b")
    crawler.sync()
    crawler.load().forget("site", f"{crawler.site.url}/feed#{NAME}")
    assert traces(crawler, NAME) == []
    crawler.pages["/feed"] = rss(NAME, "b", "c")
    assert crawler.sync() == {"added": 1, "unchanged": 1} and traces(crawler, NAME) == []


def test_file_of_operations_keeps_only_deletes_of_it_and_its_offsets(shop):
    shop.stock().job["target"] = {"type": "jsonl"}
    shop.json("sync")
    path = shop.folder / ".indexfeed/operations.jsonl"
    before = path.read_bytes().splitlines()
    assert "keeps the id" in shop.json("forget", "articles", "1")["notes"][0]
    after = path.read_bytes().splitlines()
    assert list(map(len, after[:3])) == list(map(len, before)) and traces(shop, "rye bread", "dense and sour") == []
    assert [line["op"] for line in map(json.loads, after) if line["id"] == "1"] == ["delete", "delete"]
    report = shop.json("sync")
    assert (report["unchanged"], report["sources"]["articles"]["notes"]) == (2, [])


@pytest.mark.engines
@pytest.mark.parametrize("kind", ["opensearch", "solr"])
def test_search_server_loses_it_with_a_ledger_on_postgres(shop, request, postgres, kind):
    shop.stock().job |= {"target": request.getfixturevalue(kind).new_index(), "name": "shop"}
    shop.job["ledger"] = postgres.new_database()
    shop.json("sync")
    assert len(shop.json("forget", "articles", "2")["notes"]) == 2
    shop.json("sync", "--full")
    assert shop.ids() == ["1", "3"] and shop.json("verify")["status"] == "ok"


def test_sync_deletes_what_an_interrupted_forget_has_left_and_health_asks_for_the_rest(files):
    with open_components(JobFile(files.path)) as components:
        keep_out(components, "docs", [f"hr/{NAME}.txt"])
    files.sync()
    assert files.ids(query=WORD) == [] and traces(files, NAME)
    assert "not yet erased everywhere" in files.run("status").stdout
    files.json("forget", "--finish")
    assert traces(files, NAME, WORD) == [] and files.json("status")["sources"]["docs"]["health"] == "ok"


def test_restored_index_loses_it_again(files):
    index = files.folder / ".indexfeed/index"
    shutil.copytree(index, files.folder / "copy")
    Job.load(files.path).forget("docs", f"hr/{NAME}.txt")
    shutil.rmtree(index)
    shutil.copytree(files.folder / "copy", index)
    files.sync()
    assert files.ids(query=WORD) == []
    files.json("forget", "--finish")
    assert traces(files, NAME, WORD) == []


def test_rows_whose_ids_only_look_like_its_members_stay(shop):
    shop.sql("CREATE TABLE article (id, title); INSERT INTO article VALUES ('x/#', 'a'), ('x/#!/b', 'b')")
    shop.json("sync")
    assert shop.json("forget", "articles", "x/#")["documents"] == 1
    shop.json("sync", "--full")
    assert shop.ids() == ["x/#!/b"] and shop.json("explain", "articles", "x/#!/b")["state"] == "indexed"


@pytest.mark.parametrize("name", ["articles", "renamed"])
def test_it_goes_under_both_names_of_a_renamed_source(shop, name):
    shop.stock().json("sync")
    shop.job["sources"] = {"renamed": shop.source}
    shop.json("sync", status=3)
    assert "so they are erased there too" in shop.json("forget", name, "2")["notes"][0]
    shop.json("sync", "--full", status=3)
    assert shop.ids() == ["1", "1", "3", "3"] and traces(shop, "brioche") == []


def test_it_stays_out_through_a_new_query_and_then_a_new_name(shop):
    shop.stock().json("sync")
    shop.json("forget", "articles", "2")
    shop.source["query"] += " WHERE price > 0"
    shop.json("sync")
    shop.job["sources"] = {"renamed": shop.source}
    assert shop.json("sync", "renamed")["added"] == 2


def test_file_stays_out_under_any_root_and_in_every_source(files):
    files.job["sources"]["hr"] = {"type": "files", "path": "docs/hr"}
    files.put("hr/kept.txt")
    files.sync()
    assert files.json("forget", "docs", f"hr/{NAME}.txt")["documents"] == 2
    (files.folder / "more").mkdir()
    files.job["sources"] = {"all": {"type": "files", "path": {"one": "docs", "two": "more"}}}
    assert files.sync("all")["added"] == 31 and traces(files, NAME, WORD) == []


def test_it_is_erased_from_an_index_whose_ledger_was_lost(files):
    for path in (files.folder / ".indexfeed").glob("ledger.sqlite*"):
        if path.is_file():
            path.unlink()
    files.json("forget", "docs", f"hr/{NAME}.txt", "--anyway")
    assert traces(files, NAME, WORD) == [] and len(files.ids()) == 30


def test_index_of_an_earlier_target_is_removed(files):
    files.job["target"] = {"type": "jsonl"}
    files.sync()
    files.json("forget", "docs", f"hr/{NAME}.txt")
    assert traces(files, WORD) == []


def test_no_command_shows_or_stores_it_again(share):
    share.put(f"hr/{NAME}.txt", WORD)
    share.fill("hr/a.txt")
    share.sync()
    assert "is a folder" in share.error("forget", "docs", "hr/", "--anyway")
    share.json("forget", "docs", f"hr/{NAME}.txt")
    assert NAME not in share.run("check").output
    assert "1 id was forgotten" in share.run("sync", "docs", "--id", f"hr/{NAME}.txt").stderr
    assert traces(share, NAME, WORD) == []


def test_failures_that_are_about_something_else_keep_their_text(shop):
    shop.bulk(1000).job["sources"]["other"] = shop.source | {"query": 'SELECT * FROM "1000"'}
    shop.run("sync")
    shop.json("forget", "articles", "1000")
    assert "no such table: 1000" in shop.json("status")["sources"]["other"]["concerns"][0]["error"]


def test_source_that_has_parted_from_its_twin_forgets_alone(shop):
    shop.stock().sql("CREATE TABLE invoice AS SELECT * FROM article")
    shop.json("sync")
    shop.json("forget", "articles", "1")
    shop.job["sources"]["invoices"] = invoices = dict(shop.source)
    shop.json("sync")
    invoices["query"] = "SELECT * FROM invoice"
    shop.json("sync")
    assert shop.json("forget", "invoices", "2")["notes"] == []
    assert 'back into "articles"' in shop.error("forget", "invoices", "1", "--undo")
    assert shop.json("sync", "--full", "articles")["updated"] == 2


def test_origin_has_the_account_and_not_its_password(shop):
    def origin(url):
        shop.source["url"] = url
        return identity_of(JobFile(shop.write()), None, "articles").origin

    assert origin("postgresql://uk:a@db/shop") == origin("postgresql://uk@db/shop") != origin("postgresql://de@db/shop")
    origins = set()
    for table in ("customer", "supplier"):
        shop.source["query"] = f"SELECT id::text FROM {table} WHERE mail LIKE '%@x'"
        origins.add(origin("postgresql://db/shop"))
    assert len(origins) == 2


def test_file_goes_from_the_source_that_its_source_has_replaced(files):
    files.job["sources"] = {"hr": {"type": "files", "path": "docs/hr"}}
    files.sync(status=3)
    assert files.json("forget", "hr", f"{NAME}.txt")["documents"] == 2 and traces(files, NAME, WORD) == []


def test_undo_in_one_source_lets_a_member_back_into_all(share):
    share.put("hr/a.zip", zipped({"b.txt": WORD}))
    share.job["sources"]["hr"] = {"type": "files", "path": "docs/hr"}
    share.sync()
    share.json("forget", "docs", "hr/a.zip!/b.txt")
    share.json("forget", "hr", "a.zip!/b.txt", "--undo")
    share.sync()
    assert share.ids(query=WORD) == ["a.zip!/b.txt", "hr/a.zip!/b.txt"]


def push(shop, name, *ids):
    pushing.store(JobFile(shop.write()), name, Push(documents=[{"id": id, "content": WORD} for id in ids]))


def test_copy_of_an_inbox_is_another_source(shop):
    shop.job["sources"] = {name: {"type": "push", "acl": "public"} for name in ("notes", "tickets")}
    push(shop, "notes", "a")
    shutil.copy(shop.folder / ".indexfeed/pushed/notes.sqlite", shop.folder / ".indexfeed/pushed/tickets.sqlite")
    shop.json("sync")
    assert shop.json("forget", "notes", "a")["documents"] == 1
    assert shop.json("sync", "--full")["sources"]["tickets"]["updated"] == 1


def test_pushed_id_stays_out_of_its_renamed_source(shop):
    shop.job["sources"] = {"notes": {"type": "push", "acl": "public"}}
    push(shop, "notes", NAME, "b", "c")
    shop.json("sync")
    shop.json("forget", "notes", NAME)
    pushed = shop.folder / ".indexfeed/pushed"
    (pushed / "notes.sqlite").rename(pushed / "memos.sqlite")
    shop.job["sources"] = {"memos": {"type": "push", "acl": "public"}}
    push(shop, "memos", NAME)
    assert shop.json("sync", "memos")["added"] == 2
    assert shop.json("forget", "memos", "b")["documents"] == 2

    shop.json("sync", status=3)
    shop.json("sync", "--approve-deletes")
    shop.job["sources"]["notes"] = {"type": "push", "acl": "public"}
    push(shop, "notes", NAME, "b")
    assert shop.json("sync", "notes")["added"] == 2


def test_backup_in_which_it_was_forgotten_again_wins_over_an_earlier_undo(shop):
    undone, again = str(shop.folder / "undone.backup"), str(shop.folder / "again.backup")
    shop.stock().json("sync")
    shop.json("forget", "articles", "2")
    shop.json("forget", "articles", "2", "--undo")
    shop.json("backup", undone)
    shop.json("forget", "articles", "2", "--anyway")
    shop.json("backup", again)
    shutil.rmtree(shop.folder / ".indexfeed")
    for path in (undone, again):
        shop.json("restore", path)
    shop.json("sync")
    assert shop.ids() == ["1", "3"]
