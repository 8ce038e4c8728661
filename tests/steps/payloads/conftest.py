import pytest

from rowlift.model.current import CURRENT
from rowlift.model.specs import Limits
from tests.io.net.conftest import own_secrets, stub  # noqa: F401


@pytest.fixture(autouse=True)
def limits(monkeypatch):
    """Sets them as a pipeline would. An earlier test's run may have left its own."""
    monkeypatch.setattr(CURRENT, "limits", Limits())
    return lambda **changes: monkeypatch.setattr(CURRENT, "limits", Limits(**changes))
