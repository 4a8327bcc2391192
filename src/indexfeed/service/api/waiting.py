"""Lets a request wait for work that goes on elsewhere, without keeping a thread."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

from indexfeed.service.service import Service

T = TypeVar("T")

_LOOK_SECONDS = 0.1


async def wait_for(service: Service, look: Callable[[], T | None], deadline: float) -> T | None:
    """What `look` gives once it gives something, or None at the `deadline` or the service's end."""
    while time.monotonic() < deadline and not service.closing.is_set():
        await asyncio.sleep(_LOOK_SECONDS)
        if (found := await run_in_threadpool(look)) is not None:
            return found
    return None
