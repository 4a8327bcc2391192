"""The lock that a job's service holds for as long as it runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from indexfeed.clients.private_folder import make_private_folder
from indexfeed.job.file.job_file import JobFile
from indexfeed.model.errors import IndexfeedError


@contextmanager
def only_service(file: JobFile) -> Iterator[None]:
    """Ensures that only one process serves the job. Two would both resume the same runs."""
    lock = FileLock(_path(file), timeout=1)  # long enough to outlast `is_served`
    try:
        make_private_folder(file.state_folder)
        lock.acquire()
    except Timeout:
        raise IndexfeedError(f"{file.shown_path} is being served by another process already") from None
    except OSError as error:
        raise IndexfeedError(f"cannot use {file.state_folder}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def is_served(file: JobFile) -> bool:
    """Whether a service of the job is running on this machine."""
    try:
        if _path(file).exists():
            with FileLock(_path(file), timeout=0):
                pass
    except Timeout:
        return True
    except OSError:
        return False
    return False


def _path(file: JobFile) -> Path:
    return file.state_folder / "service.lock"
