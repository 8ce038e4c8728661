"""What `sql` and `expect` make of records that are mixed, empty or concealed."""

from datetime import UTC, date, datetime

import polars as pl
import pyarrow as pa
import pytest

import rowlift
from rowlift.model.errors import RunError
from rowlift.runtime.summary import summary
from tests.support import row_step


def test_a_query_needs_records_with_fields():
    with pytest.raises(RunError, match='step "step 1": the records have no fields'):
        rowlift.Pipeline().sql("select count(*) from input").apply([{}])


def test_a_query_finds_the_text_in_a_field_of_mixed_types():
    records = [
        {"v": 10, "ab": '"kept"', "in": {"a b": [[1], ["é"]], "n": 1}},
        {"v": 'n/"a"', "ab": None, "in": None},
    ]
    done = rowlift.Pipeline().sql("from input").apply(records)
    assert done.data == [
        {"v": "10", "ab": '"kept"', "in": {"a b": [["1"], ["é"]], "n": 1}},
        records[1],
    ]
    assert "queried as text at step 1" in str(done.report)
    with pytest.raises(rowlift.RunFailed, match="found 1 row"):
        rowlift.Pipeline().expect({"sql": "from input where v like 'n/%'"}).apply(records)


def test_a_query_refuses_fields_that_differ_only_in_case():
    records = [{"name": "a", "Name": "b", "n": 1, "odd": {"": 1}}, {"odd": {"": "x"}}]
    for query in 'select "Name" from input', "from input":
        with pytest.raises(RunError, match='cannot tell the field "name" from "Name"'):
            rowlift.Pipeline().sql(query).apply(records)
    nested = [{"in": it} for it in (*records, {"name": 1})]
    with pytest.raises(RunError, match='cannot tell the field "name" from "Name"'):
        rowlift.Pipeline().sql('select "in"."Name" from input').apply(nested)
    for query, given in ("sum(n)", records), ('sum("in".n)', nested):
        done = rowlift.Pipeline().sql(f"select {query} as n from input").apply(given)
        assert done.data == [{"n": 1}]


@pytest.mark.parametrize(("most", "failing"), [(0, 3), (1, 1), (2, 0), ("40%", 2), ("70%", 0)])
def test_repeats_are_counted_for_each_group(most, failing):
    groups = {"a": [1, 1], None: [1, 1, 2, 3], "c": [1, 1, 1], "d": [1, 2]}
    records = [{"g": key, "v": it} for key, values in groups.items() for it in values]
    try:
        check = {"unique": "v", "by": "g", "max": most}
        report = rowlift.Pipeline().expect(check).apply(records).report
    except rowlift.RunFailed as failure:
        report = failure.report
    (checked,) = report.checks
    assert (checked.passed, checked.found) == (not failing, f"{failing} of 4 groups fail")
    assert any('g "c"' in it for it in checked.examples) == (failing in (1, 2))


def test_a_query_has_its_totals_when_no_record_names_the_fields(folder):
    folder.write("in.jsonl", [{"v": 1, "w": 2}])
    none = row_step("filter", "return False")
    folder.pipeline(none, {"sql": "select count(v) as n, sum(input.w) as s from input"})
    assert "1 by merging" in summary(folder.run("in.jsonl"))
    assert folder.records("out.jsonl") == [{"n": 0, "s": None}]
    with pytest.raises(rowlift.RunFailed, match="found 1 row"):
        rowlift.Pipeline().expect({"sql": "select 1 from input having count(v) = 0"}).apply([])
    for query in "from input where v > 1", "select year(v) from input":
        assert rowlift.Pipeline().sql(query).apply([]).data == []


@pytest.mark.parametrize(
    "value", [date(2027, 1, 2), datetime(2027, 1, 2), datetime(2027, 1, 2, tzinfo=UTC)]
)
def test_a_bound_in_time_need_not_be_spelled_as_its_field_is(value):
    bounds = {"min": "2027-01-01", "equals": "2027-01-02T01:00+01:00", "max": "2027-01-02T00:01"}
    passing = rowlift.Pipeline().expect({"last": "t", **bounds})
    assert passing.apply([{"t": value}]).data == [{"t": value}]
    fine = pa.table({"t": pa.array([5], pa.timestamp("ns"))})
    assert rowlift.Pipeline().expect({"last": "t", "min": "1970-01-01"}).apply(fine).data == fine
    with pytest.raises(rowlift.RunFailed, match="1 of 1 checks failed"):
        rowlift.Pipeline().expect({"last": "t", "min": "2027-01-03"}).apply([{"t": value}])


def test_a_check_shows_no_value_that_a_later_step_conceals():
    pipeline = rowlift.Pipeline().expect({"unique": "mail"}).field("mail", "mask")
    with pytest.raises(rowlift.RunFailed, match=r"mail \(concealed\)") as failure:
        pipeline.apply([{"mail": "ann@example.com"}] * 2)
    assert "ann" not in str(failure.value.report.as_dict())


def test_a_check_sees_records_before_later_steps_change_them():
    def grow(row):
        row["tags"].append(row["n"])
        return row

    pipeline = rowlift.Pipeline().expect({"count_distinct": "tags", "equals": 1}).transformer(grow)
    frame = pl.DataFrame({"n": range(4000), "tags": [[1]] * 4000})
    assert pipeline.apply(frame).data["tags"][-1].to_list() == [1, 3999]
