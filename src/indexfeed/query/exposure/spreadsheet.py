"""A report as CSV, in which a spreadsheet takes no text for a formula, a number or a date."""

import csv
import io
import re
import unicodedata

from indexfeed.query.exposure.results import Exposure, Readers

_HEADINGS = (
    "kind", "source", "id", "title", "url", "public", "people", "at_least", "denied", "exposed", "total", "why",
)  # fmt: skip
_SPECIAL_START = re.compile(r"""\s*[=+\-@#'"]|\s""")
# A spreadsheet whose separator is not the comma starts a cell there, whatever the quotes say.
_INNER_FORMULA = re.compile(r"""(?<=[;\t\r\n])(?=[\s"]*[=+\-@])""")
_WORD = re.compile(r"[^\W\d_]+")
_TRUTH = re.compile("true|false|wahr|falsch|vrai|faux|verdadero|verdadeiro|falso|vero|waar|onwaar|sant|falskt")
_PART_OF_A_VALUE = re.compile(
    # exponents, times, currencies, and the marks of East Asian dates
    r"[adehptz]|am|pm|de|of|st|nd|rd|th|uhr|eur|usd|gbp|chf|fr|kr|zł|kč|ft|r|[年月日時时分秒년월일]"
    # how months and weekdays begin, in the common languages of western Europe
    r"|(?:jan|jän|ene|gen|feb|fév|fev|mar|mär|mrz|maa|mrt|apr|avr|abr|may|mai|mag|mei|maj|jun|jui|giu|jul|lug|aug|aoû"
    r"|ago|sep|set|oct|okt|ott|out|nov|dec|dez|déc|dic|mon|tue|wed|thu|fri|sat|sun|die|mit|don|fre|sam|son)\w*"
)


def as_csv(report: Exposure) -> bytes:
    """UTF-8 with a byte-order mark, without which Excel reads it in a legacy code page."""
    rows: list[tuple[object, ...]] = [_HEADINGS]
    for one in report.documents:
        rows.append(("document", one.source, one.id, one.title, one.url, *_counts(one.readers), 1, 1, one.readers.why))
    for folder in report.folders:
        place = "folder", folder.source, folder.folder, None, None
        rows.append((*place, *_counts(folder.readers), folder.exposed, folder.total, folder.readers.why))
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue().encode("utf-8-sig", errors="replace")


def as_text(cell: str) -> str:
    """With an apostrophe in front, if a spreadsheet could take it for anything but text. Quotes do not prevent that."""
    cell = _INNER_FORMULA.sub("'", cell)
    plain = unicodedata.normalize("NFKC", cell).lower()  # full-width signs and digits count too
    if _SPECIAL_START.match(plain) or _TRUTH.fullmatch(plain.strip()) or _could_be_a_value(plain):
        return f"'{cell}"
    return cell


def _could_be_a_value(text: str) -> bool:
    return any(map(str.isdigit, text)) and all(map(_PART_OF_A_VALUE.fullmatch, _WORD.findall(text)))


def _counts(readers: Readers) -> tuple[object, ...]:
    return _yes_or_no(readers.public), readers.people, _yes_or_no(readers.at_least), readers.denied


def _yes_or_no(flag: bool) -> str:
    return "yes" if flag else "no"
