import errno
import os
import shutil
import subprocess
import time
import tomllib
from contextlib import contextmanager
from datetime import UTC, datetime
from unittest import mock

import pytest
from typer.testing import CliRunner

from indexfeed.cli import app
from indexfeed.pipeline.stages import Stages
from indexfeed.sources.files import file, folder, posix, walk
from indexfeed.sources.files.source import FilesSource
from indexfeed.testing import check_source
from tests.conftest import need
from tests.share import zipped


def age(path, days):
    os.utime(path, (time.time() - days * 86400,) * 2)


def test_passes_the_conformance_checks(share):
    share.fill("a.txt", "sub/b.txt", "sub/c.txt")

    check_source(
        FilesSource,
        {"path": "docs"},
        share.folder,
        edit=lambda: share.put("a.txt", "other words") and "a.txt",
        remove=lambda: (share.root / "sub/b.txt").unlink() or "sub/b.txt",
        outage=lambda: shutil.rmtree(share.root),
    )


def test_file_has_its_name_path_size_date_extension_and_content(share):
    path = share.put("sub/Read Me.TXT", "rye bread")
    os.utime(path, (1_600_000_000,) * 2)

    share.sync()

    hit = share.hit("sub/Read Me.TXT")
    assert (hit["title"], hit["url"], hit["snippet"]) == ("Read Me.TXT", path.as_uri(), "rye bread")
    assert datetime.fromisoformat(hit["fields"].pop("modified")) == datetime.fromtimestamp(1_600_000_000, UTC)
    assert hit["fields"].items() >= {("name", path.name), ("path", str(path)), ("size", 9), ("extension", "txt")}


def test_adds_edits_renames_and_deletes_are_carried_over(share):
    share.fill("a.txt", "b.txt", "sub/c.txt", "sub/d.txt", "other/e.txt")
    share.sync()

    share.put("a.txt", "walnut")
    share.put("new/f.txt")
    (share.root / "sub/c.txt").rename(share.root / "c.txt")
    (share.root / "b.txt").unlink()

    assert share.sync() == {"added": 2, "updated": 1, "deleted": 2, "unchanged": 2}
    assert share.ids() == ["a.txt", "c.txt", "new/f.txt", "other/e.txt", "sub/d.txt"]
    assert (share.ids(query="walnut"), share.sync()) == (["a.txt"], {"unchanged": 5})


def test_unchanged_file_is_neither_opened_nor_asked_for_its_acl(share, monkeypatch):
    share.fill("a.txt", "sub/b.txt")
    share.sync()
    monkeypatch.setattr(folder.Folder, "open", None)
    monkeypatch.setattr(posix.Permissions, "of_file", None)

    assert share.sync() == {"unchanged": 2}


