"""The corpus of everyday functions: every one that lifts equals CPython, and most lift."""

import copy
import gc
from contextlib import suppress
from functools import cache, partial

import polars as pl
import pytest

from benchmarks.corpus import kernel_for
from rowlift.engine.lift import NotLiftable
from tests.corpus import CASES
from tests.engine.lift.harness import agree, agree_filter, agree_record, table_of


@cache
def vouched_share(index):
    """The share of a case's rows that the lifter vouches for, or None if it does not lift."""
    case = CASES[index]
    columns = {name: [row[name] for row in case.rows] for name in case.rows[0]}
    try:
        if case.role == "field":
            return agree(case.function, field=case.field, **columns)
        return (agree_filter if case.role == "filter" else agree_record)(case.function, **columns)
    except NotLiftable as refusal:
        assert "corpus" in refusal.place.file
        assert refusal.place.text.strip()
        return None


def share_that_python_accepts(case):
    accepted = 0
    for row in copy.deepcopy(case.rows):
        try:
            case.function(*([row.get(case.field)] if case.role == "field" else []), row)
        except Exception:
            continue
        accepted += 1
    return accepted / len(case.rows)


@pytest.mark.parametrize("index", range(len(CASES)), ids=[case.name for case in CASES])
def test_equals_python(index):
    share = vouched_share(index)
    assert share is None or share <= share_that_python_accepts(CASES[index]) + 1e-9


def test_most_functions_lift_with_most_of_their_rows():
    lifted = [
        case
        for index, case in enumerate(CASES)
        if (vouched_share(index) or 0) >= 0.75 * share_that_python_accepts(case) > 0
    ]
    assert len(CASES) >= 150
    assert len(lifted) >= 0.85 * len(CASES)


def test_a_run_leaves_no_column_for_the_garbage_collector():
    runs = []
    for case in CASES:
        table = table_of(**{name: [row[name] for row in case.rows] for name in case.rows[0]})
        with suppress(NotLiftable):
            runs.append(partial(kernel_for(case, table).run, table))
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        for run in runs:
            run()
        gc.collect()
        assert not [it for it in gc.garbage if isinstance(it, pl.Series)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
