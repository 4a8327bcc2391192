"""Takes the documents that lack vectors from the target, through the cache and the embedder, and back."""

import time
from collections.abc import Callable, Iterator, Sequence

from indexfeed.embedders.cache import VectorCache
from indexfeed.job.components import Components
from indexfeed.job.embedding import PROBE_SECONDS, Embedding, Model, cache_errors
from indexfeed.model.batches import batched, batched_by_bytes
from indexfeed.model.content.passages import vector_key
from indexfeed.model.contracts.vectors import Unembedded
from indexfeed.model.errors import EmbedderError, TargetError, describe
from indexfeed.model.report import VectorReport
from indexfeed.sync.control.options import Control
from indexfeed.sync.deliver.markers import in_step

_PASSAGES_AT_ONCE = 500
_MOST_REFUSED = 500
_WEEK = 7 * 86_400


class VectorFill:
    def __init__(self, components: Components, control: Control) -> None:
        self.report = VectorReport()
        self._components = components
        self._control = control
        self.embedding = Embedding(components)
        self._target = self.embedding.target
        self._probed = -float("inf")
        self._refusal = ""
        self._refused: dict[int, str] = {}
        """Why the embedder gave no vector, by key."""

    def run(self, tidy: bool) -> None:
        model = self.embedding.recorded_model()
        if model is None or model.is_doubted:
            model = self._probe()
        with cache_errors():
            try:
                self._fill(model, tidy)
            except _ModelChanged:
                self._fill(self._probe(), tidy)

    def drop_unused(self) -> bool:
        """Drops the vectors that no document has, and those of other models. False if it knows of no model."""
        model = self.embedding.recorded_model()
        if model is None:
            return False
        with cache_errors():
            cache = self.embedding.cache(model)
            if cache.size:
                cache.tidy(self._used_keys())
            cache.remove_other_models()
        return True

    def _fill(self, model: Model, tidy: bool) -> None:
        cache = self.embedding.cache(model)
        if tidy and cache.size:
            cache.tidy(self._used_keys())
        waiting = self._target.count_unembedded(cache)
        while waiting:  # syncs may add more meanwhile
            done = self._pass(model, cache, waiting)
            before, waiting = waiting, self._target.count_unembedded(cache)
            if not done or waiting == before:
                break
        if waiting:
            self.report.status, self.report.waiting = "partial", waiting
            self.report.note = (
                f"documents without vectors: {waiting:,}; the next complete sync tries again{self._refusal}"
            )
        is_old = 0 < cache.state.tidied < time.time() - _WEEK
        if is_old or cache.size > 2 * cache.state.rows_when_tidied:
            cache.tidy(self._used_keys())
        if is_old or tidy:  # not at once, so that trying another model costs nothing
            cache.remove_other_models()

    def _pass(self, model: Model, cache: VectorCache, expected: int) -> int:
        """Returns how many documents it has given their vectors."""
        done = 0

        def show(part: float) -> None:
            self._control.progress("vectors", done + int(part), expected)

        show(0)
        for found in self._target.unembedded(cache):
            for documents in batched_by_bytes(found, lambda one: len(one.texts), _PASSAGES_AT_ONCE):
                ready, vectors = self._vectors_of(documents, model, cache, show)
                self._require_the_ledgers_index()
                for reason in self._target.add_vectors(model.id, ready, vectors) if ready else ():
                    self._refusal = f". The target refused some: {reason}"
                done += len(ready)
                show(0)
        return done

    def _vectors_of(
        self, documents: Sequence[Unembedded], model: Model, cache: VectorCache, show: Callable[[float], None]
    ) -> tuple[list[Unembedded], list[list[bytes]]]:
        """Those documents whose texts all have a vector, and these vectors."""
        self._control.check()
        texts = {vector_key(text): text for document in documents for text in document.texts}
        vectors = cache.get(list(texts))
        due = (key for key in texts if key not in vectors and key not in self._refused)
        for keys in batched(due, self.embedding.embedder.texts_at_once):
            if time.monotonic() - self._probed > PROBE_SECONDS:
                self._require_the_same(model)
            if made := self._embed({key: texts[key] for key in keys}, model):
                cache.add(made)
            vectors |= made
            self.report.embedded += len(made)
            show(len(documents) * len(vectors) / len(texts))
        ready, found = [], []
        for document in documents:
            keys = list(map(vector_key, document.texts))
            if reasons := [self._refused[key] for key in keys if key not in vectors]:
                self._refusal = f". The embedder refused a passage of {document.name}: {reasons[0]}"
            else:
                ready.append(document)
                found.append([vectors[key] for key in keys])
        return ready, found

    def _embed(self, texts: dict[int, str], model: Model) -> dict[int, bytes]:
        """If the embedder fails on these and still answers the probe, they are halved until the bad ones are found."""
        self._control.check()
        try:
            return dict(zip(texts, self.embedding.embed(list(texts.values()), model), strict=True))
        except EmbedderError as error:
            self._require_the_same(model)
            if len(self._refused) == _MOST_REFUSED:
                raise
            if len(texts) == 1:
                self._refused |= dict.fromkeys(texts, describe(error))
                return {}
        first, second = batched(texts.items(), (len(texts) + 1) // 2)
        return self._embed(dict(first), model) | self._embed(dict(second), model)

    def _require_the_same(self, model: Model) -> None:
        if self._probe() != model:
            raise _ModelChanged("the embedder's model keeps changing")

    def _probe(self) -> Model:
        self._probed = time.monotonic()
        return self.embedding.probed_model()

    def _used_keys(self) -> Iterator[Sequence[int]]:
        """An index that was wiped must not cost the cache, which is there to refill it."""
        self._require_the_ledgers_index()
        for keys in self._target.vector_keys():
            self._control.check()
            yield keys
        self._require_the_ledgers_index()

    def _require_the_ledgers_index(self) -> None:
        """Solr's markers rest on its newest document, so a write to a restored index would hide the restore."""
        for pause in (0, 1, 5):  # a sync's writes and its marker do not arrive at the same moment
            self._control.stop.wait(pause)
            self._control.check()
            markers = self._components.target.markers()
            states = {name: ledger.state for name, ledger in self._components.ledger.sources().items()}
            if all(in_step(state, markers.get(name)) for name, state in states.items() if state.marker):
                return
        raise TargetError("the index does not match the ledger; the next sync fixes that, and goes on with the vectors")


class _ModelChanged(EmbedderError):
    """Another model answers than the one that is recorded."""
