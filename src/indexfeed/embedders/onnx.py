"""The `onnx` embedder, which runs a model from the Hugging Face hub or from a folder in this process."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from pydantic import Field

from indexfeed.clients.fence.parent import cores
from indexfeed.embedders.onnx_files import ModelFiles, choose_graph
from indexfeed.embedders.text import cleaned
from indexfeed.model.contracts.context import Context
from indexfeed.model.contracts.embedder import Embedder, EmbedderSettings
from indexfeed.model.digest import digest
from indexfeed.model.errors import EmbedderError, needs_extra
from indexfeed.model.settings.base import in_folder

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_LIBRARIES = ("huggingface_hub", "onnxruntime", "tokenizers")
_TEXTS_PER_THREAD = 32


class OnnxSettings(EmbedderSettings):
    model: str = Field(DEFAULT_MODEL, min_length=1)
    """A name on the Hugging Face hub, as `OWNER/NAME`, or a folder. It must have `tokenizer.json` and an ONNX file."""
    file: str | None = Field(None, min_length=1)
    """The ONNX file in the model. By default `model_quantized.onnx` or else `model.onnx`, in `onnx/` or at the top."""
    revision: str | None = Field(None, min_length=1)
    """A branch, tag or commit on the hub. By default `main`, as it was when it was downloaded."""
    pooling: Literal["mean", "cls", "max", "last", "sentence_embedding"] | None = None
    """How the vectors of a text's tokens become one. By default, what the model's files say, or else `mean`."""
    max_tokens: int | None = Field(None, ge=8)
    """A text is cut after this many tokens. By default, the model's own limit, but no more than 512."""
    threads: int | None = Field(None, ge=1)
    """How many texts are embedded at the same time. By default, one on each core."""


class OnnxEmbedder(Embedder[OnnxSettings]):
    settings_model = OnnxSettings

    def __init__(self, settings: OnnxSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._threads = settings.threads or cores()
        self.texts_at_once = _TEXTS_PER_THREAD * self._threads
        self._found: ModelFiles | None = None

    def model(self) -> str:
        """Downloads the model if need be, and waits for that."""
        with _explaining_errors():
            files = self._files(hurry=False)
            return digest([files.digests(), self._pooling(files), self._max_tokens(files)])

    def embed(self, texts: Sequence[str], *, hurry: bool = False) -> list[list[float]]:
        with _explaining_errors():
            files = self._files(hurry)
            from indexfeed.embedders.onnx_session import shared_session

            session = shared_session(files, self._pooling(files), self._max_tokens(files))
        texts = [cleaned(text) for text in texts]
        if len(texts) == 1:
            return [session.vector(texts[0])]
        with ThreadPoolExecutor(self._threads, "indexfeed-embed") as pool:
            return list(pool.map(session.vector, texts))

    def _pooling(self, files: ModelFiles) -> str:
        return self.settings.pooling or files.usual_pooling()

    def _max_tokens(self, files: ModelFiles) -> int:
        if not self.settings.max_tokens:
            return files.usual_tokens()
        most = files.most_tokens()
        if most and self.settings.max_tokens > most:
            raise self._setting_error("max_tokens", f"the model takes at most {most}")
        return self.settings.max_tokens

    def _files(self, hurry: bool) -> ModelFiles:
        """They are found once, so that a run keeps to the model whose digest it has."""
        if not self._found:
            self._found = self._find_files(hurry)
        return self._found

    def _find_files(self, hurry: bool) -> ModelFiles:
        if not all(map(find_spec, _LIBRARIES)):
            raise ImportError
        name = self.settings.model
        folder = in_folder(self.context.folder, name)
        if folder.is_dir():
            return self._files_in(folder)
        if folder.exists():
            raise self._setting_error("model", f"{folder} is a file; name the model's folder, and set file")
        from indexfeed.embedders.hub import HubModel, is_hub_name

        no_folder = f"there is no folder {folder}"
        if not is_hub_name(name):
            raise self._setting_error("model", f"{no_folder}, and a name on the hub is like OWNER/NAME")
        on_hub = HubModel(name, self.settings.revision, self.settings.file)
        files = on_hub.cached()
        if files:
            return files
        if folder.parent.is_dir() and name != DEFAULT_MODEL:  # a typing slip must not download a stranger's model
            raise self._setting_error("model", f"{no_folder} (the hub is not asked, since {folder.parent} exists)")
        return on_hub.download(hurry)

    def _files_in(self, folder: Path) -> ModelFiles:
        if self.settings.revision:
            raise self._setting_error("revision", f"is for a model on the hub, but {folder} is a folder")
        graph = choose_graph(folder, self.settings.file, lambda name: (folder / name).is_file())
        return ModelFiles.in_folder(folder, graph)

    def _setting_error(self, key: str, message: str) -> EmbedderError:
        return EmbedderError(str(self.context.error(key, message)))


@contextmanager
def _explaining_errors() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        cause = f" ({error})" if str(error) else ""
        raise EmbedderError(f"the onnx embedder {needs_extra('embedding')}{cause}") from None
    except OSError as error:
        raise EmbedderError(f"cannot read the model's file {error.filename}: {error.strerror}") from None
