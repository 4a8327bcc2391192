"""The `web` source's settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from indexfeed.clients.http.url_secrets import secret_parameter
from indexfeed.clients.http.web_settings import HeaderName, Urls, WebClientSettings
from indexfeed.model.contracts.source import SourceSettings
from indexfeed.model.errors import suggest
from indexfeed.model.settings.base import ONE_OR_LIST, Names, Size, size
from indexfeed.model.settings.pattern import Pattern

Patterns = Annotated[list[Pattern], ONE_OR_LIST]
_PAGE_VALUES = ("id", "url", "name", "size", "modified", "extension", "mime_type")


class WebSettings(WebClientSettings, SourceSettings):
    seeds: Urls = Field(default=[])
    """The pages to start from."""
    sitemaps: Urls = Field(default=[])
    """Sitemaps, or indexes of them. Their pages count as seeds, if they are in the scope."""
    scope: Literal["host", "domain", "path"] = "host"
    """Stay on the seeds' hosts, on those and their subdomains, or below the seeds' folders."""
    by_host: bool = False
    """Crawl each host by itself, from its own seeds and with its own `max_pages`. No link to another is followed."""
    include: Patterns = Field(default=[])
    """Regular expressions. If there are any, an address must match one of them."""
    exclude: Patterns = Field(default=[])
    """Regular expressions for addresses that are never requested."""
    follow_only: Patterns = Field(default=[])
    """Regular expressions for pages whose links are followed, but which are not indexed."""
    drop_parameters: Names = Field(default=["utm_*", "fbclid", "gclid", "jsessionid", "phpsessid"])
    """Parameters that do not change a page, and are taken out of addresses. `*` stands for any text."""
    max_depth: int = Field(default=100, ge=0)
    """The most links between a seed and a page."""
    max_pages: int = Field(default=1_000_000, ge=1)
    """The most addresses that a crawl visits."""
    max_size: Size = size("64MB")
    """The largest download, after decompression. A larger document is indexed by its name only."""
    robots: bool = True
    """Obey robots.txt, its crawl delay, `noindex` and `nofollow`."""
    canonical_links: bool = True
    """Leave out a page whose canonical link names another that is indexed."""
    detect_login: bool = True
    """Treat a page that turns into a login form, or redirects to one, as access denied."""
    meta_tags: Names = Field(default=[])
    """The names of `<meta>` tags that become fields. `*` lists them all in the field `meta_tags`."""
    response_headers: Annotated[list[HeaderName], ONE_OR_LIST] = Field(default=[])
    """The names of response headers that become fields, or `*`. With any, every run downloads every page."""
    batch_size: int = Field(default=50, ge=1, le=10_000)
    """The most pages that one worker takes at a time."""

    @model_validator(mode="after")
    def _has_a_start(self) -> Self:
        if not self.seeds and not self.sitemaps:
            raise ValueError('needs seeds or sitemaps, such as seeds = ["https://intranet.example/"]')
        if self.by_host and self.scope == "domain":
            raise ValueError('by_host needs a seed on every host, so it cannot be used with scope = "domain"')
        return self

    @model_validator(mode="after")
    def _seeds_hold_no_credentials(self) -> Self:
        for name in filter(None, map(secret_parameter, self.seeds)):
            raise ValueError(
                f'a seed has a credential in its parameter "{name}", which every reader would see in the link; '
                "remove it, and set token, cookies or headers instead"
            )
        return self

    @model_validator(mode="after")
    def _names_what_pages_have(self) -> Self:
        known = [*_PAGE_VALUES, *map(str.lower, self.meta_tags + self.response_headers)]
        if not self.acl:
            return self
        for key, name in self.acl.fields():
            if name.lower() not in known:
                raise ValueError(
                    f'acl.{key} reads "{name}", which a page has only if it is in meta_tags or response_headers; '
                    + suggest(name, known)
                )
        return self

    def is_open_to_all(self) -> bool:
        return not self.has_credentials([*self.seeds, *self.sitemaps])

    def address_roots(self) -> dict[str, str]:
        return {"": ""}

    def field_names(self) -> list[str]:
        names = [*_PAGE_VALUES, "data", *self.meta_tags, *self.response_headers]
        return names + [key for key in ("meta_tags", "response_headers") if "*" in getattr(self, key)]

    def shape(self) -> object:
        shape = self.model_dump(mode="json", include={"link", "max_size", "meta_tags", "response_headers"})
        if self.acl and self.acl.fields() and self.acl.separator != ",":
            shape["separator"] = self.acl.separator  # it joins repeated tags
        return shape
