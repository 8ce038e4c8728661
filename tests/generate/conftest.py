import pytest


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a few hundred rows cross blocks and pages."""
    monkeypatch.setattr("rowlift.generate.records._MOST_BLOCK_ROWS", 97)
    monkeypatch.setattr("rowlift.generate.groups._PAGE", 41)
