"""The job's embedder with its cache, and the ledger's record of which model has made the vectors."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec
import numpy as np

from indexfeed.embedders.cache import VectorCache, quantised
from indexfeed.job.components import Components
from indexfeed.model.contracts.vectors import Meaning, TakesVectors
from indexfeed.model.digest import digest
from indexfeed.model.errors import EmbedderError, JobError, LedgerError, describe

_FACT = "embedding"
_PROBE = "A sentence whose vector shows which model has answered: 3 ships left the harbour at dawn."
_SAME_MODEL = 0.97
"""The least cosine between two answers for the probe. Services are not exact, and another model is far below."""
PROBE_SECONDS = 60
_MOST_DIMENSIONS = 16_000
_probed: dict[tuple[str, str], float] = {}
"""When a search of this process last found the model unchanged."""


class Model(msgspec.Struct, frozen=True):
    name: str
    """Stands for what the embedder says of its model."""
    probe: bytes
    """The vector of the probe. A service can change its model and keep the name."""
    is_doubted: bool = False
    """A search got another vector for the probe, so the next sync must look."""

    @property
    def id(self) -> str:
        return digest([self.name, self.probe])[:12]

    def has_given(self, probe: bytes) -> bool:
        if len(probe) != len(self.probe):
            return False
        ours, theirs = (np.frombuffer(one, np.int8).astype(float) for one in (self.probe, probe))
        return bool(ours @ theirs >= _SAME_MODEL * np.linalg.norm(ours) * np.linalg.norm(theirs))


class Embedding:
    """For a job that has an embedder. Its methods raise EmbedderError."""

    def __init__(self, components: Components) -> None:
        assert components.embedder and isinstance(components.target, TakesVectors)
        self.target: TakesVectors = components.target
        self.embedder = components.embedder
        self._facts = components.home.facts
        self._folder = components.file.state_folder / "vectors"

    def recorded_model(self) -> Model | None:
        """None if no vectors were made under these settings. It embeds nothing."""
        model = self._recorded()
        return model if model and model.name == self._name() else None

    def probe(self) -> bytes:
        return self._vectors([_PROBE])[0]

    def probed_model(self) -> Model:
        """The model that answers now, which is recorded."""
        model, probe = self.recorded_model(), self.probe()
        current = Model(self._name(), model.probe if model and model.has_given(probe) else probe)
        if current != model:
            self._record(current)
        return current

    def cache(self, model: Model) -> VectorCache:
        return VectorCache(self._folder, model.id, len(model.probe))

    def count_unembedded(self) -> int:
        """How many documents of the target lack vectors. It embeds nothing."""
        model = self.recorded_model()
        with cache_errors():
            return self.target.count_unembedded(self.cache(model) if model and not model.is_doubted else None)

    def count_damaged(self) -> int:
        model = self.recorded_model()
        with cache_errors():
            return len(self.cache(model).damaged()) if model else 0

    def embed(self, texts: Sequence[str], model: Model) -> list[bytes]:
        vectors = self._vectors([self.embedder.settings.passage_prefix + text for text in texts])
        if len(vectors[0]) != len(model.probe):
            raise EmbedderError("the model has changed during this sync; the next one makes all vectors again")
        return vectors

    def meaning_of(self, question: str) -> Meaning:
        model = self._recorded()
        if model is None:
            raise EmbedderError("no vectors have been made yet; run a sync (`indexfeed sync`)")
        key = str(self._folder), model.id
        must_probe = model.is_doubted or time.monotonic() - _probed.get(key, -np.inf) > PROBE_SECONDS
        texts = [self.embedder.settings.question_prefix + question, *([_PROBE] if must_probe else [])]
        vector, *probe = self._vectors(texts, hurry=True)
        if model.name != self._name():
            raise EmbedderError("the vectors are those of another model; run a sync (`indexfeed sync`)")
        if len(vector) != len(model.probe) or (probe and not model.has_given(probe[0])):
            with suppress(LedgerError):
                self._record(msgspec.structs.replace(model, is_doubted=True))
            raise EmbedderError("another model now answers under the same name; run a sync (`indexfeed sync`)")
        if probe:
            _probed[key] = time.monotonic()
        with cache_errors():
            return Meaning(vector, self.cache(model))

    def _name(self) -> str:
        with _embedder_errors():
            return digest([self.embedder.model(), self.embedder.settings.passage_prefix])

    def _recorded(self) -> Model | None:
        fact = self._facts.get(_FACT)
        return msgspec.json.decode(fact, type=Model) if fact else None

    def _record(self, model: Model) -> None:
        self._facts.put({_FACT: msgspec.json.encode(model).decode()})

    def _vectors(self, texts: Sequence[str], hurry: bool = False) -> list[bytes]:
        with _embedder_errors():
            values = np.array(self.embedder.embed(texts, hurry=hurry), np.float32)
        if values.ndim != 2 or len(values) != len(texts) or not 0 < values.shape[1] <= _MOST_DIMENSIONS:
            raise EmbedderError(
                f"the embedder must give one vector for each text, of 1 to {_MOST_DIMENSIONS:,} numbers"
            )
        if not np.isfinite(values).all():
            raise EmbedderError("the embedder gave a vector that holds something other than numbers")
        return quantised(values)


@contextmanager
def _embedder_errors() -> Iterator[None]:
    """Whatever an embedder raises costs only meaning."""
    try:
        yield
    except EmbedderError:
        raise
    except JobError as error:
        raise EmbedderError(str(error)) from None
    except Exception as error:
        raise EmbedderError(f"the embedder failed: {describe(error)}") from None


@contextmanager
def cache_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EmbedderError(f"the cache of vectors cannot be used: {describe(error)}") from None
