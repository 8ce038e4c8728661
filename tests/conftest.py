import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.services.fixtures", "tests.services.skipped"]

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), derandomize=False, max_examples=2000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session")
def shared():
    """Outside test data, kept in a folder beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("there is no shared/ folder of outside test data beside the checkout")
    return folder


@pytest.fixture
def folder(tmp_path):
    from tests.support import Folder

    return Folder(tmp_path)


@pytest.fixture
def server(tmp_path):
    """A `rowlift serve` of the same folder as `folder`, which starts on first use."""
    from tests.server.support import Server

    with Server(tmp_path) as started:
        yield started
