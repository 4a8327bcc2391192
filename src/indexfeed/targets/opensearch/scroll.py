"""Reads all the documents that match a query, a page at a time."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from indexfeed.model.errors import TargetError
from indexfeed.targets.opensearch.api import OpenSearchApi, require_all_shards

_PAGE = 500
_KEEP = "10m"

log = logging.getLogger(__name__)


class Scroller:
    """Each scroll holds a context on every shard until it is closed, and a node allows only 500 of those."""

    def __init__(self, api: OpenSearchApi, path: str) -> None:
        self._api = api
        self._path = path
        self._has_warned = False

    def pages(self, query: object) -> Iterator[Any]:
        """The engine's responses that hold hits. Raises if any document could be missing."""
        body = {"query": query, "size": _PAGE, "sort": ["_doc"], "track_total_hits": True, "seq_no_primary_term": True}
        page = self._api.call("POST", f"{self._path}/_search?scroll={_KEEP}", body)
        try:
            left = require_all_shards(page)["hits"]["total"]["value"]
            while hits := page["hits"]["hits"]:
                yield page
                left -= len(hits)
                if left <= 0:
                    return
                more = {"scroll": _KEEP, "scroll_id": page["_scroll_id"]}
                page = require_all_shards(self._api.call("POST", "/_search/scroll", more))
        finally:
            if "_scroll_id" in page:
                self._close(page["_scroll_id"])
        if left:  # a page was lost, as when its request had to be repeated
            raise TargetError("the engine returned an incomplete list of documents; try again")

    def _close(self, id: str) -> None:
        try:
            self._api.call("DELETE", "/_search/scroll", {"scroll_id": id}, absent=[404])
        except TargetError as error:
            if not self._has_warned:
                self._has_warned = True
                log.warning(
                    "cannot clear a scroll, which needs the cluster permission indices:data/read/scroll/clear: %s",
                    error,
                )
            with suppress(TargetError):  # asking for a page without a time to keep the scroll ends it too
                self._api.call("POST", "/_search/scroll", {"scroll_id": id})
