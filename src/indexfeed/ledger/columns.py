"""How text is stored. SQLite and PostgreSQL hold it as text, and the portable path as its UTF-8 bytes.

Bytes escape collations that merge "a", "A" and "a ", and character sets that cannot hold every character.
"""

from collections.abc import Callable
from hashlib import sha256

from sqlalchemy import Dialect, Text
from sqlalchemy.types import TypeEngine, UserDefinedType

_SHORT = 100  # characters, so up to 400 bytes
_EMPTY = b"\xff"  # Oracle takes no bytes for NULL. This one is in no UTF-8.


class _Utf8(UserDefinedType[str]):
    cache_ok = True

    def __init__(self, sql: str) -> None:
        self.sql = sql

    def get_col_spec(self, **_: object) -> str:
        return self.sql

    def bind_processor(self, dialect: Dialect) -> Callable[[str | None], bytes | None]:
        return lambda text: None if text is None else text.encode() or _EMPTY

    def result_processor(self, dialect: Dialect, coltype: object) -> Callable[[bytes | None], str | None]:
        return lambda data: None if data is None else "" if data == _EMPTY else str(data, "utf-8")


def key(size: int) -> TypeEngine[str]:
    """Up to `size` bytes, which compare and sort exactly. It must not end in NUL, with which SQL Server pads."""
    return (
        Text()
        .with_variant(Text(collation="C"), "postgresql")
        .with_variant(_Utf8(f"VARBINARY({size})"), "mysql", "mssql", "ibm_db_sa")
        .with_variant(_Utf8(f"RAW({size})"), "oracle")
    )


def long_text() -> TypeEngine[str]:
    """Of any length. On the portable path, SQL may only store it, fetch it and ask whether it is NULL."""
    return (
        Text()
        .with_variant(_Utf8("LONGBLOB"), "mysql")
        .with_variant(_Utf8("VARBINARY(max)"), "mssql")
        .with_variant(_Utf8("BLOB"), "oracle")
        .with_variant(_Utf8("BLOB(1G)"), "ibm_db_sa")
    )


def short(name: str) -> str:
    """What stands for a name of any length in a `key(400)`. A hashed one is longer than any that is not."""
    return name if len(name) <= _SHORT else name[: _SHORT - 63] + sha256(name.encode()).hexdigest()


def if_long(name: str) -> str | None:
    """`name`, if `short` does not keep it."""
    return name if len(name) > _SHORT else None
