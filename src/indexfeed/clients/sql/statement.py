"""A user's SELECT: finds its placeholders and its outline, and leaves every other character as it is."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from indexfeed.clients.sql.session import Bound, Sql

_STANDARD = r"""'[^']*+(?:''[^']*+)*+'?|"[^"]*+(?:""[^"]*+)*+"?"""
_BACKTICKS = r"`[^`]*+`?"
_DOLLARS = r"\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?(?:\$(?P=tag)\$|\Z)"
_QUOTING = {
    "postgresql": rf"[eE]'(?:[^'\\]|\\.|'')*+'?|{_DOLLARS}|{_STANDARD}",
    "mysql": rf"""'(?:[^'\\]|\\.|'')*+'?|"(?:[^"\\]|\\.|"")*+"?|{_BACKTICKS}""",
    "sqlite": rf"\[[^\]]*+\]?|{_BACKTICKS}|{_STANDARD}",
    "mssql": rf"\[(?:[^\]]|\]\])*+\]?|{_STANDARD}",
    "oracle": rf"[nN]?[qQ]'(?:\[.*?\]'|\{{.*?\}}'|\(.*?\)'|<.*?>'|(?P<end>[^\s\[{{(<]).*?(?P=end)'|.*)|{_STANDARD}",
    "jdbc": rf"{_DOLLARS}|{_BACKTICKS}|{_STANDARD}",
}
_NESTING_COMMENTS = ("postgresql", "mssql", "db2", "jdbc")
_WITH_ONLY_AT_THE_TOP = ("mssql", "db2", "jdbc")
_READING = ("SELECT", "WITH", "VALUES", "TABLE", "(")
_CALLING = ("CALL", "EXEC", "EXECUTE", "{")
_LEGACY = {"RAYTION_ID_VARIABLE": "id", "RAYTION_IDS_VARIABLE": "ids"}
_TAIL = re.compile(r"OPTION \(|WITH (?:UR|CS|RS|RR)$|FOR (?:READ|FETCH)$")
_SCRIPT_END = re.compile(r"(?i)\n[ \t]*+(?:GO|/)\Z")  # as SQL Server's and Oracle's editors save it
_DIRECTION = ("ASC", "DESC", "NULLS")


class _Token(NamedTuple):
    text: str
    word: str
    """In capitals. Empty for spaces and comments."""
    depth: int
    placeholder: str | None = None


class Derived(NamedTuple):
    """A statement in the parts that an outer query needs: `{head} SELECT ... FROM ({body}) q ... {tail}`."""

    head: Sql
    body: Sql
    order: list[tuple[int | str, str]]
    """What ordered the rows: a position among the columns or an expression over those of `body`, and its direction."""
    tail: Sql


class Statement:
    """Raises ValueError, with a reason that can follow the setting's name, unless `text` is one query that reads.

    A colon begins a placeholder only before one of `names`, and never inside a string, a quoted name or a comment.
    """

    def __init__(self, text: str, backend: str, names: Collection[str] = ()) -> None:
        self.text = text
        self._backend = backend
        tokens = list(_tokens(_SCRIPT_END.sub("", text.rstrip()), backend, {name.lower() for name in names}))
        said = [at for at, token in enumerate(tokens) if token.word not in ("", ";")]
        if not said:
            raise ValueError("is empty")
        start = max((at + 1 for at in range(said[0]) if tokens[at].word), default=0)
        self._tokens = tokens[start : said[-1] + 1]
        words = [token.word for token in self._tokens if token.word]
        if ";" in words:
            raise ValueError("must be one SELECT, but holds several statements")
        if words[0] not in _READING + _CALLING:
            raise ValueError(f"must be one SELECT, but begins with {words[0]:.40}")
        # Everything is rolled back, but SQL Server needs no semicolon before a COMMIT, and MySQL writes files.
        for before, word in pairwise(words):
            if before not in (".", "AS") and (word == "INTO" or (word == "COMMIT" and backend == "mssql")):
                raise ValueError(f"must only read, but holds {word}")
        self.is_call = words[0] in _CALLING
        self.placeholders = [token.placeholder for token in self._tokens if token.placeholder]

    def fill(self, values: Mapping[str, Sql] = {}) -> Sql:
        """A placeholder that is not in `values` is NULL."""
        return _filled(self._tokens, values)

    def derived(self, values: Mapping[str, Sql] = {}, order_among: Sequence[str] | None = None) -> Derived:
        """For use inside another query, where no database promises to keep an ORDER BY, and some refuse one.

        To learn the order, name the statement's columns in `order_among`.
        """
        tokens = self._tokens
        top = [at for at, token in enumerate(tokens) if token.word and not token.depth]
        pairs = {at: f"{tokens[at].word} {tokens[after].word}" for at, after in pairwise(top)}
        words = {tokens[at].word for at in top}
        select = next((at for at in top if tokens[at].word == "SELECT"), 0)
        start = select if tokens[top[0]].word == "WITH" and self._backend in _WITH_ONLY_AT_THE_TOP else 0
        end = next((at for at, pair in pairs.items() if at > select and _TAIL.match(pair)), len(tokens))
        order_by = next((at for at, pair in pairs.items() if pair == "ORDER BY"), end)
        limit = next((at for at in top if at > order_by and tokens[at].word in ("LIMIT", "OFFSET", "FETCH")), end)
        chooses_rows = limit < end or "TOP" in words or "DISTINCT ON" in pairs.values()
        body = tokens[start : end if chooses_rows else order_by]
        order: list[tuple[int | str, str]] = []
        if order_among is not None and order_by < end:
            terms = _split(tokens[top[top.index(order_by) + 1] + 1 : limit])
            sources = [at for n, at in enumerate(top) if tokens[at].word == "FROM" and at > select and n]
            before = next((at for at in sources if tokens[top[top.index(at) - 1]].word != "DISTINCT"), order_by)
            order, added = _lifted(terms, order_among, _words(tokens[select + 1 : before]))
            body = [*body[: before - start], *added, *body[before - start :]]
        head, tail = _filled(tokens[:start], values), _filled(tokens[end:], values)
        return Derived(head, [*_filled(body, values), "\n"], order, tail)


