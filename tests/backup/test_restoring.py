"""A restore never widens access, loses no push, and one sync after it converges."""

import shutil
import subprocess
import sys

import pytest

from indexfeed.job.components import open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.ledger.dump import Dump
from indexfeed.model.errors import LedgerError
from indexfeed.operations.forget import forget
from indexfeed.sources.push import inbox as inbox_module
from indexfeed.sync.control.options import Control
from tests.backup.jobs import READERS, inbox, lose_state, narrow, push, readable, state, stocked, written

UNCHANGED = {"ann": [], "bob": ["2"], "dee": ["2"], "cy": []}
"""What the backup and the state after `narrow` have in common."""

KILLED = """
import os, sys
from indexfeed.cli import app
from {module} import {owner} as owner
setattr(owner, "{name}", lambda *_: os._exit(9))
app(sys.argv[1:])
"""


def converges(shop, expected):
    shop.json("sync")
    assert (readable(shop), shop.json("verify")["status"]) == (expected, "ok")
    assert written(shop.json("sync")) == [0] * 5


@pytest.mark.parametrize("lost", ["nothing", "index", "damaged index"])
def test_what_was_closed_since_stays_closed(bakery, saved, lost):
    present = narrow(bakery)
    if lost == "index":
        shutil.rmtree(state(bakery) / "index")
    if lost == "damaged index":
        (state(bakery) / "index" / "meta.json").write_text("{")

    done = bakery.json("restore", str(saved))

    assert (readable(bakery), done["withheld"], len(bakery.json("runs"))) == (UNCHANGED, 4, 1)
    assert 'the source "notes" keeps 3 pushes and deletes that the backup lacks' in done["notes"]
    converges(bakery, present)


def test_damaged_ledger_is_set_aside_and_the_index_still_tells_what_was_closed(bakery, saved):
    present = narrow(bakery)
    (state(bakery) / "ledger.sqlite").write_bytes(b"rubbish" * 1000)

    done = bakery.json("restore", str(saved))

    assert (bakery.ids(), (state(bakery) / "ledger.sqlite.damaged").read_bytes()[:7]) == (["2"], b"rubbish")
    assert "the memberships are those of the backup until the next sync" in done["notes"]
    converges(bakery, present)


def test_pushes_alone_tell_what_was_closed(bakery, saved):
    push(bakery, memo=None)
    shutil.rmtree(state(bakery) / "index")
    (state(bakery) / "ledger.sqlite").unlink()

    bakery.json("restore", str(saved))

    assert bakery.ids() == ["1", "2", "3", "plan"]


def test_source_that_has_left_the_job_does_not_come_back(bakery, saved):
    del bakery.job["sources"]["articles"]
    bakery.json("sync", status=3)
    bakery.json("sync", "--approve-deletes")

    bakery.json("restore", str(saved))

    assert bakery.ids() == ["memo", "plan"]


def test_damaged_inbox_is_set_aside(bakery, saved):
    inbox(bakery).path.write_bytes(b"rubbish" * 1000)

    assert bakery.json("restore", str(saved))["notes"][0].startswith("notes.sqlite was damaged")
    converges(bakery, READERS)


def test_pushes_to_a_new_state_and_those_of_the_backup_are_both_kept(bakery, saved):
    lose_state(bakery)
    push(bakery, plan="cy", list="cy")
    bakery.json("sync")

    for _ in range(2):
        bakery.json("restore", str(saved))
    bakery.json("sync", "notes", "--changes")

    assert readable(bakery) == READERS | {"bob": ["2"], "cy": ["2", "list", "plan"]}


def test_later_backup_brings_its_later_pushes_and_deletes(bakery, saved, tmp_path):
    present = narrow(bakery)
    bakery.json("backup", str(tmp_path / "later"))
    lose_state(bakery)

    bakery.json("restore", str(saved))
    bakery.json("restore", str(tmp_path / "later"))

    assert bakery.ids() == ["2"]
    converges(bakery, present)


def test_delete_that_the_inbox_no_longer_remembers_stays_deleted(bakery, saved, monkeypatch):
    now = inbox_module.time.time()
    push(bakery, memo=None)
    with monkeypatch.context() as patch:
        patch.setattr(inbox_module.time, "time", lambda: now + 100 * 86400)
        push(bakery, plan="ann")

    bakery.json("restore", str(saved))

    assert [item.id for page in inbox(bakery).listing() for item in page] == ["plan"]


def test_forgotten_documents_do_not_come_back(bakery, saved):
    forget(JobFile(bakery.path), "notes", ["memo"], Control())
    forget(JobFile(bakery.path), "articles", ["1"], Control())

    assert bakery.json("restore", str(saved))["status"] == "ok"

    kept = b"".join(path.read_bytes() for path in state(bakery).rglob("*") if path.is_file())
    assert (b"memo" in kept, b"Dense and sour" in kept) == (False, False)
    converges(bakery, READERS | {"ann": []})


