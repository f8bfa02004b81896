"""Text in the form in which quotes are compared: without case, spacing, or the style of quotation marks and dashes."""

import functools
import re
import unicodedata

_ALIKE = str.maketrans(
    dict.fromkeys("'`\u2018\u2019\u201a\u201b\u2032\u02bc\u2039\u203a“”„‟«»「」", '"') | {"\u2212": "-", "\u0131": "i"}
)
_DASH_RUN = re.compile(r"-{2,}")


def folded(text: str) -> str:
    return "".join(folded_characters(text))


def folded_characters(text: str) -> list[str]:
    """Give what each character folds to, which may be nothing or several letters."""
    pieces = list(map(_fold, text))
    for run in _DASH_RUN.finditer(text):  # "--" is a typed dash.
        pieces[run.start() + 1 : run.end()] = [""] * (len(run[0]) - 1)
    return pieces


@functools.lru_cache(1 << 14)
def _fold(character: str) -> str:
    category = unicodedata.category(character)
    if character.isspace() or category == "Cf":  # Such as a soft hyphen, which nobody sees.
        return ""
    if category == "Pd":
        return "-"
    form = character if category == "No" else unicodedata.normalize("NFKD", character)  # 10² is not 102.
    return "".join(form.casefold().translate(_ALIKE).split())
