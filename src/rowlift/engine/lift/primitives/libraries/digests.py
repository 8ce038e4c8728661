"""Hashes, signatures and the UUIDs that are made from names. OpenSSL still does the hashing."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import polars as pl

from rowlift.engine.lift import library
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.objects import map_call, on_vouched_rows
from rowlift.engine.lift.primitives.composite import take_precedence
from rowlift.engine.lift.registry import TextColumn, primitive
from rowlift.engine.lift.results import objects_of
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.texts import concatenated
from rowlift.engine.lift.values import Const, Listed, Unmade, Value, Vec
from rowlift.model.columns.values import TEXT

Encoded = Annotated[Vec, bytes]
Hasher = Callable[[bytes], Any]

_ALGORITHMS = ("md5", "sha1", "sha224", "sha256", "sha384", "sha512", "sha3_256", "sha3_512")
_VARIANTS = {f"{digit:x}": f"{digit & 3 | 8:x}" for digit in range(16)}
"""A UUID's 17th digit, once its two high bits say that it follows RFC 4122."""
_MOST_HEX_DIGITS = 15


class Digests(Unmade):
    """Hash objects. `hasher` gives one with the same digest as `make` does, perhaps sooner."""

    def __init__(self, make: Hasher, hasher: Hasher, data: Vec) -> None:
        super().__init__(type(make(b"")), make, data)
        self.hasher = hasher


class Uuids(Unmade):
    """UUIDs, held as their text."""


def _in_hex(rows: Rows, hasher: Hasher, data: Vec) -> Vec:
    def work(few: Rows, values: list[Value]) -> Value:
        digests = map(type(hasher(b"")).hexdigest, map(hasher, objects_of(few, values[0])))
        return Vec(str, pl.Series(list(digests), dtype=TEXT), nullable=False)

    result = work(rows, [data]) if rows.trial else on_vouched_rows(rows, [data], work)
    assert isinstance(result, Vec)
    return result


def _register_hash(name: str) -> None:
    @primitive(name)
    def hashed(rows: Rows, data: Encoded, /, *, usedforsecurity: bool = True) -> Value:
        make = library.MEMBERS[name]
        make = make if usedforsecurity else partial(make, usedforsecurity=False)
        try:
            return Digests(make, make, data)
        # A system may forbid an algorithm.
        except ValueError:
            raise NoForm("") from None


for _algorithm in _ALGORITHMS:
    _register_hash(f"hashlib.openssl_{_algorithm}")


def _keyed(key: bytes, make: Callable[..., Any]) -> Hasher:
    """HMAC as RFC 2104 defines it, with the padded key hashed once and not for each message."""
    size = make().block_size
    padded = (make(key).digest() if len(key) > size else key).ljust(size, b"\0")
    inner, outer = (make(bytes(it ^ pad for it in padded)).copy for pad in (0x36, 0x5C))

    def sign(message: bytes) -> Any:
        first, second = inner(), outer()
        first.update(message)
        second.update(first.digest())
        return second

    return sign


@primitive("hmac.new")
def signed(rows: Rows, key: bytes, msg: Encoded, digestmod: object) -> Value:
    import hashlib

    named = library.qualified_name(digestmod).partition("hashlib.openssl_")[2]
    if (algorithm := digestmod if type(digestmod) is str else named) in _ALGORITHMS:
        make = partial(library.MEMBERS["hmac.new"], key, digestmod=digestmod)
        with suppress(ValueError):
            return Digests(make, _keyed(key, partial(hashlib.new, algorithm)), msg)
    raise NoForm("")


@primitive("hashlib.HASH.hexdigest", "hmac.HMAC.hexdigest")
def hex_digest(rows: Rows, digests: Digests, /) -> Value:
    return _in_hex(rows, digests.hasher, digests.source)


@primitive("hashlib.HASH.digest", "hmac.HMAC.digest")
def digest(rows: Rows, digests: Digests, /) -> Value:
    data = _in_hex(rows, digests.hasher, digests.source).series.str.decode("hex")
    return Listed(bytes, data.to_list())


@primitive(int)
def from_hex(rows: Rows, text: TextColumn, /, base: int) -> Value:
    """`int(digest, 16)`, which is usually too large for a column."""
    if base != 16 or rows.trial:
        raise NoForm("")
    if text.series.str.contains(f"^[0-9a-fA-F]{{1,{_MOST_HEX_DIGITS}}}$").all():
        return Vec(int, text.series.str.to_integer(base=16))
    return map_call(rows, int, text, Const(base))


take_precedence(int)


def _register_uuid(version: int, algorithm: str) -> None:
    @primitive(f"uuid.uuid{version}")
    def named(rows: Rows, namespace: object, name: TextColumn) -> Value:
        import hashlib

        if library.qualified_name(type(namespace)) != "uuid.UUID":
            raise NoForm("")
        start = hashlib.new(algorithm, namespace.bytes, usedforsecurity=False).copy  # type: ignore[attr-defined]

        def hasher(data: bytes) -> Any:
            (state := start()).update(data)
            return state

        cut = _in_hex(rows, hasher, Vec(bytes, name.series)).series.str.slice
        variant = cut(16, 1).replace_strict(_VARIANTS, return_dtype=TEXT)
        first = (cut(0, 8), "-", cut(8, 4), f"-{version}", cut(13, 3))
        text = concatenated(*first, "-", variant, cut(17, 3), "-", cut(20, 12))
        return Uuids(type(namespace), type(namespace), Vec(str, text, nullable=False))


_register_uuid(3, "md5")
_register_uuid(5, "sha1")


@primitive(str)
def uuid_text(rows: Rows, uuids: Uuids, /) -> Value:
    return uuids.source


@primitive(format)
def uuid_field(rows: Rows, uuids: Uuids, spec: str = "", /) -> Value:
    return rows.stop(TypeError) if spec else uuids.source


@primitive("builtins.getattr")
def uuid_digits(rows: Rows, uuids: Uuids, name: str, /) -> pl.Series:
    if name != "hex":
        raise NoForm("")
    return uuids.source.series.str.replace_all("-", "", literal=True)
