"""Prefixes, facets, suggestions, synonyms, languages and snippets, on every engine."""

import pytest

from indexfeed import JobError
from tests.answers.conftest import filler


def test_a_prefix_finds_the_words_that_begin_so_and_no_others(library):
    library.shelve("noun", "The configuration of a generator", author="Johnson")
    library.shelve("verb", "We configured it", title="Installation")
    library.shelve("greek", "Καλημέρα κόσμε")
    library.sync()

    for length in range(3, len("configuration") + 1):
        start = "configuration"[:length]
        assert sorted(library.found(f"{start}*")) == (["noun", "verb"] if length <= 8 else ["noun"]), start
    found = [
        library.found(query) for query in ("title:installati*", "content:installati*", "author:johnso*", "καλημέρ*")
    ]
    assert found == [["verb"], [], ["noun"], ["greek"]]
    assert sorted(library.found("configuring")) == ["noun", "verb"]


def test_a_phrase_matches_the_other_forms_of_its_words(library):
    library.shelve("1", "Running dogs barked", author="flying machines")
    library.shelve("2", "A dog runs, and dogs run", author="machine flies")
    library.sync()

    queries = '"run dog"', '"dogs running"', 'author:"fly machine"', '"barked dogs"'
    assert [library.found(query) for query in queries] == [["1"], ["2"], ["1"], []]


AUTHORS = [
    "Lee 10",
    "Lee 10 Jr",
    "Lee",
    "lee",
    "C",
    "C++",
    "C#",
    'say "hi"',
    "a\\b",
    "“x”",
    "---",
    "OR",
    "x\ny",
    "Lée",
    7,
    7.5,
]


@pytest.mark.parametrize("mode", ["all", "best"])
def test_a_facets_query_gives_exactly_its_count(library, mode):
    authors = [author for count, author in enumerate(AUTHORS) for _ in range(count % 3 + 1)]
    library.shelve_all(
        [(str(n), "Same", ["rye", "oat", "corn"][n % 3], one, "ann", None) for n, one in enumerate(authors)]
    )
    library.shelve("hidden", "rye", author="Lee", readers="bob")
    library.sync()
    job = library.load()

    for query in ("*", 'rye OR oat "'):
        facets = job.search(query, user="ann", facets=["author", "title", "source"], mode=mode).facets
        values = [value for some in facets.values() for value in some]
        assert len(values) > 12
        totals = [job.search(f"{query} {one.query}", user="ann", mode=mode, limit=0).total for one in values]
        assert totals == [one.count for one in values]
    assert job.search("author:=C OR author:=C#", user="ann").total == 3


def test_facets_of_dates_flags_and_lists_give_their_counts(library):
    library.sql(
        "CREATE TABLE other (id, modified DATETIME, open BOOLEAN, keywords, price); INSERT INTO other VALUES"
        " (1, '2024-03-01 00:00:00', 1, 'a, a, b', 0.1), (2, '2024-03-01 09:30:00.25', 0, 'b', 1e20),"
        " (3, '9999-12-31 23:59:59.999999', 1, 'a b', -3),"
        " (4, '1962-02-18 00:00:00', 1, 'a', 0.0), (5, NULL, 1, 'a', -0.0)"
    )
    library.source |= {"query": "SELECT * FROM other", "acl": "public"}
    library.sync()

    facets = library.search("*", facets=["modified", "open", "keywords", "price"]).facets
    values = [value for some in facets.values() for value in some]
    assert len(values) >= 13
    assert [(one.query, library.search(one.query).total) for one in values] == [
        (one.query, one.count) for one in values
    ]


def test_an_exact_value_cannot_be_asked_of_a_field_that_is_not_shown(local):
    local.shelve("1", "rye", author="Lee")
    local.target["fields"] = {"author": {"returnable": False, "searchable": False}}
    local.sync()

    with pytest.raises(JobError, match="returnable = false"):
        local.search("author:=Lee")


