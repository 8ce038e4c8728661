"""Columns that share a function are run as one, and give what each would give alone."""

import random
from unittest.mock import patch

import pytest

from rowlift.engine import kernels, stacking
from tests.engine.test_projection import outcome
from tests.support import row_step

FUNCTIONS = """
def tidy(value, row):
    return value.strip().title()

def share(value, row):
    return 100 // int(value)

def mixed(value, row):
    return int(value) if value.isdigit() else value

def repeat(value, row, config):
    return value * config["times"]
"""
TEXTS, NUMBERS = ["a", "b", "c"], ["x", "y", "z"]


def each(names, function, **keys):
    return {"fields": {it: {"function": f"shared:{function}", **keys} for it in names}}


STEPS = {
    "texts": [each(TEXTS, "tidy")],
    "rejects on the way": [each(NUMBERS, "share")],
    "nulls skipped in some": [each("ab", "tidy", nulls="skip"), each("c", "tidy")],
    "twice": [each(TEXTS, "tidy"), each(TEXTS, "tidy")],
    "a change in between": [each("a", "tidy"), each("b", "mixed"), each("bc", "tidy")],
    "a filter in between": [
        each("ab", "tidy"),
        row_step("filter", 'return row["x"] != "1"'),
        each("c", "tidy"),
    ],
    "other parameters": [
        each("ab", "repeat", parameters={"times": 2}),
        each("cx", "repeat", parameters={"times": 3}),
    ],
    "results of several classes": [each(TEXTS + NUMBERS, "mixed")],
    "a schema": [
        {"schema": {"fields": {it: {"type": "int", "min": 1} for it in "xy"} | {"z": "double"}}},
        each(NUMBERS, "share"),
    ],
}


@pytest.mark.parametrize("name", STEPS)
def test_stacked_columns_give_the_bytes_of_rows(folder, name):
    rng = random.Random(name)
    texts, numbers = [" ann lee", "BO", "zoë ", "7"] * 20 + [""], [*"12345" * 20, "0", "", "x"]
    rows = (rng.choices(texts, k=3) + rng.choices(numbers, k=3) for _ in range(600))
    folder.write("in.csv", "\n".join(map(",".join, [TEXTS + NUMBERS, *rows])))
    folder.write("shared.py", FUNCTIONS)
    folder.pipeline(*STEPS[name])
    outcomes = []

    def stacked(*arguments):
        outcomes.append(stacking.stacked(*arguments))
        return outcomes[-1]

    with patch.object(kernels, "stacked", stacked):
        found = outcome(folder, "in.csv", 2000)
    assert any(outcomes) == (name != "results of several classes")
    assert found == outcome(folder, "in.csv", 2000, lift=False)