def test_unfinished_runs_of_the_backup_are_not_resumed(bakery, saved):
    with open_components(JobFile(bakery.path)) as components:
        components.ledger.history.begin(["articles"], 10, '{"options": {"approve_deletes": true}}')
    bakery.json("backup", str(saved))

    assert "1 run that was unfinished at the backup is now stopped" in bakery.json("restore", str(saved))["notes"]
    assert [run["status"] for run in bakery.json("runs")] == ["stopped", "ok"]
    with open_components(JobFile(bakery.path)) as components:
        assert components.ledger.history.unfinished() == []


def test_follower_is_told_to_make_a_pass(shop, tmp_path):
    (tmp_path / "share").mkdir()
    shop.job["sources"] = {"share": {"type": "files", "path": "share", "acl": "public", "live": True}}
    shop.json("sync")
    shop.json("backup", str(tmp_path / "one"))

    shop.json("restore", str(tmp_path / "one"))

    with open_components(JobFile(shop.path)) as components:
        assert list(components.ledger.live.wanted_passes()) == ["sources.share"]


def test_failure_at_the_last_step_puts_the_present_index_back(bakery, saved, monkeypatch):
    def fail(*_):
        raise LedgerError("the disk is full")

    present = narrow(bakery)
    monkeypatch.setattr(Dump, "load", fail)

    assert bakery.error("restore", str(saved), status=1) == "the disk is full"
    assert (readable(bakery), bakery.json("verify")["status"]) == (present, "ok")


@pytest.mark.parametrize(
    "step",
    [
        "indexfeed.targets.local generations switch",
        "indexfeed.ledger.dump Dump load",
        "indexfeed.operations.backup restoring _replace_vectors",
    ],
)
def test_killed_restore_widens_nothing_and_can_be_run_again(bakery, saved, step):
    present = narrow(bakery)
    program = KILLED.format(**dict(zip(("module", "owner", "name"), step.split(), strict=True)))

    assert subprocess.run([sys.executable, "-c", program, "restore", saved, "-c", bakery.path]).returncode == 9

    assert readable(bakery) in (present, UNCHANGED)
    bakery.json("restore", str(saved))
    assert (readable(bakery), (state(bakery) / "backup.tmp").exists()) == (UNCHANGED, False)
    converges(bakery, present)


@pytest.mark.parametrize("is_lost", [False, True])
def test_search_server_is_left_as_it_is_and_converges(shop, opensearch, tmp_path, is_lost):
    shop.job["target"] = opensearch.new_index()
    stocked(shop).json("backup", str(tmp_path / "one"))
    present = narrow(shop)
    if is_lost:
        pushed = shutil.move(state(shop) / "pushed", tmp_path)
        lose_state(shop)
        shutil.copytree(pushed, state(shop) / "pushed")

    shop.json("restore", str(tmp_path / "one"))

    assert is_lost or readable(shop) == present
    converges(shop, present)


@pytest.mark.parametrize("target", ["local", pytest.param("opensearch", marks=pytest.mark.engines)])
def test_large_delete_that_was_approved_since_is_not_held_again(shop, tmp_path, request, target):
    if target == "opensearch":
        shop.job["target"] = request.getfixturevalue("opensearch").new_index()
    shop.bulk(100).json("sync")
    shop.json("backup", str(tmp_path / "one"))
    shop.sql("DELETE FROM article WHERE id > 2")
    shop.json("sync", status=3)
    shop.json("sync", "--approve-deletes")

    shop.json("restore", str(tmp_path / "one"))

    assert (shop.ids(), shop.json("sync")["held"], shop.ids()) == (["1", "2"], 0, ["1", "2"])


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_ledger_moves_to_a_server_and_back(bakery, saved, request, server):
    for _ in range(3):
        bakery.json("sync")
    bakery.json("backup", str(saved))
    lose_state(bakery)
    bakery.job["ledger"] = request.getfixturevalue(server).new_database()

    bakery.json("restore", str(saved))
    assert (readable(bakery), written(bakery.json("sync"))) == (READERS, [0] * 5)
    assert [run["id"] for run in bakery.json("runs")] == [5, 4, 3, 2, 1]

    bakery.json("backup", str(saved))
    present = narrow(bakery)
    bakery.json("restore", str(saved))
    assert readable(bakery) == UNCHANGED
    bakery.job["sources"]["empty"] = {"type": "push"}  # a new source needs a new number
    converges(bakery, present)

    bakery.json("backup", str(saved))
    lose_state(bakery)
    del bakery.job["ledger"]
    bakery.json("restore", str(saved))
    assert (readable(bakery), written(bakery.json("sync"))) == (present, [0] * 5)


def test_deny_under_a_groups_former_name_survives_a_sync_before_the_restore(bakery, saved):
    bakery.source["acl"] = {"allow": ["public"], "deny": ["group:bakers"]}
    bakery.json("sync")
    bakery.sql("UPDATE member SET group_name = 'ovens'")
    bakery.json("sync", status=3)
    bakery.json("sync", "staff", "--approve-deletes")
    bakery.json("backup", str(saved))
    lose_state(bakery)
    bakery.run("sync")

    bakery.json("restore", str(saved))
    bakery.json("sync")

    assert (bakery.ids("--as", "dee"), bakery.ids("--as", "zoe")) == ([], ["1", "2", "3"])
