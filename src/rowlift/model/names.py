"""How names in a pipeline find fields in the data."""

import unicodedata
from collections.abc import Iterable, Sequence


def fold(name: str) -> str:
    """The form in which names compare regardless of case, outer spaces and Unicode form."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name.strip()).casefold())


def respell(header: Sequence[str], wanted: Iterable[str]) -> list[str]:
    """The header, with each cell that loosely matches a wanted name spelled as that name.

    An exact match comes first. Two cells that match one name both take it, so that the reader
    reports a repeated name rather than choosing between them.
    """
    names = list(wanted)
    exact = set(header).intersection(names)
    loose = {fold(name): name for name in reversed(names) if name not in exact}
    return [cell if cell in exact else loose.get(fold(cell), cell) for cell in header]


def column_letters(position: int) -> str:
    """A, B, ... Z, AA: the name of an unnamed column."""
    more, letter = divmod(position, 26)
    return (column_letters(more - 1) if more else "") + chr(ord("A") + letter)
