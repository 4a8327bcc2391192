import os

import pytest

from indexfeed import Acl
from tests.pipeline.test_archives import zipped
from tests.world.world import EVERYONE, counts

MISBEHAVIOUR = {
    "hangs": ("time.sleep(600)", "took longer than 2s and was killed"),
    "exits": ("os._exit(7)", "ended its process (exit status 7)"),
    "crashes": ("os.kill(os.getpid(), 9)", "ended its process"),
    "segfaults": ("__import__('ctypes').string_at(0)", "ended its process (signal SIGSEGV)"),
    "hangs in native code": ("__import__('re').match('(a*)*b', 'a' * 60)", "took longer than 2s"),
    "eats memory": ("bytearray(3 * 2**30)", "needed more than its 2,048 MB of memory"),
    "returns what cannot be passed": ("doc.fields['x'] = lambda: 1", "cannot be passed"),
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


@pytest.mark.parametrize("fenced", [True, False])
def test_plugin_gets_its_options_and_only_new_and_changed_documents_of_its_sources(share, fenced):
    share.fill("a.txt", "b.txt")
    share.job["sources"]["other"] = dict(share.source)
    code = "import os\ndef rule(doc, log):\n print(doc.source, doc.id, os.getpid(), file=open(log, 'a'))\n return doc"
    log = share.folder / "calls"
    share.plug_in(code, options={"log": str(log)}, sources="docs", fenced=fenced)

    share.sync()
    share.put("b.txt", "edited")
    share.sync()

    calls = [line.split() for line in log.read_text().splitlines()]
    assert sorted(id for source, id, _ in calls if source == "docs") == ["a.txt", "b.txt", "b.txt"]
    assert (len(calls), calls[0][2] == calls[1][2], calls[0][2] == str(os.getpid())) == (3, True, not fenced)


def test_option_that_the_function_does_not_take_is_named(share):
    share.put("a.txt")
    share.plug_in("def rule(doc): return doc", options={"colour": "red"})

    assert "colour" in share.error("sync")


def test_crawled_plugin_sees_bytes_and_parsed_plugin_sees_text(share):
    share.put("a.html", "<p>tunlaw</p>")
    share.plug_in(
        "def rule(doc):\n assert doc.content is None\n doc.data = doc.data.replace(b'tunlaw', b'walnut')\n return doc\n"
        "def late(doc):\n doc.content = doc.content.upper()\n del doc.fields['size']\n return doc",
        stage="crawled",
    )
    share.job["plugins"].append({"call": "rules.py:late"})

    share.sync()

    assert (share.hit("a.html")["snippet"], "size" in share.hit("a.html")["fields"]) == ("WALNUT", False)


@pytest.mark.parametrize(("metadata", "expected"), [("source", ("Ours", "us")), ("parser", ("Theirs", "them"))])
def test_setting_decides_whose_metadata_wins(share, metadata, expected):
    share.put("a.html", '<title>Theirs</title><meta name="author" content="them"><meta name="keywords" content="nut">')
    share.plug_in("def rule(doc):\n doc.title = 'Ours'\n doc.fields['author'] = 'us'\n return doc", stage="crawled")
    share.source["extraction"] = {"metadata": metadata}

    share.sync()

    hit = share.hit("a.html")
    assert (hit["title"], hit["fields"]["author"], hit["fields"]["keywords"]) == (*expected, ["nut"])


@pytest.mark.parametrize("fenced", [True, False])
def test_failing_plugin_lets_nothing_through_and_hides_the_old_version(share, fenced):
    share.fill("a.txt", "b.txt")
    share.plug_in("def rule(doc):\n assert 'walnut' not in doc.content\n return doc", fenced=fenced)
    share.sync()

    share.put("a.txt", "walnut")
    share.put("c.txt", "walnut")

    assert share.sync(status=3)["failed"] == 2
    assert (share.ids(query="walnut"), share.ids("--anonymous")) == ([], ["b.txt"])


@pytest.mark.parametrize("stage", ["crawled", "parsed"])
def test_members_take_what_a_plugin_decides_for_their_archive(share, stage):
    for name in ("dropped", "narrowed", "broken"):
        share.put(f"{name}.zip", zipped({"a.txt": b"walnut"}))
    share.plug_in(
        "def rule(doc):\n assert doc.id != 'broken.zip'\n if doc.id == 'narrowed.zip': doc.acl.allow = {'user:ann'}\n"
        " return None if doc.id == 'dropped.zip' else doc",
        stage=stage,
    )

    share.sync(status=3)

    assert share.ids() == share.ids("--as", "ann") == ["narrowed.zip", "narrowed.zip!/a.txt"]
    assert share.ids("--anonymous") == []


def test_plugin_that_promises_to_leave_permissions_alone_is_spared_a_chmod_and_held_to_it(share):
    share.fill("a.txt", "liar.txt")
    share.plug_in(
        "def rule(doc):\n open(doc.fields['path'] + '.seen', 'x')\n"  # which fails if it is called twice
        " if 'liar' in doc.id: doc.acl.allow.clear()\n return doc",
        sets_permissions=False,
    )
    share.source["include"] = "*.txt"
    assert share.sync(status=3) == {"added": 1, "failed": 1}
    assert "sets_permissions = false" in share.explain("liar.txt")["reason"]

    (share.root / "a.txt").chmod(0o600)

    assert share.sync(status=3) == {"acl_updated": 1, "failed": 1}


def test_rules_run_in_order_and_a_changed_rule_resends_what_it_affects(shop):
    shop.stock().job["plugins"] = [
        {"rule": "drop_documents", "options": {"field": "title", "pattern": "^Bagel"}},
        {"rule": "pad", "options": {"field": "price", "width": 3, "into": "padded"}},
        {"rule": "rename", "options": {"field": "padded", "to": "order"}},
    ]
    assert counts(shop.json("sync")) == {"added": 2, "skipped": 1}
    assert shop.hit("1")["fields"]["order"] == "004"
    assert "the rule drop_documents dropped it" in shop.json("explain", "articles", "3")["reason"]

    shop.job["plugins"][0]["options"]["pattern"] = "^Rye"
    shop.json("sync")

    assert shop.ids() == ["2", "3"]


def test_wrong_option_of_a_rule_is_named_when_the_job_loads(shop):
    shop.stock().job["plugins"] = [{"rule": "pad", "options": {"field": "price", "widht": 3}}]

    assert "plugins[1].options.widht" in shop.error("status")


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
