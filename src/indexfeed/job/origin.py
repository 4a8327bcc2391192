"""Tells what a source reads, whatever it is called."""

import re

from indexfeed.job.file.job_file import JobFile
from indexfeed.ledger.forgotten import SourceIdentity
from indexfeed.ledger.ledger import Ledger
from indexfeed.model.contracts.forgetting import Addressed
from indexfeed.model.digest import digest

_PLACES = ("connection", "url", "urls", "path", "paths", "seeds", "sitemaps", "table", "query", "query_file", "id")
_SECRETS = re.compile(r"(?<=//)[^/@]*@|(?i:[?&;][\w-]*(?:password|pwd|token|key|secret)=[^&;']*)")


def identity_of(file: JobFile, ledger: Ledger, name: str) -> SourceIdentity:
    """A source that has left the job has the origin of its last run."""
    section = file.sources.get(name)
    if section is None:
        source_ledger = ledger.sources().get(name)
        return SourceIdentity(name, source_ledger.state.origin if source_ledger else None)
    table, settings = file.settings.sources[name], section.settings
    places = {key: _SECRETS.sub("", ascii(table[key])) for key in _PLACES if key in table}
    has_addresses = isinstance(settings, Addressed) and not any(one.key for one in section.settings.attributes.values())
    return SourceIdentity(
        name, digest([section.type, places]) if places else None, settings.address_of if has_addresses else None
    )
