"""Stores every entry that the feeds have had. A feed lists only its latest, so this is the only copy of the rest."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from indexfeed.clients.http.url_secrets import without_secrets
from indexfeed.model.contracts.forgetting import Forgotten
from indexfeed.model.contracts.store import Store
from indexfeed.model.digest import digest

_POLL, _ENTRY, _URLS = "poll ", "entry ", "urls"


class Poll(msgspec.Struct):
    """A feed's last successful poll."""

    moment: float = 0
    conditions: dict[str, str] = {}
    ids: list[str] = []
    refusal: str = ""
    """Why the server has refused access since then, if it has."""
    more_fields: list[str] = []
    is_due: bool = False
    """Poll again on the next run, regardless of `interval`."""


class ArchivedEntry(msgspec.Struct):
    packed: str
    feeds: dict[str, float | None]
    """The feeds that have listed the entry, earliest first, and when it left each one."""
    giver: str = ""
    """The feed that `packed` is from, if that is known."""

    def owner(self, urls: Sequence[str]) -> str | None:
        """The feed whose version of it counts."""
        return next((url for url in self.feeds if url in urls), None)

    def is_listed(self, urls: Sequence[str], left_since: float) -> bool:
        """An entry is removed with the feed that it came from, even if another feed has an entry of the same id."""
        if self.giver and self.giver not in urls:
            return False
        return any(url in urls and (left is None or left >= left_since) for url, left in self.feeds.items())


class Archive:
    """The polls and entries of a source's feeds, in its store. Not thread-safe."""

    def __init__(self, store: Store, urls: Sequence[str], forgotten: Forgotten) -> None:
        self._store = store
        self._forgotten = forgotten
        self._urls = urls

    def follow_urls(self) -> None:
        """After a change of `urls`, each feed is read whole again: an entry that it shares may now be its own."""
        present = digest(sorted(self._urls))
        if self._store.get(_URLS) == present:
            return
        polls = {_POLL + url: replace(self.last_poll(url), conditions={}, is_due=True) for url in self._urls}
        self._store.put({name: msgspec.json.encode(poll).decode() for name, poll in polls.items()} | {_URLS: present})

    def last_poll(self, url: str) -> Poll:
        return msgspec.json.decode(self._store.get(_POLL + url) or "{}", type=Poll)

    def note(self, url: str, poll: Poll, entries: Mapping[str, str] | None) -> None:
        """Stores a poll and its entries in one write. `entries` is None if the feed is unchanged."""
        changes: dict[str, Poll | ArchivedEntry] = {_POLL + url: self._without_forgotten(url, poll)}
        if entries is not None:
            entries = {id: packed for id, packed in entries.items() if not self._is_forgotten(id, [url])}
            ids = [*entries, *(id for id in self.last_poll(url).ids if id not in entries)]
            stored = self._store.some([_ENTRY + id for id in ids])
            for id in ids:
                old = _decode(stored[_ENTRY + id]) if _ENTRY + id in stored else ArchivedEntry(entries.get(id, ""), {})
                new = ArchivedEntry(old.packed, old.feeds | {url: None if id in entries else poll.moment}, old.giver)
                if id in entries and new.owner(self._urls) == url:
                    new.packed, new.giver = entries[id], url
                if new != old and new.packed:
                    changes[_ENTRY + id] = new
        self._store.put({name: msgspec.json.encode(value).decode() for name, value in changes.items()})

    def entries(self, left_since: float) -> Iterator[dict[str, ArchivedEntry]]:
        """Pages of the entries that are in one of the job's feeds, or left it at `left_since` or later."""
        for page in self._store.pages():
            kept = {
                name.removeprefix(_ENTRY): _decode(value) for name, value in page.items() if name.startswith(_ENTRY)
            }
            yield {id: one for id, one in kept.items() if one.is_listed(self._urls, left_since)}

    def erase_forgotten(self) -> None:
        for page in self._store.pages():
            for name, value in page.items():
                if name.startswith(_ENTRY) and self._is_forgotten(name.removeprefix(_ENTRY), _decode(value).feeds):
                    self._store.remove([name])
                elif name.startswith(_POLL):
                    url = name.removeprefix(_POLL)
                    poll = self._without_forgotten(url, self.last_poll(url))
                    self._store.put({name: msgspec.json.encode(poll).decode()})

    def _without_forgotten(self, url: str, poll: Poll) -> Poll:
        """A feed with a forgotten entry is read whole each time, so that the entry returns if it is allowed again."""
        ids = [id for id in poll.ids if not self._is_forgotten(id, [url])]
        return poll if len(ids) == len(poll.ids) else replace(poll, ids=ids, conditions={})

    def _is_forgotten(self, id: str, feeds: Iterable[str]) -> bool:
        return bool(self._forgotten) and self._forgotten.holds(shown_id(id, feeds))


def is_archive(store: Store) -> bool:
    return store.get(_URLS) is not None and any(name.startswith(_POLL) for page in store.pages() for name in page)


def merge(saved: Store, present: Store) -> None:
    """Adds the present archive to a backup's. No entry is lost, and for each feed the later poll counts."""
    then, now = _polls(saved), _polls(present)
    polls = {url: _merged_poll(then.get(url, Poll()), now.get(url, Poll())) for url in then | now}
    current = {url for url, poll in now.items() if poll.moment >= polls[url].moment}
    for store in (present, saved):
        for page in store.pages():
            names = [name for name in page if name.startswith(_ENTRY)]
            old, new = saved.some(names), present.some(names)
            merged = {
                name: _merged_entry(old.get(name), new.get(name), polls, current)
                for name in names
                if store is present or name not in new
            }
            saved.put({name: msgspec.json.encode(entry).decode() for name, entry in merged.items()})
    saved.put({_POLL + url: msgspec.json.encode(poll).decode() for url, poll in polls.items()})


def _polls(store: Store) -> dict[str, Poll]:
    return {
        name.removeprefix(_POLL): msgspec.json.decode(value, type=Poll)
        for page in store.pages()
        for name, value in page.items()
        if name.startswith(_POLL)
    }


def _merged_poll(then: Poll, now: Poll) -> Poll:
    """A refusal stands unless the present archive has had a later answer."""
    if then == now:
        return now
    later = now if now.moment >= then.moment else then
    return replace(later, refusal=now.refusal or (then.refusal if then.moment >= now.moment else ""), is_due=True)


def _merged_entry(old: str | None, new: str | None, polls: Mapping[str, Poll], current: set[str]) -> ArchivedEntry:
    """`current` has the feeds whose later poll is the present archive's."""
    then, now = (_decode(text) if text else ArchivedEntry("", {}) for text in (old, new))
    is_current = bool(new) and (not old or (now.giver or next(iter(now.feeds), "")) in current)
    entry, other = (now, then) if is_current else (then, now)
    for url in entry.feeds | other.feeds:
        later, earlier = (now, then) if url in current else (then, now)
        if url in later.feeds:
            entry.feeds[url] = later.feeds[url]
        else:  # it has left that feed, at the latest by the later poll
            entry.feeds[url] = earlier.feeds[url] or polls.get(url, Poll()).moment or None
    return entry


def shown_id(id: str, feeds: Iterable[str]) -> str:
    """An id may begin with its feed's address, and that may hold a token."""
    address, mark, key = id.partition("#")
    if mark and any(url.startswith(address) for url in feeds):
        return without_secrets(address) + mark + key
    return id


_decode = msgspec.json.Decoder(ArchivedEntry).decode
