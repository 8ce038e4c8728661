import pytest

from rowlift.engine.loading import load
from rowlift.model.functions import Entry, Function
from rowlift.runtime.built_ins import StandardCatalog


@pytest.fixture
def entry(tmp_path):
    """Loads a built-in, as a DataCater file would, with relative paths from the test's folder."""

    def loaded(key, role="field", /, **parameters):
        function = Function(Entry(key, may_idle=True), parameters, folder=str(tmp_path))
        return load(StandardCatalog().resolve(function, role), role)

    return loaded
