"""Passages as child documents. Solr writes and deletes a document and its children as one block."""

from collections.abc import Sequence
from typing import Any

from indexfeed.targets.engines.server import PassageHit, Values
from indexfeed.targets.solr.recipes import PASSAGE_PREFIX

PARENTS = "*:* -_nest_path_:*"
NO_PASSAGES = f"-{PASSAGE_PREFIX}kind:*"
_SEPARATOR = "\x1f"  # no document's id has it


def as_children(id: str, passages: Sequence[Values], key: str) -> list[Values]:
    return [
        {key: f"{id}{_SEPARATOR}{number}"} | {PASSAGE_PREFIX + name: value for name, value in passage.items()}
        for number, passage in enumerate(passages)
    ]


def as_passage(child: Values) -> Values:
    return {
        name.removeprefix(PASSAGE_PREFIX): value for name, value in child.items() if name.startswith(PASSAGE_PREFIX)
    }


def search_params(query: str, among: str, within: str, key: str, limit: int) -> dict[str, object]:
    """`within` is about the parents. Solr applies these filters before a `knn` query chooses the nearest."""
    return {
        "q": query,
        "fq": f"+({{!child of=$parents v=$within}}) +{among}",
        "parents": PARENTS,
        "within": within,
        "fl": ",".join([key, "score", *(PASSAGE_PREFIX + name for name in ("text", "place", "key"))]),
        "sort": "score desc",
        "rows": limit,
    }


def hits(answer: Any, key: str) -> list[PassageHit]:
    children = answer["response"]["docs"]
    return [PassageHit(child[key].rpartition(_SEPARATOR)[0], child["score"], as_passage(child)) for child in children]
