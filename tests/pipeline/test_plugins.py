import pytest

from indexfeed import Acl
from tests.world.world import EVERYONE, counts

MISBEHAVIOUR = {
    "hangs": ("time.sleep(600)", "took longer than 2s and was killed"),
    "exits": ("os._exit(7)", "ended its process (exit status 7)"),
    "crashes": ("os.kill(os.getpid(), 9)", "ended its process"),
    "raises": ("1 / 0", "raised ZeroDivisionError"),
    "returns nonsense": ("return 5", "returned a int"),
    "renames": ("doc.id = 'other'", "changed the document's id"),
    "sets a bad field": ("doc.fields['x'] = {}", 'the field "x" holds a dict'),
    "sets a bad acl": ("doc.acl.allow = {'legal'}", "is not a principal"),
}


@pytest.mark.parametrize("what", MISBEHAVIOUR)
def test_fenced_plugin_that_misbehaves_fails_only_its_document(world, what):
    statement, reason = MISBEHAVIOUR[what]
    code = f"import os, time\ndef rule(doc):\n print('noise')\n if doc.id == 'd002':\n  {statement}\n return doc"
    world.plug_in(code, fenced=True, timeout="2s")
    world.fill(5)

    assert counts(world.sync()) == {"added": 4, "failed": 1}
    assert reason in world.explain("d002").reason


def test_plugins_run_crawled_first_and_set_fields_and_permissions(shop):
    (shop.folder / "rules.py").write_text(
        "def late(doc):\n    doc.fields['trail'].append(doc.source)\n    doc.acl.allow.add('user:di')\n    return doc\n"
        "def early(doc):\n    doc.fields['trail'] = ['early']\n    return doc if doc.id != '3' else None\n"
    )
    shop.stock().job["plugins"] = [{"call": "rules.py:late"}, {"call": "rules.py:early", "stage": "crawled"}]

    assert counts(shop.json("sync")) == {"added": 2, "skipped": 1}
    assert (shop.hit("1")["fields"]["trail"], shop.ids("--as", "di")) == (["early", "articles"], ["1", "2"])


@pytest.mark.parametrize(
    ("call", "fenced", "message"),
    [
        ("rules.py:other", True, 'no function "other"'),
        ("rules.py:other", False, 'no function "other"'),
        ("gone.py:f", True, "gone.py"),
    ],
)
def test_plugin_that_cannot_be_loaded_lets_nothing_through(shop, call, fenced, message):
    (shop.folder / "rules.py").write_text("")
    shop.stock().job["plugins"] = [{"call": call, "fenced": fenced}]

    assert message in shop.error("sync")
    assert shop.ids() == []


def test_acl_and_link_settings_apply_to_any_source(world):
    world.job["target"] = {"type": "local"}
    world.source |= {"acl": {"allow_users": "Owner"}, "link": "https://x.example/{id}?t={topic}"}
    world.put("a b", fields={"owner": "ann", "topic": "c&d"})
    world.sync()
    [hit] = world.load().search("*", user="ann").hits
    assert (hit.fields, world.load().search("*").total) == (
        {"topic": "c&d", "url": "https://x.example/a%20b?t=c%26d"},
        0,
    )
    assert counts(world.sync()) == {"unchanged": 1}

    world.source["acl"]["deny"] = "user:ann"

    assert (counts(world.sync()), world.load().search("*", user="ann").total) == ({"acl_updated": 1}, 0)


def test_fixed_acl_replaces_the_sources_own(world):
    world.source["acl"] = "public"
    world.put("a", acl=Acl())

    world.sync()

    assert world.indexed()["a"][1] == EVERYONE
