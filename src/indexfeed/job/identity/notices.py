"""What a user should know about a job's permissions before trusting them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from indexfeed.job.components import Components
from indexfeed.model.access.acl import Acl
from indexfeed.model.access.naming import fold
from indexfeed.model.access.reader import Reader
from indexfeed.model.contracts.source import Source

_NAMED = 10


def access_notices(source: Source[Any]) -> list[str]:
    acl = source.settings.acl
    if acl is None and not source.has_permissions:
        return ["it is read without credentials and has no acl, so its documents are public"]
    if acl is not None and not acl.allows_anyone() and (acl.deny or acl.fields()):
        return ['its acl allows nobody; to open it to all but the denied, add allow = ["public"]']
    return []


def repeat_advice(source_type: str) -> str:
    """The advice to add to the message about an id that is listed several times."""
    return "; to make one document of a join's rows, set merge = true" if source_type == "sql" else ""


def reader_notices(components: Components, reader: Reader | None, acl: Acl | None = None) -> list[str]:
    """Why a user's groups, or the readers of `acl`, may not be as expected.

    A misspelt name or an outdated directory looks like a fault in the permissions.
    """
    notices = []
    has_user = bool(reader and reader.user)
    if reader and has_user and not any([*reader.allowing.values(), *reader.barred.values()]):
        if components.file.directories:
            notices.append(f"no directory lists {reader.user}, who is therefore in no group")
        elif acl and any(principal.startswith("group:") for principal, _ in acl.entries()):
            notices.append(f"the job has no directory, so {reader.user} is in no group")
    if has_user or acl:
        notices += directory_notices(components)
    return notices


def directory_notices(components: Components) -> list[str]:
    """A notice for each directory whose last run did not end well."""
    if not components.file.directories:
        return []
    outcomes, notices = components.ledger.history.outcomes(), []
    for name in components.file.directories:
        outcome = outcomes.get(f"directories.{name}")
        if outcome and outcome.error:
            how = "failed" if outcome.status == "failed" else "had a problem"
            notices.append(f'the last run of the directory "{name}" {how}, so groups may be outdated: {outcome.error}')
    return notices


def unresolved_notice(lines: Sequence[str]) -> str:
    more = f" (and {len(lines) - 1} more)" if lines[1:] else ""
    return f"no sync runs until you have dealt with each line in `unresolved` and deleted it: {lines[0]}{more}"


def unmapped_notices(unmapped: Mapping[str, str]) -> list[str]:
    """Notices about principals in a source's ACLs that match nobody. `unmapped` gives the reason for each."""
    by_reason: dict[str, list[str]] = {}
    for principal, reason in unmapped.items():
        by_reason.setdefault(reason, []).append(principal)
    return [
        f"{len(some):,} of the principals in its ACLs stand for nobody, such as {min(some)}: {reason}"
        for reason, some in sorted(by_reason.items())
    ]


def unknown_groups(components: Components, named: Collection[str]) -> list[str]:
    """Notices about groups that plug-ins denied or restricted access to, and that no directory knows."""
    groups = {fold(one, components.settings.ignore_case) for one in named if one.startswith("group:")}
    if not groups or not components.file.directories:
        return []
    known = components.ledger.memberships.known_groups
    unknown = groups - known(groups)
    meant: dict[str, str] = {}
    for authority in filter(None, (section.settings.authority for section in components.file.directories.values())):
        guesses = {f"group:{authority.lower()}/{group.removeprefix('group:')}": group for group in unknown}
        meant |= {guesses[guess]: guess for guess in known(guesses.keys())}
    notes = [
        f'a plug-in names "{group}", which has no members in any directory'
        + (f'; did you mean "{meant[group]}"?' if group in meant else "")
        for group in sorted(unknown, key=lambda group: (group not in meant, group))
    ]
    return notes if len(notes) <= _NAMED else [*notes[:_NAMED], "plug-ins name more groups that have no members"]
