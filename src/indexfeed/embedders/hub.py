"""Finds a model in the cache of the Hugging Face hub, or downloads it there. It needs the `embedding` extra."""

import logging
import posixpath
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils import disable_progress_bars, validate_repo_id  # type: ignore[attr-defined]

from indexfeed.embedders import background
from indexfeed.embedders.onnx_files import CONFIGS, TOKENIZER, ModelFiles, Stamp, choose_graph, graph_facts
from indexfeed.model.errors import EmbedderError, describe

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_HURRIED_DOWNLOADS = 60


class _Download(NamedTuple):
    started: float
    files: Future[ModelFiles]


_downloads: dict["HubModel", _Download] = {}
"""The latest of each model."""
_lock = threading.Lock()


@dataclass(frozen=True)
class HubModel:
    name: str
    revision: str | None
    file: str | None

    def cached(self) -> ModelFiles | None:
        """Its files, if the cache has them all. This makes no request."""
        tokenizer = huggingface_hub.try_to_load_from_cache(self.name, TOKENIZER, revision=self.revision)
        if not isinstance(tokenizer, str):
            return None
        folder = Path(tokenizer).parent
        try:
            # Another program may have downloaded only some files. Only the hub's list tells which are missing.
            names = self._listed(self.revision)
        except errors.CachedRepoTreeNotFoundError:
            if not huggingface_hub.is_offline_mode():
                return None
            names = {path.relative_to(folder).as_posix() for path in folder.rglob("*")}
        if not all((folder / name).exists() for name in names.intersection(CONFIGS)):
            return None
        try:
            return ModelFiles.in_folder(folder, choose_graph(self.name, self.file, names.__contains__))
        except FileNotFoundError:
            return None

    def download(self, hurry: bool) -> ModelFiles:
        """Callers share one download. One in a hurry waits only during its first seconds, and leaves it running."""
        with _lock:
            download = _downloads.get(self)
            if not download or _should_restart(download, hurry):
                download = _downloads[self] = _Download(time.monotonic(), background.in_background(self._download))
        if hurry:
            left = download.started + background.HURRY_SECONDS - time.monotonic()
            if not wait([download.files], max(left, 0)).done:
                raise EmbedderError(f"the model {self.name} has not been downloaded yet; a sync waits for it")
        error = download.files.exception()
        if error:
            raise EmbedderError(self._explain(error))
        return download.files.result()

    def _download(self) -> ModelFiles:
        log.info("downloading the model %s", self.name)
        with disable_progress_bars():
            # This also saves the list of the model's files in the cache.
            small_files = [TOKENIZER, *CONFIGS]
            snapshot = huggingface_hub.snapshot_download(self.name, revision=self.revision, allow_patterns=small_files)
            folder = Path(snapshot)
            commit = folder.name
            graph = choose_graph(self.name, self.file, self._listed(commit).__contains__)
            huggingface_hub.hf_hub_download(self.name, graph, revision=commit)
            for name in graph_facts(Stamp.of(folder / graph)).data_files:
                data_file = posixpath.normpath(posixpath.join(posixpath.dirname(graph), name))
                huggingface_hub.hf_hub_download(self.name, data_file, revision=commit)
        return ModelFiles.in_folder(folder, graph)

    def _listed(self, revision: str | None) -> set[str]:
        return {file.path for file in huggingface_hub.get_cached_repo_tree(self.name, revision=revision)}

    def _explain(self, error: BaseException) -> str:
        match error:
            case EmbedderError():
                return str(error)
            case errors.GatedRepoError():
                return f"the model {self.name} is gated; accept its terms on the hub, and set HF_TOKEN"
            case errors.RepositoryNotFoundError():
                return f"{self.name} is neither a folder nor a model on the hub; for a private model, set HF_TOKEN"
            case errors.RevisionNotFoundError():
                return f"the model {self.name} has no revision {self.revision}"
            case errors.CachedRepoTreeNotFoundError():  # the client fell back on a cache that has only some files
                cause = "the hub cannot be reached"
            case _:
                cause = describe(error.__cause__ or error)
        return f"{self.name} is not a folder, and cannot be downloaded from the hub: {cause}"


def is_hub_name(name: str) -> bool:
    try:
        validate_repo_id(name)
    except errors.HFValidationError:
        return False
    return "/" in name


def _should_restart(download: _Download, hurry: bool) -> bool:
    """After a failure, searches get the same error for a while, so that not every one waits for the hub."""
    if not download.files.done():
        return False
    if hurry and download.files.exception():
        return time.monotonic() - download.started > _SECONDS_BETWEEN_HURRIED_DOWNLOADS
    return True
