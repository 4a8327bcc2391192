"""The users in the ledger, as an alias table at some position among the aliasers would meet them."""

from collections.abc import Collection, Mapping

from indexfeed.access.resolver import Resolver
from indexfeed.job.components import Components
from indexfeed.job.file.job_file import applies
from indexfeed.model.access.ids import id_in
from indexfeed.model.access.naming import fold
from indexfeed.model.contracts.directory import Unmappable


class KnownUsers:
    def __init__(self, components: Components, position: int) -> None:
        """The table replaces the aliaser at `position`, or follows the last one."""
        self._components = components
        self._position = position
        self._ignore_case = components.settings.ignore_case
        file, ledger = components.file, components.ledger
        scope = file.aliasers[position].settings.sources if position < len(file.aliasers) else None
        self._by_owner: dict[str, set[str]] = {}
        for name, source in ledger.sources().items():
            if name in file.sources and applies(scope, name):
                self._add(name, source.acls.users())
        for name in file.directories:
            if applies(scope, name):
                self._add(name, {raw for _, raw, _ in ledger.memberships.aliased(name)})
        self.names = set[str]().union(*self._by_owner.values())
        """Case-folded. Those whom an earlier aliaser drops are not among them."""

    def has(self, name: str) -> bool:
        return fold(name, self._ignore_case) in self.names

    def locked_out(self, table: Mapping[str, str | Unmappable]) -> set[str]:
        """Those whom the table drops, or gives a name that a later aliaser drops."""
        lost = set()
        for owner, names in self._by_owner.items():
            mapped = {name: new for name in names if isinstance(new := table.get(name), str)}
            final = self._renamed(owner, set(mapped.values()), slice(self._position + 1, None))
            lost |= {name for name in names if mapped.get(name) not in final}
        return lost

    def _add(self, owner: str, users: set[str]) -> None:
        names = {user.removeprefix("user:") for user in users if not id_in(user)}
        renamed = self._renamed(owner, names, slice(self._position))
        self._by_owner.setdefault(owner, set()).update(fold(name, self._ignore_case) for name in renamed.values())

    def _renamed(self, owner: str, names: Collection[str], positions: slice) -> dict[str, str]:
        """What those aliasers make of the names of a source or directory, without the ones that they drop."""
        aliasers = [one for one in self._components.aliasers[positions] if applies(one.settings.sources, owner)]
        steps = Resolver(aliasers, self._components.naming(None)).aliases([f"user:{name}" for name in names])
        last = {name: [name, *steps[f"user:{name}"]][-1] for name in names}
        return {name: new for name, new in last.items() if isinstance(new, str)}
