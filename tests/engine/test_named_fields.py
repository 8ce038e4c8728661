"""A step that names a field reaches it in every record that has it, or the record is a reject."""

import json
from collections import deque, namedtuple
from types import MappingProxyType, SimpleNamespace

import pandas as pd
import pyarrow as pa
import pytest

import rowlift
from rowlift.model.errors import PipelineError, RunError
from rowlift.runtime.summary import summary
from tests.support import SMALL_CHUNKS, field_step, row_step

SECRET = "ada@example.org"
HIDDEN = "*" * len(SECRET)


def entry(kind, key, **parameters):
    return {kind: {"type": key, "parameters": parameters}}


def on(name, key, /, optional=False, **parameters):
    return {"fields": {name: {"type": key, "parameters": parameters, "optional": optional}}}


def schema(fields, **keys):
    return {"schema": {"fields": fields, **keys}}


def run(folder, rows, *steps):
    """The records, and the first code of each reject."""
    folder.write("in.jsonl", rows)
    folder.pipeline(*steps)
    outcomes = []
    for lift in False, True:
        report = folder.run("in.jsonl", "out.jsonl", SMALL_CHUNKS, lift=lift)
        codes = [it["errors"][0]["code"] for it in folder.records("rejects.jsonl")]
        outcomes.append((folder.records("out.jsonl"), codes, report.lacking))
    assert outcomes[0] == outcomes[1]
    return outcomes[0][:2]


def shapes(value):
    return {
        "customer.email": [
            {"customer": [{"email": value}]},
            {"customer": {"Email": value}},
            {"CUSTOMER ": {"email": value}},
        ],
        "cards[].no": [{"cards": {"no": value}}, {"cards": [[{"no": value}], {"No": value}]}],
        "tags[]": [{"tags": value}],
        "email": [{"Email": value}],
    }


PLAIN = {"customer": {"email": "a"}, "cards": [{"no": "a"}], "tags": ["a"], "email": "a"}


@pytest.mark.parametrize("name", shapes(""))
def test_a_mask_follows_its_field_into_another_shape(folder, name):
    assert run(folder, shapes(SECRET)[name], on(name, "mask")) == (shapes(HIDDEN)[name], [])


@pytest.mark.parametrize("name", shapes(""))
@pytest.mark.parametrize(
    "step",
    [
        lambda name: on(name, "uppercase"),
        lambda name: field_step(name, "return 'x'"),
        lambda name: entry("filter", "not-empty", field=name),
        lambda name: entry("filter", "dedupe", fields=[name]),
        lambda name: entry("filter", "dedupe", fields=[name], keep="last"),
        lambda name: entry("transformer", "select", fields=[name], missing="null"),
        lambda name: on("n", "replace-field", fieldName=name),
        lambda name: schema({name: "string"}),
    ],
)
def test_any_other_step_rejects_it(folder, name, step):
    odd = [it | {"n": 1} for it in shapes(SECRET)[name]]
    records, codes = run(folder, [PLAIN | {"n": 1}, *odd], step(name))
    assert (len(records), codes) == (1, ["shape"] * len(odd))


@pytest.mark.parametrize("key", ["mask", "hash", "drop-field", "trim"])
def test_json_text_in_the_way_is_rejected_if_it_may_hold_the_field(folder, key):
    whole = json.dumps({"email": SECRET})
    texts = [whole, whole[:-1], json.dumps(whole), f" [{whole}]", whole.replace("em", r"\u0065m")]
    harmless = [{"customer": it} for it in ("[deleted]", "no email", '{"id": 1}', 7, None)]
    rows = [PLAIN, *({"customer": it} for it in texts), *harmless]
    records, codes = run(folder, rows, on("customer.email", key))
    assert (records[1:], codes) == (harmless, ["shape"] * len(texts))


def test_records_without_the_field_do_not_hide_it_in_later_ones(folder):
    def rows(value):
        lacking = [{"a": {"b": {"n": 1}}}] * 2
        beside = {"b": {"n": 1}}
        odd = [{"a": beside, "A": {"b": {"c": value}}}, {"a": beside | {"b.c": value}}]
        return [*lacking, *odd, {"a": beside, "a.b.c": value}]

    folder.write("in.jsonl", rows(SECRET))
    folder.pipeline(on("a.b.c", "mask"))
    folder.run("in.jsonl")
    assert folder.records("out.jsonl") == rows(HIDDEN)


