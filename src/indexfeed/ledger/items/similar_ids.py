"""Finds the ids that somebody may have meant."""

from indexfeed.ledger.db.database import Database


class SimilarIds:
    def __init__(self, database: Database, source: int) -> None:
        self._database = database
        self._source = source
