"""The exposure report counts the readers that searches have, and says why."""

import random
import shutil
import time

import pytest

from indexfeed import Acl, EmptyGroup, Membership, PartialGroup, by_id
from indexfeed.job.components import open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.identity.people import people
from indexfeed.model.access.reader import Reader
from indexfeed.model.errors import LedgerError
from indexfeed.query.access import document_access
from indexfeed.query.explain import explain
from indexfeed.query.exposure import population, ranks
from indexfeed.query.exposure.folders import FolderWalk
from indexfeed.query.exposure.report import exposure
from indexfeed.query.exposure.results import Share
from tests.access.test_accounts import group, member, sid, user

USERS = [*(f"user:u{n}" for n in range(16)), *(f"user:m{n}@x" for n in range(4)), "user:corp\\u1"]


@pytest.fixture
def site(world):
    world.job["target"], world.job["directories"] = {"type": "local"}, {"corp": {"type": "world"}}
    return world


def components_of(site):
    site.load()
    return open_components(JobFile(site.folder / "indexfeed.toml"))


def report_of(site, query="", limit=1000):
    with components_of(site) as components:
        return exposure(components, query, limit=limit)


def readers_by_id(site):
    return {one.id: one.readers for one in report_of(site).documents}


def random_directory(chance):
    """Accounts, some disabled or with the same mail; groups in circles; and a table that uses any of their names."""
    users = [
        user(
            n,
            f"u{n}",
            mail=f"m{chance.randrange(20)}@x",
            disabled=chance.random() < 0.2,
            other_ids=[by_id(sid(90 + n))],
        )
        for n in range(10)
    ]
    directory = [*users, *(group(n, f"g{n}") for n in range(20, 25))]
    directory += {member(chance.randrange(20, 25), chance.choice([*range(10), *range(20, 25)])): 0 for _ in range(18)}
    names = [*(f"user:u{n}" for n in range(14)), "user:m1@x", "user:corp\\u2", "group:t0", "group:t1", "group:g20"]
    directory += {Membership(f"group:t{chance.randrange(3)}", chance.choice(names)): 0 for _ in range(14)}
    return directory + [EmptyGroup(f"group:t{n}") for n in range(3)]


def random_acl(chance):
    principals = USERS + [by_id(sid(n)) for n in (1, 2, 91, 93, 20, 21)] + [f"user:{sid(3)}", "group:nowhere"]
    principals += 3 * [*(f"group:g{n}" for n in range(20, 25)), *(f"group:t{n}" for n in range(3)), "public"]
    if chance.random() < 0.5:
        return Acl(chance.sample(principals, chance.randrange(5)), chance.sample(principals, chance.randrange(3)))
    gates = [chance.sample(principals, chance.randint(2, 6)) for _ in range(chance.randint(1, 2))]
    return Acl.of_gates([tuple((one, chance.random() < 0.7) for one in gate) for gate in gates])


@pytest.mark.parametrize("seed", [*range(6), 9, 31])
def test_counts_are_those_of_access_and_of_real_searches(site, seed, monkeypatch):
    monkeypatch.setattr(population, "_PACK_EVERY", 1 + 3 * (seed % 8))
    monkeypatch.setattr(population, "_FEW", seed % 8)
    monkeypatch.setattr(ranks, "_REMEMBERED", 0)
    chance = random.Random(seed)
    site.job["aliasers"], site.aliases = [{"type": "world"}], {"u12": "u13", "u11": None, "CORP\\u4": "CORP\\u5"}
    site.directory = random_directory(chance)
    for number in range(90):
        site.put(f"d{number:02}", acl=random_acl(chance))
    site.sync()
    if seed % 2:  # so much goes that memberships and deletes are held
        site.directory = [one for one in site.directory if not isinstance(one, Membership) or chance.random() < 0.4]
        site.aliases["u10"] = "renamed"
        site.remove(*chance.sample(sorted(site.things), 30))
        assert site.sync().held == 30

    report = report_of(site)

    listed, order = {one.id: one.readers for one in report.documents}, []
    with components_of(site) as components:
        accesses = {f"d{number:02}": document_access(components, "s", f"d{number:02}", 99) for number in range(90)}
        names = {*components.ledger.memberships.users(), *USERS, "user:renamed"}
        everybody = [name.removeprefix("user:") for name, _ in people(components.ledger.memberships, iter(names))]
    for id, access in accesses.items():
        if id not in listed:
            assert (access.public, access.total) == (False, 0), id
        elif access.public:
            assert (listed[id].public, listed[id].denied) == (True, access.total_excluded), id
        else:
            assert (listed[id].public, listed[id].people) == (False, access.total), id
    job = site.load()
    finds = {name: {hit.id for hit in job.search("*", user=name, limit=99).hits} for name in [*everybody, "stranger"]}
    assert {id for id, readers in listed.items() if readers.public} == finds["stranger"]
    with components_of(site) as components:
        explained = {id for id in finds["stranger"] if explain(components, "s", id, Reader()).visible}
    assert {hit.id for hit in job.search("*", limit=99).hits} == explained
    for id, readers in listed.items():
        assert readers.public or readers.people == sum(id in found for found in finds.values()), id
        order.append((readers.public, -readers.denied if readers.public else readers.people))
    assert order == sorted(order, reverse=True)
    assert len(set(order)) > 3
    assert (report.total, report.closed) == (90, 90 - len(listed))
    assert report_of(site, limit=7).documents == report.documents[:7]


