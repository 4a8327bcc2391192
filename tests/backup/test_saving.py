"""A backup is one private, consistent file, whatever runs beside it."""

import io
import os
import shutil
import threading
import zipfile

import pytest

from indexfeed.model.errors import JobError
from indexfeed.operations.backup.archive import writing
from tests.backup.jobs import READERS, inbox, lose_state, push, readable, state, written
from tests.servers.embeddings import EmbeddingService
from tests.shop import Shop


def test_job_is_whole_at_once_in_another_place(bakery, tmp_path):
    done = bakery.json("backup", str(tmp_path / "one"))
    moved = Shop(tmp_path / "moved")
    moved.folder.mkdir()
    moved.job = bakery.job

    moved.json("restore", str(tmp_path / "one"))

    assert (done["documents"], done["pushed"], done["notes"]) == ({"articles": 3, "notes": 2}, {"notes": 2}, [])
    assert readable(moved) == READERS
    (bakery.folder / "shop.db").rename(moved.folder / "shop.db")
    report = moved.json("sync")
    assert (written(report), [one["notes"] for one in report["sources"].values()]) == ([0] * 5, [[], []])
    assert (moved.json("verify")["status"], len(moved.json("runs"))) == ("ok", 2)


def test_job_without_a_name_keeps_its_id_in_another_place(shop, tmp_path):
    shop.stock().json("sync")
    shop.json("backup", str(tmp_path / "one"))
    shop.path = tmp_path / "other.toml"

    shop.json("restore", str(tmp_path / "one"))

    assert (shop.ids(), written(shop.json("sync"))) == (["1", "2", "3"], [0] * 5)


def test_file_is_private_and_has_no_secret_of_the_job(bakery, tmp_path):
    bakery.job["sources"]["notes"]["token"] = "the-secret-of-the-notes"
    bakery.json("sync")

    said = bakery.run("backup", str(tmp_path / "one")).stdout

    assert "the ledger of 5 documents, the local index, 2 pushed documents, 0 tokens." in said
    assert os.name == "nt" or (tmp_path / "one").stat().st_mode & 0o777 == 0o600
    with zipfile.ZipFile(tmp_path / "one") as archive:
        assert [name for name in archive.namelist() if b"the-secret" in archive.read(name)] == []
    assert not (state(bakery) / "backup.tmp").exists()


def test_it_replaces_only_a_backup_of_the_same_job(bakery, saved, tmp_path):
    other = Shop(tmp_path / "other")
    other.folder.mkdir()
    other.stock().json("sync")
    before = saved.read_bytes(), (tmp_path / "shop.db").read_bytes()

    assert bakery.error("backup", str(tmp_path / "shop.db")).startswith("shop.db exists, and is not a backup")
    assert 'is a backup of another job, "bakery"' in other.error("backup", str(saved))
    assert "is a folder" in bakery.error("backup", str(tmp_path))
    assert "No such file" in bakery.error("backup", str(tmp_path / "no" / "one"))
    assert "would be lost with it" in bakery.error("backup", str(state(bakery) / "one"))
    assert (saved.read_bytes(), (tmp_path / "shop.db").read_bytes()) == before
    push(bakery, more="ann")
    assert bakery.json("backup", str(saved))["pushed"] == {"notes": 3}
    assert [path.name for path in tmp_path.glob(".*")] == [".indexfeed"]


def test_it_is_not_written_where_a_source_would_index_it(bakery, tmp_path):
    (tmp_path / "share").mkdir()
    bakery.job["sources"]["share"] = {"type": "files", "path": "share", "acl": "public"}

    assert 'a folder of the source "share"' in bakery.error("backup", str(tmp_path / "share" / "one.zip"))


