"""Random edits, faults and crashes, checked against a model that is simply the source's present state."""

import os
import shutil
import tempfile
from collections import Counter, defaultdict
from itertools import cycle
from pathlib import Path

import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from indexfeed import Acl
from indexfeed.ledger.items.item import UNKNOWN
from indexfeed.model.contracts.scope import covering
from indexfeed.sync.deliver.markers import in_step
from tests.servers.embeddings import EmbeddingService
from tests.world.microsoft import Farm, MicrosoftWorld, Tenant
from tests.world.target import SERVER_TARGETS
from tests.world.world import USERS, World, counts


def paragraphs(word, count):
    """Each is one passage, since no two fit into one."""
    return "\n\n".join(f"{word} {number}{' and so on' * 80}" for number in range(count))


IDS, SCOPES, WORDS = "pqrstuv", ["a", "a", "a/deep", "b"], ["one", "two", "three", "four"]
CONTENTS = ["one", paragraphs("two", 2), "three", paragraphs("four", 3)]
ACLS = [Acl({"public"}), Acl({"user:ann"}), Acl({"group:staff"}, {"user:bob"}), Acl({"public"}, {"group:staff"}), Acl()]
OPTIONS = [{}, {}, {}, {}, {"changes": True}, {"full": True}, {"delete": False}, {"approve_deletes": True}]
STEPS = ["scan", "fetch", "write", "write", "written", "written", "commit", "committed", "ledger", "ledger", "ledger"]
# Hypothesis picks the rules and a seed for each. Its own choices favour small values, which here do little.
CHANCE = st.randoms(use_true_random=True)
EARLY = pytest.mark.xdist_group("early")  # groups start first, so no worker is left alone with these at the end


def passages_in(documents):
    """For each user, the id and text of each passage that they may read."""
    passages = {user: Counter() for user in USERS}
    for id, (content, readers) in documents.items():
        for user in readers:
            passages[user].update((id, text) for text in content.split("\n\n"))
    return passages


