"""Adds to a backup's ledger what the sources' and the target's own stores have learnt since, and cannot learn again.

The rest of a store stays the backup's, since it goes with the backup's cursors and checksums.
"""

import json

from indexfeed.job.file.job_file import JobFile
from indexfeed.ledger.ledger import Ledger
from indexfeed.model.contracts.store import Store
from indexfeed.sources.feed import archive


def merge_stores(file: JobFile, saved: Ledger, present: Ledger) -> None:
    for name in present.sources():
        section = file.sources.get(name)
        store, now = (ledger.marks(f"sources.{name}", "store") for ledger in (saved, present))
        if section is None:
            if archive.is_archive(now):
                archive.merge(store, now)
        elif section.type == "feed":
            archive.merge(store, now)
        elif section.type == "files":
            _merge_mounts(store, now)
        elif section.extension.lists_from_store:
            for page in now.pages():
                store.put(page)
    if file.target.type == "graph":
        _merge_graph(saved.marks(file.target.place, "store"), present.marks(file.target.place, "store"))


def _merge_mounts(store: Store, now: Store) -> None:
    """A mount that is down looks like an empty folder, whose documents would be deleted."""
    for page in now.pages():
        for name, value in page.items():
            if name.startswith("mounts:"):
                _join_lists(store, name, value)


def _merge_graph(store: Store, now: Store) -> None:
    """Not the groups' members: their stamp no longer matches the connection's, so new groups replace them."""
    for page in now.pages():
        # An emptied group that was once listed must not turn into Entra's group of that name.
        store.put({name: value for name, value in page.items() if name.startswith(("listed:", "entra"))})
    if sources := now.get("sources"):
        _join_lists(store, "sources", sources)
    if connections := now.get("connections"):
        both = [*(store.get("connections") or "").split(), *connections.split()]
        store.put({"connections": " ".join(dict.fromkeys(both))})


def _join_lists(store: Store, name: str, value: str) -> None:
    store.put({name: json.dumps(sorted({*json.loads(store.get(name) or "[]"), *json.loads(value)}))})
