"""How a source stood when its last run ended. Unlike a census, it is there while the next run writes."""

from msgspec import Struct


class Cause(Struct):
    """Failures that are alike."""

    reason: str
    """An ellipsis stands for what differs among them."""
    count: int
    ids: list[str]
    """Of the first few."""
    reasons: list[str] = []
    """The reason of each of those, unless all have the same."""


class Summary(Struct):
    documents: int = 0
    pending: int = 0
    failed: int = 0
    skipped: int = 0
    held: int = 0
    hidden: int = 0
    unmapped: int = 0
    newest_hold: int = 0
    causes: list[Cause] = []
    no_text: dict[str, int] = {}
    """By cause."""
