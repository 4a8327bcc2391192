"""Takes fetched documents to the form that a target is sent: the job's rules, plug-ins, then the content hash."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from indexfeed.model.acl import Acl, EditableAcl
from indexfeed.model.digest import digest
from indexfeed.model.document import Document, pack
from indexfeed.model.outcomes import MEMBER_MARK, Entry, Failed, Fetched, Skipped, id_fault
from indexfeed.model.source import Source, SourceSettings
from indexfeed.pipeline.job_rules import JobRules
from indexfeed.pipeline.plugin import Plugin


class Ready(Struct, gc=False):
    """A finished document, with its ACL before aliasing."""

    id: str
    document: Document
    acl: Acl
    packed: bytes
    content_hash: str


class Processed(Struct, gc=False):
    """What became of one entry's documents."""

    entry: Entry
    acl: Acl
    results: list[Ready | Skipped | Failed]


class Pipeline:
    """For one source."""

    def __init__(self, name: str, source: Source[SourceSettings], plugins: Sequence[Plugin]) -> None:
        self._name = name
        self._source = source
        self._rules = JobRules(source)
        self._plugins = sorted(plugins, key=lambda plugin: plugin.settings.stage != "crawled")
        self.listed = self._rules.listed
        self.may_set_acl = bool(plugins)
        """A plug-in may derive permissions from content, so the source's own ACL is never the last word."""

    @cached_property
    def checksum(self) -> str:
        """Changes when the same entry could give a different document."""
        return digest([self._source.settings.shape(), [plugin.checksum() for plugin in self._plugins]])[:16]

    def start(self) -> None:
        for plugin in self._plugins:
            plugin.start()

    def process(self, batch: Sequence[Fetched]) -> list[Processed | Failed]:
        """One outcome for each entry, in order."""
        outcomes: list[Processed | Failed] = []
        documents: list[Document] = []
        owners: list[Processed] = []
        for fetched in batch:
            try:
                if len(fetched.documents) != 1 or fetched.documents[0].id != fetched.entry.id:
                    _check_members(fetched)
                entry, acl = self._rules.fetched(fetched.entry, fetched.documents)
            except ValueError as error:
                outcomes.append(Failed(fetched.entry.id, str(error)))
                continue
            outcomes.append(owner := Processed(entry, acl, []))
            for document in fetched.documents:
                document.source = self._name
                documents.append(document)
                owners.append(owner)
        if self._plugins:
            documents, owners = self._through_plugins(documents, owners)
        for document, owner in zip(documents, owners, strict=True):
            owner.results.append(self._finish(document, owner.acl))
        return outcomes

    def _through_plugins(
        self, documents: list[Document], owners: list[Processed]
    ) -> tuple[list[Document], list[Processed]]:
        for document, owner in zip(documents, owners, strict=True):
            document.acl = EditableAcl(set(owner.acl.allow), set(owner.acl.deny))
        for plugin in self._plugins:
            results = list(zip(plugin.apply(documents), owners, strict=True))
            documents, owners = [], []
            for result, owner in results:
                if isinstance(result, Document):
                    documents.append(result)
                    owners.append(owner)
                else:
                    owner.results.append(result)
        return documents, owners

    def _finish(self, document: Document, acl: Acl) -> Ready | Failed:
        try:
            if self._plugins:
                acl = Acl(document.acl.allow, document.acl.deny)
                document.notes = tuple(map(str, document.notes))
            if document.data is not None and document.content is None:
                document.notes += ("content: left out, as text is not extracted from binary data",)
            document.data = None
            packed = pack(document)
        except (ValueError, TypeError, AttributeError) as error:  # a plug-in can put anything anywhere
            return Failed(document.id, str(error))
        return Ready(document.id, document, acl, packed, xxh3_128_hexdigest(packed))


def _check_members(fetched: Fetched) -> None:
    own, documents = fetched.entry.id, fetched.documents
    if len({document.id for document in documents}) < len(documents):
        raise ValueError("two of its documents have the same id")
    for document in documents:
        if document.id != own and not document.id.startswith(own + MEMBER_MARK):
            raise ValueError(f"the id of its member {document.id!a:.80} does not begin with its own and {MEMBER_MARK}")
        if fault := id_fault(document.id):
            raise ValueError(fault)
