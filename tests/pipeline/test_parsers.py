import re
import struct
import subprocess
import sys
import zipfile
from datetime import UTC, datetime
from email.message import EmailMessage
from io import BytesIO

import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from indexfeed.model.content import media_types as types
from indexfeed.model.content.media_types import is_media, type_by_name
from indexfeed.model.content.standard_fields import STANDARD_FIELDS
from indexfeed.pipeline.archives.compound_file import compound_file
from tests.office import AUTHOR, EXTENSIONS, TITLE, save_all, save_ornate, save_revised
from tests.pipeline.parsing import members as attachments
from tests.pipeline.parsing import parse
from tests.pipeline.test_archives import zipped

NOON = datetime(2021, 3, 4, 12, tzinfo=UTC)
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
GERMAN = "Die Größe der Gebäude wird für jede Straße geprüft. Änderungen müssen schriftlich bestätigt werden – danke."
FRENCH = "Le comité a décidé de reporter la réunion à la rentrée. Les élèves français étaient déjà très fatigués."
SPANISH = "El señor Muñoz pidió más información sobre la reunión de mañana, según el artículo número tres."
POLISH = "Zarząd spółki przyjął sprawozdanie za ubiegły rok. Proszę o przesłanie uwag do końca miesiąca, dziękuję."
RUSSIAN = "Совет директоров утвердил отчёт за прошлый год. Просим направить замечания до конца этого месяца."
JAPANESE = "取締役会は昨年度の報告書を承認しました。ご意見は今月末までにお送りください。よろしくお願いします。"
CHINESE = "董事会已经批准了去年的工作报告。请各个部门在本月底之前提出意见，我们会认真研究大家的建议。"
KOREAN = "이사회는 지난해 보고서를 승인했습니다. 의견이 있으시면 이달 말까지 보내 주시기 바랍니다."


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return {path.suffix[1:]: path.read_bytes() for path in save_all(tmp_path_factory.mktemp("saved"), "zebra")}


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_saved_document_gives_text_and_metadata_without_a_name(saved, extension):
    parsed = parse(saved[extension], "")

    assert parsed.mime_type == type_by_name(f"a.{extension}")
    assert "Größe first zebra last" in " ".join(parsed.text.split())
    assert "&" not in parsed.text  # the codes in a sheet's footer
    assert (parsed.title, parsed.fields["author"], parsed.note, parsed.container) == (TITLE, AUTHOR, None, False)
    assert extension == "pdf" or parsed.fields["created"] == NOON
    assert extension == "rtf" or parsed.fields["keywords"] == ["budget"]
    assert {name: STANDARD_FIELDS[name](value) for name, value in parsed.fields.items()} == parsed.fields


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_cut_off_document_fails(saved, extension):
    with pytest.raises(ValueError, match=r"cut.off|cannot be read"):
        parse(saved[extension][: len(saved[extension]) // 2].rstrip(b"}\r\n"), f"a.{extension}")


@pytest.fixture(scope="module")
def ornate(tmp_path_factory):
    return {path.suffix[1:]: path.read_bytes() for path in save_ornate(tmp_path_factory.mktemp("ornate"))}


@pytest.mark.parametrize("extension", ["odt", "docx", "doc", "rtf"])
def test_text_document_gives_every_word_that_it_shows_once_and_no_other(ornate, extension):
    words = re.findall(r"\w+", parse(ornate[extension], "").text)

    expected = "Name Schmidt hyphen anchor foot Fußnote said remark e mail before boxed after left отчёт"
    assert sorted(words) == sorted(expected.split())


def test_tracked_deletion_is_left_out_and_an_insertion_is_read(tmp_path):
    words = {path.suffix: parse(path.read_bytes(), "").text.split() for path in save_revised(tmp_path)}

    assert words == {suffix: ["kept", "added", "Größe"] for suffix in (".odt", ".docx", ".doc", ".rtf")}


@pytest.mark.parametrize(
    "body",
    [
        rb"one {\deleted gone {\b bold\'e9 \{} \u1086? too}two",
        rb"one \deleted gone\deleted0 two",
        rb"one \deleted1 gone\plain two",
        rb"one {\deleted{\*\bkmkstart gone}gone}two",
    ],
)
def test_deletion_in_rtf_lasts_until_its_group_ends_or_it_is_reset(body):
    assert parse(rb"{\rtf1\ansi " + body + b"}", "").text.split() == ["one", "two"]


@pytest.mark.parametrize("extension", ["ods", "xlsx"])
def test_comment_on_a_cell_is_read(ornate, extension):
    assert {"cell", "remark"} <= set(parse(ornate[extension], "").text.split())


@pytest.mark.parametrize("part", ["word/document.xml", "word/document2.xml"])
def test_docx_leaves_out_deleted_text_and_field_instructions(part):
    body = (
        '<w:document xmlns:w="w"><w:p><w:r><w:t>ke</w:t></w:r><w:del><w:r><w:delText>gone</w:delText></w:r></w:del>\n'
        "<w:r><w:t>pt</w:t><w:instrText>PAGE</w:instrText></w:r><w:moveFrom><w:t>moved</w:t></w:moveFrom></w:p></w:document>"
    )

    assert parse(zipped({"[Content_Types].xml": b"", part: body.encode()}), "a.docx").text == "kept"


def workbook(rows, settings=""):
    links = {"sheet": "/xl/s.xml", "sharedStrings": "strings.xml", "styles": "styles.xml"}
    parts = {
        "workbook.xml": f'{settings}<sheets><sheet name="Plan" r:id="sheet"/></sheets>',
        "_rels/workbook.xml.rels": "".join(
            f'<Relationship Id="{k}" Type="x/{k}" Target="{v}"/>' for k, v in links.items()
        ),
        "strings.xml": "<si><r><t>wal</t></r><r><t>nut</t></r><rPh><t>no</t></rPh></si><si><t>a_x000D_b</t></si>",
        "styles.xml": '<numFmts><numFmt numFmtId="164" formatCode="dd.mm.yy"/>'
        '<numFmt numFmtId="165" formatCode="[Red]0 &quot;days&quot;"/></numFmts><cellStyleXfs><xf/></cellStyleXfs>'
        '<cellXfs><xf/><xf numFmtId="164"/><xf numFmtId="165"/><xf numFmtId="20"/></cellXfs>',
        "s.xml": rows,
    }
    return zipped(
        {"[Content_Types].xml": b""} | {f"xl/{name}": f"<a>{xml}</a>".encode() for name, xml in parts.items()}
    )


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        ('<c t="s"><v>0</v></c>', "walnut"),
        ('<c t="s"><v>1</v></c>', "a\nb"),
        ('<c t="inlineStr"><is><t>007</t></is></c>', "007"),
        ("<c><f>A1/10</f><v>0.10000000000000001</v></c>", "0.1"),
        ('<c t="n"><v> 41</v></c>', "41"),
        ('<c t="b"><v>1</v></c>', "TRUE"),
        ('<c s="1"><v>44259</v></c>', "2021-03-04"),
        ('<c s="1"><v>44259.5</v></c>', "2021-03-04 12:00:00"),
        ('<c s="1"><v>1e99</v></c>', "1e99"),
        ('<c s="2"><v>30</v></c>', "30"),
        ('<c s="3"><v>0.75</v></c>', "18:00:00"),
    ],
)
def test_xlsx_cell_gives_its_value_however_far_it_is_from_the_others(cell, shown):
    rows = f'<row>{cell}<c/><c><v>1</v></c></row><row/><row r="1048576"><c r="XFD1048576"><v>2</v></c></row>'

    assert parse(workbook(rows), "").text == f"Plan\n{shown}\t1\n2"


