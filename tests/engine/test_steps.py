"""What each kind of step does, in both lanes."""

from contextlib import nullcontext

import pytest

from rowlift.model.errors import RunError
from rowlift.runtime.summary import summary
from tests.support import SMALL_CHUNKS, field_step, row_step

PEOPLE = "name,age\n" + "ann,30\nbob,\ncy,7\n" * 5
AGE = {"schema": {"fields": {"age": {"type": "int"}}}}


@pytest.fixture
def people(folder):
    """Gives the first three records and all rejects of a pipeline."""
    folder.write("in.csv", PEOPLE)

    def run(*steps):
        folder.pipeline(*steps)
        return folder.both_lanes("in.csv")

    return run


def column(records, name):
    return [record.get(name, "absent") for record in records[:3]]


def test_each_function_sees_the_changes_before_it(people):
    step = field_step("name", "return value.upper()")
    step["fields"] |= field_step("tag", "return row['name'] + '!'", new=True)["fields"]
    records, _ = people(step)
    assert records[0] == {"name": "ANN", "age": "30", "tag": "ANN!"}


def test_changes_to_the_row_stick(people):
    records, _ = people(field_step("name", "row['was'] = value; del row['age']; return 1"))
    assert records[0] == {"name": 1, "was": "ann"}


def test_a_failure_on_null_says_so_and_names_the_line(people):
    records, rejects = people(AGE, field_step("age", "return value + 1"))
    assert column(records, "age") == [31, 8, 31]
    assert rejects[0]["record"] == {"name": "bob", "age": None}
    assert (rejects[0]["line"], rejects[0]["step"]) == (3, "step 2")
    (error,) = rejects[0]["errors"]
    assert (error["field"], error["code"]) == ("age", "exception")
    assert "TypeError" in error["message"] and "`nulls: skip`" in error["message"]


def test_nulls_can_be_skipped(people):
    records, rejects = people(AGE, field_step("age", "return value + 1", nulls="skip"))
    assert (column(records, "age"), rejects) == ([31, None, 8], [])


def test_when_leaves_other_values_and_gives_a_new_field_null(people):
    when = {"code": "def filter(value, row): return row['name'] == 'bob'"}
    records, _ = people(
        field_step("name", "return value * 2", when=when),
        field_step(
            "note", "return 'x'", new=True, when={"code": "def filter(v, r): return r['age']"}
        ),
    )
    assert column(records, "name") == ["ann", "bobbob", "cy"]
    assert column(records, "note") == ["x", None, "x"]


@pytest.mark.parametrize("result", ["'old'", "True", "1.0"])
def test_a_typed_field_keeps_its_type(people, result):
    records, rejects = people(AGE, field_step("age", f"return {result} if value == 30 else value"))
    assert column(records, "age") == [None, 7, None]
    assert {reject["errors"][0]["code"] for reject in rejects} == {"type"}


@pytest.mark.parametrize("returns", ["string", "any"])
def test_returns_changes_the_type(people, returns):
    records, _ = people(AGE, field_step("age", "return str(value)", returns=returns))
    assert column(records, "age") == ["30", "None", "7"]


def test_an_int_stands_for_a_float(people, folder):
    people({"schema": {"fields": {"age": "double"}}}, field_step("age", "return value or 0"))
    assert '"age":0.0' in folder.read("out.jsonl")


def test_an_entry_may_change_a_type_and_later_functions_follow_it(people):
    cast = {"fields": {"age": {"type": "cast-data-type", "parameters": {"toDataType": "string"}}}}
    records, _ = people(AGE, cast, field_step("age", "return value + 'y'", nulls="skip"))
    assert column(records, "age") == ["30y", None, "7y"]


def test_results_that_fit_no_column_come_out_exactly(people):
    records, _ = people(
        AGE, field_step("big", "return 0.5 if row['age'] is None else row['age'] ** 20", new=True)
    )
    assert column(records, "big") == [30**20, 0.5, 7**20]


def test_a_filter_goes_by_truthiness(people):
    records, _ = people(row_step("filter", "return row['age']"))
    assert column(records, "name") == ["ann", "cy", "ann"]


