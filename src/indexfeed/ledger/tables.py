"""The ledger's tables. A change here needs a migration, and a new `HEAD` in `migrate.py`."""

from sqlalchemy import BigInteger, Column, Index, Integer, MetaData, Table, Text, text

# Keys sort by their bytes, so that paging does not depend on the server's locale.
Key = Text().with_variant(Text(collation="C"), "postgresql")

metadata = MetaData()

sources = Table(
    "indexfeed_sources",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("name", Key, nullable=False, unique=True),
    Column("state", Text, nullable=False),
)

# After `source`, the columns are the fields of Item, in order.
items = Table(
    "indexfeed_items",
    metadata,
    Column("source", Integer, primary_key=True),
    Column("id", Key, primary_key=True),
    Column("number", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
    Column("changed", BigInteger, nullable=False),
    Column("scope", Text, nullable=False),
    Column("version", Text),
    Column("pipeline", Text, nullable=False),
    Column("source_acl", Text, nullable=False),
    Column("acl", Key),
    Column("content", Text),
    Column("sent_acl", Key),
    Column("flight", BigInteger),
    Column("parent", Key),
    Column("reason", Text),
    Column("locator", Text),
    Column("hidden", Text),
    Column("held", BigInteger),
    Column("repeats", Integer),
    Column("suspect", BigInteger),
    Index(
        "indexfeed_members",
        "source",
        "parent",
        sqlite_where=text("parent IS NOT NULL"),
        postgresql_where=text("parent IS NOT NULL"),
    ),
    sqlite_with_rowid=False,
)

# The batches that are in flight. Deleting one row marks all of that batch's items done.
flights = Table(
    "indexfeed_flights",
    metadata,
    Column("source", Integer, primary_key=True),
    Column("flight", BigInteger, primary_key=True),
)

acls = Table(
    "indexfeed_acls",
    metadata,
    Column("source", Integer, primary_key=True),
    Column("digest", Key, primary_key=True),
    Column("body", Text, nullable=False),
    sqlite_with_rowid=False,
)

# Small named values: cursors, checkpoints, scope checksums, and the parts' own stores.
marks = Table(
    "indexfeed_marks",
    metadata,
    Column("owner", Key, primary_key=True),
    Column("kind", Key, primary_key=True),
    Column("name", Key, primary_key=True),
    Column("value", Text, nullable=False),
    sqlite_with_rowid=False,
)

memberships = Table(
    "indexfeed_memberships",
    metadata,
    Column("member", Key, primary_key=True),
    Column("member_of", Key, primary_key=True),
    Column("directory", Key, primary_key=True),
    sqlite_with_rowid=False,
)

runs = Table(
    "indexfeed_runs",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("started", BigInteger, nullable=False),
    Column("ended", BigInteger),
    Column("sources", Text, nullable=False),
    Column("report", Text),
    sqlite_autoincrement=True,
)
