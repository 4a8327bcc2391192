"""What the console and the API may do to a job file."""

import re
import tomllib

import pytest

from indexfeed import JobError
from indexfeed.job.extensions import installed
from indexfeed.job.file.job_file import JobFile
from indexfeed.service.editing.alias_tables import Choices, Upload
from indexfeed.service.editing.editor import Editor
from indexfeed.service.editing.filling import filled
from indexfeed.service.editing.forms import form_for
from indexfeed.service.editing.merging import merged
from indexfeed.service.editing.sections import KINDS, find_subject
from indexfeed.service.editing.tables import changed
from indexfeed.service.editing.toml_text import line_of
from indexfeed.service.live_job import LiveJob
from indexfeed.service.refusals import Conflict, Forbidden

JOB = """\
# The shop's job
name = "shop"
ledger = "postgresql://feed:secret-1@db/ledger"

[service]
webhook = "https://chat.example/hooks/secret-2"

[target]
type = "opensearch"
url = "https://search.example:9200"
index = "shop"
api_key = { env = "SEARCH_KEY" }
client_cert = "own.pem"

# Orders
[sources.orders]
type = "sql"
url = "postgresql://feed:secret-3@db/shop"  # the replica
query = 'SELECT * FROM orders'
id = "id"
acl = "public"
# password = "secret-4"

# Articles
[sources.articles]
type = "sql"
url = "mysql://db/shop"
password = 'secret-5'  # from the vault
query = "SELECT * FROM article"
id = "id"
acl = { allow_groups = "readers" }

[sources.old]
type = "sql"
url = "jdbc:odd:feed/secret-6@db"
jars = "odd.jar"
query = "SELECT 1"
id = "id"

[sources.site]
type = "web"
seeds = ["https://intranet.example/"]
acl = "public"
headers = { X-Key = "secret-7://a", url = "secret-8" }
cookies = { id = { file = "cookie.csv" } }

[sources.share]
type = "smb"
path = "//files/docs"
username = "feed"
password = "secret-9"

[directories.staff]
type = "ldap"
bind_dn = "feed"
password = "secret-10"
domains = [{ url = "ldaps://a.example" }, { url = "ldaps://b.example", password = "secret-11" }]

[[plugins]]
rule = "drop"
options = { field = "x" }

[[plugins]]
call = "rules.py:rule"
options = { key = "secret-12" }
"""


class Desk:
    def __init__(self, folder, text=JOB, **options):
        self.path = folder / "indexfeed.toml"
        self.path.write_bytes(text.encode())
        self.job = LiveJob(JobFile(self.path, **options))
        self.editor = Editor(self.job)

    def save(self, text, drop_secrets=False):
        return self.editor.save(text, self.editor.view().edition, "localhost:1", drop_secrets, explains=False).notices

    def upload(self, name, data, proposes=False, **choices):
        return Upload(self.job, self.editor, name, data, Choices(**choices), proposes).store("")

    def change(self, old, new, drop_secrets=False):
        text = self.editor.view().text
        assert old in text
        return self.save(text.replace(old, new, 1), drop_secrets)

    def fill(self, place, sent, kind="", name=""):
        subject = find_subject(self.editor.masked, place, kind)
        section, groups = subject.called(name, self.editor.masked), subject.form()
        return self.save(filled(self.editor.view().text, section, subject.new_type, groups, sent))

    @property
    def text(self):
        return self.path.read_bytes().decode()

    @property
    def table(self):
        return tomllib.loads(self.text)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_no_secret_is_shown_and_saving_changes_only_the_edit(tmp_path, line_end):
    desk = Desk(tmp_path, JOB.replace("\n", line_end))
    desk.path.chmod(0o640)
    shown = desk.editor.view().text

    assert "secret-" not in shown and 'url = "postgresql://feed:***@db/shop"  # the replica' in shown
    assert desk.save(shown.replace("FROM article", "FROM page").replace("\n", "\r\n")) == []
    assert desk.text == JOB.replace("FROM article", "FROM page").replace("\n", line_end)
    assert desk.path.stat().st_mode & 0o777 == 0o640
    assert desk.editor.masked.file.sources["articles"].settings.query == "SELECT * FROM page"


