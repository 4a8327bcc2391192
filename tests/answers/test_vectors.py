"""Vectors follow the documents, and rank by meaning."""

import json
import shutil

import pytest

from indexfeed.job import embedding
from tests.answers.conftest import Library, filler
from tests.embedders.default_model import need_default_model
from tests.servers.embeddings import refusal

GUID = "11111111-2222-3333-4444-555555555555"


def passages_embedded(service):
    texts = [text for text in service.texts if text != embedding._PROBE]
    service.texts.clear()
    return len(texts)


def stock(library):
    library.shelve("c", "automobile")
    library.shelve("long", f"{filler(100, 1)}\n\n{'physician ' * 70}\n\n{filler(100, 2)}", "Notes")
    library.shelve("van", "The van", author="Roe")


def test_a_question_finds_what_has_none_of_its_words(embedded):
    stock(embedded)
    assert embedded.sync().vectors.embedded > 10

    assert embedded.passages("car")[0].id == embedded.found("car", mode="best")[0] == "c"
    assert "physician" in embedded.passages("doctor")[0].text
    assert embedded.found("car") == []
    assert {one.id for one in embedded.passages("car author:roe")} == {"van"}
    assert {one.id for one in embedded.passages('car "the van"')} == {"van"}
    assert all("physician" in one.text for one in embedded.passages('car "physician physician"'))
    assert {one.id for one in embedded.passages("car", filter="title:notes")} == {"long"}
    assert (embedded.json("status")["without_vectors"], embedded.load().verify().status) == (0, "ok")


def test_only_new_text_is_embedded(embedded, service):
    stock(embedded)
    embedded.sync()
    assert passages_embedded(service) > 10

    embedded.sql("UPDATE article SET readers = 'ann,bob'")
    assert embedded.sync().acl_updated == 3
    assert embedded.sync(rebuild=True).rebuilt and embedded.sync(full=True)
    assert service.texts == []
    assert "physician" in embedded.passages("doctor", "bob")[0].text
    passages_embedded(service)

    embedded.sql("UPDATE article SET content = replace(content, 'physician \n', 'nurse and midwife \n')")
    assert embedded.sync().updated == 1
    assert 1 <= passages_embedded(service) <= 2


def test_a_revoked_or_deleted_document_is_not_found_by_meaning(embedded):
    stock(embedded)
    embedded.sync()

    embedded.sql("UPDATE article SET banned = 'ann' WHERE id = 'long'; DELETE FROM article WHERE id = 'c'")
    embedded.sync()

    assert {one.id for one in embedded.passages("car doctor")} == {"van"}
    assert (embedded.search("car doctor", mode="best").total, embedded.passages("car", "bob")) == (1, [])
    assert "physician" in embedded.load().retrieve("doctor", everything=True).passages[0].text
    assert embedded.load().verify().status == "ok"


def test_a_reader_of_few_documents_gets_full_results(embedded):
    embedded.shelve_all([(f"near{n}", None, f"automobile {n}", None, "bob", None) for n in range(1200)])
    embedded.shelve_all([(f"far{n}", None, filler(1, n), None, "ann", None) for n in range(10)])
    embedded.sync()

    assert sorted(one.id for one in embedded.passages("car")) == [f"far{n}" for n in range(10)]


def test_an_exact_part_number_comes_first(embedded):
    embedded.shelve_all([(str(n), None, f"price of valve XK-4471-{n} B", None, "ann", None) for n in range(30)])
    embedded.shelve("part", f"{filler(40)} Item XK-4471-B. {filler(40, 1)}")
    embedded.sync()
    question = "what is the price of valve XK-4471-B?"

    assert "Item XK-4471-B" in embedded.passages(question)[0].text
    assert embedded.found(question, mode="best")[0] == "part"


def test_a_facets_query_gives_its_count_among_hits_by_meaning(embedded):
    embedded.shelve_all([(str(n), None, filler(1, n), f"a{n % 3}", "ann", None) for n in range(150)])
    embedded.sync()

    values = embedded.search("car", mode="best", facets=["author"]).facets["author"]

    assert sum(one.count for one in values) == 50
    assert [embedded.search(f"car {one.query}", mode="best").total for one in values] == [one.count for one in values]


