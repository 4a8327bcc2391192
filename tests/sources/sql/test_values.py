"""Values arrive exact."""

import pytest

from tests.world.world import counts


def test_mariadb_values_keep_their_types(maria_shop):
    maria_shop.sql("""
        SET sql_mode = '';
        CREATE TABLE article (
            id BIGINT UNSIGNED, price DECIMAL(40, 10), open BOOLEAN, flag BIT(1), day DATE, at DATETIME(6), span TIME,
            uid UUID, doc JSON, words LONGTEXT, never DATE, half DATETIME
        );
        INSERT INTO article VALUES (
            18446744073709551615, 123456789012345678901234567890.0000000001, true, 0, '1000-01-01',
            '2024-01-31 09:30:00.000001', '-838:59:59', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": 1.10}', 'é😀',
            '0000-00-00', '2024-00-00'
        )""")

    report = maria_shop.json("sync")

    assert maria_shop.hit("18446744073709551615")["fields"] == {
        "id": 18446744073709551615, "price": "123456789012345678901234567890.0000000001", "open": True, "flag": False,
        "day": "1000-01-01", "at": "2024-01-31T09:30:00.000001", "span": "-838:59:59",
        "uid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "doc": '{"a": 1.10}', "words": "é😀",
    }  # fmt: skip
    assert "never: left out, as its value '0000-00-00'" in report["sources"]["articles"]["notes"][-1]
    assert counts(maria_shop.json("sync")) == {"unchanged": 1}


@pytest.mark.parametrize(
    ("stored", "indexed"),
    [
        ("2024-01-31 09:30:00", "2024-01-31T09:30:00+01:00"),
        ("2024-10-27 02:30:00", "2024-10-27T02:30:00+02:00"),
        ("2024-03-31 02:30:00", "2024-03-31T02:30:00+01:00"),
        ("1800-01-01 00:53:28", "1800-01-01T00:00:00Z"),
        ("0001-01-01 00:00:00", "0001-01-01T00:00:00"),
    ],
)
def test_timestamp_without_a_zone_gets_the_sources_and_a_date_keeps_its_day(each_shop, stored, indexed):
    type = "TIMESTAMP" if each_shop.url.startswith("postgres") else "DATETIME"
    each_shop.sql(f"CREATE TABLE article (id INTEGER, at {type}, modified TEXT, day DATE)")
    each_shop.sql(f"INSERT INTO article VALUES (1, '{stored}', '{stored}', '2024-01-01')")
    each_shop.source["timezone"] = "europe/berlin"

    each_shop.json("sync")

    assert each_shop.hit("1")["fields"] == {"id": 1, "at": indexed, "modified": indexed, "day": "2024-01-01"}


def test_blob_goes_to_text_extraction_unmapped_too_but_a_binary_key_does_not(shop):
    shop.stock().source["query"] = (
        "SELECT *, CAST('<html><p>A scanned recipe</p></html>' AS BLOB) AS scan, randomblob(16) AS uid FROM article"
    )

    assert counts(shop.json("sync")) == {"added": 3}
    assert (shop.ids(query="recipe sour"), shop.ids(query="html")) == (["1"], [])


@pytest.mark.parametrize(
    "key",
    ["gen_random_uuid()", "'\\x00ff'::bytea", "1.50", "now()", "current_date", "'10.0.0.1'::inet", "'é '::char(5)"],
)
def test_key_of_any_type_finds_its_row_again(pg_shop, key):
    pg_shop.sql(f"CREATE TABLE article AS SELECT {key} AS id, 1 AS at")
    query = "SELECT * FROM article WHERE id IN (:ids)"
    pg_shop.source |= {"mode": "batched", "ids_query": "SELECT * FROM article", "query": query}
    pg_shop.source["changes"] = {"cursor": "at"}
    assert counts(pg_shop.json("sync")) == {"added": 1}

    pg_shop.sql("UPDATE article SET at = 2")

    assert counts(pg_shop.json("sync", "--changes")) == {"updated": 1}


def test_unknown_array_and_unreadable_date_in_a_query_for_one_row(pg_shop):
    pg_shop.sql("CREATE TYPE person AS ENUM ('bob', 'cy')")
    query = "SELECT :id::int AS id, ARRAY['bob', 'cy']::person[] AS blocked, 'infinity'::date AS never"
    pg_shop.source |= {"mode": "row", "ids_query": "SELECT 1 AS id", "query": query, "pool": {"lifetime": "1ms"}}
    pg_shop.source["acl"] = {"allow": "public", "deny_users": "blocked"}

    pg_shop.json("sync")

    assert (pg_shop.ids("--as", "cy"), pg_shop.ids("--as", "ann")) == ([], ["1"])
