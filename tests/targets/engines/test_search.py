"""`search` and `filter` give the same on every engine."""

import json
import random
from pathlib import Path

from indexfeed import Job
from indexfeed.job.components import open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.model.contracts.search import Exactly, Search
from tests.targets.engines.conftest import FedShop

CATALOGUE = """
CREATE TABLE article (
    id INTEGER, title TEXT, content TEXT, author TEXT, price NUMERIC, "Unit price" TEXT, modified DATETIME,
    open BOOLEAN, url TEXT, code INTEGER
);
INSERT INTO article VALUES
    (1, 'Rye bread', 'Dense loaves, baked slowly', 'Jane Doe', 4, 'per kilo', '2024-03-01 09:30:00', 1,
        'https://shop.example/rye', 9007199254740993),
    (2, 'brioche', 'Crème and eggs make a rich bread', 'émile', 6.5, NULL, '2024-04-30 23:59:59.9995', 0, NULL,
        9007199254740992),
    (3, 'Bagel', 'See annual_report.pdf at 10:30 in 東京都', 'Doe, John', 12, '', NULL, NULL, NULL, NULL);
"""
QUERIES = {
    "*": "123", "bread": "12", "BAKING": "1", "creme": "2", '"rich bread"': "2", '"bread rich"': "", "bread -rye": "2",
    "rye OR bagel": "13", "NOT (rye OR bagel)": "2", "bri*": "2", "report": "3", "10:30": "3", "東京": "3", "doe": "13",
    'author:"jane doe"': "1", "author:bread": "", "title:bread": "1", '"unit price":kilo': "1", "kilo": "1",
    '"unit price":*': "1",
    "price:6.5": "2", "price:4": "1", "12": "3", "price:[4 TO 6.5]": "12", "price:{4 TO *]": "23", "price:<6.5": "1",
    "modified:2024-04": "2", "modified:2024-05": "", "modified:>2024-03-01T09:30Z": "2", "modified:>=2024-03-01": "12",
    "modified:*": "12", "open:true": "1", "code:9007199254740993": "1", "id:2": "2", "source:articles": "123",
    "source:other": "", "example": "", "url:example": "1", "-": "", '{!lucene}*:* ${a} \\ "': "",
    "indexfeed_allow:public": "", "indexfeed_job:shop": "", "public": "", "_id:*": "", "price:[1e300 TO *]": "",
}  # fmt: skip


def test_every_kind_of_query_sort_and_facet(fed):
    fed.sql(CATALOGUE)
    job = Job.load(fed.write())
    assert job.sync().status == "ok"

    def order(query="*", **options):
        return "".join(hit.id for hit in job.search(query, **options).hits)

    assert {query: "".join(sorted(order(query))) for query in QUERIES} == QUERIES
    assert order("bread") == "12"
    assert [order(sort=by) for by in ("price", "-price", "title", "-title", "modified", "-modified")] == [
        *("123", "321", "321", "123", "123", "213")
    ]
    assert order(sort="price", limit=1, offset=1) == "2"
    found = job.search("loaves", facets=["author", "price", "open", "modified", "source"])
    assert {name: [(one.value, one.count) for one in values] for name, values in found.facets.items()} == {
        "author": [("Jane Doe", 1)], "price": [("4", 1)], "open": [("true", 1)], "source": [("articles", 1)],
        "modified": [("2024-03-01T09:30:00Z", 1)],
    }  # fmt: skip
    [hit] = found.hits
    assert (hit.source, hit.title, hit.url) == ("articles", "Rye bread", "https://shop.example/rye")
    assert (hit.snippet, hit.fields["Unit price"]) == ("Dense <b>loaves</b>, baked slowly", "per kilo")
    assert "not a searchable number or date" in fed.error("search", "author:[a TO b]")
    assert "no document has that field" in fed.error("search", "*", "--facet", "indexfeed_allow")


def test_all_engines_show_each_user_the_same_documents(tmp_path, opensearch, solr):
    chance = random.Random(5)
    users = ["ann", "o'neil", 'a"b\\c', "é 東", "${x}", "{!z}", "(*)"]
    groups = [f"g{number} {mark}" for number, mark in enumerate("|&:+/%=~")]
    pairs = {(chance.choice(groups), chance.choice(users + groups)) for _ in range(16)}
    columns = (users, (0, 1)), (groups, (0, 1, 2)), (users, (0, 0, 1)), (groups, (0, 0, 1))
    rows = [[chance.sample(names, chance.choice(sizes)) for names, sizes in columns] for _ in range(80)]

    def expected(user):
        mine = {user}
        while more := {group for group, member in pairs if member in mine} - mine:
            mine |= more
        return sorted(str(id) for id, (a, b, c, d) in enumerate(rows) if mine & {*a, *b} and not mine & {*c, *d})

    assert len({tuple(expected(user)) for user in users}) > 4
    for number, engine in enumerate((None, opensearch, solr)):
        (tmp_path / str(number)).mkdir()
        shop = FedShop(tmp_path / str(number), engine)
        lines = (", ".join("'" + ",".join(names).replace("'", "''") + "'" for names in row) for row in rows)
        shop.sql("CREATE TABLE article (id, a, b, c, d)")
        shop.sql("INSERT INTO article VALUES " + ", ".join(f"({id}, {line})" for id, line in enumerate(lines)))
        shop.source["acl"] = {"allow_users": "a", "allow_groups": "b", "deny_users": "c", "deny_groups": "d"}
        shop.members(pairs | {("known", name) for name in users + groups})
        [directory] = shop.job["directories"].values()
        directory["literal_names"] = ["g0 |", "{!z}"]
        shop.json("sync")

        for user in [*users, "stranger"]:
            assert shop.ids("--as", user) == expected(user), (engine, user)
            if engine:
                found = shop.stored(shop.json("filter", "--as", user))
                assert sorted(id.rpartition("/")[2] for id in found) == expected(user), (engine, user)


