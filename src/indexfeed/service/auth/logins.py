"""The console's logins. They are kept in memory, so a restart ends them."""

import secrets
import threading
import time
from typing import NamedTuple

from indexfeed.service.auth.sent_forms import SentForms
from indexfeed.service.auth.throttle import Throttle
from indexfeed.service.auth.tokens import hashed

LOGIN_SECONDS = 12 * 3600
_WRONG_LOGINS_A_MINUTE = 5
_KEPT = 10_000


class Login(NamedTuple):
    token_hash: str
    """The login ends when this token is revoked."""
    csrf: str
    until: float
    notices: list[tuple[str, str]]
    """Notices to show on the next page, each as its style and its text."""
    forms: SentForms
    origin: str
    """Stands for the login page that it came from. A double click there makes two logins."""


class Logins:
    """Thread-safe."""

    def __init__(self) -> None:
        self.throttle = Throttle(_WRONG_LOGINS_A_MINUTE)
        self._open: dict[str, Login] = {}
        self._mutex = threading.Lock()

    def begin(self, token_hash: str, origin: str) -> str:
        """Returns the cookie's value."""
        cookie, csrf, until = secrets.token_urlsafe(32), secrets.token_urlsafe(32), time.time() + LOGIN_SECONDS
        with self._mutex:
            self._open[hashed(cookie)] = Login(token_hash, csrf, until, [], SentForms(), origin or csrf)
            if len(self._open) > _KEPT:
                del self._open[next(iter(self._open))]
        return cookie

    def find(self, cookie: str) -> Login | None:
        login = self._open.get(hashed(cookie))
        return login if login and time.time() < login.until else None

    def end(self, cookie: str) -> None:
        """Ends that login, and any twin of it."""
        with self._mutex:
            if ended := self._open.get(hashed(cookie)):
                self._open = {key: login for key, login in self._open.items() if login.origin != ended.origin}