def test_a_transformer_fans_out_filters_and_rejects(people, folder):
    body = "return {'ann': [row, row], 'bob': [], 'cy': None}[row['name']]"
    records, rejects = people(
        row_step("transformer", body), field_step("name", "return value + '!'")
    )
    assert column(records, "name") == ["ann!"] * 3
    assert "returned None" in rejects[0]["errors"][0]["message"]
    tally = folder.run("in.csv").destinations["output"]
    assert (tally.added, tally.written, tally.filtered, tally.rejected) == (5, 10, 5, 5)


@pytest.mark.parametrize("ending", ["raise SystemExit(3)", "return transform(value, row)"])
def test_exiting_or_recursing_rejects_only_that_record(people, ending):
    records, rejects = people(field_step("name", f"if value != 'cy': return value\n{ending}"))
    assert (len(records), len(rejects)) == (10, 5)


def test_a_schema_reports_its_fields_and_rules_together(people):
    rule = {"name": "long name", "code": "def filter(row): return len(row['name']) > 2"}
    _, rejects = people(
        {"schema": {"fields": {"age": {"type": "int", "min": 18}}, "rules": [rule]}}
    )
    assert [error["field"] for error in rejects[0]["errors"]] == ["age", None]
    assert "long name" in rejects[0]["errors"][1]["message"]


def test_stateful_functions_meet_each_record_in_turn(folder):
    folder.write("in.csv", PEOPLE)
    folder.write(
        "in_turn.py",
        """
        last = {}
        def note(value, row):
            last["name"] = value
            return value
        def recall(value, row):
            return last["name"]
        """,
    )
    folder.pipeline(
        {"fields": {"name": {"function": "in_turn:note"}}},
        {"fields": {"age": {"function": "in_turn:recall"}}},
    )
    records, _ = folder.both_lanes("in.csv")
    assert [record["age"] for record in records] == [record["name"] for record in records]


def test_a_result_does_not_change_with_the_state_that_it_came_from(people):
    code = "seen = []\ndef transform(v, row):\n  seen[:] = [*seen[-2:], v]\n  return seen"
    records, _ = people(
        {"fields": {"name": {"code": code}}}, row_step("filter", "return row['age'] == '7'")
    )
    assert records[0]["name"] == ["ann", "bob", "cy"]


def test_dedupe_can_keep_the_last_across_chunks(folder):
    folder.write("in.csv", "key,n\n" + "".join(f"{n % 3},{n}\n" for n in range(50)))
    last = {"filter": {"type": "dedupe", "parameters": {"fields": ["key"], "keep": "last"}}}
    fussy = field_step("n", "assert value not in ('5', '48'); return int(value)")
    folder.pipeline(field_step("key", "assert row['n'] != '49'; return value"), last, fussy)
    records, rejects = folder.both_lanes("in.csv")
    assert [record["n"] for record in records] == [46, 47]
    assert [reject["line"] for reject in rejects] == [50, 51]


class TestPaths:
    def run(self, folder, records, *steps):
        folder.write("in.jsonl", records)
        folder.pipeline(*steps)
        return folder.both_lanes("in.jsonl", columns=False)

    def test_reach_into_records_and_lists_and_leave_the_rest(self, folder):
        given = [{"a": {"b": [{"c": "x"}, {}, {"c": "y"}]}}, {"a": None}, {"a": {"b": 3}}, {}]
        records, _ = self.run(folder, given, field_step("a.b[].c", "return value.upper()"))
        assert records == [{"a": {"b": [{"c": "X"}, {}, {"c": "Y"}]}}, *given[1:]]

    def test_a_literal_key_wins(self, folder):
        given = [{"a.b": 1, "a": {"b": 1}}]
        records, _ = self.run(folder, given, field_step("a.b", "return value + 1"))
        assert records == [{"a.b": 2, "a": {"b": 1}}]

    def test_new_creates_the_parents(self, folder):
        records, _ = self.run(folder, [{}], field_step("a.b", "return 1", new=True))
        assert records == [{"a": {"b": 1}}]

    def test_a_reject_names_the_element_and_keeps_the_original(self, folder):
        given = [{"n": [1, 0]}]
        _, rejects = self.run(folder, given, field_step("n[]", "return 2 // value"))
        assert (rejects[0]["errors"][0]["field"], rejects[0]["record"]) == ("n[1]", given[0])

    def test_values_shared_between_fields_or_records_change_once(self, folder):
        records, _ = self.run(
            folder,
            [{"a": {"n": 1}}],
            field_step("b", "return row['a']", new=True),
            row_step("transformer", "return [row, {**row}]"),
            field_step("a.n", "return value + 1"),
        )
        assert records == [{"a": {"n": 2}, "b": {"n": 1}}] * 2


