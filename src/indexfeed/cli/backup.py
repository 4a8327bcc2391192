"""`indexfeed backup` and `restore`."""

from indexfeed.cli.invocation import Invocation


def backup(call: Invocation) -> int:
    """Write."""
    raise NotImplementedError


def restore(call: Invocation) -> int:
    """Read."""
    raise NotImplementedError