def test_a_suggestion_comes_only_from_what_the_reader_may_see(library):
    library.shelve("open", "How to vacuum a table with crème", title="Maintenance")
    library.shelve("secret", "The acquisition of Zyxcorp", readers="bob")
    library.shelve("denied", "Redundancies", readers="ann,bob", banned="ann")
    library.sync()

    def suggestion(query, user="ann", **options):
        return library.search(query, user, **options).suggestion

    assert suggestion("vacum") == suggestion("vaccum") == suggestion("vaucum") == "vacuum"
    assert suggestion("title:Maintainance tabel -foo") == "title:maintenance table -foo"
    assert (suggestion("cremr"), suggestion("vacuum"), suggestion("qqqqqq")) == ("crème", None, None)
    assert suggestion("how do I vacum a table", mode="best") == "how do I vacuum a table"
    assert [suggestion(word) for word in ("zyxcorb", "zyxcorp", "redundancis")] == [None] * 3
    assert (suggestion("zyxcorb", "bob"), suggestion("vacum", None)) == ("zyxcorp", None)


def test_no_suggestion_comes_from_a_field_that_is_not_shown(local):
    local.shelve("1", "rye", author="Zyxcorp")
    local.target["fields"] = {"author": {"returnable": False}}
    local.sync()

    assert (local.found("zyxcorp"), local.search("zyxcorb").suggestion) == (["1"], None)


def test_synonyms_apply_to_queries(library):
    for id, text in {
        "car": "red cars",
        "auto": "an automobile",
        "nyc": "NYC by night",
        "ny": "in New York",
        "tv": "tv",
    }.items():
        library.shelve(id, text)
    library.shelve("set", "television")
    library.sync()
    (library.folder / "synonyms.txt").write_text(
        "# vehicles\ncar, automobile\n\nnew york, nyc\ntv, telly => television\n"
    )
    library.job["synonyms"] = "synonyms.txt"

    queries = "cars", "Automobile", "nyc", "new york", '"new york"', "telly", "tv", "* -car -nyc -tv", "red automobile"
    assert [" ".join(sorted(library.found(query))) for query in queries] == [
        *("auto car", "auto car", "ny nyc", "ny nyc", "ny nyc", "set", "set", "tv", "car")
    ]
    assert sorted(one.id for one in library.passages("where is my automobile")) == ["auto", "car"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a => b => c", "line 1 has more than one =>"),
        ("a, b\nc =>", "line 2 needs words on both sides"),
        ("car;automobile", "line 1 must have commas"),
        (None, "cannot be read"),
    ],
)
def test_a_wrong_file_of_synonyms_is_named_and_stops_no_sync(local, text, cause):
    local.shelve("1", "car")
    local.job["synonyms"] = "synonyms.txt"
    if text:
        (local.folder / "synonyms.txt").write_text(text)
    local.sync()

    assert cause in local.error("search", "car")
    assert cause in local.json("check", status=2)["parts"]["synonyms"]["error"]


TEXTS = {
    "en": "The news of the connected houses",
    "de": "Die Häuser am Fluss wurden verkauft",
    "ru": "Книги лежат на столе",
    "fr": "Les chevaux sont dans la cour",
    "rice": "ฉันชอบกินข้าวผัดมาก",
    "th": "วันนี้มีข่าวสำคัญ",
    "ko": "서울에서 회의가 열렸습니다",
    "ja": "データベースサーバーを東京で再起動した",
    "more": "Most of the houses",
}
QUERIES = {
    "haus": "de", "Häusern": "de", '"haus am fluss"': "de", "content:verkaufte": "de", "книга": "ru", "стол": "ru",
    "кни*": "ru", "cheval": "fr", "ข้าว": "rice", "ข่าว": "th", "สำคัญ": "th", "서울": "ko", "회의": "ko",
    "サーバー": "ja", "東京": "ja", "データ*": "ja", "mosten": "", "news": "en", "connection": "en",
}  # fmt: skip


def test_each_document_is_analysed_in_its_own_language(library):
    for id, text in TEXTS.items():
        library.shelve(id, text)
    library.sync()

    assert {query: " ".join(library.found(query)) for query in QUERIES} == QUERIES
    assert library.search("haus").hits[0].snippet == "Die <b>Häuser</b> am Fluss wurden verkauft"
    assert "<b>ข้าว</b>" in library.search("ข้าว").hits[0].snippet
    questions = {
        "Wer hat das Haus gekauft?": "de",
        "Где книга?": "ru",
        "サーバーはどこですか": "ja",
        "서울 회의는 언제": "ko",
    }
    assert {question: library.passages(question)[0].id for question in questions} == questions
    assert library.load().verify().status == "ok"


