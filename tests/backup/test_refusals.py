"""A restore that is refused says why, and changes nothing."""

import json
import zipfile

import pytest

from indexfeed.job.components import open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.serving import only_service
from tests.backup.jobs import narrow, readable
from tests.shop import Shop


def repacked(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("manifest.json"))
    change(members, manifest)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, data)


def with_member(name):
    def change(members, manifest):
        members[name], manifest["members"][name] = members["ledger.sqlite"], manifest["members"]["ledger.sqlite"]

    return change


def flipped(data):
    middle = data.index(b"ledger.sqlite") + 200
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


def test_each_bad_file_gets_its_cause_and_nothing_changes(bakery, saved, tmp_path):
    whole, present = saved.read_bytes(), narrow(bakery)
    runs = bakery.json("runs")
    contents = [
        (b"", "is empty"),
        (b"name = 'bakery'", "is not a backup"),
        ((tmp_path / "shop.db").read_bytes(), "is not a backup"),
        (whole[:60], "is cut off"),
        (whole[:-1], "is cut off"),
        (flipped(whole), "is damaged, in ledger.sqlite"),
    ]
    changes = [
        (lambda members, _: members.update({"pushed/notes.sqlite": b"other"}), "is damaged, in pushed/notes.sqlite"),
        (lambda members, _: members.pop("pushed/notes.sqlite"), "not those that its manifest lists"),
        (lambda _, manifest: manifest.pop("contents"), "is damaged, in manifest.json"),
        (lambda _, manifest: manifest.update(format=2, contents=None), "newer indexfeed"),
        (lambda _, manifest: manifest["contents"].update(ledger_format="9999"), "newer indexfeed"),
        (lambda _, manifest: manifest["contents"].update(index_format=99), "newer indexfeed"),
        (lambda _, manifest: manifest["contents"].update(pushed_format=99), "newer indexfeed"),
        (lambda _, manifest: manifest["contents"].update(job="mill"), 'of the job "mill", and this job is "bakery"'),
    ]
    unsafe = ("../outside", "index/../../outside", str(tmp_path / "outside"), "index/..", "index\\a", "index/c:a")
    changes += [(with_member(name), "which is no part of a backup") for name in unsafe]

    for data, cause in contents:
        saved.write_bytes(data)
        assert cause in bakery.error("restore", str(saved))
    for change, cause in changes:
        saved.write_bytes(whole)
        repacked(saved, change)
        assert cause in bakery.error("restore", str(saved))
    assert "No such file" in bakery.error("restore", str(tmp_path / "none"))
    assert (readable(bakery), bakery.json("runs"), list(tmp_path.rglob("outside"))) == (present, runs, [])


def test_file_that_would_not_fit_is_refused_before_it_is_unpacked(bakery, saved):
    repacked(saved, lambda _, manifest: manifest["members"]["ledger.sqlite"].update(size=2**60))

    assert "MB free" in bakery.error("restore", str(saved), status=1)


def test_job_without_a_name_refuses_another_jobs_backup(saved, tmp_path):
    other = Shop(tmp_path / "other")
    other.folder.mkdir()
    other.bulk(2).json("sync")

    assert "the ledger here belongs to" in other.error("restore", str(saved))
    assert other.ids() == ["1", "2"]
    other.job["sources"] = {"rows": other.source}
    assert "another job, with other sources" in other.error("restore", str(saved))


@pytest.mark.parametrize(
    ("lock", "cause"),
    [
        (lambda ledger: ledger.lock_source("notes", 0), '"notes" is being synced'),
        (lambda ledger: ledger.lock_follower("sources.articles", 0), "following the changes of sources.articles"),
        (lambda ledger: ledger.lock_vectors(0), "making vectors"),
    ],
)
def test_it_is_refused_beside_a_writer(bakery, saved, lock, cause):
    bakery.json("sync")
    with open_components(JobFile(bakery.path)) as components, lock(components.ledger):
        assert cause in bakery.error("restore", str(saved), status=1)
    assert len(bakery.json("runs")) == 2


def test_command_is_refused_beside_the_service(bakery, saved):
    with only_service(JobFile(bakery.path)):
        assert "stop it first, or restore on its console" in bakery.error("restore", str(saved), status=1)