def edit_in_place(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


KEYED = {"attributes": {"file": {"type": "text", "field": "name", "key": True}}}


@pytest.mark.parametrize("settings", [{}, {"hash_content": True}, {"acl": "public"}, KEYED], ids=str)
def test_edit_that_keeps_size_and_date_is_found_and_a_chmod_parses_nothing(share, monkeypatch, settings):
    share.source |= settings
    path = share.put("a.txt", "walnut")
    share.sync()

    edit_in_place(path, "almond")
    assert (share.sync(), share.ids("--anonymous", query="almond")) == ({"updated": 1}, ["a.txt"])

    monkeypatch.setattr(Stages, "run", None)
    path.chmod(0o664)
    assert (share.sync(), share.ids("--anonymous", query="almond")) == ({"unchanged": 1}, ["a.txt"])


def test_edit_together_with_a_chmod_is_found(share):
    path = share.put("a.txt", "walnut")
    share.sync()

    edit_in_place(path, "almond")
    path.chmod(0o600)

    assert share.sync() == {"updated": 1}
    assert (share.ids("--anonymous"), share.ids("--as", path.owner(), query="almond")) == ([], ["a.txt"])


def test_chmod_of_an_archive_reaches_its_members_and_is_read_only_once(share, monkeypatch):
    path = share.put("box.zip", zipped({"a.txt": "walnut"}))
    share.sync()
    monkeypatch.setattr(Stages, "run", None)

    path.chmod(0o600)

    assert share.sync() == {"acl_updated": 2}
    assert (share.ids("--anonymous"), share.ids("--as", path.owner(), query="walnut")) == ([], ["box.zip!/a.txt"])
    share.source["include"] = "*.zip"  # new settings discard the folders' checksums
    monkeypatch.setattr(folder.Folder, "open", None)
    assert share.sync() == {"unchanged": 2}


def test_new_date_alone_reaches_the_document(share):
    path = share.put("a.txt")
    share.sync()

    os.utime(path, (1_600_000_000,) * 2)

    assert (share.sync(), share.hit("a.txt")["fields"]["modified"][:4]) == ({"updated": 1}, "2020")


def test_chmod_of_a_file_that_is_indexed_by_name_opens_nothing(share, monkeypatch):
    share.source["extraction"] = {"max_size": "1KB", "ocr": False}
    paths = [share.put("photo.png"), share.put("big.txt", "x" * 2000)]
    share.sync()
    monkeypatch.setattr(folder.Folder, "open", None)

    for path in paths:
        path.chmod(0o600)

    assert (share.sync(), share.ids("--anonymous")) == ({"acl_updated": 2}, [])


TREE = [
    "a.pdf.txt",
    "A.TXT",
    "b.md",
    "~$b.md",
    "tmp/c.txt",
    "sub/d.txt",
    "sub/tmp/e.md",
    "sub/deep/f.txt",
    "caf\u00e9.md",
]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"include": "*.txt"}, "A.TXT a.pdf.txt sub/d.txt sub/deep/f.txt tmp/c.txt"),
        ({"include": "*.txt", "case_sensitive": True, "recursive": False}, "a.pdf.txt"),
        ({"include": ["?.md"], "exclude": ["~$*"]}, "b.md sub/tmp/e.md"),
        ({"exclude": ["tmp", "*.md", "a*"]}, "sub/d.txt sub/deep/f.txt"),
        ({"include": "*.txt", "exclude": ["/tmp/", "sub\\deep", "a.*"]}, "sub/d.txt"),
        ({"include": "sub/**/*.txt"}, "sub/d.txt sub/deep/f.txt"),
        ({"include": ["**/tmp/*.txt", "**/deep/**/f.*"]}, "sub/deep/f.txt tmp/c.txt"),
        ({"include": "tmp/"}, "sub/tmp/e.md tmp/c.txt"),
        ({"include": "cafe\u0301.*"}, "caf\u00e9.md"),
    ],
)
def test_patterns_choose_files(share, settings, expected):
    share.fill(*TREE)
    share.source |= settings

    share.sync()

    assert share.ids() == expected.split()


def test_each_include_has_dates_of_its_own(share):
    for name, day in {"early.txt": "2020-01-31T23:59", "late.txt": "2020-02-01T00:01", "old.md": "2020-01-15"}.items():
        os.utime(share.put(name), (datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp(),) * 2)
    age(share.put("recent.md"), 29)
    share.source["include"] = [
        {"pattern": "*.txt", "modified_from": "2020-01-01", "modified_to": "2020-01-31"},
        {"pattern": "*.md", "modified_within": "30d"},
    ]

    share.sync()

    assert share.ids() == ["early.txt", "recent.md"]
    assert share.explain("late.txt") == {
        "state": "skipped",
        "reason": "its date is outside that of the include that it matches",
    }


def test_file_leaves_when_it_outgrows_the_period(share, monkeypatch):
    age(share.put("old.txt"), 29)
    share.put("new.txt")
    share.source["include"] = [{"modified_within": "30d"}]
    share.sync()
    later = time.time() + 2 * 86400
    monkeypatch.setattr(time, "time", lambda: later)

    assert share.sync() == {"deleted": 1, "unchanged": 1}
    assert "it still exists, but its date is outside" in share.explain("old.txt")["reason"]


