"""Indexes passages beside their document. They are added and removed with it, so one commit has both."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import tantivy

from indexfeed.model.content.document import Document, Passage
from indexfeed.model.content.passages import MAX_LENGTH, context_of, is_split, passages_of, text_to_embed, vector_key
from indexfeed.model.content.table import DocumentList, Documents
from indexfeed.targets.local.layout import PASSAGE
from indexfeed.targets.local.record import StoredDocument, encode_record
from indexfeed.targets.local.settings import LocalSettings
from indexfeed.targets.searching.analysis import prepare


class Cut(NamedTuple):
    document: Document
    passages: list[Passage]

    @property
    def is_split(self) -> bool:
        return is_split(self.document, self.passages)

    def texts_to_embed(self) -> list[str]:
        return [text_to_embed(self.document, passage) for passage in self.passages]


class Owner(NamedTuple):
    """A passage's document."""

    key: str
    sequence: int
    record: StoredDocument
    language: str | None


def cut(document: Document, settings: LocalSettings) -> Cut:
    visible = settings.visible(document)
    return Cut(visible, passages_of(visible))


def rows_that_may_split(records: Sequence[StoredDocument], documents: Documents) -> list[int]:
    """Most rows of a database are short, and need not be looked at."""
    rows = {row for row, record in enumerate(records) if len(record.packed) > MAX_LENGTH}
    if isinstance(documents, DocumentList):
        rows.update(row for row, one in enumerate(documents.documents) if one.outline or one.passages)
    return sorted(rows)


def passage_drafts(owner: Owner, whole: Cut, with_vector_keys: bool) -> Iterator[tantivy.Document]:
    record = owner.record
    terms = [("kind", PASSAGE), ("passage_of", owner.key), ("job", record.job)]
    terms += [("allow", principal) for principal in record.allow] + [("deny", principal) for principal in record.deny]
    if owner.language:
        terms.append(("language", owner.language))
    for passage in whole.passages:
        draft = tantivy.Document()
        for field, term in terms:
            draft.add_text(field, term)
        draft.add_unsigned("owner", owner.sequence)
        draft.add_text("title", prepare(context_of(whole.document, passage)))
        draft.add_text("content", prepare(passage.text))
        draft.add_bytes("record", encode_record(passage))
        if with_vector_keys:
            draft.add_unsigned("vector", vector_key(text_to_embed(whole.document, passage)))
        yield draft
