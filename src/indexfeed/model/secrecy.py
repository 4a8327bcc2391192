"""Keeps secrets out of everything that is printed or stored."""

import re

_USER_INFO = re.compile(r"(://[^/:@\s]*:)\S*@")
_PARAMETER = re.compile(r"(?i)((?:password|pwd)=)[^&;\s]+")
_known: dict[str, re.Pattern[str]] = {}


def conceal(secret: str) -> None:
    """From now on, `redact` removes `secret` wherever it is not part of a longer word."""
    if secret and secret not in _known:
        # A short password such as "a" would otherwise shred every message, and so give itself away.
        edge = (r"(?<!\w)", r"(?!\w)") if len(secret) < 8 else ("", "")
        _known[secret] = re.compile(re.escape(secret).join(edge))


def mask_url(text: str) -> str:
    """`text` with the password of every URL in it replaced."""
    return _PARAMETER.sub(r"\1***", _USER_INFO.sub(r"\1***@", text))


def redact(text: str) -> str:
    """`text` without any secret that has been revealed, and without URL passwords."""
    for secret in sorted(_known, key=len, reverse=True):
        text = _known[secret].sub("***", text)
    return mask_url(text[:10_000]) + text[10_000:]
