"""Hiding personal data. Null stays null, and anything else that is not text is rejected."""

from typing import Annotated, Any, Literal, TypedDict

from rowlift.catalog.declaration import Example, declare
from rowlift.catalog.parameters import Default
from rowlift.catalog.values import Count, Word
from rowlift.model.types import Row
from rowlift.steps.transforms.common import only_null

Algorithm = Literal["sha1", "sha256", "sha512"]


class Mask(TypedDict):
    keep: Annotated[Count, "How many trailing characters stay readable.", Default(0)]
    character: Annotated[Word, "What stands for each hidden character.", Default("*")]


def mask(value: Any, row: Row, config: Mask) -> Any:
    """Hide all but the last characters."""
    if not isinstance(value, str):
        return only_null(value, "text")
    # A value no longer than `keep` would be shown whole, so hide all of it.
    hidden = len(value) - config["keep"] if len(value) > config["keep"] else len(value)
    return config["character"] * hidden + value[hidden:]


class Hash(TypedDict):
    algorithm: Annotated[Algorithm, "The hash function.", Default("sha1")]


def _hasher(config: Hash) -> dict[str, Any]:
    import hashlib

    return {"hasher": getattr(hashlib, config["algorithm"])}


def hash_text(value: Any, row: Row, config: dict[str, Any]) -> Any:
    """Give the hash of the UTF-8 bytes, in hexadecimal.

    Anyone can hash guesses and compare, so use `hmac` for e-mail addresses, phone numbers and ids.
    """
    if isinstance(value, str):
        return config["hasher"](value.encode()).hexdigest()
    return only_null(value, "text")


class Hmac(TypedDict):
    key: Annotated[Word, "The key. Give it as a secret, such as `$PSEUDONYM_KEY`."]
    algorithm: Annotated[Algorithm, "The hash function.", Default("sha256")]


def _signer(config: Hmac) -> dict[str, Any]:
    import hmac

    key = config["key"].encode(errors="surrogateescape")
    return {"digest": hmac.digest, "key": key, "algorithm": config["algorithm"]}


def hmac_text(value: Any, row: Row, config: dict[str, Any]) -> Any:
    """Give a keyed hash in hexadecimal. It is a pseudonym that only the key's holder can test."""
    if isinstance(value, str):
        return config["digest"](config["key"], value.encode(), config["algorithm"]).hex()
    return only_null(value, "text")


ENTRIES = [
    declare(
        "mask",
        "field",
        mask,
        Example("Show the end of a phone number", "5550104477", {"keep": 4}, "******4477"),
        Example("Hide a short value entirely", "907", {"keep": 4}, "***"),
        conceals=True,
    ),
    declare(
        "hash",
        "field",
        hash_text,
        Example("SHA-1", "abc", gives="a9993e364706816aba3e25717850c26c9cd0d89d"),
        setup=_hasher,
        conceals=True,
    ),
    declare(
        "hmac",
        "field",
        hmac_text,
        Example(
            "A test case from RFC 4231",
            "what do ya want for nothing?",
            {"key": "Jefe"},
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
        ),
        setup=_signer,
        conceals=True,
    ),
]