def test_keys_with_dots_are_reached_at_any_depth(folder):
    def rows(value):
        return [
            {"a.b": {"c": value}},
            {"a": {"b.c": value}},
            {"a.b.c": value, "a": {"b": {"c": value}}},
        ]

    assert run(folder, rows(SECRET), on("a.b.c", "mask")) == (rows(HIDDEN), [])
    assert run(folder, rows("x")[:2], on("a.b.c", "uppercase")) == (rows("X")[:2], [])


def test_a_result_that_json_cannot_hold_is_rejected_under_such_a_key_too(folder):
    step = field_step("a.b.c", "return float('nan')")
    assert run(folder, [{"a": {"b.c": 1}}], step) == ([], ["not_finite"])


def test_two_spellings_that_the_pipeline_names_are_two_fields(folder):
    steps = field_step("t", "return 1"), field_step("T", "return 2")
    assert run(folder, [{"t": 0}, {"T": 0}], *steps) == ([{"t": 1}, {"T": 2}], [])
    steps = on("Email", "trim"), on("email", "mask")
    assert run(folder, [{"Email": SECRET}], *steps) == ([{"Email": HIDDEN}], [])


@pytest.mark.parametrize(
    ("name", "both"),
    [
        ("email", {"email": "a", "Email": SECRET}),
        ("customer.email", {"customer": {"email": "a", "EMAIL ": SECRET}}),
        ("customer.email", {"customer": {"email": "a"}, "Customer": {"email": SECRET}}),
        ("customer.email", {"customer.email": "a", "Customer.Email": SECRET}),
        ("cards[].no", {"cards": [{"no": "a", "No": SECRET}]}),
    ],
)
def test_a_second_spelling_beside_the_masked_one_is_rejected(folder, name, both):
    records, codes = run(folder, [PLAIN, both, PLAIN, both], on(name, "mask"))
    assert (len(records), codes) == (2, ["shape"] * 2)


def test_a_second_spelling_in_a_table_passes_only_if_the_pipeline_names_it(folder):
    folder.write("in.csv", "email,Email\n" + "a,b\n" * 9)
    folder.pipeline(on("email", "mask"))
    records, rejects = folder.both_lanes("in.csv")
    assert (records, len(rejects)) == ([], 9)
    for step in schema({"Email": "string"}), on("Email", "trim"):
        folder.pipeline(step, on("email", "drop-field"))
        assert folder.both_lanes("in.csv") == ([{"Email": "b"}] * 9, [])


def test_a_mask_enters_the_arrays_in_which_pandas_holds_lists():
    frame = pa.table({"cards": [[{"no": SECRET}], []]}).to_pandas()
    mixed = pd.DataFrame({"cards": [*frame["cards"], [{"no": SECRET}], deque([{"no": SECRET}])]})
    masked = rowlift.Pipeline().field("cards[].no", "mask")
    hidden = [{"no": HIDDEN}]
    assert list(map(list, masked.apply(mixed).data["cards"])) == [hidden, [], hidden, hidden]
    assert masked.apply(frame.to_dict("records")).data[0] == {"cards": hidden}
    assert frame["cards"][0][0] == {"no": SECRET}


@pytest.mark.parametrize(
    "make", [SimpleNamespace, namedtuple("Customer", "email"), lambda **it: MappingProxyType(it)]
)
def test_an_object_that_holds_the_field_and_is_no_dict_is_rejected(make):
    rows = [PLAIN, {"customer": make(email=SECRET)}]
    result = rowlift.Pipeline().field("customer.email", "mask").apply(rows)
    assert (len(result.data), [it["errors"][0]["code"] for it in result.rejects]) == (1, ["shape"])


def test_a_nearly_equal_key_is_rejected_by_a_mask_unless_it_is_declared(folder):
    rows = [{"email": SECRET}, {"e-mail": "x"}]
    assert run(folder, rows, on("email", "mask")) == ([{"email": HIDDEN}], ["missing_field"])
    steps = schema({"e-mail": "string"}), on("email", "mask")
    assert run(folder, rows, *steps) == ([{"email": HIDDEN}, rows[1]], [])


