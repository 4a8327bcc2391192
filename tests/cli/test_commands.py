import json
import re
import subprocess
import sys
import tomllib

import pytest
from typer.testing import CliRunner

from indexfeed import Job
from indexfeed.cli import app
from tests.servers.postgres import PASSWORD
from tests.world.world import counts

LIBRARY = """
CREATE TABLE writer (writer_id INTEGER PRIMARY KEY, first_name TEXT, last_name TEXT, password_hash TEXT);
CREATE TABLE "Order Book" (
    "ISBN" TEXT PRIMARY KEY, "select 100%" TEXT, subject TEXT, body TEXT, updated_at TIMESTAMP, owner TEXT,
    writer_id INTEGER REFERENCES writer (writer_id));
CREATE TABLE keyless (note TEXT);
INSERT INTO writer VALUES (1, 'Jane', 'Austen', 'hunter2');
INSERT INTO "Order Book" VALUES ('x-1', 'y', 'Emma', 'A matchmaker', '2024-01-31 09:30:00', 'ann', 1);
"""


def test_init_writes_a_job_that_works_as_it_is(any_shop, monkeypatch):
    shop = any_shop
    shop.sql(LIBRARY)
    shop.job = None
    monkeypatch.chdir(shop.folder)

    written = shop.json("init", "shop.db" if shop.is_sqlite else shop.url)

    assert sorted(written["sources"]) == ["order_book", "writer"]
    assert (shop.json("check")["status"], shop.json("sync")["added"]) == ("ok", 2)
    book = shop.hit("x-1")
    assert (book["title"], book["snippet"], shop.hit("1")["title"]) == ("Emma", "A matchmaker", "Jane Austen")
    assert (book["fields"]["writer"], book["fields"]["modified"]) == ("Jane Austen", "2024-01-31T09:30:00")
    assert shop.ids(query="hunter2") == []
    assert 'allow_users = "owner"' in shop.path.read_text()
    assert "already exists" in shop.error("init", shop.url)


def test_init_names_the_tables_that_it_passes_over_and_shows_how_to_name_a_server(shop, monkeypatch):
    shop.sql(LIBRARY)
    shop.job = None
    monkeypatch.chdir(shop.folder)

    shop.json("init", "shop.db")

    text = shop.path.read_text()
    assert "got no source: keyless\n" in text
    shop.path.write_text(re.sub(r"(?m)^# (\[target|\w+ = )", r"\1", text))
    assert tomllib.loads(shop.path.read_text())["target"]["type"] == "opensearch"
    assert Job.load(shop.path)


def test_init_has_the_text_taken_out_of_an_html_column(shop, monkeypatch):
    shop.sql("CREATE TABLE post (id INTEGER PRIMARY KEY, body_html TEXT)")
    shop.sql("INSERT INTO post VALUES (1, '<meta charset=latin1><p>Crêpes &amp; <b>чай</b></p>'), (2, NULL)")
    shop.job = None
    monkeypatch.chdir(shop.folder)

    shop.json("init", "shop.db")

    assert (shop.json("sync")["added"], shop.hit("1")["snippet"], shop.ids(query="p")) == (2, "Crêpes &amp; чай", [])


def test_init_says_where_a_missing_password_goes(pg_shop):
    pg_shop.job = None

    message = pg_shop.error("init", pg_shop.url.replace("postgres@", "somebody@"), status=1)

    assert message.endswith("put the password in the environment variable INDEXFEED_DB_PASSWORD")


def test_init_keeps_the_password_out_of_the_file(pg_shop):
    pg_shop.sql(LIBRARY)
    pg_shop.job = None

    result = pg_shop.run("init", pg_shop.url.replace("@", f":{PASSWORD}@"))

    assert "INDEXFEED_DB_PASSWORD" in result.stdout
    assert PASSWORD not in result.output + pg_shop.path.read_text()


@pytest.mark.parametrize(
    "arguments",
    [["check"], ["plan"], ["status"], ["runs"], ["failures"], ["search", "*"], ["explain", "articles", "1"]],
)
def test_looking_at_a_new_job_leaves_no_trace(any_shop, arguments):
    shop = any_shop.stock()

    assert shop.run(*arguments).exit_code == 0
    assert not (shop.folder / ".indexfeed").exists()


def test_check_shows_documents_with_their_readers(shop):
    [first, *_] = shop.stock().json("check")["parts"]["sources.articles"]["samples"]

    assert (first["id"], first["title"], first["allow"]) == ("1", "Rye bread", ["user:ann"])


def with_a_directory(shop, group):
    shop.stock().job["directories"] = {
        "staff": {"type": "sql", "url": shop.url, "query": f"SELECT '{group}' AS group_name, 'di' AS member"}
    }


@pytest.mark.parametrize("command", [["search", "*"], ["explain", "articles", "2"]])
def test_user_whom_no_directory_lists_is_pointed_out(shop, command):
    with_a_directory(shop, "bakers")
    shop.json("sync")

    said = [shop.run(*command, *reader).stderr for reader in (["--as", "dj"], ["--as", "di"], ["--anonymous"], [])]

    assert said == ["no directory lists user:dj, who is therefore in no group\n", "", "", ""]


def test_join_that_repeats_ids_is_told_of_merge(shop):
    shop.stock().source["query"] = "SELECT * FROM article, (SELECT 'a' AS tag UNION SELECT 'b') ORDER BY id"

    assert "1: it is listed more than once; to make one document" in shop.run("check").stdout
    assert "the source lists this id more than once" in shop.run("plan").stdout
    shop.json("sync", status=3)
    assert [failure["reason"].endswith("set merge = true") for failure in shop.json("failures")] == [True] * 3