class Machine(RuleBasedStateMachine):
    def __init__(self, engine, new_ledger, embedder):
        super().__init__()
        kind = MicrosoftWorld if isinstance(engine, Farm | Tenant) else World
        self.world = kind(Path(tempfile.mkdtemp(prefix="indexfeed-test-")), engine)
        self.world.late_seconds = 3600
        self.world.job["application_groups"] = kind is World  # it has no directory
        if new_ledger:
            self.world.job["ledger"] = new_ledger()
        self.has_passages = kind is World and engine != "memory"
        if self.has_passages:
            self.world.job["target"]["type"] = "searchable"
        self.has_vectors = embedder is not None
        if self.has_vectors:
            self.world.job["embedding"] = {"type": "openai", "url": embedder.url, "model": "words"}
        self.ever_allowed = defaultdict(set)
        self.unsteady = set()
        """Entries that have been absent, or have moved or lost members, since the last clean run."""
        self.backups = self.world.back_up_index(), None

    def teardown(self):
        shutil.rmtree(self.world.folder)
        if self.world.server:
            self.world.server.drop_indexes()

    @initialize(chance=CHANCE)
    def begin(self, chance):
        self.world.source |= {key: chance.random() < 0.5 for key in ("checksums", "acl_on_fetch", "hide_held")}
        self.world.source["batch_size"] = chance.choice([1, 100])
        self.world.job |= {"workers": chance.choice([1, 1, 3]), "commit_interval": chance.choice(["10ms", "1h"])}
        for id, content in zip(IDS[:-1], cycle(CONTENTS)):
            self.world.put(id, content, scope=chance.choice(SCOPES), acl=chance.choice(ACLS))
        self.remember()
        self.world.sync()

    @rule(chance=CHANCE)
    def faulty_run(self, chance):
        world, options = self.world, chance.choice(OPTIONS)
        self.break_things(chance, self.edit(chance))
        before = set(world.holdings())
        report = world.sync(**options)
        indexed, expected = world.indexed(), world.expected()
        assert report.status != "failed", report
        self.nothing_that_exists_is_lost(before)
        if not options.get("changes"):
            unlisted = world.failing_scopes | world.denied_scopes
            for id in set(indexed) & set(expected) - world.frozen - world.slow:
                if covering(world.things[id[0]].scope, unlisted) is None:
                    assert indexed[id][1] <= expected[id][1], f"{id} is readable by someone who has lost access"
            if report.status == "ok" and options.get("delete", True):
                assert indexed == expected
        world.heal()
        self.perhaps_clean_run(chance)

    @rule(chance=CHANCE)
    def crash_and_perhaps_revert(self, chance):
        world, things = self.world, dict(self.world.things)
        edited = self.edit(chance)
        if chance.random() < 0.3:
            self.break_things(chance, edited)
        step, taken = chance.choice(STEPS), Counter()
        turn = chance.randint(1, 25 if step == "ledger" else 3)
        if self.has_vectors and step == "committed":  # vectors follow the last commit
            step = chance.choice([step, "vectors"])
        before = set(world.holdings())
        world.crash(when=lambda name: taken.update([name]) or taken[step] >= turn, **chance.choice(OPTIONS))
        self.nothing_that_exists_is_lost(before)
        world.heal()
        if chance.random() < 0.5:
            world.things, world.journal = things, world.journal + edited
            self.unsteady.update(edited)
        self.perhaps_clean_run(chance)

    @rule(chance=CHANCE)
    def outage(self, chance):
        self.edit(chance)
        before = set(self.world.holdings())
        setattr(self.world, chance.choice(["source_down", "target_down"]), True)
        assert self.world.sync().status == "failed"
        assert set(self.world.holdings()) == before
        self.world.heal()

    @rule(chance=CHANCE)
    def restore_and_back_up(self, chance):
        world, (index, ledger) = self.world, self.backups
        world.land_late_writes()  # once the ledger is gone, nothing could know that they are still to come
        self.backups = world.back_up_index(), world.back_up_ledger()
        if chance.random() < 0.5 or "ledger" in world.job:
            world.restore_index(*chance.choice([[index], [index], []]))
        else:
            world.restore_ledger(chance.choice([ledger, ledger, None]))
        self.unsteady.update(IDS)
        self.perhaps_clean_run(chance)

    @invariant()
    def nobody_reads_a_version_that_they_never_could(self):
        for id, (content, readers) in self.world.indexed().items():
            assert readers <= self.ever_allowed[id, content]

    @invariant()
    def passages_have_the_text_and_the_readers_of_their_documents(self):
        if not self.has_passages:
            return
        readable = passages_in(self.world.indexed())
        assert self.world.passages_by_words(WORDS) == readable
        if self.has_vectors:
            for user, found in self.world.passages_by_meaning().items():
                assert found <= readable[user]

    @invariant()
    def the_ledger_never_overstates(self):
        holdings = self.world.holdings()
        with self.world.engine() as target, self.world.book() as book:
            if book is None or not in_step(book.state, target.markers().get("s")):
                return
            items = {item.id: item for page in book.pages("all") for item in page}
            assert set(holdings) <= set(items)
            for item in items.values():
                if item.flight not in book.open_flights() and item.content != UNKNOWN and not item.suspect:
                    held = holdings.get(item.id)
                    found = (held.content_hash, held.acl_hash) if held else (None, None)
                    assert (item.content, item.sent_acl) == found

    def edit(self, chance):
        world, ids = self.world, chance.sample(IDS, chance.randint(1, 4))
        for id in ids:
            kind = chance.choice(["content", "content and acl", "content and acl", "acl", "members", "scope", "remove"])
            changes = {
                "content": chance.choice(CONTENTS),
                "acl": chance.choice(ACLS),
                "members": {name: chance.choice(CONTENTS) for name in chance.sample("xy", chance.randint(0, 2))},
                "scope": chance.choice(SCOPES),
            }
            if kind == "remove" and id in world.things:
                world.remove(id)
            else:
                first = {} if id in world.things else {"content": changes["content"]}
                world.put(id, **first | {key: value for key, value in changes.items() if key in kind})
            if kind in ("members", "scope", "remove"):
                self.unsteady.add(id)
        self.remember()
        return ids

    def break_things(self, chance, edited):
        for _ in range(chance.randint(1, 4)):
            fault = chance.choice(
                ["failing_scopes", "denied_scopes", "unreadable", "explosive", "rejected", "frozen", "slow"]
            )
            document = chance.choice(edited) + chance.choice(["", "", "", "!/x"])
            getattr(self.world, fault).add(chance.choice(SCOPES) if "scopes" in fault else document)

    def remember(self):
        for id, (content, readers) in self.world.expected().items():
            self.ever_allowed[id, content] |= readers

    def nothing_that_exists_is_lost(self, before):
        lost = (before & set(self.world.expected())) - set(self.world.holdings())
        assert {id for id in lost if id[0] not in self.unsteady} == set()

    def perhaps_clean_run(self, chance):
        world = self.world
        if chance.random() < 0.5:
            return
        if world.late:  # let newer writes go first
            world.sync()
            world.land_late_writes()
        report = world.sync()
        if report.held:
            assert set(world.indexed()) - set(world.expected())
            report = world.sync(approve_deletes=True)
        assert (report.status, world.indexed()) == ("ok", world.expected())
        if self.has_vectors:
            assert world.passages_by_meaning() == passages_in(world.expected())
        assert counts(world.sync()) == ({"unchanged": len(world.expected())} if world.things else {})
        assert world.sent == world.fetched == []
        self.unsteady.clear()


@pytest.fixture
def embedder():
    with EmbeddingService(dimensions=16) as service:
        yield service


@pytest.mark.parametrize(
    ("engine", "ledger", "examples"),
    [
        pytest.param("memory", "sqlite", 15, marks=EARLY),
        pytest.param("local", "sqlite", 3, marks=EARLY),
        pytest.param("memory", "postgres", 3, marks=EARLY),
        pytest.param("farm", "sqlite", 2, marks=EARLY),
        pytest.param("tenant", "sqlite", 2, marks=EARLY),
        pytest.param("opensearch", "sqlite", 2, marks=pytest.mark.engines),
        pytest.param("solr", "sqlite", 2, marks=pytest.mark.engines),
    ],
)
def test_any_history_converges(request, engine, ledger, examples):
    embedder = request.getfixturevalue("embedder") if engine in ("local", "solr") else None
    engine = request.getfixturevalue(engine) if engine in (*SERVER_TARGETS, "farm", "tenant") else engine
    new_ledger = request.getfixturevalue("postgres").new_database if ledger == "postgres" else None
    examples *= int(os.environ.get("INDEXFEED_TEST_EFFORT", "1"))
    machine = seed(int(os.environ.get("INDEXFEED_TEST_SEED", "1")))(lambda: Machine(engine, new_ledger, embedder))

    # No shrinking: it would only trade one seed for another.
    run_state_machine_as_test(
        machine, settings=settings(max_examples=examples, stateful_step_count=15, phases=["generate"])
    )
