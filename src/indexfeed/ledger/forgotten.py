"""The ids that are kept out for good. Each is stored as a salted hash, so the ledger cannot name them."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from types import MappingProxyType
from typing import NamedTuple

import msgspec

from indexfeed.ledger.db.database import Database
from indexfeed.ledger.db.key_values import KeyValueStore
from indexfeed.model.contracts.outcomes import containers_of

_VERSION = "version"
_ADDRESSES = "*"
"""In place of a source's name: the salt is for addresses, which mean the same in every source."""


class SourceIdentity(NamedTuple):
    """The ways to know a source's documents again after the job was edited."""

    name: str
    origin: str | None = None
    """Stands for what it reads. Its ids mean the same in any source with this origin."""
    roots: Mapping[str, str] = MappingProxyType({})
    """If its documents have whole paths or URLs: for each beginning of an id, the beginning of that address."""

    def addresses_of(self, ids: Iterable[str]) -> list[str]:
        roots = self.roots.items()
        return [root + id.removeprefix(start) for id in ids for start, root in roots if id.startswith(start)]

    def ids_at(self, addresses: Iterable[str]) -> list[str]:
        roots = self.roots.items()
        return [start + one.removeprefix(root) for one in addresses for start, root in roots if one.startswith(root)]


class ForgottenStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._salts = KeyValueStore(database, "forgotten", "salt")
        """For each salt, the names of its sources, each with its last origin."""
        self._hashes = KeyValueStore(database, "forgotten", "id")
        """The salt of each hash. An undone one stays without its salt, so that a restore does not bring it back."""
        self._facts = KeyValueStore(database, "forgotten", "fact")
        self._unfinished = KeyValueStore(database, "forgotten", "unfinished")

    def of(self, source: SourceIdentity) -> "ForgottenIds":
        return ForgottenIds(self, source)

    def add(self, source: SourceIdentity, ids: Iterable[str]) -> None:
        ids = list(ids)
        with self._database.write():
            self._put(SourceIdentity(source.name, source.origin), ids)
            if addresses := source.addresses_of(ids):
                self._put(SourceIdentity(_ADDRESSES), addresses)
            self.note_unfinished(source.name)

    def remove(self, source: SourceIdentity, id: str) -> None:
        hashes = [_hashed(id, salt) for salt in self.salts(source)]
        for address in source.addresses_of([id]):
            hashes += [_hashed(address, salt) for salt in self.salts(SourceIdentity(_ADDRESSES))]
        with self._database.write():
            found = [hashed for hashed, salt in self._hashes.some(hashes).items() if salt]
            self._hashes.put(dict.fromkeys(found, ""))
            self._facts.put({_VERSION: secrets.token_hex(8)})

    def follow(self, source: SourceIdentity) -> None:
        """Notes the source's present name and origin, so that its ids stay out if one of them changes next."""
        for salt, owners in self.salts(source).items():
            if source.origin and owners.get(source.name) != source.origin:
                self._salts.put({salt: msgspec.json.encode(owners | {source.name: source.origin}).decode()})

    def retire(self, name: str) -> None:
        """For a source that is gone. Where another has taken over its ids, a later source of its name is new."""
        for salt, owners in self.salts(SourceIdentity(name)).items():
            if others := {other: origin for other, origin in owners.items() if other != name}:
                self._salts.put({salt: msgspec.json.encode(others).decode()})

    def owners_of(self, source: SourceIdentity, id: str) -> set[str]:
        """The sources for which the same record keeps this id out."""
        salts = {_hashed(id, salt): owners for salt, owners in self.salts(source).items()}
        return {name for hashed, salt in self._hashes.some(list(salts)).items() if salt for name in salts[hashed]}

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

    def hashes(self, source: SourceIdentity) -> dict[str, set[str]]:
        """By salt."""
        salts, found = self.salts(source), dict[str, set[str]]()
        if salts:
            for hashed, salt in self._hashes.all().items():
                if salt in salts:
                    found.setdefault(salt, set()).add(hashed)
        return found

    def salts(self, source: SourceIdentity) -> dict[str, dict[str, str | None]]:
        """Those of its name or its origin, each with its sources."""
        found = {}
        for salt, body in self._salts.all().items():
            owners = msgspec.json.decode(body, type=dict[str, str | None])
            if source.name in owners or (source.origin and source.origin in owners.values()):
                found[salt] = owners
        return found

    def _put(self, source: SourceIdentity, texts: Sequence[str]) -> None:
        def fits(salt: str, owners: dict[str, str | None]) -> bool:
            is_own = set(owners.values()) == {source.origin}  # sources that shared an origin may have parted since
            # An undone hash is never used again, so that a restore need not know which of the two came last.
            return is_own and all(self._hashes.some([_hashed(text, salt) for text in texts]).values())

        salts = self.salts(source)
        salt = next((salt for salt, owners in salts.items() if fits(salt, owners)), secrets.token_hex(16))
        self._salts.put({salt: msgspec.json.encode(salts.get(salt, {}) | {source.name: source.origin}).decode()})
        self._hashes.put({_hashed(text, salt): salt for text in texts})
        self._facts.put({_VERSION: secrets.token_hex(8)})


class ForgottenIds:
    """A `Forgotten`. Thread-safe."""

    def __init__(self, store: ForgottenStore, source: SourceIdentity) -> None:
        self._store = store
        self._source = source
        self._version: str | None = None
        self._ids: dict[str, set[str]] = {}
        self._addresses: dict[str, set[str]] = {}
        self.refresh()

    def __bool__(self) -> bool:
        return bool(self._ids or self._addresses)

    def holds(self, id: str) -> bool:
        if _is_among(id, self._ids):
            return True
        return bool(self._addresses) and any(_is_among(one, self._addresses) for one in self._source.addresses_of([id]))

    def holds_member(self, id: str, entry_id: str) -> bool:
        inside_the_entry = [outer for outer in containers_of(id) if len(outer) >= len(entry_id)]
        return any(map(self.holds, [id, *inside_the_entry]))

    def refresh(self) -> None:
        if (version := self._store.version()) != self._version:
            self._ids = self._store.hashes(self._source)
            self._addresses = self._store.hashes(SourceIdentity(_ADDRESSES)) if self._source.roots else {}
            self._version = version

    def note_found(self) -> None:
        if self._source.name not in self._store.unfinished():
            self._store.note_unfinished(self._source.name)


def _is_among(text: str, hashes: dict[str, set[str]]) -> bool:
    return any(_hashed(text, salt) in some for salt, some in hashes.items())


def _hashed(text: str, salt: str) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16, salt=bytes.fromhex(salt)).hexdigest()
