"""Takes a push into its source's inbox, and tells when the index has it."""

from typing import Literal

from msgspec import Struct

from indexfeed.job.components import Components
from indexfeed.job.file.job_file import JobFile
from indexfeed.model.contracts.forgetting import FORGOTTEN
from indexfeed.model.errors import JobError, suggest
from indexfeed.query.explain import state_and_reason
from indexfeed.service.refusals import NotFound
from indexfeed.sources.push.inbox import Inbox
from indexfeed.sources.push.pushed import Push
from indexfeed.sources.push.source import PushSource


class Receipt(Struct):
    status: Literal["stored", "indexed"]
    """In both cases the whole push is durable. `stored` means that the index does not have it yet."""
    documents: int
    deletes: int
    problems: dict[str, str] = {}
    """Once it is `indexed`: why a document failed or was skipped, by its id."""


def push_sources(file: JobFile, filled: bool = False) -> list[str]:
    """The names of the push sources. With `filled`, only those that have ever received a push."""
    names = [name for name, section in file.sources.items() if issubclass(section.extension, PushSource)]
    return [name for name in names if not filled or Inbox(file.state_folder, name).path.exists()]


def store(file: JobFile, name: str, push: Push) -> str:
    """Stores a push in the source's inbox, and returns the inbox's position after it."""
    if name not in push_sources(file):
        raise NotFound(f"the job has no push source {name!a:.80}; {suggest(name, push_sources(file))}")
    try:
        items = push.items(source_has_acl=file.sources[name].settings.acl is not None)
    except ValueError as error:
        raise JobError(f"nothing was stored: {error}") from None
    return Inbox(file.state_folder, name).put(items)


def delivered(components: Components, name: str, push: Push, position: str) -> Receipt | None:
    """The push's receipt, or None until the source's cursor has passed `position`.

    The cursor moves only after the target has committed.
    """
    ledger, inbox = components.ledger.sources().get(name), Inbox(components.file.state_folder, name)
    if not ledger or not inbox.sequence_at(ledger.cursors.get("")) >= inbox.sequence_at(position) > 0:
        return None
    items = ledger.get([*(document.id for document in push.documents), *push.deletes])
    states = {id: state_and_reason(item) for id, item in items.items()}
    problems = {id: reason for id, (state, reason) in states.items() if state in ("failed", "skipped")}
    kept = [id for id in push.deletes if id in items and items[id].content and id not in problems]
    problems |= dict.fromkeys(kept, "it is still in the index, because delete_missing is false or it was pushed again")
    if forgotten := components.forgotten(name):
        problems |= {one.id: f"{FORGOTTEN}, so it is kept out" for one in push.documents if forgotten.holds(one.id)}
    return Receipt("indexed", len(push.documents), len(push.deletes), problems)
