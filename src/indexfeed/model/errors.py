"""Errors whose message is meant for the user: it names the cause, the place and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches

from indexfeed.model.secrecy import redact

_LONGEST_REASON, _END_KEPT = 2000, 600


class IndexfeedError(Exception):
    """The root of every error that indexfeed raises on purpose."""


class JobError(IndexfeedError):
    """The job file or the request is wrong. Trying again will not help."""

    place: str = ""
    """Of the setting in the job file, if it is about one."""


class SourceError(IndexfeedError):
    """A source or directory cannot be read now. Nothing is deleted because of it."""


class TargetError(IndexfeedError):
    """The target cannot be read or written now."""


class EmbedderError(IndexfeedError):
    """The embedder cannot make vectors now. Searches go on by words alone."""


class LedgerError(IndexfeedError):
    """The ledger cannot be used now."""


def describe(error: BaseException) -> str:
    """One printable, storable line about `error`, with no secret in it."""
    text = " ".join(redact(str(error)).split())
    if not isinstance(error, IndexfeedError):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return storable(text)


def storable(text: str) -> str:
    """A reason as any ledger can keep it: without secrets, NULs or broken Unicode, and not endless."""
    text = redact(text)
    if len(text) > _LONGEST_REASON:  # the cause often comes last, after a long query or path
        text = f"{text[: _LONGEST_REASON - _END_KEPT - 3]} … {text[-_END_KEPT:]}"
    return escaped(text)


def escaped(text: str) -> str:
    """`text` with NULs and broken Unicode spelt out, since not every ledger can store them."""
    if text.isascii() and "\0" not in text:
        return text
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def needs_extra(extra: str) -> str:
    """The end of a message about what cannot be imported."""
    return f"needs an extra; in indexfeed's folder, run: pip install '.[{extra}]'"


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    names = sorted(known)
    if nearest := get_close_matches(word.lower(), names, n=1):
        return f'did you mean "{nearest[0]}"?'
    return f"choose from {', '.join(names)}" if names else "there are none"
