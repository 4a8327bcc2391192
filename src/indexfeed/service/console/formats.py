"""Template filters. Only `snippet` and `prose` produce HTML, and they escape everything but their own tags."""

import html
import re
import time
from datetime import datetime
from urllib.parse import quote, urlencode

from markupsafe import Markup

from indexfeed.model.content.standard_fields import as_text
from indexfeed.model.counting import counted

_LINKABLE = re.compile(r"(?i)(?:https?|ftp|file|smb)://[^\0-\x1f]*")
_COMMAND_HINT = re.compile(r" \(`(?:--|indexfeed )[^()]*`\)")
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def number(value: int) -> str:
    return f"{value:,}"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s".replace(".0", "")
    size, unit = next(pair for pair in _UNITS if seconds >= 2 * pair[0])
    return f"{seconds / size:.0f} {unit}"


def relative(moment: str) -> str:
    ahead = datetime.fromisoformat(moment).timestamp() - time.time()
    if abs(ahead) < 5:
        return "now"
    return f"in {duration(round(ahead))}" if ahead > 0 else f"{duration(round(-ahead))} ago"


def snippet(text: str) -> Markup:
    """A snippet with its highlights. It is escaped again, because the target may be any extension."""
    pieces = map(html.unescape, re.split("</?b>", text))
    return Markup().join(Markup("<mark>{}</mark>").format(one) if at % 2 else one for at, one in enumerate(pieces))


def prose(text: str) -> Markup:
    """A message or a description, in which backticks mark code.

    A message says what to do in words, and adds the command in brackets. That hint is left out here.
    """
    pieces = re.split("`([^`]+)`", _COMMAND_HINT.sub("", text))
    return Markup().join(Markup("<code>{}</code>").format(one) if at % 2 else one for at, one in enumerate(pieces))


def capitalised(text: str) -> str:
    """Unlike `capitalize`, it leaves the other letters as they are."""
    return text[:1].upper() + text[1:]


def is_linkable(url: object) -> bool:
    return isinstance(url, str) and bool(_LINKABLE.fullmatch(url))


def segment(name: str) -> str:
    return quote(name, safe="")


def address(path: str, **query: object) -> str:
    """A URL with a query string. The argument `user` becomes the parameter `as`."""
    pairs = {"as" if key == "user" else key: value for key, value in query.items() if value}
    return f"{path}?{urlencode(pairs, doseq=True, errors='replace')}" if pairs else path


FILTERS = {
    one.__name__: one for one in (number, counted, duration, relative, snippet, prose, capitalised, segment, as_text)
}
