"""The `local` target: an embedded tantivy index."""
