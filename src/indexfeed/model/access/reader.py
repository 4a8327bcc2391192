"""A user, expanded to the principals that they act as."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from indexfeed.model.access.acl import PUBLIC, Acl
from indexfeed.model.access.edge import Bar, Edge, login_of, shutting_out
from indexfeed.model.access.gates import Gates, passes
from indexfeed.model.access.ids import BY_ID

Graph = Mapping[str, Sequence[Edge]]
"""Edges by their member."""


@dataclass(frozen=True)
class Reader:
    user: str | None = None
    """A principal, or None for somebody anonymous."""
    allowing: dict[str, Edge | None] = field(default_factory=dict)
    """Each principal but `public`, with the last edge on the way to it."""
    barred: dict[str, Edge | None] = field(default_factory=dict)
    """The same for those that allow this reader nothing, and still deny."""
    shut_out: Bar | None = None
    """Why all of them are barred, if that is so."""

    @cached_property
    def principals(self) -> set[str]:
        return {PUBLIC, *self.allowing}

    def path(self, principal: str) -> list[Edge]:
        """From the user to `principal`."""
        path: list[Edge] = []
        login = self.user and login_of(self.user)  # former names can lead in a circle, back to it
        while principal != login and (edge := self.allowing.get(principal) or self.barred.get(principal)):
            path.insert(0, edge)
            principal = edge.member
        return path

    def passes(self, gates: Gates) -> bool:
        return passes(gates, self.principals, self.barred)

    def with_derived(self, rules: Mapping[str, Gates]) -> "Reader":
        """With the derived groups whose rules it passes, as an engine needs them."""
        passed = [group for group, gates in rules.items() if self.passes(gates)]
        return replace(self, allowing=self.allowing | dict.fromkeys(passed)) if passed else self

    def may_read(self, acl: Acl) -> bool:
        """It needs no derived groups."""
        if any(self.passes(gates) for gates in acl.rules.values()):
            return not any(one in self.principals or one in self.barred for one in acl.deny)
        return acl.permits(self.principals, self.barred)


def shown(principals: Mapping[str, Edge | None], kind: str) -> set[str]:
    """The names of one kind among a reader's principals. A group with several has only its label."""
    named = (one for one, edge in principals.items() if kind == "user" or (edge and edge.link != "name"))
    return {one for one in named if one.startswith(f"{kind}:") and not one.startswith(BY_ID)}


def graph_of(edges: Iterable[Edge]) -> dict[str, list[Edge]]:
    graph: dict[str, list[Edge]] = {}
    for edge in edges:
        graph.setdefault(edge.member, []).append(edge)
    return graph


def reader_in(graph: Graph, user: str) -> Reader:
    """Cycles are fine. Each principal gets one of the shortest ways to it."""
    logins = graph.get(login_of(user), ())
    allowing: dict[str, Edge | None] = {}
    barred: dict[str, Edge | None] = {}
    shut_out = shutting_out(logins)
    (barred if shut_out else allowing)[user] = None
    queue: list[Edge] = []
    doubtful: list[Edge] = []
    (doubtful if shut_out else queue).extend([*logins, *graph.get(user, ())])
    for edge in queue:
        if edge.bar:
            doubtful.append(edge)
        elif edge.group not in allowing:
            allowing[edge.group] = edge
            if onward := graph.get(edge.group):
                queue += _as_former(onward) if edge.link == "id" else onward
    for edge in doubtful:
        if edge.group not in allowing and edge.group not in barred:
            barred[edge.group] = edge
            doubtful += graph.get(edge.group, ())
    return Reader(user, allowing, barred, shut_out)


def _as_former(onward: Sequence[Edge]) -> Sequence[Edge]:
    """A former SID may still be that of an account in the old domain, whose names and groups do not come with it."""
    homes = {edge.directory for edge in onward if edge.link == "label"}
    return [edge._replace(bar="shared") if edge.directory in homes else edge for edge in onward]