@pytest.mark.parametrize(
    ("old", "new", "dropped"),
    [
        ("feed:***@db/shop", "feed:***@other/shop", ["secret-3"]),
        ("mysql://db/shop", "mysql://other/shop", ["secret-5"]),
        ("mysql://db/shop", "mysql://db/shop?ssl_mode=disabled", ["secret-5"]),
        ("search.example:9200", "search.example:9201", ["SEARCH_KEY", "own.pem"]),
        ('index = "shop"', 'index = "shop"\nverify_tls = false', ["SEARCH_KEY", "own.pem"]),
        (
            '"https://intranet.example/"',
            '"https://intranet.example/", "https://x.example/"',
            ["secret-7", "secret-8", "cookie.csv"],
        ),
        ('type = "web"', 'type = "web"\nproxy = "http://x.example"', ["secret-7", "secret-8", "cookie.csv"]),
        ("//files/docs", "//other/docs", ["secret-9"]),
        ('type = "smb"', 'type = "smb"\nservers = ["other"]', ["secret-9"]),
        ('"https://intranet.example/"', '"https://intranet.example/", "https://intranet.example/b"', []),
        ("//files/docs", "//FILES/more", []),
        ("feed:***@db/shop", "feed:***@db/shop?host=other", ["secret-3"]),
        ("feed:***@db/shop", "feed:***@db/shop?hostaddr=192.0.2.1", ["secret-3"]),
        ("feed:***@db/shop", "feed:***@db/shop?port=6432", ["secret-3"]),
        ("feed:***@db/shop", "feed:***@db/shop?sslmode=require", ["secret-3"]),
        ("feed:***@db/shop", "feed:***@db/shop?sslrootcert=other.pem", ["secret-3"]),
        ("postgresql://feed:***@db/shop", "mysql://feed:***@db:5432/shop", ["secret-3"]),
        ("https://search.example", "http://search.example", ["SEARCH_KEY", "own.pem"]),
        ('index = "shop"', 'index = "shop"\nca_file = "other.pem"', ["SEARCH_KEY", "own.pem"]),
        ('type = "smb"', 'type = "smb"\nport = 4450', ["secret-9"]),
        ('type = "smb"', 'type = "smb"\nport = 445\nauth = "negotiate"\nencrypt = true', []),
        ('index = "shop"', 'index = "shop"\nverify_tls = true', []),
        ("search.example:9200", "Search.example:9200/prefix", []),
        ("https://intranet.example/", "https://intranet.example:443/wiki", []),
        ("feed:***@db/shop", "feed:***@db/shop?connect_timeout=5", []),
        ("feed:***@db/shop", "feed:***@DB:5432/shpo?sslmode=verify-full", []),
        ("mysql://db/shop", "mysql://db/shpo?connect_timeout=5", []),
        ("mysql://db/shop", "jdbc:mysql://db:3306/shop", []),
        ("ldaps://a.example", "ldaps://a.example:636", []),
        ('bind_dn = "feed"', 'bind_dn = "feed"\nverify_tls = true', []),
        ("[sources.articles]", "[sources.pages]", []),
        ("[sources.site]", "[sources.intranet]", []),
        ('index = "shop"', 'index = "other"', []),
    ],
)
def test_secret_is_kept_for_its_origin_and_otherwise_dropped_only_on_request(desk, old, new, dropped):
    secrets = [f"secret-{number}" for number in range(3, 12)] + ["SEARCH_KEY", "own.pem", "cookie.csv"]
    if dropped:
        with pytest.raises(Conflict, match="type it again, or set drop_secrets"):
            desk.change(old, new)
        assert desk.text == JOB

    notices = desk.change(old, new, drop_secrets=bool(dropped))

    assert "secret-" not in desk.editor.view().text and new.replace(":***", "") in desk.text.replace(":secret-3", "")
    assert [one for one in secrets if one not in desk.text] == dropped
    assert len(notices) == len(dropped) and "***" not in desk.text


