"""The contract of an embedder. Embedders register in the entry-point group `indexfeed.embedders`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

from indexfeed.model.contracts.context import Extension
from indexfeed.model.settings.base import Settings


class EmbedderSettings(Settings):
    passage_prefix: str = ""
    """Put before each passage, for a model that was trained so. E5 models want `"passage: "`."""
    question_prefix: str = ""
    """Put before each question. E5 models want `"query: "`."""


S = TypeVar("S", bound=EmbedderSettings)


class Embedder(Extension[S], ABC):
    """Turns texts into vectors. Its methods may be called from several threads, and raise `EmbedderError`."""

    settings_model: ClassVar[type[Any]] = EmbedderSettings
    texts_at_once: int = 64
    """How many texts a call of `embed` should get. The vectors of each call are saved before the next."""

    @abstractmethod
    def model(self) -> str:
        """Any text that changes when the same text would get another vector. It must not embed anything."""

    @abstractmethod
    def embed(self, texts: Sequence[str], *, hurry: bool = False) -> Sequence[Sequence[float]]:
        """One vector for each text, of any length but the same for all. The texts have their prefixes already.

        It cuts a text that is too long for the model. With `hurry`, somebody is waiting: fail rather than retry.
        """
