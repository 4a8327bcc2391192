"""Vectors in OpenSearch and Elasticsearch, against stand-ins for their published APIs."""

import pytest

from indexfeed.job import embedding
from tests.answers.conftest import Library, filler
from tests.servers.knn import Elasticsearch, KnnPlugin
from tests.servers.proxy import Proxy

QUERY_KINDS = {"approximate": "knn", "exact": "script_score", "elasticsearch": "knn"}


@pytest.fixture(params=QUERY_KINDS)
def dialect(request):
    return request.param


@pytest.fixture
def vector_server(dialect):
    server = Elasticsearch() if dialect == "elasticsearch" else KnnPlugin()
    yield server
    assert server.refused == []


@pytest.fixture
def proxy(opensearch, vector_server):
    with Proxy(opensearch.url, vector_server) as proxy:
        yield proxy


@pytest.fixture
def library(tmp_path, opensearch, proxy, dialect, service):
    library = Library(tmp_path, opensearch)
    library.target["url"] = proxy.url
    if dialect == "elasticsearch":
        library.target["type"] = "elasticsearch"
    if dialect == "exact":  # an index that is older than the job's embedder lacks index.knn
        library.sync()
    library.embed_with(service)
    return library


def stock(library):
    library.shelve("c", "automobile")
    library.shelve("long", f"{filler(30, 1)}\n\n{'physician ' * 140}\n\n{filler(30, 2)}", "Notes")
    library.shelve("van", "The van", author="Roe")


def test_a_question_finds_by_meaning_until_access_is_lost(library, service, vector_server, dialect):
    stock(library)
    library.sync()

    assert library.passages("car")[0].id == library.found("car", mode="best")[0] == "c"
    assert "physician" in library.passages("doctor")[0].text
    assert {one.id for one in library.passages("car author:roe")} == {"van"}
    assert {one.id for one in library.passages('car "the van"')} == {"van"}
    assert vector_server.asked == {QUERY_KINDS[dialect]}

    service.texts.clear()
    library.sql("UPDATE article SET readers = 'ann,bob', banned = 'ann' WHERE id = 'long'")
    library.sql("DELETE FROM article WHERE id = 'c'")
    assert (library.sync().acl_updated, service.texts) == (1, [])
    assert {one.id for one in library.passages("car doctor")} == {"van"}
    assert "physician" in library.passages("doctor", "bob")[0].text
    assert library.load().verify().status == "ok"


def test_permissions_apply_before_the_nearest_are_chosen(library):
    library.shelve_all([(f"near{n}", None, "automobile", None, "ann,bob", "ann") for n in range(120)])
    library.shelve_all([(f"far{n}", None, filler(1, n), None, "ann", None) for n in range(5)])
    library.sync()

    assert sorted(one.id for one in library.passages("car")) == [f"far{n}" for n in range(5)]


def test_a_document_gives_all_its_good_passages_though_another_has_the_best(library):
    library.shelve("best", "automobile")
    library.shelve("rich", "\n\n".join(f"{'automobile ' * 70}{filler(1, n)}" for n in range(8)))
    library.shelve("far", filler(1))
    library.sync()

    assert [one.id for one in library.passages("car", limit=9)] == ["best"] + ["rich"] * 8


def test_a_changed_model_never_mixes_with_the_old_one(library, service, monkeypatch):
    stock(library)
    total = library.sync().vectors.embedded
    monkeypatch.setattr(embedding, "_probed", {})
    service.salt, service.dimensions = "another", 48

    found = library.load().retrieve("car", user="ann")
    assert (found.passages, "another model" in found.notes[0]) == ([], True)

    assert library.sync().vectors.embedded == total
    assert (library.passages("car")[0].id, library.load().verify().status) == ("c", "ok")


def test_verify_finds_and_repairs_a_lost_passage_or_vector(library, dialect):
    stock(library)
    library.sync()
    held = {id.rpartition("/")[2]: one["indexfeed_passages"] for id, one in library.stored().items()}
    library.patch("shop/articles/long", indexfeed_passages=held["long"][:1])
    library.patch("shop/articles/van", indexfeed_passages=[{"kind": "vector"}])
    library.patch("shop/articles/c", indexfeed_passages=[held["van"][0] | {"check": held["c"][0]["check"]}])

    # Elasticsearch does not show its vectors, so one that was swapped goes unnoticed.
    assert library.drift() == {"stale": 2 if dialect == "elasticsearch" else 3}
    assert library.json("verify", "--repair")["status"] == "ok"
    assert "physician" in library.passages("doctor")[0].text


def test_vectors_that_arrive_after_a_sync_bring_nothing_back(library, proxy, vector_server):
    stock(library)

    def sync_first(request):
        if b'"if_seq_no"' in request.body:
            proxy.fault = vector_server
            library.sql("DELETE FROM article WHERE id = 'c'; UPDATE article SET readers = 'bob' WHERE id = 'van'")
            library.shelve("long", "Now short")
            assert "another process" in library.load().sync().vectors.note
        return vector_server(request)

    proxy.fault = sync_first
    library.sync()

    assert [one.text for one in library.passages("car doctor")] == ["Now short"]
    assert [one.text for one in library.passages("car doctor", "bob")] == ["The van"]
    assert library.load().verify().status == "ok"


def test_a_rebuild_embeds_nothing_and_makes_the_search_approximate(library, service, vector_server):
    stock(library)
    library.sync()
    service.texts.clear()

    assert (library.sync(rebuild=True).rebuilt, service.texts) == (True, [])
    assert (library.passages("car")[0].id, vector_server.asked) == ("c", {"knn"})