def test_roots_have_filters_of_their_own_and_begin_the_ids(share):
    share.fill("hr/a.txt", "hr/b.md", "hr/sub/c.txt", "it/a.txt", "it/b.md", "it/sub/c.txt", "it/sub/d.md", "it/~a.txt")
    filters = [{"include": "*.txt", "recursive": False}, {"include": "d.*"}]
    share.source |= {"path": {"hr": "docs/hr", "it": {"path": "docs/it", "filters": filters}}, "include": "*.txt"}
    share.source["exclude"] = "~*"

    share.sync()

    assert share.ids() == ["hr/a.txt", "hr/sub/c.txt", "it/a.txt", "it/sub/d.md"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"path": ["a", "b"]}, "sources.docs.path: name each folder"),
        ({"path": {"a/b": "docs"}}, "cannot name a folder"),
        ({"include": [{"modified_from": "2024-02-01", "modified_to": "2024-01-01"}]}, "later than modified_to"),
        ({"include": [{"modified_from": "01/02/2024"}]}, "is not a date"),
        ({"include": [{"patern": "*"}]}, '"pattern"'),
        ({"extraction": {"max_size": 5}}, "write a size with its unit"),
    ],
)
def test_wrong_setting_is_named(share, settings, message):
    share.source |= settings

    assert message in share.error("sync")


def test_odd_names_get_distinct_ids(share):
    for name in (b"caf\xe9.txt", b"caf\\xe9.txt", b"wow!/a.txt", b"line\nbreak.txt", b"-x *.txt"):
        share.put(os.fsdecode(name))

    assert share.sync() == {"added": 5}
    assert share.ids() == ["-x *.txt", "caf\\\\xe9.txt", "caf\\xe9.txt", "line\nbreak.txt", "wow\\x21/a.txt"]
    assert share.sync() == {"unchanged": 5}


def test_root_that_is_an_empty_mount_point_today_has_its_deletes_held(share):
    share.fill("a.txt", "sub/b.txt")
    share.sync()

    share.root.rename(share.folder / "unmounted")
    share.root.mkdir()

    assert (share.sync(status=3), len(share.ids())) == ({"held": 2}, 2)
    assert share.sync("--approve-deletes") == {"deleted": 2}


def test_one_empty_root_among_several_has_its_deletes_held_however_few(share):
    share.fill("small/a.txt", *(f"large/{number}.txt" for number in range(30)))
    share.source["path"] = {"small": "docs/small", "large": "docs/large"}
    share.sync()

    (share.root / "small/a.txt").unlink()

    assert share.sync(status=3) == {"held": 1, "unchanged": 30}


def test_file_system_that_is_unmounted_below_the_root_has_its_deletes_held(share):
    share.fill(*(f"{number}.txt" for number in range(10)))
    (point := share.root / "nas").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "none", point], capture_output=True, check=False).returncode:
        pytest.skip("this user cannot mount")
    try:
        share.put("nas/a.txt")
        share.sync()
    finally:
        subprocess.run(["umount", point], check=True)

    assert share.sync(status=3) == {"held": 1, "unchanged": 10}


def test_missing_root_fails_and_deletes_nothing(share):
    share.fill("a.txt", "b.txt")
    share.sync()

    shutil.rmtree(share.root)

    assert "No such file or directory" in share.json("sync", status=1)["sources"]["docs"]["error"]
    assert len(share.ids("--anonymous")) == 2


def test_all_three_files_of_a_removed_folder_leave(share):
    share.fill("keep.txt", "old/a.txt", "old/b.txt", "old/sub/c.txt", "older/d.txt")
    share.sync()

    shutil.rmtree(share.root / "old")

    assert (share.sync(), share.ids()) == ({"deleted": 3, "unchanged": 2}, ["keep.txt", "older/d.txt"])


def test_links_are_not_followed_by_default_and_never_loop(share):
    share.put("sub/a.txt")
    share.put(share.folder / "private/b.txt")
    for link, to in {"sub/self": ".", "sub/up": "..", "out": "../private", "loop": "loop", "gone": "nowhere"}.items():
        (share.root / link).symlink_to(to)

    assert (share.sync(), share.ids()) == ({"added": 1}, ["sub/a.txt"])
    assert share.explain("out/b.txt")["reason"] == "out is a symbolic link, and follow_links is false"
    share.source["follow_links"] = True
    assert (share.sync(), share.ids()) == ({"added": 1, "unchanged": 1}, ["out/b.txt", "sub/a.txt"])


