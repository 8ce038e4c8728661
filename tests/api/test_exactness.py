"""What a caller's own Python would give."""

import decimal
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rowlift
from rowlift import Pipeline, use
from rowlift.model.errors import Problem
from tests.support import field_step

CENT = Decimal("0.01")


class Priced(rowlift.Schema):
    a: Decimal


def to_cents(value, row):
    return value.quantize(CENT)


def results(pipeline, cell, height=1, **options):
    return set(map(str, pipeline.apply(pl.DataFrame({"a": [cell] * height}), **options).data["a"]))


@pytest.mark.parametrize("parallel", [None, False], ids=["here", "worker"])
@pytest.mark.parametrize(("height", "lift"), [(1, True), (60_000, True), (60_000, False)])
def test_the_callers_rounding_holds_until_it_changes(parallel, height, lift):
    pipeline = Pipeline().schema(Priced).field("a", to_cents, parallel=parallel)
    with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
        assert results(pipeline, "0.125", height, lift=lift, workers=2) == {"0.13"}
    assert results(pipeline, "0.125", height, lift=lift, workers=2) == {"0.12"}


def test_it_holds_for_files_and_inline_code_but_not_for_built_ins(folder):
    step = field_step("a", "from decimal import Decimal\nreturn round(Decimal(value), 2)")
    source = folder.write("in.csv", "a\n0.125\n")
    with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
        rowlift.load(folder.pipeline(step)).run(source, folder.path / "out.csv")
        rounded = Pipeline().schema(Priced).field("a", use("round", precision=2))
        assert results(rounded, "0.125") == {"0.12"}
    assert folder.read("out.csv").split() == ["a", "0.13"]


def test_other_settings_reach_only_the_callers_functions():
    typed = Pipeline().schema(Priced)
    with decimal.localcontext(prec=3, traps=[decimal.FloatOperation]):
        assert results(typed.field("a", lambda value, row: value + 0), "1.2345") == {"1.23"}
        assert results(typed.field("a", use("add", value=0)), "1.2345") == {"1.2345"}
        assert typed.filter(lambda row: row["a"] > 0.5).apply([{"a": "1"}]).report.rejected == 1
        assert decimal.getcontext().prec == 3


@pytest.mark.parametrize("height", [1, 4000])
def test_nanoseconds_tell_records_apart(height, tmp_path):
    early, late = (pd.to_datetime([it] * height, unit="ns") for it in (100, 900))
    both = pd.DataFrame({"a": early.append(late)})
    assert len(Pipeline().filter("dedupe").apply(both).data) == 2
    both.to_parquet(tmp_path / "in.parquet")
    assert Pipeline().filter("dedupe").run(tmp_path / "in.parquet", tmp_path / "o.csv").written == 2
    later = Pipeline().filter(lambda row: row["b"] > row["a"])
    assert len(later.apply(pd.DataFrame({"a": early, "b": late})).data) == height


@pytest.mark.parametrize("height", [1, 4000])
def test_large_integers_stay_integers(height):
    wide = pl.DataFrame({"a": pl.Series([2**100] * height, dtype=pl.Int128)})
    after = Pipeline().field("a", lambda value, row: value + 1).apply(wide).data["a"]
    assert (after.dtype, after[0]) == (pl.Int128, 2**100 + 1)
    copy = Pipeline().field("b", lambda value, row: row["a"], new=True)
    unsigned = pa.table({"a": pa.array([2**64 - 1] * height, pa.uint64())})
    assert copy.apply(unsigned).data["b"].equals(unsigned["a"])
    assert copy.apply(pl.DataFrame(unsigned)).data["b"].dtype == pl.UInt64
    assert copy.apply(unsigned.to_pandas()).data["b"].dtype == "uint64"
    larger = Pipeline().field("b", lambda value, row: row["a"] + 1, new=True)
    assert repr(larger.apply(unsigned.to_pandas()).data["b"][0]) == repr(2**64)


def test_a_named_index_is_written_to_a_file(folder):
    frame = pd.DataFrame({"c": ["x", "x"], "d": [1, 1], "n": [1, 2]})
    for data, expected in [
        (frame.groupby(["c", "d"]).sum(), "c,d,n x,1,3"),
        (frame.set_index("c", drop=False), "c,d,n x,1,1 x,1,2"),
        (frame.set_index("n", append=True), "n,c,d 1,x,1 2,x,1"),
        (frame[1:], "c,d,n x,1,2"),
    ]:
        Pipeline().run(data, folder.path / "out.csv")
        assert folder.read("out.csv").split() == expected.split()


@pytest.mark.parametrize("width", [1, 100])
def test_select_matches_a_header_in_any_case(folder, width):
    names = [f"name{number}" for number in range(width)]
    source = folder.write("in.csv", f"{','.join(names).upper()},x\n{'1,' * width}2\n")
    Pipeline().transformer(use("select", fields=names)).run(source, folder.path / "out.jsonl")
    assert folder.records("out.jsonl") == [dict.fromkeys(names, "1")]


def test_a_drawn_salt_is_the_same_for_every_record(folder):
    code = "import os\nSALT = os.urandom(8).hex()\ndef transform(value, row): return SALT"
    pipeline = rowlift.load(folder.pipeline({"fields": {"a": {"code": code}}}))
    result = pipeline.limits(chunk_bytes=1024).apply([{"a": ""}] * 500, workers=2)
    assert len({row["a"] for row in result.data}) == 1


def test_a_problems_code_and_field_hide_secrets(monkeypatch):
    def refuse(value, row, config):
        if value:
            raise rowlift.Invalid(Problem(config["k"], config["k"], "no"))
        return value

    monkeypatch.setenv("SOME_TOKEN", "zq8vw3xk7yj")
    (reject,) = Pipeline().field("a", use(refuse, k="$SOME_TOKEN")).apply([{"a": 1}]).rejects
    assert reject["errors"] == [{"field": "a.***", "code": "***", "message": "no"}]


@pytest.mark.parametrize("key", ["append", "truncate-characters"])
def test_only_a_datacater_file_may_leave_a_parameter_unset(folder, key):
    with pytest.raises(rowlift.PipelineError, match="needs the parameter"):
        Pipeline().field("a", key)
    with pytest.raises(rowlift.PipelineError, match="needs the parameter"):
        rowlift.load(folder.pipeline({"fields": {"a": {"type": key}}}))
    step = f"{{kind: Field, fields: {{a: {{transform: {{key: {key}}}}}}}}}"
    pipeline = rowlift.load(folder.write("d.yaml", f"spec: {{steps: [{step}]}}"))
    assert pipeline.apply([{"a": "text"}]).data == [{"a": "text"}]