def test_address_that_needs_its_secret_says_so_and_takes_a_new_one(desk):
    with pytest.raises(JobError, match=r"staff\.password: the stored secret .* type it again; without it, .*needs"):
        desk.change("a.example", "c.example")
    with pytest.raises(JobError, match="the stored secret"):  # b.example would inherit the one for a.example
        desk.change(', password = "***" }', " }")
    with pytest.raises(JobError, match='did you mean "connect_timeout"'):
        desk.change("mysql://db/shop", "mysql://db/shop?conect_timeout=5")

    assert desk.fill("sources.articles", {"url": "mysql://other/shop", "password": "new"}) == []
    assert desk.table["sources"]["articles"]["password"] == "new"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("password = '***'  # from", 'password = { env = "HOME" }  # from', "environment or a file cannot be added"),
        ("password = '***'  # from", 'password = { file = "x" }  # from', "environment or a file cannot be added"),
        ('"SEARCH_KEY"', '"HOME"', "environment or a file"),
        ('type = "web"', 'type = "web"\ntoken = { env = "SEARCH_KEY" }', "environment or a file"),
        ('{ url = "ldaps://a.example" }', '{ url = "ldaps://a.example", password = { env = "A" } }', "environment"),
        ("rules.py:rule", "os:system", "code cannot be added"),
        ('key = "***"', 'key = "; rm"', "nor its options changed"),
        ("[[plugins]]", '[[plugins]]\ncall = "x.py:y"\n[[plugins]]', "code cannot be added"),
        ('"***"\njars = "odd.jar"', '"jdbc:odd:db"\njars = "other.jar"', "jars, class and URL"),
        ('url = "***"\njars', 'url = "jdbc:h2:mem:;INIT=RUNSCRIPT"\njars', "jars, class and URL"),
        ('url = "mysql://db/shop"', 'url = "mysql://db/shop"\njars = "odd.jar"', "jars, class and URL"),
        ("mysql://db/shop", "postgresql://db/shop?pass%66ile=x", "reads a secret from a file"),
        ('index = "shop"', 'index = "shop"\ncrawl_command = "x"', "a command cannot"),
        ('index = "shop"', 'index = "shop"\naws_region = "eu-west-1"', "AWS credentials cannot be added"),
        ("FROM article", "FROM ${HOME}", "placeholder"),
        ('"own.pem"', '"other.pem"', "a file of the server"),
        ('query = "SELECT 1"', 'query_file = "/etc/passwd"', "other than a .sql file"),
        ("[[plugins]]", '[directories.x]\ntype = "file"\npath = "cookie.csv"\n[[plugins]]', "a file of the server"),
        ("[[plugins]]", '[sources.x]\ntype = "files"\npath = "/proc/self"\n[[plugins]]', "the server's processes"),
        ('name = "shop"', 'name = "other"', "name: it cannot be changed"),
        ("@db/ledger", "@other/ledger", "ledger: it cannot be changed"),
        ("[service]", '[service]\naccepted_hosts = ["x.example:1"]', "would lock you out"),
    ],
)
def test_what_only_the_server_may_set_is_refused(desk, old, new, message):
    with pytest.raises(Forbidden, match=message):
        desk.change(old, new)

    assert desk.text == JOB


def test_target_cannot_be_pointed_at_a_file(desk):
    desk.fill("target", {}, kind="jsonl")

    with pytest.raises(Forbidden, match=r"target\.path: a file of the server"):
        desk.change('type = "jsonl"', 'type = "jsonl"\npath = "rules.py"')


def test_mask_cannot_carry_a_secret_elsewhere(desk):
    with pytest.raises(JobError, match=r"sources\.mine\.password: .* type the secret again"):
        desk.change("[sources.articles]", '[sources.mine]\npassword = "***"\n[sources.articles]')
    for url in ("feed@db/***", "***@db/shop", "feed:***@db/shop?application_name=***", "feed@db/a:***"):
        with pytest.raises(JobError, match="type the secret again"):
            desk.change("feed:***@db/shop", url)
    with pytest.raises(Conflict, match="type it again"):
        desk.change('articles]\ntype = "sql"\nurl = "mysql://db', 'mine]\ntype = "sql"\nurl = "mysql://other')

    desk.change(
        "# password = ***", 'link = """https://x.example/{id}\n# password = ***\n"""'.replace("link", "username")
    )
    assert "secret-4" not in desk.text


def test_placeholder_stays_and_is_dropped_like_any_secret(tmp_path):
    desk = Desk(tmp_path, JOB.replace("secret-5", "${WORD}"), defines={"WORD": "secret-5"}, resolve_placeholders=True)

    desk.change("FROM article", "FROM page")
    assert "${WORD}" in desk.text
    desk.change("mysql://db", "mysql://other", drop_secrets=True)
    assert "${WORD}" not in desk.text and "secret-5" not in desk.text


