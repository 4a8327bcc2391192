"""Indexes from before passages are searchable as they are, and gain the rest without losing anything."""

import json
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from indexfeed import Job
from indexfeed.model.digest import digest
from indexfeed.targets.engines import field_mapper, target
from indexfeed.targets.local import generations
from indexfeed.targets.local.layout import FORMAT
from indexfeed.targets.local.store import Snapshot, open_index
from tests.answers.conftest import Library
from tests.released.test_stored import PUBLIC, READABLE, found, upgraded
from tests.targets.engines.conftest import SERVERS

# What the earlier version sent to the servers for these rows. None of it may follow a change in the product.
GERMAN = "Die Häuser und die Gärten der Stadt werden im Winter nicht von den Bewohnern gepflegt."
LONG = "\n\n".join(f"The {animal} sleeps. " + "Nothing else happens. " * 40 for animal in ("lion", "zebra", "otter"))
ROWS = [
    ("pump", "Pump", "The configuration of the pump", "Lee", "ann", None),
    ("de", None, GERMAN, None, "ann", None),
    ("long", "Notes", LONG, None, "ann,bob", "bob"),
]
RECORDS_AND_HASHES = {
    "pump": ('{"id":"pump","author":"Lee"},"ss"', "9336bfef892a8e67f850110dacf7d611:b044939c:cf5ce8ac1dcb9129"),
    "de": ('{"id":"de"},"s"', "dfc7b9c3c78d9ad46207f2300852152c:b044939c:ef5ae1820b680942"),
    "long": ('{"id":"long"},"s"', "19b2e9d624d2afa6748a8e980a1b7a3e:b044939c:d99e185262d45264"),
}
MARKER = "2-bd27ff6010ba9eab~b044939c~2c9269c4~7aeb67ba"
FILTERED = ("indexfeed_job", "indexfeed_source", "indexfeed_allow", "indexfeed_deny")
ONLY_STORED = ("indexfeed_id", "indexfeed_hash", "indexfeed_record")
REBUILD = "a rebuild fixes that (`indexfeed sync --rebuild`)"


def old_documents():
    for id, title, content, author, readers, banned in ROWS:
        record, hash = RECORDS_AND_HASHES[id]
        values = {
            "id": id,
            "title": title,
            "content": content,
            "author": author,
            "indexfeed_record": f"[null,null,{record}]",
            "indexfeed_hash": hash,
            "indexfeed_allow": [f"user:{name}" for name in readers.split(",")],
            "indexfeed_deny": [f"user:{banned}"] if banned else [],
            "indexfeed_job": "shop",
            "indexfeed_source": "articles",
            "indexfeed_id": id,
        }
        yield f"shop/articles/{id}", {name: value for name, value in values.items() if value is not None}


def make_old_opensearch_index(library):
    marks = dict.fromkeys(("split_on_case_change", "split_on_numerics", "stem_english_possessive"), False)
    chain = ["indexfeed_marks", "lowercase", "asciifolding", "indexfeed_stems"]
    analysis = {
        "filter": {
            "indexfeed_marks": {"type": "word_delimiter", **marks},
            "indexfeed_stems": {"type": "stemmer", "language": "english"},
        },
        "analyzer": {"default": {"type": "custom", "tokenizer": "standard", "filter": chain}},
    }
    label = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}
    properties = {
        "title": label,
        **{name: {"type": "text"} for name in ("content", "indexfeed_words")},
        **dict.fromkeys(("id", "author"), label | {"copy_to": "indexfeed_words"}),
        **{name: {"type": "keyword"} for name in FILTERED},
        **{name: {"type": "keyword", "index": False, "doc_values": False} for name in ONLY_STORED},
    }
    settings = {"auto_expand_replicas": "0-1", "refresh_interval": "30s", "analysis": analysis}
    meta = {"indexfeed": {"shop": {"articles": MARKER}}}
    library.ask("PUT", "", {"settings": settings, "mappings": {"properties": properties, "_meta": meta}})
    for id, values in old_documents():
        library.put(id, values)


def old_solr_schema():
    def field(name, type, indexed, stored, **more):
        kind = {"type": f"indexfeed_{type}", "multiValued": True}
        return {"name": name, "indexed": indexed, "stored": stored, **kind, **more}

    marks = dict.fromkeys(("splitOnCaseChange", "splitOnNumerics", "stemEnglishPossessive"), "0")
    filters = [{"name": "wordDelimiterGraph", **marks}, {"name": "lowercase"}, {"name": "asciiFolding"}]
    filters.append({"name": "snowballPorter", "language": "English"})
    text = {"positionIncrementGap": "100", "analyzer": {"tokenizer": {"name": "standard"}, "filters": filters}}
    classes = {"string": "Str", "integer": "LongPoint", "number": "DoublePoint", "date": "DatePoint", "boolean": "Bool"}
    types = [{"name": f"indexfeed_{name}", "class": f"solr.{kind}Field"} for name, kind in classes.items()]
    types.append({"name": "indexfeed_text", "class": "solr.TextField", **text})

    fields = [field("content", "text", True, True), field("indexfeed_words", "text", True, False)]
    fields += [field(name, "string", True, True, docValues=True) for name in FILTERED]
    fields += [field(name, "string", False, True, docValues=False) for name in (*ONLY_STORED, "indexfeed_words__more")]
    copies = [{"source": name, "dest": "indexfeed_words"} for name in ("indexfeed_words__more", "author", "id__field")]
    for name in ("title", "author", "id__field"):
        fields.append(field(name, "text", True, True))
        fields.append(field(f"{name}__exact", "string", True, False, docValues=True, useDocValuesAsStored=False))
        fields.append(field(f"{name}__sorted", "string", False, False, docValues=True, useDocValuesAsStored=True))
        copies.append({"source": name, "dest": f"{name}__exact", "maxChars": 256})
    return {"add-field-type": types, "add-field": fields, "add-copy-field": copies}


