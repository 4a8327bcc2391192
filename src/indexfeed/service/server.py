"""Listens, serves until a signal, and ends cleanly."""

import logging
import os
import signal
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from types import FrameType

import uvicorn

from indexfeed.job.context import reveal
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.serving import only_service
from indexfeed.model.errors import IndexfeedError
from indexfeed.service.app import make_app
from indexfeed.service.auth.tokens import ADMIN_VARIABLE, UNGUESSABLE
from indexfeed.service.service import Service

_REQUESTS_END_SECONDS = 5

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would raise the signal again, before the runs have committed

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        signal.signal(sig, signal.SIG_DFL)  # a second signal kills the process, which is always safe
        self.should_exit = True
        self._service.closing.set()


def serve(file: JobFile, host: str, port: int, new_token: bool, announce: Callable[[str, str | None], None]) -> None:
    """Serves until a signal. `announce` is called with the address, and with the operator's token if it is new."""
    tls = _tls(file)
    with only_service(file), _listen(host, port) as listener:
        service, proxies = Service(file), file.settings.service.trusted_proxies
        config = uvicorn.Config(
            make_app(service),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            h11_max_incomplete_event_size=2**17,  # a question of 8,000 characters can take 96,000 in a URL
            server_header=False,
            proxy_headers=bool(proxies),
            forwarded_allow_ips=proxies,
            timeout_graceful_shutdown=_REQUESTS_END_SECONDS,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
        server = _Server(config, service)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        address, port = listener.getsockname()[:2]
        if not tls and not proxies and not ip_address(address).is_loopback:
            log.warning("tokens and documents cross the network unencrypted; set service.tls_cert")
        if service.tokens.is_guessable:
            log.warning("%s has fewer than %d characters, and could be guessed", ADMIN_VARIABLE, UNGUESSABLE)
        url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        token = service.tokens.first(new_token)
        announce(url, token)
        with service.scheduling():
            log.info("serving at %s", url)
            server.run([listener])
            log.info("stopping; unfinished runs continue at the next start")


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "that is not an address of this machine"
        raise IndexfeedError(f"cannot listen on {host!a:.80}, port {port}: {cause}; set --host or --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio does that only for its own sockets
    return listener


def _tls(file: JobFile) -> ssl.SSLContext | None:
    settings = file.settings.service
    if not settings.tls_cert:
        return None
    secret, context = settings.tls_key_password, ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    password = reveal(file, "service.tls_key_password", secret) if secret else ""
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password)
    except OSError as error:
        raise file.error("service.tls_cert", f"it or its key cannot be used: {error.strerror}") from None
    return context
