"""State that an installed package keeps in its modules holds its callers to one worker."""

import importlib.util

import pytest

from rowlift.engine.analysis import analyse
from rowlift.model.functions import Loaded

LIBRARY = """
import collections, itertools
_total, _table, _cache = 0, None, {}
_ids, _seen, _counts = itertools.count(), set(), collections.Counter()

def add(n):
    global _total
    _total += n
    return _total

def total(_): return _total
def _next(): return next(_ids)
def new_id(_): return f"id-{_next()}"

def is_new(key):
    new = key not in _seen
    _seen.add(key)
    return new

def tally(key):
    _counts[key] += 1
    return _counts[key]

def look_up(key):
    global _table
    if _table is None:
        _table = {}
    if key not in _cache:
        _cache[key] = _table.get(key)
    return _cache[key]
"""


@pytest.fixture
def kinds(folder):
    path = folder.write("site-packages/acme.py", LIBRARY)
    spec = importlib.util.spec_from_file_location("acme", path)
    spec.loader.exec_module(acme := importlib.util.module_from_spec(spec))

    def calling(function):
        return Loaded(lambda value, row: function(value)), "field"

    return lambda *names: [it.kind for it in analyse([calling(getattr(acme, it)) for it in names])]


@pytest.mark.parametrize("name", ["add", "new_id", "is_new", "tally"])
def test_a_counter_or_a_collection_in_a_library_is_state(kinds, name):
    assert kinds(name) == ["stateful"]


def test_a_reader_of_that_state_keeps_its_place_too(kinds):
    assert kinds("total", "add") == ["stateful", "stateful"]


def test_a_cache_or_a_table_that_is_loaded_once_is_not(kinds):
    assert kinds("look_up", "total") == ["unknown", "unknown"]
