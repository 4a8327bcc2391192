"""Adds vectors to the documents on a search server."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from indexfeed.model.batches import batched
from indexfeed.model.content.document import Document, Passage
from indexfeed.model.content.passages import passages_of, text_to_embed, vector_key
from indexfeed.model.contracts.target import Rejected
from indexfeed.model.contracts.vectors import Unembedded, Vectors
from indexfeed.model.errors import TargetError
from indexfeed.targets.engines.codec import Codec, listed
from indexfeed.targets.engines.field_mapper import FieldMapper
from indexfeed.targets.engines.naming import MODEL, SPLIT, Names
from indexfeed.targets.engines.passages import WITH_TEXT, passage_in, with_vectors
from indexfeed.targets.engines.server import CHANGED, PASSAGES, VERSION, Action, Server, Values
from indexfeed.targets.engines.writing import Writing
from indexfeed.targets.searching.conditions import All, Condition, Exists, Ids, Terms

_LISTED_AT_ONCE = 5000
_READ_AT_ONCE = 100
NO_PASSAGES = (
    "the index holds no passages, so it cannot take vectors. It needs passages = true, a schema that takes new fields, "
    'and no "*" = false, nor content, indexfeed_job or indexfeed_record left out, in target.fields'
)


@dataclass
class VectorWriter:
    server: Server
    names: Names
    mapper: FieldMapper
    codec: Codec
    writing: Writing
    mine: Condition
    """Matches the job's documents."""

    def count(self, vectors: Vectors | None) -> int:
        schema = self.mapper.schema()
        if schema is None:
            return 0
        done = [Terms(MODEL, [vectors.model])] if vectors and MODEL in schema.fields else []
        return self.server.count(All([self.mine], but=done))

    def unembedded(self, vectors: Vectors) -> Iterator[list[Unembedded]]:
        """It holds no scroll open, since embedding one batch can take longer than a scroll lives."""
        if not self.names.holds_passages(self.mapper.schema()):
            raise TargetError(NO_PASSAGES)
        self.mapper.add_vector_field(vectors.model, vectors.dimensions)
        waiting = All([self.mine, Exists(SPLIT)], but=[Terms(MODEL, [vectors.model])])
        left: set[str] = set()  # those that still waited after their turn
        tried: set[str] = set()
        while ids := set(self.server.ranked(All(), All([waiting], but=[Ids(sorted(left))]), _LISTED_AT_ONCE)):
            left |= ids & tried
            tried = ids - left
            for some in batched(sorted(tried), _READ_AT_ONCE):
                for batch in list(self.server.documents(All([waiting, Ids(some)]))):
                    yield [Unembedded(id, self._texts(held), (id, held)) for id, held in batch]
            self.server.refresh()

    def add(self, model: str, documents: Sequence[Unembedded], vectors: Sequence[Sequence[bytes]]) -> list[str]:
        """A patch names no permission, and applies only to the version that was read."""
        actions = []
        for document, its_vectors in zip(documents, vectors, strict=True):
            id, held = document.place
            patch = with_vectors(listed(held.get(PASSAGES)), model, document.texts, its_vectors)
            actions.append(Action("patch", id, patch, version=held[VERSION]))
        faults = self.writing.send(actions)
        return [fault.reason for fault in faults if isinstance(fault, Rejected) and fault != CHANGED]

    def keys(self) -> Iterator[list[int]]:
        if self.names.holds_passages(self.mapper.schema()):
            for batch in self.server.documents(self.mine):
                yield [vector_key(text) for _, held in batch for text in self._texts(held)]

    def _texts(self, held: Values) -> list[str]:
        """One for each passage that the engine holds, or one for the document."""
        try:
            document = self.codec.document("", held)
        except (ValueError, TypeError, ArithmeticError):  # `verify` reports an altered record
            document = Document("")
        with_text = [one for one in listed(held.get(PASSAGES)) if one.get("kind") == WITH_TEXT]
        passages = [passage_in(one) or Passage("") for one in with_text] or passages_of(document)[:1]
        return [text_to_embed(document, passage) for passage in passages]
