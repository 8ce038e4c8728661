import pytest

from rowlift.engine.loading import load
from rowlift.model.errors import Invalid
from rowlift.model.functions import Entry, Function
from rowlift.runtime.built_ins import StandardCatalog


def transformer(key, /, **parameters):
    loaded = load(StandardCatalog().resolve(Function(Entry(key), parameters), "payload"), "payload")
    loaded = loaded.waits.inner if loaded.waits else loaded
    return lambda message: loaded.call(message, *loaded.extra)


def problem(transform, message):
    with pytest.raises(Invalid) as caught:
        transform(message)
    return caught.value.problems[0]