def test_xlsx_may_count_days_from_1904():
    data = workbook('<row><c s="1"><v>42797</v></c></row>', '<workbookPr date1904="1"/>')

    assert parse(data, "").text == "Plan\n2021-03-04"


def test_xlsx_with_a_damaged_sheet_fails_instead_of_losing_it():
    with pytest.raises(ValueError, match="cannot be read"):
        parse(workbook("<row><c>"), "")


def test_excel_4_file_fails_wherever_it_is_cut_off():
    cells = [struct.pack("<6H", 0x204, 13, row, 0, 0, 5) + word for row, word in enumerate([b"first", b"final"])]
    data = struct.pack("<5H", 0x409, 6, 0, 0x10, 0) + b"".join(cells) + struct.pack("<HH", 0x0A, 0)

    assert parse(data, "a.xls").text.split() == parse(data + bytes(50), "a.xls").text.split() == ["first", "final"]
    for length in range(10, len(data)):
        with pytest.raises(ValueError, match="cut off"):
            parse(data[:length], "a.xls")


def test_colours_in_a_log_are_no_part_of_its_words():
    assert parse(b"\x1b[1;31merror\x1b[0m\x1b[K: disk", "a.log").text == "error: disk"


def test_encrypted_documents_get_a_note(tmp_path):
    results = {path.name: parse(path.read_bytes(), path.name) for path in save_all(tmp_path, "zebra", "password")}

    assert {name: (one.text, one.note) for name, one in results.items()} == dict.fromkeys(
        results, (None, "it is encrypted")
    )
    assert len(results) == 10


