"""gzip and zstd, chosen by a file's name or by the `compression` option."""

import sys
from pathlib import PurePath
from typing import BinaryIO, Literal, cast

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}


def compression_of(path: str, option: str | None) -> str | None:
    chosen = option or COMPRESSIONS.get(PurePath(path).suffix.lower())
    return None if chosen == "none" else chosen


def wrap(file: BinaryIO, compression: str, mode: Literal["rb", "wb"]) -> BinaryIO:
    """A stream through the codec. Closing it leaves `file` open."""
    if compression == "gzip" and mode == "wb":
        from rowlift.io.files.gzip_writer import GzipWriter

        return cast(BinaryIO, GzipWriter(file))
    if compression == "gzip":
        from zlib_ng import gzip_ng

        return cast(BinaryIO, gzip_ng.open(file, mode))  # type: ignore[no-untyped-call]
    if sys.version_info >= (3, 14):
        from compression.zstd import ZstdFile
    else:
        from backports.zstd import ZstdFile
    return cast(BinaryIO, ZstdFile(file, mode))
