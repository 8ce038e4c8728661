from contextlib import closing

import pytest

from rowlift.io.store.database import Database


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path)) as opened:
        yield opened
