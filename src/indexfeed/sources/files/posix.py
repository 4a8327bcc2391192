"""Who may read a file, as the Linux kernel judges it."""

import errno
import os
import struct
from functools import lru_cache
from pathlib import Path

from indexfeed.clients.accounts import KNOWN, Accounts
from indexfeed.model.acl import Acl
from indexfeed.model.gates import PUBLIC, Gate, Gates, simplified
from indexfeed.model.naming import Naming

_READ, _SEARCH = 4, 1
_NAMED_USER, _OWNING_GROUP, _NAMED_GROUP = 0x02, 0x04, 0x08
_REMEMBERED = 10_000
# The server decides on these, and the modes that we see are made up by the mount options.
_MADE_UP_MODES = {"cifs", "smb3", "smbfs", "drvfs", "vboxsf", "fuse.smbnetfs", "fuse.gvfsd-fuse", "fuse.rclone"}
_MOUNTS = Path("/proc/self/mountinfo")


class Permissions:
    """For one run. A `place` is an open file, or a path whose last part is not followed."""

    def __init__(self, naming: Naming) -> None:
        self.accounts = Accounts(naming.ignore_case)
        self._naming = naming
        self._acl = lru_cache(_REMEMBERED)(self._make_acl)

    def into(self, above: Gates, status: os.stat_result, place: int | str) -> Gates:
        """What a reader must pass to reach anything in a folder."""
        gate = self._gate(status.st_uid, status.st_gid, status.st_mode, _extended(place), _SEARCH)
        return simplified([*above, gate])

    def along(self, above: Gates, real_folder: str) -> Gates:
        """The same for a path without links, from the top of the file system."""
        for folder in (Path(real_folder), *Path(real_folder).parents):
            above = self.into(above, folder.lstat(), str(folder))
        return above

    def of_file(self, above: Gates, status: os.stat_result, place: int | str) -> Acl:
        return self._acl(above, status.st_uid, status.st_gid, status.st_mode, _extended(place))

    def _make_acl(self, above: Gates, uid: int, gid: int, mode: int, extended: bytes) -> Acl:
        return Acl.of_gates([*above, self._gate(uid, gid, mode, extended, _READ)])

    def _gate(self, uid: int, gid: int, mode: int, extended: bytes, wanted: int) -> Gate:
        mask = mode >> 3 & 7  # with an ACL, the group's bits are the mask
        users, groups = [(0, 7), (uid, mode >> 6)], [(gid, mask)]
        if extended and mask:  # with an empty mask, the kernel does not look at the ACL
            entries = [(tag, id, rights & mask) for tag, rights, id in struct.iter_unpack("<HHI", extended[4:])]
            users += [(id, rights) for tag, id, rights in entries if tag == _NAMED_USER]
            groups = [(gid, rights) for tag, _, rights in entries if tag == _OWNING_GROUP]
            groups += [(id, rights) for tag, id, rights in entries if tag == _NAMED_GROUP]
        accounts, naming = self.accounts, self._naming
        by_user = [(naming.user(name), bool(rights & wanted)) for id, rights in users for name in accounts.users(id)]
        by_group = [(naming.group(accounts.group(id)), bool(rights & wanted)) for id, rights in groups]
        by_group.sort(key=lambda entry: not entry[1])  # any group that grants is enough
        # Somebody whose groups we do not know could be in one that refuses.
        others = PUBLIC if all(verdict for _, verdict in by_group) else naming.group(KNOWN)
        return (*by_user, *by_group, (others, bool(mode & wanted)))


def made_up_modes() -> dict[int, str]:
    """The devices whose modes say nothing, with their kinds of file system."""
    found = {}
    for line in _MOUNTS.read_bytes().decode(errors="replace").splitlines():
        mount, _, system = line.partition(" - ")
        kind = "drvfs" if "aname=drvfs" in system else system.partition(" ")[0]
        if kind in _MADE_UP_MODES:
            found[os.makedev(*map(int, mount.split(" ")[2].split(":")))] = kind
    return found


def ask_for_acl(what: str) -> str:
    return (
        f"{what}, where modes do not say who may read a file; set acl, "
        "or use the smb source, which reads a Windows share's own permissions"
    )


def _extended(place: int | str) -> bytes:
    try:
        return os.getxattr(place, "system.posix_acl_access", follow_symlinks=isinstance(place, int))
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.ENOTSUP):
            return b""
        raise
