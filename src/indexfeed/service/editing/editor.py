"""Shows, tests and saves the job file."""

import hmac
import secrets
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import Struct
from tomlkit.exceptions import TOMLKitError

from indexfeed.clients.private_folder import close_to_others, replace_file
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.identity.stated_access import access_refusal
from indexfeed.model.errors import IndexfeedError, JobError, escaped, suggest
from indexfeed.operations.check import Check, PartCheck
from indexfeed.service.editing.consequences import Consequence, consequences, lost_secret, missing_secret
from indexfeed.service.editing.guard import Guard
from indexfeed.service.editing.masking import Masked
from indexfeed.service.editing.places import at, named, section_of
from indexfeed.service.editing.toml_text import is_within
from indexfeed.service.live_job import LiveJob
from indexfeed.service.refusals import Conflict, Forbidden, TooMany
from indexfeed.service.runs.child import Child
from indexfeed.sync.control.options import Options

_LONGEST = 1 << 20
_CHECKS_AT_ONCE = 3
_CHECK_SECONDS = 90
_EDITIONS_KEPT = 200
_CHANGED = "the job file has changed since it was shown; load it again, and repeat your change"


class SettingsView(Struct):
    text: str
    """The job file, with `***` for each secret. Leave that as it is to keep the secret."""
    edition: str
    """Send this with a change, so that it cannot overwrite somebody else's change."""
    notices: list[str] = []


class Draft(NamedTuple):
    file: JobFile
    lost_secrets: list[str]
    """The places of the stored secrets that it lacks, because they would have gone to another origin."""


