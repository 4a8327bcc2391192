from indexfeed import Acl
from tests.world.world import counts


def test_replace_renames_users_in_acls_and_memberships_in_order(shop):
    shop.stock().sql(r"UPDATE article SET owner = 'corp\Ann' WHERE id = 1")
    (shop.folder / "members.csv").write_text("group,member\nbakers,CORP\\di\n")
    shop.job["directories"] = {"staff": {"type": "file", "path": "members.csv"}}
    shop.json("sync")

    shop.job["aliasers"] = [
        {"type": "replace", "pattern": r"^CORP\\(.+)$", "replacement": "$1@corp"},
        {"type": "replace", "pattern": "@corp$", "replacement": "@example.com"},
    ]

    assert counts(shop.json("sync")) == {"acl_updated": 1, "unchanged": 2}
    assert [shop.ids("--as", user) for user in ("ann@example.com", "di@example.com", "bob")] == [
        ["1"],
        ["2", "3"],
        ["2"],
    ]


def test_aliaser_applies_only_to_the_sources_that_it_names(world):
    world.job["sources"]["other"] = {"type": "world"}
    world.job["aliasers"] = [{"type": "world", "sources": "other"}]
    world.aliases = {"ann": "bob"}
    world.put("a", acl=Acl({"user:ann"}))

    world.sync()

    assert (world.indexed()["a"][1], world.indexed("other")["a"][1]) == ({"ann"}, {"bob"})


def test_dropping_a_user_never_opens_anything(world):
    world.job["aliasers"] = [{"type": "world"}]
    world.aliases = {"ghost": None}
    world.put("allowed", acl=Acl({"user:ghost"}))
    world.put("denied", acl=Acl({"public"}, {"user:ghost"}))

    world.sync()

    assert [readers for _, readers in world.indexed().values()] == [set(), set()]
