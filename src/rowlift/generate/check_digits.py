"""Numbers that carry a check sum: cards, IBANs, bar codes and routing numbers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from rowlift.generate.draws import Draws
from rowlift.generate.patterns import Pattern, either
from rowlift.generate.regexes import from_regex

Grid = NDArray[np.int64]
"""A row for each text, in which a digit is its value and the letters count from 10."""

_CARDS = {
    "visa": "4[0-9]{14}",
    "mastercard": "5[1-5][0-9]{13}",
    "amex": "3[47][0-9]{12}",
    "discover": "6011[0-9]{11}",
}
_ACCOUNTS = {
    **dict.fromkeys(("DK", "FI"), "[0-9]{14}"),
    **dict.fromkeys(("ES", "SE", "CZ"), "[0-9]{20}"),
    **dict.fromkeys(("GB", "IE"), "[A-Z]{4}[0-9]{14}"),
    **dict.fromkeys(("AT", "LU"), "[0-9]{16}"),
    "BE": "[0-9]{12}",
    "CH": "[0-9]{17}",
    "DE": "[0-9]{18}",
    "FR": "[0-9]{23}",
    "IT": "[A-Z][0-9]{22}",
    "NL": "[A-Z]{4}[0-9]{10}",
    "NO": "[0-9]{11}",
    "PL": "[0-9]{24}",
    "PT": "[0-9]{21}",
}


def _checked(regex: str, added: int, finish: Callable[[pl.Series, Grid], pl.Series]) -> Pattern:
    """Text of one length, to which `finish` adds that many characters."""
    body = from_regex(regex)

    def draw(draws: Draws) -> pl.Series:
        texts = body.draw(draws)
        codes = np.frombuffer(texts.str.join().item().encode(), np.uint8).astype(np.int64)
        values = codes - np.where(codes >= ord("A"), ord("A") - 10, ord("0"))
        return finish(texts, values.reshape(-1, body.weight))

    width, alphabet = body.weight + added, body.alphabet | frozenset("0123456789")
    return replace(body, draw=draw, weight=width, shortest=width, alphabet=alphabet, pieces=())


def weighted(regex: str, *weights: int) -> Pattern:
    """Digits and one more, whose sum is a multiple of 10. The weights repeat from the right."""

    def finish(texts: pl.Series, grid: Grid) -> pl.Series:
        total = grid[:, ::-1] @ np.resize(weights, grid.shape[1])
        return texts + pl.Series(-total % 10).cast(pl.String)

    return _checked(regex, 1, finish)


def luhn(regex: str) -> Pattern:
    def finish(texts: pl.Series, grid: Grid) -> pl.Series:
        doubled = grid[:, ::-2]
        total = grid.sum(axis=1) + (doubled - 9 * (doubled > 4)).sum(axis=1)
        return texts + pl.Series(-total % 10).cast(pl.String)

    return _checked(regex, 1, finish)


def card(network: str = "") -> Pattern:
    if network and network.lower() not in _CARDS:
        raise ValueError(f"names a card other than {', '.join(_CARDS)}")
    return luhn(_CARDS[network.lower()] if network else "(4[0-9]|5[1-5])[0-9]{13}")


def iban(country: str = "") -> Pattern:
    if not country:
        return either([iban(it) for it in _ACCOUNTS])
    if (country := country.upper()) not in _ACCOUNTS:
        raise ValueError(f"names a country other than {', '.join(sorted(_ACCOUNTS))}")

    def finish(texts: pl.Series, grid: Grid) -> pl.Series:
        rest = np.zeros(len(grid), np.int64)
        for column in np.roll(grid, -2, axis=1).T:
            rest = (rest * np.where(column > 9, 100, 10) + column) % 97
        check = pl.Series(98 - rest * 100 % 97).cast(pl.String).str.zfill(2)
        return country + check + texts.str.slice(2)

    return _checked(country + _ACCOUNTS[country], 2, finish)
