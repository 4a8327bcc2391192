"""The parts of a database URL that decide who gets its password."""

import os
import ssl
from pathlib import Path

from indexfeed.clients.sql.hosts import addresses_of
from indexfeed.clients.sql.url import parse_url
from indexfeed.service.editing.masks import MASK

_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433, "oracle": 1521, "db2": 50000}
# Any option that is in neither of the next two tables may redirect the connection or weaken it.
_HARMLESS = {"connect_timeout", "statement_timeout", "tcp_user_timeout", "retry_count", "retry_delay", "expire_time"}
_HARMLESS |= {"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "KeepAlive"}
_HARMLESS |= {"KeepAliveInterval", "ConnectRetryCount", "ConnectRetryInterval", "MultiSubnetFailover"}
_HARMLESS |= {"application_name", "fallback_application_name", "target_session_attrs", "load_balance_hosts"}
_HARMLESS |= {"options", "service_name", "edition", "current_schema", "CurrentSchema", "CurrentFunctionPath"}
_LEAST_SAFE_FIRST = {
    "sslmode": ("disable", "allow", "prefer", "require", "verify-ca", "verify-full"),
    "ssl_mode": ("disabled", "preferred", "required", "verify_ca", "verify_identity"),
    "Encrypt": ("no", "yes", "strict"),
    "TrustServerCertificate": ("yes", "no"),
    "protocol": ("tcp", "tcps"),
}


def has_stray_mask(shown: str, folder: Path) -> bool:
    """Whether a database would get a masked secret as something other than a password. A query could read that back."""
    try:
        url = parse_url(shown, folder)
    except ValueError:
        return False
    options = [
        value for key, values in url.normalized_query.items() if "password" not in key.lower() for value in values
    ]
    return any(MASK in (part or "") for part in (url.username, url.database, *options))


def database_destination(text: str, folder: Path) -> tuple[set[object], dict[str, object], dict[str, int]]:
    """The servers, what must stay exactly as it is, and the levels of the safeguards. Raises ValueError."""
    if "${" in text:
        raise ValueError("a placeholder may stand for any part")
    url = parse_url(text, folder)
    backend = url.get_backend_name()
    if backend == "sqlite":
        return set(), {"backend": backend}, {}
    options = {key: ",".join(values) for key, values in url.normalized_query.items() if key not in _HARMLESS}
    usual_port: object = _PORTS[backend]
    if backend == "postgresql":
        usual_port = os.environ.get("PGPORT", usual_port)
        options.setdefault("sslmode", os.environ.get("PGSSLMODE", "prefer"))
        if options.get("sslrootcert") in ("system", ssl.get_default_verify_paths().cafile):
            options.pop("sslrootcert", None)
    elif "instance" in options or "\\" in (url.host or ""):  # SQL Server tells a named instance's port
        usual_port = None
    servers: set[object] = set()
    for host, port in addresses_of(url):
        servers.add((host if host.startswith("/") else host.lower(), str(port or usual_port)))
    has_host = bool(options.pop("host", None) or url.host)
    options.pop("port", None)
    safeguards = {
        key: levels.index(options.pop(key)) for key, levels in _LEAST_SAFE_FIRST.items() if options.get(key) in levels
    }
    exact: dict[str, object] = {"backend": backend, "options": options, "has_host": has_host}
    # Db2 looks a name without a host up in its catalogue, and libpq may read a name as a connection string.
    if (backend == "db2" and not has_host) or set(url.database or "") & set("=:/"):
        exact["database"] = url.database
    return servers, exact, safeguards
