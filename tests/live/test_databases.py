"""Following PostgreSQL, MariaDB and MySQL."""

import pytest

from tests.live.following import following, with_a_pass, without_a_pass
from tests.service.served import until

JOINED = "SELECT a.id, a.title, a.content, w.name AS author FROM article a LEFT JOIN writer w ON w.id = a.writer"
WRITERS = """
CREATE TABLE writer (id INTEGER PRIMARY KEY, name VARCHAR(20));
INSERT INTO writer VALUES (7, 'Ada');
ALTER TABLE article ADD writer INTEGER;
UPDATE article SET writer = 7 WHERE id < 3;
"""


def test_edits_deletes_and_revocations_arrive_without_a_pass(live_shop):
    with following(live_shop.write()) as view, without_a_pass(view):
        live_shop.sql("UPDATE article SET content = 'toasted' WHERE id = 1")
        view.finds([1], "ann", "toasted")
        live_shop.sql("DELETE FROM reader WHERE name = 'bob' AND article = 1")
        view.finds([2], "bob")
        live_shop.sql("INSERT INTO article VALUES (4, 'Pita', 'flat', 0); INSERT INTO reader VALUES (4, 'ann')")
        view.finds([1, 4], "ann")
        live_shop.sql("UPDATE reader SET article = 2 WHERE name = 'cy'")
        view.finds([2], "cy")
        live_shop.sql("UPDATE article SET id = 5 WHERE id = 3")
        view.finds([1, 2, 4, 5])
        live_shop.sql("UPDATE article SET is_draft = 1 WHERE id = 2")
        view.finds([1, 4, 5])
        live_shop.sql("DELETE FROM article")  # reported by the source, so not held
        view.finds([])
    assert view.job.verify().status == "ok"


def test_a_joined_table_starts_a_pass_unless_the_job_traces_it(live_shop):
    live_shop.sql(WRITERS)
    live_shop.source["query"] = JOINED
    with following(live_shop.write()) as view:
        before = view.passes()
        live_shop.sql("UPDATE writer SET name = 'Grace'")
        view.finds([1, 2], query="author:Grace")
        assert view.passes() > before
    live_shop.source["trace"] = {"writer": {"columns": "id", "query": "SELECT id FROM article WHERE writer IN (:ids)"}}
    with following(live_shop.write()) as view, without_a_pass(view):
        live_shop.sql("UPDATE writer SET name = 'Edsger'")
        view.finds([1, 2], query="author:Edsger")


def test_a_view_is_followed_through_its_tables_and_when_it_is_replaced(live_shop):
    live_shop.sql("CREATE VIEW shown AS SELECT id, title, content FROM article")
    live_shop.source["query"] = "SELECT * FROM shown"
    with following(live_shop.write()) as view:
        live_shop.sql("UPDATE article SET content = 'toasted' WHERE id = 1")
        view.finds([1], query="toasted")
        view.settles()
        live_shop.sql("CREATE OR REPLACE VIEW shown AS SELECT id, title, content FROM article WHERE id < 3")
        view.finds([1, 2])


def test_a_truncated_table_of_grants_closes_every_document(live_shop):
    with following(live_shop.write()) as view:
        live_shop.sql("TRUNCATE TABLE reader")
        view.finds([], "bob")
        assert view.ids() == ["1", "2", "3"]


def test_a_new_column_reaches_every_document_and_later_changes_are_traced(live_shop):
    live_shop.source["query"] = "SELECT * FROM article"
    with following(live_shop.write()) as view:
        live_shop.sql("ALTER TABLE article ADD shelf VARCHAR(10) DEFAULT 'top'")
        view.finds([1, 2, 3], query="top")
        live_shop.sql("UPDATE article SET shelf = 'low' WHERE id = 2")
        view.finds([2], query="low")