@pytest.mark.parametrize("path", ["/srv/docs/hr/pay.txt", "hr\\pay.txt", "\\\\fs1\\docs\\hr\\pay.txt"])
def test_explain_suggests_the_id_for_a_whole_path(shop, path):
    shop.source["query"] = "SELECT 'hr/pay.txt' AS id UNION SELECT 'pay.txt'"
    shop.sql("CREATE TABLE unused (id)")
    shop.json("sync")

    found = shop.json("explain", "articles", path)

    assert (found["state"], found["reason"].endswith('did you mean "hr/pay.txt"?')) == ("unknown", True)


def test_plan_says_who_gains_and_loses_and_changes_nothing(any_shop):
    shop = any_shop.stock()
    shop.json("sync")
    shop.sql("UPDATE article SET owner = 'di' WHERE id = 1; UPDATE article SET blocked = 'di' WHERE id = 3")

    access = {one["principal"]: (one["gains"], one["loses"]) for one in shop.json("plan")["access"]}

    assert access == {"user:di": (1, 1), "user:ann": (0, 1), "user:cy": (1, 0)}
    assert (shop.ids("--as", "ann"), len(shop.json("runs")), shop.json("sync")["acl_updated"]) == (["1"], 1, 2)


def test_held_deletes_need_attention_and_can_be_reviewed(shop):
    shop.stock().json("sync")
    shop.sql("DELETE FROM article")
    assert counts(shop.json("plan", status=3)) == {"held": 3}
    assert shop.json("sync", "--approve-deletes", status=3)["held"] == 3

    assert shop.json("status")["sources"]["articles"]["held_ids"] == ["1", "2", "3"]
    assert "held in articles: 1, 2, and 1 more" in shop.run("status", "--limit", "2").stdout
    assert (shop.json("sync", "--approve-deletes")["deleted"], shop.ids()) == (3, [])


def test_failing_source_does_not_stop_the_others(shop):
    shop.stock().job["sources"] = {"broken": shop.source | {"url": "sqlite:///gone.db"}, "articles": shop.source}

    report = shop.json("sync", status=1)

    assert [(one["status"], one["added"]) for one in report["sources"].values()] == [("failed", 0), ("ok", 3)]
    assert [failure["source"] for failure in shop.json("failures")] == ["broken"]
    assert list(shop.json("sync", "articles")["sources"]) == ["articles"]


def test_sync_prints_a_summary_table(shop):
    assert [line.split() for line in shop.stock().run("sync").stdout.splitlines()] == [
        ["source", "added", "updated", "acl", "unchanged", "deleted", "held", "skipped", "failed", "status"],
        ["articles", "3", "0", "0", "0", "0", "0", "0", "0", "ok"],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sync", "artcles"], 'has no source "artcles"; did you mean "articles"?'),
        (["sync", "--changes"], "needs a source with a change feed"),
        (["sync", "-D", "a=b"], "no effect without --resolve-placeholders"),
        (["search", "*", "--as", "ann", "--anonymous"], "not both"),
        (["search", "*", "--as", ""], "is not a user's name"),
        (["search", "*", "--limit", "-1"], "the limit must be between"),
        (["search", "*", "--sort", "colour"], 'cannot sort by "colour"'),
        (["explain", "nope", "1"], 'has no source "nope"'),
    ],
)
def test_bad_usage_gets_one_message(shop, arguments, message):
    shop.stock().json("sync")

    assert message in shop.error(*arguments)


def test_error_is_also_the_json_value(shop):
    assert "has no source" in shop.json("status", "nope", status=2)["error"]


def test_users_text_is_never_markup_or_a_control_code(shop):
    shop.stock().sql(
        "UPDATE article SET headline = '[bold]x[/red]' || char(27) || '[2J', body = '<b>x</b> :smile:' WHERE id = 1"
    )
    shop.json("sync")

    printed = shop.run("search", "x", "--facet", "title").stdout

    assert (printed.count("[bold]x[/red]\\x1b[2J"), printed.count("<b>x</b> :smile:")) == (2, 1)
    assert "\x1b" not in printed + shop.run("check").stdout


def test_common_options_may_stand_before_the_command(shop):
    result = CliRunner().invoke(app, ["-c", str(shop.stock().write()), "--json", "sync"])

    assert json.loads(result.stdout)["added"] == 3


def test_help_cuts_off_no_command():
    assert "..." not in CliRunner().invoke(app, ["--help"]).stdout.partition("Commands:")[2]


def test_help_loads_no_heavy_library():
    code = "import sys, indexfeed.cli; print(sorted({'sqlalchemy', 'pydantic', 'tantivy'} & set(sys.modules)))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_first_sync_after_an_acl_that_only_denies_warns(shop):
    shop.stock().json("sync")
    shop.source["acl"] = {"deny_users": "blocked"}

    said = ["allows nobody" in shop.run("sync").output for _ in range(2)]

    assert said == [True, False]


def test_row_without_an_id_is_not_called_a_failed_listing(shop):
    shop.bulk(3).json("sync")
    shop.sql("UPDATE article SET id = NULL WHERE id = 2")

    report = shop.json("sync", status=3)

    assert (report["deleted"], report["failed"]) == (1, 1)
    assert "row 2 of the query has no id: id is NULL" in report["sources"]["articles"]["notes"]
