"""Masks the secrets in a value, an address or a comment."""

import re

from indexfeed.model.secrecy import mask_url

MASK = "***"
ADDRESS_SECRETS = ("url", "ledger", "proxy")
"""Secret settings that are addresses. Only the password in them is hidden."""

_WORDS = r"(?:password|passwd|pwd|secret|token|api_?key)"
SECRET_KEY = re.compile(rf"(?:.*_)?{_WORDS}")
_IN_QUERY = re.compile(rf"(?i)([?&;][\w.-]*(?:{_WORDS}|signature)=)[^&;\s]+")
_SIGNATURE = re.compile(r"""(?i)([?&;][\w.-]*signature=)[^&;\s"']+""")
_USER = re.compile(r"(://[^/:@\s]*:)[^/\s]+(?=@)")
_IN_COMMENT = re.compile(
    rf"""(?i)((?:{_WORDS}|webhook|authorization)["']?[ \t]*(?:=|:(?=[ \t]*\S+\s*$))[ \t]*)"""
    r"""(?:"[^"]*"|'[^']*'|[^\s{]+)"""
    r"|((?:headers|cookies)[ \t]*=[ \t]*)\{.*\}"
)


def masked_address(value: str) -> str:
    """Masks the value of one of `ADDRESS_SECRETS`. In doubt, it hides more."""
    shown = _IN_QUERY.sub(rf"\1{MASK}", mask_url(value))
    return MASK if shown == value and "@" in value and "://" not in value and ":@" not in value else shown


def masked_value(value: str) -> str:
    """Masks the credentials in any other setting that is a URL."""
    is_url = re.fullmatch(r"[\w+:]+://\S+", value)
    return _IN_QUERY.sub(rf"\1{MASK}", _USER.sub(rf"\1{MASK}", value)) if is_url else value


def masked_comment(comment: str) -> str:
    return _IN_COMMENT.sub(rf"\1\2{MASK}", _SIGNATURE.sub(rf"\1{MASK}", mask_url(comment)))


def stands_for_secret(comment: str) -> bool:
    """Whether a comment has the mask where a value would be, and not as an ornament."""
    plain = comment.replace(MASK, "x")
    is_value = re.search(r"""(?:=[ \t]*\{?|["':/])\*{3}(?!\*)""", comment)
    return bool(is_value) or MASK in masked_comment(plain)


def with_secrets(edited: str, shown: str, original: str) -> str | None:
    """An `edited` address, with each mask replaced by what `shown` hid of the `original` under the same name.

    None if a mask has no such counterpart.
    """
    *before, last = shown.split(MASK)
    found = re.fullmatch("(.*?)".join(map(re.escape, [*before, last])), original, re.DOTALL)
    hidden = dict(zip(map(_option_at_end, before), found.groups(), strict=True)) if found else {}
    *before, last = edited.split(MASK)
    if len(hidden) != shown.count(MASK) or any(_option_at_end(text) not in hidden for text in before):
        return None
    return "".join(text + hidden[_option_at_end(text)] for text in before) + last


def without_secrets(shown: str) -> str:
    return shown.replace(f":{MASK}@", "@").replace(MASK, "")


def _option_at_end(text: str) -> str:
    """The name of the option whose value follows `text`. Empty after a user's name, and all of `text` if unclear."""
    if re.fullmatch(r'[\w+:.-]+://[^/:@?;#]*:|jdbc:oracle:\w+:[^/@]*/"?', text):
        return ""
    found = re.search(r"(?:^|[?&;:(,])\s*([\w.-]+)\s*=\s*\{?$", text[-100:])
    return found[1].lower() if found else text
