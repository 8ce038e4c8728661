import pytest

from rowlift.catalog import Catalog
from rowlift.catalog.loading import load
from rowlift.model.functions import Entry, Function


@pytest.fixture
def entry(tmp_path):
    """Loads a built-in, with relative paths starting at the test's folder."""

    def loaded(key, role="field", /, **parameters):
        function = Function(Entry(key), parameters, folder=str(tmp_path))
        return load(Catalog().resolve(function, role), role)

    return loaded
