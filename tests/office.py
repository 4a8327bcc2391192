"""Has LibreOffice save real documents."""

import fcntl
import shutil
import subprocess
from base64 import b64encode
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.conftest import need

TITLE, AUTHOR = "Café report", "Zoë Adler"
_SPACES = {
    name: f"urn:oasis:names:tc:opendocument:xmlns:{name}:1.0" for name in ("office", "meta", "text", "table")
} | {
    "style": "urn:oasis:names:tc:opendocument:xmlns:style:1.0",
    "number": "urn:oasis:names:tc:opendocument:xmlns:datastyle:1.0",
    "draw": "urn:oasis:names:tc:opendocument:xmlns:drawing:1.0",
    "svg": "urn:oasis:names:tc:opendocument:xmlns:svg-compatible:1.0",
    "xlink": "http://www.w3.org/1999/xlink",
    "dc": "http://purl.org/dc/elements/1.1/",
}
CELL = '<table:table-cell office:value-type="string">{}</table:table-cell>'
PAGE = (
    '<draw:page><draw:frame svg:x="1cm" svg:y="1cm" svg:width="15cm" svg:height="5cm">'
    "<draw:text-box>{}{}</draw:text-box></draw:frame></draw:page>"
)
# A flat OpenDocument file for each application: its type, its body's element, the body, and what to save it as.
_SEEDS = {
    "fodt": ("text", "text", "{}{}", "odt docx doc rtf pdf"),
    "fods": (
        "spreadsheet",
        "spreadsheet",
        f"<table:table><table:table-row>{CELL}{CELL}</table:table-row></table:table>",
        "ods xlsx xls",
    ),
    "fodp": ("presentation", "presentation", PAGE, "odp pptx ppt"),
    "fodg": ("graphics", "drawing", PAGE, "odg"),
}
EXTENSIONS = [extension for *_, extensions in _SEEDS.values() for extension in extensions.split()]
_REMARK = "<office:annotation><text:p>remark</text:p></office:annotation>"
_ORNATE = {
    "fodt": (
        "text",
        "text",
        '<text:p>Name<text:tab/>Schmidt<text:line-break/>hy&#173;phen <text:a xlink:href="https://example.org/x">anchor'
        '</text:a> foot<text:note text:note-class="footnote"><text:note-citation>1</text:note-citation><text:note-body>'
        f"<text:p>Fußnote</text:p></text:note-body></text:note> said{_REMARK} e&#8209;mail</text:p>"
        '<text:p>before <draw:frame text:anchor-type="paragraph" svg:width="5cm" svg:height="2cm"><draw:text-box>'
        "<text:p>boxed</text:p></draw:text-box></draw:frame>after</text:p>"
        '<table:table><table:table-column table:number-columns-repeated="2"/><table:table-row>'
        f"{CELL.format('<text:p>left</text:p>')}{CELL.format('<text:p>отчёт</text:p>')}</table:table-row></table:table>",
        "odt docx doc rtf",
    ),
    "fods": (
        "spreadsheet",
        "spreadsheet",
        "<table:table><table:table-row>"
        f"{CELL.format(_REMARK + '<text:p>cell</text:p>')}</table:table-row></table:table>",
        "ods xlsx",
    ),
}
_CHANGE = "<office:change-info><dc:creator>Zoë</dc:creator><dc:date>2021-03-04T12:00:00</dc:date></office:change-info>"
_REVISED = {
    "fodt": (
        "text",
        "text",
        f'<text:tracked-changes><text:changed-region text:id="note"><text:deletion>{_CHANGE}<text:p>aside</text:p>'
        '</text:deletion></text:changed-region><text:changed-region text:id="out">'
        f"<text:deletion>{_CHANGE}<text:p>struck отчёт</text:p><text:p>dropped</text:p></text:deletion>"
        f'</text:changed-region><text:changed-region text:id="in"><text:insertion>{_CHANGE}</text:insertion>'
        '</text:changed-region></text:tracked-changes><text:p>kept <text:change text:change-id="out"/>'
        '<text:change-start text:change-id="in"/>added<text:change-end text:change-id="in"/> Größe'
        '<text:note text:note-class="footnote"><text:note-citation>1</text:note-citation><text:note-body><text:p>'
        '<text:change text:change-id="note"/></text:p></text:note-body></text:note></text:p>',
        "odt docx doc rtf",
    ),
}
_ITEMS = "".join(f"<text:list-item><text:p>{word}</text:p></text:list-item>" for word in ("apples", "pears"))
_TYPED_CELL = '<table:table-cell table:style-name="{}" office:value-type="{}" office:{}="{}"/>'
_RICH = {
    "fodt": (
        "text",
        "text",
        '<text:h text:outline-level="1" text:style-name="Heading_20_1">Scope</text:h>'
        f'<text:list text:style-name="counted">{_ITEMS}</text:list>'
        '<text:h text:outline-level="1" text:style-name="Heading_20_1">Costs</text:h><text:p>none</text:p>',
        "odt docx doc rtf pdf epub",
    ),
    "fods": (
        "spreadsheet",
        "spreadsheet",
        '<table:table table:name="Prices"><table:table-row>'
        + _TYPED_CELL.format("price", "float", "value", "1599.9")
        + _TYPED_CELL.format("day", "date", "date-value", "2021-03-04")
        + '</table:table-row></table:table><table:table table:name="Notes"><table:table-row>'
        + CELL.format("<text:p>none</text:p>")
        + "</table:table-row></table:table>",
        "ods xlsx xls",
    ),
    "fodp": (
        "presentation",
        "presentation",
        "".join(PAGE.format(f"<text:p>{word}</text:p>", "") for word in ("Opening", "Closing")),
        "odp pptx ppt",
    ),
}
STYLES = {
    "text": """<office:styles>
<style:style style:name="Heading_20_1" style:display-name="Heading 1" style:family="paragraph"
 style:default-outline-level="1"/>
<text:list-style style:name="counted">
<text:list-level-style-number text:level="1" style:num-format="1" style:num-suffix="."/></text:list-style>
</office:styles><office:automatic-styles><style:page-layout style:name="layout">
<style:header-style/><style:footer-style/></style:page-layout></office:automatic-styles>
<office:master-styles><style:master-page style:name="Standard" style:page-layout-name="layout">
<style:header><text:p>topmost</text:p></style:header><style:footer><text:p>bottommost</text:p></style:footer>
</style:master-page></office:master-styles>""",
    "spreadsheet": """<office:styles>
<number:number-style style:name="money" number:language="en" number:country="US"><number:number
 number:decimal-places="2" number:min-integer-digits="1" number:grouping="true"/></number:number-style>
<number:date-style style:name="dotted"><number:day number:style="long"/><number:text>.</number:text><number:month
 number:style="long"/><number:text>.</number:text><number:year number:style="long"/></number:date-style>
<style:style style:name="price" style:family="table-cell" style:data-style-name="money"/>
<style:style style:name="day" style:family="table-cell" style:data-style-name="dotted"/></office:styles>""",
}
# `--convert-to` takes one format at a time, so a macro does the saving: two starts instead of twelve.
_MACRO = """<script:module xmlns:script="http://openoffice.org/2000/script" script:name="Module1"
script:language="StarBasic">
Sub Save(seed, target, filter, password)
  Dim hidden(0) As New com.sun.star.beans.PropertyValue
  hidden(0).Name = "Hidden" : hidden(0).Value = True
  Dim how(1) As New com.sun.star.beans.PropertyValue
  how(0).Name = "FilterName" : how(0).Value = filter
  Dim pdf(1) As New com.sun.star.beans.PropertyValue
  pdf(0).Name = "EncryptFile" : pdf(0).Value = True
  pdf(1).Name = "DocumentOpenPassword" : pdf(1).Value = password
  If Len(password) Then how(1).Name = "Password" : how(1).Value = password
  If Len(password) And Right(target, 3) = "pdf" Then how(1).Name = "FilterData" : how(1).Value = pdf()
  Dim key(1) As New com.sun.star.beans.NamedValue
  key(0).Name = "OOXPassword" : key(0).Value = password
  key(1).Name = "CryptoType" : key(1).Value = "Standard"
  If Len(password) And Right(target, 1) = "x" Then how(1).Name = "EncryptionData" : how(1).Value = key()
  document = StarDesktop.loadComponentFromURL(seed, "_blank", 0, hidden())
  document.storeToURL(target, how())
  document.close(True)
End Sub
Sub Main
  On Error Resume Next
{}
  StarDesktop.terminate()
End Sub
</script:module>"""
_FILTERS = {
    "odt": "writer8",
    "docx": "MS Word 2007 XML",
    "doc": "MS Word 97",
    "rtf": "Rich Text Format",
    "pdf": "writer_pdf_Export",
    "ods": "calc8",
    "xlsx": "Calc MS Excel 2007 XML",
    "xls": "MS Excel 97",
    "odp": "impress8",
    "pptx": "Impress MS PowerPoint 2007 XML",
    "ppt": "MS PowerPoint 97",
    "odg": "draw8",
    "epub": "EPUB",
}


