"""Random permissions, checked for every way of asking a question."""

import random

import pytest

from tests.answers.conftest import Library, filler
from tests.late_trimming import no_late_trimming

USERS = ["ann", "o'neil", 'a"b\\c', "é 東", "${x}", "(*)"]
GROUPS = [f"g{number}{mark}" for number, mark in enumerate("&:+/%=~")]
NAMES_AND_SIZES = (USERS, (0, 1)), (GROUPS, (0, 1, 2)), (USERS, (0, 0, 1)), (GROUPS, (0, 0, 1))


class Office:
    """Long and short documents with random allows and denies, and groups within groups."""

    def __init__(self, library):
        self.library = library
        self.chance = random.Random(5)
        self.paragraphs = {str(id): _paragraphs(id) for id in range(30)}
        self.acls = {}
        library.sql("ALTER TABLE article ADD teams; ALTER TABLE article ADD banned_teams")
        library.source["acl"] |= {"allow_groups": "teams", "deny_groups": "banned_teams"}
        self.reshuffle(self.paragraphs)

    def reshuffle(self, ids):
        """Draws new permissions for these documents, and new memberships."""
        chance = self.chance
        self.pairs = {(chance.choice(GROUPS), chance.choice(USERS + GROUPS)) for _ in range(14)}
        self.library.members(self.pairs | {("known", name) for name in USERS + GROUPS})
        for id in ids:
            self.acls[id] = [chance.sample(names, chance.choice(sizes)) for names, sizes in NAMES_AND_SIZES]
            cells = [id, "\n\n".join(self.paragraphs[id]), *map(",".join, self.acls[id])]
            values = ", ".join("'" + cell.replace("'", "''") + "'" for cell in cells)
            self.library.sql(
                f"REPLACE INTO article (id, content, readers, teams, banned, banned_teams) VALUES ({values})"
            )

    def readable(self, user):
        mine = {user}
        while more := {group for group, member in self.pairs if member in mine} - mine:
            mine |= more
        return sorted(id for id, (a, b, c, d) in self.acls.items() if mine & {*a, *b} and not mine & {*c, *d})

    def check(self, job, question):
        assert len({tuple(self.readable(user)) for user in USERS}) > 3
        for user in [*USERS, "stranger"]:
            ids = self.readable(user)
            passages = job.retrieve(question, user=user, limit=100).passages
            expected = sorted((id, text) for id in ids for text in self.paragraphs[id])
            assert sorted((one.id, one.text) for one in passages) == expected, (user, question)
            found = job.search(question, user=user, mode="best", limit=100, facets=["source"])
            assert sorted(hit.id for hit in found.hits) == ids, (user, question)
            assert found.total == sum(one.count for one in found.facets["source"]) == len(ids), (user, question)


def _paragraphs(id):
    """Each is one passage, since no two fit into one."""
    if id % 2:
        return [f"Automobile {id}."]
    return [f"Automobile {id} {number}. {filler(4, id)} {'And so on. ' * 50}".strip() for number in range(3)]


@pytest.mark.parametrize(
    ("engine", "question"),
    [
        ("local", "which automobile"),
        ("local", "car"),
        pytest.param("opensearch", "which automobile", marks=pytest.mark.engines),
        pytest.param("solr", "which automobile", marks=pytest.mark.engines),
        pytest.param("solr", "car", marks=pytest.mark.engines),
    ],
)
def test_each_user_gets_just_the_passages_that_they_may_read(request, tmp_path, service, engine, question):
    library = Library(tmp_path, None if engine == "local" else request.getfixturevalue(engine))
    if question == "car":  # no document has the word
        library.embed_with(service)
    office = Office(library)
    library.sync()
    with no_late_trimming():
        office.check(library.load(), question)

    office.reshuffle(office.chance.sample(sorted(office.acls), 15))
    report = library.sync(approve_deletes=True)

    assert (report.updated, report.acl_updated > 10) == (0, True)
    with no_late_trimming():
        office.check(library.load(), question)
