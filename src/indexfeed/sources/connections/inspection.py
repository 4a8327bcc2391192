"""For `check`: describes how a page was read, so that an administrator can tell whether their server matches."""

from collections import Counter
from collections.abc import Iterator, Sequence

from indexfeed.clients.connections.site import Page
from indexfeed.clients.connections.tokens import is_directory_id, tokens_of
from indexfeed.model.contracts.outcomes import Entry, Gone, Skipped, Unidentified
from indexfeed.model.counting import counted
from indexfeed.sources.connections.entries import ListedContent, action_of
from indexfeed.sources.connections.fields import texts_in, types_in
from indexfeed.sources.connections.settings import ConnectionsSettings

_EXAMPLES = 3
_FIELDS = 60


def understood(
    app: str, page: Page, found: Sequence[Entry | Gone | Unidentified], settings: ConnectionsSettings
) -> Iterator[str]:
    ends = []
    if page.timestamp:
        ends.append(f"the timestamp {page.timestamp:.80}")
    if page.next:
        ends.append(f"the next link {page.next}")
    yield f"{app}: {len(page.entries):,} entries, and {' and '.join(ends) or 'neither a timestamp nor a next link'}"
    if not page.entries:
        return
    yield f"  actions: {_counted(Counter(action_of(entry) or 'none' for entry in page.entries))}"
    yield f"  read as: {_counted(Counter(map(_describe_entry, found)))}"
    yield f"  ACL tokens: {'; '.join(_tokens(page, settings.public_tokens))}"
    types = types_in(page.feed)
    fields = {(id, (types | types_in(one)).get(id, "no type")) for one in page.entries for id in texts_in(one)}
    named = [f"{id:.80} ({kind:.20})" for id, kind in sorted(fields)]
    more = ", and more" if len(named) > _FIELDS else ""
    yield f"  fields: {', '.join(named[:_FIELDS]) or 'none'}{more}"
    if app != "profiles":
        return
    known = {"title", *(id.lower() for id, _ in fields)}
    for id in settings.deleted_profile:
        if id.lower() not in known:
            yield f"  deleted_profile names the field {id}, which no entry of this page has"


def _describe_entry(found: Entry | Gone | Unidentified) -> str:
    if not isinstance(found, Entry):
        return "deleted" if isinstance(found, Gone) else "without an id"
    shown = found.payload
    if not isinstance(shown, ListedContent):
        return "skipped" if isinstance(shown, Skipped) else "failed"
    if shown.download:
        body = "to download"
    elif shown.data:
        body = "with HTML"
    elif shown.content:
        body = "with text"
    else:
        body = "without content"
    return body if "url" in shown.fields else f"{body} but no link"


def _tokens(page: Page, public: Sequence[str]) -> Iterator[str]:
    acls = [tokens_of(entry) for entry in page.entries if action_of(entry) != "delete"]
    kinds: dict[str, list[str]] = {"public": [], "ids of users, groups or communities": [], "others": []}
    for token, _ in Counter(token for acl in acls for token in acl).most_common():
        if token in public:
            kind = "public"
        elif is_directory_id(token):
            kind = "ids of users, groups or communities"
        else:
            kind = "others"
        kinds[kind].append(f"{token:.60}")
    for kind, tokens in kinds.items():
        more = ", ..." if len(tokens) > _EXAMPLES else ""
        examples = f" ({', '.join(tokens[:_EXAMPLES])}{more})" if tokens else ""
        yield f"{len(tokens):,} {kind}{examples}"
    if without := acls.count([]):
        yield f"{counted(without, 'entry has none, so nobody finds it', 'entries have none, so nobody finds them')}"


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name:.40}" for name, count in counts.most_common())