def test_content_beats_the_stated_type_which_beats_the_extension(saved):
    assert parse(saved["pdf"], "a.txt", "text/html").mime_type == types.PDF
    assert parse(saved["rtf"], "a.doc").mime_type == types.RTF
    assert parse(b"<b>x</b>", "a.txt", "Text/HTML; charset=utf-8").text == "x"
    assert parse(b"<b>x</b>", "a.html", "application/octet-stream").text == "x"


def test_trusted_hint_comes_first(saved):
    assert parse(b"<p>x</p>", "a.txt", "text/html", trust="extension").text == "<p>x</p>"
    assert parse(b"{\\rtf1 x}", "a.rtf", "text/plain", trust="type").text == "{\\rtf1 x}"
    assert parse(b"<p>x</p>", "a.txt", "text/plain", trust="content").text == "x"
    assert parse(b"only words", "a.pdf", trust="content").text == "only words"
    assert "zebra" in parse(saved["docx"], "", trust="extension").text
    with pytest.raises(ValueError, match="but its content is application/pdf"):
        parse(saved["pdf"], "a.docx", trust="extension")


@pytest.mark.parametrize("name", ["a.pdf", ".pdf", "a.docx", "a.odt", "a.ppt", "a.zip", "a.7z", "a.eml"])
def test_mislabelled_file_fails(name):
    with pytest.raises(ValueError, match="it is labelled"):
        parse(b"<html>Please log in</html>", name)


@pytest.mark.parametrize("name", ["a.doc", "a.xls", "a.rtf"])
def test_old_office_extension_may_hold_html_or_text(name):
    assert parse(b"<table><tr><td>a</td><td>b</td></tr></table>", name).text == "a\nb"
    assert parse("<html><p>Größe</p></html>".encode("utf-16"), name).text == "Größe"
    assert parse(b"a\tb\r\n1\t2", name).text == "a\tb\n1\t2"
    with pytest.raises(ValueError, match="it is labelled"):
        parse(bytes(range(256)), name)


@pytest.mark.parametrize(
    ("data", "name", "stated", "note"),
    [
        (b"", "a.pdf", None, "it is empty"),
        (b" \r\n", "a.txt", None, "it has no text"),
        (b"\0\0\0\x18ftypheic", "", None, "it is an image, a sound or a video"),
        (b"\0\1\2", "a.MP3", None, "it is an image, a sound or a video"),
        (bytes(range(256)), "a.foo", "application/x-foo", "no parser reads application/x-foo"),
        (bytes(4096), "a.bin", None, "no parser reads application/octet-stream"),
        (b"\x03Ann" + bytes(158), "~$port.docx", None, "it is the lock file of an open Office document"),
    ],
    ids=range(7),
)
def test_file_without_text_gets_a_note(data, name, stated, note):
    parsed = parse(data, name, stated)

    assert (parsed.text, parsed.note, parsed.container) == (None, note, False)


def test_blank_pdf_is_no_scan():
    document, file = pypdfium2.PdfDocument.new(), BytesIO()
    document.new_page(100, 100)
    document.save(file)

    parsed = parse(file.getvalue(), "a.pdf")

    assert (parsed.note, parsed.scanned_pages) == ("it has no text", [])


