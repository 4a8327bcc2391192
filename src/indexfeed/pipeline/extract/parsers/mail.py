"""The text and headers of a mail. Its attachments are members, and are parsed on their own."""

from email.message import EmailMessage
from typing import cast

from indexfeed.model.content import media_types as types
from indexfeed.model.content.no_text import ENCRYPTED
from indexfeed.model.contracts.parser import Parsed, Parser, RawFile
from indexfeed.pipeline.archives.attachments import Eml, mail_parts, read_mail
from indexfeed.pipeline.extract.parsers.markup import Html
from indexfeed.pipeline.extract.parsers.plain import PlainText
from indexfeed.pipeline.extract.parsers.tika.formats import RichText

_BODIES: dict[str, Parser] = {types.HTML: Html(), "text/rtf": RichText()}


class Mail(Parser):
    mime_types = (types.EML,)
    version = 2
    attachments = Eml()

    def parse(self, file: RawFile) -> Parsed:
        mail = read_mail(file.data)
        if not mail.keys():
            raise ValueError(f"it is labelled {types.EML}, but has no mail headers")
        smime = mail.get_content_type().endswith("pkcs7-mime") and mail.get_param("smime-type") != "signed-data"
        encrypted = smime or mail.get_content_type() == "multipart/encrypted"
        parts = [] if encrypted else list(mail_parts(mail))
        bodies = [_body(part, file) for part, is_body in parts if is_body]
        fields = {
            "author": _people(mail, "from"),
            "contributors": _people(mail, "to") + _people(mail, "cc"),
            "created": getattr(_header(mail, "date"), "datetime", None),
            "keywords": _header(mail, "keywords"),
            "languages": _header(mail, "content-language"),
        }
        return Parsed(
            [section for body in bodies for section in body.sections],
            str(_header(mail, "subject") or ""),
            fields,
            ENCRYPTED if encrypted else next((body.note for body in bodies if body.note), None),
            has_attachments=len(bodies) < len(parts),
        )


def _body(part: EmailMessage, mail: RawFile) -> Parsed:
    data, charset = cast(bytes, part.get_payload(decode=True)), part.get_content_charset() or mail.encoding
    parser = _BODIES.get(part.get_content_type(), PlainText())
    return parser.parse(RawFile(data, types.TEXT, charset, text_of=mail.text_of))


def _header(mail: EmailMessage, name: str) -> object:
    try:
        return mail[name]
    except (ValueError, IndexError, AttributeError, TypeError):
        # What `email` raises for malformed headers. The rest of the mail is still worth having.
        return None


def _people(mail: EmailMessage, name: str) -> list[str]:
    addresses = getattr(_header(mail, name), "addresses", ())
    people = [f"{one.display_name} <{one.addr_spec}>" if one.display_name else one.addr_spec for one in addresses]
    people = [person.removesuffix(" <<>>") for person in people]  # a name without an address
    # `email` leaves raw UTF-8 in addresses undecoded.
    return [person.encode(errors="surrogateescape").decode(errors="replace") for person in people]