def test_plug_in_keeps_its_options_when_one_before_it_goes(desk):
    desk.save(changed(desk.editor.view().text, ("plugins", 0), None))

    assert desk.table["plugins"] == [{"call": "rules.py:rule", "options": {"key": "secret-12"}}]


def test_wrong_or_outdated_edit_saves_nothing(desk):
    view = desk.editor.view()
    with pytest.raises(JobError, match='did you mean "query"'):
        desk.change("query =", "qurey =")
    with pytest.raises(JobError, match="is not valid TOML"):
        desk.change("[service]", "[service")
    desk.path.write_text(JOB + "# by hand\n")
    with pytest.raises(Conflict, match="has changed since"):
        desk.editor.save(view.text, view.edition, "")
    desk.path.write_text("half an edit")
    with pytest.raises(Conflict, match="must be fixed first"):
        desk.save(view.text)
    assert desk.text == "half an edit"


@pytest.mark.parametrize(
    "text", ["sources = 1", "plugins = 1", "plugins = [1]", "[sources]\na = 1", "target = []", "aliasers = {a = 1}"]
)
def test_misshapen_text_gets_a_message(tmp_path, text):
    with pytest.raises(JobError, match="must be a"):
        Desk(tmp_path, "[[plugins]]\ncall = 'a.py:b'").save(text)


@pytest.mark.parametrize(
    "place",
    ["job", "service", "target", "directories.staff", *(f"sources.{name}" for name in tomllib.loads(JOB)["sources"])],
)
def test_form_that_is_sent_as_it_was_shown_changes_nothing(desk, place):
    subject = find_subject(desk.editor.masked, place, "")
    fields = [one for group in form_for(subject.model, subject.table) for one in group.fields]

    desk.fill(place, {one.name: "" if one.kind == "secret" else one.value.replace("\n", "\r\n") for one in fields})

    assert "secret-" not in repr(fields) and desk.text == JOB


@pytest.mark.parametrize(("place", "kind"), [(place, kind) for place in KINDS for kind in installed(KINDS[place])])
def test_every_extensions_form_has_its_required_keys(desk, place, kind):
    subject = find_subject(desk.editor.masked, place, kind)
    names = {one.name for group in form_for(subject.model, {}) for one in group.fields if one.kind != "nested"}

    assert {key for key, field in subject.model.model_fields.items() if field.is_required()} <= names


def test_forms_write_typed_values_and_keep_comments_in_place(desk):
    desk.fill(
        "sources.orders",
        {"acl.deny": "user:eve", "partitions": "4", "archives": "false", "id": "a\r\nb", "map.title": "x"},
    )
    desk.fill(
        "sources.articles", {"acl.allow_groups": "", "remove:password": "on", "query": 'SELECT \'a\\b\'\r\nFROM """x'}
    )
    desk.fill("sources", {"path": "docs", "include": "*.pdf", "schedule": "every 1h"}, kind="files", name="docs")
    desk.fill("job", {"workers": "3"})

    orders, articles = (desk.table["sources"][name] for name in ("orders", "articles"))
    assert orders["acl"] == {"allow": ["public"], "deny": "user:eve"}
    assert (orders["partitions"], orders["archives"], orders["id"], desk.table["workers"]) == (4, False, ["a", "b"], 3)
    assert (articles["acl"], "password" in articles, articles["query"]) == ({}, False, 'SELECT \'a\\b\'\nFROM """x\n')
    assert desk.editor.masked.file.sources["docs"].settings.schedule.interval == 3600
    assert '# password = "secret-4"\n\n# Articles\n[sources.articles]' in desk.text
    desk.save(changed(desk.editor.view().text, ("sources", "orders"), None))
    assert "# Articles\n[sources.articles]" in desk.text and "orders" not in desk.table["sources"]
    with pytest.raises(JobError, match='called "staff" already'):
        desk.fill("sources", {"path": "docs"}, kind="files", name="staff")


