"""Searching the embedded index."""

import shutil
import sys
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from indexfeed import Acl, Delete, Document, Job, JobError, SetAcl, Upsert
from indexfeed.model.content.document import pack
from indexfeed.model.contracts.search import Everything, FacetValue, Search
from indexfeed.targets.local import layout, writer
from indexfeed.targets.local.target import LocalTarget
from indexfeed.targets.searching.analysis import prepare
from indexfeed.testing.harness import MemoryContext, build
from tests.world.world import World, counts

DOCUMENTS = {
    "run": (
        "Running shoes",
        "Light and quick",
        {"price": Decimal("10.50"), "brand": "Émile", "day": date(2024, 2, 29)},
    ),
    "jog": ("Socks", "For people who run, and run far", {"price": 100, "brand": "acme", "tags": ["wool blend", "red"]}),
    "cafe": (
        "Café crème",
        "Un e\u0301le\u0300ve à la Straße",
        {"price": 5.5, "brand": "Zed", "day": date(9999, 12, 31)},
    ),
    "tokyo": (
        "東京の天気",
        "明日は晴れです。カタカナ、iPhone手机",
        {"brand": "acme", "day": datetime(2024, 3, 1, 0, 30, tzinfo=UTC)},
    ),
    "kyoto": ("京都", "東の都、京", {"price": -2, "sold": True, "serial": 2**53 + 1}),
    "html": (
        "<i>Tags</i>",
        "Use <script>alert(1)</script> & the brown fox at 10:30",
        {"serial": 2**53, "odd name.x": "kept"},
    ),
    "secret": ("Secret fox", "The brown dogs", {"brand": "hush", "price": 7}),
}


def stock(folder, **target):
    world = World(folder)
    world.job["target"] = {"type": "local", **target}
    world.plug_in("def rule(doc):\n    doc.title = doc.fields.pop('heading', None)\n    return doc")
    for id, (title, content, fields) in DOCUMENTS.items():
        world.put(
            id, content, fields={"heading": title, **fields}, acl=Acl({"user:ann" if id == "secret" else "public"})
        )
    assert world.sync().status == "ok"
    return world


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return stock(tmp_path_factory.mktemp("local")).load()


def ids(job, query, **options):
    return [hit.id for hit in job.search(query, everything=True, **options).hits]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("runs", "jog run"),
        ("cafe CREME", "cafe"),
        ("élève strasse", "cafe"),
        ("東京", "tokyo"),
        ("天気 晴れ", "tokyo"),
        ("ｶﾀｶﾅ iphone 手机", "tokyo"),
        ('"brown fox"', "html"),
        ("“fox brown”", ""),
        ("brown fox", "html secret"),
        ("brown -dogs", "html"),
        ("brown AND NOT (dogs OR script)", ""),
        ("socks OR shoes light", "jog run"),
        ("sho*", "run"),
        ("running*", "run"),
        ("title:fox", "secret"),
        ("BRAND:emile", "run"),
        ("brand:(zed OR hush)", "cafe secret"),
        ("acme", "jog tokyo"),
        ('tags:"wool blend"', "jog"),
        ('tags:"blend red"', ""),
        ("tags:*", "jog"),
        ('"odd name.x":kept', "html"),
        ("sold:true", "kyoto"),
        ("id:run", "run"),
        ("source:s socks", "jog"),
        ("source:other", ""),
        ("price:10.5", "run"),
        ("100", "jog"),
        ("price:[5.5 TO 11]", "cafe run secret"),
        ("price:{5.5 to 11]", "run secret"),
        ("price:[* TO 0]", "kyoto"),
        ("price:>=100", "jog"),
        ("price:[9 TO 1]", ""),
        ("serial:9007199254740993", "kyoto"),
        ("day:2024", "run tokyo"),
        ("day:[2024-01 TO 2024-02]", "run"),
        ("day:>2024-02-29", "cafe tokyo"),
        ("day:<=2024-03-01T02:29+02:00", "run"),
        ("day:9999-12-31", "cafe"),
        ("10:30", "html"),
        ("[dogs", "secret"),
        ("{dogs}", "secret"),
        ('dogs"', "secret"),
        ('"the dogs', "secret"),
        ("((dogs) - fox", "secret"),
        ("dogs) OR", "secret"),
        ("allow:public", ""),
        ("key:layout", ""),
        ("", ""),
    ],
)
def test_query_finds(job, query, expected):
    assert sorted(ids(job, query)) == expected.split()


