"""What is kept of an address from one crawl to the next."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from indexfeed.model.contracts.forgetting import Forgotten, NoneForgotten
from indexfeed.model.contracts.store import Store
from indexfeed.sources.web.cookie_need import CookieNeed
from indexfeed.sources.web.link import Link

SITEMAP = "it is a sitemap"


class PageRecord(msgspec.Struct, omit_defaults=True):
    """The server's last definite answer. It says nothing of what is in the index."""

    left_out: str | None = None
    """Why the address is not indexed."""
    version: str = ""
    conditions: dict[str, str] = {}
    """The headers for a conditional request."""
    recipe: str = ""
    """The digest of the settings that it was read under."""
    robots_header: str = ""
    links: list[str] = []
    sitemaps: list[str] = []
    moved_to: str | None = None
    canonical: str | None = None
    asks_for_login: bool = False
    is_gone: bool = False
    spellings: list[Link] = []
    """The links, redirect and canonical link above that are not spelt like their ids."""
    asked_as: Link | None = None
    """The link that was followed to it, if that is not spelt like its id."""
    cookie_need: CookieNeed | None = None
    lacks_links: bool = False
    """It leads to a forgotten address, which is left out here. So it is read whole by every crawl."""

    def without(self, forgotten: Forgotten) -> "PageRecord":
        ids = {*self.links, *self.sitemaps, *filter(None, [self.moved_to, self.canonical])}
        gone = set(filter(forgotten.holds, ids))
        if not gone:
            return self
        return replace(
            self,
            links=[id for id in self.links if id not in gone],
            sitemaps=[id for id in self.sitemaps if id not in gone],
            spellings=[link for link in self.spellings if link.id not in gone],
            moved_to=None if self.moved_to in gone else self.moved_to,
            canonical=None if self.canonical in gone else self.canonical,
            left_out="it leads to a forgotten page" if self.left_out and self.moved_to in gone else self.left_out,
            conditions={},
            lacks_links=True,
        )

    def as_linked(self, ids: Iterable[str]) -> list[Link]:
        """These of the ids that it leads to, as it spells them."""
        spellings = {link.id: link for link in self.spellings}
        return [spellings.get(id) or Link.to(id) for id in ids]

    @property
    def was_read(self) -> bool:
        """It is a page or a sitemap, indexed or not."""
        return bool(self.version)


def last_link(id: str, record: PageRecord | None) -> Link:
    """The link to request an id by, when no page has led to it."""
    return record.asked_as if record and record.asked_as else Link.to(id)


class PageRecords:
    """A forgotten page is still visited, for the pages that it leads to, but it has no record and is in none."""

    def __init__(self, store: Store, forgotten: Callable[[], Forgotten] = NoneForgotten) -> None:
        self._store = store
        self._forgotten = forgotten

    def some(self, urls: Sequence[str]) -> dict[str, PageRecord]:
        return _decoded(self._store.some(urls))

    def pages(self) -> Iterator[list[str]]:
        """The addresses of all records, in batches."""
        return ([name for name in page if name.startswith("http")] for page in self._store.pages())

    def put(self, records: Mapping[str, PageRecord]) -> None:
        if records and (forgotten := self._forgotten()):
            records = {url: one.without(forgotten) for url, one in records.items() if not forgotten.holds(url)}
        self._store.put({url: b64encode(zlib.compress(_encode(one))).decode() for url, one in records.items()})

    def erase_forgotten(self) -> None:
        forgotten = self._forgotten()
        for urls in self.pages():
            self.remove(list(filter(forgotten.holds, urls)))
            self.put({url: one for url, one in self.some(urls).items() if one.without(forgotten) is not one})

    def remove(self, urls: Sequence[str]) -> None:
        if urls:
            self._store.remove(urls)


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(PageRecord).decode


def _decoded(values: Mapping[str, str]) -> dict[str, PageRecord]:
    # A source of another type may have had this name before.
    urls = (url for url, value in values.items() if url.startswith("http") and value.startswith("eJ"))
    return {url: _decode(zlib.decompress(b64decode(values[url]))) for url in urls}