def test_alias_table_is_checked_then_added_then_replaced(tmp_path):
    desk = Desk(tmp_path, "# Ours\n")
    for name, data, message in (("a.csv", b"one\n", "a.csv maps nobody"), ("../rules.py", b"a,b", "not a valid name")):
        with pytest.raises(JobError, match=message):
            desk.upload(name, data)
    assert desk.text == "# Ours\n"

    first = desk.upload("Names (2).csv", "from;to\r\njö;j@example.com\r\n".encode("utf-16"))
    second = desk.upload("Names (2).csv", b"a,b\nc,d\n")

    assert [(one.names, one.is_new) for one in (first, second)] == [(1, True), (2, False)]
    assert desk.table["aliasers"] == [{"type": "table", "file": "aliases/Names (2).csv"}]
    assert (desk.path.parent / second.file).read_bytes() == b"a,b\nc,d\n"


@pytest.mark.parametrize(
    ("sent", "message"),
    [({"acl.deny": "user:ann, user:bob"}, "one on each line"), ({"remove:acl": "on"}, "say who may read it")],
)
def test_form_that_would_open_a_source_by_a_slip_is_refused(desk, sent, message):
    with pytest.raises(JobError, match=message):
        desk.fill("sources.articles", sent)

    assert desk.text == JOB
    desk.fill("sources.articles", {"acl.deny": "user:ann\r\nuser:bob"})
    assert desk.table["sources"]["articles"]["acl"]["deny"] == ["user:ann", "user:bob"]


def test_typed_secret_closes_the_job_file_to_other_users(desk):
    desk.path.chmod(0o664)
    desk.change("FROM article", "FROM page")
    assert desk.path.stat().st_mode & 0o777 == 0o664

    desk.fill("sources.articles", {"password": "typed-in"})

    assert (desk.path.stat().st_mode & 0o777, "typed-in" in desk.text) == (0o660, True)


WAYS = {
    "inline": 'sources = { a = { type = "files", path = "a", acl = { allow = ["user:ann"] } } }\n',
    "dotted at the top": 'sources.a.type = "files"\nsources.a.path = "a"\nsources.a.acl.allow = ["user:ann"]\n',
    "dotted": '[sources.a]\ntype = "files"\npath = "a"\nacl.allow = ["user:ann"]\n\n# Next\n[target]\n',
    "sub-table": '[sources.a]\ntype = "files"\npath = "a"\n[sources.a.acl]\nallow = "user:ann"\n# Next\n[target]\n',
    "out of order": '[sources.a]\ntype = "files"\npath = "a"\n# Next\n[target]\n[sources.a.acl]\nallow = "user:ann"\n',
}


@pytest.mark.parametrize("text", WAYS.values(), ids=WAYS)
def test_forms_work_however_the_file_is_written_and_never_open_a_source(tmp_path, text):
    desk = Desk(tmp_path, text)

    assert desk.fill("sources.a", {"acl.allow": "", "acl.separator": " "}) == ["sources.a: its acl allows nobody"]
    desk.fill("sources.a", {"acl.separator": "", "extraction.timeout": "1m"})
    desk.fill("sources", {"path": "~nobody-at-all/b"}, kind="files", name="b.c")
    desk.fill("service", {})
    a = {"type": "files", "path": "a", "acl": {}, "extraction": {"timeout": "1m"}}
    assert desk.table["sources"] == {"a": a, "b.c": {"type": "files", "path": "~nobody-at-all/b"}}
    desk.fill("sources.a", {"remove:acl": "on"})
    assert desk.table["sources"]["a"]["acl"] == "source" and "service" not in desk.table
    assert desk.text.count("# Next") == text.count("# Next")


def test_list_keeps_its_comments_and_its_masked_addresses(tmp_path):
    urls = '[\n  "https://a.example/?token=secret-1",  # ours\n  "https://a.example:8443/@b",  # theirs\n]'
    desk = Desk(
        tmp_path,
        f'[sources.a]\ntype = "feed"\nacl = "public"\nurls = {urls}\nproxy = "u:secret-2@p:1"\n'
        '# headers = { a = "secret-3" }\n',
    )
    assert "secret-" not in desk.editor.view().text

    desk.fill("sources.a", {"urls": "https://a.example/c\nhttps://a.example/?token=***\nhttps://a.example:8443/@b"})

    assert '?token=secret-1",  # ours' in desk.text and '@b",  # theirs' in desk.text
    with pytest.raises(Conflict, match="type it again"):
        desk.change("a.example/?token", "b.example/?token")


