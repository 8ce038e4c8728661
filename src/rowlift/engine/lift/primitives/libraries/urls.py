"""The parts of ordinary URLs and query strings. CPython takes the unusual ones."""

import operator
import re
from functools import partial

import polars as pl

from rowlift.engine.lift import library
from rowlift.engine.lift.containers import sequence_of
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.masks import mask_of, opposite
from rowlift.engine.lift.objects import map_except
from rowlift.engine.lift.per_value import except_where
from rowlift.engine.lift.registry import TextColumn, primitive
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import NONE, Unmade, Value, Vec, choose

_ORDINARY = r"^[a-z][a-z0-9+.-]*://[A-Za-z0-9._-]+(?::[0-9]*)?(?:[/?#][^\x00-\x1f%s]*)?$"
"""A URL with a scheme and a plain host, from which no version of Python removes anything."""
_PLAIN_KEY = re.compile(r"[A-Za-z0-9_-]+")


class Urls(Unmade):
    """The results of `urlsplit` or `urlparse`, held as ordinary URLs."""


class Queries(Unmade):
    """The results of `parse_qs`, held as query strings in which no key is escaped."""


def _register_split(name: str, unusual: str) -> None:
    @primitive(name)
    def split(rows: Rows, url: TextColumn) -> Value:
        function = library.MEMBERS[name]
        ordinary = mask_of(url.series.str.contains(_ORDINARY % unusual))
        urls = partial(Urls, type(function("")), function, url)
        return map_except(rows, ordinary, urls, function, url)


_register_split("urllib.parse.urlsplit", "")
_register_split("urllib.parse.urlparse", ";")


def _register_quote(name: str, usual_safe: str) -> None:
    @primitive(name)
    def quoted(rows: Rows, string: TextColumn, safe: str = usual_safe) -> Value:
        quote = partial(library.MEMBERS[name], safe=safe)
        escapes = {it: quote(it) for it in map(chr, range(128)) if quote(it) != it}
        text = string.series
        plain = mask_of(text.str.len_bytes() == text.str.len_chars())
        return map_except(
            rows, plain, lambda: Vec(str, text.str.replace_many(escapes)), quote, string
        )


_register_quote("urllib.parse.quote", "/")
_register_quote("urllib.parse.quote_plus", "")


def _cut(text: pl.Series, mark: str) -> list[pl.Series]:
    """What comes before the first mark, and what follows it, or null."""
    return text.str.splitn(mark, 2).struct.unnest().get_columns()


def _url_parts(urls: pl.Series) -> dict[str, pl.Series]:
    rest, fragment = _cut(urls, "#")
    rest, query = _cut(rest, "?")
    scheme, rest = _cut(rest, "://")
    netloc = _cut(rest, "/")[0]
    path = rest.str.slice(netloc.str.len_bytes())
    return {"scheme": scheme, "netloc": netloc, "path": path, "query": query, "fragment": fragment}


@primitive("builtins.getattr")
def url_part(rows: Rows, urls: Urls, name: str, /) -> pl.Series:
    if name not in ("scheme", "netloc", "hostname", "path", "query", "fragment"):
        raise NoForm("")
    parts = rows.fact(urls.source.series, _url_parts)
    if name == "hostname":
        return _cut(parts["netloc"], ":")[0].str.to_lowercase().alias("")
    return parts[name].fill_null("").alias("")


@primitive("urllib.parse.parse_qs")
def split_query(rows: Rows, qs: TextColumn) -> Value:
    function = library.MEMBERS["urllib.parse.parse_qs"]
    plain = opposite(mask_of(qs.series.str.contains("(?:^|&)[^=&]*[%+]")))
    return map_except(rows, plain, partial(Queries, dict, function, qs), function, qs)


def _values_of(rows: Rows, queries: Queries, key: str) -> tuple[pl.Series, Value]:
    """Which rows have the key, and its values there. A blank value does not count."""
    from urllib.parse import unquote

    if not _PLAIN_KEY.fullmatch(key):
        raise NoForm("")
    source, pair = queries.source, f"(?:^|&){key}=([^&]+)"
    first = source.series.str.extract(pair).str.replace_all("+", " ", literal=True)

    def only() -> Value:
        text = Vec(str, first, nullable=False)
        escaped = first.str.contains("%", literal=True)
        values = sequence_of(list, [except_where(rows, escaped, text, unquote, text)])
        # The dict holds this list, so a change to it would have to show there.
        values.locked = True
        return values

    once = mask_of(source.series.str.count_matches(pair.replace("([", "(?:[")) < 2)
    return first.is_not_null(), map_except(
        rows, once, only, lambda it: queries.make(it)[key], source
    )


@primitive(dict.get)
def value_or_default(rows: Rows, queries: Queries, key: str, default: Value = NONE, /) -> Value:
    present, values = _values_of(rows, queries, key)
    return choose([(mask_of(present), values), (mask_of(~present), default)])


@primitive(operator.getitem)
def value(rows: Rows, queries: Queries, key: str, /) -> Value:
    present, values = _values_of(rows, queries, key)
    rows.fail(~present, KeyError)
    return values


@primitive(operator.contains)
def has_value(rows: Rows, queries: Queries, key: str, /) -> pl.Series:
    if not _PLAIN_KEY.fullmatch(key):
        raise NoForm("")
    return queries.source.series.str.contains(f"(?:^|&){key}=[^&]")
