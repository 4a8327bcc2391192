"""A site's cookies, as RFC 6265 has them. Whatever their domain, only the origin that set them gets them.

A jar lasts for the reading of one page. If it lasted for a run, a link that logs its visitor in would make closed
pages look public, and a link that switches the language would change every page after it.
"""

import math
import re
import time
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from indexfeed.clients.http.throttle import moment
from indexfeed.clients.http.urls import origin
from indexfeed.model.contracts.request import HEADER_VALUE

_MAX_COOKIE_BYTES = 4096
_MAX_JAR_BYTES = 7000  # Apache and nginx refuse a header of 8 KB
_MAX_COOKIES = 180


class _Cookie(NamedTuple):
    origin: str
    name: str
    value: str
    path: str
    expires: float
    is_secure: bool


class CookieJar:
    """When it is full, the cookie that was set longest ago is dropped."""

    def __init__(self) -> None:
        self._cookies: dict[tuple[str, str, str], _Cookie] = {}

    def __bool__(self) -> bool:
        return bool(self._cookies)

    def keep(self, url: str, set_cookie_headers: Iterable[str]) -> None:
        for header in set_cookie_headers:
            cookie = _parse(header, url)
            if cookie is None:
                continue
            key = cookie.origin, cookie.name, cookie.path
            self._cookies.pop(key, None)
            if cookie.expires > time.time():
                self._cookies[key] = cookie
            while self._is_overfull():
                del self._cookies[next(iter(self._cookies))]

    def header_for(self, url: str) -> str:
        """The value of the Cookie header. It is empty if no cookie applies."""
        cookies = [cookie for cookie in self._cookies.values() if _applies(cookie, url)]
        cookies.sort(key=lambda cookie: -len(cookie.path))
        return "; ".join(f"{cookie.name}={cookie.value}" for cookie in cookies)

    def names_for(self, url: str) -> list[str]:
        return sorted({cookie.name for cookie in self._cookies.values() if _applies(cookie, url)})

    def _is_overfull(self) -> bool:
        size = sum(len(cookie.name) + len(cookie.value) + len("=; ") for cookie in self._cookies.values())
        return size > _MAX_JAR_BYTES or len(self._cookies) > _MAX_COOKIES


def joined(own: str, from_site: str) -> str:
    """One Cookie header from two. A site cannot replace the job's own cookies, so it cannot log the crawl out."""
    own_names = {pair.partition("=")[0].strip() for pair in own.split(";")}
    others = [pair for pair in from_site.split("; ") if pair.partition("=")[0] not in own_names]
    return "; ".join(filter(None, [own, *others]))


def _parse(header: str, url: str) -> _Cookie | None:
    pair, *rest = header.split(";")
    name, equals, value = (part.strip(" \t") for part in pair.partition("="))
    if not name or not equals or len(header) > 2 * _MAX_COOKIE_BYTES or len(pair) > _MAX_COOKIE_BYTES:
        return None
    if not re.fullmatch(HEADER_VALUE, pair):
        return None
    attributes = {key.strip().lower(): text.strip() for key, _, text in (one.partition("=") for one in rest)}
    path = attributes.get("path", "")
    if not path.startswith("/"):
        path = urlsplit(url).path.rpartition("/")[0] or "/"
    return _Cookie(origin(url), name, value, path, _expiry(attributes), "secure" in attributes)


def _expiry(attributes: dict[str, str]) -> float:
    if re.fullmatch("-?[0-9]+", attributes.get("max-age", "")):
        return time.time() + float(attributes["max-age"])
    expires = moment(attributes.get("expires"))
    return math.inf if expires is None else expires


def _applies(cookie: _Cookie, url: str) -> bool:
    if cookie.origin != origin(url) or cookie.expires <= time.time():
        return False
    if cookie.is_secure and not url.startswith("https:"):
        return False
    path = urlsplit(url).path
    return path == cookie.path or path.startswith(cookie.path.removesuffix("/") + "/")
