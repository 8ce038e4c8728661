import pytest

from rowlift.catalog import Catalog
from rowlift.engine.loading import load
from rowlift.model.errors import Invalid
from rowlift.model.functions import Entry, Function


def transformer(key, /, **parameters):
    loaded = load(Catalog().resolve(Function(Entry(key), parameters), "payload"), "payload")
    return lambda message: loaded.call(message, *loaded.extra)


def problem(transform, message):
    with pytest.raises(Invalid) as caught:
        transform(message)
    return caught.value.problems[0]
