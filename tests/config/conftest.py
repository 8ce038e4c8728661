from pathlib import Path
from textwrap import dedent

import pytest

from rowlift.config import load_pipeline
from rowlift.model.errors import PipelineError


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads a text as the file p.yaml in the working directory."""
    monkeypatch.chdir(tmp_path)

    def load(text, *overrides):
        Path("p.yaml").write_text(dedent(text), encoding="utf-8")
        return load_pipeline("p.yaml", overrides)

    return load


@pytest.fixture
def refusal(load):
    def refusal(text, *overrides):
        with pytest.raises(PipelineError) as caught:
            load(text, *overrides)
        return str(caught.value)

    return refusal
