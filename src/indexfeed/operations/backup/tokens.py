"""The files of the service's tokens. The hashes of revoked ones are kept, so that no restore brings them back."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from indexfeed.clients.private_folder import replace_file
from indexfeed.model.counting import counted
from indexfeed.model.errors import IndexfeedError
from indexfeed.operations.backup.archive import REVOKED, TOKENS


class TokenFiles:
    """Those of one folder. Its methods raise OSError."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / TOKENS
        self._revoked_path = folder / REVOKED
        self._seen_path = folder / "backed-up-tokens.json"

    def grants(self) -> dict[str, dict[str, Any]]:
        """By the hash of the token."""
        return dict(_read(self.path, dict[str, dict[str, Any]]))

    def revoked(self) -> set[str]:
        return set(_read(self._revoked_path, list[str]))

    def note_revoked(self, hashes: Collection[str]) -> None:
        if set(hashes) - (known := self.revoked()):
            replace_file(self._revoked_path, msgspec.json.encode(sorted(known.union(hashes))))

    def copy_to(self, other: "TokenFiles") -> int:
        """Returns how many tokens there are."""
        grants = self.grants()
        other.note_revoked(self.revoked() | self._vanished(grants))
        self._note_seen(grants)
        if grants:
            replace_file(other.path, msgspec.json.encode(grants))
        return len(grants)

    def merge(self, backup: "TokenFiles") -> list[str]:
        """Adds the backup's tokens, except those that were revoked or whose names are taken. Returns notes."""
        notes, theirs = [], backup.grants()
        try:
            ours = self.grants()
            vanished = self._vanished(ours)
        except IndexfeedError:
            ours, vanished = {}, set()
            notes.append(f"{TOKENS} was damaged, and now has only the backup's tokens")
        self.note_revoked(backup.revoked() | vanished)
        revoked = self.revoked()
        kept = {key: grant for key, grant in ours.items() if key not in revoked}
        taken = {grant["name"] for grant in kept.values()}
        missing = {key: grant for key, grant in theirs.items() if key not in kept and key not in revoked}
        added = {key: grant for key, grant in missing.items() if grant["name"] not in taken}
        if notes or kept | added != ours:
            replace_file(self.path, msgspec.json.encode(kept | added))
        self._note_seen(kept | added)
        for hashes, fate in (
            (theirs.keys() & revoked, "not restored, as revoked since the backup"),
            (missing.keys() - added.keys(), "not restored, as the name is in use"),
            (ours.keys() & revoked, "revoked, as in the backup"),
            (kept.keys() - theirs.keys(), "kept, though not in the backup"),
        ):
            if names := sorted((ours | theirs)[key]["name"] for key in hashes):
                notes.append(f"{counted(len(names), 'token was', 'tokens were')} {fate}: {', '.join(names)}")
        return notes

    def _vanished(self, hashes: Collection[str]) -> set[str]:
        """Those that a backup or restore saw in this file and that have left it, also under a version with no record.

        A file with only unseen tokens has been made anew, after the old one was lost.
        """
        seen = set(_read(self._seen_path, list[str]))
        is_same_file = self.path.exists() and (not hashes or not seen.isdisjoint(hashes))
        return seen.difference(hashes) if is_same_file else set()

    def _note_seen(self, hashes: Collection[str]) -> None:
        if hashes:
            replace_file(self._seen_path, msgspec.json.encode(sorted(self._vanished(hashes).union(hashes))))


def _read(path: Path, kind: Any) -> Any:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return ()
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise IndexfeedError(f"{path} cannot be read: {error}; move it away to go on without it") from None
