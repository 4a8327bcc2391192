"""What a user should know about a source's permissions before trusting them."""

from typing import Any

from indexfeed.model.source import Source


def access_notices(source: Source[Any]) -> list[str]:
    acl = source.settings.acl
    if acl is None and not source.has_permissions:
        return ['it has no acl, so its documents are public; write acl = "public" if that is meant']
    if acl is not None and not acl.allows_anyone():
        return ['its acl allows nobody; to open it to all but the denied, add allow = ["public"]']
    return []