@pytest.mark.parametrize("mode", [0o000, 0o444], ids=["closed", "names only"])
def test_unreadable_folder_keeps_its_documents_hidden(share, mode):
    need(os.geteuid() or shutil.which("setpriv"), "setpriv")
    share.fill("a.txt", "hr/b.txt", "hr/sub/c.txt")
    share.sync()

    (share.root / "hr").chmod(mode)
    report = share.sync_unprivileged()

    assert (report["status"], report["deleted"], share.ids("--anonymous")) == ("partial", 0, ["a.txt"])
    assert "cannot list hr: Permission denied" in share.run("failures").stdout
    assert "denied" in share.explain("hr/sub/c.txt")["reason"]
    (share.root / "hr").chmod(0o755)
    assert (share.sync(), len(share.ids("--anonymous"))) == ({"acl_updated": 2, "unchanged": 1}, 3)


def test_folder_with_an_io_error_keeps_its_documents_and_their_readers(share, monkeypatch):
    share.fill("a.txt", "nas/b.txt")
    share.sync()
    listing = walk.Walk._list

    def stale(self, folder, *rest):
        if folder.path.endswith("nas"):
            raise OSError(116, "Stale file handle")
        return listing(self, folder, *rest)

    monkeypatch.setattr(walk.Walk, "_list", stale)

    assert "deleted" not in share.sync(status=3)
    assert share.ids("--anonymous") == ["a.txt", "nas/b.txt"]


def test_unreadable_file_fails_alone(share):
    need(os.geteuid() or shutil.which("setpriv"), "setpriv")
    share.put("a.txt")
    share.put("b.txt", mode=0o000)

    report = share.sync_unprivileged()

    assert (report["added"], report["failed"]) == (1, 1)
    assert share.explain("b.txt")["reason"] == "it cannot be read: Permission denied"


def meanwhile(monkeypatch, method, action, times=1):
    """Do something just before the source calls that method of `Files`."""
    real, left = getattr(file.Files, method), iter(range(times))

    def interrupted(*arguments, **options):
        if next(left, None) is not None:
            action()
        return real(*arguments, **options)

    monkeypatch.setattr(file.Files, method, interrupted)


def test_file_that_changes_while_it_is_read_is_read_again(share, monkeypatch):
    share.put("a.txt", "short")
    meanwhile(monkeypatch, "_document", lambda: share.put("a.txt", "a much longer walnut"))

    assert share.sync() == {"added": 1}
    assert (share.hit("a.txt")["snippet"], share.hit("a.txt")["fields"]["size"]) == ("a much longer walnut", 20)
    assert share.sync() == {"unchanged": 1}


def test_file_that_keeps_changing_fails_and_is_tried_again(share, monkeypatch):
    path = share.put("a.log", "line")
    meanwhile(monkeypatch, "_document", lambda: share.put("a.log", path.read_text() + " line"), times=3)

    assert share.sync(status=3) == {"failed": 1}
    assert share.explain("a.log")["reason"] == "it kept changing while it was read"
    assert share.sync() == {"added": 1}


def test_file_that_is_closed_between_listing_and_reading_gets_its_new_permissions(share, monkeypatch):
    share.put("a.txt")
    meanwhile(monkeypatch, "fetch", lambda: share.put("a.txt", "a secret", mode=0o600))

    assert (share.sync(), share.ids("--anonymous")) == ({"added": 1}, [])


@pytest.mark.parametrize("successor", [None, os.mkfifo, os.mkdir], ids=["nothing", "fifo", "folder"])
def test_file_that_vanishes_before_it_is_read_is_deleted(share, monkeypatch, successor):
    share.fill("a.txt", "b.txt")
    share.sync()
    path = share.put("a.txt", "edited")
    meanwhile(monkeypatch, "fetch", lambda: (path.unlink(), successor and successor(path)))

    assert (share.sync(), share.ids()) == ({"deleted": 1, "unchanged": 1}, ["b.txt"])


def test_link_that_takes_a_files_place_during_the_run_is_not_read(share, monkeypatch):
    path, secret = share.put("a.txt"), share.put(share.folder / "secret.txt", "walnut")
    meanwhile(monkeypatch, "fetch", lambda: (path.unlink(), path.symlink_to(secret)))

    share.run("sync")

    assert share.ids() == []


def test_fifo_is_passed_over(share):
    share.put("a.txt")
    os.mkfifo(share.root / "pipe.txt")

    assert share.sync() == {"added": 1}
    assert share.explain("pipe.txt") == {"state": "skipped", "reason": "it is not a regular file"}