@pytest.mark.parametrize(("first", "edited"), [("b", '["b"]'), ("a", '["a", "b"]')])
def test_entry_never_gets_the_secret_of_one_that_was_removed(tmp_path, first, edited):
    entry = '[[plugins]]\ncall = "a.py:b"\nsources = ["{}"]\noptions = {{ group = "{}" }}\n'
    sources = "".join(f'[sources.{name}]\ntype = "push"\n' for name in "ab")
    desk = Desk(tmp_path, sources + entry.format(first, "interns") + entry.format("b", "contractors"))

    with pytest.raises(JobError, match="type the secret again"):
        desk.save(changed(desk.editor.view().text, ("plugins", 0), None).replace('["b"]', edited))


def test_placeholder_does_not_follow_an_address(tmp_path):
    desk = Desk(tmp_path, JOB.replace('username = "feed"', 'username = "${WHO}"'))

    with pytest.raises(Forbidden, match="cannot be used with another address"):
        desk.change("//files/docs", "//other/docs")


def test_upload_overwrites_nothing_outside_its_folder(tmp_path):
    desk = Desk(tmp_path, "")
    (payroll := desk.path.with_name("payroll.csv")).write_text("kept")
    desk.fill("aliasers", {"file": str(payroll)}, kind="table")

    desk.upload("payroll.csv", b"a,b\n")

    assert (payroll.read_text(), desk.table["aliasers"][0]["file"]) == ("kept", "aliases/payroll.csv")


def test_secret_in_an_address_depends_on_that_address_alone(tmp_path):
    text = '[sources.a]\ntype = "feed"\nacl = "public"\nurls = ["https://a.example/?token=secret-1"]\n'
    desk = Desk(tmp_path, text + 'proxy = "http://u:secret-2@p:1"\n')

    desk.change('/?token=***"', '/news?token=***", "https://b.example/"')
    assert "/news?token=secret-1" in desk.text and "secret-2" in desk.text
    desk.change("acl", "verify_tls = false\nacl", drop_secrets=True)
    assert "secret-1" not in desk.text and "secret-2" in desk.text
    desk.change("@p:1", "@q:1", drop_secrets=True)
    assert desk.table["sources"]["a"]["proxy"] == "http://u@q:1"


COMMENTED = """\
[sources.a]
type = "files"
path = "a"
# Nightly is enough
schedule = "@daily"  # agreed with IT
include = [  # by type
  # Most of them
  "*.pdf",  # scans too
  '#*.doc',  # old
  "*.txt"
  # More to come
]
exclude = ["x", "y"]  # private
acl = { allow = ["public"], deny = ["user:eve"] }  # see the policy
"""


def test_reordered_list_keeps_each_comment_with_its_entry(tmp_path):
    desk = Desk(tmp_path, COMMENTED)

    desk.fill("sources.a", {"include": "*.txt\n#*.doc\n*.pdf", "exclude": "y\nx"})

    entries = ['"*.txt",', "'#*.doc',  # old", "# Most of them", '"*.pdf",  # scans too', "# More to come"]
    assert "\n  ".join(["include = [  # by type", *entries]) + '\n]\nexclude = ["y", "x"]  # private' in desk.text


@pytest.mark.parametrize(
    "sent",
    [
        {"schedule": ""},
        {"include": "", "exclude": ""},
        {"include": "*.odt\n*.txt"},
        {"include": "*.txt"},
        {"acl.deny": ""},
        {"remove:acl": "on"},
    ],
)
def test_no_comment_is_lost_when_a_field_is_cleared_or_shortened(tmp_path, sent):
    desk = Desk(tmp_path, COMMENTED)

    desk.fill("sources.a", sent)

    assert desk.table != tomllib.loads(COMMENTED)
    assert sorted(re.findall("# .*", desk.text)) == sorted(re.findall("# .*", COMMENTED))


@pytest.mark.parametrize(
    ("place", "start"),
    [
        ("name", "name ="),
        ("sources.articles.query", 'query = "SELECT * FROM article"'),
        ("sources.articles.acl.allow_groups[1]", "acl = { allow_groups"),
        ("sources.share.missing", "[sources.share]"),
        ("plugins[2].options.key", "options = { key"),
    ],
)
def test_place_of_an_error_is_found_in_the_text(place, start):
    text = JOB.replace("'SELECT * FROM orders'", '"""\n[sources.share]\nquery = 1 # [\n"""')

    assert text.split("\n")[line_of(text, place) - 1].startswith(start)
    assert line_of(text, "sources.share") == text.split("\n").index('type = "smb"')


