"""`indexfeed exposure`: its queries, folders and CSV."""

import csv
import io
import shutil
import subprocess

import pytest
from python_calamine import CalamineWorkbook

from indexfeed.query.exposure.folders import FolderWalk, _in_archive, _in_url
from indexfeed.query.exposure.spreadsheet import as_text
from tests.conftest import need
from tests.share import zipped

RISKY = [
    "=1+1", "+1+1", "-1+1", "@SUM(1)", " =1+1", "\t=1+1", "\uff1d1+1", "007", "1e5", "1E+5", "1,5", "1.000",
    "$5", "5 €", "1/2", "1 1/2", "3-4", "2024-01-31", "31.1.2024", "2024-01-31T10:00:00", "10:30", "10:30 PM", "MARCH1",
    "SEPT2", "3 Mar", "1. März 2024", "Jan 5, 2024", "TRUE", "false", "WAHR", "#N/A", "12345678901234567890", "'quoted",
    '"quoted"', "\uff11\uff12", "12%", "(5)",
]  # fmt: skip
HARMLESS = ["Gehälter für Müller", "日本語", "hr/pay 2024.pdf", "a1.txt", "marketing/2024.pdf", 'a, "b"; c', "a\nb"]


@pytest.fixture
def bakery(shop):
    shop.stock().sql("CREATE TABLE member AS SELECT 'bakers' AS group_name, 'dee' AS member")
    shop.sql("INSERT INTO member VALUES ('bakers', 'cy'), ('bakers', 'bob'), ('clerks', 'eve'), ('clerks', 'flo')")
    shop.job["directories"] = {"staff": {"type": "sql", "url": shop.url, "query": "SELECT * FROM member"}}
    return shop


def folders(report):
    return [(one["folder"], one["readers"]["people"], one["exposed"], one["total"]) for one in report["folders"]]


def test_documents_come_by_their_readers_and_rows_have_no_folders(bakery):
    bakery.sql("UPDATE article SET id = 'a/' || id")
    bakery.json("sync")

    report, result = bakery.json("exposure"), bakery.run("exposure", "--limit", "1")

    assert [(one["id"], one["title"], one["readers"]["people"]) for one in report["documents"]] == [
        ("a/3", "Bagel", 4),
        ("a/2", "Brioche", 3),
        ("a/1", "Rye bread", 1),
    ]
    assert folders(report) == [("", 4, 1, 3)]
    assert "3 documents: 0 public, 0 that nobody can read. The directories know 5 people." in result.stdout
    assert "group:bakers (2 people), group:clerks (2 people). Denies keep out 1 person: user:cy." in result.stdout
    assert result.stderr == "this lists 1 of 3 documents; --limit lists more\n"


def test_source_can_be_chosen_and_public_comes_first(bakery):
    bakery.job["sources"]["open"] = bakery.source | {"acl": "public", "query": "SELECT * FROM article WHERE id = 1"}
    bakery.json("sync")

    assert [one["source"] for one in bakery.json("exposure")["documents"]] == ["open", *["articles"] * 3]
    report = bakery.json("exposure", "--source", "articles", "sour")
    assert ([one["id"] for one in report["documents"]], report["total"], report["notes"]) == (["1"], 1, [])


def test_ledger_on_a_server_gives_the_same_report(bakery, postgres, mariadb):
    reports = []
    for number, server in enumerate([postgres, mariadb]):
        bakery.job |= {"ledger": server.new_database(), "target": {"type": "local", "path": f"index{number}"}}
        bakery.json("sync")
        reports.append(bakery.json("exposure", "bagel OR rye"))

    assert reports[0] == reports[1]
    assert [(one["id"], one["readers"]["people"]) for one in reports[0]["documents"]] == [("3", 4), ("1", 1)]


def test_job_that_has_not_run_has_an_empty_report(shop):
    assert shop.stock().json("exposure", "salary")["total"] == 0


def test_mistakes_are_named(bakery):
    bakery.json("sync")

    assert 'has no source "artcles"' in bakery.error("exposure", "--source", "artcles")
    assert "give the query once" in bakery.error("exposure", "a", "--query", "b")
    assert "--csv or --json" in bakery.error("exposure", "--csv", "--json")
    assert "the limit must be between" in bakery.error("exposure", "--limit", "-1")
    assert "the limit is" in bakery.error("exposure", "x" * 100_000)


def test_target_that_cannot_be_searched_has_a_report_but_takes_no_query(bakery):
    bakery.job["target"] = {"type": "jsonl", "path": "out"}
    bakery.json("sync")

    assert [one["id"] for one in bakery.json("exposure")["documents"]] == ["3", "2", "1"]
    assert "cannot be searched; leave the query out" in bakery.error("exposure", "bagel")


