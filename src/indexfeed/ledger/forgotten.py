"""The ids that are kept out for good. Each is stored as a salted hash, so the ledger cannot name them."""

import secrets
from collections.abc import Iterable
from hashlib import blake2b

import msgspec

from indexfeed.ledger.db.database import Database
from indexfeed.ledger.db.key_values import KeyValueStore
from indexfeed.model.contracts.outcomes import MEMBER_MARK, containers_of

_VERSION = "version"


class ForgottenStore:
    """Ids are forgotten for a source's name, and for its origin, so that they stay out if it is renamed."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._salts = KeyValueStore(database, "forgotten", "salt")
        """The name and origin that each salt is for."""
        self._hashes = KeyValueStore(database, "forgotten", "id")
        """The salt of each hash."""
        self._facts = KeyValueStore(database, "forgotten", "fact")
        self._unfinished = KeyValueStore(database, "forgotten", "unfinished")

    def of(self, source: str, origin: str | None = None) -> "ForgottenIds":
        return ForgottenIds(self, source, origin)

    def add(self, source: str, origin: str | None, ids: Iterable[str]) -> None:
        owner = msgspec.json.encode([source, origin]).decode()
        with self._database.write():
            salt = next((salt for salt, its in self._salts.all().items() if its == owner), secrets.token_hex(16))
            self._salts.put({salt: owner})
            self._hashes.put({_hashed(id, salt): salt for id in ids})
            self._facts.put({_VERSION: secrets.token_hex(8)})
            self.note_unfinished(source)

    def remove(self, source: str, origin: str | None, id: str) -> bool:
        """Returns whether that very id was forgotten."""
        with self._database.write():
            found = self._hashes.some([_hashed(id, salt) for salt in self._salts_of(source, origin)])
            self._hashes.remove(list(found))
            self._facts.put({_VERSION: secrets.token_hex(8)})
        return bool(found)

    def unfinished(self) -> dict[str, str]:
        """The sources of which something forgotten may still be stored, each with a token for `note_finished`."""
        return self._unfinished.all()

    def note_unfinished(self, source: str) -> None:
        self._unfinished.put({source: secrets.token_hex(8)})

    def note_finished(self, source: str, token: str) -> None:
        """Unless more has been forgotten since the token was read."""
        with self._database.write():
            if self._unfinished.get(source) == token:
                self._unfinished.remove([source])

    def version(self) -> str | None:
        return self._facts.get(_VERSION)

    def hashes(self, source: str, origin: str | None) -> dict[str, set[str]]:
        """By salt."""
        salts, found = self._salts_of(source, origin), dict[str, set[str]]()
        if salts:
            for hashed, salt in self._hashes.all().items():
                if salt in salts:
                    found.setdefault(salt, set()).add(hashed)
        return found

    def _salts_of(self, source: str, origin: str | None) -> set[str]:
        owners = {salt: msgspec.json.decode(owner) for salt, owner in self._salts.all().items()}
        return {salt for salt, (name, its) in owners.items() if name == source or (origin and its == origin)}


class ForgottenIds:
    """A `Forgotten`. Thread-safe."""

    def __init__(self, store: ForgottenStore, source: str, origin: str | None) -> None:
        self._store = store
        self._source = source
        self._origin = origin
        self._version: str | None = None
        self._hashes: dict[str, set[str]] = {}
        self.refresh()

    def __bool__(self) -> bool:
        return bool(self._hashes)

    def holds(self, id: str) -> bool:
        for salt, hashes in self._hashes.items():
            if _hashed(id, salt) in hashes:
                return True
            if MEMBER_MARK in id and any(_hashed(outer, salt) in hashes for outer in containers_of(id)):
                return True
        return False

    def refresh(self) -> None:
        if (version := self._store.version()) != self._version:
            self._hashes = self._store.hashes(self._source, self._origin)
            self._version = version

    def note_found(self) -> None:
        if self._source not in self._store.unfinished():
            self._store.note_unfinished(self._source)


def _hashed(id: str, salt: str) -> str:
    return blake2b(id.encode(errors="surrogatepass"), digest_size=16, salt=bytes.fromhex(salt)).hexdigest()
