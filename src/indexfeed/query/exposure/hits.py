"""All the hits of a query, at eight bytes each."""

from array import array
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from indexfeed.job.components import Components
from indexfeed.model.contracts.search import Query, all_of
from indexfeed.model.contracts.target import Searchable
from indexfeed.query.parser import parse_apart
from indexfeed.query.synonyms import with_synonyms


class Hits:
    def __init__(self, components: Components, query: str) -> None:
        target = components.target
        assert isinstance(target, Searchable)
        hashes: defaultdict[str, array[int]] = defaultdict(lambda: array("Q"))
        for source, id in target.matching(_as_searched(components, target, query)):
            hashes[source].append(_hash(id))
        self._hashes = {source: np.sort(np.asarray(some, np.uint64)) for source, some in hashes.items()}

    def sources(self) -> list[str]:
        return list(self._hashes)

    def count(self, source: str) -> int:
        return len(self._hashes.get(source, ()))

    def have(self, source: str, ids: Sequence[str]) -> list[bool]:
        """For each id, whether it is a hit. The source must have some."""
        hits, asked = self._hashes[source], np.fromiter(map(_hash, ids), np.uint64, len(ids))
        found: list[bool] = (hits.take(hits.searchsorted(asked), mode="clip") == asked).tolist()
        return found


def _as_searched(components: Components, target: Searchable, query: str) -> Query:
    typed, narrowing = parse_apart(query, is_question=False)
    return all_of([with_synonyms(components.file, target, typed), *narrowing])


def _hash(id: str) -> int:
    return xxh3_64_intdigest(id.encode(errors="replace"))
