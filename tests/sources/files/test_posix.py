"""The kernel is the judge: a child takes each user's ids and tries to open each file."""

import errno
import grp
import json
import os
import pwd
import random
import shutil
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from indexfeed import Job
from indexfeed.clients import accounts
from indexfeed.pipeline.stages import Stages
from indexfeed.sources.files import file, mounts, nfs4, posix, walk
from tests.conftest import need
from tests.share import zipped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="POSIX permissions are read on Linux only")

GIDS = {"staff": 61001, "hr": 61002, "it": 61003, "interns": 61004}
# Each one's uid, and groups with the primary one first.
PEOPLE = {
    "ann": (60001, ["staff", "hr"]),
    "bob": (60002, ["staff", "it"]),
    "cy": (60003, ["interns", "hr", "it"]),
    "di": (60004, ["interns"]),
    "ed": (60005, ["staff", "hr", "it", "interns"]),
    "toor": (60002, ["hr"]),
    "root": (0, ["staff"]),
}
TRY_ALL = """
import json, os, sys
uid, gids, paths = json.load(sys.stdin)
os.setgroups(gids); os.setgid(gids[0]); os.setuid(uid)
for path in paths:
    try:
        os.close(os.open(path, os.O_RDONLY))
        print(path)
    except PermissionError:
        pass
"""


@pytest.fixture
def people(monkeypatch):
    """Made-up accounts, so that the machine's own are left alone. The kernel knows only their numbers."""
    need(os.geteuid() == 0, "root, to give files away,")
    table = {name: (uid, [GIDS[group] for group in groups]) for name, (uid, groups) in PEOPLE.items()}
    names = {gid: name for name, gid in GIDS.items()}

    def users():
        return [SimpleNamespace(pw_name=name, pw_uid=uid, pw_gid=gids[0]) for name, (uid, gids) in table.items()]

    groups = [SimpleNamespace(gr_name=name, gr_gid=gid) for name, gid in GIDS.items()]
    monkeypatch.setattr(accounts, "pwd", SimpleNamespace(getpwall=users, getpwuid={}.__getitem__))
    monkeypatch.setattr(
        accounts, "grp", SimpleNamespace(getgrall=lambda: groups, getgrgid=lambda g: SimpleNamespace(gr_name=names[g]))
    )
    monkeypatch.setattr(os, "getgrouplist", lambda name, _: table[name][1])
    return table


def kernel_lets(uid, gids, root):
    paths = [f"{folder}/{name}" for folder, _, names in os.walk(root) for name in names]
    opened = subprocess.check_output(
        [sys.executable, "-IS", "-c", TRY_ALL], input=json.dumps([uid, gids, paths]).encode()
    )
    return sorted(os.path.relpath(path, root) for path in opened.decode().splitlines())


def scramble(path, chance, uids, gids):
    wanted = 0o111 if path.is_dir() else 0o444
    subprocess.run(["setfacl", "-b", path], check=True)
    os.chown(path, chance.choice(uids), chance.choice(gids))
    path.chmod(chance.getrandbits(9) | chance.getrandbits(9) & wanted)
    if chance.random() < 0.4:
        named = [f"u:{uid}" for uid in chance.sample(uids, chance.randint(0, 2))]
        named += [f"g:{gid}" for gid in chance.sample(gids, chance.randint(0, 2))]
        entries = ",".join(f"{who}:{chance.choice([0, 1, 2, 4, 5, 5, 7])}" for who in [*named, "m:"])
        subprocess.run(["setfacl", "-m", entries, path], check=True)


def grow(share, chance):
    folders = [share.root]
    for number in range(14):
        folders.append(chance.choice(folders[:8]) / f"d{number}")
        folders[-1].mkdir()
    return folders[1:] + [share.put(chance.choice(folders) / f"f{number}.txt") for number in range(90)]


def disagreements(share, table):
    job, wrong, shares = Job.load(share.path), {}, []
    for name, (uid, gids) in table.items():
        found = {hit.id for hit in job.search("*", user=name, limit=1000).hits}
        wrong[name] = found.symmetric_difference(kernel_lets(uid, gids, share.root))
        shares.append(len(found))
    assert len(set(shares)) > 2, "the tree does not tell the users apart"
    return {name: ids for name, ids in wrong.items() if ids}


