"""Finds the groups that may have members whom no directory names."""

from collections.abc import Collection

from indexfeed.job.components import Components
from indexfeed.job.identity.known_names import known_names
from indexfeed.model.access.acl import Acl
from indexfeed.model.contracts.translation import Translates
from indexfeed.query.exposure.population import Population


class UnknownMembers:
    def __init__(self, components: Components, population: Population) -> None:
        self._population = population
        names, file = known_names(components.file, components.ledger), components.file
        others_know_groups = file.settings.application_groups or issubclass(file.target.extension, Translates)
        self._known = names.listed_groups if others_know_groups else names.groups
        self._incomplete = {
            group: f"no directory knows the members of {inner}, which is in it"
            for group, inner in names.holders_of_unknown_groups().items()
        }
        for group, reason in names.partial_groups().items():
            self._incomplete[group] = f"not all of its members could be read: {reason}"

    def among(self, groups: Collection[str]) -> dict[str, str]:
        """Those of `groups` whose members are not all known, each with the reason."""
        reasons = {group: self._incomplete[group] for group in groups if group in self._incomplete}
        empty = {group for group in groups if group not in self._population.allowing}
        if empty:
            reasons |= dict.fromkeys(empty.difference(self._known(empty)), "no directory knows its members")
        return reasons


def allowed_groups(acl: Acl) -> list[str]:
    return [principal for principal, allows in acl.entries() if allows and principal.startswith("group:")]
