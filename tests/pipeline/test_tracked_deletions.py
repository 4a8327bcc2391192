"""What an author has deleted stays out of the index, wherever it is."""

import re
import struct
import zipfile
import zlib
from base64 import b64encode
from io import BytesIO
from itertools import accumulate

import pytest

from indexfeed.pipeline.archives.compound_file import compound_file, read_compound_file
from indexfeed.pipeline.extract.parsers.tika import compressed_rtf
from tests import office
from tests.pipeline.parsing import parse
from tests.pipeline.test_archives import zipped
from tests.pipeline.test_parsers import outlook
from tests.pipeline.test_structure import package, paragraph

KEPT = {"body", "foot", "end", "remark", "last"}
RTF = rb"{\rtf1\ansi\pard inner {\deleted gone }text\par}"


def words(data):
    """Those of three letters or more."""
    return set(re.findall(r"[^\W\d]{3,}", parse(data, "").text))


@pytest.fixture(scope="module")
def noted(tmp_path_factory):
    return {path.suffix[1:]: path.read_bytes() for path in office.save_noted(tmp_path_factory.mktemp("noted"))}


@pytest.fixture(scope="module")
def holders(tmp_path_factory, noted):
    saved = office.save_holders(tmp_path_factory.mktemp("holders"), noted["doc"])
    return {path.suffix[1:]: path.read_bytes() for path in saved}


@pytest.mark.parametrize("extension", ["odt", "docx", "doc", "rtf"])
def test_note_or_comment_loses_its_deleted_words_and_goes_with_its_reference(noted, extension):
    assert words(noted[extension]) == KEPT


@pytest.mark.parametrize(
    "deleted",
    [
        rb"{\deleted\chftn}{\footnote\pard\plain\chftn gone}",
        rb"{\deleted\chftn{\footnote\pard\plain{\deleted0 gone}}}",
        rb"{\deleted{\shp{\*\shpinst{\shptxt\pard\plain gone\par}}}}",
    ],
)
def test_rtf_note_or_shape_goes_with_its_place(deleted):
    assert words(rb"{\rtf1\pard body " + deleted + rb"\chftn{\footnote\pard\plain foot}}") == {"body", "foot"}


def test_docx_keeps_a_note_that_has_moved_and_loses_a_deleted_object():
    reference = '<footnoteReference id="1"/>'
    body = f'<moveFrom>{reference}</moveFrom><moveTo>{reference}</moveTo><del><OLEObject r:id="a"/></del>'
    parts = {
        "word/document.xml": body + '<OLEObject r:id="b"/>',
        "word/footnotes.xml": f'<footnote id="1">{paragraph("foot")}</footnote>',
        "word/a.txt": b"gone",
        "word/b.txt": b"object",
    }
    links = [("word/document.xml", id, "oleObject", f"{id}.txt") for id in "ab"]

    assert words(package(parts, links)) == {"foot", "object"}


_WORD_XML = b'<?xml version="1.0"?><?mso-application progid="Word.Document"?>'


def test_docx_in_one_xml_file_is_read_like_any_other(noted):
    parts, docx = [], zipfile.ZipFile(BytesIO(noted["docx"]))
    for name in set(docx.namelist()) - {"[Content_Types].xml"}:
        content = b"<pkg:xmlData>%s</pkg:xmlData>" % docx.read(name).partition(b"?>")[2]
        if "footnotes" in name:
            content = b"<pkg:binaryData>%s</pkg:binaryData>" % b64encode(docx.read(name))
        parts.append(b'<pkg:part pkg:name="/%s">%s</pkg:part>' % (name.encode(), content))
    opening = b'<pkg:package xmlns:pkg="http://schemas.microsoft.com/office/2006/xmlPackage">'

    assert words(_WORD_XML + opening + b"".join(parts) + b"</pkg:package>") == KEPT