def test_a_flat_table_with_another_spelling_is_masked_in_the_column_lane(folder):
    folder.write("in.jsonl", [{"Email": SECRET, "n": n} for n in range(9)])
    folder.pipeline(on("email", "mask"))
    assert folder.both_lanes("in.jsonl") == ([{"Email": HIDDEN, "n": n} for n in range(9)], [])


def test_a_field_is_not_created_beside_the_one_that_it_should_hide(folder):
    step = {"fields": {"email": {"type": "replace-constant", "parameters": {"value": "x"}}}}
    step["fields"]["email"]["new"] = True
    rows = [{"Email": SECRET}, {"emails": 1}, {"n": 1}, {"n": 1}]
    expected = [{"Email": "x"}, *(it | {"email": "x"} for it in rows[1:])]
    assert run(folder, rows, step) == (expected, [])
    assert run(folder, rows[:1] * 9 + rows[2:] * 9, step) == (
        expected[:1] * 9 + expected[2:] * 9,
        [],
    )


def test_the_records_that_lacked_each_field_are_counted(folder):
    rows = [PLAIN, *[{"customer": None, "n": 1}] * 3, *[{"email": "a"}] * 20]
    steps = on("customer.email", "mask"), on("email", "trim"), on("phone", "mask", optional=True)
    run(folder, rows, *steps, entry("filter", "empty", field="n"))
    report = folder.run("in.jsonl")
    assert report.as_dict()["lacking"] == {
        "step 1": {"customer.email": 23},
        "step 2": {"email": 3},
        "step 3": {"phone": 24},
        "step 4": {"n": 21},
    }
    assert "\n  23 records lacked customer.email at step 1\n" in summary(report)


def test_a_misspelt_parameter_fails_the_run_after_a_reshaping_step_too(folder):
    steps = entry("transformer", "flatten"), entry("filter", "empty", field="customer.emial")
    with pytest.raises(RunError, match=r'did you mean "customer\.email"'):
        run(folder, [PLAIN], *steps)


