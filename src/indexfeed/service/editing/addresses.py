"""Decides whether an edit would send a section's secret somewhere new, or protect it less on its way."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from indexfeed.clients.http.urls import absolute, origin
from indexfeed.clients.ldap.settings import LdapSettings
from indexfeed.clients.smb.unc import parse_unc
from indexfeed.model.contracts.directory import DirectorySettings
from indexfeed.model.contracts.source import SourceSettings
from indexfeed.service.editing.database_destinations import database_destination
from indexfeed.service.editing.places import KeyPath, is_built_in, leaves

_SERVER_KEYS = ("url", "host", "urls", "seeds", "sitemaps", "servers", "path")
_OTHER_SERVER_KEYS = ("proxy", "endpoint", "login_url")
_EXACT_KEYS = ("type", "port", "driver", "jars", "auth", "ca_file", "tenant")
_SAFEGUARD_KEYS = ("verify_tls", "start_tls", "encrypt")
_PROXY_TLS_KEYS = ("verify_tls", "ca_file")
_COMMON = frozenset({*SourceSettings.model_fields, *DirectorySettings.model_fields})


@dataclass
class Destination:
    """Where a secret goes, and how."""

    servers: set[object] = field(default_factory=set)
    exact: dict[str, object] = field(default_factory=dict)
    """What must not change at all."""
    safeguards: dict[str, int] = field(default_factory=dict)
    """Higher is safer."""

    def covers(self, new: "Destination") -> bool:
        """Whether a secret that was given for this destination may go to the `new` one."""
        has_same_servers = new.servers <= self.servers and bool(new.servers) == bool(self.servers)
        is_as_safe = all(new.safeguards.get(key, 0) >= level for key, level in self.safeguards.items())
        return has_same_servers and is_as_safe and new.exact == self.exact


def destinations_of(
    table: Any, key: KeyPath, settings: Any, folder: Path, address: str | None = None
) -> list[Destination]:
    """The destinations of the secret at `key` in a section's `table`.

    `settings` are the section's from before the edit. `address` is the URL that holds the secret, if one does.
    """
    table = table if isinstance(table, dict) else {}
    if not is_built_in(settings):  # any of an extension's own keys may be an address
        own = {repr(place): value for place, value in leaves(table) if place[0] not in _COMMON}
        return [Destination({_server(address)}, own)]
    defaults = {name: one.default for name, one in type(settings).model_fields.items() if not one.is_required()}
    if address is not None:
        return [_destination(defaults | _beside_address(table, key, address) | {"url": address}, settings, folder)]
    return [_destination(defaults | one, settings, folder) for one in _receiving_tables(table, key)]


def _beside_address(table: dict[str, Any], key: KeyPath, address: str) -> dict[str, Any]:
    """A secret in a URL goes to that URL alone, so the section's other servers do not matter."""
    if key[:1] == ("proxy",):
        if address.strip().lower().startswith("http://"):
            return {}
        return {name: table[name] for name in _PROXY_TLS_KEYS if name in table}
    return {name: value for name, value in table.items() if name not in (*_SERVER_KEYS, "endpoint", "login_url")}


def _receiving_tables(table: dict[str, Any], key: KeyPath) -> list[dict[str, Any]]:
    """Each of an LDAP directory's domains inherits the keys that it leaves out, the password among them."""
    domains = table.get("domains")
    if not (domains and isinstance(domains, list) and all(isinstance(one, dict) for one in domains)):
        return [table]
    if key[:1] == ("domains",) and isinstance(key[1], int):
        domains = domains[key[1] : key[1] + 1]
    elif key:
        domains = [one for one in domains if key[0] not in one]
    tables = []
    for domain in domains:
        replaced = ("url", "host", "port") if domain.get("url") else ("url",) if domain.get("host") else ()
        tables.append({name: value for name, value in table.items() if name not in replaced} | domain)
    return tables


def _destination(table: Mapping[str, Any], settings: Any, folder: Path) -> Destination:
    destination = Destination(exact={key: table.get(key) or None for key in _EXACT_KEYS})
    destination.exact |= {key: _server(table.get(key)) for key in _OTHER_SERVER_KEYS}
    for key in _SAFEGUARD_KEYS:
        value = table.get(key, False)
        if isinstance(value, bool):
            destination.safeguards[key] = value
        else:
            destination.exact[key] = value
    if isinstance(settings, LdapSettings):
        with suppress(ValueError):
            ldap = LdapSettings.model_validate({key: table[key] for key in ("url", "host", "port") if table.get(key)})
            destination.servers = {str(address).lower() for address in ldap.addresses}
            destination.exact["port"] = None
            return destination
    url = table.get("url")
    if isinstance(url, str) and not table.get("jars") and not re.match(r"(?i)\s*https?:", url):
        with suppress(ValueError):
            destination.servers, exact, safeguards = database_destination(url, folder)
            destination.exact |= exact
            destination.safeguards |= safeguards
            return destination
    for key in _SERVER_KEYS:
        for _, value in leaves(table.get(key) or []):
            destination.servers.add(_share_server(value) if key == "path" else _server(value))
    destination.servers.discard(None)
    return destination


def _server(value: object) -> object:
    """The origin of a web address. Anything else stands for itself."""
    if isinstance(value, str) and "${" not in value and (url := absolute(value)):
        return origin(url)
    return value or None


def _share_server(value: object) -> str | None:
    """None for a filter's pattern or a local folder."""
    with suppress(ValueError):
        return parse_unc(value).share.server.lower() if isinstance(value, str) else None
    return None
