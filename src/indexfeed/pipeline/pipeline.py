"""Takes fetched documents to the form that a target is sent: the job's rules, plug-ins, then the content hash."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, compress

from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from indexfeed.model.access.acl import Acl
from indexfeed.model.batches import batched_by_bytes
from indexfeed.model.content.document import Document
from indexfeed.model.content.table import DocumentTable, pack_table
from indexfeed.model.contracts.forgetting import Forgotten, NoneForgotten
from indexfeed.model.contracts.outcomes import MEMBER_MARK, Failed, Fetched, containers_of, id_fault
from indexfeed.model.contracts.source import Source, SourceSettings
from indexfeed.model.digest import digest
from indexfeed.model.stopwatch import Stopwatch
from indexfeed.pipeline.acl_and_link import AclAndLink
from indexfeed.pipeline.archives.members import Archive, Unpacker
from indexfeed.pipeline.attributes import Attributes, raw_values
from indexfeed.pipeline.extract.extractor import Extractor, Ocr
from indexfeed.pipeline.plugins.plugin import Plugin
from indexfeed.pipeline.results import Processed, Ready, ReadyBatch, Result
from indexfeed.pipeline.stages import Stages
from indexfeed.pipeline.unfilled_fields import UnfilledFields

_ARCHIVES_AT_ONCE = 100
_UNPACKED_BYTES = 16 * 2**20


class Pipeline:
    """For one source."""

    def __init__(
        self,
        name: str,
        source: Source[SourceSettings],
        plugins: Sequence[Plugin],
        ocr: Ocr,
        stopwatch: Stopwatch | None = None,
        forgotten: Forgotten | None = None,
    ) -> None:
        settings = source.settings
        self.stopwatch = stopwatch or Stopwatch()
        self.forgotten = NoneForgotten() if forgotten is None else forgotten
        self._name = name
        self._source = source
        self._rules = AclAndLink(source)
        self._attributes = Attributes(settings.attributes) if settings.attributes else None
        self._plugins = plugins
        self._extractor = Extractor(settings.extraction, self.stopwatch, ocr)
        for_documents = [one for one in plugins if one.settings.stage != "request"]
        self._stages = Stages(settings, for_documents, self._extractor, self.stopwatch, self.forgotten)
        self._unpacker = Unpacker(settings.extraction, self._extractor, self._stages, source.why_member_left_out)
        self._unfilled = [
            UnfilledFields("acl", self._rules.inputs),
            UnfilledFields(
                "an attribute", (one.field or key for key, one in settings.attributes.items() if one.type != "bytes")
            ),
        ]
        self.entries = 0
        """How many have been through."""
        self._counting = threading.Lock()
        self.barriers = self._stages.barriers
        self.with_job_acl = self._rules.with_job_acl
        self.may_set_acl = any(plugin.uses_permissions for plugin in plugins)
        """A plug-in may derive permissions from content, so the source's own ACL is never the last word."""
        self.may_keep_out = any(plugin.may_keep_out for plugin in plugins)
        """A plug-in may drop or close a document for what it now holds."""
        self.takes_tables = not (plugins or settings.attributes or self._rules.reads_documents)
        """Nothing in the job looks at single documents, so `process_table` will do."""

    @cached_property
    def checksum(self) -> str:
        """Changes when the same entry could give a different document."""
        settings = self._source.settings
        common = settings.model_dump(mode="json", include={"attributes", "archives"})
        plugins = [plugin.checksum() for plugin in self._plugins]
        return digest([settings.shape(), common, self._extractor.checksum(), plugins])[:16]

    def start(self) -> None:
        for plugin in self._plugins:
            plugin.start()

    def close(self) -> None:
        self._extractor.close()
        for plugin in self._plugins:
            plugin.close()

    def unfilled_fields(self) -> set[str]:
        """Those that `acl` or a rule needs, and in which no document has had a value yet. In lower case."""
        return set(self._unfilled[0]).union(*(plugin.unfilled for plugin in self._plugins))

    def config_warnings(self) -> list[str]:
        """What looks wrong in the job. It holds only if all of the source's documents have been through."""
        observers: list[UnfilledFields | Plugin] = [*self._unfilled, *self._plugins]
        return [warning for one in observers for warning in one.config_warnings()]

    def process_table(self, table: DocumentTable, acls: Sequence[Acl]) -> ReadyBatch | None:
        """For a pipeline that `takes_tables`. None if the documents must go through `process`, to be tidied."""
        packed = pack_table(table)
        if packed is None:
            return None
        with self._counting:
            self.entries += len(packed)
        documents = replace(table, source=self._name)
        return ReadyBatch(table.ids, documents, acls, packed, list(map(xxh3_128_hexdigest, packed)))

    def process(self, batch: Sequence[Fetched]) -> Iterator[Processed | Failed]:
        """One outcome for each entry. Those with archives come last, and are unpacked as the caller gets to them."""
        with self._counting:
            self.entries += len(batch)
        for unfilled in filter(None, self._unfilled):
            for fetched in batch:
                unfilled.see(raw_values(fetched))
        owners: list[Processed] = []
        by_depth: defaultdict[int, list[tuple[Document, Processed]]] = defaultdict(list)
        for fetched in batch:
            try:
                owner = self._apply_settings(fetched)
            except ValueError as error:
                yield Failed(fetched.entry.id, str(error))
                continue
            owners.append(owner)
            documents = fetched.documents
            ids = {document.id for document in documents} if len(documents) > 1 else None
            for document in documents:
                document.source = self._name
                depth = len(ids.intersection(containers_of(document.id))) if ids else 0
                by_depth[depth].append((document, owner))
        archives: defaultdict[str, list[Archive]] = defaultdict(list)
        for result, owner in self._outside_in(by_depth):
            if type(result) is Ready and result.container:
                archives[owner.entry.id].append(Archive.of(result))
            else:
                owner.results.append(result)
        yield from [owner for owner in owners if owner.entry.id not in archives]
        waiting = deque((owner, archives.pop(owner.entry.id)) for owner in owners if owner.entry.id in archives)
        del owners, by_depth  # so that an archive's members are freed once the caller is done with them
        yield from self._unpacked(waiting)

    def _apply_settings(self, fetched: Fetched) -> Processed:
        """The source's `attributes`, `acl` and `link`. Raises ValueError if the entry must fail."""
        if self._attributes:
            self._attributes.apply(fetched)
        documents = fetched.documents
        if len(documents) != 1 or documents[0].id != fetched.entry.id:
            _check_members(fetched)
        entry, acl = self._rules.fetched(fetched.entry, documents)
        return Processed(entry, acl, [])

    def _unpacked(self, waiting: deque[tuple[Processed, list[Archive]]]) -> Iterator[Processed]:
        """Adds the members to each entry's results. It empties `waiting`."""

        def bytes_of(one: tuple[Processed, list[Archive]]) -> int:
            return sum(archive.bytes_in_memory() for archive in one[1])

        taken = (waiting.popleft() for _ in range(len(waiting)))
        for group in batched_by_bytes(taken, bytes_of, _UNPACKED_BYTES, _ARCHIVES_AT_ONCE):
            self._unpacker.unpack_small([archive for _, archives in group for archive in archives])
            for owner, archives in group:
                for archive in archives:
                    owner.results += archive.results
                    if not archive.large:
                        owner.results.append(archive.ready)
                if large := [archive for archive in archives if archive.large]:
                    owner.streamed = chain.from_iterable(map(self._unpacker.stream, large))
                yield owner

    def _outside_in(self, by_depth: dict[int, list[tuple[Document, Processed]]]) -> Iterator[tuple[Result, Processed]]:
        """A member starts with the permissions that plug-ins gave what it is in, and is left out if that was."""
        trust = self._attributes.trust if self._attributes else None
        decided: dict[tuple[str, str], Acl | None] = {}
        for depth, waiting in sorted(by_depth.items()):
            acls = [_inherited(document, owner, decided) if depth else owner.acl for document, owner in waiting]
            documents, owners = (list(compress(side, acls)) for side in zip(*waiting, strict=True))
            results = self._stages.run(documents, list(filter(None, acls)), trust, depth > 0)
            if self._plugins and depth < max(by_depth):
                for result, owner in zip(results, owners, strict=True):
                    decided[owner.entry.id, result.id] = result.acl if isinstance(result, Ready) else None
            yield from zip(results, owners, strict=True)


def _inherited(member: Document, owner: Processed, decided: Mapping[tuple[str, str], Acl | None]) -> Acl | None:
    holders = [(owner.entry.id, id) for id in reversed(containers_of(member.id))]
    return next((decided[holder] for holder in holders if holder in decided), owner.acl)


def _check_members(fetched: Fetched) -> None:
    own, documents = fetched.entry.id, fetched.documents
    if len({document.id for document in documents}) < len(documents):
        raise ValueError("two of its documents have the same id")
    for document in documents:
        if document.id != own and not document.id.startswith(own + MEMBER_MARK):
            raise ValueError(f"the id of its member {document.id!a:.80} does not begin with its own and {MEMBER_MARK}")
        if fault := id_fault(document.id):
            raise ValueError(fault)
