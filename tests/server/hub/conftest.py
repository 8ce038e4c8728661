import pytest

from rowlift.model import backoff
from tests.io.net.stub import Stub
from tests.server.hub.support import Site


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path)
    yield made
    made.stop()


@pytest.fixture
def stub():
    with Stub() as running:
        yield running


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_WAIT", 0.002)
    monkeypatch.setattr(backoff, "LONGEST_WAIT", 0.1)
