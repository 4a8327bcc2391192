"""Parses the query language. It is lenient: anything that is not valid syntax is searched for as words."""

import json
import re
from collections import deque

from indexfeed.model.contracts.search import AllOf, AnyOf, Equals, Everything, Not, Query, Range, Words, all_of
from indexfeed.model.errors import JobError

MAX_LENGTH = 2000
MAX_QUESTION_LENGTH = 8000
MAX_DEPTH = 30
_ROOM_FOR_FACETS = 4000

_QUOTES = str.maketrans(dict.fromkeys("“”„«»", '"'))
_BOUND = r'(?:"[^"]*"|[^\s\[\]{}"]+)'
_STRING = r'"(?:[^"\\\0-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'  # as in JSON
_BARE = r'[^\s"()\\]+'
_NAME = r'[^\s:"()\[\]{}]+'
_NARROWING = re.compile(rf"(?<!\S)\+(?P<name>{_NAME}|{_STRING}):=(?P<value>{_STRING}|{_BARE})(?!\S)")
_PLAIN = re.compile(r"[\w.+#@/-]+")
_LOOKS_LIKE_SYNTAX = re.compile(
    rf"""
    \{{\s*"[^"{{}}]*"\s*:[^{{}}]*(?=[{{}}])                           # pasted JSON
    | (?P<phrase>(?<![A-Za-z\d])"[^"]*")
    | "                                                     # an inch mark
    | (?P<negation>(?<!\S)NOT(?=\s+(?![("]|{_NAME}:\S)))       # NOT NULL
    | (?<![^\s(])-(?!{_NAME}:\S)(?=(?:\w{{1,2}}|\d\w*|[b-df-hj-np-tv-xzA-Z]+)(?!\w))  # -r, -la, -5, -xzf
    """,
    re.VERBOSE,
)
"""What people write in a question without meaning it as syntax. A phrase is matched only so that it is passed over."""
_TOKEN = re.compile(
    rf"""
    (?P<minus>(?<![^\s(])-(?=[^\s-]))?
    (?:(?P<field>[^\s:"()\[\]{{}}]+|"[^"]+"):(?=[^\s)]))?
    (?: (?P<open>\() | (?P<close>\))
      | "(?P<phrase>[^"]*)"
      | (?(field)(?P<from>[\[{{])\s*(?P<low>{_BOUND})\s+(?i:TO)\s+(?P<high>{_BOUND})\s*(?P<to>[\]}}])|(?!))
      | (?(field)(?P<sign>[<>]=?)(?P<bound>"[^"]*"|[^\s()"]+)|(?!))
      | (?(field)=(?P<exact>{_STRING}|{_BARE})|(?!))
      | (?P<word>[^\s"()]+) )
    """,
    re.VERBOSE,
)

Token = re.Match[str]


def parse(text: str) -> Query:
    """Raises JobError only for a query that is too long or too deeply nested."""
    query, narrowing = parse_apart(text, is_question=False)
    return all_of([query, *narrowing])


def parse_apart(text: str, is_question: bool) -> tuple[Query, tuple[Equals, ...]]:
    """The query, and its `+field:=value` clauses.

    Those are taken out first, so they narrow the whole query whatever ORs or stray quotes it has.
    """
    limit = MAX_QUESTION_LENGTH if is_question else MAX_LENGTH
    if len(text) > limit + _ROOM_FOR_FACETS or len((rest := _NARROWING.sub("", text)).strip()) > limit:
        raise JobError(f"the query has {len(text):,} characters; the limit is {limit:,}")
    narrowing = tuple(Equals(_unquoted(one["name"]), _unquoted(one["value"])) for one in _NARROWING.finditer(text))
    text = _mended(rest.translate(_QUOTES).replace("\0", " "))
    if narrowing and not text.strip():
        return Everything(), narrowing
    if is_question:
        text = _LOOKS_LIKE_SYNTAX.sub(_as_prose, text)
    return _any_of(_balanced(list(_TOKEN.finditer(text))), None, 0) or AnyOf(()), narrowing


def _as_prose(found: re.Match[str]) -> str:
    if found["phrase"]:
        return found[0]
    return found[0].lower() if found["negation"] else re.sub('[-":]', " ", found[0])


def narrowing_to(field: str, value: str) -> str:
    """The clause that keeps a query to the documents that have exactly this value."""
    name, value = (one if _PLAIN.fullmatch(one) else json.dumps(one, ensure_ascii=False) for one in (field, value))
    return f"+{name}:={value}"


def _unquoted(written: str) -> str:
    return _mended(json.loads(written) if written.startswith('"') else written)


def _mended(text: str) -> str:
    return text.encode(errors="replace").decode()


def _balanced(tokens: list[Token]) -> deque[Token]:
    """The tokens, without unmatched parentheses."""
    opened, stray = [], set()
    for at, token in enumerate(tokens):
        if token["open"]:
            opened.append(at)
        elif token["close"] and opened:
            opened.pop()
        elif token["close"]:
            stray.add(at)
    stray.update(opened)
    return deque(token for at, token in enumerate(tokens) if at not in stray)


def _any_of(tokens: deque[Token], field: str | None, depth: int) -> Query | None:
    """Reads up to and including the closing parenthesis. Words bind more tightly than OR."""
    if depth > MAX_DEPTH:
        raise JobError(f"the query nests parentheses more than {MAX_DEPTH} deep")
    choices: list[list[Query]] = [[]]
    negate, operators = False, []
    while tokens and not (token := tokens.popleft())["close"]:
        if token[0] in ("AND", "OR", "NOT"):
            operators.append(token[0])
            negate ^= token[0] == "NOT"
            if token[0] == "OR":
                choices.append([])
            continue
        name = token["field"].strip('"') if token["field"] else field
        if part := _any_of(tokens, name, depth + 1) if token["open"] else _leaf(token, name):
            choices[-1].append(Not(part) if negate != bool(token["minus"]) else part)
        negate = False
    parts = [choice[0] if len(choice) == 1 else AllOf(tuple(choice)) for choice in choices if choice]
    if not parts:  # with nothing to join, OR is the state of Oregon
        return Words(" ".join(operators), field) if operators else None
    return parts[0] if len(parts) == 1 else AnyOf(tuple(parts))


def _leaf(token: Token, field: str | None) -> Query:
    if token["phrase"] is not None:
        return Words(token["phrase"], field, quoted=True)
    if field and token["exact"]:
        return Equals(field, _unquoted(token["exact"]))
    if field and token["from"]:
        return Range(field, _bound(token["low"]), _bound(token["high"]), token["from"] == "[", token["to"] == "]")
    if field and token["sign"]:
        bound, inclusive = _bound(token["bound"]), token["sign"].endswith("=")
        if token["sign"].startswith(">"):
            return Range(field, bound, None, include_low=inclusive)
        return Range(field, None, bound, include_high=inclusive)
    word = token["word"]
    if word == "*":
        return Everything(None if field == "*" else field)
    return Words(word.rstrip("*"), field, prefix=word.endswith("*"))


def _bound(written: str) -> str | None:
    return None if written == "*" else written.strip('"')