def make_old_solr_core(library):
    core = library.target["index"]
    library.engine.must_be_user_managed()
    library.engine.ok("GET", f"/admin/cores?action=CREATE&name={core}&configSet={core}")
    library.ask("POST", "/config", {"set-user-property": {"update.autoCreateFields": "false"}})
    library.ask("POST", "/schema", old_solr_schema())
    for id, values in old_documents():
        values["id__field"] = values.pop("id")
        labels = values.keys() & {"title", "author", "id__field"}
        library.put(id, values | {f"{name}__sorted": [values[name].lower()] for name in labels})
    newest = max(one["_version_"] for one in library.stored().values())
    name = f"indexfeed_{digest(core)[:12]}_6bca7ba009155c5789dd"
    marker = json.dumps(["shop", "articles", MARKER, newest]).encode().hex().upper()
    library.ask("POST", "/config/params", {"set": {name: {"marker": marker}}})


@pytest.fixture(params=SERVERS)
def old(request, tmp_path):
    """A library whose index and ledger are as the earlier version left them."""
    library = Library(tmp_path, request.getfixturevalue(request.param))
    library.shelve_all(ROWS)
    (make_old_solr_core if library.is_solr else make_old_opensearch_index)(library)
    (tmp_path / ".indexfeed").mkdir()
    with closing(sqlite3.connect(tmp_path / ".indexfeed/ledger.sqlite")) as ledger:
        ledger.executescript(Path(__file__).with_name("released_ledger.sql").read_text())
    return library


def assert_answers(library):
    question = "where does the zebra sleep?"
    assert library.found("zebra") == library.found(question, mode="best")[:1] == ["long"]
    assert library.passages(question)[0].text.startswith("The zebra sleeps.")
    assert (library.passages(question, "bob"), library.found(question, "bob", mode="best")) == ([], [])
    assert [(one.value, one.count) for one in library.search("*", facets=["author"]).facets["author"]] == [("Lee", 1)]
    assert library.load().verify().status == "ok"


def test_a_servers_index_answers_as_it_is_and_gains_the_rest_at_the_next_sync(old):
    assert_answers(old)
    assert (old.found("Haus"), old.found("configurat*")) == ([], [])

    first = old.run("sync")

    assert first.exit_code == 0, first.output
    assert_answers(old)
    assert (len(old.passages("sleeps")), old.found("Haus"), old.sync().unchanged) == (3, ["de"], 3)
    if not old.is_solr:
        assert REBUILD in first.output and REBUILD in old.run("check").output
        assert old.found("configurat*") == []
        old.sync(rebuild=True)
        assert_answers(old)
    assert old.found("configurat*") == ["pump"]
    assert REBUILD not in old.run("check").output


def test_a_revocation_holds_in_the_sync_that_upgrades_an_index(old):
    old.sql("UPDATE article SET banned = 'ann' WHERE id = 'long'; DELETE FROM article WHERE id = 'de'")

    old.sync()

    assert (old.found("*"), old.passages("zebra Häuser")) == (["pump"], [])
    assert len(old.passages("sleeps", "bob")) == 3


@pytest.mark.parametrize("library", SERVERS, indirect=True)
def test_an_index_with_passages_gains_the_copy_of_named_fields_at_the_next_sync(library, monkeypatch):
    library.shelve_all([ROWS[2], ("de", None, GERMAN, "Bäumen", "ann", None)])
    with monkeypatch.context() as earlier:
        earlier.setattr(field_mapper, "LATER_RECIPES", {})
        earlier.setattr(target, "_LAYOUT_WITH_PASSAGES", "whole words and passages")
        library.sync()

    assert [library.found(query) for query in ("Baum", "author:Bäumen", "author:Baum")] == [["de"], ["de"], []]
    assert (len(library.passages("sleeps")), library.load().verify().status) == (3, "ok")

    library.sync()

    assert (library.found("author:Baum"), library.sync().unchanged) == (["de"], 2)
    assert library.load().verify().status == "ok"


# The local index


