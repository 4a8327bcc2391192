import json

import pytest

from tests.world.world import counts


@pytest.fixture
def feed(shop):
    shop.stock().job["target"] = {"type": "jsonl", "path": "out.jsonl"}
    shop.json("sync")
    return shop.folder / "out.jsonl"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_each_change_is_one_line(shop, feed):
    shop.sql("UPDATE article SET owner = 'di' WHERE id = 1; DELETE FROM article WHERE id = 2")

    shop.json("sync")
    shop.json("sync")

    first, *_, acl, delete = lines(feed)
    assert len(lines(feed)) == 5
    assert {key: first[key] for key in ("op", "source", "id", "title", "content", "fields", "allow", "deny")} == {
        "op": "upsert", "source": "articles", "id": "1", "title": "Rye bread", "content": "Dense and sour",
        "fields": {"id": 1, "price": 4}, "allow": ["user:ann"], "deny": [],
    }  # fmt: skip
    assert (acl["op"], acl["id"], acl["allow"], delete["op"], delete["id"]) == ("acl", "1", ["user:di"], "delete", "2")


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_text("")])
def test_removed_or_emptied_file_starts_again_with_everything(shop, feed, harm):
    harm(feed)

    assert (counts(shop.json("sync")), len(lines(feed))) == ({"added": 3}, 3)


def test_torn_last_line_is_cut_off(shop, feed):
    feed.write_text(feed.read_text() + '{"op":"upse')
    shop.sql("DELETE FROM article WHERE id = 2")

    shop.json("sync")

    assert [line["op"] for line in lines(feed)] == ["upsert"] * 3 + ["delete"]


@pytest.mark.parametrize("text", ["my notes", "my notes\n"])
def test_file_that_holds_something_else_is_left_alone(shop, text):
    (shop.folder / "notes.txt").write_text(text)
    shop.stock().job["target"] = {"type": "jsonl", "path": "notes.txt"}

    assert "notes.txt" in shop.error("sync", status=1)
    assert (shop.folder / "notes.txt").read_text() == text


def test_search_says_that_a_file_cannot_be_searched(shop, feed):
    assert 'a "jsonl" target cannot be searched' in shop.error("search", "rye")
