"""Edits and uploads that would lose a secret, undo another's change, or give a user the access of others."""

import re
import tomllib
from types import SimpleNamespace

import pytest

from indexfeed import JobError
from indexfeed.access.table_aliaser import read_table
from indexfeed.job.file.job_file import Section
from indexfeed.model.settings.base import Settings
from indexfeed.service.editing.alias_tables import Choices, Upload
from indexfeed.service.editing.consequences import consequences
from indexfeed.service.editing.filling import filled
from indexfeed.service.editing.merging import merged
from indexfeed.service.editing.mistakes import in_text
from indexfeed.service.editing.sections import find_subject
from indexfeed.service.editing.tables import changed
from indexfeed.service.editing.uploaded_table import UploadedTable
from indexfeed.service.refusals import Conflict
from tests.service.test_editing import Desk, rules

SITE = '[sources.a]\ntype = "feed"\nacl = "public"\nurls = ["https://127.0.0.1:1/"]\n'
TARGET = (
    '[target]\ntype = "opensearch"\nurl = "https://127.0.0.1:1"\nindex = "x"\nusername = "u"\npassword = "secret-1"\n'
)


@pytest.mark.parametrize("known", [(), ("ann", "bob", "cy")])
@pytest.mark.parametrize(
    "text",
    [
        "Name;Account;Manager;Email\nAnn M;ann;cy@x;ann@x\nBob O;bob;dee@x;bob@x\nCy L;cy;eve@x;#N/A",
        "Name;Konto;Chef;Adresse\nAnn M;ann;cy@x;ann@x\nBob O;bob;cy@x;bob@x\nCy L;cy;dee@x;cy@x",
        "Name;Account;Manager;Work email\nAnn M;ann;cy@x;ann@x\nBob O;bob;dee@x;bob@x\nCy L;cy;eve@x;",
        "Boss;Account;Team;Sign-in\ncy;ann;it;a1\ncy;bob;it;b2\nbob;cy;hr;c3",
    ],
)
def test_managers_column_is_not_proposed(text, known):
    table = UploadedTable("a.csv", text.encode(), ["cp1252"])
    table.has_headings = True

    assert table.likely_columns(known.__contains__) == (1, 3)


@pytest.mark.parametrize("error", ["#N/A", "#NV", "#REF!", "#NAME?", "#DIV/0!", "#¡VALOR!", "#Н/Д", "Err:502", "####"])
def test_spreadsheets_error_value_is_no_name(tmp_path, error):
    data = f"from,to\nann,{error}\nbob,{error}\n{error},dee\n#cy,#CY\n".encode()
    (tmp_path / "a.csv").write_bytes(data)

    assert read_table(tmp_path / "a.csv", None, False) == {"#cy": "#CY"}
    assert Desk(tmp_path, "").upload("a.csv", data).examples == [("#cy", "#CY")]


def test_name_that_several_users_would_share_needs_consent(tmp_path):
    desk = Desk(tmp_path, "")
    upload = Upload(desk.job, desk.editor, "a.csv", b"ann,a@x\nadm-ann,A@x\nbob,b@x\nbob,b@x\n", Choices(), False)

    with pytest.raises(Conflict, match="share 1 name, such as a@x for ann, adm-ann"):
        upload.store("", may_lock_out_everybody=True)
    assert desk.text == ""
    assert upload.store("", may_share_names=True).shared_examples == {"a@x": ["ann", "adm-ann"]}


def test_api_adds_a_second_table_only_when_told_to(tmp_path):
    desk, data = Desk(tmp_path, ""), b"ann,a@x\nadmin,admin\n"
    desk.upload("old.csv", data)
    assert desk.upload("users.csv", data, aliaser=1).file == "aliases/old.csv"

    for name in ("users.csv", "old (1).csv"):
        with pytest.raises(Conflict, match=r"aliaser=1 to replace old\.csv, or aliaser=0"):
            desk.upload(name, data)

    assert not desk.upload("old.csv", data).is_new and desk.upload("users.csv", data, aliaser=0).is_new


RENAMED, NARROWED = SITE.replace("sources.a", "sources.b"), SITE.replace('"public"', '{ allow = ["user:ann"] }')


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (RENAMED, NARROWED),
        (RENAMED + 'schedule = "@daily"\n', NARROWED),
        (RENAMED + '[sources.a]\ntype = "push"\n', NARROWED),
        (RENAMED, NARROWED.replace("sources.a", "sources.c")),
        (RENAMED, ""),
    ],
)
def test_rename_is_not_merged_with_another_change_of_that_section(one, other):
    for mine, theirs in ((one, other), (other, one)):
        with pytest.raises(Conflict, match=r"sources\.a: .* elsewhere meanwhile"):
            merged(SITE, mine, theirs, {})


