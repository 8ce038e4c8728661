"""How names in a pipeline find fields in the data."""

import unicodedata
from collections.abc import Iterable, Sequence


def fold(name: str) -> str:
    """The form in which names compare regardless of case, outer spaces and Unicode form."""
    if name.isascii():
        return name.strip().lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name.strip()).casefold())


def loosely(name: str) -> str:
    """The form in which names also compare regardless of punctuation, as `e-mail` and `email`.

    A leading underscore still counts, since `_id` and `id` are usually two fields.
    """
    return "_" * name.startswith("_") + (_letters(name) or fold(name))


def respell(header: Sequence[str], wanted: Iterable[str]) -> list[str]:
    """The header, with each cell that loosely matches a wanted name spelled as that name.

    An exact match comes first. Two cells that match one name both take it, so that the reader
    reports a repeated name rather than choosing between them.
    """
    names = list(wanted)
    exact = set(header).intersection(names)
    loose = {fold(name): name for name in reversed(names) if name not in exact}
    return [cell if cell in exact else loose.get(fold(cell), cell) for cell in header]


def slip_for(name: str, known: Iterable[str]) -> str | None:
    """A known name that differs from `name` only by punctuation and one typo, if there is one."""
    wanted = _letters(name)
    return next((it for it in sorted(known) if _one_slip_apart(wanted, _letters(it))), None)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, fold(name)))


def _one_slip_apart(one: str, other: str) -> bool:
    """Whether names are equal or, if long enough to tell, one swapped or missing letter apart."""
    if one == other:
        return True
    long, short = sorted((one, other), key=len, reverse=True)
    at = next(at for at, letter in enumerate(long) if letter != short[at : at + 1])
    left_out = long[at + 1 :] == short[at:]
    swapped = long[at : at + 2] == short[at : at + 2][::-1] and long[at + 2 :] == short[at + 2 :]
    return len(long) > 4 and long[at].isalpha() and (left_out or swapped)


def column_letters(position: int) -> str:
    """A, B, ... Z, AA: the name of an unnamed column."""
    more, letter = divmod(position, 26)
    return (column_letters(more - 1) if more else "") + chr(ord("A") + letter)
