"""Codecs, chosen by a file's name or by the `compression` option, and archives, by the name."""

import sys
from os.path import splitext
from typing import Any, BinaryIO, cast

from rowlift.model.specs import Limits

COMPRESSIONS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".bz2": "bz2",
    ".xz": "xz",
}
_TARS = {".tgz": "gzip", ".tzst": "zstd", ".tbz": "bz2", ".tbz2": "bz2", ".txz": "xz"}
_ARCHIVES = {
    ".zip": "zip",
    **dict.fromkeys([".tar", *_TARS, *(f".tar{it}" for it in COMPRESSIONS)], "tar"),
}
_ARCHIVE_ENDS = tuple(_ARCHIVES)
_MAGIC = {
    b"PK\x03\x04": ".zip",
    b"\x1f\x8b\x08": ".gz",
    b"\x28\xb5\x2f\xfd": ".zst",
    b"\xfd7zXZ\0": ".xz",
    **{b"BZh%d1AY&SY" % level: ".bz2" for level in range(1, 10)},
}
_MAGICS = tuple(_MAGIC)


def compression_of(path: str, option: str | None) -> str | None:
    suffix = splitext(path)[1].lower()
    chosen = option or COMPRESSIONS.get(suffix) or _TARS.get(suffix)
    return None if chosen == "none" else chosen


def archive_of(path: str) -> str | None:
    """`zip` or `tar`, if the name is an archive's."""
    if not (name := path.lower()).endswith(_ARCHIVE_ENDS):
        return None
    return next(kind for end, kind in _ARCHIVES.items() if name.endswith(end))


def suffix_shown_by(start: bytes | bytearray) -> str | None:
    """The suffix of the codec or archive whose files start with these bytes."""
    if not start.startswith(_MAGICS):
        return None
    return next(suffix for magic, suffix in _MAGIC.items() if start.startswith(magic))


def decompressed(file: BinaryIO, compression: str, limits: Limits, name: str) -> BinaryIO:
    """A stream through the codec. Closing it leaves `file` open."""
    if compression == "gzip":
        from zlib_ng import gzip_ng

        return cast(BinaryIO, gzip_ng.open(file, "rb"))  # type: ignore[no-untyped-call]
    if compression == "zstd":
        return cast(BinaryIO, zstd().ZstdFile(file, "rb"))
    from bz2 import BZ2Decompressor
    from lzma import LZMADecompressor

    from rowlift.io.files.streams import Streams

    codec = BZ2Decompressor if compression == "bz2" else LZMADecompressor
    return cast(BinaryIO, Streams(file, codec, limits, name))


def zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd
