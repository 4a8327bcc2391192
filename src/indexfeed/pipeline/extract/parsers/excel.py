"""Excel's formats. Tika gives the cells as they are displayed, and another reader gives what they store."""

import re
import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from io import BytesIO, StringIO
from itertools import chain
from zipfile import BadZipFile

from indexfeed.model.content import media_types as types
from indexfeed.model.content.no_text import ENCRYPTED
from indexfeed.model.contracts.parser import Parsed, Parser, RawFile, Section
from indexfeed.pipeline.extract.parsers.marks import filled_lines
from indexfeed.pipeline.extract.parsers.ooxml.parts import Linked, is_encrypted, with_properties
from indexfeed.pipeline.extract.parsers.ooxml.workbook import Workbook
from indexfeed.pipeline.extract.parsers.package import Package
from indexfeed.pipeline.extract.parsers.sheets import stored_form, with_stored_values
from indexfeed.pipeline.extract.parsers.tika import library, xhtml
from indexfeed.pipeline.extract.parsers.tika.embedded import without_embedded_parts
from indexfeed.pipeline.extract.parsers.tika.formats import read_with_tika

_MOST_ROWS = 100_000
"""Beyond that, cells are given only as they are stored. Tika would take thrice the time and memory."""
_LAST_DAY = 2_950_000
"""In days since 1900 or 1904. A later one could fall after the year 9999, where Python's dates end."""
_BARE_WORKBOOK = b"\x09"
"""Excel 2 to 4 write their records without a container."""
_BEGIN_RECORDS, _END_RECORD = (0x009, 0x209, 0x409, 0x809), 0x00A
_ZERO_CELL = re.compile(r"(?m)(?:^|\t)0(?=\t|$)")


class Excel(Parser):
    """XLSX. Tika is asked only if a number has a format, since it takes ten times as long on a small file."""

    mime_types = (types.XLSX,)
    version = 2

    def parse(self, file: RawFile) -> Parsed:
        if is_encrypted(file):
            return Parsed(note=ENCRYPTED)
        package = Package(file.data)
        sheets, linked = list(Workbook(package).sheets()), Linked(package, file)
        displayed: dict[str, str] = {}
        if any(sheet.has_formats for sheet in sheets) and sum(len(sheet.rows) for sheet in sheets) <= _MOST_ROWS:
            # Tika fails on a strict file, or on a damaged part. The cells are then given as they are stored.
            with suppress(ValueError, BadZipFile, zlib.error):
                displayed = xhtml.cells_by_sheet(library.extract(without_embedded_parts(file.data)).xhtml)
        sections = []
        for page, sheet in enumerate(sheets, 1):
            cells = (sheet.has_formats and displayed.get(sheet.name)) or "\n".join(sheet.rows)
            text = "\n".join([sheet.name, cells, *linked.texts(sheet.part), sheet.margins])
            sections.append(Section(filled_lines(text), page, sheet.name))
        stored = [sheet.numbers if sheet.has_formats else [] for sheet in sheets]
        return with_properties(package, with_stored_values(sections, stored))


class BinaryExcel(Parser):
    """XLSB, and XLS from Excel 2 on."""

    mime_types = (types.XLS, types.XLSB)
    version = 2

    def parse(self, file: RawFile) -> Parsed:
        if file.data.startswith(_BARE_WORKBOOK):
            _check_end(file.data)
        parsed = read_with_tika(file, has_sheets=True)
        sections, names = _by_sheet(parsed.sections)
        if not names:
            return parsed
        stored = _stored_in_xlsb(file.data) if file.mime_type == types.XLSB else _stored_in_xls(file.data)
        for section in sections:
            values = stored.get(names[section.page - 1]) if section.page else None
            if values is not None and "0" not in values and file.mime_type == types.XLS:
                # Tika shows 0 for a formula that gives TRUE or no text
                section.text = _ZERO_CELL.sub("", section.text)
        parsed.text = with_stored_values(sections, [stored.get(name, []) for name in names])
        return parsed


def _check_end(records: bytes) -> None:
    """Tika reads a cut-off file without complaint. A workbook's sheets and a sheet's charts have ends of their own."""
    at = depth = 0
    while at + 4 <= len(records):
        kind, size = struct.unpack_from("<HH", records, at)
        at += 4 + size
        if kind in _BEGIN_RECORDS:
            depth += 1
        elif kind == _END_RECORD:
            depth -= 1
            if not depth:
                return
    raise ValueError("it is cut off or damaged: its last record is missing")


def _by_sheet(sections: Sequence[Section]) -> tuple[list[Section], list[str]]:
    """With the sheets' names. Tika makes a page of each chart too, under its sheet's name or under none."""
    result: list[Section] = []
    names: list[str] = []
    for section in sections:
        if section.page is None:
            result.append(section)
        elif section.heading and section.heading not in names[-1:]:
            names.append(section.heading)
            result.append(Section(section.text, len(names), section.heading))
        else:
            result.append(Section(section.text.removeprefix(section.heading or ""), len(names) or None))
    return [section for section in result if section.text.strip()], names


def _stored_in_xls(data: bytes) -> dict[str, list[str]]:
    """The numbers, dates and truth values, by the sheet's name. calamine would take memory for every empty cell."""
    import xlrd

    stored: dict[str, list[str]] = {}
    with suppress(Exception):  # Tika has read the text, and these only add to it
        book = xlrd.open_workbook(file_contents=data, ragged_rows=True, on_demand=True, logfile=StringIO())
        for name in book.sheet_names():
            values = []
            for cell in chain.from_iterable(book.sheet_by_name(name).get_rows()):
                if cell.ctype == xlrd.XL_CELL_BOOLEAN:
                    values.append("TRUE" if cell.value else "FALSE")
                elif cell.ctype == xlrd.XL_CELL_DATE and 1 <= cell.value < _LAST_DAY:
                    values.append(stored_form(xlrd.xldate_as_datetime(cell.value, book.datemode)))
                elif cell.ctype == xlrd.XL_CELL_NUMBER:
                    values.append(stored_form(cell.value))
                elif cell.value == "0":
                    values.append("0")
            stored[name] = values
            book.unload_sheet(name)
    return stored


def _stored_in_xlsb(data: bytes) -> dict[str, list[str]]:
    from python_calamine import CalamineError, CalamineWorkbook

    stored = {}
    with suppress(CalamineError), CalamineWorkbook.from_filelike(BytesIO(data)) as book:
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name)
            cells = chain.from_iterable(sheet.iter_rows() if sheet.start else ())
            stored[name] = [stored_form(cell) for cell in cells if isinstance(cell, float | date)]
    return stored