def test_edits_of_one_edition_are_merged_with_their_comments():
    mine = COMMENTED.replace('path = "a"', 'path = "b"  # moved') + '[sources.mine]\ntype = "push"\n'
    theirs = COMMENTED.replace("Nightly", "Weekly").replace("@daily", "@weekly") + '[sources.theirs]\ntype = "push"\n'

    text, conflicts, nearby = merged(COMMENTED, mine, theirs, {})

    sources = tomllib.loads(text)["sources"]
    assert (sorted(sources), sources["a"]["path"], sources["a"]["schedule"]) == (
        ["a", "mine", "theirs"],
        "b",
        "@weekly",
    )
    assert "# moved\n# Weekly is enough" in text
    assert (conflicts, [one.name for one in nearby]) == ([], ["sources.a.schedule"])


def rules(*patterns):
    return "".join(f'[[aliasers]]\ntype = "extract"\npattern = "{one}"\n' for one in patterns)


@pytest.mark.parametrize(
    ("base", "mine", "theirs", "name"),
    [
        (
            COMMENTED,
            COMMENTED.replace("@daily", "@hourly"),
            COMMENTED.replace("@daily", "@weekly"),
            "sources.a.schedule",
        ),
        (COMMENTED, COMMENTED.replace("@daily", "@hourly"), "", "sources.a"),
        (COMMENTED, "", COMMENTED.replace("user:eve", "user:bob"), "sources.a"),
        (COMMENTED, COMMENTED.replace("user:eve", "user:ann"), COMMENTED.replace("eve", "bob"), "sources.a.acl.deny"),
        (rules("a", "b"), rules("c", "b"), rules("b", "a"), "aliasers"),
        (rules("a"), rules("a", "b"), rules("a", "c"), "aliasers[2]"),
        ("", "workers = 1", "workers = 2", "workers"),
    ],
)
def test_setting_that_both_changed_takes_the_chosen_value(base, mine, theirs, name):
    [conflict] = merged(base, mine, theirs, {}).conflicts

    assert conflict.name == name and conflict.shown(conflict.mine) != conflict.shown(conflict.theirs)
    for side, text in (("mine", mine), ("theirs", theirs)):
        assert tomllib.loads(merged(base, mine, theirs, {conflict.key: side}).text) == tomllib.loads(text)


def test_conflict_does_not_show_a_secret_that_was_typed():
    mine = '[target]\nurl = "https://u:secret-1@a"\ntoken = "secret-2"\nheaders = { a = "secret-3" }\nother = "x"\n'
    base = mine.replace("secret-", "old-")

    conflicts = [one for theirs in ("", base.replace("old", "new")) for one in merged(base, mine, theirs, {}).conflicts]
    conflicts += merged("", mine, '[target]\ntype = "local"', {}).conflicts

    assert len(conflicts) > 4 and "secret-" not in str([one.shown(one.mine) for one in conflicts])


def mapping(desk):
    with desk.job.components() as components:
        return components.aliasers[0].rename(["jörg", "ann"])


NAMES = "Konto;E-Mail\r\njörg;j@x\r\nann;a@x\r\n"


@pytest.mark.parametrize("stated", [None, "cp1252", "utf-8"])
@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("Users, HR & IT.csv", NAMES.encode("cp1252")),
        ("Übersicht #2 [neu] ${HOME}.CSV", NAMES.encode("utf-8-sig")),
        ("it's 100%.txt", NAMES.replace(";", "\t").encode("utf-16")),
        ("con.csv", NAMES.replace(";", ",").encode()),
        ("名" * 120 + ".xml", '<a><entry keyValue="jörg">j@x</entry><entry keyValue="ann">a@x</entry></a>'.encode()),
    ],
    ids=["Excel", "Excel as UTF-8", "Excel as Unicode text", "LibreOffice", "XML"],
)
def test_table_as_a_spreadsheet_saves_it_maps_its_names(tmp_path, name, data, stated):
    aliaser = f'[[aliasers]]\ntype = "table"\nfile = "old.csv"\nencoding = "{stated}"\n'
    desk = Desk(tmp_path, aliaser if stated else "")

    assert desk.upload(name, data, proposes=True).names == 2

    assert mapping(desk) == {"jörg": "j@x", "ann": "a@x"}
    assert re.fullmatch(r"aliases/(?!con\.)[^$]+", desk.table["aliasers"][0]["file"])