def test_an_embedder_that_is_down_costs_only_meaning_and_says_so(embedded, service):
    stock(embedded)
    service.down = True
    report = embedded.json("sync", status=3)
    assert (report["added"], report["vectors"]["waiting"], "503" in report["vectors"]["note"]) == (3, 3, True)
    assert "wait for their vectors: 3" in embedded.run("status").stdout
    assert embedded.json("verify", status=3)["without_vectors"] == 3

    service.down = False
    embedded.sync()
    service.down = True
    result = embedded.run("retrieve", "van", "car")
    assert (result.exit_code, "The van" in result.stdout, "ranked by words alone" in result.stderr) == (0, True, True)
    assert embedded.sync().vectors.note is None  # nothing was due


@pytest.mark.parametrize("change", ["name", "same name", "dimensions"])
def test_a_changed_model_never_mixes_with_the_old_one(embedded, service, monkeypatch, change):
    stock(embedded)
    total = embedded.sync().vectors.embedded
    monkeypatch.setattr(embedding, "_probed", {})
    service.salt = "another"
    service.dimensions = 48 if change == "dimensions" else 64
    if change == "name":
        embedded.job["embedding"]["model"] = "newer"

    found = embedded.load().retrieve("car", user="ann")
    assert (found.passages, "another model" in found.notes[0]) == ([], True)
    assert embedded.json("status")["without_vectors"] == 3

    assert embedded.sync().vectors.embedded == total
    assert (embedded.passages("car")[0].id, embedded.load().verify().status) == ("c", "ok")


def test_a_sync_notices_a_swapped_model_when_it_has_text_to_embed(local, service):
    local.embed_with(service)
    stock(local)
    total = local.sync().vectors.embedded
    service.salt = "another"
    local.shelve("new", "bicycle")

    assert local.sync().vectors.embedded == total + 1


def test_a_killed_sync_resumes_without_embedding_anything_twice(embedded, service):
    embedded.job["embedding"] |= {"batch_size": 10, "in_flight": 1}
    embedded.shelve_all([(str(n), None, f"text {n}", None, "ann", None) for n in range(100)])
    process = embedded.spawn("sync")
    service.fault = lambda texts: process.kill() if len(service.texts) > 40 else None
    process.communicate()
    service.fault = lambda texts: None
    assert embedded.search("text").total == 100

    assert 50 <= embedded.sync().vectors.embedded <= 70
    assert embedded.load().verify().status == "ok"


def test_vectors_do_not_bring_back_what_a_sync_changed_meanwhile(embedded, service):
    stock(embedded)
    embedded.job["embedding"]["in_flight"] = 1

    def sync_meanwhile(texts):
        if "automobile" in texts:
            service.fault = lambda texts: None
            embedded.sql("DELETE FROM article WHERE id = 'c'; UPDATE article SET readers = 'bob' WHERE id = 'van'")
            embedded.shelve("long", "Now short")
            assert "another process" in embedded.json("sync")["vectors"]["note"]

    service.fault = sync_meanwhile
    embedded.sync()

    assert [one.text for one in embedded.passages("car doctor van")] == ["Now short"]
    assert embedded.load().verify().status == "ok"


def test_an_embedder_can_be_added_to_a_filled_index(embedded):
    stock(embedded)
    settings = embedded.job.pop("embedding")
    embedded.sync()
    embedded.job["embedding"] = settings
    assert "no vectors have been made yet" in embedded.search("van", mode="best").notes[0]

    assert (embedded.sync().updated, embedded.passages("car")[0].id) == (0, "c")