class TestAMissingField:
    def test_fails_on_the_header_with_the_nearest_name(self, people):
        with pytest.raises(RunError, match=r'(?s)no field "nmae".*did you mean "name"'):
            people(field_step("nmae", "return '*'"))

    def test_fails_when_no_record_has_it(self, folder):
        folder.write("in.jsonl", [{"customer": {"email": "a@b"}}] * 20)
        folder.pipeline(field_step("customer.emial", "return '*'"))
        with pytest.raises(RunError, match=r'did you mean "customer\.email"'):
            folder.run("in.jsonl", "out.jsonl", SMALL_CHUNKS)
        assert "out.jsonl" not in folder.names()

    def test_fails_after_a_rename(self, people):
        rename = {"type": "rename-field", "parameters": {"newFieldName": "who"}}
        with pytest.raises(RunError, match='"name"'):
            people({"fields": {"name": rename}}, field_step("name", "return '*'"))

    def test_fails_for_any_one_of_several_inputs(self, folder):
        folder.write("in/1.jsonl", [{"email": "a"}])
        folder.write("in/2.jsonl", [{"e-mail": "b"}])
        folder.pipeline(field_step("email", "return '*'"))
        with pytest.raises(RunError, match=r"2\.jsonl"):
            folder.run("in")

    @pytest.mark.parametrize("source", ["in.csv", "in.jsonl"])
    @pytest.mark.parametrize(
        "entry",
        [
            {"type": "not-equal", "parameters": {"field": "nmae", "value": "ann"}},
            {"type": "dedupe", "parameters": {"fields": ["nmae"]}},
        ],
    )
    def test_fails_when_a_parameter_names_it(self, folder, source, entry):
        folder.write(source, PEOPLE if source == "in.csv" else [{"name": "ann"}])
        folder.pipeline({"filter": entry})
        with pytest.raises(RunError, match='did you mean "name"'):
            folder.run(source)

    def test_passes_if_optional(self, people):
        records, _ = people(field_step("phone", "return '*'", optional=True))
        assert records[0] == {"name": "ann", "age": "30"}

    @pytest.mark.parametrize("filtered", [False, True])
    def test_passes_if_one_late_record_has_it(self, folder, filtered):
        folder.write("in.jsonl", [{"n": 1}] * 40 + [{"n": 2, "email": "a"}])
        keep = row_step("filter", f"return row['n'] == 1 or {not filtered}")
        folder.pipeline(keep, field_step("email", "return '*'"))
        records, _ = folder.both_lanes("in.jsonl")
        assert records[-1] == ({"n": 1} if filtered else {"n": 2, "email": "*"})


def test_names_in_functions_match_the_header_loosely(folder):
    folder.write("in.csv", "NAME, Country \n" + "ann,no\n" * 20)
    folder.pipeline(field_step("name", "return value + row['country'].strip()"))
    records, _ = folder.both_lanes("in.csv")
    assert records[0]["name"] == "annno"


def test_an_empty_output_has_the_header_that_records_would_have(folder):
    folder.write("in.csv", PEOPLE)
    drop = {"fields": {"age": {"type": "drop-field"}}}
    folder.pipeline(drop, field_step("tag", "return 1", new=True), row_step("filter", "return 0"))
    folder.run("in.csv", "out.csv")
    assert folder.read("out.csv") == "name,tag\n"


@pytest.mark.parametrize("header", ["e-mail", "emails", "E_Mail"])
def test_a_schema_field_that_the_header_spells_otherwise_fails_the_run(folder, header):
    folder.write("in.csv", f"id,{header}\n1,a\n")
    folder.pipeline({"schema": {"fields": {"email": "string"}, "extra_fields": "drop"}})
    with pytest.raises(RunError, match=f'rename the field to "{header}"'):
        folder.run("in.csv")


