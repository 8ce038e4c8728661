import gzip
import random
import subprocess
import sys
import zlib
from io import BytesIO

import pytest

from rowlift.io.files import threads
from rowlift.io.files.compression import wrap

BLOCK = 1 << 18
TEXT = b"".join(b"%d,some text\n" % n for n in random.Random(1).choices(range(999), k=150_000))


def compressed(data, step):
    file = BytesIO()
    with wrap(file, "gzip", "wb") as stream:
        for start in range(0, len(data), step):
            stream.write(memoryview(data)[start : start + step])
        assert stream.tell() == len(data)
    return file.getvalue()


@pytest.mark.parametrize("size", [0, 1, BLOCK - 1, BLOCK, BLOCK + 1, len(TEXT)])
def test_one_stream_whatever_the_writes_and_the_cores(monkeypatch, size):
    data = TEXT[:size]
    packed = compressed(data, len(TEXT))
    # This reads a single member, as some programs do.
    assert zlib.decompress(packed, wbits=31) == data
    monkeypatch.setattr(threads, "COUNT", 0)
    assert compressed(data, 1001) == packed


def test_blocks_cost_little_room():
    assert len(compressed(TEXT, BLOCK)) < 1.05 * len(gzip.compress(TEXT, 6))


def test_members_are_read_in_turn():
    data = gzip.compress(b"a\n") + compressed(b"b\n", 1)
    assert wrap(BytesIO(data), "gzip", "rb").read() == b"a\nb\n"


def test_work_is_still_done_after_the_main_thread_has_ended():
    script = """
import threading
from rowlift.io.files.threads import started

def late():
    threading.main_thread().join()
    print(started(abs, -3)())

threading.Thread(target=late).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"3\n"
