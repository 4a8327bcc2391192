"""Outlook's PST and OST files, through libpff. Each item is a member, written as a mail in its folder."""

from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from email.message import EmailMessage
from io import BytesIO
from typing import Any

from indexfeed.model.content import media_types as types
from indexfeed.model.contracts.archive import ArchiveFormat, ArchiveMember
from indexfeed.pipeline.archives.names import name_of_mail
from indexfeed.pipeline.archives.pst_attachments import message_in

# Properties, after [MS-OXPROPS].
_DISPLAY_NAME, _ADDRESS, _SMTP_ADDRESS, _RECIPIENT_TYPE = 0x3001, 0x3003, 0x39FE, 0x0C15
_SENDER_NAME, _SENDER_ADDRESS, _SENDER_SMTP_ADDRESS = 0x0C1A, 0x0C1F, 0x5D01
_BODY, _HTML, _CODE_PAGE = 0x1000, 0x1013, 0x3FDE
_SHORT_NAME, _LONG_NAME, _ATTACH_METHOD = 0x3704, 0x3707, 0x3705
_TO, _CC = 1, 2
_BY_VALUE, _ATTACHED_MAIL = 1, 5
_UNICODE = 0x1F
_MAX_DEPTH = 8
_UNREAD_MAIL = "it is a mail that is attached in a PST, and cannot be opened"


class Pst(ArchiveFormat):
    mime_type = types.PST

    def recognises(self, data: bytes, name: str) -> bool:
        return data.startswith(b"!BDN") and data[8:10] in (b"SM", b"SO")

    def members(self, data: bytes, name: str) -> Iterator[ArchiveMember]:
        import pypff

        with closing(pypff.open_file_object(BytesIO(data))) as file:
            # The folders at the top are Outlook's own, and their names say nothing.
            waiting = [("", folder) for folder in file.root_folder.sub_folders]
            while waiting:
                path, folder = waiting.pop(0)
                for message in folder.sub_messages:
                    yield from _members(path, message)
                waiting += [(f"{path}{(one.name or '').replace('/', ' ')}/", one) for one in folder.sub_folders]


def _members(folder: str, message: Any) -> Iterator[ArchiveMember]:
    identity = b"%d" % message.identifier
    unread: list[str] = []
    content = _mail(message, unread, depth=0).as_bytes()
    for label in unread:
        yield ArchiveMember(folder + name_of_mail(label, identity), [], note=_UNREAD_MAIL)
    yield ArchiveMember(folder + name_of_mail(message.subject or "", identity), [content], _sent(message), len(content))


def _sent(message: Any) -> datetime | None:
    sent: datetime | None = message.client_submit_time or message.delivery_time or message.creation_time
    return sent


def _mail(message: Any, unread: list[str], depth: int) -> EmailMessage:
    """Adds the names of the attached mails that cannot be opened to `unread`."""
    values, mail = _Properties(message.get_record_set(0)), EmailMessage()
    sent = _sent(message)
    people = [_Properties(one) for one in message.recipients.record_sets] if message.recipients else []
    headers = {
        "Subject": " ".join((message.subject or "").split()),
        "From": _person(values.text(_SENDER_NAME), values.text(_SENDER_SMTP_ADDRESS, _SENDER_ADDRESS)),
        "To": _recipients(people, _TO),
        "Cc": _recipients(people, _CC),
        "Date": sent and sent.replace(tzinfo=UTC),
    }
    for header, value in headers.items():
        with suppress(ValueError, IndexError):  # what `email` raises for a malformed address
            if value:
                mail[header] = value
    _set_body(mail, message, values)
    for attachment in message.attachments:
        own = _Properties(attachment.get_record_set(0))
        label = " ".join(own.text(_LONG_NAME, _SHORT_NAME, _DISPLAY_NAME).split()) or "attachment"
        if own.number(_ATTACH_METHOD) == _BY_VALUE:
            content = attachment.read_buffer(attachment.size) if attachment.size else b""
            mail.add_attachment(content, "application", "octet-stream", filename=label)
        elif own.number(_ATTACH_METHOD) == _ATTACHED_MAIL:
            if content := _attached_mail(attachment, unread, depth + 1):
                name = label.removesuffix(".msg").removesuffix(".eml") + ".eml"
                mail.add_attachment(content, "application", "octet-stream", filename=name)
            else:
                unread.append(label)
    return mail


def _attached_mail(attachment: Any, unread: list[str], depth: int) -> bytes:
    """Nothing if it cannot be opened. A damaged one costs only itself, and may even hold itself."""
    with suppress(OSError):
        if depth <= _MAX_DEPTH and (message := message_in(attachment)) is not None:
            return _mail(message, unread, depth).as_bytes()
    return b""


def _set_body(mail: EmailMessage, message: Any, values: "_Properties") -> None:
    if text := values.text(_BODY):
        mail.set_content(text)
    elif page := message.html_body:
        code_page = 65001 if values.is_unicode(_HTML) else values.number(_CODE_PAGE)
        mail.set_content(page, "text", "html", params={"charset": _charset(code_page)} if code_page else None)
    elif rtf := message.rtf_body:
        mail.set_content(rtf, "text", "rtf")
    else:
        mail.set_content("")


def _charset(code_page: int) -> str:
    """Python knows most of Windows' code pages by their number, but not those of ISO."""
    if 28591 <= code_page <= 28605:
        return f"iso-8859-{code_page - 28590}"
    return {65001: "utf-8", 50220: "iso-2022-jp", 20866: "koi8-r"}.get(code_page, f"cp{code_page}")


def _recipients(people: list["_Properties"], kind: int) -> str:
    chosen = [one for one in people if one.number(_RECIPIENT_TYPE) == kind]
    return ", ".join(_person(one.text(_DISPLAY_NAME), one.text(_SMTP_ADDRESS, _ADDRESS)) for one in chosen)


def _person(name: str, address: str) -> str:
    """Exchange's own addresses, such as /O=CORP/CN=ANN, mean nothing to a reader."""
    quoted = '"{}"'.format(" ".join(name.replace("\\", " ").replace('"', " ").split()).strip("'"))
    return f"{quoted} <{address}>" if "@" in address and address.isascii() else f"{quoted} <>"


class _Properties:
    def __init__(self, record_set: Any) -> None:
        self._entries = {entry.entry_type: entry for entry in record_set.entries}

    def text(self, *tags: int) -> str:
        """The first of these that has a value."""
        for tag in tags:
            with suppress(OSError, UnicodeError):  # it is of another type, or in another code page
                if tag in self._entries and self._entries[tag].data:
                    return str(self._entries[tag].data_as_string)
        return ""

    def number(self, tag: int) -> int | None:
        return int.from_bytes(self._entries[tag].data or b"", "little") if tag in self._entries else None

    def is_unicode(self, tag: int) -> bool:
        return tag in self._entries and self._entries[tag].value_type == _UNICODE
