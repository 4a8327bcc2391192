"""API tokens. Only their hashes are stored. A generated token has 256 random bits, so a fast hash is enough."""

import hashlib
import os
import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, TypeAlias, cast, get_args

import msgspec

from indexfeed.job.context import reveal
from indexfeed.job.token_files import TokenFiles
from indexfeed.model.errors import IndexfeedError, JobError, suggest
from indexfeed.model.secrecy import conceal
from indexfeed.query.explain import when
from indexfeed.service.live_job import LiveJob
from indexfeed.service.refusals import Conflict, NotFound
from indexfeed.service.runs.pushing import push_sources
from indexfeed.sync.live.looking_up import refreshable_sources

ADMIN_VARIABLE = "INDEXFEED_ADMIN_TOKEN"
UNGUESSABLE = 24
"""A token that a person chose is assumed to be random if it has at least this length."""
_FIRST = "operator"
_MOST = 1000

Role: TypeAlias = Literal["operator", "search", "metrics", "push", "refresh"]


class Grant(msgspec.Struct, frozen=True):
    name: str
    role: Role
    source: str | None = None
    """The source that a push token may push to, or whose items a refresh token may have read again."""
    created: str | None = None


class NewToken(msgspec.Struct):
    token: str
    """The token itself. It is shown only this once."""
    grant: Grant


def hashed(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Tokens:
    """Thread-safe. Tokens are kept in a file, so that metrics can be read while the ledger is down."""

    def __init__(self, job: LiveJob) -> None:
        self._job = job
        self._files = TokenFiles(job.file.state_folder)
        self._path = self._files.path
        self._mutex = threading.Lock()
        conceal(given := os.environ.get(ADMIN_VARIABLE, "").strip())
        self.is_guessable = 0 < len(given) < UNGUESSABLE
        self._given = given and hashed(given)
        self._made = self._load()

    @contextmanager
    def reloading(self) -> Iterator[None]:
        """For a block that changes the file. No token is made or revoked meanwhile."""
        with self._mutex:
            try:
                yield
            finally:
                self._made = self._load()

    def _load(self) -> dict[str, Grant]:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=dict[str, Grant])
        except FileNotFoundError:
            return {}
        except (OSError, msgspec.DecodeError) as error:
            raise IndexfeedError(
                f"{self._path} cannot be read: {error}; move it away to start without tokens"
            ) from None

    def first(self, renew: bool) -> str | None:
        """Creates and returns the operator's token, if there is none or `renew` is set."""
        if self._given and renew:
            raise JobError(f"--new-token has no effect while {ADMIN_VARIABLE} is set")
        if self._given or (not renew and any(grant.name == _FIRST for grant in self._made.values())):
            return None
        return self._add(Grant(_FIRST, "operator", created=when(int(time.time())))).token

    def grant(self, token_hash: str) -> Grant | None:
        if token_hash == self._given:
            return Grant(ADMIN_VARIABLE, "operator")
        if grant := self._made.get(token_hash):
            return None if self._given and grant.name == _FIRST else grant
        return None

    def of_source(self, source: str, token_hash: str) -> Grant | None:
        """The grant for a token that matches the `token` setting of a push source."""
        file = self._job.file
        if source in push_sources(file) and (secret := file.sources[source].settings.token):
            with suppress(JobError):
                if (text := reveal(file, f"sources.{source}.token", secret).strip()) and hashed(text) == token_hash:
                    return Grant(f"sources.{source}.token", "push", source)
        return None

    def listed(self) -> list[Grant]:
        """The tokens that can be revoked."""
        return [grant for grant in self._made.values() if grant.name != _FIRST]

    def create(self, name: str, role: str, source: str | None) -> NewToken:
        if not re.fullmatch(r"\w[\w .-]{0,63}", name):
            raise JobError("name: must be up to 64 letters, digits, spaces, dots, dashes or underscores")
        if role not in get_args(Role):
            raise JobError(f"role: {suggest(role, get_args(Role))}")
        known = push_sources(self._job.file)
        if role == "push" and source not in known:
            raise JobError(f"a push token needs a push source; {suggest(source or '', known)}")
        if role == "refresh" and source not in (known := refreshable_sources(self._job.file)):
            raise JobError(f"a refresh token needs a source that can read single items; {suggest(source or '', known)}")
        if role not in ("push", "refresh") and source:
            raise JobError("only a push token or a refresh token is for one source")
        with self._mutex:
            if name == _FIRST or any(grant.name == name for grant in self._made.values()):
                raise Conflict(f'there is a token called "{name}" already')
            if len(self._made) >= _MOST:
                raise Conflict(f"there are {_MOST:,} tokens, which is the limit; revoke some")
            return self._add(Grant(name, cast(Role, role), source, when(int(time.time()))))

    def revoke(self, name: str) -> None:
        with self._mutex:
            if all(grant.name != name for grant in self.listed()):
                raise NotFound(f"there is no token called {name!a:.80}")
            self._store({key: grant for key, grant in self._made.items() if grant.name != name})

    def _add(self, grant: Grant) -> NewToken:
        """It replaces a token of the same name."""
        token = f"ixf_{secrets.token_urlsafe(32)}"
        others = {key: other for key, other in self._made.items() if other.name != grant.name}
        self._store(others | {hashed(token): grant})
        return NewToken(token, grant)

    def _store(self, made: dict[str, Grant]) -> None:
        revoked = self._made.keys() - made.keys()
        try:
            self._files.write(made)
            self._made = made
            if revoked:  # second, so that no fault of this record keeps a token alive
                self._files.note_revoked(revoked)
        except OSError as error:
            raise IndexfeedError(f"cannot write {self._path}: {error.strerror}") from None
