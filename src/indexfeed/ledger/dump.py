"""The whole ledger, copied out and put back."""

from indexfeed.ledger.db.database import Database


class Dump:
    def __init__(self, database: Database) -> None:
        self._database = database