@pytest.mark.parametrize("seed", range(3 * int(os.environ.get("INDEXFEED_TEST_EFFORT", "1"))))
def test_search_agrees_with_the_kernel_on_random_trees_as_they_change(share, people, seed):
    need(shutil.which("setfacl"), "setfacl")
    chance = random.Random(seed)
    uids, gids = [*{uid for uid, _ in people.values()}, 60999], [*GIDS.values(), 61999]
    paths = grow(share, chance)
    for path in paths:
        scramble(path, chance, uids, gids)
    assert share.sync() == {"added": 90}
    assert disagreements(share, people) == {}

    for path in chance.sample(paths, 20):
        scramble(path, chance, uids, gids)
    people["di"][1].append(chance.choice(gids[:3]))

    assert share.sync().keys() == {"acl_updated", "unchanged"}
    assert disagreements(share, people) == {}


def test_search_agrees_with_the_kernel_for_the_machines_own_accounts(share):
    need(os.geteuid() == 0 and shutil.which("setfacl"), "root, with setfacl,")
    chance = random.Random(1)
    users = sorted(pwd.getpwall(), key=lambda user: -len(os.getgrouplist(user.pw_name, user.pw_gid)))[:5]
    table = {user.pw_name: (user.pw_uid, os.getgrouplist(user.pw_name, user.pw_gid)) for user in users}
    gids = sorted({gid for _, gids in table.values() for gid in gids})
    for path in grow(share, chance):
        scramble(path, chance, [user.pw_uid for user in users], gids)

    share.sync()

    assert disagreements(share, table) == {}


def give(path, owner, group, mode):
    os.chown(path, PEOPLE[owner][0], GIDS[group])
    path.chmod(mode)


def readers(share, id):
    return {name for name in PEOPLE if share.explain(id, "--as", name)["visible"]} - {"root"}


def test_open_file_in_a_closed_folder_is_hidden(share, people):
    give(share.put("hr/pay.txt", mode=0o644).parent, "ann", "hr", 0o700)

    share.sync()

    assert (share.ids("--as", "ann"), share.ids("--as", "bob"), share.ids("--anonymous")) == (["hr/pay.txt"], [], [])


def test_folders_above_the_root_count_too(share, people):
    share.put("a.txt")
    give(share.folder, "di", "interns", 0o700)

    share.sync()

    assert readers(share, "a.txt") == {"di"}


def test_owner_is_judged_before_the_group_and_the_group_before_others(share, people):
    give(share.put("not mine.txt"), "ann", "hr", 0o044)
    give(share.put("not ours.txt"), "ann", "hr", 0o404)

    share.sync()

    assert readers(share, "not mine.txt") == {"bob", "cy", "di", "ed", "toor"}
    assert readers(share, "not ours.txt") == {"ann", "bob", "di"}
    assert share.ids("--as", "stranger") == ["not mine.txt"]  # whose groups are unknown, and might hold hr


def test_chmod_of_a_folder_reads_no_file_and_that_of_a_file_parses_nothing(share, people, monkeypatch):
    share.fill("a/1.txt", "a/b/2.txt", "c/3.txt", "c/4.txt")
    share.sync()
    fetched, fetch = [], file.Files.fetch
    monkeypatch.setattr(file.Files, "fetch", lambda self, entry: fetched.append(entry.id) or fetch(self, entry))
    monkeypatch.setattr(Stages, "run", None)

    give(share.root / "a", "ann", "hr", 0o750)
    (share.root / "c/3.txt").chmod(0o600)

    assert (share.sync(), fetched) == ({"acl_updated": 3, "unchanged": 1}, ["c/3.txt"])
    assert (share.ids("--as", "cy"), share.ids("--as", "di")) == (["a/1.txt", "a/b/2.txt", "c/4.txt"], ["c/4.txt"])
    assert share.ids(query="words") == ["a/1.txt", "a/b/2.txt", "c/3.txt", "c/4.txt"]


@pytest.fixture
def unlistable(monkeypatch):
    """The names of the folders whose listing fails."""
    names, listing = set(), walk.Walk._list

    def failing(self, folder, *rest):
        if Path(folder.path).name in names:
            raise OSError(errno.EIO, "Input/output error")
        return listing(self, folder, *rest)

    monkeypatch.setattr(walk.Walk, "_list", failing)
    return names


