"""What a source reads, whatever it is called."""

import re

from indexfeed.job.file.job_file import JobFile
from indexfeed.model.digest import digest

_PLACES = ("connection", "url", "urls", "path", "paths", "seeds", "sitemaps", "table", "query", "query_file", "id")
_SECRETS = re.compile(r"(?<=//)[^/@]*@|(?i:[?&;][\w-]*(?:password|pwd|token|key|secret)=[^&;']*)")


def origin_of(file: JobFile, name: str) -> str | None:
    """A digest of the settings that say where its items come from. None if it has none, or is not in the job."""
    table = file.settings.sources.get(name) or {}
    places = {key: _SECRETS.sub("", ascii(table[key])) for key in _PLACES if key in table}
    return digest([table.get("type"), places]) if places else None