FORMAT_1 = sorted(Path(__file__).parents[1].glob("released/*-index-1.tar.gz"))
OTHER_JOB = """
name = "other"
ledger = "sqlite:///other.sqlite"
target = { language = "english", path = "../.indexfeed/index" }
sources.notes = { type = "sql", url = "sqlite:///../source.db", query = "SELECT 1 AS id", id = "id", acl = "public" }
"""
# Its arguments are a job file, and the function of the product at whose end the process dies.
DYING_SYNC = """
import os, pkgutil, sys
from indexfeed import Job

holder, _, name = sys.argv[2].rpartition(".")
holder = pkgutil.resolve_name(f"indexfeed.targets.local.{holder}")
real = getattr(holder, name)
setattr(holder, name, lambda *arguments: (real(*arguments), os._exit(9)))
Job.load(sys.argv[1]).sync()
"""
# It says when it has seen that the index is old, and goes on to the lock once its input is closed.
PAUSING_SYNC = """
import sys
from indexfeed import Job
from indexfeed.targets.local import migration

def lock_later(*arguments, lock=migration.FileLock, **options):
    print("waiting", flush=True)
    sys.stdin.read()
    return lock(*arguments, **options)

migration.FileLock = lock_later
print(Job.load(sys.argv[1]).sync().first_error())
"""


def unpack(archive, folder):
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    return upgraded(folder)


def other_job(folder):
    """The file of a second job that shares the index."""
    (folder / "other").mkdir()
    (folder / "other/indexfeed.toml").write_text(OTHER_JOB)
    return folder / "other/indexfeed.toml"


def layout(folder):
    return Snapshot(open_index(generations.current(folder / ".indexfeed/index"))).layout()


def assert_whole(job):
    assert {user: set(found(job, user=user)) - PUBLIC for user in READABLE} == READABLE
    assert found(job, "which salaries are paid?", user="clerk", mode="best")[0] == "pages pay"
    assert [one.text for one in job.retrieve("which salaries?", user="clerk").passages] == ["Salaries"]
    assert job.retrieve("which salaries?", user="intern").passages == []
    values = job.search("source:pages", user="clerk", facets=["pages"]).facets["pages"]
    assert {one.value: found(job, one.query, user="clerk") for one in values} == {
        "2": ["pages menu"],
        "30": ["pages pay"],
    }


def assert_nothing_is_sent_again(job):
    report = job.sync()
    assert (report.added, report.updated, report.deleted, report.first_error()) == (0, 0, 0, None)


@pytest.mark.parametrize("archive", FORMAT_1, ids=lambda path: path.name)
def test_a_local_index_answers_as_it_is_and_migrates_at_the_next_sync(tmp_path, archive):
    job = unpack(archive, tmp_path)
    assert_whole(job)
    assert layout(tmp_path).format == 1

    assert_nothing_is_sent_again(job)

    assert layout(tmp_path).format == FORMAT
    assert_whole(job)
    assert found(job, "runni*", user="clerk") == ["pages menu"]


def test_a_migration_keeps_the_documents_and_markers_of_other_jobs(tmp_path):
    job = unpack(FORMAT_1[-1], tmp_path)
    markers = layout(tmp_path).markers

    assert Job.load(other_job(tmp_path)).sync().added == 1

    after = layout(tmp_path)
    assert (after.format, after.markers.pop("other").keys(), after.markers) == (FORMAT, {"notes"}, markers)
    assert_whole(job)
    assert_nothing_is_sent_again(job)


@pytest.mark.parametrize("after", ["writer:Writer._add_again", "writer:Writer.copy_from", "generations.switch"])
def test_a_kill_during_the_migration_loses_nothing(tmp_path, after):
    job = unpack(FORMAT_1[-1], tmp_path)

    killed = subprocess.run([sys.executable, "-c", DYING_SYNC, tmp_path / "indexfeed.toml", after], check=False)

    assert (killed.returncode, layout(tmp_path).format) == (9, FORMAT if "switch" in after else 1)
    assert_whole(job)
    assert_nothing_is_sent_again(job)
    assert_whole(job)
    assert (layout(tmp_path).format, len(list(tmp_path.glob(".indexfeed/index/rebuilt-*")))) == (FORMAT, 1)


def test_two_processes_that_find_an_old_index_migrate_it_once(tmp_path):
    job = unpack(FORMAT_1[-1], tmp_path)
    files = tmp_path / "indexfeed.toml", other_job(tmp_path)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    commands = ([sys.executable, "-c", PAUSING_SYNC, file] for file in files)

    with (
        subprocess.Popen(next(commands), text=True, **pipes) as first,
        subprocess.Popen(next(commands), text=True, **pipes) as second,
    ):
        said = [process.stdout.readline() for process in (first, second)]
        first.stdin.close()
        second.stdin.close()
        said += [process.stdout.read() for process in (first, second)]
        logged = first.stderr.read() + second.stderr.read()

    assert said == ["waiting\n", "waiting\n", "None\n", "None\n"], logged
    assert logged.count("copying the local index") == 1
    assert_whole(job)
    assert_nothing_is_sent_again(job)
    assert found(Job.load(files[1])) == ["notes 1"]