@pytest.mark.parametrize("folder_depth", [0, 2], ids=["whole", "in subtrees"])
@pytest.mark.parametrize(
    ("failing", "closed", "status"),
    [("sub", "docs/hr", 3), ("sub", "docs/hr/sub", 3), ("docs", "docs", 1), ("docs", ".", 1)],
)
def test_folder_that_cannot_be_listed_follows_itself_and_the_folders_above(
    share, people, unlistable, monkeypatch, failing, closed, status, folder_depth
):
    monkeypatch.setattr("indexfeed.job.context.ComponentContext.folder_depth", folder_depth)
    share.put("hr/sub/open.txt")
    share.put("hr/sub/box.zip", zipped({"in.txt": "rye"}))
    give(share.put("hr/sub/deep/it.txt"), "root", "it", 0o640)
    ids = ["hr/sub/open.txt", "hr/sub/box.zip!/in.txt", "hr/sub/deep/it.txt"]
    share.sync()
    before = [readers(share, id) for id in ids]

    unlistable.add(failing)
    assert "acl_updated" not in share.sync(status=status)
    give(share.folder / closed, "root", "hr", 0o750)
    assert "deleted" not in share.sync(status=status)
    assert [readers(share, id) for id in ids] == [{"ann", "cy", "ed", "toor"}] * 2 + [{"cy", "ed"}]
    assert (share.ids("--as", "bob"), set(ids) - set(share.ids("--as", "cy"))) == ([], set())
    assert "acl_updated" not in share.sync(status=status)

    give(share.folder / closed, "root", "hr", 0o755)
    unlistable.clear()
    monkeypatch.setattr(file.Files, "fetch", None)
    share.sync()
    assert [readers(share, id) for id in ids] == before
    assert (share.sync().keys(), share.json("verify")["status"]) == ({"unchanged"}, "ok")


def test_members_get_their_readers_back_though_the_archives_own_document_was_not_narrowed(share, people, unlistable):
    share.put("hr/box.zip", zipped({"in.txt": "rye"}))
    rule = "def rule(doc):\n doc.acl.allow = {'public'} if '!' in doc.id else set()\n return doc"
    share.plug_in(rule, stage="parsed")
    share.sync()
    before = share.ids("--as", "bob")

    unlistable.add("hr")
    give(share.root / "hr", "root", "hr", 0o750)
    share.sync(status=3)
    assert (share.ids("--as", "bob"), share.ids("--as", "ann")) == ([], before)

    unlistable.clear()
    give(share.root / "hr", "root", "hr", 0o755)
    share.sync()
    assert share.ids("--as", "bob") == before == ["hr/box.zip!/in.txt"]


def test_folder_that_cannot_be_opened_follows_its_own_mode(share, people, monkeypatch):
    share.put("hr/a.txt")
    share.sync()

    def failing(path, parent=None, real=walk.Folder):
        if path.endswith("/hr"):
            raise OSError(errno.EIO, "Input/output error")
        return real(path, parent)

    monkeypatch.setattr(walk, "Folder", failing)
    give(share.root / "hr", "ann", "hr", 0o700)

    share.sync(status=3)
    assert readers(share, "hr/a.txt") == {"ann"}


@pytest.mark.parametrize(("beside", "expected"), [(["other.txt"], {"ann"}), ([], set(PEOPLE) - {"root"})])
def test_missing_root_follows_the_folders_above_but_not_a_bare_mount_point(share, people, beside, expected):
    share.fill("hr/a.txt", *beside)
    share.source["path"] = {"hr": "docs/hr"}
    share.sync()

    shutil.rmtree(share.root / "hr")
    give(share.root, "ann", "hr", 0o700)

    assert "deleted" not in share.sync(status=1)
    assert readers(share, "hr/a.txt") == expected


def two_doors(share):
    """For those who are in both hr and it, which no pair of lists can say."""
    give(share.put("hr/plan.txt"), "root", "it", 0o640)
    give(share.root / "hr", "root", "hr", 0o750)


def test_change_of_membership_rewrites_no_document(share, people):
    two_doors(share)
    share.sync()
    assert readers(share, "hr/plan.txt") == {"cy", "ed"}

    people["ann"][1].append(GIDS["it"])
    people["cy"][1].remove(GIDS["hr"])

    assert share.sync() == {"unchanged": 1}
    assert readers(share, "hr/plan.txt") == {"ann", "ed"}


def test_explain_names_the_check_that_a_reader_fails(share, people):
    two_doors(share)

    share.sync()

    assert "group:posix/it" in share.explain("hr/plan.txt", "--as", "ann")["access"]
    assert "group:posix/hr" in share.explain("hr/plan.txt", "--as", "bob")["access"]