def test_a_function_that_reads_a_table_makes_every_change_count(live_shop):
    is_postgres = live_shop.url.startswith("postgresql")
    query = "SELECT max(name) FROM owner WHERE owner.article = wanted"
    body = f"LANGUAGE sql STABLE AS '{query}'" if is_postgres else f"READS SQL DATA RETURN ({query})"
    live_shop.sql("CREATE TABLE owner (article INTEGER PRIMARY KEY, name TEXT); INSERT INTO owner VALUES (1, 'ann')")
    live_shop.sql(f"CREATE FUNCTION owner_of(wanted INTEGER) RETURNS TEXT {body}")
    live_shop.source |= {"query": "SELECT id, title, owner_of(id) AS name FROM article", "children": {}}
    with following(live_shop.write()) as view:
        assert view.ids("ann") == ["1"]
        live_shop.sql("DELETE FROM owner")
        view.finds([], "ann")
        with with_a_pass(view):  # the function could read this table too
            live_shop.sql("UPDATE article SET title = 'Spelt' WHERE id = 1")


def test_a_query_that_reads_the_clock_falls_back_to_passes(live_shop):
    live_shop.sql("ALTER TABLE reader ADD ends TIMESTAMP NULL")
    readers = "SELECT article, name FROM reader WHERE article IN (:ids) AND (ends IS NULL OR ends > now())"
    live_shop.source |= {"children": {"readers": {"query": readers, "parent": "article"}}, "fallback_interval": "1s"}
    with following(live_shop.write(), "passes") as view:
        assert "depends on the time" in view.statuses()["sources.articles"].reason
        live_shop.sql("UPDATE reader SET ends = now() + INTERVAL '2' SECOND WHERE name = 'ann'")
        view.finds([], "ann")


def test_a_live_directory_takes_a_membership_away(live_shop):
    live_shop.sql(
        "CREATE TABLE member (group_name VARCHAR(9), member VARCHAR(9), PRIMARY KEY (group_name, member));"
        "INSERT INTO member VALUES ('bakers', 'ann'), ('bakers', 'bob')"
    )
    live_shop.source |= {"children": {}, "acl": {"allow": ["group:bakers"]}, "live": False}
    staff = {"type": "sql", "url": live_shop.url, "query": "SELECT * FROM member", "live": True}
    live_shop.job["directories"] = {"staff": staff}
    with following(live_shop.write()) as view:
        view.finds([1, 2, 3], "bob")
        live_shop.sql("DELETE FROM member WHERE member = 'bob'")
        view.finds([], "bob")
        assert view.ids("ann") == ["1", "2", "3"]


