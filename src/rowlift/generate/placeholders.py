"""Text with `#{Provider.method}` placeholders."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache, partial
from string import Formatter, ascii_lowercase, digits

import polars as pl

from rowlift.catalog.document import quoted
from rowlift.generate.check_digits import card, iban, luhn, weighted
from rowlift.generate.draws import Draws
from rowlift.generate.options import to_count, to_whole
from rowlift.generate.patterns import Pattern, characters, either, repeated, sequence, words
from rowlift.generate.placeholder_table import EXPRESSIONS, LISTS, REGEXES
from rowlift.generate.regexes import from_regex
from rowlift.generate.vocabulary import entries
from rowlift.model.errors import nearest

Provider = Callable[..., Pattern]
"""Makes a placeholder's pattern, given the locale and then the placeholder's arguments.

One in `_OF_TIME` is given the present in place of the locale.
"""

MOMENT_FORMAT = "%Y-%m-%d %H:%M:%S"
_PLACEHOLDER = re.compile(r"#\{([\w.]+)((?: *,? *'[^']*')*) *\}")


def from_expression(expression: str, locale: str, now: datetime | None = None) -> Pattern:
    """The pattern for an expression. Raises ValueError, saying what is wrong."""
    pieces = _PLACEHOLDER.split(expression)
    parts = []
    for at in range(0, len(pieces), 3):
        if "#{" in pieces[at]:
            raise ValueError("has a placeholder that is not written like #{Name.name}")
        parts += [words([pieces[at]])] if pieces[at] else []
        if at + 1 < len(pieces):
            parts.append(
                _placeholder(locale, now, pieces[at + 1], *re.findall("'([^']*)'", pieces[at + 2]))
            )
    return sequence(parts)


@lru_cache(maxsize=256)
def _placeholder(locale: str, now: datetime | None, name: str, *arguments: str) -> Pattern:
    if not (provider := _BY_PLAIN_NAME.get(_plain(name))):
        close = nearest(name, PROVIDERS)
        hint = f'; did you mean "{close}"?' if close else ""
        raise ValueError(f"has the placeholder {quoted(name)}, which is not supported{hint}")
    try:
        return provider(now if provider in _OF_TIME.values() else locale, *arguments)
    except TypeError:
        raise ValueError(f"gives {quoted(name)} the wrong number of arguments") from None


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


def _listed(path: str) -> Provider:
    return lambda locale: words(entries(locale, path))


def _names(path: str) -> Provider:
    """A provider of one-word names, so that a full name splits in only one way."""
    return lambda locale: words(name for name in entries(locale, path) if " " not in name)


def _written(expression: str) -> Provider:
    return lambda locale: from_expression(expression, locale)


def _matching(regex: str) -> Provider:
    return lambda _: from_regex(regex)


def _slugs(path: str) -> Pattern:
    return words(re.sub("[^a-z]", "", text.lower()) or "x" for text in entries("en", path))


def _range(low: int, high: int) -> Pattern:
    """Whole numbers from `low` up to, but not including, `high`."""
    if not -(2**61) < low < high < 2**61:
        raise ValueError("has a placeholder whose bounds are too large or out of order")
    return Pattern(
        lambda draws: pl.Series(draws.between(low, high - 1)).cast(pl.String),
        high - low,
        max(len(str(low)), len(str(high))),
        shortest=1,
        alphabet=frozenset(digits + "-" * (low < 0)),
    )


def _mask(mask: str, signs: str = "#@") -> Pattern:
    """`#` stands for a digit, `@` for a capital and `?` for a small letter."""
    alphabets = {"#": digits, "@": ascii_lowercase.upper(), "?": ascii_lowercase}
    runs = re.findall("|".join([*(f"[{sign}]+" for sign in signs), f"[^{signs}]+"]), mask)
    return sequence(
        [
            characters(alphabets[it[0]], len(it), len(it)) if it[0] in signs else words([it])
            for it in runs
        ]
    )


def _masks(masks: Sequence[str]) -> Pattern:
    """Text in any of the masks. Masks that differ only before their first sign share a pattern."""
    starts: dict[str, list[str]] = {}
    for mask in masks:
        start = re.split("[#@]", mask)[0]
        starts.setdefault(mask[len(start) :], []).append(start)
    return either([sequence([words(found), _mask(rest)]) for rest, found in starts.items()])


def _street_address(locale: str) -> Pattern:
    named = {"st_name": "address.street.name", "st_sfx": "address.street.suffix"}
    parts: list[Pattern] = []
    for text, name, _, _ in Formatter().parse(entries(locale, "address.address_fmt")[0]):
        parts += [words([text])] if text else []
        if name is not None:
            # A layout with no names in it starts with a place and goes on with numbers.
            path = named.get(name, "" if name or parts else "address.city")
            parts.append(words(entries(locale, path)) if path else _range(1, 1400))
    return sequence(parts)


def _username(_: str) -> Pattern:
    return sequence(
        [_slugs("person.names"), words("."), _slugs("person.surnames"), _range(1, 1000)]
    )


def _dotted_quad(_: str) -> Pattern:
    return sequence([_range(1, 224), *[words("."), _range(0, 256)] * 3])


def _moments(first: datetime, last: datetime, format: str = MOMENT_FORMAT) -> Pattern:
    """Whole seconds from `first` up to, but not including, `last`."""
    if first >= last:
        raise ValueError("has a placeholder whose bounds leave no time")

    def draw(draws: Draws) -> pl.Series:
        seconds = draws.between(int(first.timestamp()), int(last.timestamp()) - 1)
        return pl.Series(seconds * 1000).cast(pl.Datetime("ms")).dt.to_string(format)

    width = len(datetime.max.strftime(format))
    return Pattern(draw, 0, width, shortest=width, alphabet=frozenset(digits + "-: "))


def _shifted(now: datetime, count: float, unit: str = "days") -> datetime:
    try:
        return now + timedelta(**{unit.lower(): count})
    except (TypeError, OverflowError):
        raise ValueError("has a placeholder whose span is not like '30','DAYS'") from None


def _near(sign: int, now: datetime, most: str = "365", unit: str = "days") -> Pattern:
    other = _shifted(now, sign * to_count(most), unit)
    return _moments(min(now, other), max(now, other))


def _birthday(now: datetime, youngest: str = "18", oldest: str = "65") -> Pattern:
    first, last = (_shifted(now, -365.25 * to_count(age)) for age in (oldest, youngest))
    return _moments(first, last, "%Y-%m-%d")


def _sentence(locale: str) -> Pattern:
    word = words(entries(locale, "text.words"))
    first = words(text.capitalize() for text in word.listed)
    return sequence([first, repeated(sequence([words(" "), word]), 3, 8), words(".")])


def _masked(path: str) -> Provider:
    return lambda locale: _masks(entries(locale, path))


_OF_TIME: dict[str, Provider] = {
    "Date.past TimeAndDate.past Datetime.past_datetime": partial(_near, -1),
    "Date.future TimeAndDate.future Datetime.future_datetime": partial(_near, 1),
    "Date.birthday TimeAndDate.birthday Person.birthdate": _birthday,
}
_BY_NAMES: dict[str, Provider] = {
    **{names: _listed(path) for names, path in LISTS.items()},
    **{names: _matching(regex) for names, regex in REGEXES.items()},
    **{names: _written(expression) for names, expression in EXPRESSIONS.items()},
    **_OF_TIME,
    "Name.firstName Person.first_name Person.name": _names("person.names"),
    "Name.username Internet.username Person.username": _username,
    "Internet.domainWord": lambda _: _slugs("person.surnames"),
    "Internet.ipV4Address Internet.ip_v4": _dotted_quad,
    "Address.streetAddress Address.address": _street_address,
    "Address.secondaryAddress": _masked("address.secondary_address_fmt"),
    "Address.zipCode Address.postcode Address.postal_code": _masked("address.postal_code_fmt"),
    "PhoneNumber.phoneNumber PhoneNumber.cellPhone Person.phone_number Person.telephone": _masked(
        "person.telephone_fmt"
    ),
    "File.extension": lambda _: words(it.lstrip(".") for it in entries("en", "file.EXTENSIONS")),
    "Finance.creditCard Business.creditCardNumber Payment.credit_card_number": (
        lambda _, network="": card(network)
    ),
    "Finance.iban": lambda _, country="": iban(country),
    "Finance.usRoutingNumber": lambda _: weighted("0[1-9][0-9]{6}", 7, 3, 1),
    "Code.ean13 Code.gtin13 Code.ean": lambda _: weighted("[0-9]{12}", 3, 1),
    "Code.ean8 Code.gtin8": lambda _: weighted("[0-9]{7}", 3, 1),
    "Code.isbn13 Code.isbn": lambda _: weighted("978[01][0-9]{8}", 3, 1),
    "Code.imei": lambda _: luhn("35[0-9]{12}"),
    "Lorem.sentence": _sentence,
    "Number.digits": lambda _, count: from_regex(f"[0-9]{{{abs(to_whole(count))}}}"),
    "Number.numberBetween": lambda _, low, high: _range(to_whole(low), to_whole(high)),
    "Options.option": lambda _, first, *more: words([first, *more]),
    "regexify": lambda _, regex: from_regex(regex),
    "numerify": lambda _, mask: _mask(mask, "#"),
    "letterify": lambda _, mask: _mask(mask, "?"),
    "bothify": lambda _, mask: _mask(mask, "#?"),
}
PROVIDERS = {name: provider for names, provider in _BY_NAMES.items() for name in names.split()}
_BY_PLAIN_NAME = {_plain(name): provider for name, provider in PROVIDERS.items()}
