"""What a visit of one address gives."""

from typing import Literal, NamedTuple

from indexfeed.model.content.document import Document
from indexfeed.sources.web.record import PageRecord


class Answer(NamedTuple):
    """A definite answer about an address."""

    record: PageRecord
    document: Document | None = None
    """Set if it was downloaded just now."""
    barred_by: Literal["robots", "exclude", "plug-in"] | None = None
    """What prevented the request, if none was sent."""


class VisitFailure(NamedTuple):
    """A visit that gave no definite answer, so the last one still applies."""

    reason: str
    is_refusal: bool = False
    wants_login: bool = False
    may_be_outage: bool = False
    """The refusal says nothing about the page if no page of its host can be read: our credentials may have expired."""
    server_is_down: bool = False
    is_untried: bool = False
    """The page could not be asked for with the login or the cookies that it may want, so its links are not known."""
    version: str = ""
    """The version of a page that was downloaded and could not be parsed. It may name other readers than before."""
    record: PageRecord | None = None
    """The last record with something noted in it, to be stored in its place."""
