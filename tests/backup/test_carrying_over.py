"""What the present state has learnt since a backup, and could not learn again, survives the restore."""

import json
import shutil
from contextlib import contextmanager

import pytest

from indexfeed.job.components import open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.model.contracts.store import MemoryStore
from indexfeed.operations.backup import restoring, stores
from indexfeed.service.runs import pushing
from indexfeed.sources.push.pushed import Push, PushedDocument
from tests.backup.jobs import READERS, inbox, lose_state, push, readable, state
from tests.servers.site import Page, Site


def feed(*ids):
    items = "".join(f"<item><guid>urn:{id}</guid><title>{id}</title></item>" for id in ids)
    return Page(f'<rss version="2.0"><channel>{items}</channel></rss>', headers={"Content-Type": "text/xml"})


@pytest.fixture
def poll(shop):
    """Has the feed answer with a page, and syncs."""

    def poll(page):
        site.pages["/feed"] = page
        shop.run("sync")

    with Site() as site:
        shop.job = {"name": "news", "sources": {"news": {"type": "feed", "urls": [f"{site.url}/feed"], "retries": 0}}}
        yield poll


@contextmanager
def ledger(shop):
    with open_components(JobFile(shop.path)) as components:
        yield components.ledger


@pytest.mark.parametrize("is_lost", [False, True])
def test_entries_that_left_a_feed_before_or_after_the_backup_stay(shop, poll, tmp_path, is_lost):
    poll(feed("a"))
    shop.json("backup", str(tmp_path / "one"))
    if is_lost:
        lose_state(shop)
    poll(feed("b"))
    poll(feed("c"))

    shop.json("restore", str(tmp_path / "one"))
    poll(feed("d"))
    assert shop.ids() == ["urn:a", "urn:b", "urn:c", "urn:d"]

    with ledger(shop) as restored:
        entries = [one for name, one in restored.marks("sources.news", "store").all().items() if "entry" in name]
    assert [None in json.loads(one)["feeds"].values() for one in entries] == [False, False, False, True]


@pytest.mark.parametrize("is_lost", [False, True])
def test_feed_that_has_refused_since_stays_closed_until_it_answers(shop, poll, tmp_path, is_lost):
    poll(feed("a"))
    shop.json("backup", str(tmp_path / "one"))
    if is_lost:
        lose_state(shop)
    poll(Page(status=403))

    shop.json("restore", str(tmp_path / "one"))
    poll(Page(status=503))
    assert shop.ids("--as", "ann") == []

    poll(feed("a"))
    assert shop.ids("--as", "ann") == ["urn:a"]


def test_mounts_that_were_found_since_are_still_known(shop, tmp_path):
    (tmp_path / "share").mkdir()
    shop.job["sources"] = {"share": {"type": "files", "path": "share", "acl": "public"}}
    shop.json("sync")
    shop.json("backup", str(tmp_path / "one"))
    with ledger(shop) as present:
        present.marks("sources.share", "store").put({"mounts:": '["nas"]'})

    shop.json("restore", str(tmp_path / "one"))

    with ledger(shop) as restored:
        assert restored.marks("sources.share", "store").get("mounts:") == '["nas"]'


def test_graph_keeps_what_it_has_seen_since_but_not_its_groups():
    saved, present = MemoryStore(), MemoryStore()
    saved.put({"sources": '["a"]', "connections": "one", "groups": "then", "entra:/x": "then"})
    present.put({"sources": '["b"]', "connections": "two", "groups": "now", "entra:/x": "now", "listed:group:hr": ""})

    stores._merge_graph(saved, present)

    assert list(saved.pages()) == [
        {"sources": '["a", "b"]', "connections": "one two", "groups": "then", "entra:/x": "now", "listed:group:hr": ""}
    ]


@pytest.mark.parametrize("is_back_in_the_job", [False, True])
def test_memberships_of_the_last_directory_stay_removed(bakery, saved, is_back_in_the_job):
    directories = bakery.job.pop("directories")
    bakery.run("sync")
    bakery.json("sync", "staff", "--approve-deletes")
    if is_back_in_the_job:
        bakery.job["directories"] = directories

    bakery.json("restore", str(saved))

    bakery.job.pop("directories", None)  # or searches would wait for its first sync
    assert readable(bakery) == READERS | {"dee": [], "cy": []}


def test_new_ledger_that_could_not_read_its_directory_gets_the_backups_memberships(bakery, saved):
    lose_state(bakery)
    bakery.sql("DROP TABLE member")
    bakery.run("sync")

    assert "the memberships are those of the backup until the next sync" in bakery.json("restore", str(saved))["notes"]


@pytest.mark.parametrize("ids", [["x"], ["x", "y", "z"], ["memo", "plan"]])
def test_pushes_go_on_after_the_latest_one_was_forgotten(bakery, saved, ids):
    push(bakery, **dict.fromkeys(ids, "ann"))
    bakery.json("forget", "notes", *ids)
    bakery.json("backup", str(saved))
    identity = inbox(bakery).identity()
    lose_state(bakery)

    bakery.json("restore", str(saved))
    bakery.json("sync")
    for id in "pqrs":
        push(bakery, **{id: "zoe"})
    bakery.json("sync", "notes", "--changes")

    assert (bakery.ids("--as", "zoe"), inbox(bakery).identity()) == (list("pqrs"), identity)