def bound(values: Sequence[object]) -> Sql:
    """`?, ?, ?`"""
    return [part for value in values for part in (", ", Bound(value))][1:]


def _tokens(text: str, backend: str, names: Collection[str]) -> Iterator[_Token]:
    comment = r"--(?!\S)[^\r\n]*|#[^\r\n]*" if backend == "mysql" else r"--[^\r\n]*"
    pattern = re.compile(
        rf"(?P<space>\s+|{comment})|(?P<block>/\*)|{_QUOTING.get(backend, _STANDARD)}"
        rf"|::+|(?<![\w\])]):(?P<name>\w+)|[@#]*\w[\w$]*|.",
        re.DOTALL,
    )
    at = depth = 0
    while found := pattern.match(text, at):
        end = _comment_end(text, at, backend in _NESTING_COMMENTS) if found["block"] else found.end()
        piece, at = text[at:end], end
        word = "" if found["space"] or found["block"] else piece.upper()
        name = found["name"].lower() if found["name"] else _LEGACY.get(word.strip("'"))
        depth -= piece in (")", "]")
        yield _Token(piece, word, depth, name if name in names else None)
        depth += piece in ("(", "[")


def _comment_end(text: str, start: int, nests: bool) -> int:
    depth = 1
    for mark in re.compile(r"/\*|\*/" if nests else r"\*/").finditer(text, start + 2):
        if not (depth := depth + (1 if mark[0] == "/*" else -1)):
            return mark.end()
    raise ValueError("has a comment that is not closed with */")


def _filled(tokens: Sequence[_Token], values: Mapping[str, Sql]) -> Sql:
    parts: list[str | Bound] = []
    run: list[str] = []
    for token in tokens:
        if token.placeholder:
            parts += ["".join(run), *values.get(token.placeholder, ["NULL"])]
            run = []
        else:
            run.append(token.text)
    return [*parts, "".join(run)]


def _split(tokens: Sequence[_Token]) -> list[list[_Token]]:
    terms: list[list[_Token]] = [[]]
    for token in tokens:
        if token.word == "," and not token.depth:
            terms.append([])
        else:
            terms[-1].append(token)
    return terms


def _lifted(
    terms: list[list[_Token]], columns: Sequence[str], selected: Sequence[str]
) -> tuple[list[tuple[int | str, str]], list[_Token]]:
    """The order as an outer query says it, and what the select list, whose words are `selected`, must gain for it."""
    positions = {name.upper(): at for at, name in enumerate(columns)}
    positions |= {str(at + 1): at for at in range(len(columns))}
    aliases = {word for before, word in pairwise(selected) if before == "AS"} & positions.keys()
    order: list[tuple[int | str, str]] = []
    added: list[_Token] = []
    for term in terms:
        cut = next((at for at, token in enumerate(term) if token.word in _DIRECTION and not token.depth), len(term))
        direction, term = " ".join(token.word for token in term[cut:] if token.word), term[:cut]
        words = _words(term)
        if len(words) == 1 and words[0] in positions:
            order.append((positions[words[0]], direction))
        elif list(selected) == ["*"] or (aliases.intersection(words) and "." not in words):
            # Oracle takes nothing beside a star, and a select list cannot use its own aliases.
            order.append((_unqualified(term), direction))
        else:
            order.append((name := f"indexfeed_order_{len(order)}", direction))
            added += [_Token(", ", ",", 0), *term, _Token(f" AS {name} ", "AS", 0)]
    return order, added


def _words(tokens: Sequence[_Token]) -> list[str]:
    return [token.word.strip('"`[]') for token in tokens if token.word]


def _unqualified(term: Sequence[_Token]) -> str:
    kept: list[str] = []
    for token in term:
        if token.word == "." and kept and not kept[-1][-1].isspace() and not kept[-1].isdigit():
            kept.pop()
        else:
            kept.append(token.text)
    return "".join(kept)
