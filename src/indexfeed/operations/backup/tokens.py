"""Saves and restores the service's tokens. In doubt, a token is not restored."""

from indexfeed.job.token_files import TOKENS, TokenFiles
from indexfeed.model.counting import counted
from indexfeed.model.errors import IndexfeedError


def save_tokens(present: TokenFiles, backup: TokenFiles) -> int:
    """Returns how many tokens there are."""
    grants = present.grants()
    backup.note_revoked(present.revoked() | present.vanished())
    present.note_seen(grants)
    if grants:
        backup.write(grants)
    return len(grants)


def merge_tokens(present: TokenFiles, backup: TokenFiles) -> list[str]:
    """Adds the backup's tokens, except those that may have been revoked or whose names are taken. Returns notes."""
    notes, theirs = [], backup.grants()
    try:
        ours, is_damaged = present.grants(), False
    except IndexfeedError:
        ours, is_damaged = {}, True
        notes.append(f"{TOKENS} was damaged, and now has only the backup's tokens")
    present.note_revoked(backup.revoked())
    revoked = present.revoked()
    vanished = set() if is_damaged else present.vanished() - revoked
    present.note_revoked(vanished)
    kept = {key: grant for key, grant in ours.items() if key not in revoked}
    taken = {grant["name"] for grant in kept.values()}
    missing = theirs.keys() - kept.keys() - revoked - vanished
    added = {key: grant for key, grant in theirs.items() if key in missing and grant["name"] not in taken}
    if is_damaged or kept | added != ours:
        present.write(kept | added, is_anew=is_damaged)
    present.note_seen(kept | added)
    for hashes, fate in (
        (theirs.keys() & revoked, "not restored, as revoked since the backup"),
        (theirs.keys() & vanished, f"not restored, as gone from {TOKENS} and so probably revoked"),
        (missing - added.keys(), "not restored, as the name is in use"),
        (ours.keys() & revoked, "revoked, as in the backup"),
        (kept.keys() - theirs.keys(), "kept, though not in the backup"),
    ):
        if names := sorted((ours | theirs)[key]["name"] for key in hashes):
            notes.append(f"{counted(len(names), 'token was', 'tokens were')} {fate}: {', '.join(names)}")
    return notes
