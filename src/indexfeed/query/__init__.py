"""Questions about the index and the ledger: search, explain, status."""
