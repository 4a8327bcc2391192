"""Translates conditions and sorting to Solr's standard query syntax.

Text from users is only ever sent as a value, never as syntax.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from indexfeed.targets.engines.server import Sort
from indexfeed.targets.searching.conditions import (
    All,
    AnyWord,
    Between,
    Condition,
    Either,
    Exists,
    Fuzzy,
    Ids,
    Phrase,
    Prefix,
    Terms,
)
from indexfeed.targets.solr.layout import SolrSchema

_EVERYTHING, _NOTHING = "*:*", "(*:* -*:*)"
_NOT_PLAIN_IN_A_VALUE = re.compile(r"[^A-Za-z0-9_.,:@/|-]")
_NOT_PLAIN_IN_A_NAME = re.compile(r"[^A-Za-z0-9_]")
_INT = 2**31
_EPOCH = datetime(1970, 1, 1)


@dataclass
class QueryWriter:
    """The queries that it writes need no other parameter, and mean the same under any `q.op`."""

    layout: SolrSchema | None = None
    """If set, a field that the index lacks matches nothing. If not, Solr refuses a query on such a field."""
    is_loose: bool = False
    """If true, the prefix at the end of a phrase may match anywhere in the field."""
    lacked: bool = False
    """A condition named a field that `layout` does not have."""

    def to_query(self, condition: Condition) -> str:
        match condition:
            case All(parts, but, within):
                wanted = [f"+{self.to_query(one)}" for one in parts]
                wanted += [f"+({self.to_query(one)})^=0" for one in within if one != All()]
                wanted = wanted or [f"+{_EVERYTHING}"]
                return f"({' '.join([*wanted, *(f'-{self.to_query(one)}' for one in but)])})"
            case Either(parts, True) if parts:
                return _parsed_by("maxscore", v=" OR ".join(map(self.to_query, parts)))
            case Either(parts):
                return f"({' OR '.join(map(self.to_query, parts))})" if parts else _NOTHING
            case Ids(ids):
                return self._terms(self.layout.key if self.layout else "id", ids)
        if self.layout and condition.field not in self.layout.specs:
            self.lacked = True
            return _NOTHING
        match condition:
            case Phrase(field, text, weight):
                return f"{_parsed_by('field', f=field, v=text)}^{weight}"
            case AnyWord(field, text, weight):
                return self.to_query(Either([Phrase(field, word, weight) for word in text.split()]))
            case Fuzzy(field, word, edits):
                return f"{_escaped(field, _NOT_PLAIN_IN_A_NAME)}:{_escaped(word, _NOT_PLAIN_IN_A_NAME)}~{edits}"
            case Prefix(field, "", start, weight):
                return f"{_parsed_by('prefix', f=field, v=start)}^{weight}"
            case Prefix(field, before, start, weight) if self.is_loose:
                return self.to_query(All([Phrase(field, before, weight), Prefix(field, "", start, weight)]))
            case Prefix(field, before, start, weight):
                phrase = " ".join(re.findall(r"\w+", f"{before} {start}".lower()))
                return _parsed_by("complexphrase", df=field, v=f'"{phrase}*"') + f"^{weight}"
            case Terms(field, values):
                return self._terms(field, values)
            case Between(field, None, None, _) | Exists(field):
                return f"{_escaped(field, _NOT_PLAIN_IN_A_NAME)}:*"
        return self._between(condition)

    def _terms(self, field: str, values: Sequence[str | bool | int]) -> str:
        """A single clause, however many values there are."""
        kind = self._class(field)
        fitting = (one for one in values if not ("Int" in kind and isinstance(one, int) and not -_INT <= one < _INT))
        if not (texts := [str(one).lower() if isinstance(one, bool) else str(one) for one in fitting]):
            return _NOTHING
        used = set("".join(texts))
        separator = next(one for one in itertools.chain(",|", map(chr, itertools.count(0xE000))) if one not in used)
        params = {} if separator == "," else {"separator": separator}
        is_indexed = not self.layout or self.layout.specs[field].get("indexed")
        if kind == "SortableTextField" or (kind == "StrField" and not is_indexed):
            params["method"] = "docValuesTermsFilter"
        return _parsed_by("terms", f=field, **params, v=separator.join(texts))

    def _between(self, between: Between) -> str:
        low, high = between.low, between.high
        if "Int" in self._class(between.field):  # Solr refuses a bound that the field could not hold
            low, high = max(-_INT, -_INT if low is None else low), min(_INT - 1, _INT if high is None else high)
        if low is not None and high is not None and low > high:
            return _NOTHING
        first, last = (
            "*" if end is None else f'"{instant(_EPOCH + timedelta(milliseconds=end)) if between.is_date else end}"'
            for end in (low, high)
        )
        return f"{_escaped(between.field, _NOT_PLAIN_IN_A_NAME)}:[{first} TO {last}]"

    def _class(self, field: str) -> str:
        return self.layout.class_of(field) if self.layout else ""


def sorting(sort: Sort, layout: SolrSchema) -> dict[str, str]:
    """The sort parameters. A first key puts missing values last, whatever the field's `sortMissingLast` says."""
    order, pick = ("desc", "max") if sort.descending else ("asc", "min")
    keys = [layout.sorted_by(name) for name in sort.fields]
    if len(keys) > 1 and not sort.is_text:
        first, *others = (f"field('{_escaped(name)}',{pick})" for name in reversed(keys))
        for other in others:
            first = f"def({other},{first})"
        keys = [first]
    present = QueryWriter(layout).to_query(Either([Exists(name) for name in sort.fields]))
    return {"sort": ",".join(["exists(query($present)) desc", *(f"{key} {order}" for key in keys)]), "present": present}


def instant(utc: datetime) -> str:
    """A timestamp in the format that Solr itself writes."""
    return utc.replace(tzinfo=None).isoformat(timespec="milliseconds").removesuffix(".000") + "Z"


def _parsed_by(parser: str, **params: str) -> str:
    quoted = " ".join(f"{name}='{_escaped(value)}'" for name, value in params.items())
    return f"({{!{parser} {quoted}}})"


def _escaped(text: str, odd: re.Pattern[str] = _NOT_PLAIN_IN_A_VALUE) -> str:
    """Solr expands `${…}` before it parses, and has no escape for that. So special characters go as Unicode escapes."""

    def units(found: re.Match[str]) -> str:
        return "\\u" + found[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).replace(" ", "\\u")

    return odd.sub(units, text)
