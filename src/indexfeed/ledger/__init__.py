"""The database that records what the target holds, and why the rest is not there."""
