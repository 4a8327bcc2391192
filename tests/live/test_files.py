"""Following folders through the kernel's events."""

import errno
import os
import sys
import threading
from pathlib import Path

import pytest

from indexfeed.sources.files import mounts
from tests.live.following import following, without_a_pass
from tests.service.served import until
from tests.share import zipped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="events are read only on Linux")


@pytest.fixture
def live_share(share):
    share.source |= {"live": True, "path": str(share.root), "fallback_interval": "1s"}
    share.fill("top.txt", "hr/pay.txt", "hr/2024/plan.txt")
    return share


ALL = ["hr/2024/plan.txt", "hr/pay.txt", "top.txt"]


def test_edits_moves_and_deletes_arrive_without_a_pass(live_share):
    root = live_share.root
    live_share.source["exclude"] = ["*.tmp", "junk"]
    with following(live_share.write()) as view, without_a_pass(view):
        live_share.put("top.txt", "toasted")
        view.finds(["top.txt"], query="toasted")
        live_share.put("draft.tmp", "saved by renaming").rename(root / "hr/pay.txt")
        view.finds(["hr/pay.txt"], query="renaming")
        live_share.put("new/deep/er/box.zip", zipped({"a.txt": "packed"}))
        live_share.put("junk/b.txt", "packed")
        view.finds(["new/deep/er/box.zip!/a.txt"], query="packed")
        (root / "hr").rename(root / "new/people")
        live_share.put("new/people/2024/later.txt")
        (root / "new/deep").rename(live_share.folder / "outside")
        (live_share.folder / "outside/er/more.txt").write_text("not in the share")
        (root / "top.txt").unlink()
        view.finds(["new/people/2024/later.txt", "new/people/2024/plan.txt", "new/people/pay.txt"])
        view.converges()


def test_a_chmod_on_a_file_a_folder_the_root_or_above_it_closes_and_opens(live_share):
    closed = {"hr/pay.txt": [ALL[0], ALL[2]], "hr": ["top.txt"], ".": [], "..": []}
    with following(live_share.write()) as view, without_a_pass(view):
        for name, left in closed.items():
            path = live_share.root / name
            mode = path.stat().st_mode
            path.chmod(0o700)
            view.finds(left, "nobody")
            path.chmod(mode)
            view.finds(ALL, "nobody")
        view.converges()


def test_a_file_that_stays_open_is_read_once_it_is_quiet(live_share):
    with following(live_share.write()) as view, (live_share.root / "journal.txt").open("w") as journal:
        print("toasted", file=journal, flush=True)
        view.finds(["journal.txt"], query="toasted")


def test_odd_names_and_several_roots_get_the_ids_that_a_scan_gives(live_share):
    (other := live_share.folder / "other").mkdir()
    live_share.source["path"] = {"docs": str(live_share.root), "other": str(other)}
    with following(live_share.write()) as view, without_a_pass(view):
        for name in ("wow!", "back\\slash", os.fsdecode(b"caf\xe9"), "ünï"):
            (other / name).mkdir()
            (other / name / f"{name}.txt").write_text("odd")
        until(lambda: view.total(query="odd") == 4)
        view.converges()
        for folder in list(other.iterdir()):
            folder.rename(live_share.root / folder.name)
        view.converges()


def test_a_chmod_through_another_name_of_a_file_closes_both(live_share):
    (live_share.root / "hr/same.txt").hardlink_to(live_share.root / "top.txt")
    with following(live_share.write()) as view:
        (live_share.root / "top.txt").chmod(0o600)
        view.finds(ALL[:2], "nobody")


def test_a_root_that_goes_away_deletes_nothing_and_is_followed_when_it_returns(live_share):
    with following(live_share.write()) as view:
        away = live_share.root.rename(live_share.folder / "away")
        until(lambda: view.statuses()["sources.docs"].state != "following")
        (away / "top.txt").unlink()
        assert view.ids() == ALL
        away.rename(live_share.root)
        view.finds(ALL[:2])
        view.settles()


def test_the_jobs_own_files_in_the_root_give_no_hints(live_share):
    live_share.source["path"] = str(live_share.folder)
    with following(live_share.write()) as view, without_a_pass(view):
        live_share.put("top.txt", "toasted")
        view.finds(["docs/top.txt"], query="toasted")
        assert view.total() == 3


def test_an_overflow_falls_back_to_a_pass_and_says_so(live_share, monkeypatch, caplog):
    from indexfeed.sources.files.watcher import RootWatcher

    may_read, hints = threading.Event(), RootWatcher.hints
    most = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if most > 100_000:
        pytest.skip("this machine keeps too many events to overflow")
    with following(live_share.write()) as view:
        is_held = threading.Event()
        monkeypatch.setattr(RootWatcher, "hints", lambda self: is_held.set() or (may_read.wait(60) and hints(self)))
        assert is_held.wait(30)
        for number in range(most + 1):
            os.utime(live_share.root / ALL[number % 2])
        (live_share.root / "top.txt").chmod(0o600)  # its event is lost
        may_read.set()
        view.finds(ALL[:2], "nobody")
    assert "more events came than fs.inotify.max_queued_events" in caplog.text


@pytest.mark.parametrize("cause", ["max_user_watches", "nfs4 mount", "links such as"])
def test_what_gives_no_events_falls_back_to_passes_and_says_so(live_share, monkeypatch, caplog, cause):
    from inotify_simple import INotify

    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    changed = live_share.root / "hr/pay.txt"
    if cause == "max_user_watches":
        monkeypatch.setattr(INotify, "add_watch", no_room)
    elif cause == "nfs4 mount":
        live_share.source["acl"] = "public"
        monkeypatch.setattr(mounts, "_look_up", lambda device: mounts.Mount("nfs4"))
    else:
        live_share.source["follow_links"] = True
        changed.symlink_to(changed := changed.rename(live_share.folder / "pay.txt"))
    assert cause in " ".join(live_share.json("check", status=3)["parts"]["sources.docs.live"]["notes"])
    with following(live_share.write(), "passes") as view:
        changed.write_text("toasted")
        view.finds(["hr/pay.txt"], query="toasted")
        assert cause in view.statuses()["sources.docs"].reason
    assert "falls back to ordinary passes" in caplog.text
