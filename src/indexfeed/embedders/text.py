"""Makes any text fit for a tokenizer."""

import re

_UNFIT = re.compile("[\0\ud800-\udfff]")


def cleaned(text: str) -> str:
    """`text` without NULs and lone surrogates. A blank text becomes a full stop, since some models refuse it."""
    text = _UNFIT.sub(" ", text)
    return text if text.strip() else "."