def test_job_that_has_never_run_is_refused(shop, tmp_path):
    assert "has never run" in shop.stock().error("backup", str(tmp_path / "one"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["indexfeed.toml", "shop.db"]


@pytest.mark.parametrize("harm", ["altered", "missing"])
def test_damaged_index_is_left_out_and_one_sync_fills_it(bakery, tmp_path, harm):
    for path in (state(bakery) / "index").glob("*.store"):
        path.write_bytes(path.read_bytes()[1:]) if harm == "altered" else path.unlink()

    done = bakery.json("backup", str(tmp_path / "one"))
    lose_state(bakery)
    bakery.json("restore", str(tmp_path / "one"))
    bakery.json("sync")

    assert (done["index_format"], "damaged" in done["notes"][0], readable(bakery)) == (None, True, READERS)


def test_other_jobs_of_a_shared_index_are_neither_saved_nor_replaced(shop, tmp_path):
    other = Shop(tmp_path / "other")
    other.folder.mkdir()
    shop.job["target"] = other.job["target"] = {"type": "local", "path": str(tmp_path / "index")}
    shop.stock().json("sync")
    shop.json("backup", str(tmp_path / "alone"))
    other.bulk(2).json("sync")

    assert shop.json("backup", str(tmp_path / "shared"))["index_format"] is None
    shop.json("restore", str(tmp_path / "alone"))
    assert (other.ids(), shop.ids()) == (["1", "2"], ["1", "2", "3"])


def test_vectors_are_not_made_again(shop, tmp_path):
    with EmbeddingService() as embedder:
        embedder.meanings = {"loaf": "bread"}
        shop.stock().job["embedding"] = {"type": "openai", "url": embedder.url, "model": "any"}
        shop.json("sync")
        assert shop.json("backup", str(tmp_path / "one"))["has_vectors"]
        lose_state(shop)
        embedder.texts.clear()

        shop.json("restore", str(tmp_path / "one"))

        assert shop.json("search", "loaf", "--mode", "best")["hits"][0]["id"] == "1"
        shop.json("sync")
        assert [text for text in embedder.texts if "sour" in text] == []


def test_backups_beside_a_sync_and_pushes_lose_no_push_and_converge(shop, tmp_path):
    shop.bulk(4000).source["batch_size"] = 50
    shop.job |= {"name": "busy", "commit_interval": "20ms"}
    shop.job["sources"]["notes"] = {"type": "push"}
    acknowledged, stop, backups = [], threading.Event(), []

    def keep_pushing():
        while not stop.wait(0.01):
            push(shop, **{f"n{len(acknowledged)}": "ann"})
            acknowledged.append(f"n{len(acknowledged)}")

    push(shop, first="ann")
    pusher, sync = threading.Thread(target=keep_pushing), shop.spawn("sync")
    pusher.start()
    shop.job = None  # the sync is reading the file
    try:
        while not backups or sync.poll() is None:
            known, path = list(acknowledged), tmp_path / f"backup{len(backups)}"
            backups.append((shop.json("backup", str(path))["documents"].get("articles", 0), path, known))
    finally:
        stop.set()
        pusher.join()
        sync.communicate()

    midway = [one for one in backups if 0 < one[0] < 4000] or backups
    for _, path, known in (midway[0], midway[-1]):
        lose_state(shop)
        shop.json("restore", str(path))
        pushed = [item.id for page in inbox(shop).listing() for item in page]
        shop.json("sync")
        assert set(known) <= set(pushed)
        assert shop.json("search", "*")["total"] == shop.json("verify")["checked"] == 4000 + len(pushed)
    assert sync.returncode == 0


@pytest.mark.parametrize(
    "stray", ["pushed/notes copy.sqlite", "pushed/junk.sqlite", "vectors/model (1)/0.keys", "vectors/model/0 copy.keys"]
)
def test_stray_file_is_left_out_with_a_note(bakery, saved, stray):
    path = state(bakery) / stray
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(bakery.path if "junk" in stray else inbox(bakery).path, path)

    [note] = bakery.json("backup", str(saved))["notes"]

    assert note.startswith(f"'{stray}' in the state folder was left out")
    assert (bakery.json("restore", str(saved))["pushed"], readable(bakery)) == ({"notes": 2}, READERS)


def test_writer_refuses_a_name_that_the_reader_would():
    with writing(io.BytesIO()) as archive, pytest.raises(JobError, match="cannot hold a file called 'pushed/a b"):
        archive.add("pushed/a b.sqlite", io.BytesIO())
