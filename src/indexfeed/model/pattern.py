"""A user's regular expression: checked when the job loads, and given limited time when it runs."""

from collections.abc import Callable
from typing import Annotated

import regex
from pydantic import AfterValidator

_REFERENCE = regex.compile(r"\$(\d)|\\(.)?")


def _compiles(pattern: str) -> str:
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_compiles)]


def check_replacement(pattern: str, replacement: str) -> None:
    """Raises ValueError if `replacement` refers to a group that `pattern` lacks."""
    groups = regex.compile(pattern).groups
    for number, _ in _REFERENCE.findall(replacement):
        if number and int(number) > groups:
            raise ValueError(f"the replacement uses ${number}, but the pattern has no such group")


def matcher(pattern: str, ignore_case: bool) -> Callable[[str], bool]:
    """Tells whether `pattern` occurs in a text. The function may raise TimeoutError."""
    compiled = regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    return lambda text: compiled.search(text, timeout=_seconds_for(text)) is not None


def replacer(pattern: str, replacement: str, ignore_case: bool) -> Callable[[str], str]:
    """Replaces every match in a text; `$1` is the first group. The function may raise TimeoutError."""
    compiled = regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    template = _REFERENCE.sub(_in_template, replacement)
    return lambda text: compiled.sub(template, text, timeout=_seconds_for(text))


def _in_template(reference: regex.Match[str]) -> str:
    number, kept = reference.groups()
    return rf"\g<{int(number)}>" if number else (kept or "\\").replace("\\", "\\\\")


def _seconds_for(text: str) -> float:
    # A sound pattern needs time in proportion to the text, and a document's content can be long.
    return 1 + len(text) / 1_000_000
