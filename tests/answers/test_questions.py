"""`retrieve` and `search --mode best` by words alone, on every engine."""

import pytest

from indexfeed import JobError
from tests.answers.conftest import filler
from tests.late_trimming import no_late_trimming

PLUGIN = """
from indexfeed import Boundary, Passage

def split(document):
    if document.id == "own":
        document.passages = [Passage("Ostriches cannot fly", "Birds", 7), Passage("Secret: whales sing")]
    return document

def redact(document):
    document.content = document.content.replace("whales", "###")
    return document

def redact_and_trim(document):
    document.content = document.content.replace("whales", "###")
    document.passages = document.passages[1:]
    return document

def under_the_title(document):
    document.passages = [Passage(document.content, document.title)]
    return document

def outline(document):
    document.outline = (Boundary(0, 3, "whales"),)
    return document

def summarise(document):
    document.passages = [Passage("A summary")]
    return document

def wrong(document):
    document.passages = ["text"]
    return document
"""


def manual(library, readers="ann"):
    text = f"{filler(60, 1)} To reset the boiler, hold the red button. {filler(60, 2)} Drain the boiler yearly. "
    text += filler(30, 3)
    library.shelve("manual", text, "Handbook", "Doe", readers)
    return text


def test_a_question_finds_the_passage_that_answers_it(library):
    manual(library)
    library.shelve("note", "The red van is in the yard", author="Roe")
    library.sync()
    question = "How do I reset the boiler when its red light is on?"

    first, *others = library.passages(question)

    assert (first.source, first.id, first.title, first.score) == ("articles", "manual", "Handbook", 1)
    assert "hold the red button" in first.text and len(first.text) <= 1500
    assert sorted(one.id for one in others) == ["manual", "note"]
    assert (library.found(question), library.found(question, mode="best")) == ([], ["manual", "note"])
    assert "<b>reset</b> the <b>boiler</b>" in library.search(question, mode="best").hits[0].snippet
    assert [one.id for one in library.passages(question, per_document=1)] == ["manual", "note"]
    assert (library.search("*").total, library.json("status")["sources"]["articles"]["documents"]) == (2, 2)


def test_phrases_fields_exclusions_and_filters_still_bind(library):
    manual(library)
    library.shelve("note", "The boiler is in the yard; run ls -r there", author="Roe")
    library.sync()

    def ids(question, **options):
        return sorted(one.id for one in library.passages(question, **options))

    assert ids("boiler") == ["manual", "manual", "note"]
    assert ids('boiler "red button"') == ["manual"]
    assert ids("boiler author:doe") == ids("boiler", filter="author:doe") == ids("boiler -yard") == ["manual"] * 2
    assert ids("boiler -drain") == ids("boiler +author:=Roe") == ids("author:roe") == ["note"]
    assert ids("what does -r do? Note:>5 why:yard") == ["note"]
    assert ids("boiler", filter="source:other") == ids("?") == []
    assert library.found("yard button author:roe", mode="best") == ["note"]


@no_late_trimming()
def test_passages_change_and_go_with_their_document(library):
    manual(library, "ann,bob")
    library.shelve("other", "rye")
    library.sync()
    assert len(library.passages("boiler", "bob")) == 2

    library.sql("UPDATE article SET banned = 'bob' WHERE id = 'manual'")
    assert library.sync().acl_updated == 1
    assert [len(library.passages("boiler", user)) for user in ("ann", "bob", None)] == [2, 0, 0]
    assert library.load().verify().status == "ok"

    library.shelve("manual", "Only the boiler is left")
    library.sync()
    assert [one.text for one in library.passages("boiler reset drain lora")] == ["Only the boiler is left"]

    manual(library)
    library.sync()
    library.sql("DELETE FROM article WHERE id = 'manual'")
    library.sync()
    assert library.load().retrieve("boiler lora", everything=True).passages == []
    assert (library.sync(rebuild=True).rebuilt, library.found("*")) == (True, ["other"])


def test_one_long_document_does_not_crowd_out_the_others(library):
    library.shelve("long", " ".join(f"The boiler, boiler. {filler(12, n)}" for n in range(150)))
    library.shelve_all([(str(n), None, f"{filler(30, n)} boiler", None, "ann", None) for n in range(5)])
    library.sync()

    assert len({one.id for one in library.passages("boiler", per_document=1)}) == 6
    assert len(library.passages("boiler", limit=60)) == 60


