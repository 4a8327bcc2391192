"""Short ways to use a driver."""

import socket
from contextlib import closing, contextmanager
from pathlib import Path

from indexfeed.clients.sql.database import each_row
from indexfeed.clients.sql.drivers import driver_for
from indexfeed.clients.sql.url import parse_url


def connect(url, timeout=0, folder=Path(), jars=(), **settings):
    parsed = parse_url(url, folder, jars=[Path(jar) for jar in jars], **settings)
    return closing(driver_for(parsed)(parsed, timeout))


def select(session, *sql):
    try:
        return list(each_row(session.run(sql, streamed=True)))
    finally:
        session.reset()


@contextmanager
def closed_port():
    """A loopback port that is ours, and where nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
