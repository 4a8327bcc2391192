"""Gives ACLs and memberships their final names: aliasers in order, then letter case."""

from collections.abc import Iterable, Mapping, Sequence

from indexfeed.model.acl import NOBODY, Acl, check_principal
from indexfeed.model.directory import Aliaser, AliaserSettings
from indexfeed.model.gates import Gates, derived_group
from indexfeed.model.naming import fold

_REMEMBERED = 65_536


class Resolver:
    """For one source or directory, for one run: it remembers what the aliasers answered."""

    def __init__(self, aliasers: Sequence[Aliaser[AliaserSettings]], ignore_case: bool) -> None:
        self._aliasers = aliasers
        self._ignore_case = ignore_case
        self._acls: dict[str, Acl] = {}
        self.fixed_naming = None if aliasers else f"ignore_case={ignore_case}"
        """Equal between runs only if every ACL resolves as before. An aliaser's answers can change at any time."""

    def principals(self, principals: Iterable[str]) -> Mapping[str, str | None]:
        """Each principal's final form, or None for a user whom an aliaser dropped."""
        final: dict[str, str | None] = {principal: principal for principal in principals}
        for aliaser in self._aliasers:
            users = {key: now[5:] for key, now in final.items() if now and now.startswith("user:")}
            renamed = aliaser.rename(sorted(set(users.values()))) if users else {}
            final.update({key: _user(renamed.get(name)) for key, name in users.items()})
        return {key: now and _checked(fold(now, self._ignore_case)) for key, now in final.items()}

    def acls(self, acls: Iterable[Acl]) -> dict[str, Acl]:
        """Each ACL's final form, by its digest. A deny that cannot be carried over hides the document."""
        known = self._acls
        wanted = {acl.digest: acl for acl in acls}
        resolved = {digest: known[digest] for digest in wanted if digest in known}
        if new := [acl for digest, acl in wanted.items() if digest not in resolved]:
            gates = [gate for acl in new for rule in acl.rules.values() for gate in rule]
            named = {principal for gate in gates for principal, _ in gate}
            final = self.principals(named.union(principal for acl in new for principal in acl.allow + acl.deny))
            resolved |= {acl.digest: _renamed(acl, final) for acl in new}
            if len(known) > _REMEMBERED:
                known = self._acls = {}
            known.update(resolved)
        return resolved


def _renamed(acl: Acl, final: Mapping[str, str | None]) -> Acl:
    rules = {group: _renamed_gates(gates, final) for group, gates in acl.rules.items()}
    groups = {group: derived_group(gates) if gates else None for group, gates in rules.items()}
    allow, deny = [groups[p] if p in groups else final[p] for p in acl.allow], [final[p] for p in acl.deny]
    if (*allow, *deny) == acl.allow + acl.deny:
        return acl
    return NOBODY if None in deny else Acl(filter(None, allow), filter(None, deny), filter(None, rules.values()))


def _renamed_gates(gates: Gates, final: Mapping[str, str | None]) -> Gates | None:
    renamed = []
    for gate in gates:
        refused = {final[principal] for principal, verdict in gate if not verdict}
        if None in refused:
            return None
        # Where two names become one, a refusal of either holds.
        renamed.append(tuple((name, name not in refused) for principal, _ in gate if (name := final[principal])))
    return tuple(renamed)


def _user(name: str | None) -> str | None:
    return f"user:{name}" if name else None


def _checked(principal: str) -> str | None:
    try:
        return check_principal(principal)
    except ValueError:
        return None