def test_derived_groups_come_back_after_the_ledger_is_lost(share, people):
    two_doors(share)
    share.job["name"] = "share"
    share.sync()
    for path in filter(Path.is_file, share.folder.glob(".indexfeed/ledger.sqlite*")):
        path.unlink()

    share.sync()

    assert (share.ids("--as", "cy"), share.ids("--as", "ann")) == (["hr/plan.txt"], [])


def test_aliasers_reach_into_derived_groups(share, people):
    two_doors(share)
    os.chown(share.root / "hr/plan.txt", PEOPLE["ann"][0], -1)
    share.sync()

    share.job["aliasers"] = [{"type": "replace", "pattern": "^(.+)$", "replacement": "$1@example.com"}]

    assert share.sync() == {"acl_updated": 1}
    seen = {name: share.ids("--as", name) for name in ("ann@example.com", "cy@example.com", "bob@example.com", "ann")}
    assert [name for name, ids in seen.items() if ids] == ["ann@example.com", "cy@example.com"]


def test_group_of_another_directory_with_the_same_name_is_another_group(share, people):
    give(share.put("pay.txt"), "ann", "hr", 0o640)
    (share.folder / "groups.csv").write_text("group,member\nhr,di\nposix/hr,di\n")
    share.job["directories"] = {"crm": {"type": "file", "path": "groups.csv"}}

    share.sync()

    assert (share.ids("--as", "di"), share.ids("--as", "cy")) == ([], ["pay.txt"])


def test_uid_that_passes_to_another_name_moves_its_files(share, people):
    give(share.put("diary.txt"), "ann", "hr", 0o600)
    share.sync()

    people["anna"] = people.pop("ann")

    assert share.sync() == {"acl_updated": 1}
    assert (share.ids("--as", "ann"), share.ids("--as", "anna")) == ([], ["diary.txt"])


def test_accounts_that_differ_only_in_case_are_not_merged(share, people):
    share.put("a.txt")
    people["Ann"] = (60010, [GIDS["staff"]])

    assert "ignore_case = false" in share.json("sync", status=1)["sources"]["docs"]["error"]
    share.job["ignore_case"] = False
    assert share.sync() == {"added": 1}


def test_followed_link_has_the_permissions_of_the_real_file_and_of_both_paths(share, people):
    private = share.folder / "private"
    give(share.put(private / "pay.txt"), "ann", "hr", 0o644)
    give(private, "ann", "hr", 0o750)
    (share.root / "it").mkdir()
    give(share.root / "it", "root", "it", 0o750)
    (share.root / "tree").symlink_to(private)
    (share.root / "it/pay.txt").symlink_to(private / "pay.txt")
    share.source["follow_links"] = True

    assert share.sync() == {"added": 2}
    assert readers(share, "tree/pay.txt") == {"ann", "cy", "ed", "toor"}
    assert readers(share, "it/pay.txt") == {"cy", "ed"}


@pytest.mark.parametrize("hop", ["../closed/hop", "../closed/../open/real.txt", "../closed/tree/real.txt"])
def test_followed_link_needs_every_folder_on_its_way(share, people, hop):
    real = share.put(share.folder / "open/real.txt")
    closed = share.folder / "closed"
    closed.mkdir()
    (closed / "hop").symlink_to(real)
    (closed / "tree").symlink_to("../open")
    give(closed, "ann", "hr", 0o750)
    (share.root / "a.txt").symlink_to(hop)
    share.source["follow_links"] = True

    share.sync()

    allowed = {name for name, (uid, gids) in people.items() if kernel_lets(uid, gids, share.root)} - {"root"}
    assert readers(share, "a.txt") == allowed == {"ann", "cy", "ed", "toor"}


def test_refusal_of_a_user_whose_name_cannot_be_looked_up_holds_and_is_spelt_out_later(share, people, monkeypatch):
    path = share.put("a.txt")
    os.chown(path, 60777, -1)
    path.chmod(0o044)
    share.sync()
    assert (share.ids("--as", "zed"), share.ids("--as", "ann")) == ([], ["a.txt"])

    monkeypatch.setattr(accounts.pwd, "getpwuid", lambda _: SimpleNamespace(pw_name="zed"))

    assert share.sync() == {"acl_updated": 1}
    assert (share.ids("--as", "zed"), share.ids("--as", "stranger")) == ([], ["a.txt"])


def test_refusal_of_a_group_holds_when_only_the_directory_finds_its_name(share, people, monkeypatch):
    os.chown(share.put("a.txt", mode=0o604), 0, 61777)
    people["di"][1].append(61777)
    memberships = accounts.Accounts.memberships

    def while_the_name_is_known(self):
        self._groups[61777] = "temps"
        return memberships(self)

    monkeypatch.setattr(accounts.Accounts, "memberships", while_the_name_is_known)

    share.sync()

    assert (share.ids("--as", "di"), share.ids("--as", "ann")) == ([], ["a.txt"])