def test_a_named_field_is_analysed_in_the_documents_language(library):
    library.sql("ALTER TABLE article ADD summary; ALTER TABLE article ADD url")
    library.sql(f"""
        INSERT INTO article (id, content, author, summary, url, readers) VALUES
            ('de', '{TEXTS["de"]}', 'Bäume', 'Alte Häuser am See', 'https://example.com/Gärten', 'ann'),
            ('swapped', '{TEXTS["de"]}', 'Häuser', 'Bäume', NULL, 'ann'),
            ('closed', '{TEXTS["de"]}', NULL, 'Häuser', NULL, 'bob'),
            ('ru', '{TEXTS["ru"]}', NULL, 'Книги', NULL, 'ann'),
            ('en', '{TEXTS["en"]}', NULL, 'Connected Häuser', NULL, 'ann'),
            ('ja', 'Notes', '{TEXTS["ko"]}', '{TEXTS["ja"]}', NULL, 'ann'),
            ('th', 'Notes', '{TEXTS["rice"]}', '{TEXTS["th"]}', NULL, 'ann')
    """)
    library.sync()
    library.sql("UPDATE article SET readers = 'ann,eve' WHERE id = 'de'")  # a partial update keeps the words
    library.sync()

    expected = {
        "summary:Haus": "de", "Summary:Häusern": "de", "summary:Häuser": "de en", "author:Haus": "swapped",
        'summary:"altes Haus"': "de", 'summary:"Haus alt"': "", "summary:Fluss": "", "Haus -summary:Haus": "swapped",
        "url:Garten": "de", "Garten": "", "summary:книга": "ru", "summary:connection": "en",
        "summary:サーバー": "ja", "summary:東京": "ja", "author:東京": "", "author:서울": "ja", "summary:서울": "",
        "summary:ข่าว": "th", "summary:ข้าว": "",
    }  # fmt: skip
    assert {query: " ".join(sorted(library.found(query))) for query in expected} == expected
    assert [one.id for one in library.passages("Fluss", filter="summary:Haus")] == ["de"]
    assert library.load().verify().status == "ok"


def test_a_synonym_rule_matches_a_words_forms_in_the_documents_language(library):
    library.shelve("house", TEXTS["de"])
    library.shelve("building", "Die Dächer von den Gebäuden sind neu", author="Gebäude")
    library.shelve("villa", "Die Villa ist nicht neu")
    library.shelve("en", "The word Gebäude is in the list")
    library.sync()
    (library.folder / "synonyms.txt").write_text("Haus, Gebäude\ngroßes Haus => Villa\n", encoding="utf-8")
    library.job["synonyms"] = "synonyms.txt"

    expected = {
        "Haus": "building en house",
        "Häusern": "building house",  # in English, that is no form of "Haus"
        "author:Häusern": "building",
        "großen Häusern": "villa",
        "* -Häusern": "en villa",
    }
    assert {query: " ".join(sorted(library.found(query))) for query in expected} == expected
    assert {"building", "house"} <= {one.id for one in library.passages("Was ist mit den Häusern?")}


def test_a_snippet_comes_from_the_best_passage_however_far_in(library):
    library.shelve(
        "long",
        f"Zebra crossing . . . . . . 9 {filler(60)} A zebra. {filler(6000)} The zebra crossing is closed. {filler(50)}",
    )
    library.sync()

    assert "The <b>zebra</b> <b>crossing</b> is closed" in library.search("zebras crossing").hits[0].snippet


def test_a_wrong_guess_of_the_language_loses_no_hit(library):
    library.shelve("a", "Do as instructed: replace batteries")
    library.shelve("b", "Meeting with Иван about the invoices")
    library.shelve("c", "Smith et al reported running studies de novo")
    library.sync()

    assert [library.found(word) for word in ("battery", "invoice", "study")] == [["a"], ["b"], ["c"]]
    assert "<b>batteries</b>" in library.search("battery").hits[0].snippet
    assert library.passages("which battery?")[0].id == "a"


def test_a_prefix_after_a_mark_finds_every_word(library):
    library.shelve_all([(str(n), None, f"Part XK-{n}", f"AB_{n}", "ann", None) for n in range(4000, 4300)])
    library.shelve("apart", "XK and 4000", author="4000 AB")
    library.sync()

    assert [library.search(query).total for query in ("XK-4*", "XK-42*", "author:AB_4*", "zz-4*")] == [300, 100, 300, 0]
