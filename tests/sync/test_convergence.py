"""Random edits, faults and crashes, checked against a model that is simply the source's present state."""

import os
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from indexfeed import Acl
from indexfeed.ledger.item import UNKNOWN
from indexfeed.sync.markers import in_step
from tests.world.world import World, counts

IDS = st.sampled_from("pqrst")
SCOPES = st.sampled_from(["a", "a/deep", "b"])
# Few values, so that a random edit is often a revert.
CONTENTS = st.sampled_from(["one", "two", "three"])
ACLS = st.sampled_from(
    [Acl({"public"}), Acl({"user:ann"}), Acl({"group:staff"}, {"user:bob"}), Acl({"public"}, {"group:staff"}), Acl()]
)
MEMBERS = st.dictionaries(st.sampled_from("xy"), CONTENTS, max_size=2)
DOCUMENTS = st.tuples(IDS, st.sampled_from(["", "", "!/x"])).map("".join)
OPTIONS = st.sampled_from([{}, {}, {}, {"changes": True}, {"full": True}, {"delete": False}, {"approve_deletes": True}])


class Machine(RuleBasedStateMachine):
    def __init__(self, engine, new_ledger):
        super().__init__()
        self.world = World(Path(tempfile.mkdtemp(prefix="indexfeed-test-")), engine)
        self.world.late_seconds = 3600
        if new_ledger:
            self.world.job["ledger"] = new_ledger()
        self.ever_allowed = defaultdict(set)
        self.index_backup, self.ledger_backup = self.world.back_up_index(), None

    def teardown(self):
        shutil.rmtree(self.world.folder)

    @initialize(
        checksums=st.booleans(),
        acl_on_fetch=st.booleans(),
        hide_held=st.booleans(),
        workers=st.sampled_from([1, 1, 3]),
        batch_size=st.sampled_from([1, 100]),
    )
    def begin(self, workers, **source):
        self.world.source |= source
        self.world.job |= {"workers": workers, "commit_interval": "10ms"}
        self.edit("p", "one", "a")
        self.edit("q", "one", "a")
        self.edit("r", "one", "b")

    @rule(id=IDS, content=CONTENTS, scope=SCOPES)
    def edit(self, id, content, scope):
        self.world.put(id, content, scope=scope)
        self.remember()

    @rule(id=IDS, acl=ACLS, content=st.none() | CONTENTS)
    def change_permissions(self, id, acl, content):
        self.world.put(id, content, acl=acl)
        self.remember()

    @rule(id=IDS, members=MEMBERS)
    def change_members(self, id, members):
        self.world.put(id, members=members)
        self.remember()

    @rule(id=IDS)
    def remove(self, id):
        if id in self.world.things:
            self.world.remove(id)

    @rule(
        fault=st.tuples(st.sampled_from(["failing_scopes", "denied_scopes"]), SCOPES)
        | st.tuples(st.sampled_from(["unreadable", "explosive"]), IDS)
        | st.tuples(st.sampled_from(["rejected", "frozen", "slow"]), DOCUMENTS)
    )
    def toggle_a_fault(self, fault):
        getattr(self.world, fault[0]).symmetric_difference_update({fault[1]})

    @rule(system=st.sampled_from(["source_down", "target_down"]), options=OPTIONS)
    def sync_in_an_outage(self, system, options):
        before = set(self.world.holdings())
        setattr(self.world, system, True)
        report = self.world.sync(**options)
        setattr(self.world, system, False)
        assert report.status == "failed" or options.get("changes")
        assert set(self.world.holdings()) == before

    @rule()
    def late_writes_land(self):
        self.world.land_late_writes()

    @rule()
    def back_up(self):
        self.index_backup, self.ledger_backup = self.world.back_up_index(), self.world.back_up_ledger()

    @precondition(lambda self: not self.world.late)
    @rule(what=st.sampled_from(["old index", "no index", "old ledger", "no ledger"]))
    def disaster(self, what):
        if "index" in what:
            self.world.restore_index(*([self.index_backup] if what == "old index" else []))
        elif "ledger" not in self.world.job:
            self.world.restore_ledger(self.ledger_backup if what == "old ledger" else None)

    @rule(step=st.integers(0, 45), options=OPTIONS)
    def crash(self, step, options):
        self.world.crash(step, **options)

    @rule(options=OPTIONS)
    def sync(self, options):
        world = self.world
        before = set(world.holdings())
        report = world.sync(**options)
        assert report.status != "failed", report
        indexed, expected = world.indexed(), world.expected()
        troubled = world.failing_scopes | world.denied_scopes
        if not troubled and not options.get("changes"):
            assert before & set(expected) <= set(indexed), "an existing document was deleted"
            for id in set(indexed) & set(expected) - world.frozen - world.slow:
                assert indexed[id][1] <= expected[id][1], f"{id} is readable by someone who has lost access"
        if report.status == "ok" and not options.get("changes") and options.get("delete", True):
            assert indexed == expected

    @rule()
    def clean_run(self):
        world = self.world
        world.heal()
        world.land_late_writes()
        report = world.sync()
        if report.held:
            assert set(world.indexed()) - set(world.expected())
            report = world.sync(approve_deletes=True)
        assert (report.status, world.indexed()) == ("ok", world.expected())
        assert counts(world.sync()) == ({"unchanged": len(world.expected())} if world.things else {})
        assert world.sent == world.fetched == []

    @invariant()
    def nobody_reads_a_version_that_they_never_could(self):
        for id, (content, readers) in self.world.indexed().items():
            assert readers <= self.ever_allowed[id, content]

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
                    assert (item.content, item.sent_acl) == (
                        (held.content_hash, held.acl_hash) if held else (None, None)
                    )

    def remember(self):
        for id, (content, readers) in self.world.expected().items():
            self.ever_allowed[id, content] |= readers


@pytest.mark.parametrize(
    ("engine", "ledger", "examples"), [("memory", "sqlite", 60), ("local", "sqlite", 8), ("memory", "postgres", 8)]
)
def test_any_history_converges(request, engine, ledger, examples):
    new_ledger = request.getfixturevalue("postgres").new_database if ledger == "postgres" else None
    examples *= int(os.environ.get("INDEXFEED_TEST_EFFORT", "1"))
    machine = seed(int(os.environ.get("INDEXFEED_TEST_SEED", "1")))(lambda: Machine(engine, new_ledger))

    run_state_machine_as_test(machine, settings=settings(max_examples=examples, stateful_step_count=40))
