"""The `acl` setting: permissions from fixed principals and from a row's or document's own values."""

from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Annotated, Literal
from uuid import UUID

import msgspec
from pydantic import AfterValidator, BeforeValidator, Field

from indexfeed.model.acl import PUBLIC, Acl, check_principal
from indexfeed.model.digest import digest
from indexfeed.model.naming import Naming
from indexfeed.model.settings import Names, Settings

_NAMES_REMEMBERED = 16_384
_MOST_DIGITS = 400  # more than any float has
_decode = msgspec.json.Decoder(float_hook=Decimal).decode  # as a float, 1.10 would name the group 1.1


def _principals(written: list[str]) -> list[str]:
    split = (principal.partition(":") for principal in written)
    return [check_principal(kind.strip().lower() + colon + name.strip()) for kind, colon, name in split]


Principals = Annotated[Names, AfterValidator(_principals)]


class AclSettings(Settings):
    allow: Principals = Field(default=[])
    """Principals that may read every document: `public`, `user:NAME`, `group:NAME`."""
    deny: Principals = Field(default=[])
    """Principals that may read no document."""
    allow_users: Names = Field(default=[])
    """The column or field, or several, that names the users who may read."""
    allow_groups: Names = Field(default=[])
    """The same for the groups that may read."""
    deny_users: Names = Field(default=[])
    """The same for the users who may not read."""
    deny_groups: Names = Field(default=[])
    """The same for the groups that may not read."""
    separator: str = Field(default=",", min_length=1)
    """What stands between names in a text value."""

    def fields(self) -> list[tuple[str, str]]:
        """Each setting, and a column or field that it names."""
        keys = ("allow_users", "allow_groups", "deny_users", "deny_groups")
        return [(key, name) for key in keys for name in getattr(self, key)]

    def allows_anyone(self) -> bool:
        return bool(self.allow or self.allow_users or self.allow_groups)


def _public(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value.strip().lower() != PUBLIC:
        raise ValueError('write "public", or a table such as { allow = ["group:sales"] }')
    return {"allow": [PUBLIC]}


AclSetting = Annotated[AclSettings, BeforeValidator(_public, json_schema_input_type=Literal["public"] | AclSettings)]


class AclRule:
    """Works out an ACL from the values of the columns or fields that `inputs` lists."""

    def __init__(self, settings: AclSettings, naming: Naming) -> None:
        self._allow = [naming.principal(principal) for principal in settings.allow]
        self._deny = [naming.principal(principal) for principal in settings.deny]
        self._separator = settings.separator
        self.inputs = settings.fields()
        self.checksum = digest([self._allow, self._deny, self._separator, self.inputs, naming.authority])
        user, group = map(lru_cache(_NAMES_REMEMBERED), (naming.user, naming.group))  # ACLs then share their texts
        self._readers = [
            (name, key.startswith("allow"), user if key.endswith("users") else group) for key, name in self.inputs
        ]

    def apply(self, values: Sequence[object]) -> Acl:
        """The ACL for `values`, given in the order of `inputs`. Raises ValueError if one names nobody for sure."""
        allow, deny = self._allow.copy(), self._deny.copy()
        for (name, allows, principal), value in zip(self._readers, values, strict=True):
            try:
                (allow if allows else deny).extend(map(principal, self._names(value)))
            except ValueError as error:
                raise ValueError(f"{name} {error}") from None
        return Acl(allow, deny)

    def _names(self, value: object) -> Iterable[str]:
        if isinstance(value, str):
            if not value.lstrip().startswith(("[", '"', '{"')):
                return filter(None, map(str.strip, value.split(self._separator)))
            value = _from_json(value)  # split as text, a deny that is written in JSON would match nobody
        return filter(None, map(name_of, value if isinstance(value, (list, tuple, set)) else [value]))


def _from_json(text: str) -> object:
    try:
        return _decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError, InvalidOperation):
        raise ValueError("starts like JSON, but is not") from None


def name_of(value: object) -> str:
    """A user's or group's name from a database value; empty for NULL. The number 3 and 3.0 are both "3"."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        number = Decimal(str(value))
        if number.adjusted() >= _MOST_DIGITS:
            raise ValueError(f"holds a number of more than {_MOST_DIGITS} digits, which is not a name")
        if number.is_finite():
            return str(int(number)) if number == number.to_integral_value() else str(number)
    raise ValueError(f"holds a value of type {type(value).__name__}, which is not a name")
