"""Turns a database URL, as users write it, into one that is safe to connect with."""

import ipaddress
import os
import ssl
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError

from indexfeed.model.secrecy import conceal, redact

_FORMS = "write sqlite:///FILE or postgresql://USER@HOST/DATABASE"


def parse_url(text: str, folder: Path, username: str | None = None, password: str | None = None) -> URL:
    """Raises ValueError with a message that never repeats the URL, since it may hold a password."""
    text = text.strip()
    if text.lower().startswith("jdbc:"):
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
    if backend in ("postgresql", "postgres"):
        if not find_spec("psycopg"):
            raise ValueError("PostgreSQL needs an extra; in indexfeed's folder, run: pip install '.[postgres]'")
        url = url.set(drivername="postgresql+psycopg", username=username, password=password)
        return url.set(query={"connect_timeout": "30", "application_name": "indexfeed", **_tls(url), **url.query})
    raise ValueError(f'the database "{backend}" is not supported; {_FORMS}')


def _tls(url: URL) -> dict[str, str]:
    """libpq would accept any certificate, or none. Off this machine, verify unless the user has chosen."""
    named = url.normalized_query.get("host") or [url.host or os.environ.get("PGHOST", "")]
    hosts = [host for group in named for host in group.split(",")]
    if "sslmode" in url.query or "PGSSLMODE" in os.environ or all(map(_is_this_machine, hosts)):
        return {}
    if "PGSSLROOTCERT" in os.environ or Path("~/.postgresql/root.crt").expanduser().exists():
        return {"sslmode": "verify-full"}
    return {"sslmode": "verify-full", "sslrootcert": ssl.get_default_verify_paths().cafile or "system"}


def _is_this_machine(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("", "localhost") or host.startswith("/")


def place_of(url: URL) -> str:
    """The database, for a message."""
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    user, port = f"{url.username}@" if url.username else "", f":{url.port}" if url.port else ""
    return f"{user}{url.host or 'localhost'}{port}/{url.database or ''}"


def driver_message(error: BaseException) -> str:
    """The driver's own first line, without SQLAlchemy's echo of the statement and its parameters."""
    message = redact(str(getattr(error, "orig", None) or error)).strip().partition("\n")[0]
    if "SSL" in message or "certificate" in message:
        message += " (TLS is verified by default: add ?sslrootcert=FILE to the URL, or choose another ?sslmode=)"
    return " ".join(message.split())
