"""What a user should know about a source's permissions before trusting them."""

from collections.abc import Collection
from typing import Any

from indexfeed.job.parts import Parts
from indexfeed.model.naming import fold
from indexfeed.model.source import Source


def access_notices(source: Source[Any]) -> list[str]:
    acl = source.settings.acl
    if acl is None and not source.has_permissions:
        return ['it has no acl, so its documents are public; write acl = "public" if that is meant']
    if acl is not None and not acl.allows_anyone():
        return ['its acl allows nobody; to open it to all but the denied, add allow = ["public"]']
    return []


def idle_denies(parts: Parts, denied: Collection[str]) -> list[str]:
    """About the groups that plug-ins denied, and that the job's directories do not know."""
    groups = sorted({fold(one, parts.settings.ignore_case) for one in denied if one.startswith("group:")})
    if not groups or not parts.file.directories:
        return []
    known = parts.ledger.memberships.known_groups
    if not (idle := sorted(set(groups) - known(groups))):
        return []
    authorities = [section.settings.authority for section in parts.file.directories.values()]
    meant = known([f"group:{one.lower()}/{idle[0].removeprefix('group:')}" for one in authorities if one])
    hint = f'; did you mean "{min(meant)}"?' if meant else ""
    return [f'a plug-in denies "{idle[0]}", which has no members in any directory, so that keeps nobody out{hint}']
