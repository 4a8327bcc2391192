"""Which of a job's passages have vectors.

The index holds only the key of each passage's vector. The vectors stay in the job's cache, and are searched there.
"""

from collections.abc import Iterator, Sequence

from tantivy import Query

from indexfeed.model.batches import batched
from indexfeed.model.contracts.vectors import Unembedded, Vectors
from indexfeed.targets.local.passages import cut
from indexfeed.targets.local.settings import LocalSettings
from indexfeed.targets.local.store import Snapshot

_DOCUMENTS_AT_ONCE = 2000
_KEYS_AT_ONCE = 50_000


def vector_keys(snapshot: Snapshot, job: str) -> Iterator[list[int]]:
    if snapshot.layout().has_vector_keys:
        passages = snapshot.with_numbers("vector", snapshot.term("job", job))
        yield from batched((key for key, _ in passages), _KEYS_AT_ONCE)


def unembedded_sequences(snapshot: Snapshot, job: str, vectors: Vectors | None) -> set[int]:
    mine = snapshot.term("job", job)
    if vectors is None or not snapshot.layout().has_vector_keys:
        return set(snapshot.all_numbers("sequence", mine))
    sequences: set[int] = set()
    for keys in vector_keys(snapshot, job):
        if lacking := vectors.lacking(keys):
            passages = mine.and_must_match(Query.term_set_query(snapshot.schema, "vector", lacking))
            for field in ("sequence", "owner"):
                sequences.update(snapshot.all_numbers(field, passages))
    return sequences


def unembedded(
    snapshot: Snapshot, job: str, settings: LocalSettings, vectors: Vectors
) -> Iterator[Sequence[Unembedded]]:
    if not snapshot.layout().has_vector_keys:
        return
    for some in batched(sorted(unembedded_sequences(snapshot, job, vectors)), _DOCUMENTS_AT_ONCE):
        for records in snapshot.records(Query.term_set_query(snapshot.schema, "sequence", list(some))):
            yield [
                Unembedded(f"{record.source} {record.id}", cut(record.document(), settings).texts_to_embed())
                for record in records
            ]
