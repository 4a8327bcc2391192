"""The first ledger."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text, text

revision = "0001"
down_revision = None


def upgrade() -> None:
    key = Text().with_variant(Text(collation="C"), "postgresql")
    op.create_table(
        "indexfeed_sources",
        Column("number", Integer, primary_key=True),
        Column("name", key, nullable=False, unique=True),
        Column("state", Text, nullable=False),
    )
    op.create_table(
        "indexfeed_items",
        Column("source", Integer, primary_key=True),
        Column("id", key, primary_key=True),
        Column("number", BigInteger, nullable=False),
        Column("state", Text, nullable=False),
        Column("changed", BigInteger, nullable=False),
        Column("scope", Text, nullable=False),
        Column("version", Text),
        Column("pipeline", Text, nullable=False),
        Column("source_acl", Text, nullable=False),
        Column("acl", key),
        Column("content", Text),
        Column("sent_acl", key),
        Column("flight", BigInteger),
        Column("parent", key),
        Column("reason", Text),
        Column("locator", Text),
        Column("hidden", Text),
        Column("held", BigInteger),
        Column("repeats", Integer),
        Column("suspect", BigInteger),
        sqlite_with_rowid=False,
    )
    members = text("parent IS NOT NULL")
    op.create_index(
        "indexfeed_members", "indexfeed_items", ["source", "parent"], sqlite_where=members, postgresql_where=members
    )
    op.create_table(
        "indexfeed_flights",
        Column("source", Integer, primary_key=True),
        Column("flight", BigInteger, primary_key=True),
    )
    op.create_table(
        "indexfeed_acls",
        Column("source", Integer, primary_key=True),
        Column("digest", key, primary_key=True),
        Column("body", Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "indexfeed_marks",
        Column("owner", key, primary_key=True),
        Column("kind", key, primary_key=True),
        Column("name", key, primary_key=True),
        Column("value", Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "indexfeed_memberships",
        Column("member", key, primary_key=True),
        Column("member_of", key, primary_key=True),
        Column("directory", key, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "indexfeed_runs",
        Column("number", Integer, primary_key=True),
        Column("started", BigInteger, nullable=False),
        Column("ended", BigInteger),
        Column("sources", Text, nullable=False),
        Column("report", Text),
        sqlite_autoincrement=True,
    )
