"""The one hash that the ledger and the targets compare by."""

import msgspec
from xxhash import xxh3_128_hexdigest

_encode = msgspec.json.Encoder(order="deterministic").encode


def digest(value: object) -> str:
    """128 bits, in hex, of anything that JSON can hold."""
    return xxh3_128_hexdigest(_encode(value))