@pytest.mark.parametrize("target", [{}, {"type": "jsonl", "path": "out.jsonl"}, {"path": "elsewhere"}])
def test_jobs_own_files_inside_the_root_are_left_out(share, target):
    share.put("a.txt")
    share.source["path"] = "."
    share.job["target"] = target

    assert (share.sync(), share.sync()) == ({"added": 1}, {"unchanged": 1})


def test_file_over_the_size_limit_is_indexed_by_name_and_never_read(share):
    with share.put("huge report.txt").open("r+b") as huge:
        huge.truncate(2**40)

    assert (share.sync(), share.ids(query="report")) == ({"added": 1}, ["huge report.txt"])
    assert "larger than extraction.max_size" in share.explain("huge report.txt")["reason"]


def test_works_without_folder_handles_as_on_windows(share, monkeypatch):
    monkeypatch.setattr(folder, "BY_HANDLE", False)
    share.source["acl"] = "public"
    share.fill("a.txt", "sub/b.txt")

    assert (share.sync(), share.ids("--anonymous", query="words")) == ({"added": 2}, ["a.txt", "sub/b.txt"])


@pytest.mark.parametrize("location", ["docs", "docs/", "."])
def test_init_writes_a_job_that_works_as_it_is(share, monkeypatch, location):
    share.fill("a.txt", "~$a.docx", ".git/config", "$RECYCLE.BIN/old.txt")
    share.put("private.txt", mode=0o600)
    monkeypatch.chdir(share.folder)

    result = CliRunner().invoke(app, ["init", location])

    share.job = None
    [source] = tomllib.loads(share.path.read_text())["sources"].values()
    assert (result.exit_code, source["type"], share.sync()) == (0, "files", {"added": 2})
    assert [id.removeprefix("docs/") for id in share.ids("--anonymous")] == ["a.txt"]


def test_file_whose_status_cannot_be_read_is_kept_and_costs_no_other(share, monkeypatch):
    share.fill("bad.txt", "good.txt")
    share.source["include"] = [{"pattern": "*.txt", "modified_within": "30d"}]
    share.sync()
    share.put("good.txt", "walnut")
    scandir = os.scandir

    @contextmanager
    def failing(place):
        bad = mock.Mock(**{"stat.side_effect": OSError(errno.EIO, "Input/output error")})
        bad.name = "bad.txt"
        with scandir(place) as entries:
            yield [bad if entry.name == bad.name else entry for entry in entries]

    monkeypatch.setattr(walk, "os", mock.Mock(wraps=os, scandir=failing))

    assert share.sync() == {"updated": 1, "unchanged": 1}


@pytest.mark.parametrize(("ways", "status", "added"), [(2, 0, 4 + 12 * 5), (1, 3, 4 + 12 * 3)])
def test_folders_that_link_to_one_another_are_listed_by_every_way_up_to_a_limit(
    share, monkeypatch, ways, status, added
):
    monkeypatch.setattr(walk, "_MAX_LINK_PATHS", ways)
    names = "abcd"
    for name in names:
        share.put(f"{name}/f.txt")
        for other in names.replace(name, ""):
            (share.root / name / other).symlink_to(f"../{other}")
    share.source["follow_links"] = True

    assert share.sync(status=status) == {"added": added}


def test_root_that_minds_letter_case_does_not_weaken_the_excludes_it_inherits(share):
    share.fill("SECRET.txt", "DRAFT.txt", "draft.txt")
    share.source |= {"exclude": "secret*", "path": {"r": {"path": "docs", "case_sensitive": True, "exclude": "draft*"}}}

    share.sync()

    assert share.ids() == ["r/DRAFT.txt"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"include": ".txt"}, 'write "*.txt"'),
        ({"include": "*.txt,*.md"}, "write a list"),
        ({"exclude": "*.tmp; *.bak"}, "write a list"),
        ({"exclude": "*.tmp *.bak"}, "write a list"),
        ({"include": "*.{txt,md}"}, "write a list"),
        ({"path": "/srv/docs", "exclude": "/srv/docs/private/"}, 'write "/private/"'),
        ({"attributes": {"sise": "integer"}}, 'did you mean "size"?'),
        ({"attributes": {"title": "integer"}}, "which a file does not have before it is parsed"),
        ({"acl": {"allow": "public", "deny_users": "owner"}}, "set permission_fields = true"),
    ],
)
def test_setting_that_could_only_match_nothing_is_refused(share, settings, message):
    share.source |= settings

    assert message in share.error("sync")
