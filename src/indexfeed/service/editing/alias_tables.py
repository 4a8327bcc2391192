"""Previews an uploaded alias table, stores it beside the job file, and adds it to the job."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from msgspec import Struct

from indexfeed.access.table_aliaser import table_of
from indexfeed.clients.private_folder import replace_file
from indexfeed.job.file.job_file import JobFile
from indexfeed.model.access.naming import fold
from indexfeed.model.contracts.directory import Unmappable
from indexfeed.model.counting import counted
from indexfeed.model.errors import IndexfeedError, JobError
from indexfeed.model.settings.base import known_encoding
from indexfeed.service.editing.editor import Editor
from indexfeed.service.editing.known_users import KnownUsers
from indexfeed.service.editing.places import secrets_and_paths
from indexfeed.service.editing.tables import changed
from indexfeed.service.editing.uploaded_table import CODE_PAGES, Columns, UploadedTable, stored_name
from indexfeed.service.live_job import LiveJob
from indexfeed.service.refusals import Conflict

_FOLDER = "aliases"
_USUAL_CODE_PAGE = "cp1252"
EXAMPLES = 5


class AliasTable(Struct):
    file: str
    names: int
    """How many names the table maps. A user who is not among them is dropped."""
    is_new: bool
    """Whether an aliaser was added to the job for it."""
    old_column: str
    new_column: str
    code_page: str | None
    """The one that it was read in, unless it is Unicode."""
    examples: list[tuple[str, str]]
    known_users: int
    """How many users the ledger's permissions and memberships name."""
    locked_out: int
    """How many of those the table drops."""
    locked_out_examples: list[str]
    shared_names: int
    """How many new names stand for several old ones. Their owners get the access of all."""
    shared_examples: dict[str, list[str]]
    """A few of those, each with a few of its old names."""

    @property
    def locks_out_everybody(self) -> bool:
        return 0 < self.known_users == self.locked_out


@dataclass
class Choices:
    """What the operator has decided about an upload. The rest is worked out."""

    old_column: str = ""
    """A heading, or a number from 1."""
    new_column: str = ""
    has_headings: bool | None = None
    code_page: str = ""
    aliaser: int | None = None
    """The number, from 1, of the aliaser whose table is replaced. 0 adds an aliaser."""