@given(
    st.lists(
        st.sampled_from([*'"()[]{}:*-<>\\ \0\ud800', "fox", "price", "day", " OR ", "NOT ", " TO ", "5", "京"]),
        max_size=12,
    )
)
def test_no_query_crashes_or_leaks(job, pieces):
    try:
        hits = job.search("".join(pieces)).hits
    except JobError as error:
        assert "range" in str(error)
    else:
        assert "secret" not in [hit.id for hit in hits]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("(" * 20_000, "the limit is 2,000"),
        ("(" * 40 + "a" + ")" * 40, "more than 30 deep"),
        ("a " * 400, "more than 300 words"),
        ("price:[cheap TO dear]", "needs numbers"),
        ("brand:>5", "not a searchable number or date field"),
    ],
)
def test_query_past_a_limit_or_with_a_senseless_range_is_refused(job, query, message):
    with pytest.raises(JobError, match=message):
        job.search(query)


def test_title_outweighs_content(job):
    assert ids(job, "run") == ["run", "jog"]


@pytest.mark.parametrize(
    ("sort", "expected"),
    [
        ("price", "kyoto cafe secret run jog"),
        ("price:desc", "jog run secret cafe kyoto"),
        ("-day", "cafe tokyo run"),
        ("title", "html cafe run secret jog"),
        ("-brand", "cafe secret run"),
    ],
)
def test_sorting_puts_documents_without_the_field_last(job, sort, expected):
    found = ids(job, "*", sort=sort)

    assert (found[: len(expected.split())], len(found)) == (expected.split(), len(DOCUMENTS))


def test_pages_cover_every_hit_once(job):
    pages = [ids(job, "*", limit=3, offset=offset) for offset in (0, 3, 6, 9)]

    assert sorted(id for page in pages for id in page) == sorted(DOCUMENTS)
    assert (job.search("*", limit=0).total, job.search("*", limit=0).hits) == (6, [])


def test_totals_and_facets_are_trimmed(job):
    def facets(user):
        results = job.search("*", user=user, facets=["brand", "price"])
        return results.total, {name: [(v.value, v.count) for v in values] for name, values in results.facets.items()}

    assert facets("bob") == (
        6,
        {"brand": [("acme", 2), ("Zed", 1), ("Émile", 1)], "price": [("-2", 1), ("10.5", 1), ("100", 1), ("5.5", 1)]},
    )
    assert facets("ann")[0] == 7
    assert ("hush", 1) in facets("ann")[1]["brand"]
    assert job.search("NOT socks OR dogs", user="bob").total == 5


@pytest.mark.parametrize(
    ("query", "snippet"),
    [
        ('"brown fox"', "Use &lt;script&gt;alert(1)&lt;/script&gt; &amp; the <b>brown fox</b> at 10:30"),
        ("running far", "For people who <b>run</b>, and <b>run</b> <b>far</b>"),
        ("eleve", "Un <b>e\u0301le\u0300ve</b> à la Straße"),
        ("晴れ", "明日は<b>晴れ</b>です。カタカナ、iPhone手机"),
        ("socks", "<b>Socks</b>"),
        ("price:100", "For people who run, and run far"),
    ],
)
def test_snippet_marks_matches_in_escaped_text(job, query, snippet):
    assert job.search(query).hits[0].snippet == snippet


def test_snippet_of_a_long_text_is_the_passage_with_most_of_the_words(tmp_path):
    world = stock(tmp_path)
    world.put("long", "alpha " + "filler " * 500 + "alpha beside omega " + "filler " * 500)
    world.sync()

    snippet = world.load().search("alpha omega").hits[0].snippet

    assert "filler <b>alpha</b> beside <b>omega</b> filler" in snippet
    assert len(snippet) < 230