def test_why_names_the_largest_groups_what_is_nested_in_them_and_what_denies_take(site):
    site.directory = [user(n, f"u{n}", disabled=n == 6) for n in range(1, 7)]
    site.directory += [group(11, "Sales"), group(12, "Staff"), group(13, "Temps"), member(12, 11), member(12, 5)]
    site.directory += [member(11, n) for n in (1, 2, 3, 4, 6)] + [member(13, 4)]
    site.put("by id", acl=Acl({by_id(sid(12)), "user:guest", "user:u1@example.com"}, {by_id(sid(13))}))
    site.put("by name", acl=Acl({"group:staff"}))
    site.put("ordered", acl=Acl.of_gates([(("user:u4", True), ("group:sales", False), ("group:staff", True))]))
    site.put("public", acl=Acl({"public"}, {"group:temps"}))
    site.sync()

    found = readers_by_id(site)

    assert {id: readers.why for id, readers in found.items()} == {
        "public": "It is public. Denies keep out 1 person: group:temps (1 person).",
        "by id": "It allows group:corp\\staff (4 people, 3 through group:corp\\sales), user:guest, "
        "user:u1@example.com. Denies keep out 1 person: group:corp\\temps (1 person).",
        "by name": "It allows group:staff (5 people, 4 through group:corp\\sales).",
        "ordered": "It allows group:staff (2 people, 1 through group:corp\\sales), user:u4. Ordered entries or the "
        "folders above it admit only (user:u4, or else group:staff but not group:sales). "
        "Denies keep out 3 people: group:sales (3 people).",
    }
    assert [(readers.people, readers.denied) for readers in found.values()] == [(None, 1), (5, 1), (5, 0), (2, 3)]
    assert found["by name"].allows == [Share("group:staff", 5, [Share("group:corp\\sales", 4)])]
    assert report_of(site).people == 5


def test_long_list_of_readers_is_cut_and_counted(site):
    site.put("many", acl=Acl({f"user:u{n}" for n in range(9)}))
    site.sync()

    assert readers_by_id(site)["many"].why == "It allows user:u0, user:u1, user:u2, user:u3, user:u4 and 4 more."


def test_group_whose_members_are_not_all_known_makes_the_count_a_minimum(site):
    site.directory = [Membership("group:half", "user:ann"), PartialGroup("group:half", "the rest is secret")]
    site.directory += [Membership("group:whole", "user:ann"), EmptyGroup("group:empty")]
    for name in ("half", "whole", "empty", "elsewhere"):
        site.put(name, acl=Acl({f"group:{name}"}))
    site.sync()

    report = report_of(site)

    assert [(one.id, one.readers.people, one.readers.at_least) for one in report.documents] == [
        ("half", 1, True),
        ("whole", 1, False),
        ("elsewhere", 0, True),
    ]
    assert "not all of its members could be read: the rest is secret" in report.documents[0].readers.why
    assert report.documents[2].readers.why == "It allows group:elsewhere (no directory knows its members)."
    assert report.notes[0].startswith("2 documents allow a group whose members are not all known")


def test_directory_that_is_stale_is_noted_and_one_that_never_ran_is_refused(site, monkeypatch):
    site.directory = [Membership("group:staff", "user:ann")]
    site.put("a", acl=Acl({"group:staff"}))
    site.sync()
    later = time.time() + 400 * 86400
    monkeypatch.setattr(time, "time", lambda: later)

    report = report_of(site)

    assert (report.documents[0].readers.people, len(report.notes)) == (1, 1)
    assert report.notes[0].startswith("directory corp: its memberships are stale")
    site.job["directories"]["other"] = {"type": "world"}
    with pytest.raises(LedgerError, match='"other" has not been synced yet'):
        report_of(site)


def test_writes_that_the_target_has_not_confirmed_are_noted(site):
    site.put("a")
    site.sync()
    with site.book() as book:
        [item] = book.get(["a"]).values()
        item.flight = 77
        book.save([item], flight=77)

    assert "has not confirmed the last write of 1 document" in report_of(site).notes[0]

    with site.book() as book:
        book.recover("a run was killed", None)
    report = report_of(site)

    assert (report.total, report.closed, report.documents) == (1, 0, [])
    assert "permissions that the index has for 1 document are not known" in report.notes[0]


def test_lost_index_and_lost_ledger_are_noted(site):
    site.put("a")
    site.sync()
    index = site.back_up_index()

    site.restore_index()
    assert "the index lacks 1 of the listed documents" in report_of(site).notes[1]

    site.restore_index(index)
    site.restore_ledger()
    site.job["directories"] = {}
    assert "does not match the ledger for s" in report_of(site).notes[0]


def test_one_open_file_in_a_subfolder_does_not_hide_its_folder():
    found, public = [], ranks.OPEN_TO_ALL
    walk = FolderWalk(lambda id, parent: (0, len(id)), found.append)
    documents = {"hr/a": 822, "hr/b": 822, "hr/canteen/menu": 824, "it/a": public - 2, "it/b": public, "it/c": 2}
    for id, rank in documents.items():
        walk.add(id, None, rank, "")
    walk.finish()
    assert {one.prefix: (one.rank, one.exposed, one.total) for one in found} == {
        "hr/canteen/": (824, 1, 1),
        "hr/": (822, 2, 3),
        "it/": (public, 2, 3),
        "": (824, 1, 6),
    }


def test_older_index_gives_no_all_clear(shop):
    shop.bulk(3).json("sync")
    index = shop.folder / ".indexfeed/index"
    shutil.copytree(index, shop.folder / "copy")
    shop.source["acl"] = {"allow": ["user:ann"]}
    shop.json("sync")
    assert shop.json("exposure", "words", "--source", "articles", "--source", "articles")["notes"] == []
    shutil.rmtree(index)
    shutil.copytree(shop.folder / "copy", index)
    assert "does not match the ledger" in shop.error("exposure", "words", status=1)
    assert "does not match the ledger" in shop.json("exposure")["notes"][0]
    assert shop.json("access", "articles", "1")["is_in_doubt"]
