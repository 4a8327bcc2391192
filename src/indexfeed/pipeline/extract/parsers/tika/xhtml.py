"""Reads the XHTML that Tika gives. It may be cut off or unbalanced, so no XML parser is used."""

import html
import re

from indexfeed.model.contracts.parser import Section
from indexfeed.pipeline.extract.parsers.marks import HEADING, HEADING_END, NEXT_PAGE, NO_PAGE, sections_of
from indexfeed.pipeline.extract.parsers.sheets import without_codes

_DIVISION = re.compile(r"(<div(?: [^>]*)?(?<!/)>|</div>)")
_CLASS = re.compile(r'class="([^"]*)"')
_PAGES = ("page", "sheet", "slide")
_EMBEDDED = ("package-entry", "embedded", "attachment-entry")
# Outlook's recipients include the blind copies, which are not for every reader.
_RECIPIENTS = re.compile(r"(?s)<dt>(?:Recipients|Bcc)</dt>\s*<dd>.*?</dd>")
_MADE_UP_NAME = re.compile(
    r"\A<h1>(?:[^<]*\.(?:png|jpe?g|gif|tiff?|bmp|[ew]mf|pict|bin|unknown)|(?:file|UNKNOWN-|MBD)?_?\d+[.\w]*)</h1>"
)
_ALT_TEXT = re.compile(r'<img [^>]*?alt="(?!image\d+\.\w+")([^"]+)"[^>]*>')
_INLINE = re.compile(r"</?(?:a|b|i|u|s|em|strong|span|sub|sup|strike|small|code)(?: [^>]*)?>")
_CELL = re.compile(r"\s{0,3}(?:</td>|<td(?: [^>]*)?>)")
_TABS = re.compile(r"\t{2,}")
_TAG = re.compile(r"<[^>]*>")
_SHEET = re.compile(r'(?s)<div class="sheet"><h1>([^<]*)</h1>\s*<table>(.*?)(?:</table>|\Z)')
_COMMENT_IN_CELL = re.compile(r"(?s)<br />.*?(?=</td>)")
_SHEET_MARGIN = re.compile(r'<div class="outside">(&amp;[A-Z"][^<]*)</div>')
# What Tika writes for Word's marks of notes and of optional hyphens.
_CONTROLS = str.maketrans({"\ufffd": None, "\u200b": None})


def sections(xhtml: str, has_sheets: bool) -> list[Section]:
    """The pages and headings of embedded files are not the document's."""
    body = _RECIPIENTS.sub("", xhtml.partition("<body")[2].partition(">")[2])
    if has_sheets:
        body = _SHEET_MARGIN.sub(lambda one: f"<p>{html.escape(without_codes(html.unescape(one[1])))}</p>", body)
    pieces = []
    classes: list[str] = []
    """Of the divisions that are open."""
    for part in _DIVISION.split(body):
        if part == "</div>":
            pieces.append(NO_PAGE if _is_page(classes, has_sheets) else "\n")
            del classes[-1:]
        elif _DIVISION.fullmatch(part):
            named = _CLASS.search(part)
            classes.append(named[1] if named else "")
            pieces.append(NEXT_PAGE if _is_page(classes, has_sheets) else "\n")
        elif any(name in _EMBEDDED for name in classes):
            pieces.append(_text(_MADE_UP_NAME.sub("", part)))
        else:
            pieces.append(_text(re.sub(r"</h\d>", HEADING_END, re.sub(r"<h\d(?: [^>]*)?(?<!/)>", HEADING, part))))
    return sections_of("".join(pieces))


def title(xhtml: str) -> str:
    found = re.search(r"<title>([^<]*)</title>", xhtml)
    return html.unescape(found[1]) if found else ""


def without_mail_headers(xhtml: str) -> str:
    return re.sub(r"(?s)<body>\s*(?:<h1>[^<]*</h1>|<h1 />)?\s*(?:<dl>.*?</dl>)?", "<body>", xhtml, count=1)


def cells_by_sheet(xhtml: str) -> dict[str, str]:
    """Of an XLSX file. A workbook that is embedded in it comes later, and its sheets may have the same names."""
    sheets = reversed(_SHEET.findall(xhtml))
    return {html.unescape(name): _text(_COMMENT_IN_CELL.sub("", table)) for name, table in sheets}


def _is_page(classes: list[str], has_sheets: bool) -> bool:
    if classes == [""]:
        return has_sheets
    return bool(classes) and classes[-1] in _PAGES and classes[:-1] in ([], ["slideShow"])


def _text(markup: str) -> str:
    markup = _INLINE.sub("", _ALT_TEXT.sub(r"\n\1\n", markup).replace("</a><a ", "</a> <a "))
    text = _TAG.sub("\n", _TABS.sub("\t", _CELL.sub("\t", markup)))
    return html.unescape(text).translate(_CONTROLS)