def test_field_options_apply_without_reading_the_source(tmp_path):
    world = stock(tmp_path)
    world.job["target"]["fields"] = {
        "Brand": {"searchable": False},
        "price": {"sortable": False},
        "tags": {"returnable": False},
        "content": {"returnable": False},
    }

    assert (counts(world.sync()), world.fetched) == ({"unchanged": 7}, [])
    job = world.load()
    [hit] = job.search("wool people price:>50").hits
    assert (hit.fields, hit.snippet) == ({"price": 100, "brand": "acme"}, "")
    assert ids(job, "acme") == ids(job, "brand:acme") == []
    with pytest.raises(JobError, match="sortable = false"):
        job.search("*", sort="price")
    with pytest.raises(JobError, match="returnable = false"):
        job.search("*", facets=["tags"])


def test_change_of_language_stems_again_and_keeps_permissions(tmp_path):
    world = stock(tmp_path)
    world.put("haus", "Häuser")
    world.sync()
    assert ids(world.load(), "haus") == []

    world.job["target"]["language"] = "german"
    world.sync()

    assert (ids(world.load(), "haus"), world.load().search("*").total) == (["haus"], 7)


def test_change_of_permissions_keeps_every_field_searchable(tmp_path):
    world = stock(tmp_path)
    before = world.load().search("id:run").hits

    world.put("run", acl=Acl({"user:bob"}))
    world.sync()

    assert world.load().search("id:run day:2024-02 price:[10 TO 11]", user="bob").hits == before
    assert world.load().search("id:run").total == 0


def test_more_fields_than_columns_stay_searchable(tmp_path):
    world = stock(tmp_path)
    world.put("wide", fields={f"t{n}": f"word{n}" for n in range(300)} | {f"n{n}": 5000 + n for n in range(300)})
    world.sync()
    job = world.load()

    assert ids(job, "word299 t299:word299 n299:5299 5299 t299:*") == ["wide"]
    with pytest.raises(JobError, match="has run out of columns"):
        job.search("*", sort="n299")


def test_index_is_searchable_while_it_is_written_and_writers_take_turns_losing_nothing(shop):
    shop.stock().job["name"] = "shop"
    shop.job["sources"]["copies"] = shop.source
    job = Job.load(shop.write())
    job.sync()
    shop.sql("DELETE FROM article WHERE id = 3")

    with closing(build(LocalTarget, {}, MemoryContext(shop.folder, "shop"))) as first:
        first.write("copies", [Delete("1")])
        assert job.search("*", everything=True).total == 6
        report = job.sync("articles")
        first.write("copies", [Delete("2")])
        first.commit("copies", "marker")
        assert first.markers().keys() == {"articles", "copies"}

    assert (report.deleted, sorted(ids(job, "source:articles")), ids(job, "source:copies")) == (1, ["1", "2"], ["3"])


def test_deleted_index_is_refilled(shop):
    shop.stock().json("sync")

    shutil.rmtree(shop.folder / ".indexfeed/index")

    assert (counts(shop.json("sync")), shop.ids()) == ({"added": 3}, ["1", "2", "3"])


def test_damaged_index_gets_a_message_with_the_mend(shop):
    shop.stock().json("sync")

    (shop.folder / ".indexfeed/index/meta.json").write_text("{")

    assert "move the folder away" in shop.error("sync", status=1)


def test_index_from_a_newer_version_is_refused(shop, monkeypatch):
    shop.stock().json("sync")

    monkeypatch.setattr("indexfeed.targets.local.store.FORMAT", layout.FORMAT - 1)

    assert "written by a newer indexfeed" in shop.error("sync", status=1)


def test_operator_pages_through_everything_once_across_commits(tmp_path):
    world = World(tmp_path, "local")
    for prefix in "abc":
        world.fill(4, prefix)
        world.sync()
    world.remove("b001")
    world.sync()

    with world.engine() as target:
        pages = [target.search(Search(Everything(), 3, offset), None) for offset in range(0, 15, 3)]
        world.put("late")
        world.sync()
        later = target.search(Search(Everything(), 0, optional_facets=("source", "no such field")), None)

    assert sorted(hit.id for page in pages for hit in page.hits) == sorted(world.things.keys() - {"late"})
    assert ({page.total for page in pages}, later.total, later.facets) == ({11}, 12, {"source": [FacetValue("s", 12)]})


