"""Splits a question into the words to rank by, and the phrases, fields and exclusions that still bind."""

from collections.abc import Iterator

from msgspec.structs import replace

from indexfeed.job.components import Components
from indexfeed.model.contracts.search import (
    AllOf,
    AnyOf,
    Equals,
    Everything,
    Not,
    Query,
    Question,
    Range,
    Words,
    all_of,
)
from indexfeed.model.contracts.target import Searchable
from indexfeed.model.errors import EmbedderError, JobError, describe
from indexfeed.query.synonyms import with_synonyms


def question_from(
    components: Components, target: Searchable, typed: Query, filter: Query
) -> tuple[Question, list[str]]:
    """The question, with its vector if the job has an embedder. And a note if that has failed."""
    named = {*_fields(typed), *_fields(filter)}
    unknown = named - target.known_fields(named) if named else set()
    if wrong := sorted(unknown.intersection(_fields(filter))):  # as words, it would not restrict what was meant
        raise JobError(f'cannot filter by "{wrong[0]}": no document has that field')
    plain = _without_fields(typed, unknown)
    query = with_synonyms(components.file, target, plain)
    phrases: list[Query] = []
    binding: list[Query] = []
    for part in query.parts if isinstance(query, AllOf) else (query,):
        if bound := _binding(part):
            (phrases if _is_phrases(bound) else binding).append(bound)
    filters = [] if filter == Everything() else [filter]
    question = Question(tuple(_words(query)), all_of([*binding, *filters]), all_of(phrases))
    text = " ".join(one.text for one in _words(plain))
    if not any(map(str.isalnum, text)):  # it then means what it does in the default mode
        return Question((), all_of([query, *filters])), []
    if components.embedder is None:
        return question, []
    from indexfeed.job.embedding import Embedding  # it brings NumPy

    try:
        return replace(question, meaning=Embedding(components).meaning_of(text)), []
    except EmbedderError as error:
        return question, [f"ranked by words alone: {describe(error)}"]


def why_nothing(question: Question) -> list[str]:
    """Notes for a question that found nothing. They depend on the question alone, and tell nothing about the index."""
    notes = []
    if question.phrases != Everything():
        notes.append("a phrase in quotes must match exactly; without the quotes, its words only rank")
    if question.words and question.binding != Everything():
        notes.append("fields and filters must match, and a word after a dash is excluded")
    return notes


def _fields(node: Query) -> Iterator[str]:
    if isinstance(node, AllOf | AnyOf):
        for part in node.parts:
            yield from _fields(part)
    elif isinstance(node, Not):
        yield from _fields(node.part)
    elif isinstance(node, Words | Range | Equals | Everything) and node.field:
        yield node.field


def _without_fields(node: Query, unknown: set[str]) -> Query:
    """The name of an `unknown` field becomes a word, as in "Note:this"."""
    match node:
        case AllOf(parts) | AnyOf(parts):
            return type(node)(tuple(_without_fields(part, unknown) for part in parts))
        case Not(part):
            return Not(_without_fields(part, unknown))
        case Words(text, field) | Equals(field, text) if field in unknown:
            return Words(f"{field}: {text}")
        case Range(field, low, high) if field in unknown:
            return Words(f"{field}: {low or ''} {high or ''}")
        case Everything(field) if field in unknown:
            return Words(str(field))
    return node


def _binding(node: Query) -> Query | None:
    """What a document must match of this part. None if anything will do."""
    match node:
        case Words(field=None, quoted=False) | Everything(None):
            return None
        case AllOf(parts):
            bound = [one for one in map(_binding, parts) if one]
            return all_of(bound) if bound else None
        case AnyOf(parts) if parts:
            choices = list(map(_binding, parts))
            return None if None in choices else AnyOf(tuple(filter(None, choices)))
    return node


def _is_phrases(node: Query) -> bool:
    if isinstance(node, AllOf | AnyOf):
        return all(map(_is_phrases, node.parts))
    return isinstance(node, Words) and node.field is None


def _words(node: Query) -> Iterator[Words]:
    match node:
        case Words(field=None):
            yield node
        case AllOf(parts) | AnyOf(parts):
            for part in parts:
                yield from _words(part)
