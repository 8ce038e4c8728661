import pytest

from rowlift.model import secrets
from tests.io.net.stub import Stub


@pytest.fixture
def stub():
    with Stub() as server:
        yield server


@pytest.fixture(autouse=True)
def own_secrets(monkeypatch):
    """A secret address on loopback would otherwise be hidden in every later test's errors."""
    monkeypatch.setattr(secrets, "_given", set())