class TestEntries:
    def test_explode(self, folder):
        rows = [{"lines": {"data": [1, 2], "n": 2}}, {"lines": {"data": []}}, {"id": 3}]
        lines = [{"data": 1, "n": 2}, {"data": 2, "n": 2}, {"data": None}]
        step = entry("transformer", "explode", field="lines.data")
        assert run(folder, rows, step) == ([*({"lines": it} for it in lines), {"id": 3}], [])

    def test_explode_takes_one_list(self, folder):
        with pytest.raises(PipelineError, match=r'explode "a" first, and then "a\.b"'):
            run(folder, [{}], entry("transformer", "explode", field="a[].b"))

    def test_select_of_columns_with_dots_is_lifted(self, folder):
        folder.write("in.csv", "a.b,c\n" + "1,2\n" * 9)
        folder.pipeline(entry("transformer", "select", fields=["a.b"]))
        assert folder.run("in.csv", "out.jsonl", SMALL_CHUNKS).functions[0].lifted
        assert folder.records("out.jsonl") == [{"a.b": "1"}] * 9

    def test_paths_do_not_hold_a_run_to_one_process(self, folder):
        steps = (
            entry("transformer", "explode", field="a.b"),
            entry("transformer", "select", fields=["a.b"]),
        )
        run(folder, [{"a": {"b": [1]}}], *steps)
        assert not any(it.stateful for it in folder.run("in.jsonl").functions)

    def test_select(self, folder):
        row = {"z": 0, "cust": {"ssn": 1, "id": 2}, "items": [{"sku": 3, "cost": 4}], "n": 5}
        step = entry("transformer", "select", fields=["n", "cust.id", "items[].sku"])
        (record,), codes = run(folder, [row, row | {"cust": {}}], step)
        assert json.dumps(record) == '{"n": 5, "cust": {"id": 2}, "items": [{"sku": 3}]}'
        assert codes == ["missing_field"]

    @pytest.mark.parametrize(
        ("missing", "row", "expected"),
        [
            ("null", {"n": 1}, {"cust": {"id": None}}),
            ("null", {"cust": {"ssn": 1}}, {"cust": {"id": None}}),
            ("null", {"cust.name": 1}, {"cust.id": None}),
            ("skip", {"cust": {"ssn": 1}}, {}),
            ("reject", {"cust": None}, {"cust": None}),
        ],
    )
    def test_select_of_an_absent_path(self, folder, missing, row, expected):
        step = entry("transformer", "select", fields=["cust.id"], missing=missing)
        assert run(folder, [row], step) == ([expected], [])

    @pytest.mark.parametrize(("keep", "kept"), [("first", [0, 1]), ("last", [1, 2])])
    def test_dedupe(self, folder, keep, kept):
        rows = [{"a": {"id": key}, "n": n} for n, key in enumerate([7, 8, 7])]
        step = entry("filter", "dedupe", fields=["a.id"], keep=keep)
        assert run(folder, rows, step) == ([rows[it] for it in kept], [])

    def test_a_condition(self, folder):
        rows = [{"a": {"b": 2}}, {"a.b": 2}, {"a": {"b": 2}, "a.b": 0}, {"a": 2}]
        step = entry("filter", "greater-than", field="a.b", value=1)
        assert run(folder, rows, step) == (rows[:2], [])

    def test_a_path_through_a_list_reads_as_a_list(self, folder):
        rows = [{"items": [{"sku": "a"}, {"sku": it}]} for it in "bc"]
        step = entry("filter", "contain", field="items[].sku", value="c")
        assert run(folder, rows, step) == (rows[1:], [])

    def test_the_other_field_is_that_of_the_same_element(self, folder):
        row = {"tax": {"rate": 10}, "items": [{"price": 2, "qty": 3}, {"price": 5, "qty": 7}]}
        steps = [
            on("items[].price", "multiply-field", fieldName=it)
            for it in ("items[].qty", "tax.rate")
        ]
        (record,), _ = run(folder, [row], *steps)
        assert record == row | {"items": [{"price": 60, "qty": 3}, {"price": 350, "qty": 7}]}

    def test_lookup(self, folder):
        folder.write("t.csv", "k,v\nNO,Norway\n")
        step = on("to.name", "lookup", file="t.csv", key="k", value="v", field="to.code")
        (record,), _ = run(folder, [{"to": {"code": "NO", "name": None}}], step)
        assert record == {"to": {"code": "NO", "name": "Norway"}}

    def test_rename_and_drop(self, folder):
        steps = on("a[].b", "rename-field", newFieldName="c"), on("a[].d", "drop-field")
        assert run(folder, [{"a": [{"b": 1, "d": 2}]}], *steps) == ([{"a": [{"c": 1}]}], [])
        with pytest.raises(PipelineError, match='write "a"'):
            run(folder, [{"a": [1]}], on("a[]", "drop-field"))

    def test_a_destinations_own_transformer(self, folder):
        side = {"destination": {"path": "side.jsonl"}}
        step = entry("transformer", "select", fields=["a.b"]) | side
        rows = [{"a": {"b": 1, "c": 2}}, {"a": [{"b": 1}]}]
        assert run(folder, rows, step) == (rows, ["shape"])
        assert folder.records("side.jsonl") == [{"a": {"b": 1}}]