def test_deletion_in_word_2003_xml_may_hold_other_changes():
    data = _WORD_XML + (
        b'<w:wordDocument xmlns:aml="a" xmlns:w="http://schemas.microsoft.com/office/word/2003/wordml"><w:body><w:p>'
        b'<aml:annotation w:type="Word.Deletion"><w:footnote><aml:annotation w:type="Word.Insertion"></aml:annotation>'
        b"<w:r><w:t>gone</w:t></w:r></w:footnote></aml:annotation><w:r><w:t>body</w:t></w:r></w:p></w:body>"
    )

    assert words(data + b"</w:wordDocument>") == {"body"}


def word_6(runs, note, is_fast_saved=False, drawings=()):
    """Each run is a text with its properties. The one footnote belongs to the character 2.

    Each drawing is the texts of its boxes, and belongs to a character 8.
    """
    body = b"".join(text for text, _ in runs)
    boxes = [text + b"\r" for drawing in drawings for text in drawing]
    runs = [*runs, (note + b"\r\r" + b"".join(boxes) + b"\r", b"")]
    start, main = 0x300, bytearray(0xC00)
    edges = [start]
    for text, _ in runs:
        main[edges[-1] : edges[-1] + len(text)] = text
        edges.append(edges[-1] + len(text))
    struct.pack_into("<HHHHHH12xIII", main, 0, 0xA5DC, 0x65, 0, 0x409, 0, 4 * is_fast_saved, start, edges[-1], 0xC00)
    struct.pack_into("<II", main, 0x34, len(body), len(note) + 2)
    # Page 2 has the properties of characters, and page 3 those of paragraphs.
    struct.pack_into(f"<{len(edges)}I", main, 0x400, *edges)
    for number, (_, properties) in enumerate(runs):
        if properties and not is_fast_saved:
            main[0x400 + 4 * len(edges) + number] = place = 128 + 16 * number
            main[0x400 + 2 * place : 0x401 + 2 * place + len(properties)] = bytes([len(properties)]) + properties
    struct.pack_into("<IIB", main, 0x600, start, edges[-1], 128)
    main[0x5FF], main[0x700], main[0x7FF] = len(runs), 1, 1
    tables = {
        0x68: struct.pack("<IIH", body.index(2), len(body), 1),
        0x70: struct.pack("<III", 0, len(note) + 1, len(note) + 2),
        0x88: struct.pack("<IIHiHI", 0, edges[-1] - start, 0, -1, 0, 0),
        0xB8: struct.pack("<IIH", start, edges[-1], 2),
        0xC0: struct.pack("<IIH", start, edges[-1], 3),
        0xD0: struct.pack("<HB5x6s", 14, 11, b"Arial"),
    }
    if drawings:
        struct.pack_into("<I", main, 0x4C, sum(map(len, boxes)))
        anchors = [at for at, code in enumerate(body) if code == 8]
        tables[0x192] = struct.pack(f"<{len(anchors) + 1}I", *anchors, len(body))
        tables[0x192] += b"".join(struct.pack("<IH", 0, len(drawing)) for drawing in drawings)
        tables[0x222] = struct.pack(f"<{len(boxes) + 1}I", 0, *accumulate(map(len, boxes)))
    if is_fast_saved:
        shared = b"".join(struct.pack("<BH", 1, len(properties)) + properties for _, properties in runs)
        pieces = struct.pack(f"<{len(edges)}I", *(edge - start for edge in edges))
        pieces += b"".join(struct.pack("<HIH", 0, edge, 2 * number + 1) for number, edge in enumerate(edges[:-1]))
        tables[0x160] = shared + struct.pack("<BI", 2, len(pieces)) + pieces
    at = 0x800
    for place, table in tables.items():
        struct.pack_into("<II", main, place, at, len(table))
        main[at : at + len(table)] = table
        at += len(table)
    return compound_file({"WordDocument": bytes(main)})


@pytest.mark.parametrize("is_fast_saved", [False, True])
@pytest.mark.parametrize(("reference", "kept"), [(b"", {"body", "last", "foot"}), (b"\x41\1", {"body", "last"})])
def test_word_6_loses_its_deletions(is_fast_saved, reference, kept):
    font_like_a_deletion, bold_and_deleted = b"\x5d\x41\1", b"\x55\1\x41\1"
    runs = [(b"body ", font_like_a_deletion), (b"gone ", bold_and_deleted), (b"\2", reference), (b" last\r", b"")]

    assert words(word_6(runs, b"foot", is_fast_saved)) == kept


