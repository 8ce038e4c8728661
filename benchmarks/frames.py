"""`Pipeline.apply` on data in memory, beside Polars `map_elements`, pandas `apply` and a loop.

Everything runs in this process, on data that is already loaded, after one call to warm up.
"""

import statistics
import time
from datetime import date
from functools import partial

import polars as pl
from polars.testing import assert_frame_equal

import rowlift
from benchmarks import inputs
from benchmarks.peers import map_elements, pandas_apply
from benchmarks.workloads import ORDERS

MAP_ELEMENTS, PANDAS, LOOP = "Polars map_elements", "pandas apply", "plain loop"
FLOORS = {MAP_ELEMENTS: 2, PANDAS: 10}
ENOUGH_SECONDS = 30
SMALL_CALLS = 50


class Order(rowlift.Schema):
    id: int
    qty: int = rowlift.field(min=1)
    price: float
    ordered: date
    paid: bool


def with_polars(frame):
    return map_elements.apply(ORDERS, frame.filter(pl.col("qty") >= 1, pl.col("country") != "XX"))


def with_pandas(frame):
    frame = frame[(frame["qty"] >= 1) & (frame["country"] != "XX")]
    for step in ORDERS.steps:
        frame[step.field] = pandas_apply.applied(step, frame)
    return frame


def with_loop(records):
    functions = [(step.field, step.load()) for step in ORDERS.steps]
    kept = [dict(row) for row in records if row["qty"] >= 1 and row["country"] != "XX"]
    for row in kept:
        for field, function in functions:
            row[field] = function(row[field], row)
    return kept


def with_rowlift(data):
    """A call with a pipeline of its own, since one compiles anew when its input's types change."""
    pipeline = (
        rowlift.Pipeline("orders")
        .schema(Order)
        .filter(lambda row: row["country"] != "XX")
        .fields({step.field: step.load() for step in ORDERS.steps})
    )
    return lambda: pipeline.apply(data).data


def calls_on(frame, *, lists):
    pandas = frame.to_pandas(date_as_object=False)
    calls = {
        "rowlift, Polars": with_rowlift(frame),
        "rowlift, pandas": with_rowlift(pandas),
        "rowlift, Arrow": with_rowlift(frame.to_arrow()),
        MAP_ELEMENTS: partial(with_polars, frame),
        PANDAS: partial(with_pandas, pandas),
    }
    if lists:
        records = frame.to_dicts()
        calls |= {
            "rowlift, list": with_rowlift(records),
            LOOP: partial(with_loop, records),
        }
    return calls


def compare(calls):
    expected = calls[MAP_ELEMENTS]()
    if expected.is_empty():
        raise SystemExit("no records were left to compare")
    for name, call in calls.items():
        try:
            found = pl.DataFrame(call()).cast({"ordered": pl.Date})
            assert_frame_equal(found, expected, check_exact=True)
        except AssertionError as error:
            raise SystemExit(f"{name} and {MAP_ELEMENTS} disagree: {error}") from None


def race(calls, repeat):
    """The median seconds of each. They take turns, so that drift affects all alike."""
    times = {name: [] for name in calls}
    for _ in range(repeat):
        for name, call in calls.items():
            if sum(times[name]) > ENOUGH_SECONDS:
                continue
            started = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median_low(taken) for name, taken in times.items()}


def run(settings):
    full = max(100, round(ORDERS.rows * settings.scale))
    for rows in sorted({100, max(100, full // 100), full}):
        large = rows == full > 100
        calls = calls_on(inputs.frame(ORDERS.data, rows, settings.seed), lists=not large)
        compare(calls)
        times = race(calls, SMALL_CALLS if rows == 100 else settings.repeat)
        print(f"\nframes: {rows:,} rows of orders in memory; the results agree")
        print(f"  {'':<35}{'map_elements':>14}{'pandas':>9}")
        for name, taken in sorted(times.items(), key=lambda item: item[1]):
            ratios = f"{times[MAP_ELEMENTS] / taken:13.2f}x{times[PANDAS] / taken:8.2f}x"
            print(f"  {name:<22}{taken * 1000:10,.2f} ms{ratios}")
        slowest = max(taken for name, taken in times.items() if name.startswith("rowlift"))
        for peer, floor in FLOORS.items() if large else ():
            verdict = "met" if times[peer] / slowest >= floor else "MISSED"
            print(f"  floor {floor}x {peer}: {verdict}", flush=True)