def test_the_pages_of_a_question_hold_each_hit_once(library):
    library.shelve_all(
        [(str(n), None, "rye " * (n % 7 + 1) + filler(1 + n % 3, n), None, "ann", None) for n in range(130)]
    )
    library.sync()

    pages = [library.search("rye bread", mode="best", limit=45, offset=offset) for offset in (0, 45, 90)]

    assert [page.total for page in pages] == [130] * 3
    assert len({hit.id for page in pages for hit in page.hits}) == 130


def test_a_question_may_have_8000_characters(library):
    manual(library)
    library.sync()
    noise = " ".join(f"w{chr(97 + n % 26)}{chr(97 + n // 26 % 26)}{chr(97 + n // 676)}" for n in range(1590))

    assert "red button" in library.passages(f"{noise} reset boiler")[0].text
    assert library.found(f"{noise} reset boiler", mode="best") == ["manual"]
    with pytest.raises(JobError, match="the limit is 8,000"):
        library.passages("word " * 1700)


def test_a_file_is_cited_with_its_heading(library):
    (library.folder / "docs").mkdir()
    text = f"# Guide\n\n## Heating\n\n{filler(40)}Bleed the radiators.\n\n## Lights\n\nChange the bulb."
    (library.folder / "docs/guide.md").write_text(text)
    library.job["sources"] = {"docs": {"type": "files", "path": "docs", "acl": "public"}}
    library.sync()

    assert [library.passages(word)[0].heading for word in ("radiator", "bulb")] == ["Heating", "Lights"]
    assert library.search("radiator").hits[0].heading == "Heating"
    assert library.load().verify().status == "ok"


def test_a_row_without_content_is_its_fields(library):
    library.shelve("row", None, "Kettle", "Acme Works")
    library.sync()

    assert [one.text for one in library.passages("who is acme?")] == ["id: row\nauthor: Acme Works"]


def test_a_plugin_supplies_passages_and_a_later_one_can_redact_them(library):
    (library.folder / "mine.py").write_text(PLUGIN)
    library.shelve("own", None)
    library.job["plugins"] = [{"call": "mine.py:split"}]
    library.sync()
    assert [(one.text, one.heading, one.page) for one in library.passages("ostrich")] == [
        ("Ostriches cannot fly", "Birds", 7)
    ]
    assert (library.found("whales"), library.load().verify().status) == (["own"], "ok")

    library.shelve("own", "Secret: whales sing")
    library.job["plugins"].append({"call": "mine.py:redact"})
    library.sync()
    assert [one.text for one in library.passages("secret")] == ["Secret: ### sing\n\nBirds\n\nOstriches cannot fly"]


def test_passages_of_another_type_fail_their_document(local):
    (local.folder / "mine.py").write_text(PLUGIN)
    local.shelve("own", "text")
    local.job["plugins"] = [{"call": "mine.py:wrong"}]

    assert local.load().sync().failed == 1
    assert "list of indexfeed.Passage" in local.run("failures").output


def test_content_that_is_not_returnable_is_in_no_passage(local):
    manual(local)
    local.sync()
    local.target["fields"] = {"content": {"returnable": False}}

    for _ in ("before the sync", "after it"):
        assert [one.text for one in local.passages("boiler")] == ["id: manual\nauthor: Doe"]
        assert local.search("boiler", mode="best").hits[0].snippet == ""
        local.sync()


def test_an_index_without_passages_still_answers(library):
    if library.engine is None:
        library.target["fields"] = {}
    else:
        library.target["passages"] = False
    manual(library)
    library.sync()

    assert "hold the red button" in library.passages("How do I reset the boiler?")[0].text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["retrieve", " "], "the question is empty"),
        (["retrieve", "a", "--limit", "0"], "between 1 and 100"),
        (["retrieve", "a", "--per-document", "101"], "between 1 and 100"),
    ],
)
def test_a_wrong_request_names_its_cause(local, arguments, cause):
    assert cause in local.error(*arguments)


def test_the_command_cites_each_passage(local):
    manual(local)
    local.sync()

    [passage] = local.json("retrieve", "reset", "--as", "ann")["passages"]

    assert list(passage) == ["source", "id", "title", "url", "page", "heading", "text", "score"]
    assert "hold the red button" in local.run("retrieve", "how", "to", "reset").stdout
    assert local.json("retrieve", "reset", "--anonymous")["passages"] == []
    assert local.json("search", "reset", "unknown", "--mode", "best")["total"] == 1


