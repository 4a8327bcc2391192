"""Which documents and folders have which ACL."""

from indexfeed.ledger.db.database import Database


class AclSpread:
    def __init__(self, database: Database, source: int) -> None:
        self._database = database
        self._source = source