def test_long_text_is_cut_between_characters():
    parsed = parse("€".encode() * 11_000_000, "a.txt")

    assert (len(parsed.text), set(parsed.text)) == (32_000_000 // 3, {"€"})
    assert "cut at the limit of 32,000,000 bytes" in parsed.note


def test_document_that_is_a_bomb_is_refused():
    file = BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr("mimetype", types.ODT)
        package.writestr("content.xml", bytes(101 * 10**6))

    with pytest.raises(ValueError, match=r"^it expands to more than the limit of 500 times"):
        parse(file.getvalue(), "a.odt")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *[(GERMAN, one) for one in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")],
        (FRENCH, "cp1252"),
        (SPANISH, "latin-1"),
        (POLISH, "cp1250"),
        (RUSSIAN, "cp1251"),
        (RUSSIAN, "koi8-r"),
        (JAPANESE, "shift_jis"),
        (JAPANESE + "新しいシステムの利用については、担当者から後日あらためて連絡があります。" * 3, "euc_jp"),
        (CHINESE, "gbk"),
        (KOREAN, "euc_kr"),
    ],
    ids=lambda value: ascii(value[:9]),
)
def test_common_encodings_are_detected(text, encoding):
    assert parse(text.encode(encoding), "a.txt").text == text
    assert parse(text.encode(encoding), "").text == text
    assert parse(f"<p>{text}</p>".encode(encoding), "a.html").text == text


@pytest.mark.parametrize(
    "text",
    [
        "é",
        "``f(*a)`` --> :x:`~y` {}[] " * 9 + "é",
        "┌─┬─┐\n│á│§│\n└─┴─┘",
        "# coding: latin-1\nGröße",
        "\x1b7✗\x1b8 ±×÷ ☃☃",
    ],
)
def test_utf8_is_never_taken_for_something_else(text):
    assert parse(text.encode(), "a.txt").text == text


def test_encoding_setting_beats_a_stated_charset_which_beats_a_guess():
    assert parse("é".encode("cp850"), "a.csv", "text/csv; charset=cp1252", encoding="cp850").text == "é"
    assert parse("é".encode("cp850"), "", 'text/plain; charset="cp850"').text == "é"
    assert parse(GERMAN.encode(), "", "text/plain; charset=us-ascii").text == GERMAN
    for name in ("a.txt", ""):
        with pytest.raises(ValueError, match="it is not utf-8 text"):
            parse(GERMAN.encode("cp1252"), name, encoding="utf-8")


def test_decomposed_accents_are_composed():
    assert parse("Ko\u0308ln".encode(), "a.txt").text == "Köln"


def test_markdown_heading_is_the_title():
    parsed = parse(b"---\r\na: b\r\n---\r\n# Learn C#\r\n\r\nwords", "a.md")

    assert (parsed.title, parsed.text[-5:]) == ("Learn C#", "words")


def test_html_gives_the_words_that_a_reader_sees():
    page = """<html lang=ru><meta charset=koi8-r><title> Мир\n report </title><style>p {}</style>
    <meta name=Author content=Ann><meta name=keywords content="a, b; a"><meta name=created content=0000-01-01>
    <h1>one</h1>two<p>th<b>re</b>e<br>four</p><script>hidden()</script><!-- hidden -->
    <ul><li>five<li>s&shy;ix</ul><table><tr><td>&lt;7&gt;<td>eight</table>"""

    parsed = parse(page.encode("koi8-r"), "")

    assert parsed.text.split() == ["one", "two", "three", "four", "five", "six", "<7>", "eight"]
    assert (parsed.title, parsed.fields) == (
        "Мир report",
        {"author": "Ann", "keywords": ["a", "b"], "languages": ["ru"]},
    )


def test_xml_gives_the_text_of_its_elements():
    data = '<?xml version="1.0" encoding="Shift_JIS"?><a><b>報告</b><c><![CDATA[<x>]]> &amp; caf&eacute;</c></a>'

    assert parse(data.encode("shift_jis"), "").text == "報告\n<x> & café"
    assert parse(b"<svg><text>label</text></svg>", "a.svg").text == "label"
    with pytest.raises(ValueError, match="not well-formed XML"):
        parse(b"<a><b></a>", "a.xml")


def test_xml_entities_are_neither_expanded_nor_fetched(tmp_path):
    (tmp_path / "other").write_text("outside")
    entities = f'<!ENTITY own "inside"><!ENTITY out SYSTEM "{(tmp_path / "other").as_uri()}">'

    assert parse(f"<!DOCTYPE a [{entities}]><a>x &own; &out;</a>".encode(), "a.xml").text == "x &own; &out;"


def test_rtf_is_read_in_its_code_page():
    word = "".join(f"\\'{byte:x}" for byte in "отчёт".encode("cp1251"))

    parsed = parse(f"{{\\rtf1\\ansi\\ansicpg1251{{\\info{{\\title {word}}}}}\\pard {word}\\par}}".encode(), "a.rtf")

    assert (parsed.title, parsed.text) == ("отчёт", "отчёт")


