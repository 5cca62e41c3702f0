"""Cells as categories, and the words that mean that a cell is missing."""

import re
import unicodedata
from collections.abc import Collection, Sequence

MISSING = {"", "?", "na", "n/a", "n.a.", "<na>", "nan", "null", "\\n", "#n/a", "#nv"}
MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
# Among words these may be categories.
NO_VALUE = MISSING | {"-", "--", "\u2013", "\u2014", ".", "none", "missing", "nat"}


def _folded(words: Sequence[str] | None) -> set[str]:
    return {word.strip().casefold() for word in words or ()}


def missing_among_values(given: Sequence[str] | None) -> set[str]:
    """The words that mean missing among numbers and dates, in lower case."""
    return NO_VALUE | _folded(given)


def missing_among_words(texts: Collection[str], given: Sequence[str] | None) -> set[str]:
    """Those of `texts` that mean missing. `NA` does not, beside such codes as `EU` and `AS`."""
    words = MISSING if given is None else _folded(given) | {""}
    missing = {text for text in texts if text.casefold() in words}
    for text in missing & {"NA", "na"} if given is None else ():
        code = re.compile("[A-Z]{2}" if text.isupper() else "[a-z]{2}")
        codes = sum(bool(code.fullmatch(other)) for other in texts if other not in missing)
        if codes >= max(2, (len(texts) - len(missing)) / 2):
            missing = missing - {text}
    return missing


def category(cell: str) -> str:
    """What a cell's spellings have in common. Case counts in short codes, such as `a` and `A`."""
    text = " ".join(unicodedata.normalize("NFKC", cell).split())
    if whole := re.fullmatch(r"(-?[0-9]+)[.,]0", text):
        return whole[1]
    word = text.rstrip(".").casefold()
    return word if len(word) > 2 or word == "no" else text
