"""The documents and folders that the most people can read, and why."""
