"""A test that lacks a program is skipped, wherever it finds that out."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SUITE = """
import pytest
from tests.services import servers
from tests.services.fixtures import program

@pytest.fixture
def own_broker():
    with servers.mosquitto() as broker:
        yield broker

def test_shared_server(postgres): pass
def test_shared_server_again(postgres): pass
def test_own_server(own_broker): pass
def test_program(): program("sh")
"""


@pytest.mark.parametrize(("required", "outcome"), [("", "4 skipped"), ("1", "1 failed, 3 errors")])
def test_a_missing_program_skips_unless_it_is_required(tmp_path, required, outcome):
    (tmp_path / "test_suite.py").write_text(SUITE)
    switches = {"ROWLIFT_NO_SERVICES": "1", "ROWLIFT_REQUIRE_SERVICES": required}
    switches |= {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    command = [sys.executable, "-m", "pytest", "-qrs", "-p", "tests.services.fixtures"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | switches, capture_output=True, text=True
    )
    assert done.stdout.splitlines()[-1].startswith(outcome), done.stdout
    assert "mosquitto is not on PATH" in done.stdout
