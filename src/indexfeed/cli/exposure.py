"""`indexfeed exposure`."""

from indexfeed.cli.invocation import Invocation


def exposure(call: Invocation) -> int:
    """List."""
    raise NotImplementedError