def test_plugin_that_restricts_a_file_opens_it_to_nobody_new(share, people):
    two_doors(share)
    give(share.put("pay.txt"), "bob", "hr", 0o640)
    share.plug_in("def rule(doc):\n doc.acl.restrict_to('group:posix/staff', 'user:di')\n return doc")

    share.sync()

    assert (readers(share, "hr/plan.txt"), readers(share, "pay.txt")) == ({"ed"}, {"ann", "bob", "ed"})


def test_file_that_cannot_be_examined_fails_alone(share, people, monkeypatch):
    share.fill("d/bad.txt", "d/good.txt", "d/sub/deep.txt")
    share.sync()
    attribute = posix._attribute

    def failing(place, name):
        if (str(Path(f"/proc/self/fd/{place}").readlink()) if isinstance(place, int) else place).endswith("bad.txt"):
            raise OSError(errno.EIO, "Input/output error")
        return attribute(place, name)

    give(share.root / "d", "ann", "hr", 0o700)
    with monkeypatch.context() as broken:
        broken.setattr(posix, "_attribute", failing)
        assert share.sync(status=3) == {"acl_updated": 2, "failed": 1}

    assert (share.ids("--as", "ann"), share.ids("--as", "bob")) == (["d/good.txt", "d/sub/deep.txt"], [])
    share.sync()
    assert readers(share, "d/bad.txt") == {"ann"}


def test_permission_fields_have_names_under_an_acl_too(share):
    path = share.put("a.txt")
    share.source |= {"permission_fields": True, "acl": {"allow_users": "owner"}}

    share.sync()

    assert share.ids("--as", path.owner()) == ["a.txt"]


def test_permission_fields_show_the_owner_the_group_and_the_mode(share):
    path = share.put("a.txt", mode=0o640)
    share.source["permission_fields"] = True
    share.sync()

    path.chmod(0o754)

    assert share.sync() == {"updated": 1}
    assert share.hit("a.txt")["fields"].items() >= {
        ("owner", pwd.getpwuid(path.stat().st_uid).pw_name),
        ("group", grp.getgrgid(path.stat().st_gid).gr_name),
        ("user_permissions", "rwx"),
        ("group_permissions", "r-x"),
        ("other_permissions", "r--"),
    }


@pytest.fixture
def mounted(share, monkeypatch, tmp_path):
    """Has the mount table describe the share's file system with these words."""
    device, table = share.root.stat().st_dev, tmp_path / "mountinfo"
    monkeypatch.setattr(mounts, "_MOUNTS", table)
    return lambda words: table.write_text(f"90 30 {os.major(device)}:{os.minor(device)} / /mnt rw shared:1 - {words}\n")


@pytest.mark.parametrize(
    ("mount", "named"),
    [
        ("cifs //files/docs rw", "cifs"),
        ("zfs tank/docs rw,xattr,nfs4acl", "nfs4acl"),
        ("fuse.sshfs files:/docs rw,user_id=0,group_id=0,allow_other", "without default_permissions"),
        ("fuse docs rw,user_id=0,group_id=0,default_permissions", "without allow_other"),
    ],
)
def test_mount_whose_modes_do_not_decide_asks_for_an_acl(share, mounted, mount, named):
    share.put("a.txt")
    mounted(mount)

    message = share.error("sync")

    assert ("sources.docs.acl" in message, named in message, "smb source" in message) == (True, True, True)
    share.source["acl"] = {"allow": ["user:ann"]}
    assert (share.sync(), share.ids("--as", "ann"), share.ids("--as", "bob")) == ({"added": 1}, ["a.txt"], [])


@pytest.mark.parametrize(
    "mount", ["zfs tank/docs rw,xattr,posixacl", "fuse.mergerfs a:b rw,default_permissions,allow_other", "nfs4 f:/ rw"]
)
def test_mount_whose_modes_decide_needs_no_acl(share, mounted, mount):
    share.put("a.txt")
    share.put("b.txt", mode=0o600)
    mounted(mount)

    assert (share.sync(), share.ids("--anonymous")) == ({"added": 2}, ["a.txt"])


