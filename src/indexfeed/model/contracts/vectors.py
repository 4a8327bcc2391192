"""Vectors, and the contract of a target that takes them.

A vector is one signed byte for each dimension, scaled so that the largest is 127. Only its direction counts.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Protocol

from msgspec import Struct


class ReadableKeys(Protocol):
    """The vector keys of the passages that one search may return."""

    @property
    def identity(self) -> Hashable:
        """It is equal for two only if they have the same keys."""

    def at_most(self) -> int:
        """How many there can be."""

    def all(self) -> Sequence[int]: ...

    def among(self, keys: Sequence[int]) -> Sequence[int]: ...


class Shortlist(Protocol):
    """The search for the readable vectors near one vector."""

    def nearest(self, vector: bytes, limit: int) -> dict[int, float]:
        """The keys of the nearest to that vector, or to one close to it, each with its cosine."""


class Vectors(Protocol):
    """The job's vectors of one model, by `vector_key`. It knows nothing of documents or readers."""

    @property
    def model(self) -> str:
        """Letters and digits that differ for each model."""

    @property
    def dimensions(self) -> int: ...

    def lacking(self, keys: Sequence[int]) -> Sequence[int]:
        """Those of `keys` that have no vector."""

    def moved_towards(self, vector: bytes, keys: Sequence[int]) -> bytes:
        """`vector`, turned part of the way to the mean of those of these vectors that it has."""

    def shortlist(self, vector: bytes, readable: ReadableKeys) -> Shortlist: ...


class Meaning(Struct, frozen=True):
    """A question's vector."""

    vector: bytes
    vectors: Vectors


class Unembedded(Struct):
    """A document that is due its vectors."""

    name: str
    """For a message."""
    texts: Sequence[str]
    """One for each passage."""
    place: Any = None
    """For the target: which version of which document this is."""


class TakesVectors(ABC):
    """For a target that searches by meaning, or passes vectors on.

    Its methods run beside syncs, without their locks. So they must never bring back a document or a permission.
    """

    @abstractmethod
    def count_unembedded(self, vectors: Vectors | None) -> int:
        """How many of the job's documents lack a vector of this model. For None, that is all of them."""

    @abstractmethod
    def unembedded(self, vectors: Vectors) -> Iterator[Sequence[Unembedded]]:
        """Those documents, in batches."""

    @abstractmethod
    def add_vectors(self, model: str, documents: Sequence[Unembedded], vectors: Sequence[Sequence[bytes]]) -> list[str]:
        """Each document gets one vector for each text, unless it has changed since. Returns why any were refused."""

    @abstractmethod
    def vector_keys(self) -> Iterator[Sequence[int]]:
        """Those of all of the job's passages, in batches. Other vectors are dropped from the cache."""