class Upload:
    """A table that has been read, and not stored yet. Raises JobError if it cannot be read."""

    def __init__(self, job: LiveJob, editor: Editor, name: str, data: bytes, choices: Choices, proposes: bool) -> None:
        """If it `proposes`, a person will check the result, so it may guess the columns and the table to replace."""
        self._editor, self._view = editor, editor.view()
        self._file = file = editor.shown(self._view.edition).file
        self.tables = {at: one.settings for at, one in enumerate(file.aliasers) if one.type == "table"}
        name = stored_name(name)
        self.position = self._position(name, choices.aliaser, proposes)
        replaced = self.tables.get(self.position)
        encoding = replaced and replaced.encoding
        usual = encoding if encoding and not encoding.lower().startswith("utf") else _USUAL_CODE_PAGE
        try:
            code_page = known_encoding(choices.code_page or usual)
        except ValueError as error:
            raise JobError(f"code_page: {error}") from None
        try:
            guesses = list(CODE_PAGES) if proposes and not choices.code_page else []
            self.table = UploadedTable(name, data, [code_page, *guesses])
            self.table.has_headings = _has_headings(self.table, choices, proposes)
            with job.components() as components:
                known = KnownUsers(components, self.position)
                self.columns = self._columns(choices, known, proposes)
                pairs = self.table.pairs(self.columns)
                mapping = table_of(pairs, name, file.settings.ignore_case)
                lost = known.locked_out(mapping)
            suffix, self._data = self.table.to_store(self.columns, encoding, file.settings.ignore_case)
        except ValueError as error:
            raise JobError(f"{name} {error}") from None
        self._path = _path_for(file, Path(name).stem, suffix, replaced and replaced.file)
        shared = _shared_names(mapping, file.settings.ignore_case)
        self.result = AliasTable(
            file=f"{_FOLDER}/{self._path.name}",
            names=len(mapping),
            is_new=replaced is None,
            old_column=self.table.columns[self.columns[0]],
            new_column=self.table.columns[self.columns[1]],
            code_page=self.table.code_page,
            examples=pairs[:EXAMPLES],
            known_users=len(known.names),
            locked_out=len(lost),
            locked_out_examples=sorted(lost)[:EXAMPLES],
            shared_names=len(shared),
            shared_examples={new: olds[:EXAMPLES] for new, olds in islice(shared.items(), EXAMPLES)},
        )

    def store(self, host: str, may_lock_out_everybody: bool = False, may_share_names: bool = False) -> AliasTable:
        """It only ever writes to the `aliases` folder and the job file."""
        result, text = self.result, self._view.text
        if result.locks_out_everybody and not may_lock_out_everybody:
            raise Conflict(
                f"{self.table.name} would lock out every known user ({counted(result.known_users, 'user')}, such as "
                f"{result.locked_out_examples[0]}); check its columns and which table it replaces"
            )
        if result.shared_names and not may_share_names:
            new, olds = next(iter(result.shared_examples.items()))
            raise Conflict(
                f"{self.table.name} would make several users share {counted(result.shared_names, 'name')}, such as "
                f"{new} for {', '.join(olds)}; check its columns, and force it only if they are one person's accounts"
            )
        if result.is_new:
            text = changed(text, ("aliasers", self.position, "type"), "table")
            text = changed(text, ("aliasers", self.position, "file"), result.file)
        else:
            for at, table in self.tables.items():
                if table.file == self.tables[self.position].file != self._path:
                    text = changed(text, ("aliasers", at, "file"), result.file)
        with self._editor.unchanged(self._view.edition):
            self._editor.draft(text)
            try:
                replace_file(self._path, self._data)
            except OSError as error:
                raise IndexfeedError(f"cannot write {self._path}: {error.strerror}") from None
            self._editor.save(text, self._view.edition, host)
        return result

    def _position(self, name: str, number: int | None, proposes: bool) -> int:
        end = len(self._file.aliasers)
        if number == 0:
            return end
        if number is not None:
            if number - 1 not in self.tables:
                raise JobError(f"the job has no table at aliasers[{number}]")
            return number - 1
        same_name = [at for at, table in self.tables.items() if table.file.name == name]
        if proposes:
            return [*same_name, *self.tables, end][0]
        if len({self.tables[at].file for at in same_name}) > 1:
            raise JobError(f"the job has several tables called {name}; name the aliaser whose table this replaces")
        if self.tables and not same_name:
            stored = ", ".join(f"aliaser={at + 1} to replace {table.file.name}" for at, table in self.tables.items())
            raise Conflict(f"the job has no table called {name}; set {stored}, or aliaser=0 to add another")
        return [*same_name, end][0]

    def _columns(self, choices: Choices, known: KnownUsers, proposes: bool) -> Columns:
        if choices.old_column or choices.new_column:
            return self.table.column(choices.old_column), self.table.column(choices.new_column)
        return self.table.likely_columns(known.has) if proposes else self.table.evident_columns()


def _shared_names(mapping: Mapping[str, str | Unmappable], ignore_case: bool) -> dict[str, list[str]]:
    """The old names of each new name that has several."""
    owners: dict[str, list[str]] = {}
    for old, new in mapping.items():
        if isinstance(new, str):
            owners.setdefault(fold(new, ignore_case), []).append(old)
    return {new: olds for new, olds in owners.items() if len(olds) > 1}


def _has_headings(table: UploadedTable, choices: Choices, proposes: bool) -> bool:
    if table.is_xml:
        return False
    if choices.has_headings is not None:
        return choices.has_headings
    names_a_heading = any(one and not one.isdecimal() for one in (choices.old_column, choices.new_column))
    return table.has_headings or names_a_heading or (proposes and table.seems_to_have_headings())


def _path_for(file: JobFile, stem: str, suffix: str, replaced: Path | None) -> Path:
    """A table that was uploaded before keeps its path. A new one would count as a change of the aliasers' settings."""
    folder = file.folder / _FOLDER
    if replaced and replaced.parent == folder and (replaced.suffix.lower() == ".xml") == (suffix.lower() == ".xml"):
        return replaced
    in_use = {str(path).lower() for path in secrets_and_paths(file).values() if isinstance(path, Path)}
    paths = (folder / (f"{stem}-{number}{suffix}" if number > 1 else stem + suffix) for number in count(1))
    return next(path for path in paths if str(path).lower() not in in_use)
