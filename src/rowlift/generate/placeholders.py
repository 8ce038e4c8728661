"""Text with `#{Provider.method}` placeholders."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from string import Formatter, ascii_lowercase, digits

import numpy as np
import polars as pl
from msgspec.structs import replace

from rowlift.catalog.document import quoted
from rowlift.generate.draws import Draws
from rowlift.generate.options import to_whole
from rowlift.generate.patterns import Pattern, characters, either, repeated, sequence, words
from rowlift.generate.regexes import from_regex
from rowlift.generate.vocabulary import entries
from rowlift.model.errors import nearest

Provider = Callable[..., Pattern]
"""Makes a placeholder's pattern, given the locale and then the placeholder's arguments."""

UUID = "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"
CARDS = {
    "visa": "4[0-9]{14}",
    "mastercard": "5[1-5][0-9]{13}",
    "amex": "3[47][0-9]{12}",
    "discover": "6011[0-9]{11}",
}
_PLACEHOLDER = re.compile(r"#\{([\w.]+)((?: *,? *'[^']*')*) *\}")


def from_expression(expression: str, locale: str) -> Pattern:
    """The pattern for an expression. Raises ValueError, saying what is wrong."""
    pieces = _PLACEHOLDER.split(expression)
    parts = []
    for at in range(0, len(pieces), 3):
        if "#{" in pieces[at]:
            raise ValueError("has a placeholder that is not written like #{Name.name}")
        parts += [words([pieces[at]])] if pieces[at] else []
        if at + 1 < len(pieces):
            parts.append(
                _placeholder(locale, pieces[at + 1], *re.findall("'([^']*)'", pieces[at + 2]))
            )
    return sequence(parts)


@lru_cache(maxsize=256)
def _placeholder(locale: str, name: str, *arguments: str) -> Pattern:
    if not (provider := _BY_PLAIN_NAME.get(name.lower().replace("_", ""))):
        close = nearest(name, PROVIDERS)
        hint = f'; did you mean "{close}"?' if close else ""
        raise ValueError(f"has the placeholder {quoted(name)}, which is not supported{hint}")
    try:
        return provider(locale, *arguments)
    except TypeError:
        raise ValueError(f"gives {quoted(name)} the wrong number of arguments") from None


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


def _card(_: str, network: str = "") -> Pattern:
    """A card number, with its Luhn check digit."""
    if network and network.lower() not in CARDS:
        raise ValueError(f"names a card other than {', '.join(CARDS)}")
    body = from_regex(CARDS[network.lower()] if network else "(4[0-9]|5[1-5])[0-9]{13}")

    def draw(draws: Draws) -> pl.Series:
        texts = body.draw(draws)
        rest, total = texts.cast(pl.Int64).to_numpy(), np.zeros(len(draws), np.int64)
        for position in range(body.weight):
            rest, digit = np.divmod(rest, 10)
            total += digit if position % 2 else 2 * digit - 9 * (digit > 4)
        return texts + pl.Series(-total % 10).cast(pl.String)

    return replace(body, draw=draw, weight=body.weight + 1, shortest=body.shortest + 1, pieces=())


def _sentence(locale: str) -> Pattern:
    word = words(entries(locale, "text.words"))
    first = words(text.capitalize() for text in word.listed)
    return sequence([first, repeated(sequence([words(" "), word]), 3, 8), words(".")])


_QUALITIES = "Compact|Classic|Deluxe|Folding|Handy|Heavy|Light|Modern|Portable|Slim|Sturdy|Vintage"
_MATERIALS = "Bamboo|Brass|Canvas|Ceramic|Copper|Cork|Felt|Glass|Linen|Oak|Steel|Wool"
_GOODS = (
    "Basket|PreviewWorker|Bottle|Bowl|Desk|Jacket|Kettle|Lamp|Mug|Rack|Rug|Shelf|Stool|Tray|Vase"
)
_DEPARTMENTS = "Books|Clothing|Electronics|Garden|Grocery|Health|Home|Music|Sports|Tools|Toys"

PROVIDERS: dict[str, Provider] = {
    "Name.firstName": _names("person.names"),
    "Name.lastName": _listed("person.surnames"),
    "Name.name": _written("#{Name.firstName} #{Name.lastName}"),
    "Name.fullName": _written("#{Name.name}"),
    "Name.nameWithMiddle": _written("#{Name.firstName} #{Name.name}"),
    "Name.prefix": _listed("person.title"),
    "Name.title": _listed("person.occupation"),
    "Name.username": _username,
    "Internet.username": _username,
    "Internet.emailAddress": _written("#{Name.username}@#{Internet.emailDomain}"),
    "Internet.safeEmailAddress": _written("#{Name.username}@example.com"),
    "Internet.emailDomain": lambda _: words(["example.com", "example.net", "example.org"]),
    "Internet.domainWord": lambda _: _slugs("person.surnames"),
    "Internet.domainName": _written("#{Internet.domainWord}.#{regexify 'com|net|org|io'}"),
    "Internet.url": _written("https://www.#{Internet.domainName}/#{regexify '[a-z]{4,8}'}"),
    "Internet.ipV4Address": _dotted_quad,
    "Internet.ipV6Address": _matching("[23][0-9a-f]{3}(:[0-9a-f]{4}){7}"),
    "Internet.macAddress": _matching("[0-9a-f]{2}(:[0-9a-f]{2}){5}"),
    "Internet.password": _matching("[A-Za-z0-9]{8,16}"),
    "Internet.userAgent": _listed("internet.USER_AGENTS"),
    "Internet.userAgentAny": _listed("internet.USER_AGENTS"),
    "Internet.uuid": _matching(UUID),
    "Address.city": _listed("address.city"),
    "Address.cityName": _listed("address.city"),
    "Address.state": _listed("address.state.name"),
    "Address.stateAbbr": _listed("address.state.abbr"),
    "Address.country": _listed("address.country.name"),
    "Address.countryCode": _listed("address.COUNTRY_CODES.a2"),
    "Address.streetName": _listed("address.street.name"),
    "Address.streetAddress": _street_address,
    "Address.buildingNumber": lambda _: _range(1, 1400),
    "Address.zipCode": lambda locale: _masks(entries(locale, "address.postal_code_fmt")),
    "Address.postcode": _written("#{Address.zipCode}"),
    "Address.fullAddress": _written(
        "#{Address.streetAddress}, #{Address.city}, #{Address.stateAbbr} #{Address.zipCode}"
    ),
    "Address.latitude": _matching(r"-?[1-8]?[0-9]\.[0-9]{6}"),
    "Address.longitude": _matching(r"-?(1[0-7]|[1-9]?)[0-9]\.[0-9]{6}"),
    "Address.timeZone": _listed("datetime.TIMEZONES"),
    "PhoneNumber.phoneNumber": lambda locale: _masks(entries(locale, "person.telephone_fmt")),
    "PhoneNumber.cellPhone": _written("#{PhoneNumber.phoneNumber}"),
    "Company.name": _listed("finance.company.name"),
    "Company.suffix": _listed("finance.company.type.abbr"),
    "Job.title": _listed("person.occupation"),
    "Commerce.productName": _matching(f"({_QUALITIES}) ({_MATERIALS}) ({_GOODS})"),
    "Commerce.material": _matching(_MATERIALS),
    "Commerce.department": _matching(_DEPARTMENTS),
    "Finance.creditCard": _card,
    "Business.creditCardNumber": _card,
    "Currency.code": _listed("finance.CURRENCY_ISO_CODES"),
    "Money.currencyCode": _listed("finance.CURRENCY_ISO_CODES"),
    "Color.name": _listed("text.color"),
    "Food.dish": _listed("food.dishes"),
    "Food.fruit": _listed("food.fruits"),
    "Food.vegetable": _listed("food.vegetables"),
    "University.name": _listed("person.university"),
    "Lorem.word": _listed("text.words"),
    "Lorem.sentence": _sentence,
    "Lorem.paragraph": _written("#{Lorem.sentence} #{Lorem.sentence} #{Lorem.sentence}"),
    "Number.digit": _matching("[0-9]"),
    "Number.digits": lambda _, count: from_regex(f"[0-9]{{{abs(to_whole(count))}}}"),
    "Number.numberBetween": lambda _, low, high: _range(to_whole(low), to_whole(high)),
    "Options.option": lambda _, first, *more: words([first, *more]),
    "regexify": lambda _, regex: from_regex(regex),
    "numerify": lambda _, mask: _mask(mask, "#"),
    "letterify": lambda _, mask: _mask(mask, "?"),
    "bothify": lambda _, mask: _mask(mask, "#?"),
}
_BY_PLAIN_NAME = {name.lower(): provider for name, provider in PROVIDERS.items()}
