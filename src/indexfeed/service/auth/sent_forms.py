"""Answers a form that is sent twice as it was answered the first time, so that it takes effect once."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from starlette.responses import Response

_KEPT = 1000
_SECRET_SECONDS = 120


class _Sent(NamedTuple):
    answer: "asyncio.Future[Response | None]"
    """It gives None if the form had no effect."""
    moment: float


class SentForms:
    """Those of one login. For the event loop's thread."""

    def __init__(self) -> None:
        self._sent: dict[str, _Sent] = {}

    async def once(self, key: str, act: Callable[[], Awaitable[Response]], took_effect: Callable[[], bool]) -> Response:
        """Calls `act`, unless the form with this `key` has taken effect or is about to."""
        self._forget_old()
        while earlier := self._sent.get(key):
            if response := await asyncio.shield(earlier.answer):
                return response
        answer: asyncio.Future[Response | None] = asyncio.get_running_loop().create_future()
        self._sent[key] = _Sent(answer, time.monotonic())
        kept = None
        try:
            response = await act()
            if took_effect():
                kept = response
            return response
        finally:
            if kept is None:
                del self._sent[key]
            answer.set_result(kept)

    def _forget_old(self) -> None:
        """A redirect is harmless. A page may show a new token, so it goes soon."""
        answered = [(key, sent) for key, sent in self._sent.items() if sent.answer.done()]
        for position, (key, sent) in enumerate(answered):
            response = sent.answer.result()
            is_old_page = response and response.body and time.monotonic() - sent.moment > _SECRET_SECONDS
            if is_old_page or position < len(answered) - _KEPT:
                del self._sent[key]