class Editor:
    """Thread-safe."""

    def __init__(self, job: LiveJob) -> None:
        self._job = job
        self._key = secrets.token_bytes(32)  # with a plain hash, the rest of the text would help to guess a password
        self._masked: Masked | None = None
        self._editions: dict[str, Masked] = {}
        self._mutex = threading.RLock()
        self._checks = threading.Semaphore(_CHECKS_AT_ONCE)

    @property
    def masked(self) -> Masked:
        file, masked = self._job.file, self._masked
        if masked is None or masked.file is not file:
            masked = self._masked = Masked(file)
        return masked

    def view(self) -> SettingsView:
        with self._mutex:
            masked = self.masked
            edition = self._edition(masked.file)
            self._editions.pop(edition, None)
            self._editions[edition] = masked
            if len(self._editions) > _EDITIONS_KEPT:
                del self._editions[next(iter(self._editions))]
        return SettingsView(masked.text, edition)

    def shown(self, edition: str) -> Masked:
        """The job file as `view` gave it. Raises Conflict if that is too long ago."""
        masked = self._editions.get(edition)
        if masked is None:
            raise Conflict(_CHANGED)
        return masked

    def draft(self, text: str) -> Draft:
        """The job that an edit of the shown text would give. Raises if it is wrong, or not allowed."""
        before, text = self.masked, text.removeprefix("\ufeff").replace("\r\n", "\n")
        if len(text) > _LONGEST or escaped(text) != text:
            raise JobError(f"the text is longer than {_LONGEST >> 20} MB, or holds a NUL or broken Unicode")
        try:
            restored, lost = before.restore(text)
        except (TOMLKitError, RecursionError) as error:
            raise before.file.error("", f"cannot be edited here: {error}") from None
        try:
            return Draft(Guard(before, before.file.parse(text)).admit(restored), lost)
        except JobError as error:
            if not lost or error.place.endswith("url"):
                raise
            raise JobError(f"{_stays_behind(lost)}; without it, {str(error).partition(': ')[2]}") from None

    def review(self, text: str, removed: Collection[str] = ()) -> list[Consequence]:
        """What saving an edit would do that cannot be seen from the text. Raises as `draft` does.

        `removed` are the places that the user has asked to remove, with any secret in them.
        """
        draft, before = self.draft(text), self.masked
        edited = before.file.parse(text.removeprefix("\ufeff"))
        missing = []
        for place in before.left_out(edited):
            section = section_of(place)
            is_gone = at(edited, section) is None and named(section) not in before.renamed(edited)
            if is_gone and section[0] in ("sources", "directories"):
                continue  # its removal has a question of its own
            if not any(is_within(named(place), one) for one in removed):
                missing.append(missing_secret(named(place)))
        return [*map(lost_secret, draft.lost_secrets), *missing, *self._consequences(text, draft.file)]

    @contextmanager
    def unchanged(self, edition: str) -> Iterator[None]:
        """Raises Conflict unless the file is valid and still at `edition`. Nobody else can save during the block."""
        with self._mutex:
            file = self._job.file
            if self._job.fault:
                raise Conflict(f"the job file on the server must be fixed first: {self._job.fault}")
            if edition != self._edition(file):
                raise Conflict(_CHANGED)
            yield

    def save(
        self, text: str, edition: str, host: str, drop_secrets: bool = False, explains: bool = True
    ) -> SettingsView:
        """`host` is the name that the caller reaches the service by.

        If it `explains`, the notices say what will become of the documents.
        """
        with self.unchanged(edition):
            file, lost = self.draft(text)
            if lost and not drop_secrets:
                raise Conflict(f"{_stays_behind(lost)}, or set drop_secrets to save without it")
            if not file.settings.service.accepts(host):
                raise Forbidden(
                    f"service.accepted_hosts: this would lock you out, because you are connected through {host!a:.80}"
                )
            self._require_stated_access(file)
            notices = [f"{place}: its secret was dropped because the address has changed" for place in lost]
            if explains:
                notices += [f"{one.title}. {one.text}" for one in self._consequences(text, file)]
            try:
                line_end = "\r\n" if b"\r" in file.path.read_bytes() else "\n"
                if Masked(file).written_secrets() - self.masked.written_secrets():
                    close_to_others(file.path)
                replace_file(file.path, file.text.replace("\n", line_end).encode())
            except OSError as error:
                raise IndexfeedError(f"cannot write {file.shown_path}: {error.strerror}") from None
            view = self.view()
        rules = {name: section.settings.acl for name, section in file.sources.items()}
        notices += [
            f"sources.{name}: its acl allows nobody" for name, acl in rules.items() if acl and not acl.allows_anyone()
        ]
        view.notices = notices
        return view

    def check(self, text: str | None, place: str | None) -> Check:
        """Tests one section, or all, of the job or of a draft. It connects and builds a few sample documents."""
        file, lost = Draft(self._job.file, []) if text is None else self.draft(text)
        known = [one.place for one in (file.target, *file.aliasers, *file.directories.values(), *file.sources.values())]
        if place is not None and place not in known:
            raise JobError(f"the job has nothing to test at {place!a:.80}; {suggest(place, known)}")
        if not self._checks.acquire(blocking=False):
            raise TooMany(f"{_CHECKS_AT_ONCE} connection tests are already running; try again later")
        try:
            child = Child("check", file, Options(), place)
            is_late = not child.ended.wait(_CHECK_SECONDS)
            child.kill()
        finally:
            self._checks.release()
        error = f"there was no answer within {_CHECK_SECONDS}s" if is_late else None
        result = child.result(Check) or Check(
            "failed", parts={place or "job": PartCheck("failed", error or child.failure())}
        )
        next(iter(result.parts.values())).notes[:0] = [
            f"{_stays_behind([one])}; this test went without it" for one in lost
        ]
        return result

    def _consequences(self, text: str, file: JobFile) -> list[Consequence]:
        before = self.masked
        renamed = before.renamed(file.parse(text.removeprefix("\ufeff")))
        return consequences(self._job, before.file, file, renamed)

    def _require_stated_access(self, file: JobFile) -> None:
        """Checks only the sources that the edit changes. A mistake in another source must not block fixing this one."""
        before = self._job.file
        for name in file.sources:
            is_changed = file.settings.sources[name] != before.settings.sources.get(name)
            if is_changed and (refusal := access_refusal(file, name)):
                raise refusal

    def _edition(self, file: JobFile) -> str:
        return hmac.new(self._key, file.text.encode(), "sha256").hexdigest()[:24]


def _stays_behind(places: list[str]) -> str:
    also = f" (nor {', '.join(places[1:])})" if places[1:] else ""
    rule = "is not sent to another server or over a less safe connection"
    return f"{places[0]}: the stored secret{also} {rule}; type it again"