def test_share_that_is_mounted_only_once_the_scan_has_begun_is_recognised(share, mounted):
    known = mounts.Mounts()
    mounted("ext4 /dev/a rw")
    assert known.of(Path("/proc").stat()).why_modes_do_not_decide() is None

    mounted("cifs //files/docs rw")

    assert known.of(share.root.stat()).why_modes_do_not_decide() == "is on a cifs mount"


def nfs4_acl(text):
    """As the kernel gives it, from entries that are written as for nfs4_setfacl."""
    data = struct.pack(">I", len(text.split()))
    for entry in text.split():
        kind, flags, who, rights = entry.split(":")
        bits = [sum({"i": 0x8, "g": 0x40, "r": 0x1, "w": 0x2, "x": 0x20}[c] for c in some) for some in (flags, rights)]
        data += struct.pack(">IIII", "ADU".index(kind), *bits, len(who)) + who.encode() + bytes(-len(who) % 4)
    return data


@pytest.fixture
def nfs4_acls(people, mounted, monkeypatch, tmp_path):
    """By the name of a file or folder. No NFS server is at hand, so the kernel's answers are made up."""
    acls = {}

    def getxattr(place, name, follow_symlinks):
        path = Path(f"/proc/self/fd/{place}").readlink() if isinstance(place, int) else Path(place)
        if name != "system.nfs4_acl" or path.name not in acls:
            raise OSError(errno.ENOTSUP, "Operation not supported")
        return acls[path.name]

    mounted("nfs4 files:/docs rw,vers=4.2")
    (tmp_path / "idmapd.conf").write_text("[General]\n# Domain = localdomain\nDomain = Corp.Example\n")
    monkeypatch.setattr(nfs4, "_IDMAPD", tmp_path / "idmapd.conf")
    monkeypatch.setattr(nfs4, "pwd", SimpleNamespace(getpwnam=lambda name: SimpleNamespace(pw_uid=people[name][0])))
    monkeypatch.setattr(nfs4, "grp", SimpleNamespace(getgrnam=lambda name: SimpleNamespace(gr_gid=GIDS[name])))
    monkeypatch.setattr(os, "getxattr", getxattr)
    return acls


@pytest.mark.parametrize(
    ("acl", "mode", "expected"),
    [
        ("A::OWNER@:rw A:g:GROUP@:r A::EVERYONE@:r", 0o644, "ann bob cy di ed toor stranger"),
        ("", 0o640, "ann cy ed toor"),
        ("D::di@corp.example:r A::EVERYONE@:r", 0o644, "ann bob cy ed toor stranger"),
        ("A::cy@corp.example:r D:g:interns@corp.example:r A::EVERYONE@:r", 0o644, "ann bob cy toor"),
        ("A::OWNER@:r A::60004:r A:g:GROUP@:w", 0o660, "ann di"),
        ("A::OWNER@:r A:g:61003:r", 0o600, "ann bob cy ed"),
        ("A::OWNER@:r A::di@other.example:r", 0o644, "ann"),
        ("A::OWNER@:r D::who@other.example:r A::EVERYONE@:r", 0o644, "ann"),
        ("D:i:EVERYONE@:r U::EVERYONE@:r D::EVERYONE@:w A::GROUP@:r", 0o640, "ann cy ed toor"),
        ("A::OWNER@:r A::EVERYONE@:r", 0o600, "ann"),
    ],
)
def test_nfs4_acl_decides_who_finds_a_file(share, nfs4_acls, acl, mode, expected):
    give(share.put("a.txt"), "ann", "hr", mode)
    nfs4_acls["a.txt"] = nfs4_acl(acl)

    share.sync()

    assert [name for name in (*PEOPLE, "stranger") if name != "root" and share.ids("--as", name)] == expected.split()


def test_nfs4_acl_of_a_folder_counts_and_a_damaged_one_hides(share, nfs4_acls):
    share.fill("hr/a.txt", "damaged.txt")
    nfs4_acls["hr"] = nfs4_acl("A::ann@corp.example:x A::EVERYONE@:r")
    nfs4_acls["damaged.txt"] = nfs4_acl("A::EVERYONE@:r")[:-8]

    share.sync()

    assert (readers(share, "hr/a.txt"), readers(share, "damaged.txt")) == ({"ann"}, set())


def test_windows_asks_for_an_acl(share, monkeypatch):
    share.put("a.txt")
    monkeypatch.setattr("indexfeed.sources.files.source.sys", SimpleNamespace(platform="win32"))

    message = share.error("sync")

    assert ("acl: is required on Windows" in message, "smb source" in message) == (True, True)