@pytest.mark.skipif(sys.platform == "win32", reason="there, small documents are committed early too")
@pytest.mark.parametrize(("count", "words", "is_early"), [(50, 10, False), (3, 1000, True)])
def test_large_documents_are_committed_before_they_pile_up_but_under_the_old_marker(
    tmp_path, monkeypatch, count, words, is_early
):
    monkeypatch.setattr(writer, "_QUEUED_DOCUMENTS", 10)
    monkeypatch.setattr(writer, "_QUEUED_BYTES", 2000)
    documents = [Document(str(number), content="word " * words) for number in range(count)]
    before, after = Acl(["user:before"]), Acl(["user:after"])

    with closing(build(LocalTarget, {}, MemoryContext(tmp_path, "test"))) as target:
        target.commit("s", "first")
        for document in documents:
            target.write("s", [Upsert(document.id, document, before, "hash", pack(document))])
        written = target.count("s"), target.markers()
        target.commit("s", "second")
        target.write("s", [SetAcl(document.id, after) for document in documents])
        changed = target.search(Search(Everything()), {"user:after"}).total, target.markers()

    assert written == (count * is_early, {"s": "first"})
    assert changed == (count * is_early, {"s": "second"})


@pytest.mark.parametrize("others", [0, 4, 5, 6, 13])
def test_later_version_in_one_write_replaces_the_earlier_one(tmp_path, others):
    def upsert(id, text, new):
        document = Document(id, content=text)
        return Upsert(id, document, Acl(["public"]), text, pack(document), new)

    between = [upsert(str(number), "other", True) for number in range(others)]

    with closing(build(LocalTarget, {}, MemoryContext(tmp_path, "test"))) as target:
        target.write("s", [upsert("twice", "earlier", True), *between, upsert("twice", "later", False)])
        target.commit("s", "marker")
        hits = target.search(Search(Everything(), 100), None).hits

    assert [hit.snippet for hit in hits if hit.id == "twice"] == ["later"]
    assert len(hits) == others + 1


def test_files_of_a_commit_that_was_cut_short_do_not_block_the_same_commit(tmp_path):
    def commit(*operations):
        with closing(build(LocalTarget, {}, MemoryContext(tmp_path, "test"))) as target:
            target.write("s", operations)
            target.commit("s", "marker")
            return target.count("s")

    world, index = World(tmp_path, "local"), tmp_path / ".indexfeed/index"
    world.job["target"] = {"type": "local"}
    world.fill(50)
    world.sync()
    before = {path: path.read_bytes() for path in index.iterdir() if path.name != ".managed.json"}
    commit(Delete("d000"))
    for path, data in before.items():  # as if the disk had filled just before meta.json was written
        path.write_bytes(data)

    assert commit(Delete("d000")) == 49


def test_principals_are_sorted_by_spelling_as_stored_indexes_expect():
    """Sorted otherwise, a deny in an existing index would be left out of the filter."""
    guid = "0f8fad5b-d9cb-469f-a165-70867728950e"
    stored = {
        "sid": {"group:~id/s-1-5-21-1-2-3-500", "group:s-1-5-11", "user:s-1-5-21-1-2-3-500"},
        "id": {f"group:~id/{guid}", "group:~id/fs1/s-1-5-32-544"},
        "name": {"public", "user:ann", "group:s-team", f"user:{guid}", "group:crm/s-1-5-11"},
    }

    assert (layout.FORMAT, layout.by_spelling(set().union(*stored.values()))) == (2, stored)


@given(st.lists(st.text(st.characters(exclude_characters="\n") | st.sampled_from("AbΣ\u0301ß東"))))
def test_lines_are_prepared_together_as_each_is_alone(lines):
    assert prepare("\n".join(lines)) == "\n".join(map(prepare, lines))
