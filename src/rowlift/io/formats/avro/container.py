"""The header and the blocks of a file. A block is unpacked here, so that its size has a limit."""

from __future__ import annotations

import bz2
import lzma
import os
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import IO, Any

from msgspec import Struct
from zlib_ng import zlib_ng

from rowlift.io.files.compression import zstd

_MAGIC = b"Obj\x01"
SYNC_BYTES = 16
_LONG_BYTES = 10
_RAW_DEFLATE = -15

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "deflate": lambda: zlib_ng.decompressobj(_RAW_DEFLATE),
    "zstandard": lambda: zstd().ZstdDecompressor(),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
}
COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": lambda data: zlib_ng.compress(data, 3, _RAW_DEFLATE),
    "zstandard": lambda data: zstd().compress(data),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
}


class Header(Struct, frozen=True):
    schema: bytes
    codec: str
    sync: bytes

    def encoded(self) -> bytes:
        texts = b"avro.schema", self.schema, b"avro.codec", self.codec.encode()
        entries = b"".join(encoded_long(len(it)) + it for it in texts)
        return _MAGIC + encoded_long(2) + entries + encoded_long(0) + self.sync

    def block(self, count: int, data: bytes) -> bytes:
        data = COMPRESSORS[self.codec](data)
        return b"".join([encoded_long(count), encoded_long(len(data)), data, self.sync])


class Block(Struct, frozen=True, array_like=True):
    count: int
    start: int
    """Where its bytes start in the file."""
    size: int


def encoded_long(number: int) -> bytes:
    """Encode a number that is not negative."""
    number, data = number << 1, bytearray()
    while number > 0x7F:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*data, number])


def _varint(file: IO[bytes]) -> int:
    number = 0
    for at in range(_LONG_BYTES):
        if not (byte := file.read(1)):
            raise ValueError(f"it is cut short at byte {file.tell():,}")
        number |= (byte[0] & 0x7F) << 7 * at
        if byte[0] < 0x80:
            return number
    raise ValueError(f"it is damaged at byte {file.tell():,}")


def read_long(file: IO[bytes]) -> int:
    number = _varint(file)
    return number >> 1 ^ -(number & 1)


def read_header(file: IO[bytes], limit: int) -> Header:
    if file.read(len(_MAGIC)) != _MAGIC:
        raise ValueError("it does not start as an object container file does")

    def text() -> bytes:
        if not 0 <= (size := read_long(file)) <= limit - file.tell():
            raise ValueError(f"its header is damaged at byte {file.tell():,}")
        return file.read(size)

    entries = {}
    while count := read_long(file):
        if count < 0:
            read_long(file)
        for _ in range(abs(count)):
            key = text()
            entries[key] = text()
    codec = entries.get(b"avro.codec", b"null").decode(errors="replace")
    if codec not in (*COMPRESSORS, "snappy"):
        raise ValueError(f'its codec "{codec}" is not one of Avro\'s')
    if len(sync := file.read(SYNC_BYTES)) < SYNC_BYTES or b"avro.schema" not in entries:
        raise ValueError("its header is incomplete")
    return Header(entries[b"avro.schema"], codec, sync)


def blocks_in(file: IO[bytes], header: Header) -> Iterator[Block]:
    """The blocks from the file's position on. Their bytes are passed over."""
    at, end = file.tell(), file.seek(0, os.SEEK_END)
    while at < end:
        file.seek(at)
        count, size = read_long(file), read_long(file)
        start = file.tell()
        if min(count, size) < 0 or start + size + SYNC_BYTES > end:
            raise ValueError(f"the block at byte {at:,} is damaged or cut short")
        file.seek(start + size)
        if file.read(SYNC_BYTES) != header.sync:
            raise ValueError(f"the block at byte {at:,} does not end with the file's marker")
        at = start + size + SYNC_BYTES
        yield Block(count, start, size)


def unpacked(data: bytes, codec: str, limit: int) -> bytes | None:
    """A block's plain bytes, or None if there are more than `limit`."""
    if codec == "snappy":
        import pyarrow as pa

        if (size := _varint(BytesIO(data))) > limit:
            return None
        plain = pa.decompress(data[:-4], size, "snappy", asbytes=True)
        if zlib_ng.crc32(plain) != int.from_bytes(data[-4:]):
            raise ValueError("its checksum is wrong")
        return plain
    if codec == "null":
        return data
    decompressor = _DECOMPRESSORS[codec]()
    if len(plain := bytes(decompressor.decompress(data, limit + 1))) > limit:
        return None
    if not decompressor.eof:
        raise ValueError("its packed bytes are incomplete")
    return plain
