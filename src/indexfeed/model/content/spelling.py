"""Compares names as people do."""

import unicodedata


def folded(name: str) -> str:
    """The same for names that differ only in letter case, or in how their accents are encoded."""
    return unicodedata.normalize("NFC", name).lower()
