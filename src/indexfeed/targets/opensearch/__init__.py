"""The `opensearch` and `elasticsearch` targets."""
