import json

import pytest

from rowlift.config import load_pipeline_text
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.workers.threads import thread_pool
from tests.engine.messages import Flow


@pytest.fixture
def flow(tmp_path):
    """Makes the Flow of some steps and top-level keys, which runs in this process by default."""

    def make(*steps, pool=None, timeout=10, **keys):
        text = json.dumps({"steps": steps, **keys}, indent=1)
        spec = load_pipeline_text(text, tmp_path / "p.yaml")
        return Flow(
            spec, StandardCatalog(project_id="plant"), pool or thread_pool(), timeout=timeout
        )

    return make
