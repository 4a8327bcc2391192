"""Connections to the outside: databases, text files, child processes."""
