"""A document's passages, vectors and own language as the engine's values."""

import re
from array import array
from collections.abc import Sequence
from functools import lru_cache

import msgspec
from xxhash import xxh3_64_hexdigest, xxh32_intdigest

from indexfeed.model.content.document import Document, Passage
from indexfeed.model.content.passages import context_of, is_split, passages_of, vector_key
from indexfeed.model.content.standard_fields import as_text
from indexfeed.model.content.table import DocumentTable
from indexfeed.targets.engines.naming import LANGUAGE, MODEL, SPLIT, STEMMED_COPIES
from indexfeed.targets.engines.server import PASSAGES, Recipe, Values, vector_field
from indexfeed.targets.searching.analysis import SOUTHEAST_ASIAN, stems_of
from indexfeed.targets.searching.languages import languages_of
from indexfeed.targets.searching.words import BY_NAME_ONLY

PASSAGE_RECIPES: dict[str, Recipe] = {
    **dict.fromkeys(("text", "context", "own_text", "own_context"), "prose"),
    **dict.fromkeys(("kind", "language"), "keyword"),
    **dict.fromkeys(("place", "key", "check"), "stored"),
}
WITH_TEXT, VECTOR_ONLY = "text", "vector"
"""A passage's `kind`. The second is for a document that is its own passage."""
_NEEDS_SPLITTING = re.compile(f"[\u30a1-\u30ff\uff66-\uff9f\uac00-\ud7a3{SOUTHEAST_ASIAN}]")
"""Katakana, Hangul, Thai and its neighbours, of which the engines' tokenizer takes a whole run for one word."""
_decode_place = msgspec.json.Decoder(tuple[str | None, int | None]).decode


def copy_languages(table: DocumentTable, language: str) -> list[str | None]:
    """The language of each document's stemmed copies. None if it needs none, and `none` if its words are only split."""
    languages = languages_of(table, language)
    for column in (table.titles, table.contents, *table.fields.values()):
        for row, value in enumerate(column):
            if type(value) is list or (type(value) is str and not value.isascii()):
                languages[row] = languages[row] or ("none" if _NEEDS_SPLITTING.search(as_text(value)) else None)
    return languages


def added_values(document: Document, language: str | None) -> Values:
    """`language` is that of its stemmed copies."""
    values: Values = {SPLIT: "no"}
    passages = passages_of(document)
    if is_split(document, passages):
        values = {SPLIT: "yes", PASSAGES: [_passage_values(document, passage, language) for passage in passages]}
    if language:
        fields = [v for name, v in document.fields.items() if isinstance(v, str | list) and name not in BY_NAME_ONLY]
        parts: dict[str, Sequence[object]] = {
            "title": [document.title],
            "content": [document.content],
            "fields": fields,
        }
        values[LANGUAGE] = language
        for part, texts in parts.items():
            if stemmed := [words for text in texts if text and (words := stemmed_in(language, as_text(text)))]:
                values[STEMMED_COPIES[part]] = stemmed
    return values


def stemmed_in(language: str, text: str) -> str:
    """The engine analyses this once more, and does the same to a query's words, so the two still agree."""
    return " ".join(stems_of(text, language))


def tagged_stems(field: str, language: str, text: str) -> str:
    """As `stemmed_in`, with a tag for the engine's `field` at the end of each word."""
    tag = _tag(field)
    return " ".join([stem + tag for stem in stems_of(text, language)])


def named_copy(values: Values, fields: Sequence[str], language: str) -> list[str]:
    """The tagged stems of each text that a document's `values` have in these fields of the engine."""
    copies = []
    for field in fields:
        value = values.get(field)
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str) and (stems := tagged_stems(field, language, text)):
                copies.append(stems)
    return copies


def with_vectors(passages: Sequence[Values], model: str, texts: Sequence[str], vectors: Sequence[bytes]) -> Values:
    """The patch that gives a document its vectors, in place of any that it has."""
    plain = [without_vector(passage) for passage in passages if passage.get("kind") == WITH_TEXT]
    embedded = []
    for passage, text, vector in zip(plain or [{"kind": VECTOR_ONLY}], texts, vectors, strict=True):
        about = {"key": str(vector_key(text)), "check": xxh3_64_hexdigest(vector)}
        embedded.append(passage | about | {vector_field(model): array("b", vector).tolist()})
    return {MODEL: model, PASSAGES: embedded}


def without_vector(passage: Values) -> Values:
    return {name: value for name, value in passage.items() if name in PASSAGE_RECIPES and name not in ("key", "check")}


def are_intact(sent: Sequence[Values], held: Sequence[Values], model: str | None, has_vectors: bool) -> bool:
    """Whether the passages are as they were sent, and each has its vector if the document names a model."""
    expected = sent or ([{"kind": VECTOR_ONLY}] if model else [])
    if list(map(without_vector, held)) != expected:
        return False
    if model and has_vectors:
        return all(_checksum(one.get(vector_field(model))) == one.get("check", "") for one in held)
    return not model or all("check" in one for one in held)


def passage_in(values: Values) -> Passage | None:
    """None for one that only holds its document's vector."""
    if "text" not in values:
        return None
    try:
        return Passage(values["text"], *_decode_place(values.get("place", "")))
    except msgspec.DecodeError:  # an altered passage should not end the search
        return Passage(values["text"])


def _passage_values(document: Document, passage: Passage, language: str | None) -> Values:
    text, context = passage.text, context_of(document, passage)
    place = msgspec.json.encode((passage.heading, passage.page)).decode()
    values = {"kind": WITH_TEXT, "text": text, "context": context, "place": place}
    if language:
        values["language"] = language
        values |= {"own_text": stemmed_in(language, text), "own_context": stemmed_in(language, context)}
    return {name: value for name, value in values.items() if value.strip()}


@lru_cache(1000)
def _tag(field: str) -> str:
    """It has only digits, so that the engine's stemmer finds no ending to cut off."""
    return f"{xxh32_intdigest(field.encode()):010}"


def _checksum(vector: object) -> str | None:
    try:
        return xxh3_64_hexdigest(array("b", map(round, vector)).tobytes())  # type: ignore[call-overload]
    except (TypeError, OverflowError):
        return None