KEYS = {
    "postgresql": [
        ("uuid", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'"),
        ("numeric(9, 3)", "1.5"),
        ("char(6)", "'é|%'"),
        ("bytea", "'\\x00ff'"),
        ("timestamptz", "'2024-05-06 07:08:09.1+02'"),
        ("date", "'0044-03-15 BC'"),
    ],
    "mysql": [
        ("bigint unsigned", "18446744073709551615"),
        ("decimal(9, 3)", "-1.5"),
        ("varchar(9) character set latin1", "'é€|%'"),
        ("binary(4)", "x'00ff'"),
        ("datetime(3)", "'2024-05-06 07:08:09.1'"),
        ("char(6)", "'ab  '"),
    ],
}


def test_keys_of_many_types_give_the_ids_that_a_scan_gives(live_shop):
    kinds = KEYS["postgresql" if live_shop.url.startswith("postgresql") else "mysql"]
    names = [f"k{at}" for at in range(len(kinds))]
    columns = ", ".join(f"{name} {kind}" for name, (kind, _) in zip(names, kinds, strict=True))
    live_shop.sql(f"CREATE TABLE odd (title TEXT, extra JSON, {columns}, PRIMARY KEY ({', '.join(names)}))")
    query = f"SELECT title, {', '.join(names)} FROM odd"
    live_shop.source |= {"query": query, "id": names, "children": {}, "acl": "public"}
    with following(live_shop.write()) as view, without_a_pass(view):
        live_shop.sql(f"""INSERT INTO odd VALUES ('one', '{{"a": 1}}', {", ".join(value for _, value in kinds)})""")
        until(view.ids)
        view.converges()
        live_shop.sql("DELETE FROM odd")
        view.finds([])


def test_a_grant_that_spells_its_parent_otherwise_is_still_revoked(binlog_shop):
    binlog_shop.sql(
        "CREATE TABLE page (id VARCHAR(9) PRIMARY KEY, title TEXT); CREATE TABLE seer (page VARCHAR(9), name TEXT);"
        "INSERT INTO page VALUES ('abc', 'Plan'); INSERT INTO seer VALUES ('ABC', 'ann')"
    )
    query = "SELECT id, title, (SELECT max(name) FROM seer WHERE page = page.id) AS name FROM page"
    binlog_shop.source |= {"query": query, "children": {}}
    with following(binlog_shop.write()) as view:
        assert view.ids("ann") == ["abc"]
        binlog_shop.sql("DELETE FROM seer")
        view.finds([], "ann")


def test_a_cascade_that_the_binlog_does_not_show_is_noticed(binlog_shop):
    binlog_shop.sql(
        "CREATE TABLE team (id INTEGER PRIMARY KEY); INSERT INTO team VALUES (1), (2);"
        "CREATE TABLE person (name VARCHAR(20) PRIMARY KEY, team INTEGER,"
        " FOREIGN KEY (team) REFERENCES team (id) ON DELETE CASCADE);"
        "INSERT INTO person VALUES ('ann', 1), ('bob', 2), ('cy', 1);"
        "ALTER TABLE reader ADD FOREIGN KEY (name) REFERENCES person (name) ON DELETE CASCADE;"
        "ALTER TABLE reader ADD FOREIGN KEY (article) REFERENCES article (id) ON DELETE CASCADE"
    )
    with following(binlog_shop.write()) as view:
        with without_a_pass(view):
            binlog_shop.sql("DELETE FROM article WHERE id = 3")
            view.finds([1, 2])
        binlog_shop.sql("DELETE FROM team WHERE id = 2")
        view.finds([], "bob")


@pytest.mark.parametrize(
    "statement",
    [
        "SET SESSION binlog_format = STATEMENT; DELETE FROM reader WHERE name = 'bob'",
        "SET SESSION binlog_row_image = MINIMAL; UPDATE reader SET name = 'dan' WHERE name = 'bob'",
        "XA START 'x'; DELETE FROM reader WHERE name = 'bob'; XA END 'x'; XA PREPARE 'x'; DO SLEEP(0.3); XA COMMIT 'x'",
        "XA START 'x'; DELETE FROM reader WHERE name = 'bob'; XA END 'x'; XA COMMIT 'x' ONE PHASE",
        "SET @a = 1 /*!80020 , binlog_transaction_compression = ON */; DELETE FROM reader WHERE name = 'bob'",
        "/*M! SET STATEMENT max_statement_time = 9 FOR */ TRUNCATE reader",
        "ALTER TABLE reader ENGINE = MyISAM; DO SLEEP(1); DELETE FROM reader WHERE name = 'bob'",
        "CREATE TABLE fewer AS SELECT * FROM reader WHERE name <> 'bob'; RENAME TABLE reader TO old, fewer TO reader",
    ],
    ids=["statement", "minimal", "xa", "xa in one phase", "compressed", "with settings", "myisam", "swapped"],
)
def test_a_revocation_arrives_however_the_binlog_holds_it(binlog_shop, statement):
    with following(binlog_shop.write()) as view:
        binlog_shop.sql(statement)
        view.finds([], "bob")
        view.settles()
        binlog_shop.sql("DELETE FROM reader WHERE name = 'ann'")
        view.finds([], "ann")


def test_a_delete_that_lacks_its_parents_key_starts_a_pass(postgres_shop):
    postgres_shop.sql("ALTER TABLE reader DROP CONSTRAINT reader_pkey, ADD number SERIAL PRIMARY KEY")
    notes = postgres_shop.json("check")["parts"]["sources.articles.live"]["notes"]
    assert any("ALTER TABLE reader REPLICA IDENTITY FULL;" in note for note in notes)
    with following(postgres_shop.write()) as view:
        postgres_shop.sql("UPDATE reader SET article = 3 WHERE name = 'ann'")
        view.finds([3], "ann")
        postgres_shop.sql("DELETE FROM reader WHERE name = 'bob'")
        view.finds([], "bob")
    postgres_shop.sql("ALTER TABLE reader REPLICA IDENTITY FULL")
    with following(postgres_shop.write()) as view, without_a_pass(view):
        postgres_shop.sql("DELETE FROM reader WHERE name = 'ann'")
        view.finds([], "ann")


@pytest.mark.parametrize("through_root", [False, True])
def test_partitions_are_traced_as_their_table(postgres_shop, through_root):
    postgres_shop.sql(
        "DROP TABLE reader; DROP PUBLICATION indexfeed;"
        "CREATE TABLE reader (article INTEGER, name TEXT, PRIMARY KEY (article, name)) PARTITION BY LIST (name);"
        "CREATE TABLE reader_a PARTITION OF reader FOR VALUES IN ('ann');"
        "CREATE TABLE reader_b PARTITION OF reader DEFAULT;"
        "INSERT INTO reader VALUES (1, 'ann'), (1, 'bob');"
        f"CREATE PUBLICATION indexfeed FOR TABLE article, reader WITH (publish_via_partition_root = {through_root})"
    )
    with following(postgres_shop.write()) as view:
        with without_a_pass(view):
            postgres_shop.sql("DELETE FROM reader WHERE name = 'bob'")
            view.finds([], "bob")
        postgres_shop.sql("ALTER TABLE reader DETACH PARTITION reader_a")
        view.finds([], "ann")


def test_a_table_that_leaves_the_publication_is_found_by_passes(postgres_shop):
    postgres_shop.sql("DROP PUBLICATION indexfeed; CREATE PUBLICATION indexfeed FOR TABLE article, reader")
    postgres_shop.source["fallback_interval"] = "1s"
    with following(postgres_shop.write()) as view:
        postgres_shop.sql("ALTER PUBLICATION indexfeed DROP TABLE reader")
        view.settles("passes")
        postgres_shop.sql("DELETE FROM reader WHERE name = 'bob'")
        view.finds([], "bob")
        postgres_shop.sql("ALTER PUBLICATION indexfeed ADD TABLE reader")
        view.settles("following")


def test_a_joined_grant_that_is_spelt_otherwise_takes_its_document_with_it(live_shop):
    kind, spelling = ("CHAR(9)", "abc") if live_shop.url.startswith("postgresql") else ("VARCHAR(9)", "ABC")
    live_shop.sql(
        f"CREATE TABLE page (id VARCHAR(9) PRIMARY KEY); CREATE TABLE seer (page {kind} PRIMARY KEY, name TEXT);"
        f"INSERT INTO page VALUES ('abc'), ('x'); INSERT INTO seer VALUES ('{spelling}', 'ann'), ('x', 'bob')"
    )
    live_shop.source |= {"query": "SELECT id, name FROM page JOIN seer ON seer.page = page.id", "children": {}}
    with following(live_shop.write()) as view:
        assert view.ids("ann") == ["abc"]
        live_shop.sql("DELETE FROM seer WHERE name = 'ann'")
        view.finds([], "ann")


def test_a_partition_that_lacks_its_tables_replica_identity_starts_a_pass(postgres_shop):
    postgres_shop.sql(
        "DROP TABLE reader; ALTER PUBLICATION indexfeed SET (publish_via_partition_root = true);"
        "CREATE TABLE reader (number INTEGER PRIMARY KEY, article INTEGER, name TEXT) PARTITION BY RANGE (number);"
        "CREATE TABLE reader_a PARTITION OF reader DEFAULT; ALTER TABLE reader REPLICA IDENTITY FULL;"
        "INSERT INTO reader VALUES (1, 1, 'bob')"
    )
    with following(postgres_shop.write()) as view:
        postgres_shop.sql("DELETE FROM reader")
        view.finds([], "bob")
