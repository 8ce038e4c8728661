"""Each function of the test corpus through its kernel, beside the loop that runs it unlifted."""

import random
import re
import statistics
import time
from datetime import date, timedelta
from decimal import Decimal
from functools import partial

import polars as pl

from rowlift.engine.lift import NotLiftable, lift_field, lift_filter, lift_record
from rowlift.model.columns import Table, column_of
from rowlift.model.functions import Loaded
from tests.corpus import CASES

ROWS = 40_000
SLOWEST = 8
_SPREAD = 0.9
"""The least share of sample rows that must still be accepted once a column is varied."""


def varied(value, draw):
    """A value of the same shape, so that it takes the same path through most functions."""

    def other(found):
        run = found[0]
        if run.isdigit():
            return run[:-3] + "".join(str(draw.randint(0, int(it))) for it in run[-3:])
        letters = "".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=len(run) - 1))
        return run[0] + (letters.upper() if run.isupper() else letters)

    if isinstance(value, str):
        return re.sub("[0-9]+|[A-Za-z]{3,}", other, value)
    if isinstance(value, date):
        return value - timedelta(draw.randrange(9000))
    if type(value) in (int, Decimal):
        return value + draw.randrange(int(abs(value)) + 1)
    return round(value * draw.uniform(0.5, 1.5), 4) if type(value) is float else value


class Watched(dict):
    """A row that notes the fields that are read, or that all may be."""

    def __init__(self, row, read):
        super().__init__(row)
        self._read = read

    def __getitem__(self, name):
        self._read.add(name)
        return super().__getitem__(name)

    def get(self, name, default=None):
        self._read.add(name)
        return super().get(name, default)

    def items(self):
        self._read.update(self)
        return super().items()

    def values(self):
        return [value for _, value in self.items()]


def call(case, row):
    return case.function(row.get(case.field), row) if case.field else case.function(row)


def accepts(case, row):
    try:
        call(case, row)
    except Exception:
        return False
    return True


def table_for(case, height, seed):
    """Rows that the function accepts, with only the columns that it needs, varied if it allows."""
    draw, read = random.Random(seed), set()
    samples = [row for row in case.rows if accepts(case, Watched(row, read))] or case.rows
    names = [name for name in samples[0] if name in read or case.role == "record"]
    columns = {}
    for name in names or samples[0]:
        trials = [row | {name: varied(row[name], draw)} for row in samples * 20]
        allowed = sum(accepts(case, row) for row in trials) >= _SPREAD * len(trials)
        cells = [samples[at % len(samples)][name] for at in range(height)]
        columns[name] = [varied(it, draw) for it in cells] if allowed and name in read else cells
    order = draw.sample(range(height), height)
    shuffled = {name: column_of([cells[at] for at in order]) for name, cells in columns.items()}
    return Table(shuffled, height)


def in_python(case, table):
    function, field, results = case.function, case.field, []
    for row in table.rows():
        try:
            results.append(function(row.get(field), row) if field else function(row))
        except Exception:
            continue
    if case.role == "field":
        return column_of(results)
    if case.role == "filter":
        return pl.Series(list(map(bool, results)))
    records = [it for it in results if isinstance(it, dict)] or [{}]
    return [column_of([record.get(key) for record in records]) for key in records[0]]


def kernel_for(case, table):
    function = Loaded(case.function)
    if case.role == "field":
        return lift_field(function, case.field, table)
    return (lift_filter if case.role == "filter" else lift_record)(function, table)


def lifted(case, kernel, table):
    doubtful = kernel.run(table).doubtful
    if doubtful is not None:
        in_python(case, table.take(doubtful.arg_true()))


def least_cpu(work, repeat):
    taken = []
    for _ in range(repeat):
        started = time.process_time()
        work()
        taken.append(time.process_time() - started)
    return min(taken)


def speed_up(case, height, seed, repeat):
    """None if the function does not lift."""
    try:
        kernel_for(case, Table({k: column_of([r[k] for r in case.rows]) for k in case.rows[0]}, 0))
        table = table_for(case, height, seed)
        kernel = kernel_for(case, table)
    except NotLiftable:
        return None
    # A kernel settles on its way of working during its first two tables.
    ours = least_cpu(partial(lifted, case, kernel, table), repeat + 2)
    return least_cpu(partial(in_python, case, table), repeat) / ours


def run(settings):
    height = max(100, round(ROWS * settings.scale))
    timed = {case.name: speed_up(case, height, settings.seed, settings.repeat) for case in CASES}
    ratios = {name: ratio for name, ratio in timed.items() if ratio is not None}
    print(f"\ncorpus: {len(CASES)} functions on {height:,} rows, by processor time")
    print(f"  {len(ratios)} lift ({len(ratios) / len(CASES):.0%})")
    print(f"  median speed {statistics.median(ratios.values()):.2f}x a Python loop; the slowest:")
    for name in sorted(ratios, key=ratios.get)[:SLOWEST]:
        print(f"  {name:<40}{ratios[name]:6.2f}x")
    print(f"  floor 1.00x: {'met' if min(ratios.values()) >= 1 else 'MISSED'}", flush=True)
