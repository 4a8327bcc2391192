"""Counts in messages."""


def counted(count: int, one: str, many: str = "") -> str:
    """`1 delete` or `2,000 deletes`. `many` is for any other plural, as in `counted(n, "file is", "files are")`."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"
