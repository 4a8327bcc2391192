"""The parsers that leave the work to Tika."""

import re
from itertools import zip_longest

from msgspec.structs import replace

from indexfeed.model.content import media_types as types
from indexfeed.model.content.no_text import ENCRYPTED, NO_PARSER
from indexfeed.model.contracts.parser import Parsed, Parser, RawFile
from indexfeed.pipeline.archives.attachments import Msg, without_attachments
from indexfeed.pipeline.extract.parsers.ooxml.word import Word
from indexfeed.pipeline.extract.parsers.package import Package
from indexfeed.pipeline.extract.parsers.tika import doc, library, rtf, word_xml, xhtml
from indexfeed.pipeline.extract.parsers.tika.embedded import EmbeddedFiles

_LINK_INSTRUCTION = re.compile(r'HYPERLINK (?:\\l )?"[^"\n]*" ?')
"""Tika leaves it in a note's text, even if the link was deleted."""


def read_with_tika(file: RawFile, has_sheets: bool = False) -> Parsed:
    if file.data.startswith(b"PK"):
        Package(file.data)  # which refuses a bomb
    page, metadata = _extract(file)
    sections = xhtml.sections(page, has_sheets)
    if not any(section.text for section in sections):
        if "EncryptedDocumentException" in str(metadata.get("X-TIKA:warning")):
            return Parsed(note=ENCRYPTED)
        if "EmptyParser" in str(metadata.get("X-TIKA:Parsed-By")):
            return Parsed(note=f"{NO_PARSER} this kind of file")
    first = {name: values[0] for name, values in metadata.items() if values}
    fields = {
        "author": first.get("dc:creator"),
        "keywords": ",".join(metadata.get("meta:keyword", ())),
        "languages": metadata.get("dc:language"),
        "created": first.get("dcterms:created"),
        "modified": first.get("dcterms:modified"),
    }
    return Parsed(sections, xhtml.title(page) or first.get("dc:title"), fields)


def _extract(file: RawFile) -> library.Output:
    embedded = EmbeddedFiles(file.text_of)
    page, metadata = library.extract(embedded.take_out(file.data), is_copied=file.mime_type == types.ONENOTE)
    return library.Output(embedded.put_back(page), metadata)


class Tika(Parser):
    mime_types = (
        *(types.PPT, types.VSD, types.ONENOTE, types.XPS, types.TNEF),
        *(types.WORDPERFECT, types.PAGES, types.NUMBERS, types.KEYNOTE, types.EMF, types.WMF),
    )
    version = 2

    def parse(self, file: RawFile) -> Parsed:
        return read_with_tika(file)


class OldWord(Parser):
    """DOC from Word 6 on, and Word's XML in one file."""

    mime_types = (types.DOC, types.WORD_XML)
    version = 2

    def parse(self, file: RawFile) -> Parsed:
        if file.mime_type == types.DOC:
            parsed = read_with_tika(replace(file, data=doc.without_deletions(file.data)))
            for section in parsed.sections:
                section.text = _LINK_INSTRUCTION.sub("", section.text)
            return parsed
        if word_xml.is_flat_package(file.data):
            return Word().parse(replace(file, data=word_xml.as_docx(file.data)))
        return read_with_tika(replace(file, data=word_xml.without_deletions(file.data)))


class RichText(Parser):
    mime_types = (types.RTF,)
    version = 2

    def parse(self, file: RawFile) -> Parsed:
        data = rtf.without_deletions(rtf.checked(file.data))
        return read_with_tika(replace(file, data=rtf.with_header_ended(rtf.with_notes_and_numbers(data))))


class Outlook(Parser):
    """MSG. Its attachments are members, and are parsed on their own."""

    mime_types = (types.MSG,)
    version = 2
    attachments = Msg()

    def parse(self, file: RawFile) -> Parsed:
        page, metadata = _extract(replace(file, data=without_attachments(file.data)))
        fields = {
            "author": _people(metadata, "From", "From-Name"),
            "contributors": _people(metadata, "To", "To-Display-Name") + _people(metadata, "CC", "CC-Display-Name"),
            "created": next(iter(metadata.get("dcterms:created", ())), None),
        }
        sections = xhtml.sections(xhtml.without_mail_headers(page), has_sheets=False)
        subject = xhtml.title(page) or next(iter(metadata.get("dc:title", ())), None)
        return Parsed(sections, subject, fields, has_attachments=any(self.attachments.members(file.data, "")))


def _people(metadata: dict[str, list[str]], role: str, name_key: str) -> list[str]:
    names, addresses = metadata.get(f"Message:{name_key}", []), metadata.get(f"Message:{role}-Email", [])
    pairs = zip_longest(names, addresses, fillvalue="")
    return [f"{name} <{address}>" if name and address not in ("", name) else name or address for name, address in pairs]
