"""The limits that refuse an archive bomb."""

import msgspec

MAX_RATIO = 500
RATIO_FROM_BYTES = 100 * 10**6


class LimitError(ValueError):
    """The input is past a limit, rather than damaged."""


class Limits(msgspec.Struct):
    members: int
    total_bytes: int
    member_bytes: int
    depth: int = 1
    ratio: int = MAX_RATIO

    def check_depth(self, depth: int) -> None:
        if depth > self.depth:
            raise LimitError(f"it is nested more than the limit of {self.depth} deep")

    def check(self, members: int, expanded: int, packed: int) -> None:
        if members > self.members:
            raise LimitError(f"it has more than the limit of {self.members:,} members")
        if expanded > self.total_bytes:
            raise LimitError(f"it expands to more than the limit of {self.total_bytes:,} bytes")
        check_ratio(expanded, packed, self.ratio)


def check_ratio(expanded: int, packed: int, ratio: int = MAX_RATIO) -> None:
    if expanded > max(RATIO_FROM_BYTES, ratio * packed):
        raise LimitError(f"it expands to more than the limit of {ratio} times its size")
