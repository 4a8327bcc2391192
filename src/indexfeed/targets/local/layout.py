"""The index's fixed schema, and where in it each of the users' fields lives.

tantivy cannot add a field to an index, nor sort by a JSON path. So the schema reserves numbered columns,
and the layout, which is committed with the documents, says which field has which.
"""

from collections.abc import Collection

import msgspec
from tantivy import Schema, SchemaBuilder

from indexfeed.model.access.ids import BY_ID
from indexfeed.targets.searching.columns import Kind

FORMAT = 2
"""Format 1 holds stems in place of words, and no passages. It can be searched, and its first writer migrates it."""
NUMBER_COLUMNS = 192
TEXT_COLUMNS = 96
OWN_PATHS = 200
"""A search without a field looks in this many fields one by one. Later ones are copied into `SHARED_PATH`."""
MAX_FIELDS = 10_000
SHARED_PATH = "more"
LAYOUT_KEY = "layout"
PASSAGE, SPLIT = "passage", "split"
"""The `kind` of a passage, and of a document that has such. Other documents are their own passage."""

_SIDS = (f"{BY_ID}s-", "group:s-1-", "user:s-1-")


def by_spelling(principals: Collection[str]) -> dict[str, set[str]]:
    """An account gives its readers names, SIDs and GUIDs, and most indexes hold only one of the three.

    An index records which it holds, so sorting any principal otherwise takes a new FORMAT, or its denies would miss.
    """
    sids = {one for one in principals if one.startswith(_SIDS)}
    others = set(principals) - sids
    ids = {one for one in others if one.startswith(BY_ID)}
    return {"sid": sids, "id": ids, "name": others - ids}


class FieldLocation(msgspec.Struct, omit_defaults=True):
    """Where one field lives. Sources may give the same name different types, so it may have several columns."""

    path: int | None = None
    """Its key in the JSON field of words, once it has held text."""
    columns: dict[Kind, str] = {}


class Layout(msgspec.Struct):
    format: int = FORMAT
    language: str = ""
    options: dict[str, tuple[bool, bool]] = {}
    """(searchable, sortable) for each field that is not both."""
    fields: dict[str, FieldLocation] = {}
    paths: int = 0
    number_columns: int = 0
    text_columns: int = 0
    sequence: int = 0
    markers: dict[str, dict[str, str]] = {}
    """By job, then by source."""
    spellings: dict[str, set[str]] = {}
    """For `allow` and `deny`: those that any document has had. A side that is not here may have any."""
    hidden: list[str] = []
    """The fields that no passage may show."""
    has_passages: bool = False
    has_vector_keys: bool = False
    """Passages get their keys from when a job with an embedder first writes."""

    @property
    def key_fields(self) -> tuple[str, ...]:
        """The fields in which a document's key finds it and its passages."""
        return ("key", "passage_of") if self.has_passages else ("key",)

    def path(self, place: FieldLocation) -> int:
        if place.path is None:
            place.path, self.paths = self.paths, self.paths + 1
        return place.path

    def column(self, place: FieldLocation, kind: Kind) -> str | None:
        """The field's column for values of `kind`, taken now if need be. None if they have run out."""
        if kind not in place.columns:
            if kind == "text" and self.text_columns < TEXT_COLUMNS:
                place.columns[kind], self.text_columns = f"t{self.text_columns}", self.text_columns + 1
            elif kind != "text" and self.number_columns < NUMBER_COLUMNS:
                place.columns[kind], self.number_columns = f"n{self.number_columns}", self.number_columns + 1
        return place.columns.get(kind)


def build_schema(format: int = FORMAT) -> Schema:
    builder = SchemaBuilder()
    for name in ("key", "job", "allow", "deny"):
        builder.add_text_field(name, tokenizer_name="raw", index_option="basic")
    builder.add_text_field("source", fast=True, tokenizer_name="raw", index_option="basic")
    builder.add_text_field("title", tokenizer_name="words")
    builder.add_text_field("content", tokenizer_name="words")
    builder.add_json_field("words", tokenizer_name="words")
    builder.add_bytes_field("record", stored=True)
    builder.add_unsigned_field("sequence", indexed=format > 1, fast=True)
    for number in range(NUMBER_COLUMNS):
        builder.add_float_field(f"n{number}", fast=True)
    for number in range(TEXT_COLUMNS):
        builder.add_text_field(f"t{number}", fast=True, tokenizer_name="column", index_option="basic")
    if format > 1:
        for name in ("kind", "language", "passage_of"):
            builder.add_text_field(name, tokenizer_name="raw", index_option="basic")
        # The words of the JSON field once more, since only a text field's terms can be listed.
        builder.add_text_field("vocabulary", tokenizer_name="words", index_option="basic")
        for name in ("owner", "vector"):  # the `sequence` of a passage's document, and the key of its vector
            builder.add_unsigned_field(name, indexed=True, fast=True)
    return builder.build()