def test_verify_finds_and_repairs_a_damaged_or_lost_cache(local, service):
    local.embed_with(service)
    stock(local)
    local.sync()
    [values] = local.folder.glob(".indexfeed/vectors/*/*.values")
    data = bytearray(values.read_bytes())
    data[10] ^= 1
    values.write_bytes(data)
    passages_embedded(service)

    assert "1 vector in the cache is damaged" in local.json("verify", status=3)["notes"]
    assert (local.json("verify", "--repair")["status"], passages_embedded(service)) == ("ok", 1)

    shutil.rmtree(local.folder / ".indexfeed/vectors")
    assert (local.found("van", mode="best"), local.json("verify", status=3)["without_vectors"]) == (["van"], 3)
    local.sync()
    assert local.passages("car")[0].id == "c"


def test_the_vectors_of_deleted_text_leave_the_cache(local, service):
    local.embed_with(service)
    stock(local)
    local.sync()
    local.sql("DELETE FROM article WHERE id = 'long'")

    local.sync(full=True)

    assert [path.stat().st_size // 8 for path in local.folder.glob(".indexfeed/vectors/*/*.keys")] == [2]


def test_verify_finds_a_passage_or_a_vector_that_was_altered_in_solr(tmp_path, solr, service):
    library = Library(tmp_path, solr)
    library.embed_with(service)
    stock(library)
    library.sync()
    library.ask("POST", "/update?commit=true", {"delete": {"query": "indexfeed_passage_text:physician"}})
    library.patch("shop/articles/van", indexfeed_passages=None)

    assert library.drift() == {"stale": 2}
    assert library.json("verify", "--repair")["status"] == "ok"
    assert "physician" in library.passages("doctor")[0].text


def test_an_opensearch_without_knn_says_so_and_searches_by_words(tmp_path, opensearch, service):
    library = Library(tmp_path, opensearch)
    library.embed_with(service)
    stock(library)

    assert "lacks the k-NN plug-in" in library.json("sync", status=3)["vectors"]["note"]
    assert (passages_embedded(service), library.passages("the van")[0].id) == (0, "van")


def test_jsonl_carries_passages_and_vectors(local, service):
    local.job["target"] = {"type": "jsonl", "path": "out.jsonl"}
    local.embed_with(service)
    stock(local)
    local.sync()
    local.sql("UPDATE article SET readers = 'bob'")
    local.sync()

    lines = list(map(json.loads, (local.folder / "out.jsonl").read_text().splitlines()))
    upserts, vectors = ({one["id"]: one for one in lines if one["op"] == op} for op in ("upsert", "vectors"))

    assert [one["op"] for one in lines] == ["upsert"] * 3 + ["vectors"] * 3 + ["acl"] * 3
    assert upserts["c"]["passages"] == [{"text": "automobile", "heading": None, "page": None}]
    assert len(upserts["long"]["passages"]) == len(vectors["long"]["vectors"]) > 10
    assert vectors["c"]["vectors"] == [pytest.approx(service.vector("car"), abs=0.01)]
    assert local.load().verify().status == "ok"


def test_a_target_that_takes_no_vectors_refuses_the_table(local):
    local.job |= {"embedding": {}, "target": {"type": "graph", "tenant": GUID, "client_id": GUID, "connection": "abc"}}
    local.job["target"]["client_secret"] = "s"

    assert "takes no vectors" in local.error("check")


def test_the_default_model_finds_a_paraphrase(local):
    need_default_model()
    local.job["embedding"] = {}
    local.shelve("leave", "Staff may take twenty-five days of annual leave.")
    local.shelve("parking", "Cars must be left in the rear yard.")
    local.sync()

    assert local.passages("how much vacation do employees get?")[0].id == "leave"


def test_a_text_that_the_embedder_refuses_costs_one_document(embedded, service):
    embedded.shelve_all([(str(n), None, f"text {n}", None, "ann", None) for n in range(40)])
    embedded.shelve("bad", "poison")
    service.fault = lambda texts: refusal(403, "Against the policy.") if "poison" in texts else None

    vectors = embedded.json("sync", status=3)["vectors"]

    assert (vectors["embedded"], vectors["waiting"]) == (40, 1)
    assert "bad: " in vectors["note"] and "Against the policy" in vectors["note"]
