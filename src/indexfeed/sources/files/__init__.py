"""The `files` source."""
