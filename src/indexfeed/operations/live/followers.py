"""The followers of one job, which start again when the job file changes."""

from collections.abc import Collection

from indexfeed.job.file.job_file import JobFile, Section
from indexfeed.operations.live.follower import Follower


class Followers:
    """For one thread."""

    def __init__(self, names: Collection[str] = ()) -> None:
        """With `names`, only those sources are followed. Live directories always are."""
        self.all: list[Follower] = []
        self._names = names
        self._file: JobFile | None = None

    def sections(self, file: JobFile) -> list[Section]:
        return [
            section
            for section in file.live_sections()
            if not self._names or section.name in self._names or section.place.startswith("directories.")
        ]

    def apply(self, file: JobFile) -> None:
        if file is not self._file:
            self.close()
            self._file, self.all = file, [Follower(file, section) for section in self.sections(file)]

    def close(self) -> None:
        for follower in self.all:
            follower.stop()
        for follower in self.all:
            follower.join()
        self.all = []
