"""The exposure report, as the service keeps it."""

from indexfeed.service.live_job import LiveJob


class ExposureCache:
    def __init__(self, job: LiveJob) -> None:
        self._job = job

    def close(self) -> None:
        pass
