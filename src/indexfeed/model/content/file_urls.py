"""Turns `file:` and `smb:` URLs into paths."""

import re
from urllib.parse import unquote

_URL = re.compile(r"(?:file|smb):(?://(?:[^/@]*@)?(?P<host>[^/]*?)(?::\d+)?(?=/|$))?(?P<path>/.*)?", re.IGNORECASE)
_DRIVE = re.compile(r"/*([a-zA-Z]:/.*)", re.DOTALL)


def path_in(url: str) -> str | None:
    """The path as its own system writes it: `/srv/a b`, `C:\\a b` or `\\\\server\\share\\a b`. None for other URLs."""
    found = _URL.fullmatch(url)
    if not found:
        return None
    path = unquote(found["path"] or "/", errors="surrogateescape")
    is_this_machine = url.lower().startswith("file://localhost/")
    if found["host"] and not is_this_machine:
        path = f"//{found['host']}{path}"
    if drive := _DRIVE.fullmatch(path):
        return drive[1].replace("/", "\\")
    if path.startswith("//"):
        return "\\\\" + path.lstrip("/").replace("/", "\\")
    return path
