"""gzip and zstd, chosen by a file's name or by the `compression` option."""

import sys
from pathlib import PurePath
from typing import Any, BinaryIO, cast

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}


def compression_of(path: str, option: str | None) -> str | None:
    chosen = option or COMPRESSIONS.get(PurePath(path).suffix.lower())
    return None if chosen == "none" else chosen


def decompressed(file: BinaryIO, compression: str) -> BinaryIO:
    """A stream through the codec. Closing it leaves `file` open."""
    if compression == "gzip":
        from zlib_ng import gzip_ng

        return cast(BinaryIO, gzip_ng.open(file, "rb"))  # type: ignore[no-untyped-call]
    return cast(BinaryIO, zstd().ZstdFile(file, "rb"))


def zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd
