"""Nested schemas and `explode` give the same records, types and rejects in either lane."""

import os
import pickle
import random
from datetime import date

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowlift
from rowlift.engine import exploding
from rowlift.engine.fan_outs import FanOuts
from tests.support import field_step, row_step

SEEDS = range(int(os.environ.get("ROWLIFT_NESTED_SEEDS", "12")))
LEAVES = [
    (pa.int64(), range(-1, 40), [{"type": "int", "min": 0}, {"type": "double"}, {"type": "long"}]),
    (pa.int16(), range(9), [{"type": "int", "default": 7}, {"type": "string"}]),
    (pa.float64(), [0.5, -0.0, 2.0], [{"type": "double"}, {"type": "double", "max": 3}]),
    (pa.string(), [*"0123456789" * 4, " 7", "x"], [{"type": "int"}, {"type": "string"}]),
    (pa.date32(), [date(2024, 2, 29)], [{"type": "date"}, {"type": "date", "required": True}]),
]


def shape(draw, depth, listed=None):
    """An Arrow type, a function that makes its values, and a schema's field for them."""
    if depth and draw.random() < 0.6:
        parts = {name: shape(draw, depth - 1) for name in "abc"[: draw.randint(1, 3)]}
        kind = pa.struct({name: it[0] for name, it in parts.items()})
        fields = {name: it[2] for name, it in parts.items() if name == "a" or draw.random() < 0.8}
        field = {
            "fields": fields | ({"other": {"type": "int"}} if draw.random() < 0.2 else {}),
            "extra_fields": draw.choice(["keep", "drop"]),
            "add_missing": draw.random() < 0.3,
        }

        def make():
            return {name: it[1]() for name, it in parts.items()}
    else:
        kind, values, fields = draw.choice(LEAVES)
        field = dict(draw.choice(fields))

        def make():
            return draw.choice(values)

    def single():
        return None if draw.random() < 0.02 else make()

    if not (draw.random() < 0.3 if listed is None else listed):
        return kind, single, field
    field.pop("default", None)
    field |= draw.choice([{}, {"min_elements": 1}, {"max_elements": 3}, {"null_elements": False}])

    def several():
        size = draw.choices([None, 0, 1, 2, 3, 4], [1, 1, 20, 20, 10, 1])[0]
        return None if size is None else [single() for _ in range(size)]

    return pa.list_(kind), several, field | {"array": True}


def drawn(seed, rows=200):
    draw = random.Random(seed)
    shapes = {"one": shape(draw, 2), "many": shape(draw, 2, listed=True)}
    columns = {name: pa.array([it[1]() for _ in range(rows)], it[0]) for name, it in shapes.items()}
    schema = {"fields": {name: it[2] for name, it in shapes.items()}}
    return pa.table({"id": range(rows)} | columns), {"schema": schema}


def explode(field, **parameters):
    return {"transformer": {"type": "explode", "parameters": {"field": field, **parameters}}}


def same_in_both_lanes(folder, table, *steps):
    """The lifted run's report and its rejects."""
    pq.write_table(table, folder.path / "in.parquet")
    folder.pipeline(*steps)
    outcomes = []
    for lift in False, True:
        report = folder.run("in.parquet", "out.parquet", "limits.chunk_bytes=4000", lift=lift)
        written = pq.read_table(folder.path / "out.parquet")
        rejects = folder.records("rejects.jsonl")
        outcomes.append((written.schema, repr(written.to_pylist()), rejects, report.destinations))
    assert outcomes[0] == outcomes[1]
    return report, rejects


@pytest.mark.parametrize("seed", SEEDS)
def test_nested_schemas(folder, seed):
    report, rejects = same_in_both_lanes(folder, *drawn(seed))
    (function,) = report.functions
    assert function.lifted
    assert function.fallback == pytest.approx(len(rejects) / 200)


@pytest.mark.parametrize("seed", SEEDS)
def test_explode(folder, seed):
    steps = [
        row_step("filter", "return row['id'] % 11 != 0"),
        explode("many", empty=["keep", "drop"][seed % 2]),
        field_step("id", "return 1000 // (value % 7)"),
    ]
    report, rejects = same_in_both_lanes(folder, drawn(seed)[0], *steps)
    assert (report.functions[1].lifted, report.functions[1].fallback) == (True, 0)
    assert any("siblings" in str(it) for it in rejects)


@pytest.mark.parametrize(
    "between",
    [
        field_step("id", "return value"),
        row_step("transformer", "return [row, row] if row['id'] % 2 else row"),
        row_step("filter", "row['keep'].append(1)\nreturn True"),
        {"filter": {"type": "dedupe", "parameters": {"fields": ["id", "grid"], "keep": "last"}}},
    ],
)
def test_explode_twice(folder, between):
    grid = [[[at, 1], [], None, [at % 5]][: at % 5] for at in range(60)]
    table = pa.table({"id": range(60), "grid": grid, "keep": [[0]] * 60})
    steps = explode("grid"), between, explode("grid"), field_step("grid", "return 9 // value")
    report, rejects = same_in_both_lanes(folder, table, *steps)
    assert report.functions[0].lifted
    assert rejects


def test_a_huge_result_is_left_to_python(folder, monkeypatch):
    monkeypatch.setattr(exploding, "_MOST_BYTES", 1000)
    report, _ = same_in_both_lanes(folder, drawn(0)[0], explode("many"))
    assert not report.functions[0].lifted


def test_fan_outs_that_were_put_off_survive_pickling():
    early, late = FanOuts(), FanOuts()
    early.add((3, ()), None, b'[{"a":1},{"a":2}]')
    late.put_off(lambda origins: [((3, ()), b'[{"a":1},{"a":2}]')])
    found = pickle.loads(pickle.dumps(late)).siblings((3, (1,)), None)
    assert found == early.siblings((3, (1,)), None) != ()


@pytest.mark.parametrize("kind", [pa.table, pl.from_arrow])
@pytest.mark.parametrize("seed", SEEDS[:2])
def test_frames(folder, kind, seed):
    table, schema = drawn(seed, 3000)
    for step in schema, explode("many"):
        folder.pipeline(step)
        pipeline = rowlift.load(folder.path / "p.yaml")
        plain, lifted = (pipeline.apply(kind(table), lift=it, workers=1) for it in (False, True))
        assert lifted.data.schema == plain.data.schema
        assert lifted.data.equals(plain.data)
        assert list(lifted.rejects) == list(plain.rejects)
        assert lifted.report.functions[0].lifted
