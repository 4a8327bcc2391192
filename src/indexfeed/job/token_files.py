"""The files of the service's tokens. The hashes of revoked ones are kept, so that no restore brings them back."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec

from indexfeed.clients.private_folder import replace_file
from indexfeed.model.errors import IndexfeedError

TOKENS, REVOKED = "tokens.json", "revoked-tokens.json"


class TokenFiles:
    """Those of one folder. Its methods raise OSError."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / TOKENS
        self._revoked_path = folder / REVOKED
        self._seen_path = folder / "backed-up-tokens.json"

    def grants(self) -> dict[str, dict[str, Any]]:
        """By the hash of the token."""
        return dict(_read(self.path, dict[str, dict[str, Any]]))

    def write(self, grants: Mapping[str, object], is_anew: bool = False) -> None:
        """A file that replaces a lost one, or with `is_anew` a damaged one, says nothing of tokens that it lacks."""
        if is_anew or not self.path.exists():
            self._seen_path.unlink(missing_ok=True)
        replace_file(self.path, msgspec.json.encode(grants))

    def revoked(self) -> set[str]:
        return set(_read(self._revoked_path, list[str]))

    def note_revoked(self, hashes: Collection[str]) -> None:
        _add(self._revoked_path, hashes)

    def note_seen(self, hashes: Collection[str]) -> None:
        _add(self._seen_path, hashes)

    def vanished(self) -> set[str]:
        """Those that were seen in this file and have left it. An earlier version revokes without a record."""
        if not self.path.exists():
            return set()
        return set(_read(self._seen_path, list[str])).difference(self.grants())


def _add(path: Path, hashes: Collection[str]) -> None:
    known = set(_read(path, list[str]))
    if not known.issuperset(hashes):
        replace_file(path, msgspec.json.encode(sorted(known.union(hashes))))


def _read(path: Path, kind: Any) -> Any:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return ()
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise IndexfeedError(f"{path} cannot be read: {error}; move it away to go on without it") from None
