"""Large deletes wait."""

from typing import NamedTuple

_SHARE = 0.25
_COUNT = 20


class Verdict(NamedTuple):
    hold: bool
    """Whether the deletes that are not approved must wait."""
    held_of: int | None
    """The number of documents that the hold is measured against."""


def judge(missing: int, approved: int, documents: int, held_of: int | None) -> Verdict:
    """`missing` includes `approved`; `documents` is how many the source had before this run.

    A standing hold is measured against the documents of its own time, so that new ones cannot dilute it.
    """
    population = documents - approved if approved or held_of is None else min(documents, held_of)
    rest = missing - approved
    hold = rest > 0 and (rest >= population or (rest > _COUNT and rest > _SHARE * population))
    return Verdict(hold, population if hold else None)