def test_rename_is_merged_with_a_change_elsewhere_or_the_same_rename():
    for theirs in (SITE, RENAMED):
        text = merged(SITE, RENAMED, f"workers = 2\n{theirs}", {}).text

        assert tomllib.loads(text) == tomllib.loads(f"workers = 2\n{RENAMED}")


@pytest.mark.parametrize("text", [TARGET, SITE + 'proxy = "http://u:secret-1@127.0.0.1:2"\n'])
@pytest.mark.parametrize(("side", "kept"), [("mine", "secret-3"), ("theirs", "secret-2")])
def test_secret_that_both_typed_is_a_conflict(tmp_path, text, side, kept):
    desk = Desk(tmp_path, text)
    base = desk.editor.masked
    desk.change("***", "secret-2")
    current, mine = desk.editor.masked, base.text.replace("***", "secret-3")
    new_secrets = base.replaced_in(current)

    assert merged(base.text, f"workers = 2\n{base.text}", current.text, {}, new_secrets).conflicts == []
    [conflict] = merged(base.text, mine, current.text, {}, new_secrets).conflicts
    assert "secret-" not in conflict.shown(conflict.mine) + conflict.shown(conflict.theirs)
    desk.save(merged(base.text, mine, current.text, {conflict.key: side}, new_secrets).text)
    assert desk.text == text.replace("secret-1", kept)


def test_answer_about_a_secret_does_not_hold_for_one_that_was_saved_later(tmp_path):
    desk = Desk(tmp_path, TARGET)
    base, keys = desk.editor.masked, set()
    for secret in ("secret-2", "secret-4"):
        desk.change("***", secret)
        current, new_secrets = desk.editor.view(), base.replaced_in(desk.editor.masked)
        merge = merged(base.text, base.text.replace("***", "secret-3"), current.text, {}, new_secrets, current.edition)
        keys |= {conflict.key for conflict in merge.conflicts}
    assert len(keys) == 2


@pytest.mark.parametrize("line", ["verify_tls = false", 'ca_file = "other.pem"'])
def test_password_of_an_https_proxy_depends_on_the_tls_settings(tmp_path, line):
    desk = Desk(tmp_path, SITE + 'proxy = "https://u:secret-1@127.0.0.1:2"\n')
    desk.change("acl", "verify_tls = true\nacl")

    with pytest.raises(Conflict, match=r"sources\.a\.proxy: the stored secret"):
        desk.change("verify_tls = true", line)


def questions(desk, text, removed=()):
    return [one.place or one.title for one in desk.editor.review(text, removed)]


def test_choosing_the_targets_own_type_edits_it(tmp_path):
    desk = Desk(tmp_path, TARGET)

    desk.fill("target", {"index": "i"}, kind="opensearch")

    assert desk.text == TARGET.replace('"x"', '"i"')
    groups = find_subject(desk.editor.masked, "target", "local").form()
    text = filled(desk.editor.view().text, ("target",), "local", groups, {})
    assert questions(desk, text) == ["target.password", "The target changes"]