@pytest.mark.parametrize(
    "engine", ["local", *(pytest.param(one, marks=pytest.mark.engines) for one in ("opensearch", "solr"))]
)
def test_query_ranks_all_of_its_hits_however_badly_they_match(shop, request, engine):
    if engine != "local":
        shop.job["target"] = request.getfixturevalue(engine).new_index()
    count = 10_100 if engine == "opensearch" else 1200  # OpenSearch cannot page beyond 10,000
    shop.bulk(count).sql(
        "ALTER TABLE article ADD owner; UPDATE article SET owner = 'ann', content = 'salary salary';"
        "UPDATE article SET owner = 'ann,bob', content = 'a long text that names one salary' WHERE id = 999;"
        "UPDATE article SET owner = 'ann,bob,cy', content = 'lunch' WHERE id = 5"
    )
    shop.source["acl"] = {"allow_users": "owner"}
    shop.json("sync")

    report = shop.json("exposure", "--query", "salaries", "--limit", "2")

    assert [(one["id"], one["title"]) for one in report["documents"]] == [("999", "Article 999"), ("1", "Article 1")]
    assert (report["total"], folders(report), report["notes"]) == (count - 1, [("", 2, 1, count - 1)], [])
    for query in ('"one salary" OR lunch', "-salary", "id:5", "nothing"):
        assert shop.json("exposure", "--query", query)["total"] == shop.json("search", "--", query)["total"]


def test_folder_is_as_open_as_its_most_open_document_and_says_how_many_are(share):
    share.source["acl"] = {"allow": ["user:ann"]}
    share.plug_in(
        "def rule(doc):\n"
        "    doc.acl.allow |= {'public'} if 'open' in doc.id else {'user:bob'} if 'team' in doc.id else set()\n"
        "    return doc\n",
        fenced=False,
    )
    share.fill(
        "a/b/open1.txt", "a/b/open2.txt", "a/b/shut.txt", "a/c/open.txt", "a.txt", "a b/team.txt", "x/y/z/shut.txt"
    )
    share.put("hr/box.zip", zipped({"team1.txt": "salary", "team2.txt": "words", "in/shut.txt": "salary"}))
    share.sync()

    assert folders(share.json("exposure")) == [
        ("a/", None, 3, 4),
        ("a/b/", None, 2, 3),
        ("a/c/", None, 1, 1),
        ("", 2, 3, 11),
        ("hr/box.zip!/", 2, 2, 3),
        ("a b/", 2, 1, 1),
        ("hr/box.zip!/in/", 1, 1, 1),
        ("hr/", 1, 1, 4),
        ("x/y/z/", 1, 1, 1),
    ]
    assert folders(share.json("exposure", "salary")) == [("hr/box.zip!/", 2, 1, 2), ("hr/box.zip!/in/", 1, 1, 1)]


@pytest.mark.parametrize(
    ("span", "ids", "expected"),
    [
        (_in_url, ["https://a/", "https://a/hr/?to=/x/y", "https://a/hr/pay"], ["https://a/hr/", "https://a/"]),
        (_in_archive, ["a/1", "a/2!/b/c", "a/2!/d"], ["a/2!/b/", "a/2!/", ""]),
    ],
)
def test_sites_have_their_paths_as_folders_and_other_sources_their_archives(span, ids, expected):
    found = []
    walk = FolderWalk(span, found.append)

    for id in ids:
        walk.add(id, id.partition("!/")[0] if "!/" in id else None, 2, "acl")
    walk.finish()

    assert [folder.prefix for folder in found] == expected


def test_only_text_that_a_spreadsheet_could_misread_is_marked():
    assert [as_text(text) for text in RISKY] == [f"'{text.replace(chr(9), chr(9) + chr(39))}" for text in RISKY]
    assert [as_text(text) for text in HARMLESS] == HARMLESS
    assert as_text("a;=1+1;b\n@c") == "a;'=1+1;b\n'@c"


@pytest.mark.parametrize("options", ["44,34,76", "44,34,76,1,,1033,false,true", "44/59/9,34,76,1,,1031,false,true"])
def test_text_stays_text_in_libreoffice(shop, options):
    """Opened as UTF-8 with the defaults, and looking for special numbers in English and in German."""
    need(shutil.which("soffice"), "LibreOffice")
    texts = [*RISKY, *HARMLESS]
    values = ", ".join(f"('{text}', '{text}')" for text in (one.replace("'", "''") for one in texts))
    shop.sql(f"CREATE TABLE article (id TEXT, title TEXT); INSERT INTO article VALUES {values}")
    shop.source["acl"] = {"allow": ["user:jürgen"]}
    shop.json("sync")
    data = shop.run("exposure", "--csv", "--limit", "99").stdout_bytes
    (shop.folder / "report.csv").write_bytes(data)

    command = ["soffice", f"-env:UserInstallation={(shop.folder / 'profile').as_uri()}", "--headless"]
    command.append(f"--infilter=CSV:{options}")
    subprocess.run([*command, "--convert-to", "xlsx", "report.csv"], cwd=shop.folder, check=True, capture_output=True)

    written = list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))
    opened = (
        CalamineWorkbook.from_path(shop.folder / "report.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    assert data.startswith(b"\xef\xbb\xbf")
    assert sorted(row[2] for row in written[1:-1]) == sorted(map(as_text, texts))
    assert [row[:6] + row[11:] for row in opened] == [row[:6] + row[11:] for row in written]
    assert {(row[6], row[11]) for row in opened[1:]} == {(1, "It allows user:jürgen.")}
