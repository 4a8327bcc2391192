"""Groups failures by cause. No document is shown under a reason that is not true of it."""

import re
from collections.abc import Iterable

from indexfeed.ledger.items.summary import Cause

_CAUSES = 50
_EXAMPLES = 10
_VARIANTS = 5
_GAP = "…"
_PARTICULARS = re.compile(r"('[^']*'|\w+://\S+|\b(?![45]\d\d\b)\d[\d.,]*|…)")  # but not HTTP statuses


class _Group:
    """Failures that differ at most in names, addresses and numbers."""

    def __init__(self, wording: str) -> None:
        self._pieces = _PARTICULARS.split(wording)
        self._all = Cause("", 0, [], [])
        self._variants: dict[str, Cause] | None = {}
        """By wording, for as long as there are few."""

    def add(self, id: str, reason: str, wording: str) -> None:
        _count(self._all, id, reason)
        pieces = _PARTICULARS.split(wording)
        if pieces != self._pieces:
            self._pieces = [mine if mine == theirs else _GAP for mine, theirs in zip(self._pieces, pieces, strict=True)]
        if self._variants is not None:
            _count(self._variants.setdefault(wording, Cause(wording, 0, [], [])), id, reason)
            if len(self._variants) > _VARIANTS:
                self._variants = None

    def causes(self) -> list[Cause]:
        """A few variants, such as two missing keys, are causes of their own. Many are one cause's particulars."""
        if self._variants is not None:
            return list(self._variants.values())
        self._all.reason = "".join(self._pieces)
        return [self._all]


def group_by_cause(failures: Iterable[tuple[str, str]]) -> list[Cause]:
    """Takes ids with their reasons. The largest cause comes first."""
    groups: dict[tuple[str, ...], _Group] = {}
    others = Cause("other causes", 0, [], [])
    for id, reason in failures:
        wording = reason.replace(id, _GAP) if len(id) > 3 else reason
        frame = tuple(_PARTICULARS.split(wording)[::2])
        if frame not in groups and len(groups) < _CAUSES:
            groups[frame] = _Group(wording)
        if frame in groups:
            groups[frame].add(id, reason, wording)
        else:
            _count(others, id, reason)
    causes = [cause for group in groups.values() for cause in group.causes()]
    for cause in causes:
        if cause.count == len(cause.ids) and len(set(cause.reasons)) == 1:
            cause.reason = cause.reasons[0]
        if set(cause.reasons) == {cause.reason}:
            cause.reasons = []
    causes.sort(key=lambda cause: -cause.count)
    return [*causes, others] if others.count else causes


def _count(cause: Cause, id: str, reason: str) -> None:
    cause.count += 1
    if len(cause.ids) < _EXAMPLES:
        cause.ids.append(id)
        cause.reasons.append(reason)
