"""A file that carries a result is written again only once nothing can read it."""

import os
import sys

import pytest

from rowlift.io.files.file_buffer import mapped
from rowlift.runtime.workers.lent_files import LentFiles


def lend(files, data):
    descriptor = files.holding(data)
    return os.fstat(descriptor).st_ino, mapped(descriptor, len(data))


def test_results_that_are_held_keep_their_bytes():
    files = LentFiles()
    held = [lend(files, b"%d" % number)[1] for number in range(20)]
    files.release()
    assert list(map(bytes, held)) == [b"%d" % number for number in range(20)]


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc to open a file again")
def test_a_file_is_used_again_once_its_last_map_is_gone():
    files = LentFiles()
    first, buffer = lend(files, b"the first")
    view = memoryview(buffer)
    del buffer
    second, other = lend(files, b"second")
    assert (bytes(view), second != first) == (b"the first", True)
    del view
    third, again = lend(files, b"third")
    assert (third, bytes(again), bytes(other)) == (first, b"third", b"second")
    files.release()