def test_inbox_without_an_identity_gets_the_backups(bakery, saved):
    identity = inbox(bakery).identity()
    with inbox(bakery).connect() as database:
        database.execute("PRAGMA application_id = 0")

    bakery.json("restore", str(saved))

    assert identity and inbox(bakery).identity() == identity


def test_forget_that_was_undone_since_stays_undone(bakery, saved):
    bakery.json("forget", "notes", "memo")
    bakery.json("backup", str(saved))
    bakery.json("forget", "notes", "memo", "--undo")
    push(bakery, memo="ann")

    bakery.json("restore", str(saved))
    bakery.json("sync")

    assert readable(bakery) == READERS


@pytest.mark.parametrize(("present", "erasures"), [("same", 0), ("lost", 0), ("forgot more", 1), ("never forgot", 1)])
def test_restore_erases_only_if_a_forgotten_document_may_be_there(bakery, saved, monkeypatch, present, erasures):
    bakery.json("forget", "articles", "1")
    bakery.json("backup", str(saved))
    if present == "forgot more":
        bakery.json("forget", "articles", "2")
    elif present != "same":
        lose_state(bakery)
    if present == "never forgot":
        bakery.json("sync")
    calls = []
    monkeypatch.setattr(restoring, "erase_forgotten", calls.append)

    bakery.json("restore", str(saved))

    assert len(calls) == erasures


@pytest.mark.parametrize("fate", ["damaged", "emptied", "deleted", "damaged after the delete was pruned"])
def test_ledger_tells_of_the_deletes_and_readers_that_a_lost_inbox_had(bakery, saved, fate):
    push(bakery, memo=None, plan="dee")
    bakery.json("sync")
    if "pruned" in fate:
        with ledger(bakery) as present:
            present.source("notes").prune_deleted(2**40)
    inbox(bakery).path.write_bytes(b"rubbish" * 1000 if "damaged" in fate else b"")
    if fate == "deleted":
        inbox(bakery).path.unlink()

    notes = bakery.json("restore", str(saved))["notes"]
    bakery.json("sync")

    assert readable(bakery) == READERS | {"ann": ["1"], "bob": ["2"], "dee": ["2", "3", "plan"]}
    assert 'in the source "notes", 1 document that was deleted since stays out' in notes


def test_earlier_version_of_a_push_is_not_for_the_readers_of_only_one_version(bakery, saved):
    inbox(bakery).put([PushedDocument(id="plan", content="new", acl={"allow": ["user:cy"]}).item(False)])
    bakery.json("sync")
    inbox(bakery).path.write_bytes(b"rubbish" * 1000)

    notes = bakery.json("restore", str(saved))["notes"]
    bakery.json("sync")

    assert (readable(bakery), "plan" in bakery.ids()) == (READERS | {"bob": ["2"]}, True)
    assert 'in the source "notes", 1 document lacks its latest push, and may have fewer readers; push again' in notes


def test_new_inbox_keeps_its_pushes_and_gets_back_only_what_was_lost(bakery, saved):
    push(bakery, list="bob")
    bakery.json("backup", str(saved))
    push(bakery, memo=None)
    bakery.json("sync")
    inbox(bakery).path.unlink()
    push(bakery, plan="cy")
    bakery.run("sync")

    bakery.json("restore", str(saved))
    bakery.json("sync")

    assert readable(bakery) == READERS | {"ann": ["1"], "bob": ["2", "list"], "cy": ["2", "plan"]}


def test_pushes_that_the_ledger_never_saw_outlive_a_damaged_inbox(bakery, saved):
    push(bakery, plan="cy", list="cy")
    bakery.json("backup", str(saved))
    inbox(bakery).path.write_bytes(b"rubbish" * 1000)

    bakery.json("restore", str(saved))
    bakery.json("sync")

    assert readable(bakery) == READERS | {"bob": ["2"], "cy": ["2", "list", "plan"]}


def test_later_pushes_are_undone_when_their_folder_is_moved_away(bakery, saved):
    push(bakery, memo=None, plan="dee")
    bakery.json("sync")
    shutil.rmtree(state(bakery) / "pushed")

    bakery.json("restore", str(saved))
    bakery.json("sync")

    assert readable(bakery) == READERS


def test_note_on_a_damaged_ledger_says_what_to_do_again(bakery, saved):
    (state(bakery) / "ledger.sqlite").write_bytes(b"rubbish" * 1000)

    assert "forget, revoke and delete again" in bakery.json("restore", str(saved))["notes"][0]


def test_lost_inbox_comes_back_although_its_deletes_were_approved(shop):
    shop.job["sources"] = {"notes": {"type": "push", "acl": "public"}}
    pushing.store(JobFile(shop.write()), "notes", Push(documents=[{"id": id, "content": "words"} for id in "ab"]))
    shop.json("sync")
    shop.json("backup", str(shop.folder / "saved.backup"))
    (shop.folder / ".indexfeed/pushed/notes.sqlite").unlink()
    shop.json("sync", status=3)
    assert shop.json("sync", "--approve-deletes")["deleted"] == 2
    shop.json("restore", str(shop.folder / "saved.backup"))
    shop.json("sync")
    assert shop.ids() == ["a", "b"]
