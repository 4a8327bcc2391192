"""The exposure page."""

from indexfeed.service.console.pages import console_router

router = console_router()