def test_filter_works_for_a_user_in_5000_groups(served):
    served.stock().members([(f"g{number}", "ann") for number in range(5000)])
    served.source["acl"] = {"allow_groups": "readers", "deny_groups": "blocked"}
    served.sql("UPDATE article SET readers = 'g4999', blocked = CASE id WHEN 2 THEN 'g4998' END")
    served.json("sync")

    assert sorted(served.stored(served.json("filter", "--as", "ann"))) == ["shop/articles/1", "shop/articles/3"]
    assert (served.ids("--as", "ann"), served.stored(served.json("filter", "--anonymous"))) == (["1", "3"], {})


def test_filter_needs_a_user_and_an_engine(shop):
    assert "a filter needs a reader" in shop.stock().error("filter")
    assert "indexfeed search --as USER" in shop.error("filter", "--as", "ann")


def test_application_can_filter_by_a_terms_lookup(os_shop):
    shop, index = os_shop.stock(), os_shop.engine.new_index()["index"]
    shop.target["principals_index"] = index
    shop.source["acl"] = {"allow_users": "owner", "allow_groups": "readers", "deny_groups": "blocked"}

    def found(user):
        def mine(field, path):
            lookup = {"index": index, "id": f"user:{user}", "path": path}
            return [{"terms": {field: lookup}}, {"terms": {field: ["public", f"user:{user}"]}}]

        filter = {
            "bool": {"should": mine("indexfeed_allow", "principals"), "must_not": mine("indexfeed_deny", "denying")}
        }
        return "".join(sorted(id[-1] for id in shop.stored(filter)))

    shop.members([("bakers", "gnight"), ("gnight", "di"), ("bakers", "ed"), ("cy", "ed")])
    shop.json("sync")
    assert [found(user) for user in ("ann", "di", "ed")] == ["1", "23", "2"]

    shop.members([("bakers", "ed")])
    shop.json("sync", status=3)
    assert [found(user) for user in ("ann", "di", "ed")] == ["1", "", "2"]  # what was lost still denies

    shop.json("sync", "--approve-deletes")
    assert [found(user) for user in ("ann", "di", "ed")] == ["1", "", "23"]

    shop.engine.ok("PUT", f"/{index}/_doc/user:ed", {"principals": ["user:ann"]})
    assert (shop.drift("--repair", status=0), found("ed")) == ({"wrong_permissions": 1}, "23")

    shop.members([("bakers", "di")])
    shop.job["directories"]["unread"] = {"type": "file", "path": "none.csv"}
    assert (shop.run("sync").exit_code > 0, found("ed")) == (True, "")


def test_documented_terms_lookup_gives_a_name_that_it_does_not_know_nothing(os_shop):
    shop, index = os_shop.stock(), os_shop.engine.new_index()["index"]
    shop.target["principals_index"] = index
    shop.source["acl"] = {"allow": ["public"], "deny_groups": "blocked"}
    shop.members([("bakers", "di"), ("cy", "ed")])
    shop.json("sync")
    shop.put("theirs-9", {"indexfeed_job": "another", "indexfeed_allow": ["public"]})
    page = (Path(__file__).parents[3] / "docs/engines.md").read_text(encoding="utf-8")
    section = page.split("## Your own application")[1]
    example = section.split("```json")[1].split("```")[0].replace("intranet-users", index).replace("intranet", "shop")

    def found(user):
        return "".join(sorted(id[-1] for id in shop.stored(json.loads(example.replace("jane", user)))))

    assert [found(user) for user in ("di", "ed", "Ed")] == ["123", "12", ""]


def test_principals_do_not_go_into_an_index_that_is_in_use(os_shop):
    index = os_shop.stock().target["principals_index"] = os_shop.engine.new_index()["index"]
    os_shop.engine.ok("PUT", f"/{index}/_doc/1", {"principals": "theirs"})

    assert "holds another job's or program's documents" in os_shop.error("sync")


def test_documents_are_found_by_their_exact_ids_and_optional_facets_are_left_out(fed):
    fed.sql(CATALOGUE)
    fed.job["sources"]["copies"] = fed.source
    fed.json("sync")

    with open_components(JobFile(fed.path)) as components:
        found = components.target.search(
            Search(Exactly("copies", ("1", "3", "9")), optional_facets=("author", "no")), None
        )

    assert sorted((hit.source, hit.id) for hit in found.hits) == [("copies", "1"), ("copies", "3")]
    assert {name: len(values) for name, values in found.facets.items()} == {"author": 2}