def mail(subject, body):
    message = EmailMessage()
    message["Subject"], message["Date"] = subject, NOON
    message["From"], message["To"] = "Zoë Adler <zoe@example.org>", '"Ng, Bo" <bo@example.org>'
    message["Cc"], message["Bcc"] = "cy@example.org", "blind@example.org"
    message.set_content(body)
    return message


MAIL_FIELDS = {
    "author": "Zoë Adler <zoe@example.org>",
    "contributors": ["Ng, Bo <bo@example.org>", "cy@example.org"],
    "created": NOON,
}


def test_eml_gives_one_body_and_its_headers():
    message = mail("Größe", "plain words")
    message.add_alternative("<p>rich wörds</p>", subtype="html", charset="iso-8859-1")

    parsed = parse(message.as_bytes(), "")

    assert (parsed.title, parsed.text, parsed.fields, parsed.container) == ("Größe", "rich wörds", MAIL_FIELDS, False)


def test_eml_attachments_are_members(tmp_path):
    message = mail("outer", "see these")
    message.add_attachment("notes", filename="Größe.txt")
    message.add_attachment(PNG, "image", "png")
    message.add_attachment(mail("inner", "deep"))

    parsed = parse(message.as_bytes(), "a.eml")
    members = attachments(message.as_bytes(), parsed.mime_type)

    assert (parsed.text, parsed.container) == ("see these", True)
    assert parse(members.pop("inner.eml"), "inner.eml").text == "deep"
    assert members == {"Größe.txt": b"notes\n", "attachment.png": PNG}


def test_attached_mail_may_be_in_base64(tmp_path):
    message = mail("outer", "see this")
    message.add_attachment(mail("inner", "deep").as_bytes(), "application", "x-swap", filename="inner.eml")
    data = message.as_bytes().replace(b"application/x-swap", b"message/rfc822")

    assert parse(attachments(data, types.EML)["inner.eml"], "inner.eml").text == "deep"


def test_malformed_headers_do_not_cost_the_body():
    parsed = parse('From: Zoë <z@example.org>\nTo: "\nDate: never\nSubject: Größe\n\nwörds'.encode(), "a.eml")

    assert (parsed.title, parsed.text, parsed.fields["author"]) == ("Größe", "wörds", "Zoë <z@example.org>")
    assert "created" not in parsed.fields


def test_encrypted_mail_keeps_its_headers():
    parsed = parse(b"Subject: s\nContent-Type: application/pkcs7-mime; smime-type=enveloped-data\n\nAAAA", "a.eml")

    assert (parsed.title, parsed.text, parsed.note, parsed.container) == ("s", None, "it is encrypted", False)


def strings(**values):
    return {f"__substg1.0_{tag[1:]}001F": value.encode("utf-16-le") for tag, value in values.items()}


def outlook(subject, body, header=32):
    """The streams of an MSG file, after [MS-OXMSG]."""
    ticks = (int(NOON.timestamp()) + 11_644_473_600) * 10**7
    streams = strings(x0037=subject, x1000=body, x0C1A="Zoë Adler", x0C1F="zoe@example.org")
    streams["__properties_version1.0"] = bytes(header) + struct.pack("<IIQ", 0x00390040, 6, ticks)
    for at, person in enumerate(
        [{"x3001": "Ng, Bo", "x39FE": "bo@example.org"}, {"x39FE": "cy@example.org"}, {"x39FE": "blind@example.org"}]
    ):
        role = {"__properties_version1.0": bytes(8) + struct.pack("<IIQ", 0x0C150003, 6, at + 1)}
        streams[f"__recip_version1.0_#{at:08X}"] = strings(**person) | role
    return streams


def test_msg_gives_its_body_and_headers():
    parsed = parse(compound_file(outlook("Größe", "To: be kept\r\nwörds")), "")

    assert (parsed.mime_type, parsed.title, parsed.text) == (types.MSG, "Größe", "To: be kept\nwörds")
    assert (parsed.fields, parsed.container) == (MAIL_FIELDS, False)


def test_msg_may_have_only_an_html_body():
    streams = outlook("s", "") | {"__substg1.0_10130102": "<html><style>p {}</style><p>rich wörds</p></html>".encode()}
    del streams["__substg1.0_1000001F"]

    assert parse(compound_file(streams), "a.msg").text == "rich wörds"