class TestSchemas:
    def test_a_path_is_converted_and_checked(self, folder):
        rows = [{"user": {"age": it}} for it in ("7", -5)] + [{"user.age": "8"}, {"user": None}]
        records, codes = run(folder, rows, schema({"user.age": {"type": "int", "min": 0}}))
        assert (records, codes) == ([{"user": {"age": 7}}, {"user.age": 8}, rows[3]], ["min"])

    def test_a_problem_names_its_element(self, folder):
        step = schema({"lines[].qty": {"type": "int", "required": True}})
        run(folder, [{"lines": [{"qty": 1}, {}]}], step)
        (reject,) = folder.records("rejects.jsonl")
        assert [(it["field"], it["code"]) for it in reject["errors"]] == [
            ("lines[1].qty", "required")
        ]

    def test_a_default_is_nested_unless_a_header_shows_columns(self, folder):
        step = schema({"a.b": {"type": "int", "default": 1}})
        assert run(folder, [{"n": 0}], step) == ([{"n": 0, "a": {"b": 1}}], [])
        folder.write("in.csv", "n\n" + "0\n" * 9)
        assert folder.both_lanes("in.csv") == ([{"n": "0", "a.b": 1}] * 9, [])

    @pytest.mark.parametrize(
        ("extra", "expected"),
        [
            ("drop", ([{"user": {"age": 1}}] * 2, [])),
            ("reject", ([{"user": {"age": 1}}], ["extra_fields"])),
        ],
    )
    def test_what_stands_beside_a_path_is_extra(self, folder, extra, expected):
        rows = [{"user": {"age": 1}}, {"user": {"age": 1, "ssn": 2}}]
        assert run(folder, rows, schema({"user.age": "int"}, extra_fields=extra)) == expected

    def test_a_spelling_is_settled(self, folder):
        rows = [{"a": {"day": it}} for it in ("31/01/2024", "03/04/2024")]
        records, _ = run(folder, rows, schema({"a.day": "date"}))
        assert records == [{"a": {"day": it}} for it in ("2024-01-31", "2024-04-03")]

    def test_a_struct_in_parquet(self, folder):
        import pyarrow.parquet as pq

        folder.write("in.jsonl", [{"user": {"age": it}} for it in ("7", "-5", "9")])
        folder.pipeline()
        folder.run("in.jsonl", "in.parquet")
        folder.pipeline(schema({"user.age": {"type": "int", "min": 0, "required": True}}))
        for source in "in.parquet", "in.jsonl":
            assert folder.run(source, "out.parquet", SMALL_CHUNKS).rejected == 1
            written = pq.read_table(folder.path / "out.parquet").to_pylist()
            assert written == [{"user": {"age": 7}}, {"user": {"age": 9}}]

    def test_a_nested_records_key_in_another_case(self, folder):
        step = schema({"user": {"fields": {"age": {"type": "int", "default": 0}}}})
        assert run(folder, [{"user": {"Age": -5}}], step) == ([], ["shape"])


class TestAdviceOnNulls:
    def message(self, folder, step):
        run(folder, [{"a": None, "b": None}], step)
        return folder.records("rejects.jsonl")[0]["errors"][0]["message"]

    def test_is_given_where_the_null_is_the_cause(self, folder):
        assert "nulls: skip" in self.message(folder, field_step("a", "return value + 1"))

    @pytest.mark.parametrize(
        "step",
        [field_step("c", "return row['b'] + 1", new=True), field_step("a", "return row['c']")],
    )
    def test_is_not_given_for_a_new_field_or_another_cause(self, folder, step):
        assert "nulls" not in self.message(folder, step)


def test_a_later_step_sees_the_record_and_not_what_an_entry_was_shown(folder):
    steps = entry("filter", "not-empty", field="a.b"), row_step("filter", "return len(row) == 1")
    assert run(folder, [{"a": {"b": 1}}], *steps) == ([{"a": {"b": 1}}], [])


@pytest.mark.parametrize(
    ("path", "keys"), [("items[].card", "01"), ("items[].card", "xy"), ("items.card", "01")]
)
def test_a_mask_enters_an_object_that_stands_for_a_list(folder, path, keys):
    def order(card):
        return {"items": {key: {"card": card, "qty": 1} for key in keys}}

    plain = {"items": {"card": SECRET}}
    rows, codes = run(folder, [plain, order(SECRET), order(SECRET)], on(path, "mask"))
    assert (rows[1:], codes) == ([order(HIDDEN)] * 2, [])


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("email", {"email": SECRET, "e-mail": SECRET}),
        ("first_name", {"first_name": SECRET, "firstName": SECRET}),
        ("who.email", {"who": {"email": SECRET, "E_Mail": SECRET}}),
        ("who.email", {"who": {"email": SECRET}, "who_email": SECRET}),
    ],
)
def test_a_mask_rejects_a_second_spelling_with_other_punctuation(folder, name, row):
    assert run(folder, [row, row], on(name, "mask")) == ([], ["shape"] * 2)


def test_a_second_spelling_may_be_masked_too_and_a_leading_underscore_is_no_spelling(folder):
    row = {"email": SECRET, "e-mail": SECRET, "_email": "a"}
    rows, _ = run(folder, [row], on("email", "mask"), on("e-mail", "mask"))
    assert rows == [{"email": HIDDEN, "e-mail": HIDDEN, "_email": "a"}]
