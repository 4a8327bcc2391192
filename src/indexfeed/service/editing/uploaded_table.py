"""Reads an uploaded alias table as a spreadsheet saves it, with the columns that the operator chooses."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

from indexfeed.access.table_aliaser import (
    LIMIT_MB,
    csv_pairs,
    csv_rows,
    is_heading,
    is_name,
    is_new_heading,
    named_columns,
    read_table,
    table_of,
    xml_pairs,
)
from indexfeed.clients.text_file import decoded, read_bytes
from indexfeed.clients.xml_file import read_xml
from indexfeed.model.errors import JobError

CODE_PAGES = {
    "cp1252": "Western European (Windows-1252)",
    "cp1250": "Central European (Windows-1250)",
    "cp1251": "Cyrillic (Windows-1251)",
    "cp1253": "Greek (Windows-1253)",
    "cp1254": "Turkish (Windows-1254)",
    "cp1257": "Baltic (Windows-1257)",
    "cp850": "MS-DOS (850)",
    "mac-roman": "Macintosh",
    "cp932": "Japanese (Shift JIS)",
    "gbk": "Simplified Chinese (GBK)",
    "cp949": "Korean (949)",
}
_SUFFIXES = {".csv": ".csv", ".tsv": ".tsv", ".txt": ".csv", ".xml": ".xml"}
_WORKBOOKS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_LONGEST_NAME_BYTES = 160
_MOST_COLUMNS = 200
_SAMPLE_ROWS = 2000

Columns = tuple[int, int]
"""The positions of the old name and the new one."""


def stored_name(name: str) -> str:
    """A name for the file that is valid on every system, and holds no placeholder."""
    stem, dot, suffix = unicodedata.normalize("NFC", name).strip().rpartition(".")
    if f"{dot}{suffix}".lower() not in _SUFFIXES or "/" in stem:
        raise JobError(f"{name!r:.80} is not a valid name for a table; save it as a .csv, .tsv, .txt or .xml file")
    stem = (
        re.sub(r'[\0-\x1f<>:"\\|?*$]', "_", stem).encode(errors="ignore")[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    )
    stem = stem.lstrip(". ") or "table"
    if PureWindowsPath(stem).is_reserved():
        stem = f"_{stem}"
    return f"{stem}.csv" if suffix.lower() == "txt" else f"{stem}.{suffix}"


def _decoded(data: bytes, code_pages: list[str]) -> tuple[str, str | None]:
    for code_page in (None, *code_pages):
        with suppress(ValueError):
            return decoded(data, code_page), code_page
    raise ValueError(f"is not UTF-8, UTF-16 or {code_pages[0]} text; save it as UTF-8")


class UploadedTable:
    """Its methods raise ValueError with a reason that can follow the file's name."""

    def __init__(self, name: str, data: bytes, code_pages: list[str]) -> None:
        """A file that is not Unicode is read in the first of the `code_pages` that fits."""
        self.name, self.data = name, data
        self.is_xml = name.lower().endswith(".xml")
        if data.startswith(_WORKBOOKS):
            raise ValueError("is a workbook; save it as CSV")
        with TemporaryDirectory(prefix="indexfeed-") as folder:
            path = self._written_to(folder)
            self._text, self.code_page = _decoded(read_bytes(path, LIMIT_MB), code_pages)
            if self.is_xml:
                self._rows = [(0, list(pair)) for pair in xml_pairs(read_xml(path, LIMIT_MB))]
                self.code_page = None
            else:
                self._rows = list(csv_rows(self._text))
        if not self._rows:
            raise ValueError("maps nobody, so it would drop every user; it needs two names on each row")
        self._first = self._rows[0][1]
        if len(self._first) > _MOST_COLUMNS:
            raise ValueError(f"has more than {_MOST_COLUMNS} columns")
        try:
            self.has_headings = not self.is_xml and named_columns(self._first) is not None
        except ValueError:  # they are headings, but do not tell which columns to use
            self.has_headings = True

    def seems_to_have_headings(self) -> bool:
        """A guess, for headings that the aliaser does not know."""
        has_address = ["@" in "".join(cells) for _, cells in self._rows[:2]]
        return not has_address[0] and (has_address[-1] or any(map(is_heading, self._first)))

    @property
    def columns(self) -> list[str]:
        if self.is_xml:
            return ["keyValue", "entry"]
        headings = self._first if self.has_headings else [""] * len(self._first)
        return [heading or f"Column {number}" for number, heading in enumerate(headings, 1)]

    @property
    def rows(self) -> list[list[str]]:
        """Without the headings, and each as wide as `columns`."""
        width = len(self._first)
        return [(cells + [""] * width)[:width] for _, cells in self._body()]

    def column(self, wanted: str) -> int:
        """The position of a column that is given by its number, from 1, or by its heading."""
        for names in ([str(number + 1) for number in range(len(self._first))], [one.lower() for one in self.columns]):
            if wanted.strip().lower() in names:
                return names.index(wanted.strip().lower())
        raise ValueError(f"has no column {wanted!r:.80}; it has {', '.join(self.columns)}")

    def evident_columns(self) -> Columns:
        """The columns that the `table` aliaser would read. Raises if it could not tell."""
        if self.is_xml:
            return 0, 1
        next(csv_pairs(self._text), None)
        first = next(at for at, cell in enumerate(self._first) if cell)
        return named_columns(self._first) or (first, first + 1)

    def likely_columns(self, is_known: Callable[[str], bool]) -> Columns:
        """A proposal. The old names are in the column with the most known users.

        The new ones are under a heading such as `Email`, or else in the column with the most distinct addresses or
        names. A manager's address repeats, and would give the manager the access of the whole team.
        """
        sample = list(zip(*self.rows[:_SAMPLE_ROWS], strict=True)) or [()] * len(self._first)
        distinct = [set(filter(is_name, cells)) for cells in sample]
        known = [sum(map(is_known, names)) for names in distinct]
        with suppress(ValueError):
            old, new = self.evident_columns()
            if known[old] or not any(known):
                return old, new
        is_new = [is_new_heading(heading) for heading in self.columns]
        addresses = [sum("@" in name for name in names) for names in distinct]
        words = [sum(" " not in name for name in names) for names in distinct]
        positions = range(len(sample))
        old = max(positions, key=lambda at: (known[at], not is_new[at], words[at] - addresses[at], words[at]))
        others = [at for at in positions if at != old]
        is_mail = ["mail" in heading.lower() for heading in self.columns]
        return old, max(others, key=lambda at: (is_new[at], is_mail[at], addresses[at], words[at], len(distinct[at])))

    def pairs(self, columns: Columns) -> list[tuple[str, str]]:
        old, new = columns
        if old == new:
            raise ValueError("needs one column for the old names and another for the new ones")
        width = len(self._first)
        if not self.has_headings:
            width = max(at for at, cell in enumerate(self._first, 1) if cell)
        for line, cells in self._body():
            if any(cells[width:]):
                raise ValueError(
                    f"has more cells at line {line} than in its first row; "
                    "put quotes around a name that holds the separator"
                )
        return [(cells[old], cells[new]) for cells in self.rows if is_name(cells[old]) and is_name(cells[new])]

    def to_store(self, columns: Columns, encoding: str | None, ignore_case: bool) -> tuple[str, bytes]:
        """A suffix and a content from which an aliaser with that `encoding` reads exactly these columns."""
        pairs = self.pairs(columns)
        with TemporaryDirectory(prefix="indexfeed-") as folder, suppress(ValueError):
            path = self._written_to(folder)
            if read_table(path, encoding, ignore_case) == table_of(pairs, path.name, ignore_case):
                return Path(self.name).suffix, self.data
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_ALL).writerows([("from", "to"), *pairs])
        return ".csv", text.getvalue().encode("utf-8-sig")  # the mark beats the aliaser's encoding

    def _body(self) -> list[tuple[int, list[str]]]:
        return [row for row in self._rows if not (self.has_headings and row[1] == self._first)]

    def _written_to(self, folder: str) -> Path:
        path = Path(folder, f"table{Path(self.name).suffix}")
        path.write_bytes(self.data)
        return path
