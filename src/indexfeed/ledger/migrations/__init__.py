"""Alembic's script folder. `migrate.py` runs it on the open connection."""
