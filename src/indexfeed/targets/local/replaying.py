"""tantivy's writer, made to survive a file that is in use. Only Windows needs it.

tantivy replaces `.managed.json` for each file that it creates, and `meta.json` at each commit. If that fails, it
loses all that was written since the last commit. So those calls are kept here, and made again.
"""

from collections.abc import Callable
from functools import partial

import tantivy

from indexfeed.clients.files_in_use import retry_while_in_use


class ReplayingWriter:
    """It has those methods of `tantivy.IndexWriter` that `Writer` calls. Not thread-safe."""

    def __init__(self, writer: tantivy.IndexWriter) -> None:
        self._writer = writer
        self._calls: list[Callable[[], object]] | None = []
        self._is_replaying = False

    def forget_until_commit(self) -> None:
        """For more writes than memory could hold. A failure among them is final."""
        self._calls = None

    def add_document(self, document: tantivy.Document) -> None:
        self._call(partial(self._add, document))

    def delete_documents_by_query(self, query: tantivy.Query) -> None:
        self._call(partial(self._writer.delete_documents_by_query, query))

    def delete_documents_by_term(self, field: str, value: str) -> None:
        self._call(partial(self._writer.delete_documents_by_term, field, value))

    def commit(self) -> None:
        self._call(self._writer.commit)
        self._calls = []

    def wait_merging_threads(self) -> None:
        self._writer.wait_merging_threads()

    def _call(self, call: Callable[[], object]) -> None:
        if self._calls is None:
            call()
        else:
            retry_while_in_use(partial(self._attempt, self._calls, call))
            self._calls.append(call)

    def _add(self, document: tantivy.Document) -> None:
        # A merge may have saved what the failed commit could not. A passage has no key, and follows its document.
        if self._is_replaying and (key := document.get_first("key")):
            self._writer.delete_documents_by_term("key", key)
            self._writer.delete_documents_by_term("passage_of", key)
        self._writer.add_document(document)

    def _attempt(self, earlier: list[Callable[[], object]], call: Callable[[], object]) -> None:
        try:
            if self._is_replaying:
                self._writer.rollback()
                self._writer.garbage_collect_files()  # the repeated commit uses the same names
                for one in earlier:
                    one()
            call()
        except ValueError:
            self._is_replaying = True
            raise
        self._is_replaying = False