def test_byte_order_mark_beats_the_stated_encoding(tmp_path):
    desk = Desk(tmp_path, '[[aliasers]]\ntype = "table"\nfile = "t.csv"\nencoding = "cp1252"\n')
    for encoding in ("cp1252", "utf-8-sig", "utf-16", "utf-32"):
        (tmp_path / "t.csv").write_bytes("jörg,j@x\n".encode(encoding))
        desk.job.close_stale(age=0)

        assert mapping(desk) == {"jörg": "j@x", "ann": None}


def test_columns_that_are_not_evident_must_be_chosen(tmp_path):
    desk, data = Desk(tmp_path, ""), "Name,Account,Email\nJörg Maß,jörg,j@x\nAnn Lee,ann,a@x\n".encode()
    for choices, message in (
        ({}, "several columns could hold the names"),
        ({"old_column": "Login", "new_column": "3"}, "it has Name, Account, Email"),
        ({"old_column": "3", "new_column": "email"}, "another for the new ones"),
    ):
        with pytest.raises(JobError, match=message):
            desk.upload("users.csv", data, **choices)

    assert desk.upload("users.csv", data, old_column="account", new_column="3").examples[0] == ("jörg", "j@x")
    assert mapping(desk) == {"jörg": "j@x", "ann": "a@x"}


def test_upload_does_not_overwrite_the_file_of_another_aliaser(tmp_path):
    desk = Desk(tmp_path, "")
    desk.upload("users.csv", b"ann,a@x\n")

    assert desk.upload("Users.csv", b"a@x,b@x\n", aliaser=0).file == "aliases/Users-2.csv"
    assert mapping(desk)["ann"] == "a@x"


@pytest.mark.parametrize(
    ("url", "old", "new"),
    [
        ("postgresql://db/shop?user=a&password=secret-1", "shop?", "other?connect_timeout=5&"),
        ("jdbc:sqlserver://db;databaseName=shop;user=a;password={secret-1;x}", "=shop", "=other;loginTimeout=5"),
        ("jdbc:oracle:thin:a/secret-1@db:1521/shop", "/shop", "/other"),
        ("jdbc:db2://db:50000/shop:user=a;password=secret-1;", "/shop:", "/other:loginTimeout=5;"),
    ],
)
def test_password_in_any_form_of_url_survives_another_database_and_a_timeout(tmp_path, url, old, new):
    desk = Desk(tmp_path, f'[connections.a]\nurl = "{url}"\n')

    desk.change(old, new)

    assert desk.table["connections"]["a"]["url"] == url.replace(old, new)
    with pytest.raises(Conflict, match="type it again"):
        desk.change(re.search("[/@]db", url)[0], re.search("[/@]db", url)[0] + "x")


def test_password_cannot_become_a_value_that_a_query_reads_back(tmp_path):
    desk = Desk(tmp_path, '[connections.a]\nurl = "postgresql://db/shop?password=secret-1"\n')

    with pytest.raises(JobError, match="type the secret again"):
        desk.change("?password", "?application_name=;password")


def test_first_row_is_a_user_unless_it_is_known_or_said_to_hold_headings(tmp_path):
    desk = Desk(tmp_path, "")

    assert desk.upload("a.csv", b"login,jdoe\nann,a@x\n").names == 2
    assert desk.upload("a.csv", b"Konto,Adresse\nann,a@x\n", old_column="Konto", new_column="2").names == 1
    with pytest.raises(JobError, match="maps nobody"):
        desk.upload("a.csv", b"user,email\n")


def test_code_page_can_be_chosen(tmp_path):
    desk, data = Desk(tmp_path, ""), "jörg,j@x\nmüller,m@x\n".encode("cp850")
    with pytest.raises(JobError, match="or cp1252 text"):
        desk.upload("a.csv", data)

    assert desk.upload("a.csv", data, proposes=True).code_page == "cp1251"  # the first that fits, to be corrected
    assert desk.upload("a.csv", data, code_page="cp850").code_page == "cp850"
    assert mapping(desk)["jörg"] == "j@x"
