"""Tells which language a document's words are stemmed in.

Extraction gives a file the field `languages`. A row has none, and a language model would take longer over it than
all the rest of a sync. So the start of its text is checked for a script, or for a language's commonest words.
A wrong guess costs little, since a document is always searched in the index's language too.
"""

import re
from collections.abc import Sequence
from functools import cache

from indexfeed.model.content.document import Document
from indexfeed.model.content.table import DocumentTable

_SAMPLE = 160
_CODES = {
    "ar": "arabic", "da": "danish", "nl": "dutch", "en": "english", "fi": "finnish", "fr": "french", "de": "german",
    "el": "greek", "hu": "hungarian", "it": "italian", "no": "norwegian", "nb": "norwegian", "nn": "norwegian",
    "pt": "portuguese", "ro": "romanian", "ru": "russian", "es": "spanish", "sv": "swedish", "ta": "tamil",
    "tr": "turkish",
}  # fmt: skip
_BY_NAME = _CODES | {name: name for name in _CODES.values()}
_SCRIPTS = re.compile("(?P<russian>[а-я]{3})|(?P<greek>[α-ωά-ώ]{3})|(?P<arabic>[ء-ي]{3})|(?P<tamil>[அ-்]{3})")
_SIGNS = {  # its commonest words, and its special letters
    "english": ("the of and to in is that for with are was this on it as by be from at not a an", ""),
    "german": ("der die das und ist nicht mit von den dem des ein eine einen im zu für auf sind wird wurde "
               "werden wurden sich bei am wir sie", "äöüß"),
    "french": ("le la les de des du et est une un dans pour que qui sur pas au aux avec sont ce nous", "éèêàç"),
    "spanish": ("el la los las de del y es una un en para que por con se son su al", "ñáíóú"),
    "italian": ("il lo la gli le di del della e è una un nel per che con non sono dei alla", "àèìòù"),
    "portuguese": ("o os as de do da dos das e é uma um em no na para que com não são", "ãõç"),
    "dutch": ("de het een en van niet met voor op zijn dat te wordt worden aan ook", ""),
    "swedish": ("och att det som är en ett på för med av inte till har den", "åäö"),
    "danish": ("og at det som er en et på for med af ikke til har den", "åæø"),
    "norwegian": ("og å det som er en et på for med av ikke til har den", "åæø"),
    "finnish": ("ja on ei että oli ovat kanssa tämä myös mutta", "äö"),
    "hungarian": ("az és hogy nem egy van meg volt vagy ez", "őűáé"),
    "romanian": ("și şi în la cu pe este nu care pentru din sunt", "ășțşţî"),
    "turkish": ("ve bir bu için ile olarak değil çok daha", "ğış"),
}  # fmt: skip
COMMONEST_WORDS = {language: frozenset(words.split()) for language, (words, _) in _SIGNS.items()}
_ALL_WORDS = frozenset().union(*COMMONEST_WORDS.values())
_FEWEST_SIGNS = 2


def languages_of(table: DocumentTable, default: str) -> list[str | None]:
    """For each document, its language. None if that is `default`, is unknown, or has no stemmer."""
    if default == "none":
        return [None] * len(table.ids)
    texts: Sequence[str] = table.contents  # type: ignore[assignment]
    if not all(texts):
        texts = _any_texts(table)
    hints = _foreign_words(default)
    found = [
        None if sample.isascii() and hints.isdisjoint(sample.split()) else _guess(sample, default)
        for sample in [text[:_SAMPLE].lower() for text in texts]
    ]
    for row, stated in enumerate(table.fields.get("languages", ())):
        first = stated[0] if isinstance(stated, list) and stated else stated
        if isinstance(first, str) and first:
            found[row] = _BY_NAME.get(re.split("[-_,]", first)[0].strip().lower())
    return [None if language == default else language for language in found]


def language_of(document: Document, default: str) -> str:
    fields = {name: [value] for name, value in document.fields.items()}
    table = DocumentTable([document.id], [document.title], [document.content], fields)  # type: ignore[arg-type]
    return languages_of(table, default)[0] or default


def _any_texts(table: DocumentTable) -> list[str]:
    """Each document's content, or else its longest text."""
    columns = [column for column in (table.titles, *table.fields.values()) if str in map(type, column)]
    others = [[value if type(value) is str else "" for value in column] for column in columns]
    rows = zip(table.contents, *others, strict=True)
    return [content or max(texts, key=len, default="") for content, *texts in rows]


@cache
def _foreign_words(default: str) -> frozenset[str]:
    return _ALL_WORDS - COMMONEST_WORDS.get(default, frozenset())


def _guess(sample: str, default: str) -> str | None:
    is_ascii = sample.isascii()
    if not is_ascii and (script := _SCRIPTS.search(sample)):
        return script.lastgroup
    words = _ALL_WORDS.intersection(sample.split())
    if is_ascii and len(words) < _FEWEST_SIGNS:
        return None
    signs = {language: len(words & common) for language, common in COMMONEST_WORDS.items()}
    if not is_ascii:
        letters = set(sample)
        for language, (_, special) in _SIGNS.items():
            signs[language] += not letters.isdisjoint(special)
    best = max(signs, key=signs.__getitem__)
    return best if signs[best] >= _FEWEST_SIGNS and signs[best] > signs.get(default, 0) else None
