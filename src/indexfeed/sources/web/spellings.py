"""The addresses that a person may mean by one that they have typed or pasted."""

import re
from collections.abc import Sequence

from indexfeed.clients.http.urls import absolute, origin

_DEFAULT_PAGE = re.compile(r"(?:/(?:index|default)\.(?:html?|php|aspx?))?/*$", re.IGNORECASE)


def spellings_of(location: str, starts: Sequence[str]) -> list[str]:
    """The likeliest comes first. `starts` are the crawl's seeds and sitemaps, which show how it spells each site."""
    if location.startswith("/") and not location.startswith("//"):
        url = absolute(location, starts[0])
    elif "://" in location:
        url = absolute(location)
    else:
        url = absolute(f"https://{location.lstrip('/')}")
    if url is None:
        return []
    origins = [one for one in dict.fromkeys(map(origin, starts)) if _site(one) == _site(origin(url))]
    is_whole = "://" in location
    if origin(url) in origins and is_whole:
        origins.insert(0, origin(url))
    elif is_whole or "." in _site(origin(url)):
        origins.append(origin(url))
    path, mark, query = url.removeprefix(origin(url)).partition("?")
    folder = _DEFAULT_PAGE.sub("", path, count=1)
    paths = [path, f"{folder}/", folder or "/", f"{folder}/index.html"]
    return list(dict.fromkeys(site + one + mark + query for site in origins for one in paths))


def _site(origin: str) -> str:
    return origin.partition("://")[2].removeprefix("www.")
