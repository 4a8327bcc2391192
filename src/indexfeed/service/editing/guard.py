"""Refuses edits that would run code on the server, or read its files or environment.

Only somebody who can edit the job file on the server may make those.
"""

from pathlib import Path
from typing import Any

from indexfeed.clients.sql.settings import ConnectionSettings
from indexfeed.clients.sql.url import parse_url
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.file.placeholders import PLACEHOLDER
from indexfeed.model.settings.base import SecretValue
from indexfeed.service.editing.masking import Masked
from indexfeed.service.editing.places import KeyPath, at, key_of, leaves, named, secrets_and_paths, section_of, sections
from indexfeed.service.refusals import Forbidden

# The options of database URLs that name a file with a password or a key.
_KEY_FILES = {"passfile", "service", "sslcert", "sslkey", "ssl_cert", "ssl_key", "config_dir", "wallet_location"}
_KEY_FILES |= {"SSLClientKeystoredb", "SSLClientKeystash"}
_READ_AS = {"sources": (".sql",), "directories": (".sql", ".csv", ".tsv"), "aliasers": (".csv", ".tsv", ".xml")}


class Guard:
    def __init__(self, before: Masked, edited: Any) -> None:
        """`edited` is the new table as it was sent, with its masks."""
        self._before = before
        self._edited = edited

    def admit(self, text: str) -> JobFile:
        """The job that `text` describes. Raises Forbidden, or JobError if it is not valid."""
        table = self._before.file.parse(text)
        self._check_table(table)  # first, because a validation error could reveal a placeholder's value
        file = self._before.file.with_text(text)
        for section, settings in sections(file).items():
            if isinstance(settings, ConnectionSettings):
                self._check_connection(file, section, settings, table)
        old_values = secrets_and_paths(self._before.file)
        for place, value in secrets_and_paths(file).items():
            section = section_of(place)
            is_same_type = at(table, (*section, "type")) == self._old((*section, "type"))
            is_old = is_same_type and old_values.get(self._former_place(place)) == value
            if isinstance(value, Path):
                if not is_old:
                    _check_path(file, place, value, old_values)
            elif value.text is None and (not is_old or self._has_moved(place, table)):
                raise _refusal(place, "a secret from the environment or a file cannot be added")
        return file

    def _check_table(self, table: Any) -> None:
        for key in ("ledger", "ledger_password", "name", "cluster"):
            if table.get(key) != self._old((key,)):
                raise _refusal((key,), "it cannot be changed")
        for place, value in leaves(table):
            section, is_new = section_of(place), value != self._old(place)
            if isinstance(value, str) and any(not found[1] for found in PLACEHOLDER.finditer(value)):
                if is_new:
                    raise _refusal(place, "a value with a ${…} placeholder reads the environment, so it cannot be set")
                if self._has_moved(place, table):
                    raise _refusal(place, "its ${…} placeholder cannot be used with another address")
            if is_new and len(place) > len(section) and str(place[len(section)]).endswith("command"):
                raise _refusal(place, "a command cannot be set")
            if place == ("target", "aws_region") and (is_new or self._has_moved(place, table)):
                raise _refusal(place, "the server's AWS credentials cannot be added or sent to another address")
        known = [_code(plugin) for plugin in self._before.table.get("plugins", [])]
        for number, plugin in enumerate(table["plugins"] if isinstance(table.get("plugins"), list) else ()):
            if isinstance(plugin, dict) and "call" in plugin and _code(plugin) not in known:
                raise _refusal(("plugins", number), "a plug-in's code cannot be added, nor its options changed")

    def _check_connection(self, file: JobFile, section: KeyPath, settings: ConnectionSettings, table: Any) -> None:
        changed = [key for key in ("jars", "driver", "url") if at(table, (*section, key)) != self._old((*section, key))]
        if changed and settings.jars:  # a JDBC URL can name classes to load and scripts to run
            raise _refusal((*section, changed[0]), "a JDBC driver's jars, class and URL cannot be set")
        if changed and settings.url and settings.url.text:
            try:
                options = parse_url(settings.url.text, file.folder).query
            except ValueError as error:
                raise file.error(named((*section, "url")), str(error)) from None
            if files := sorted(_KEY_FILES.intersection(options)):
                raise _refusal(
                    (*section, "url"), f"its option {files[0]} reads a secret from a file, so it cannot be set"
                )

    def _has_moved(self, place: KeyPath, table: Any) -> bool:
        return self._before.has_moved(place, self._former_place(place), table)

    def _former_place(self, place: KeyPath) -> KeyPath:
        return self._before.former_place(place, self._edited)

    def _old(self, place: KeyPath) -> Any:
        return at(self._before.table, self._former_place(place))


def _check_path(file: JobFile, place: KeyPath, path: Path, old_values: dict[KeyPath, SecretValue | Path]) -> None:
    """Allows only a source's folder, or a file that is read as a query or a table."""
    try:
        real = path.resolve()
    except (OSError, ValueError, RuntimeError):
        raise file.error(named(place), "is not a path") from None
    if place[0] == "sources" and file.sources[str(place[1])].type == "files":
        if real.is_relative_to("/proc") or real in map(Path, ("/", "/dev")):
            raise _refusal(place[:3], "a folder that shows the server's processes cannot be set")
        return
    secret_files = [
        value.file.resolve() for value in old_values.values() if isinstance(value, SecretValue) and value.file
    ]
    endings = _READ_AS.get(str(place[0]), ()) if key_of(place) not in ("client_cert", "client_key") else ()
    if real in secret_files or not (key_of(place) == "ca_file" or real.suffix.lower() in endings):
        besides = f", other than a {' or '.join(endings)} file," if endings else ""
        raise _refusal(place, f"a file of the server{besides} cannot be set")


def _code(plugin: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in plugin.items() if key != "sources"}


def _refusal(place: KeyPath, what: str) -> Forbidden:
    return Forbidden(f"{named(place)}: {what} from the console or the API; edit the job file on the server")
