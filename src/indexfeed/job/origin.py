"""Tells what a source reads, whatever it is called."""

import re
from collections.abc import Sequence

from indexfeed.job.file.job_file import JobFile
from indexfeed.ledger.forgotten import SourceIdentity
from indexfeed.ledger.ledger import Ledger
from indexfeed.model.contracts.forgetting import Addressed
from indexfeed.model.digest import digest
from indexfeed.model.errors import escaped
from indexfeed.sources.push.inbox import Inbox

# The account is among them, since it can decide which schema or which rows a query reads.
_PLACES = ("connection", "username", "path", "query", "query_file", "id")
_ADDRESSES = ("url", "urls", "seeds", "sitemaps")
_SECRETS = re.compile(r":[^:/@]*(?=@)|(?i:[?&;][\w-]*(?:password|pwd|token|key|secret)=[^&;']*)")


def identity_of(file: JobFile, ledger: Ledger, name: str) -> SourceIdentity:
    """A source that has left the job has that of its last run."""
    section = file.sources.get(name)
    if section is None:
        known = ledger.sources().get(name)
        return SourceIdentity(name, known.state.origin, known.state.roots) if known else SourceIdentity(name)
    if section.type == "push":
        return SourceIdentity(name, _inbox_origin(file, ledger, name))
    table, roots = file.settings.sources[name], {}
    places = {key: ascii(table[key]) for key in _PLACES if key in table}
    places |= {key: _SECRETS.sub("", ascii(table[key])) for key in _ADDRESSES if key in table}
    if not section.settings.has_key_attributes() and isinstance(section.settings, Addressed):
        roots = {start: escaped(root) for start, root in section.settings.address_roots().items()}
    return SourceIdentity(name, digest([section.type, places]) if places else None, roots)


def same_documents(file: JobFile, ledger: Ledger, source: str, ids: Sequence[str]) -> dict[str, list[str]]:
    """The ids that these documents would have in each source that reads the same place, this one among them."""
    own, found = identity_of(file, ledger, source), {source: list(ids)}
    for name in ledger.sources().keys() - {source}:
        other = identity_of(file, ledger, name)
        if theirs := ids if own.origin and own.origin == other.origin else other.ids_at(own.addresses_of(ids)):
            found[name] = list(theirs)
    return found


def _inbox_origin(file: JobFile, ledger: Ledger, name: str) -> str | None:
    """A copy of an inbox has its identity, and goes on to hold other documents under the same ids."""
    identity = Inbox(file.state_folder, name).identity()
    if identity and ledger.forgotten.version():
        others = (other for other, section in file.sources.items() if section.type == "push" and other != name)
        if any(Inbox(file.state_folder, other).identity() == identity for other in others):
            return None
    return identity