def test_msg_attachments_are_members(tmp_path):
    large = b"attached " * 600_000
    file = {"__attach_version1.0_#00000000": strings(x3707="Größe.txt") | {"__substg1.0_37010102": large}}
    inner = strings(x3001="inner") | {"__substg1.0_3701000D": outlook("inner", "deep", header=24) | file}
    data = compound_file(outlook("outer", "see these") | file | {"__attach_version1.0_#00000001": inner})

    parsed, members = parse(data, "a.msg"), attachments(data, types.MSG)
    attached = parse(members["inner.msg"], "inner.msg")

    assert (parsed.text, parsed.container, list(members)) == ("see these", True, ["Größe.txt", "inner.msg"])
    assert (attached.title, attached.text, attached.fields) == ("inner", "deep", MAIL_FIELDS)
    assert attachments(members["inner.msg"], types.MSG) == {"Größe.txt": large}


@given(
    st.sampled_from(
        [b"", b"PK\3\4", b"%PDF-1.4", b"{\\rtf1", b"<?xml", b"From: ", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"]
    ),
    st.binary(max_size=600),
    st.sampled_from(["", "a.txt", "a.html", "a.xml", "a.eml", "a.doc", "a.tar"]),
)
def test_any_bytes_give_text_a_note_or_a_value_error(start, rest, name):
    try:
        parsed = parse(start + rest, name)
    except ValueError as error:
        assert str(error).startswith("it ")
    else:
        assert parsed.note or parsed.container or b"\0" not in parsed.text.encode()


def test_names_and_media_types():
    assert [type_by_name(name) for name in ("A.PDF", ".pdf", "pdf", "a.pdf/b", "")] == [types.PDF] * 2 + [None] * 3
    assert [is_media(kind) for kind in ("image/png", "video/mp4", types.SVG, None)] == [True, True, False, False]


def test_libraries_are_imported_only_when_needed():
    code = "import sys; from indexfeed.pipeline.extract.parse import parse; parse(b'x', 'a.txt'); print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert {
        "iscc_tika",
        "PIL",
        "pypff",
        "python_calamine",
        "pypdfium2",
        "selectolax",
        "libarchive",
        "olefile",
    }.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("name", "encoding"), [("Übersicht März.txt", "cp850"), ("Договор.txt", "cp866"), ("見積書/表示.txt", "cp932")]
)
def test_zip_member_may_be_named_in_a_code_page(name, encoding):
    stand_in = "x" * len(name.encode(encoding))
    data = zipped({stand_in: b"."}).replace(stand_in.encode(), name.encode(encoding))

    assert list(attachments(data, types.ZIP)) == [name]


def test_doubtful_guess_of_an_encoding_leaves_a_note():
    assert parse(GERMAN.encode("cp1252"), "a.txt").note is None
    assert "which may be wrong" in parse("Größe".encode("cp1252"), "a.txt").note

    declared = parse(GERMAN.encode() + b"\xe9", "", "text/plain; charset=utf-8")
    assert (declared.text, "read as utf-8" in declared.note) == (GERMAN + "\ufffd", True)


def test_byte_order_mark_beats_the_encoding_setting_and_an_unknown_charset_is_ignored():
    assert parse(GERMAN.encode("utf-8-sig"), "a.txt", encoding="cp1252").text == GERMAN
    assert parse(GERMAN.encode(), "", "text/plain; charset=rot13").text == GERMAN


@pytest.mark.parametrize(
    ("text", "language"),
    [
        (GERMAN, "de"),
        (FRENCH, "fr"),
        (RUSSIAN, "ru"),
        (JAPANESE, "ja"),
        (KOREAN, "ko"),
        ("समिति ने पिछले वर्ष की रिपोर्ट को मंजूरी दे दी है। कृपया इस महीने के अंत तक अपनी राय भेजें।", "hi"),
        ("Hi", None),
        ("1,2;" * 99, None),
    ],
    ids=lambda value: ascii(value)[:9],
)
def test_language_is_detected_where_none_is_stated(text, language):
    assert parse(text.encode(), "a.txt").fields.get("languages") == (language and [language])
    assert parse(f"<html lang=nl>{text}".encode(), "a.html").fields["languages"] == ["nl"]