def test_secret_that_is_left_out_gets_a_question(tmp_path):
    urls = ["https://127.0.0.1:1/a?token=***", "https://127.0.0.1:1/b?token=***"]
    site = SITE.replace('["https://127.0.0.1:1/"]', str(urls).replace("***", "secret-1"))
    connection = '[connections.c]\nurl = "postgresql://u:secret-2@127.0.0.1:1/d"\n'
    desk = Desk(tmp_path, site + 'token = "secret-3"\nheaders = { a = { env = "A" } }\n' + connection)
    text, token = desk.editor.view().text, ("sources", "a", "token")

    assert questions(desk, text) == questions(desk, changed(text, token, "typed")) == []
    assert questions(desk, changed(text, ("sources", "a", "urls"), urls[::-1])) == []
    assert questions(desk, changed(text, ("sources", "a", "urls"), urls[1:])) == ["sources.a.urls[1]"]
    assert questions(desk, changed(text, ("sources", "a", "headers"), None)) == ["sources.a.headers.a"]
    assert questions(desk, changed(text, ("connections", "c"), None)) == ["connections.c.url"]
    assert questions(desk, text.replace("u:***@", "u@")) == ["connections.c.url"]
    assert questions(desk, changed(text, ("sources", "a"), None)) == ["The source a is removed"]
    renamed = text.replace("sources.a", "sources.b")
    assert questions(desk, renamed) == ["The source a is renamed to b"]
    assert "sources.a.token" in questions(desk, changed(renamed, ("sources", "b", "token"), None))
    assert questions(desk, changed(text, token, None), ["sources.a.token"]) == []
    assert desk.save(changed(text, token, None)) == [] and "secret-3" not in desk.text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("token =", "# token ="),
        ("proxy =", "#proxy ="),
        ("# password = ***", "# password = *** (old)"),
        ("d = *", "d was *"),
    ],
)
def test_comment_cannot_turn_a_secret_into_stars(tmp_path, old, new):
    text = SITE + 'token = "secret-1"\nproxy = "http://u:secret-2@127.0.0.1:2"\n# password = secret-3\n'
    desk = Desk(tmp_path, text)

    with pytest.raises(JobError, match="cannot keep the secret behind") as raised:
        desk.change(old, new)

    edited = desk.editor.view().text.replace(old, new)
    assert new in edited.split("\n")[in_text(raised.value, desk.job.file, edited).line - 1] and desk.text == text


def test_stars_that_hide_nothing_and_many_hashes_do_no_harm(tmp_path):
    text = SITE + '# token = ***\ncookies = { "############" = "c" }  # password = secret-1\n'
    desk = Desk(tmp_path, text)

    desk.change("[sources.a]", "# Note: *** ours ***\n[sources.a]")

    assert desk.text == f"# Note: *** ours ***\n{text}" and "secret-1" not in desk.editor.view().text


def test_removing_an_aliaser_gets_a_question_and_editing_one_does_not(tmp_path):
    table = '[[aliasers]]\ntype = "table"\nfile = "a.csv"\n'
    desk = Desk(tmp_path, table + rules("a", "b"))

    assert questions(desk, rules("a", "b")) == ["The table aliaser at aliasers[1] is removed"]
    assert questions(desk, table + rules("b")) == ["The extract aliaser at aliasers[2] is removed"]
    assert questions(desk, rules("b", "c") + table) == []


class BucketSettings(Settings):
    bucket: str


def test_any_key_of_an_extensions_target_gets_a_question(tmp_path):
    desk = Desk(tmp_path, "")

    def file(bucket):
        target = Section("target", "bucket", None, BucketSettings(bucket=bucket))
        return SimpleNamespace(target=target, sources={}, directories={}, aliasers=[], settings=desk.job.file.settings)

    assert consequences(desk.job, file("a"), file("a"), {}) == []
    [question] = consequences(desk.job, file("a"), file("b"), {})
    assert question.title == "The target gets new settings for bucket"


def test_console_asks_about_secrets_of_two_tabs_and_not_about_a_ticked_one(shop, serve):
    shop.source |= {"url": "postgresql://feed@127.0.0.1:1/shop", "password": "secret-1"}
    service, form = serve(shop), "/settings/form?place=sources.articles"
    headers, csrf = service.log_in()

    def save(edition, **fields):
        return service.form(form, headers, csrf=csrf, _edition=edition, _do="save", **fields)

    edition = service.get("settings")["edition"]
    assert save(edition, password="secret-2").status == 303
    page = save(edition, password="secret-3").data.decode()
    assert re.search("Which value should .*password", page) and "secret-" not in page
    assert save(service.get("settings")["edition"], **{"remove:password": "on"}).status == 303
    assert "secret-" not in shop.path.read_text()
    types = service.request("GET", "/settings/add/target", token=False, headers=headers).data.decode()
    assert 'href="/settings/form?place=target"' in types and "type=local" not in types


@pytest.mark.parametrize("comment", ["# password: secret-1 ", '# urls = ["https://h/f?signature=secret-1"]'])
def test_secret_in_a_comment_is_hidden_and_kept(tmp_path, comment):
    desk = Desk(tmp_path, f"{SITE}{comment}\n")
    assert "secret-1" not in desk.editor.view().text
    desk.change("acl", "retries = 1\nacl")
    assert comment in desk.text


def test_rename_with_another_type_is_not_merged_with_a_narrowing():
    renamed = SITE.replace("sources.a", "sources.b").replace('"feed"', '"web"').replace("urls", "seeds")
    with pytest.raises(Conflict):
        merged(SITE, renamed, SITE.replace('"public"', '{ allow = ["user:ann"] }'), {})
