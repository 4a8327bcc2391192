"""Each mail in an mbox or a PST is a member."""

import mailbox
import re
from datetime import datetime
from types import SimpleNamespace

import pytest

from indexfeed.model.content import media_types as types
from indexfeed.pipeline.archives.pst import Pst
from tests.pipeline.parsing import members, parse
from tests.pipeline.test_parsers import mail


def mbox(path, *mails):
    box = mailbox.mbox(path)
    for one in mails:
        box.add(one)
    box.close()
    return path


def test_mails_of_an_mbox_come_and_go_with_their_attachments(share):
    first, second, deleted = mail("Plan 1/2", "walrus\nFrom here on"), mail("Plan 1/2", "otter"), mail("Old", "badger")
    second.add_attachment("heron", filename="notes.txt")
    deleted["X-Mozilla-Status"] = "0009"
    path = mbox(share.root / "Inbox", first, second, deleted)

    share.sync()

    [kept], [other], [attached] = (share.ids(query=query) for query in ('"walrus from here"', "otter", "heron"))
    assert re.fullmatch(r"Inbox!/Plan 1 2 \(\w{8}\)\.eml", kept)
    assert (attached, len(share.ids()), share.ids(query="blind")) == (f"{other}!/notes.txt", 4, [])

    path.unlink()
    mbox(path, second)
    assert (share.sync()["deleted"], share.ids(query="walrus"), share.ids(query="otter")) == (1, [], [other])


@pytest.mark.parametrize(
    "text",
    [b"From 9:00 to 17:00 we are open\nPhone: 555\n", b"From 1a2b Mon Sep 17 00:00:00 2001\nFrom: a@b\n\ndiff\n"],
)
def test_text_that_only_begins_like_a_mailbox_is_text(text):
    assert parse(text, "a.txt").text == text.decode().strip()


def test_line_that_only_begins_like_a_separator_stays_in_its_mail():
    data = b"From a@b Mon Jan  1 10:00:00 2024\r\nSubject: s\r\n\r\none\r\n\r\nFrom 9:00 to 5\r\ntwo\r\n>From me\r\n"

    [(name, inner)] = members(data, types.MBOX).items()

    assert parse(inner, name).text == "one\n\nFrom 9:00 to 5\ntwo\nFrom me"
    assert parse(data, "saved.eml").mime_type == types.EML


def properties(**values):
    """libpff's record set. Each name is x and a property's tag."""
    entries = []
    for tag, value in values.items():
        data = value.to_bytes(4, "little") if isinstance(value, int) else value.encode()
        entries.append(SimpleNamespace(entry_type=int(tag[1:], 16), value_type=0, data=data, data_as_string=value))
    return SimpleNamespace(entries=entries)


def put_in_inbox(monkeypatch, message):
    inbox = SimpleNamespace(name="Inbox", sub_messages=[message], sub_folders=[])
    top = SimpleNamespace(sub_messages=[], sub_folders=[inbox])
    opened = SimpleNamespace(root_folder=SimpleNamespace(sub_folders=[top]), close=lambda: None)
    monkeypatch.setattr("pypff.open_file_object", lambda _: opened)


def test_items_of_a_pst_become_mails_in_their_folders(monkeypatch):
    """No program here writes a PST, so a stand-in gives what libpff would."""
    people = [properties(x0C15=kind, x3001=name, x39FE=f"{name}@example.org") for kind, name in ((1, "bo"), (3, "bcc"))]
    file = SimpleNamespace(get_record_set=lambda _: properties(x3705=1, x3707="a.txt"), size=5)
    file.read_buffer = lambda size: b"heron"
    message = SimpleNamespace(
        identifier=7,
        subject="Größe",
        client_submit_time=datetime(2021, 3, 4),
        get_record_set=lambda _: properties(x0C1A="Adler, Zoë", x0C1F="/O=CORP/CN=ZOE", x3FDE=1251),
        recipients=SimpleNamespace(record_sets=people),
        html_body="<p>отчёт".encode("cp1251"),
        attachments=[file],
    )
    put_in_inbox(monkeypatch, message)

    [(name, inner)] = members(b"!BDN", types.PST).items()

    parsed = parse(inner, name)
    assert (name.split()[0], parsed.title, parsed.text) == ("Inbox/Größe", "Größe", "отчёт")
    assert (parsed.fields["author"], parsed.fields["contributors"]) == ("Adler, Zoë", ["bo <bo@example.org>"])
    assert members(inner, types.EML) == {"a.txt": b"heron"}


def item(text, *attachments):
    return SimpleNamespace(
        identifier=7,
        subject=text,
        client_submit_time=datetime(2021, 3, 4),
        get_record_set=lambda _: properties(x1000=text),
        recipients=None,
        attachments=attachments,
    )


def attached(name, *messages):
    return SimpleNamespace(
        get_record_set=lambda _: properties(x3705=5, x3001=name),
        number_of_sub_items=len(messages),
        get_sub_item=messages.__getitem__,
    )


def test_mail_that_is_attached_in_a_pst_is_a_member_of_its_mail_or_else_has_a_note(monkeypatch):
    put_in_inbox(monkeypatch, item("outer", attached("Plan.msg", item("walrus", attached("Lost")))))

    lost, outer = Pst().members(b"!BDN", "")

    [(name, inner)] = members(b"".join(outer.chunks), types.EML).items()
    assert (name, parse(inner, name).text) == ("Plan.eml", "walrus")
    assert (lost.name.split()[0], "cannot be opened" in lost.note) == ("Inbox/Lost", True)


def test_damaged_pst_fails(share):
    share.put("old.pst", b"!BDN\0\0\0\0SM\x17\0" + bytes(2000))

    assert share.sync(status=3) == {"failed": 1}
    assert "cannot be unpacked" in share.explain("old.pst")["reason"]
