"""What decides who may read the files of each mounted file system."""

import os
from pathlib import Path
from typing import NamedTuple

# The server decides on these, and the modes that we see are made up by the mount options or are not used.
_UNRELIABLE_MODES = {
    "cifs",
    "smb3",
    "smbfs",
    "drvfs",
    "vboxsf",
    "afs",
    "fuse.smbnetfs",
    "fuse.gvfsd-fuse",
    "fuse.rclone",
}
# The kernel does not hear of what other machines change on these, nor on any FUSE file system.
_REMOTE = {"nfs", "nfs4", "9p", "virtiofs", "ceph", "lustre", "gpfs", "gfs2", "ocfs2", "beegfs", *_UNRELIABLE_MODES}
_MOUNTS = Path("/proc/self/mountinfo")


class Mount(NamedTuple):
    kind: str = ""
    options: frozenset[str] = frozenset()

    @property
    def gives_events(self) -> bool:
        return self.kind not in _REMOTE and self.kind.partition(".")[0] != "fuse"

    def why_modes_do_not_decide(self) -> str | None:
        """The reason, worded to follow a path. None if the source can tell who may read."""
        if self.kind in _UNRELIABLE_MODES:
            return f"is on a {self.kind} mount"
        if self.kind == "zfs" and "nfs4acl" in self.options:
            return "is on a zfs mount with nfs4acl"
        if self.kind.partition(".")[0] in ("fuse", "fuseblk"):
            # Without the first the kernel ignores modes. Without the second it lets in only the user who mounted it.
            for option in ("default_permissions", "allow_other"):
                if option not in self.options:
                    return f"is on a {self.kind} mount without {option}"
        return None


class Mounts:
    """Caches the mount of each device, for one run. Thread-safe."""

    def __init__(self) -> None:
        self._by_device: dict[int, Mount] = {}

    def of(self, status: os.stat_result) -> Mount:
        device = status.st_dev
        if device not in self._by_device:  # the scan itself may have made the automounter mount it
            self._by_device[device] = _look_up(device)
        return self._by_device[device]


def _look_up(device: int) -> Mount:
    number = f"{os.major(device)}:{os.minor(device)}"
    for line in _MOUNTS.read_bytes().decode(errors="replace").split("\n"):
        mount, _, system = line.partition(" - ")
        if system and mount.split(" ")[2] == number:
            kind = "drvfs" if "aname=drvfs" in system else system.partition(" ")[0]
            return Mount(kind, frozenset(system.rpartition(" ")[2].split(",")))
    return Mount()  # such as a btrfs subvolume


def mounts_below(folder: Path) -> list[bytes]:
    """Changes when something is mounted or unmounted there."""
    start = os.fsencode(folder).rstrip(b"/") + b"/"
    for character in b"\\ \t\n":
        start = start.replace(bytes([character]), b"\\%03o" % character)
    return [line for line in _MOUNTS.read_bytes().splitlines() if line.split(b" ")[4].startswith(start)]


def ask_for_acl(what: str) -> str:
    return (
        f"{what}, where modes do not say who may read a file; set acl, "
        "or use the smb source, which reads a Windows share's own permissions"
    )