def test_text_boxes_of_word_6_go_with_their_anchor():
    runs = [(b"body \2\x08\x08", b""), (b"\x08", b"\x41\1"), (b"\x08\r", b"")]
    drawings = [[b"first"], [], [b"gone", b"lost"], [b"last"]]

    assert words(word_6(runs, b"foot", drawings=drawings)) == {"body", "foot", "first", "last"}


def packaged(data):
    return b"\2\0memo\0C:\\memo\0\0\0\3\0\2\0\0\0x\0" + struct.pack("<I", len(data)) + data


def as_object(data):
    if data.startswith(b"{"):
        return {"\x01Ole10Native": struct.pack("<I", len(packaged(data))) + packaged(data)}
    return read_compound_file(data)


def in_doc(holders, data):
    root = read_compound_file(holders["doc"])
    return compound_file(root | {"ObjectPool": dict.fromkeys(root["ObjectPool"], as_object(data))})


def in_xls(holders, data):
    return compound_file(read_compound_file(holders["xls"]) | {"MBD00000001": as_object(data)})


def in_xlsb(_, data):
    """One empty sheet, after [MS-XLSB]."""
    schemas = "http://schemas.openxmlformats.org"

    def link(role, target):
        one = f'<Relationship Id="a" Type="{schemas}/officeDocument/2006/relationships/{role}" Target="{target}"/>'
        return f'<Relationships xmlns="{schemas}/package/2006/relationships">{one}</Relationships>'.encode()

    kinds = (
        '<Default Extension="bin" ContentType="application/vnd.ms-excel.sheet.binary.macroEnabled.main"/>'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        '<Override PartName="/xl/sheet.bin" ContentType="application/vnd.ms-excel.worksheet"/>'
        '<Override PartName="/xl/styles.bin" ContentType="application/vnd.ms-excel.styles"/>'
        '<Override PartName="/xl/embeddings/a.bin" ContentType="application/octet-stream"/>'
    )
    names = b"".join(struct.pack("<I", len(one)) + one.encode("utf-16-le") for one in ("a", "outer"))
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{schemas}/package/2006/content-types">{kinds}</Types>'.encode(),
        "_rels/.rels": link("officeDocument", "xl/workbook.bin"),
        "xl/workbook.bin": b"\x9c\1" + struct.pack("<BII", 8 + len(names), 0, 1) + names,
        "xl/_rels/workbook.bin.rels": link("worksheet", "sheet.bin"),
        "xl/sheet.bin": b"\x81\1\0",
        "xl/styles.bin": b"\x96\2\0",
        "xl/_rels/sheet.bin.rels": link("oleObject", "embeddings/a.bin"),
        "xl/embeddings/a.bin": compound_file(as_object(data)),
    }
    return zipped(parts)


def in_ppt(holders, data):
    """The new object goes to the end, and the directory of records is pointed to it."""
    root = read_compound_file(holders["ppt"])
    slides, file = root["PowerPoint Document"], compound_file(as_object(data))
    old, directory = slides.rindex(b"\x10\0\x11\x10"), slides.rindex(b"\0\0\x72\x17")
    record = struct.pack("<I", len(file)) + zlib.compress(file)
    pointers = slides[directory:].replace(struct.pack("<I", old), struct.pack("<I", len(slides)))
    slides = slides[:directory] + pointers + struct.pack("<HHI", 0x10, 0x1011, len(record)) + record
    return compound_file(root | {"PowerPoint Document": slides})


def in_rtf(_, data):
    kind, data = (b"Package\0", packaged(data)) if data.startswith(b"{") else (b"Word.Document.8\0", data)
    stored = struct.pack("<III", 0x501, 2, len(kind)) + kind + struct.pack("<III", 0, 0, len(data)) + data
    return rb"{\rtf1\pard outer {\object\objemb{\*\objdata %s}}\par}" % stored.hex("\n", 40).encode()


