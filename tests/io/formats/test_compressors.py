import gzip
import random
import zlib
from io import BytesIO
from itertools import product

import polars as pl
import pyarrow as pa
import pytest

from rowlift.io.files.compression import decompressed
from rowlift.io.files.compressors import COMPRESSORS
from rowlift.model.specs import Limits
from rowlift.runtime.workers.threads import thread_pool

BLOCK = 1 << 18
TEXT = b"".join(b"%d,some text\n" % n for n in random.Random(1).choices(range(999), k=150_000))


def compressed(codec, data, step, span=2 * BLOCK, workers=None):
    file = BytesIO()
    compressor = COMPRESSORS[codec](file.write)
    compressor.span_bytes = span
    for start in range(0, len(data), step):
        compressor.write(memoryview(data)[start : start + step], workers)
    compressor.finish(workers)
    return file.getvalue()


@pytest.mark.parametrize(
    ("codec", "size"),
    [
        *product(["gzip", "zstd"], [0, 1, BLOCK - 1, BLOCK, BLOCK + 1, 2 * BLOCK, len(TEXT)]),
        *product(["bz2", "xz"], [0, 2 * BLOCK + 1]),
    ],
)
def test_the_same_bytes_whatever_the_writes_and_the_workers(codec, size):
    data = TEXT[:size]
    packed = compressed(codec, data, len(TEXT))
    assert decompressed(BytesIO(packed), codec, Limits(), "in").read() == data
    with thread_pool(3) as pool:
        assert compressed(codec, data, 1001, workers=pool) == packed


@pytest.mark.parametrize("size", [0, BLOCK, 2 * BLOCK, len(TEXT)])
def test_gzip_is_one_member_whatever_the_spans(size):
    packed = compressed("gzip", TEXT[:size], BLOCK)
    # This reads a single member, as some programs do.
    assert zlib.decompress(packed, wbits=31) == TEXT[:size]
    assert compressed("gzip", TEXT[:size], BLOCK, span=16 * BLOCK) == packed


def test_other_libraries_read_every_zstd_frame():
    packed = compressed("zstd", TEXT, BLOCK)
    assert pa.CompressedInputStream(pa.BufferReader(packed), "zstd").read() == TEXT
    assert len(pl.read_csv(packed, has_header=False)) == TEXT.count(b"\n")


def test_blocks_cost_little_room():
    assert len(compressed("gzip", TEXT, BLOCK)) < 1.05 * len(gzip.compress(TEXT, 6))


def test_members_are_read_in_turn():
    data = gzip.compress(b"a\n") + compressed("gzip", b"b\n", 1)
    assert decompressed(BytesIO(data), "gzip", Limits(), "in").read() == b"a\nb\n"
