"""Restores pushed documents beside those that were pushed since."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from indexfeed.job.components import Components
from indexfeed.job.file.job_file import JobFile
from indexfeed.ledger.items.item import UNKNOWN
from indexfeed.ledger.items.item import Item as Record
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.ledger.ledger import Ledger
from indexfeed.ledger.saved import SavedLedger, open_saved
from indexfeed.model.access.acl import Acl
from indexfeed.model.counting import counted
from indexfeed.operations.backup.archive import LEDGER, PUSHED
from indexfeed.operations.backup.present import set_aside
from indexfeed.sources.push import copies as inboxes
from indexfeed.sources.push.inbox import Inbox, Item
from indexfeed.sync.deliver.work import REPORTED_GONE


def merge_pushed(file: JobFile, folder: Path, present: Ledger, notes: list[str]) -> None:
    """`folder` has the unpacked backup. With no present folder of inboxes, the backup's are taken as they are."""
    has_folder = (file.state_folder / PUSHED).is_dir()
    for path in sorted((folder / PUSHED).glob("*.sqlite")):
        name = path.stem
        inbox, copy = Inbox(file.state_folder, name), Inbox(folder, name)
        if inboxes.is_damaged(inbox):
            notes.append(set_aside(inbox.path, "repeat the pushes and deletes since the backup"))
        was_lost = not inbox.position() or inbox.identity() != copy.identity()
        if has_folder and was_lost and (source := present.sources().get(name)):
            naming = Components(file, present).naming(source.state.authority)
            with open_saved(folder / LEDGER) as saved:
                notes += _follow_ledger(inbox, copy, saved, source, naming.principal)
        if later := inboxes.merge(inbox, copy):
            pushes = counted(later, "push or delete", "pushes and deletes")
            notes.append(f'the source "{name}" keeps {pushes} that the backup lacks')


def _follow_ledger(
    inbox: Inbox, copy: Inbox, saved: SavedLedger, source: SourceLedger, spell: Callable[[str], str]
) -> list[str]:
    """For an inbox that was lost: repeats in the backup's the deletes and lost readers that the ledger knows of."""
    then = saved.states().get(source.name, {})
    if (source.state.last_good or 0) < (then.get("last_good") or 0):
        return []
    # The ledger keeps a delete only for a while. One that has read all of this inbox lacks an id for no other reason.
    has_read_all = bool(source.state.last_complete) and source.state.origin == copy.identity()
    deleted = changed = 0
    for page in copy.listing():
        ids, changes = [item.id for item in page], []
        records, pushed_since = source.get(ids), {item.id for item in inbox.get(ids, content=False)}
        for item in page:
            if not item.version or item.id in pushed_since:
                continue
            before, record = saved.stamp(source.name, item.id), records.get(item.id)
            if before == (record and (record.state, record.version, record.source_acl)):
                continue
            if record is None or record.state == "deleted":
                # Any other delete only came of the inbox being lost.
                was_pushed = record and record.reason == REPORTED_GONE
                if was_pushed or (record is None and has_read_all and before and before[0] != "deleted"):
                    changes.append(Item(item.id))
                    deleted += 1
                continue
            acl = _readers_now(item, record, source, spell)
            changed += acl != item.acl or record.version not in (None, item.version)
            if acl != item.acl:
                [whole] = copy.get([item.id], content=True)
                changes.append(whole._replace(acl=acl))
        if changes:
            copy.put(changes)
    notes = []
    if deleted:
        documents = counted(deleted, "document that was deleted since stays", "documents that were deleted since stay")
        notes.append(f'in the source "{source.name}", {documents} out')
    if changed:
        documents = counted(changed, "document lacks its latest push", "documents lack their latest pushes")
        notes.append(f'in the source "{source.name}", {documents}, and may have fewer readers; push again')
    return notes


def _readers_now(item: Item, record: Record, source: SourceLedger, spell: Callable[[str], str]) -> str | None:
    """As `Item.acl`. An earlier version of a document is only for those who may read both it and the later one."""
    if item.acl is None:
        return None
    allow, deny = msgspec.json.decode(item.acl, type=tuple[list[str], list[str]])
    pushed = Acl(map(spell, allow), map(spell, deny))
    digest = record.acl if record.source_acl == UNKNOWN else record.source_acl
    if not digest or digest == pushed.digest:
        return item.acl
    acl = source.acls.get([digest]).get(digest) or Acl()
    if record.version != item.version:
        acl = pushed.narrowed(acl)
    if acl.rules or any(spell(principal) != principal for principal in (*acl.allow, *acl.deny)):
        acl = Acl()  # no push can say it
    return msgspec.json.encode([acl.allow, acl.deny]).decode()
