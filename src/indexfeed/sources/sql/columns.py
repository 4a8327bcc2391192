"""Decides what each column of the query is for."""

from collections import Counter
from dataclasses import dataclass

from indexfeed.clients.sql.database import find_column
from indexfeed.clients.sql.session import Rows
from indexfeed.model.acl_rule import AclRule
from indexfeed.model.context import Context
from indexfeed.model.link import LinkTemplate
from indexfeed.model.standard_fields import STANDARD_FIELDS
from indexfeed.sources.sql.settings import SqlSettings


@dataclass
class Roles:
    """Positions in a row."""

    key: list[int]
    acl: list[int]
    link: list[int | None]
    """None stands for the document's id."""
    content: list[int]
    fields: dict[str, int]
    """Standard fields and the rest, by name."""

    @property
    def versioned(self) -> list[int]:
        """The columns that a document is made from. A change to any other is a change of permissions only."""
        return sorted({*self.key, *self.content, *self.fields.values(), *(at for at in self.link if at is not None)})


def assign_roles(
    rows: Rows, settings: SqlSettings, rule: AclRule | None, link: LinkTemplate | None, context: Context
) -> Roles:
    """Raises a JobError that names the setting, if one names a column that the query lacks."""
    names = [column.name for column in rows.columns]
    lowered = [name.lower() for name in names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise context.error("query", f'several columns are called "{repeated[0]}"; rename all but one with AS')

    def find(name: str, key: str) -> int:
        return find_column(rows.columns, name, key, context)

    mapped = settings.map.model_dump(exclude_none=True)
    roles = Roles(
        key=[find(name, "id") for name in settings.id],
        acl=[find(name, f"acl.{key}") for key, name in (rule.inputs if rule else [])],
        link=[None if n == "id" and n not in lowered else find(n, "link") for n in (link.inputs if link else [])],
        content=[find(name, "map.content") for name in mapped.pop("content", [])],
        fields={field: find(name, f"map.{field}") for field, name in mapped.items()},
    )
    for name, attribute in settings.attributes.items():
        if (column := attribute.field or name).lower() not in ("id", "content", "title", *mapped):
            find(column, f"attributes.{name}")
    used = {*roles.acl, *roles.content, *roles.fields.values()}
    taken = {*roles.fields, *(["content"] if roles.content else []), *(["url"] if link else [])}
    for at, (name, lower) in enumerate(zip(names, lowered, strict=True)):
        if at in used:
            continue
        if lower in taken:  # the standard field of that name comes from elsewhere
            while name.lower() in lowered or name in roles.fields:
                name = f"column_{name}"
        elif lower in STANDARD_FIELDS:
            name = lower
            taken.add(lower)
        if name == "content":
            roles.content.append(at)
        else:
            roles.fields[name] = at
    return roles
