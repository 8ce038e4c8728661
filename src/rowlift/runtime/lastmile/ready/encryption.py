"""Field encryption. A value becomes the base64 of a 12-byte nonce, its ciphertext and its tag."""

import os
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, TypedDict

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import ABSENT, BadParameter, Default
from rowlift.catalog.values import FieldName, Word
from rowlift.engine.watch import IDLE, OP
from rowlift.io.formats.delimited.dialect import quoted
from rowlift.io.formats.delimited.records import values_of
from rowlift.io.formats.json.codec import dumps, load_record, loads
from rowlift.io.formats.registry import DELIMITED
from rowlift.model import secrets
from rowlift.model.errors import Invalid, RunError
from rowlift.model.names import loosely
from rowlift.model.paths import find, first_keys, paths_in, pattern_of, spell, split_path
from rowlift.runtime.lastmile.ready.cells import (
    cells_of,
    column_names,
    json_lines,
    no_field,
    positions_of,
    require_fields,
)
from rowlift.runtime.lastmile.records import TextRecords

_NONCE_BYTES = 12
_USUAL_KEY = "$ROWLIFT_ENCRYPTION_KEY"


class Encryption(TypedDict):
    fields: Annotated[
        tuple[FieldName, ...],
        "With commas between them. In JSON they may be paths; with no header, numbers from 1.",
    ]
    key: Annotated[
        Word,
        f"A secret of 16, 24 or 32 bytes, in hexadecimal or base64. `{_USUAL_KEY}` by default.",
        ABSENT,
    ]
    algorithm: Annotated[Literal["AES", "AES-GCM"], "Both mean AES-GCM.", Default("AES-GCM")]


class _Cipher:
    def __init__(self, config: Encryption) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        self.fields = config["fields"]
        key = (config.get("key") or secrets.resolve(_USUAL_KEY)).strip()
        try:
            hexadecimal = re.fullmatch("[0-9a-fA-F]+", key)
            self._aes = AESGCM(bytes.fromhex(key) if hexadecimal else b64decode(key, validate=True))
        except ValueError:
            cause = "needs a key of 16, 24 or 32 bytes, in hexadecimal or base64"
            raise BadParameter("key", cause, "make one with: openssl rand -hex 32") from None

    def seal(self, name: str, data: bytes) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        return b64encode(nonce + self._aes.encrypt(nonce, data, name.encode())).decode()

    def open(self, name: str, text: Any) -> bytes:
        try:
            data = b64decode(text, validate=True)
            return self._aes.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], name.encode())
        # This covers text that is not base64, a value that is not text, and a tag that does not
        # match.
        except Exception:
            cause = f"{name} was not encrypted with this key under this name, or has been changed"
            raise Invalid.because("decryption", cause) from None


def _cipher(config: Encryption) -> _Cipher:
    return _Cipher(config)


def encrypt_fields(records: TextRecords, config: _Cipher) -> Iterator[str]:
    """Encrypt fields of CSV or JSON Lines with AES-GCM.

    Each value has a random nonce, and its field's name as associated data. Null stays null.
    """
    if records.delimited:
        return _in_csv(records, config.fields, lambda name, it: config.seal(name, it.encode()))
    return _in_json(records, config.fields, lambda name, it: config.seal(name, dumps(it)))


def decrypt_fields(records: TextRecords, config: _Cipher) -> Iterator[str]:
    """Undo EncryptFields. A value that has been changed, or has another key, is an error."""
    if records.delimited:
        return _in_csv(records, config.fields, lambda name, it: config.open(name, it).decode())
    # Decrypt in reverse order, since one encrypted field may lie inside another.
    return _in_json(records, config.fields[::-1], lambda name, it: loads(config.open(name, it)))


def check_columns(config: Encryption, format: str | None, columns: list[str]) -> None:
    require_fields(format)
    if format in DELIMITED:
        _chosen(config["fields"], columns, numbered=True)
        return
    for name in config["fields"]:
        if set(columns).isdisjoint(first_keys(split_path(name))):
            raise no_field(name, columns)


def _in_csv(
    records: TextRecords, names: tuple[str, ...], change: Callable[[str, str], str]
) -> Iterator[str]:
    header = column_names(records)
    if records.header is not None:
        yield records.header
    mark = records.dialect.delimiter
    separator, special = (
        mark + " " * records.dialect.spaced,
        re.compile(f'[{re.escape(mark)}"\r\n]'),
    )
    chosen = _chosen(names, header, numbered=records.header is None) if header else {}
    for record in records:
        if not record:
            yield record
            continue
        cells = cells_of(record, records, len(header) if header else None)
        if header is None:
            header = [str(number) for number in range(1, len(cells) + 1)]
            if not set(names) <= set(header):
                fix = f"write a header, or give the fields as numbers from 1 to {len(cells)}"
                raise RunError("the file has no header to name its fields", fix)
            chosen = _chosen(names, header, numbered=True)
        values = values_of(cells)
        for at, name in chosen.items():
            if (value := values[at]) is not None:
                text = change(name, value)
                cells[at] = quoted(text) if not text or special.search(text) else text
        yield separator.join(cells)


def _chosen(names: tuple[str, ...], header: list[str], *, numbered: bool) -> dict[int, str]:
    numbers = {str(at + 1): [at] for at in range(len(header)) if numbered}
    numbers = {number: at for number, at in numbers.items() if number not in header}
    named = {at: name for name in names for at in numbers.get(name) or positions_of(name, header)}
    spellings = {loosely(name): name for name in names if name not in numbers}
    twins = {at: spellings[it] for at, it in enumerate(map(loosely, header)) if it in spellings}
    return twins | named


def _in_json(
    records: TextRecords, names: tuple[str, ...], change: Callable[[str, Any], Any]
) -> Iterator[str]:
    require_fields(records.options.format)
    paths = {name: split_path(name) for name in names}
    named = {key for path in paths.values() for key in path}
    unseen, first = set(names), None
    for record in json_lines(records):
        row = load_record(record.encode())
        first = first or row
        for name, path in paths.items():
            found = find(row, path, twins=True)
            twins = [it for it in found.twins if spell(pattern_of(it[2])) not in paths]
            strays = [it for it, _ in found.strays_except(paths)]
            for holder, key in found.gaps:
                for other in holder.keys() - named:
                    if loosely(other) == loosely(key):
                        cause = f'the record has no key "{key}", but has "{other}"'
                        raise Invalid.because("missing_field", f"{cause}; list both in fields")
            # A value must not stay readable because its record has another shape.
            for holder, key, _ in found.slots + strays + twins:
                unseen.discard(name)
                if holder[key] is not None:
                    holder[key] = change(name, holder[key])
        yield dumps(row).decode()
    # A typo in a name must not leave its field readable.
    if unseen and first is not None:
        records.mark[OP] = IDLE
        raise no_field(min(unseen), paths_in(first))


ENTRIES = [
    declare("EncryptFields", "transformation", encrypt_fields, setup=_cipher, conceals=True),
    declare("DecryptFields", "transformation", decrypt_fields, setup=_cipher),
]
