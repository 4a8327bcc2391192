"""A mail's attachments, as the members of an archive."""

import base64
import email
import email.policy
from collections.abc import Iterator
from email.message import EmailMessage
from typing import cast

from indexfeed.model.content import media_types as types
from indexfeed.model.contracts.archive import ArchiveFormat, ArchiveMember
from indexfeed.pipeline.archives.compound_file import Storage, compound_file, open_compound_file, read_compound_file

_POLICY = email.policy.default.clone(refold_source="none")
_PROPERTIES, _NAMED_PROPERTIES = "__properties_version1.0", "__nameid_version1.0"
_DATA, _MAIL = "__substg1.0_37010102", "__substg1.0_3701000D"
_ATTACHMENT = "__attach_version1.0_"
_LONG_NAME, _SHORT_NAME, _DISPLAY_NAME = "3707", "3704", "3001"


def read_mail(data: bytes) -> EmailMessage:
    return email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=_POLICY)


def mail_parts(part: EmailMessage) -> Iterator[tuple[EmailMessage, bool]]:
    """Each part that has content, and whether it belongs to the body. Of alternative bodies, one is chosen."""
    kind = part.get_content_type()
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        leaves = [leaf for child in part.iter_parts() for leaf in mail_parts(cast(EmailMessage, child))]
        if kind == "multipart/alternative":
            # The last is the fullest: a plain one often says only "view this in a browser".
            last = next((one.get_content_type() for one, body in reversed(leaves) if body), None)
            leaves = [(one, body) for one, body in leaves if not body or one.get_content_type() == last]
        yield from leaves
    elif kind not in ("application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature"):
        readable = kind in (types.TEXT, types.HTML, "text/rtf") or kind.startswith("multipart/")
        yield part, readable and not part.is_attachment() and not part.get_filename()


class _Mail(ArchiveFormat):
    random_access = True

    def recognises(self, data: bytes, name: str) -> bool:
        """A mail has text of its own, so the parsers recognise it."""
        return False


class Eml(_Mail):
    mime_type = types.EML

    def members(self, data: bytes, name: str) -> Iterator[ArchiveMember]:
        for part, body in mail_parts(read_mail(data)):
            if body:
                continue
            label = part.get_filename() or "attachment" + types.extension_of(part.get_content_type())
            if part.is_multipart():
                inner = cast(list[EmailMessage], part.get_payload())
                content = b"".join(one.as_bytes() for one in inner)
                if part.get_content_type() == types.EML:
                    content = _undo_base64(part, content)
                    label = _ending(part.get_filename() or str(inner[0]["subject"] or "attachment"), ".eml")
            else:
                content = cast(bytes, part.get_payload(decode=True))
            yield ArchiveMember(label, [content], size=len(content))


def _undo_base64(part: EmailMessage, content: bytes) -> bytes:
    """The standard forbids encoding an attached mail, so `email` does not decode one. Mailers do it anyway."""
    encoded = str(part["content-transfer-encoding"]).strip().lower() == "base64"
    return base64.b64decode(content) if encoded else content


class Msg(_Mail):
    mime_type = types.MSG

    def members(self, data: bytes, name: str) -> Iterator[ArchiveMember]:
        root = read_compound_file(data)
        for key, attachment in sorted(root.items()):
            if not (key.startswith(_ATTACHMENT) and isinstance(attachment, dict)):
                continue
            label = _label(attachment)
            if isinstance(content := attachment.get(_DATA), bytes):
                yield ArchiveMember(label, [content], size=len(content))
            elif isinstance(mail := attachment.get(_MAIL), dict) and isinstance(table := mail.get(_PROPERTIES), bytes):
                # A mail in a file of its own has 8 more bytes of header, and the names of its properties.
                whole = {
                    _PROPERTIES: table[:24] + bytes(8) + table[24:],
                    _NAMED_PROPERTIES: root.get(_NAMED_PROPERTIES, {}),
                }
                yield ArchiveMember(_ending(label, ".msg"), [compound_file(mail | whole)])


def without_attachments(msg: bytes) -> bytes:
    ole = open_compound_file(msg)
    if not any(kid.name.startswith(_ATTACHMENT) for kid in ole.root.kids):
        return msg
    return compound_file({key: one for key, one in read_compound_file(msg).items() if not key.startswith(_ATTACHMENT)})


def _label(attachment: Storage) -> str:
    for tag in (_LONG_NAME, _SHORT_NAME, _DISPLAY_NAME):
        for kind, encoding in (("001F", "utf-16-le"), ("001E", "cp1252")):
            value = attachment.get(f"__substg1.0_{tag}{kind}")
            if isinstance(value, bytes) and (label := value.decode(encoding, "replace").rstrip("\0")):
                return label
    return "attachment"


def _ending(name: str, extension: str) -> str:
    return name if name.lower().endswith(extension) else name + extension
