import pytest

from rowlift.catalog import Catalog
from rowlift.engine.loading import load
from rowlift.model.functions import Entry, Function


@pytest.fixture
def entry(tmp_path):
    """Loads a built-in, as a DataCater file would, with relative paths from the test's folder."""

    def loaded(key, role="field", /, **parameters):
        function = Function(Entry(key, may_idle=True), parameters, folder=str(tmp_path))
        return load(Catalog().resolve(function, role), role)

    return loaded
