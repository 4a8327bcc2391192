"""Which changed rows certainly concern one document."""

import pytest

from indexfeed.clients.sql.logs.tracing import KEY_MARK, Query

COLUMNS = {"a": ["id", "title", "w", "up"], "g": ["gid", "aid", "name"], "w": ["id", "name"], "x": ["id", "note"]}
ID = f"{KEY_MARK}0"
CASES = {
    "SELECT * FROM a": "a:id",
    "SELECT A.Up AS id, title FROM a A WHERE title > 'b' ORDER BY 2": "a:up",
    "SELECT DISTINCT a.* FROM a, w WHERE w.id = a.w": "a:id w",
    "SELECT a.id, name FROM a JOIN g ON g.aid = a.id AND name > ''": "a:id g:aid",
    "SELECT a.id FROM a LEFT JOIN g ON (g.aid = a.id) LEFT JOIN x ON x.id = g.aid": "a:id g:aid x:id",
    "SELECT id, note FROM a LEFT JOIN x USING (id)": "a:id x:id",
    "SELECT a.id, count(*) FROM a JOIN g ON aid = a.id GROUP BY a.id": "a:id g:aid",
    "SELECT aid AS id, max(name) FROM g GROUP BY 1": "g:aid",
    "SELECT id, (SELECT max(name) FROM g WHERE aid = id) FROM a": "a:id g:aid",
    "SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM x WHERE x.id = a.id)": "a:id x:id",
    "SELECT id FROM a LEFT JOIN LATERAL (SELECT name FROM g WHERE aid = a.id LIMIT 1) n ON true": "a:id g:aid",
    "SELECT aid AS id, name FROM g UNION ALL SELECT id, note FROM x": "g:aid x:id",
    f"SELECT title FROM a WHERE id = {ID}": "a:id",
    # A row of these can change another id's document.
    "SELECT a.id FROM a JOIN a parent ON parent.id = a.up": "a:id a",
    "SELECT a.id FROM a JOIN g ON g.aid = a.id OR name = 'all'": "a:id g",
    "SELECT a.id FROM a JOIN g ON g.aid >= a.id": "a:id g",
    "SELECT a.id FROM a JOIN w ON true LEFT JOIN g ON w.id = a.id": "a:id w g",
    "SELECT a.id FROM g RIGHT JOIN a ON g.aid = a.id": "g a",
    "SELECT id, (SELECT max(name) FROM w WHERE id = id) FROM a": "a:id w",
    "SELECT id FROM a WHERE w IN (SELECT id FROM w)": "a:id w",
    "SELECT id, (SELECT max(title) FROM a) FROM a": "a a:id",
    "SELECT id + 1 AS id FROM a": "a",
    "SELECT id FROM a ORDER BY title LIMIT 10": "a",
    "SELECT id FROM a UNION SELECT id FROM x LIMIT 10": "a x",
    "SELECT id, rank() OVER (ORDER BY title) FROM a": "a",
    "SELECT id, count(*) FROM a GROUP BY title": "a",
    "SELECT id, count(*) FROM a": "a",
    "SELECT * FROM (SELECT up AS id FROM a) a": "a",
    "WITH a AS (SELECT aid AS id FROM g) SELECT id FROM a": "a g",
    "SELECT id FROM a b (title, id)": "a",
}
ONLY_POSTGRES = {
    "SELECT DISTINCT ON (title) id FROM a": "a",
    "SELECT id FROM a FETCH FIRST 5 ROWS ONLY": "a",
    "SELECT id, ARRAY(SELECT name FROM g WHERE g.aid = a.id) FROM a": "a:id g:aid",
    "SELECT id, count(*) FROM a GROUP BY ROLLUP (id)": "a",
}


@pytest.mark.parametrize(
    ("backend", "text", "expected"),
    [(backend, *case) for backend in ("postgresql", "mysql") for case in CASES.items()]
    + [("postgresql", *case) for case in ONLY_POSTGRES.items()]
    + [("mysql", "SELECT id, @n := @n + 1 FROM a", "a")],
)
def test_a_table_is_traced_only_where_that_is_certain(backend, text, expected):
    traces = Query(text, backend).traces(["id"], True, lambda name: COLUMNS.get(name.name, []))
    found = [name.name + (f":{trace.columns[0]}" if trace else "") for name, trace in traces]
    assert sorted(found) == sorted(expected.split())


@pytest.mark.parametrize(
    "text",
    [
        "CALL listing()",
        "SELECT id FROM a WHERE id IN (TABLE x)",
        "SELECT id FROM a /*! JOIN x USING (id) */",
        "SELECT (",
    ],
)
def test_a_query_whose_tables_are_hidden_is_not_understood(text):
    assert not Query(text, "mysql").is_understood


@pytest.mark.parametrize(
    ("condition", "unlogged"),
    [
        ("ends > NOW(6)", "the time"),
        ("age(ends) < '1 day'", "the time"),
        ("ends > current_date", "the time"),
        ("ends > unix_timestamp()", "the time"),
        ("pg_has_role(name, 'staff', 'member')", "roles and privileges"),
        ("has_table_privilege(name, 'a', 'select')", "roles and privileges"),
        ("age > unix_timestamp(ends) AND note <> 'now()'", None),
    ],
)
def test_inputs_that_no_log_shows_are_noticed(condition, unlogged):
    assert Query(f"SELECT id FROM a WHERE {condition}", "postgresql").unlogged_input == unlogged