def test_other_absent_schema_fields_are_named_in_the_summary(folder):
    folder.write("in.csv", "address1,quantity\na,x\n")
    folder.pipeline({"schema": {"fields": {"address2": "string", "qty": "int"}}})
    assert "lacks these optional fields of the schema: address2, qty" in summary(
        folder.run("in.csv")
    )


@pytest.mark.parametrize("source", ["in.csv", "in.jsonl"])
@pytest.mark.parametrize("name, fails", [("emial", True), ("email_id", False), ("email2", False)])
def test_datacater_code_creates_a_field_unless_its_name_is_a_slip(folder, source, name, fails):
    folder.write(source, "email\na\n" if source == "in.csv" else [{"email": "a"}])
    code = {"code": "def transform(value, row): return '*'"}
    field = {"transform": {"key": "user-defined-transformation", "config": code}}
    folder.write("p.yaml", [{"spec": {"steps": [{"kind": "Field", "fields": {name: field}}]}}])
    with pytest.raises(RunError, match='has "email"') if fails else nullcontext():
        folder.run(source)
    assert folder.records("out.jsonl") == ([] if fails else [{"email": "a", name: "*"}])


def test_a_numpy_scalar_stands_for_its_python_value(people):
    clip = field_step("age", "import numpy; return numpy.clip(value, 0, 9)", nulls="skip")
    records, _ = people(AGE, clip)
    assert column(records, "age") == [9, None, 7]


@pytest.mark.parametrize(
    "steps, field",
    [
        ([field_step("a.b.c", "return float('nan')")], "a.b.c"),
        ([field_step("a.b.c", "return {1}"), field_step("a.d", "return 1.5")], "a.b.c"),
        ([field_step("a", "return value | {'d': {1}}"), field_step("a.b.c", "return 2.5")], "a.d"),
        ([field_step("a.b.c", "return 2.5"), field_step("a", "return value | {'d': {1}}")], "a.d"),
        ([field_step("a.b.c", "row['a']['d'] = float('inf'); return 1")], "a.d"),
        ([field_step("a.e[]", "return float('nan')"), field_step("a.d", "return 1.5")], "a.e[0]"),
    ],
)
def test_what_json_cannot_hold_is_found_wherever_a_nested_step_put_it(folder, steps, field):
    folder.write("in.jsonl", '{"a":{"b":{"c":1},"d":2,"e":[3]}}\n')
    folder.pipeline(*steps)
    records, (reject,) = folder.both_lanes("in.jsonl", columns=False)
    assert (records, reject["errors"][0]["field"]) == ([], field)


@pytest.mark.parametrize(
    "step",
    [
        {"schema": {"fields": {"id": "long", "a": {"type": "int", "min": 1}, "b": "date"}}},
        {
            "schema": {
                "fields": {"a": "long"},
                "rules": [row_step("filter", "return row['b']")["filter"]],
            }
        },
        field_step("a", "return str(1 // int(value)) + row['b']"),
        row_step("filter", "return 1 // int(row['a']) and row['b'].strip()"),
    ],
)
def test_rows_that_repeat_a_bad_value_each_get_their_own_reject(folder, step):
    firsts = ["1", "0", "1", "x", "1", "١", "1", "1", "1", " 1_0", "1"]
    seconds = ["2024-01-31"] * 5 + ["", "2024-02-30"]
    lines = (f"{n},{firsts[n % 11]},{seconds[n % 7]}\n" for n in range(3000))
    folder.write("in.csv", "id,a,b\n" + "".join(lines))
    folder.pipeline(step)
    outcomes = []
    for lift in False, True:
        report = folder.run("in.csv", "out.jsonl", "limits.chunk_bytes=64KiB", lift=lift)
        outcomes.append((folder.read("out.jsonl"), folder.read("rejects.jsonl"), report.reasons))
    assert outcomes[0] == outcomes[1]
    assert report.functions[0].lifted and 500 < report.rejected < 2000
