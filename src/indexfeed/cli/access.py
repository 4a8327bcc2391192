"""`indexfeed access`."""

from typing import TYPE_CHECKING, Annotated

import typer

from indexfeed.cli import output
from indexfeed.cli.invocation import OK, Invocation
from indexfeed.model.errors import JobError

if TYPE_CHECKING:
    from indexfeed.query.access import DocumentAccess, UserAccess


def access(
    call: Invocation,
    name: Annotated[str, typer.Argument(metavar="USER | SOURCE", help="A user, or with ID, the document's source.")],
    id: Annotated[str | None, typer.Argument(help="The document's id.", show_default=False)] = None,
    limit: Annotated[int, typer.Option(min=0, max=10**7, help="How many documents or users to list.")] = 50,
) -> int:
    """Say what a user can see, or who can see a document."""
    from indexfeed.job.identity.reader import find_reader
    from indexfeed.query.access import UserAccess, explained_access, user_access
    from indexfeed.query.explain import explain

    if id is None and name.lower().startswith("group:"):
        raise JobError("access takes a user, not a group")
    with call.components() as components:
        found: UserAccess | DocumentAccess
        if id is None:
            found = user_access(components, find_reader(components, name.removeprefix("user:")), limit)
        else:
            found = explained_access(components, name, id, explain(components, name, id), limit)
        if id is None and name in components.file.sources:
            output.notice(f"{name} is treated as a user name; to ask about a document of that source, add its id")
    if call.json:
        output.json(found)
    elif isinstance(found, UserAccess):
        _show_user(found, limit)
    else:
        output.line(f"{name} {id}: ", output.text(found.state, "bold"))
        _show_document(found)
    return OK


def _show_user(found: "UserAccess", limit: int) -> None:
    output.line(output.text(found.user, "bold"), f" can see {found.total:,} of the documents")
    for heading, names in (("also called", found.names), ("groups", found.groups), ("only denying", found.barred)):
        if names:
            output.line(f"  {heading}: {', '.join(names[:limit])}{_more(len(names) - limit, ', ')}")
    if not (found.names or found.groups or found.barred):
        output.line("  no directory has this user")
    for source, visible in found.sources.items():
        output.line()
        output.line(output.text(source, "bold"), f": {visible.total:,} of {visible.documents:,}")
        for line in filter(None, [*visible.ids, _more(visible.total - len(visible.ids))]):
            output.line(f"  {line}")


def _show_document(found: "DocumentAccess") -> None:
    output.line(f"  {found.reason}")
    output.line()
    if found.is_in_doubt:
        output.line("Who can see it in the index is not known. By the permissions that were last sent:")
    if found.public:
        output.line("Everybody can see it" + (", except:" if found.total_excluded else "."))
    else:
        output.line(f"Who can see it: {found.total or 'nobody'}")
        _show_people([[one.user, one.access] for one in found.users], found.total)
        if found.total_excluded:
            output.line()
            output.line(f"Who is kept out: {found.total_excluded}")
    _show_people([[one.user, one.access] for one in found.excluded], found.total_excluded)


def _show_people(rows: list[list[str]], total: int) -> None:
    if rows:
        output.table(["user", "why"], rows)
    if more := _more(total - len(rows)):
        output.line(more)


def _more(count: int, before: str = "") -> str:
    return f"{before}and {count:,} more (--limit)" if count > 0 else ""
