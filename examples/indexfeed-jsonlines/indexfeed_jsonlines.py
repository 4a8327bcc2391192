"""An indexfeed source: one document for each line of a JSON Lines file."""

import json
from collections.abc import Iterator, Sequence
from hashlib import sha256

from indexfeed import Document, Entry, Fetched, JobPath, Partition, ScopeFailed, Source, SourceSettings


class JsonLinesSettings(SourceSettings):
    path: JobPath
    """The file: one JSON object on each line."""
    id: str = "id"
    """The key that identifies a line."""


class JsonLinesSource(Source[JsonLinesSettings]):
    """`title` and `content` are those parts of the document. Other keys become fields."""

    settings_model = JsonLinesSettings

    def scan(self, partition: Partition, cursor: str | None) -> Iterator[list[Entry] | ScopeFailed]:
        batch: list[Entry] = []
        with self.settings.path.open("rb") as file:  # raises if the file is gone, so nothing is deleted
            for number, line in enumerate(file, 1):
                try:
                    if line.strip():
                        batch.append(self._entry(line.strip()))
                except (ValueError, RecursionError) as error:
                    # The line could be any document's, so none may count as missing. The other lines are still read.
                    yield ScopeFailed(partition.scope, f"{self.settings.path.name}, line {number}: {error}")
                if len(batch) == self.settings.batch_size:
                    yield batch
                    batch = []
        yield batch

    def fetch(self, entries: Sequence[Entry]) -> Iterator[Fetched]:
        for entry in entries:
            fields = {key: value for key, value in entry.payload.items() if key != self.settings.id}
            title, content = fields.pop("title", None), fields.pop("content", None)
            yield Fetched(entry, [Document(entry.id, title, content, fields)])

    def _entry(self, line: bytes) -> Entry:
        record = json.loads(line)
        if not isinstance(record, dict) or not isinstance(record.get(self.settings.id), str | int):
            raise ValueError(f'expected an object with text or a whole number in "{self.settings.id}"')
        return Entry(str(record[self.settings.id]), version=sha256(line).hexdigest(), payload=record)
