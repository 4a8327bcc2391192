"""The `table` aliaser."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import Element

from indexfeed.access.tables.membership_table import plain_headings
from indexfeed.clients.text_file import read_text
from indexfeed.clients.xml_file import read_xml
from indexfeed.model.access.naming import fold
from indexfeed.model.contracts.directory import Aliaser, AliaserSettings, Unmappable
from indexfeed.model.errors import SourceError
from indexfeed.model.settings.base import Encoding, JobPath

LIMIT_MB = 64
_SAMPLE_LINES = 200
_OLD = ("from", "old", "source", "keyvalue", "key", "user", "user_name", "username", "login", "name")
_NEW = ("to", "new", "target", "alias", "value", "email", "e_mail", "mail")
_ACCOUNTS = ("account", "account_name", "samaccountname", "uid", "user_id", "userid", "login_name", "upn")
# What a spreadsheet writes for a formula that failed, in its various languages: #REF!, #NAME?, #N/A, Err:502.
_ERROR_VALUE = re.compile(
    r"#[^\s@]+[!?]|#\w/\w|#(?:NV|YOK|HIÁNYZIK|NENÍ_K_DISPOZICI|NEDOSTUPNÝ|GETTING_DATA)|#+|(?:Err|Fehler):\d{3}"
)


class TableSettings(AliaserSettings):
    file: JobPath
    """CSV with an old name and a new one on each row, or an `.xml` file of `<entry keyValue="OLD">NEW</entry>`."""
    encoding: Encoding | None = None
    """A CSV file's code page, such as `cp1252`. UTF-8, and UTF-16 with a byte-order mark, need no setting."""


class TableAliaser(Aliaser[TableSettings]):
    """Looks names up in a file. A user who is not listed is dropped."""

    settings_model = TableSettings

    def rename(self, names: Sequence[str]) -> Mapping[str, str | Unmappable | None]:
        return {name: self._table.get(fold(name, self.context.naming.ignore_case)) for name in names}

    @cached_property
    def _table(self) -> dict[str, str | Unmappable]:
        try:
            return read_table(self.settings.file, self.settings.encoding, self.context.naming.ignore_case)
        except ValueError as error:
            raise SourceError(f"{self.settings.file} {error}") from None


def read_table(path: Path, encoding: str | None, ignore_case: bool) -> dict[str, str | Unmappable]:
    """Maps case-folded old names to new ones. Raises ValueError with a reason to put after the file's name."""
    if path.suffix.lower() == ".xml":
        pairs = xml_pairs(read_xml(path, LIMIT_MB, encoding))
    else:
        pairs = csv_pairs(read_text(path, LIMIT_MB, encoding))
    return table_of(pairs, path.name, ignore_case)


def table_of(pairs: Iterable[tuple[str, str]], file_name: str, ignore_case: bool) -> dict[str, str | Unmappable]:
    table: dict[str, str | Unmappable] = {}
    for old, new in pairs:
        if not (is_name(old) and is_name(new)):
            continue
        if "\n" in old + new:
            raise ValueError(f"has a name that runs over several lines, at {old!r:.80}")
        first = table.setdefault(fold(old, ignore_case), new)
        if isinstance(first, str) and fold(first, ignore_case) != fold(new, ignore_case):
            table[fold(old, ignore_case)] = Unmappable(f"{file_name} maps that name to both {first!r} and {new!r}")
    if not table:
        raise ValueError("maps nobody, so it would drop every user")
    return table


def xml_pairs(root: Element) -> Iterator[tuple[str, str]]:
    for number, entry in enumerate(root, 1):
        old = next((value for key, value in entry.items() if key.lower() == "keyvalue"), "").strip()
        if entry.tag.rpartition(":")[2].lower() != "entry" or not old or len(entry):
            raise ValueError(
                f'needs <entry keyValue="OLD">NEW</entry> under its root, and element {number} is not that'
            )
        if new := (entry.text or "").strip():
            yield old, new


def csv_rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with its line. A row with only one name is left out: it is a title, or a user who is dropped."""
    if text.lstrip().startswith("<"):
        raise ValueError("looks like XML; give it a name that ends in .xml")
    rows = csv.reader(io.StringIO(text), delimiter=_delimiter(text), skipinitialspace=True, strict=True)
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if sum(map(bool, cells)) > 1:
                yield rows.line_num, cells
    except csv.Error as error:
        raise ValueError(f"cannot be read at line {rows.line_num}: {error}") from None


def csv_pairs(text: str) -> Iterator[tuple[str, str]]:
    """Headings are optional."""
    headings: list[str] | None = None
    places = None
    for line, cells in csv_rows(text):
        filled = [at for at, cell in enumerate(cells) if cell]
        if cells == headings:
            continue
        try:
            if places is None and (places := named_columns(cells)):
                headings = cells
                continue
        except ValueError as error:
            raise ValueError(f"cannot be read at line {line}: {error}") from None
        places = places or (filled[0], filled[0] + 1)
        if filled[-1] >= (len(headings) if headings else places[1] + 1):
            raise ValueError(
                f"cannot be read at line {line}: more than two cells; put quotes around a name that holds "
                f'"{_delimiter(text)}", or give the two columns the headings "from" and "to"'
            )
        if set(places).issubset(filled):
            yield cells[places[0]], cells[places[1]]


def is_name(cell: str) -> bool:
    """A spreadsheet's error value is none: all the users with `#N/A` would become one."""
    return bool(cell) and not _ERROR_VALUE.fullmatch(cell)


def is_new_heading(cell: str) -> bool:
    return _plain([cell])[0] in _NEW


def is_heading(cell: str) -> bool:
    return _plain([cell])[0] in (*_OLD, *_NEW, *_ACCOUNTS)


def _delimiter(text: str) -> str:
    return max("\t;|,", key=lambda one: _rows_split(text, one))  # in a tie, commas count as part of the names


def _rows_split(text: str, delimiter: str) -> int:
    count = 0
    with suppress(csv.Error):
        for row in islice(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), _SAMPLE_LINES):
            count += sum(map(bool, map(str.strip, row))) > 1
    return count


def _plain(row: Sequence[str]) -> list[str]:
    return [re.sub(r"^(old|new|source|target)_.*", r"\1", heading) for heading in plain_headings(row)]


def named_columns(row: Sequence[str]) -> tuple[int, int] | None:
    """The columns of the old name and the new one, if these are headings."""
    headings = _plain(row)
    if "from" in headings and "to" in headings:
        return headings.index("from"), headings.index("to")
    old, new = ([at for at, heading in enumerate(headings) if heading in known] for known in (_OLD, _NEW))
    is_display_name = "name" in headings and not set(headings).isdisjoint(_ACCOUNTS)
    if old and new and (len(old + new) > 2 or is_display_name):
        raise ValueError('several columns could hold the names; give the right two the headings "from" and "to"')
    return (old[0], new[0]) if old and new else None