@pytest.mark.parametrize("content", [None, "Something else"])
def test_a_rule_on_the_content_sees_the_passages_of_a_plugin(local, content):
    (local.folder / "mine.py").write_text(PLUGIN)
    local.shelve("own", content)
    local.shelve("other", "Secret")
    rule = {"rule": "drop_documents", "options": {"field": "content", "pattern": "whales"}}
    local.job["plugins"] = [{"call": "mine.py:split"}, rule]
    local.sync()

    assert [one.id for one in local.passages("secret whales")] == ["other"]


def test_a_redaction_keeps_the_headings_and_reaches_them(local):
    (local.folder / "docs").mkdir()
    (local.folder / "docs/guide.md").write_text("Intro\n\n## Plans of Zyxcorp\n\nBuy Zyxcorp.\n\n## Lights\n\nA bulb.")
    local.job["sources"] = {"docs": {"type": "files", "path": "docs", "acl": "public"}}
    options = {"field": "content", "pattern": "Zyxcorp", "replacement": "X"}
    local.job["plugins"] = [{"rule": "replace", "stage": "parsed", "options": options}]
    local.sync()

    assert [local.passages(word)[0].heading for word in ("buy", "bulb")] == ["Plans of X", "Lights"]
    assert local.passages("zyxcorp") == []


PASTED = {
    "How do I add a NOT NULL constraint?": "A null constraint",
    "What does pg_dump -Fc do?": "Run pg_dump -Fc",
    "tar -xzf": "Unpack with tar -xzf",
    'My 5" boiler and 6" pipe': "The boiler pipe",
    'got {"author":"nobody", "code": 500}': "A code of 500",
}


def test_what_only_looks_like_syntax_in_a_question_is_words(local):
    for number, text in enumerate(PASTED.values()):
        local.shelve(str(number), text, author="Doe")
    local.sync()

    assert {question: local.passages(question)[0].text for question in PASTED} == PASTED
    assert local.passages("boiler NOT (pipe)") == local.passages("boiler NOT author:doe") == []
    assert "phrase in quotes" in local.load().retrieve('boiler "no such"', user="ann").notes[0]


def test_a_long_document_is_found_by_its_fields(library):
    library.shelve("long", filler(100), author="XK-9981 Smithers")
    library.shelve("pump", "Which pump? This pump.", author="1234-AB")
    library.shelve("other", "Pump, pump, pump 1234 and AB")
    library.sync()

    questions = "smithers", "which pump XK-9981", "pump 1234-AB"
    assert [library.passages(question)[0].id for question in questions] == ["long", "long", "pump"]


RETITLE = {"rule": "replace", "options": {"field": "title", "pattern": "whales", "replacement": "###"}}


@pytest.mark.parametrize(
    ("title", "plugins"),
    [
        (None, [{"call": "mine.py:split"}, {"call": "mine.py:redact_and_trim"}]),
        ("Of whales", [{"call": "mine.py:under_the_title"}, RETITLE]),
        (None, [{"call": "mine.py:outline"}]),
    ],
)
def test_no_passage_or_heading_carries_text_past_a_redaction(local, title, plugins):
    (local.folder / "mine.py").write_text(PLUGIN)
    local.shelve("own", "Secret things", title)
    local.job["plugins"] = plugins
    local.sync()

    assert (bool(local.passages("secret")), "whales" in str(local.passages("secret")), local.found("whales")) == (
        True,
        False,
        [],
    )


def test_passages_at_the_crawled_stage_leave_the_parser_its_work(local):
    (local.folder / "mine.py").write_text(PLUGIN)
    (local.folder / "docs").mkdir()
    (local.folder / "docs/a.txt").write_text("In the cellar")
    local.job["sources"] = {"docs": {"type": "files", "path": "docs", "acl": "public"}}
    local.job["plugins"] = [{"call": "mine.py:summarise", "stage": "crawled"}]
    local.sync()

    assert (local.found("cellar summary"), local.passages("summary")[0].text) == (["a.txt"], "A summary")


def test_a_field_with_marks_in_its_name_binds_in_a_question(local):
    local.source["query"] = 'SELECT *, author AS "dc.author" FROM article'
    local.shelve("doe", "boiler", author="Doe")
    local.shelve("roe", "boiler", author="Roe")
    local.sync()

    questions = "boiler -dc.author:doe", "boiler NOT dc.author:doe", 'boiler, "dc.author":roe'
    assert [local.found(question, mode="best") for question in questions] == [["roe"]] * 3
    with pytest.raises(JobError, match='cannot filter by "tenant"'):
        local.passages("boiler", filter="tenant:acme")