def _seed(kind, element, body, word, styles=""):
    spaces = " ".join(f'xmlns:{name}="{uri}"' for name, uri in _SPACES.items())
    content = body.format("<text:p>Größe first</text:p>", f"<text:p>{escape(word)} last</text:p>")
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<office:document {spaces} office:version="1.2" office:mimetype="application/vnd.oasis.opendocument.{kind}">
<office:meta><dc:title>{TITLE}</dc:title><meta:initial-creator>{AUTHOR}</meta:initial-creator>
<meta:keyword>budget</meta:keyword><meta:creation-date>2021-03-04T12:00:00</meta:creation-date></office:meta>
{styles}<office:body><office:{element}>{content}</office:{element}></office:body></office:document>"""


def save_ornate(folder):
    """Documents with a tab, a link, a footnote, a comment, a text box and a table."""
    return save_all(folder, "", seeds=_ORNATE)


def save_rich(folder):
    """Documents with headings, a numbered list, margins, formatted cells on two sheets, and two slides."""
    return save_all(folder, "", seeds=_RICH, styles=STYLES)


def save_revised(folder):
    """Documents with a tracked deletion and a tracked insertion."""
    return save_all(folder, "", seeds=_REVISED)


def _note(kind, text):
    body = f"<text:note-body><text:p>{text}</text:p></text:note-body>"
    return f'<text:note text:note-class="{kind}"><text:note-citation>1</text:note-citation>{body}</text:note>'


def _with_deletions(body):
    """What stands between [ and ] is a tracked deletion."""
    regions = ""
    for id in range(body.count("[")):
        regions += (
            f'<text:changed-region text:id="d{id}"><text:deletion>{_CHANGE}</text:deletion></text:changed-region>'
        )
        body = body.replace("[", f'<text:change-start text:change-id="d{id}"/>', 1)
        body = body.replace("]", f'<text:change-end text:change-id="d{id}"/>', 1)
    return f"<text:tracked-changes>{regions}</text:tracked-changes><text:p>{body}</text:p>"


def save_noted(folder):
    """Documents with deletions in their notes, and with notes and a comment whose references alone are deleted."""
    body = (
        f"body [gone] a{_note('footnote', 'foot [gone]')} b[{_note('footnote', 'gone')}]"
        f" c{_note('endnote', 'end [gone]')} d[{_note('endnote', 'gone')}]"
        f" e{_REMARK} f[x{_REMARK.replace('remark', 'gone')}y] g{_note('footnote', 'last')}"
    )
    return save_all(folder, "", seeds={"fodt": ("text", "text", _with_deletions(body), "odt docx doc rtf")})


def save_groups(folder):
    """A DOC with two groups of shapes that have text. The second has a group inside it."""
    shape = '<draw:rect svg:width="3cm" svg:height="1cm"><text:p>{}</text:p></draw:rect>'.format
    group = '<draw:g text:anchor-type="char">{}{}</draw:g>'.format
    inner = f"<draw:g>{shape('fourth')}{shape('fifth')}</draw:g>"
    body = f"<text:p>outer {group(shape('first'), shape('second'))} {group(shape('third'), inner)}</text:p>"
    [path] = save_all(folder, "", seeds={"fodt": ("text", "text", body, "doc")})
    return path


def save_holders(folder, compound_file):
    """A DOC with two text boxes and a PPT, which both embed the file, and an XLS. Each says "outer"."""
    data = f"<office:binary-data>{b64encode(compound_file).decode()}</office:binary-data>"
    frame = '<draw:frame text:anchor-type="as-char" svg:x="1cm" svg:y="8cm" svg:width="5cm" svg:height="2cm">'
    embedded, outer = f"{frame}<draw:object-ole>{data}</draw:object-ole></draw:frame>", "<text:p>outer</text:p>"
    box = "<draw:text-box><text:p>{}</text:p></draw:text-box></draw:frame>"
    boxes = frame + box.format("first") + frame + box.format("second")
    slide = PAGE.format(outer, "").replace("</draw:page>", f"{embedded}</draw:page>")
    sheet = f"<table:table><table:table-row>{CELL.format(outer)}</table:table-row></table:table>"
    seeds = {
        "fodt": ("text", "text", f"<text:p>outer {boxes} {embedded}</text:p>", "doc"),
        "fodp": ("presentation", "presentation", slide, "ppt"),
        "fods": ("spreadsheet", "spreadsheet", sheet, "xls"),
    }
    return save_all(folder, "", seeds=seeds)


def save_all(folder, word, password="", seeds=_SEEDS, styles=None):
    """Write `sample.EXT` into the folder for each of EXTENSIONS, with the word inside. RTF and PPT take no password."""
    need(shutil.which("soffice"), "LibreOffice")
    folder = Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch, Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two first starts of a fresh installation can fail each other
        calls, saved = [], []
        for suffix, (kind, element, body, extensions) in seeds.items():
            seed = Path(scratch, f"seed.{suffix}")
            seed.write_text(_seed(kind, element, body, word, (styles or {}).get(kind, "")), encoding="utf-8")
            for extension in extensions.split():
                if not (password and extension in ("rtf", "ppt")):
                    saved.append(folder / f"sample.{extension}")
                    calls.append(
                        f'Save("{seed.as_uri()}", "{saved[-1].as_uri()}", "{_FILTERS[extension]}", "{password}")'
                    )
        profile = Path(scratch, "profile")
        soffice = ["soffice", f"-env:UserInstallation={profile.as_uri()}", "--headless"]
        subprocess.run([*soffice, "--terminate_after_init"], check=True, capture_output=True, timeout=120)
        macro = _MACRO.format(escape("\n".join(calls)))
        (profile / "user/basic/Standard/Module1.xba").write_text(macro, encoding="utf-8")
        subprocess.run([*soffice, "macro:///Standard.Module1.Main"], check=True, capture_output=True, timeout=120)
    assert [path.name for path in saved if not path.exists()] == []
    return saved
