"""Follows a database's log of changes, and turns it into the keys of rows."""
