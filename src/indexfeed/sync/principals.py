"""Keeps each user's principals in a target that wants them."""

from collections.abc import Iterator

from indexfeed.job.parts import Parts
from indexfeed.job.reader import expand, known_rules
from indexfeed.model.digest import digest
from indexfeed.model.errors import LedgerError
from indexfeed.model.target import KeepsPrincipals


def keep_principals(parts: Parts) -> None:
    target, memberships = parts.target, parts.ledger.memberships
    if not (isinstance(target, KeepsPrincipals) and target.keeps_principals):
        return
    states = memberships.states()
    if unknown := parts.file.directories.keys() - states.keys():
        raise LedgerError(f'no principals were stored, as the directory "{min(unknown)}" has never been synced')
    rules = known_rules(parts.ledger)

    def users() -> Iterator[tuple[str, list[str]]]:
        named = {who for gates in rules.values() for gate in gates for who, _ in gate if who.startswith("user:")}
        for user in named.union(memberships.users()):
            yield user, sorted(expand(parts.ledger, user, rules).principals)

    target.keep_principals(digest([{name: state.digest for name, state in states.items()}, sorted(rules)]), users())
