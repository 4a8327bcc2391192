"""How a document is cut."""

import random
from statistics import mean

from hypothesis import given
from hypothesis import strategies as st

from indexfeed import Boundary, Document, Passage
from indexfeed.model.content.document import pack, unpack
from indexfeed.model.content.passages import MAX_LENGTH, MAX_PASSAGES, passages_of
from tests.answers.conftest import filler

PIECES = st.sampled_from(
    [filler(3), filler(20), "\n", "\n\n", " ", "x" * 2000, "東京です。" * 200, "a,b\n" * 300, "ab " * 700]
)


@given(st.lists(PIECES, min_size=1, max_size=12), st.lists(st.integers(0, 9000), max_size=5))
def test_passages_hold_all_of_the_text_once_and_none_is_too_long(pieces, offsets):
    content = "Start " + "".join(pieces)
    outline = tuple(Boundary(offset, page) for page, offset in enumerate(sorted(offsets), 1))

    passages = passages_of(Document("1", content=content, outline=outline))

    assert "".join("".join(one.text.split()) for one in passages) == "".join(content.split())
    assert max(len(one.text) for one in passages) <= MAX_LENGTH


def test_a_heading_holds_across_pages_and_a_bare_one_joins_the_next():
    content = "Front\nGuide\nHeating\nOne\nTwo\nLights\nThree"
    starts = [
        ("Front", 1, None),
        ("Guide", 2, "Guide"),
        ("Heating", 2, "Heating"),
        ("Two", 3, None),
        ("Lights", 3, "Lights"),
    ]
    document = Document("1", content=content, outline=tuple(Boundary(content.index(s), p, h) for s, p, h in starts))

    assert passages_of(unpack("1", pack(document))) == [
        Passage("Front", None, 1),
        Passage("Guide\nHeating\nOne", "Heating", 2),
        Passage("Two", "Heating", 3),
        Passage("Lights\nThree", "Lights", 3),
    ]


def test_passages_end_at_sentences():
    assert all(one.text.endswith(".") for one in passages_of(Document("1", content=filler(500).replace("\n\n", " "))))


def test_an_edit_changes_about_one_passage():
    chance, paragraphs = random.Random(1), filler(2000).split("\n\n")
    before = set(passages_of(Document("1", content="\n\n".join(paragraphs))))
    changed = []
    for at in chance.sample(range(len(paragraphs)), 40):
        edited = [*paragraphs[:at], f"{paragraphs[at]} Something is added here.", *paragraphs[at + 1 :]]
        changed.append(len(set(passages_of(Document("1", content="\n\n".join(edited)))) - before))

    assert (mean(changed) < 2, max(changed) <= 4) == (True, True)


def test_a_document_has_a_limited_number_of_passages():
    outline = tuple(Boundary(2 * page, page + 1) for page in range(MAX_PASSAGES + 5))

    assert len(passages_of(Document("1", content="a " * len(outline), outline=outline))) == MAX_PASSAGES