def tnef(*attributes):
    records = (struct.pack("<BII", *one[:2], len(one[2])) + one[2] + bytes(2) for one in attributes)
    return b"\x78\x9f\x3e\x22\1\0" + b"".join(records)


def in_tnef(_, data):
    return tnef((2, 0x69002, bytes(14)), (2, 0x18010, b"outer\0"), (2, 0x6800F, data))


@pytest.mark.parametrize("holding", [in_doc, in_xls, in_xlsb, in_ppt, in_rtf, in_tnef])
@pytest.mark.parametrize("kind", ["doc", "rtf"])
def test_embedded_document_loses_its_deletions(noted, holders, holding, kind):
    found = words(holding(holders, noted[kind]))

    assert (found >= KEPT | {"outer"}, "gone" in found) == (True, False)


def with_last_deleted(root, character):
    """As a fast save would have it: the character becomes a piece that is marked. LibreOffice marks no anchors."""
    main, table = bytearray(root["WordDocument"]), root["1Table"]
    [at] = struct.unpack_from("<I", main, 0x1A2)
    length, start = struct.unpack_from("<I2xI", table, at + 9)
    place = main[start : start + 2 * length].decode("utf-16-le").rindex(character)
    pieces = struct.pack("<BI4I", 2, 40, 0, place, place + 1, length)
    for first, modifier in ((0, 0), (place, 0x182), (place + 1, 0)):
        pieces += struct.pack("<HIH", 0, start + 2 * first, modifier)
    struct.pack_into("<II", main, 0x1A2, len(table), len(pieces))
    return compound_file(root | {"WordDocument": bytes(main), "1Table": table + pieces})


def test_text_box_of_a_doc_goes_with_its_anchor(holders):
    assert {"first", "second"} & words(with_last_deleted(read_compound_file(holders["doc"]), "\x08")) == {"first"}


def test_grouped_text_boxes_of_a_doc_go_with_the_anchor_of_their_group(tmp_path):
    data = office.save_groups(tmp_path).read_bytes()

    assert words(data) == {"outer", "first", "second", "third", "fourth", "fifth"}
    assert words(with_last_deleted(read_compound_file(data), "\x08")) == {"outer", "first", "second"}


def test_object_of_a_doc_goes_with_its_field(holders):
    root = read_compound_file(holders["doc"])
    root["ObjectPool"] = dict.fromkeys(root["ObjectPool"], as_object(RTF))

    texts = [parse(data, "").text for data in (compound_file(root), with_last_deleted(root, "\x14"))]

    assert ["inner" in text for text in texts] == [True, False]


def compressed(rtf):
    """Its opening refers to the window, the rest is spelt out, and a reference to the place of writing ends it."""
    items = [struct.pack(">H", 11 - 2), *(bytes([byte]) for byte in rtf[11:])]
    items.append(struct.pack(">H", (207 + len(rtf)) << 4))
    groups = [items[at : at + 8] for at in range(0, len(items), 8)]
    data = b"".join(bytes([sum(len(one) // 2 << bit for bit, one in enumerate(g))]) + b"".join(g) for g in groups)
    return struct.pack("<II4sI", len(data) + 12, len(rtf), b"LZFu", 0) + data


def test_rtf_body_of_a_mail_loses_its_deletions():
    body = compressed(RTF)
    streams = outlook("s", "") | {"__substg1.0_10090102": body}
    del streams["__substg1.0_1000001F"]
    properties = struct.pack("<IHHII", 1, 0x102, 0x1009, 1, len(body)) + body + bytes(-len(body) % 4)

    assert words(compound_file(streams)) == {"inner", "text"}
    assert words(tnef((1, 0x69003, properties))) == {"message", "rtf", "inner", "text"}


def test_compressed_rtf_may_repeat_what_it_has_just_written():
    data = bytes(8) + b"LZFu" + bytes(4) + b"\x0cab" + struct.pack(">HH", 207 << 4 | 3, 214 << 4)

    assert compressed_rtf.unpacked(data) == b"abababa"
