"""The cache of vectors, and the search in it."""

import numpy as np
import pytest

from indexfeed.embedders.cache import VectorCache

COUNT, DIMENSIONS = 40_000, 200


class Readable:
    def __init__(self, keys):
        self.keys, self.was_listed = set(keys), False
        self.identity = keys

    def at_most(self):
        return len(self.keys)

    def all(self):
        self.was_listed = True
        return list(self.keys)

    def among(self, keys):
        return list(self.keys.intersection(keys))


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """Vectors in clusters, all far from the origin, as a model's are. A vector's key is its number."""
    chance = np.random.default_rng(1)
    clusters = chance.normal(size=(200, DIMENSIONS)) + 2 * chance.normal(size=DIMENSIONS)
    values = np.repeat(clusters, COUNT // 200, axis=0) + chance.normal(size=(COUNT, DIMENSIONS))
    vectors = np.rint(values / np.abs(values).max(axis=1, keepdims=True) * 127).astype(np.int8)
    cache = VectorCache(tmp_path_factory.mktemp("vectors"), "model", DIMENSIONS)
    cache.add({key: vector.tobytes() for key, vector in enumerate(vectors)})
    cache.tidy([range(COUNT)])
    return cache, vectors


@pytest.mark.parametrize(
    ("keys", "is_listed"),
    [(range(COUNT), False), (range(0, COUNT, 2), False), (range(0, COUNT, 1000), True), (range(34_000, COUNT), True)],
    ids=["all", "half", "few", "other topics"],
)
def test_the_nearest_are_those_of_an_exact_search_of_what_is_readable(filled, keys, is_listed):
    cache, vectors = filled
    units = vectors[keys] / np.linalg.norm(vectors[keys], axis=1, keepdims=True)
    readable, found = Readable(keys), 0
    for question in vectors[:4000:400]:
        best = {keys[at] for at in np.argsort(-units @ question)[:10]}
        nearest = cache.shortlist(question.tobytes(), readable).nearest(question.tobytes(), 10)
        assert (len(nearest), nearest.keys() <= readable.keys) == (10, True)
        found += len(best & nearest.keys())

    assert (found >= 95, readable.was_listed) == (True, is_listed)


@pytest.mark.parametrize("cut", ["keys", "values", "bits"])
def test_a_file_that_a_crash_cut_short_loses_only_its_last_row(tmp_path, cut):
    VectorCache(tmp_path, "model", 3).add({1: b"abc", 2: b"def"})
    path = tmp_path / "model" / f"0.{cut}"
    path.write_bytes(path.read_bytes()[:-1])

    VectorCache(tmp_path, "model", 3).add({3: b"ghi"})

    cache = VectorCache(tmp_path, "model", 3)
    assert (cache.get([1, 2, 3]), cache.lacking([1, 2, 3]), cache.damaged()) == ({1: b"abc", 3: b"ghi"}, [2], [])


def test_search_keeps_its_vectors_while_a_run_tidies_the_cache(tmp_path):
    VectorCache(tmp_path, "model", 3).add({1: b"abc", 2: b"def"})
    searching = VectorCache(tmp_path, "model", 3)

    VectorCache(tmp_path, "model", 3).tidy([[2]])

    assert searching.get([1, 2]) == {1: b"abc", 2: b"def"}
