"""The system reports a lost write to one sync only, so that of a thread must fail the run."""

import errno
import os
import threading

import pytest

from rowlift.io.files import syncing
from rowlift.model.errors import RunError
from tests.support import field_step


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("return value", "cannot write: Input/output"),
        ("return 1 / 0", "cannot write the rejects: Input/output"),
    ],
)
def test_a_failed_early_sync_publishes_nothing(folder, monkeypatch, body, said):
    def fsync(descriptor):
        if threading.current_thread() is not threading.main_thread():
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(syncing, "_BYTES_BETWEEN_SYNCS", 100)
    monkeypatch.setattr(os, "fsync", fsync)
    folder.write("in.csv", "n\n" + "1\n" * 100)
    folder.write("out.csv", "old")
    folder.pipeline(field_step("n", body))
    with pytest.raises(RunError, match=said):
        folder.run("in.csv", "out.csv")
    assert folder.read("out.csv") == "old"
