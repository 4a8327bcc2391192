"""Turns a database URL, as users write it, into one that is safe to connect with."""

from collections.abc import Sequence
from pathlib import Path

from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError

from indexfeed.clients.sql.drivers import driver_for
from indexfeed.clients.sql.java_url import java_url
from indexfeed.model.secrecy import conceal

_FORMS = "write sqlite:///FILE or postgresql://USER@HOST/DATABASE"
_BACKENDS = {"postgres": "postgresql", "mariadb": "mysql"}


def parse_url(
    text: str,
    folder: Path,
    username: str | None = None,
    password: str | None = None,
    driver: str | None = None,
    jars: Sequence[Path] = (),
) -> URL:
    """Raises ValueError with a message that never repeats the URL, since it may hold a password."""
    text = text.strip()
    if jars:
        url = java_url(text, folder, driver, jars).set(username=username, password=password)
        return driver_for(url).complete(url)
    if text.lower().startswith("jdbc:") or driver:
        raise ValueError(f"JDBC URLs are not supported; {_FORMS}")
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise ValueError(f"is not a database URL; {_FORMS}") from None
    if url.password and text.partition("?")[0].count("@") > (url.username or "").count("@") + 1:
        raise ValueError('has more than one "@"; write an "@" in the password as %40')
    for secret in (url.password, url.query.get("password"), url.query.get("sslpassword")):
        if isinstance(secret, str):
            conceal(secret)
    backend = url.get_backend_name().lower()
    if backend == "sqlite":
        if url.host or not url.database or url.database == ":memory:":
            raise ValueError("names no file; write sqlite:///FILE, with three slashes")
        return URL.create("sqlite", database=str(folder / Path(url.database).expanduser()))
    url = url.set(drivername=_BACKENDS.get(backend, backend), username=username, password=password)
    return driver_for(url).complete(url)
