"""Each kind of validation passes on good data and fails on bad."""

import json
import threading

import pytest

from rowlift import generate
from rowlift.config.tasks import load_plan
from rowlift.model.errors import PipelineError, RunError
from tests.io.net.stub import Stub, answer


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def outcomes(folder, content, *overrides):
    """The checks of a run, which must fail just if one of them does."""
    plan, reports, failed = (
        load_plan(folder.write("plan.yaml", json.dumps(content)), overrides),
        [],
        False,
    )
    try:
        generate.run(plan, seed=1, workers=1, on_progress=reports.append)
    except RunError as error:
        assert "validations failed" in error.cause
        failed = True
    assert failed == any(not it.passed for it in reports[-1].checks)
    return reports[-1].checks


def source(name, *validations, type="json", **options):
    connection = {"type": type, "options": {"path": f"{name}.{type}"} | options}
    return {"name": name, "connection": connection, "validations": list(validations)}


def checked(folder, records, *validations, **others):
    for name, rows in {"data": records, **others}.items():
        folder.write(f"{name}.json", rows)
    return outcomes(folder, {"dataSources": [source("data", *validations), *map(source, others)]})


FIELD_CHECKS = [
    ({"type": "equal", "value": 2021}, [2021, 2021], [2022, 2020]),
    ({"type": "equal", "value": "it's \\ `x`"}, ["it's \\ `x`"] * 2, ["its"] * 2),
    ({"type": "null"}, [None, None], [1, 2]),
    ({"type": "contains", "value": "et"}, ["peter", "et"], ["paul", "e t"]),
    ({"type": "unique"}, [1, 2], [1, 1]),
    ({"type": "lessThan", "value": 2.5}, [1, 2], [2.5, 3]),
    ({"type": "lessThan", "value": 2, "strictly": False}, [1, 2], [3, 4]),
    ({"type": "greaterThan", "value": -1}, [0, 2], [-1, -2]),
    ({"type": "between", "min": 1, "max": 2}, [1, 2], [0, 3]),
    ({"type": "in", "values": ["a", "b"]}, ["a", "b"], ["c", "A"]),
    ({"type": "matches", "regex": "^A\\d$"}, ["A1", "A2"], ["Ad", "A11"]),
    ({"type": "matchesList", "regexes": ["a", "b"]}, ["ab", "ba"], ["a", "b"]),
    ({"type": "matchesList", "regexes": ["a", "b"], "matchAll": False}, ["a", "b"], ["c", ""]),
    ({"type": "startsWith", "value": "a"}, ["ab", "a"], ["ba", ""]),
    ({"type": "endsWith", "value": "a"}, ["ba", "a"], ["ab", ""]),
    ({"type": "size", "size": 1}, [[1], [2]], [[], [1, 2]]),
    ({"type": "lessThanSize", "value": 2}, [[1], []], [[1, 2], [1, 2, 3]]),
    ({"type": "greaterThanSize", "size": 1, "strictly": False}, [[1], [1, 2]], [[], []]),
    ({"type": "lengthEqual", "value": 2}, ["ab", "éé"], ["a", "abc"]),
    ({"type": "lengthBetween", "min": 1, "max": 2}, ["a", "ab"], ["", "abc"]),
    ({"type": "luhnCheck"}, ["4111111111111111", "79927398713"], ["4111111111111112", "x"]),
    ({"type": "hasType", "value": "string"}, ["a", "b"], [1, 2]),
    ({"type": "hasTypes", "values": ["long", "double"]}, [1, 2], ["a", "b"]),
    ({"type": "isIncreasing"}, [9, 10], [1, 1]),
    ({"type": "isDecreasing", "strictly": False}, [1, 1], [1, 2]),
    ({"type": "isJsonParsable"}, ['{"a": 1}', "[]"], ["{a", ""]),
    (
        {"type": "matchJsonSchema", "schema": "id STRING, amount DOUBLE"},
        ['{"id": "a", "amount": 1.5}'] * 2,
        ['{"id": "a", "amount": "x"}', '{"id": "a"}'],
    ),
    (
        {"type": "matchDateTimeFormat", "format": "dd/MM/yyyy"},
        ["31/01/2024"] * 2,
        ["31/02/2024", "x"],
    ),
    ({"type": "distinctInSet", "values": [1, 2, 3]}, [1, 2], [1, 4]),
    ({"type": "distinctContainsSet", "values": [1]}, [1, 2], [2, 3]),
    ({"type": "distinctEqual", "values": [1, 2]}, [2, 1], [1, 1]),
    ({"type": "maxBetween", "min": 2, "max": 3}, [1, 2], [2, 4]),
    ({"type": "minBetween", "min": 2, "max": 3}, [2, 9], [1, 2]),
    ({"type": "sumBetween", "min": 3, "max": 3}, [1, 2], [3, 3]),
    ({"type": "meanBetween", "min": 1.5, "max": 1.5}, [1, 2], [1, 1]),
    ({"type": "medianBetween", "min": 2, "max": 2}, [1, 3], [2, 3]),
    ({"type": "stdDevBetween", "min": 1.4, "max": 1.5}, [1, 3], [1, 4]),
    ({"type": "mostCommonValueInSet", "values": ["200.0"]}, [200.0, 200.0], [1.5, 1.5]),
    ({"type": "uniqueValuesProportionBetween", "min": 0.4, "max": 0.6}, [1, 1], [1, 2]),
    ({"type": "quantileValuesBetween", "quantileRanges": {"0.1": [[1, 1]]}}, [0, 10], [1, 11]),
    ({"type": "quantileValuesBetween", "quantileRanges": {"0.9": [9, 9]}}, [0, 10], [1, 11]),
]


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize("good", [True, False])
def test_each_check_of_a_field(folder, good, negate):
    columns = {f"f-{at}": it[1 if good else 2] for at, it in enumerate(FIELD_CHECKS)}
    rows = [{name: values[at] for name, values in columns.items()} for at in (0, 1)]
    validations = [
        {"field": name, "validation": [it[0] | {"negate": negate}]}
        for name, it in zip(columns, FIELD_CHECKS, strict=True)
    ]
    found = checked(folder, rows, *validations)
    assert len(found) == len(FIELD_CHECKS)
    assert [it for it in found if it.passed != (good != negate) or "that " in it.found] == []


ORDERS = [
    {"id": 1, "account": "A", "amount": 10, "by": {"name": "Ada"}},
    {"id": 2, "account": "A", "amount": 30, "by": {"name": "Ada"}},
    {"id": 3, "account": "B", "amount": 5, "by": {"name": "Bo"}},
    {"id": 4, "account": "C", "amount": None, "by": {"name": "Cy"}},
]
ACCOUNTS = [
    {"account": "A", "balance": 40, "name": "Ada"},
    {"account": "B", "balance": 5, "name": "Bo"},
    {"account": "D", "balance": 0, "name": "Di"},
]


def upstream(validation, **keys):
    return {
        "upstreamDataSource": "accounts",
        "joinFields": ["account"],
        "validation": validation,
    } | keys


def count(number):
    return {"aggType": "count", "aggExpr": f"count == {number}"}


def by_account(expression):
    return {"groupByFields": ["account"], "aggExpr": expression}


PAIRS = [
    ({"expr": "amount <= 30"}, {"expr": "amount < 30"}),
    ({"expr": "CASE WHEN id > 9 THEN false END"}, {"expr": "amount > 5"}),
    ({"expr": "length(by.name) > 1"}, {"expr": "length(by.name) > 2"}),
    ({"expr": "amount < 6", "errorThreshold": 2}, {"expr": "amount < 6", "errorThreshold": 1}),
    ({"expr": "amount < 6", "errorThreshold": 0.5}, {"expr": "amount < 6", "errorThreshold": 0.49}),
    (
        {"expr": "amount > 5", "preFilterExpr": "account == 'A'"},
        {"expr": "amount > 5", "preFilterExpr": "id > 1"},
    ),
    ({"unique": ["account", "amount"]}, {"unique": ["account", "by.name"]}),
    (count(4), count(5)),
    (count(2) | {"preFilterExpr": "id < 3"}, count(4) | {"preFilterExpr": "id < 3"}),
    ({"aggExpr": "count(amount) == 3"}, {"aggExpr": "max(amount) > 0", "preFilterExpr": "id > 9"}),
    (by_account("count <= 2"), by_account("count == 1")),
    (by_account("`sum(amount)` <= 40"), by_account("sum(amount) < 40")),
    (by_account("max(amount) - min(amount) <= 20"), by_account("avg(amount) < 20")),
    (by_account("account == 'A' OR count == 1"), by_account("size(collect_set(amount)) == 1")),
    (
        {"fieldNameType": "fieldCountEqual", "count": 4},
        {"fieldNameType": "fieldCountEqual", "count": 3},
    ),
    tuple({"fieldNameType": "fieldCountBetween", "minCount": it, "maxCount": 5} for it in (4, 5)),
    tuple({"fieldNameType": "fieldNameMatchSet", "names": ["by", it]} for it in ("id", "key")),
    tuple(
        {"fieldNameType": "fieldNameMatchOrder", "names": it}
        for it in (list(ORDERS[0]), list(ORDERS[0])[:3])
    ),
    (
        upstream({"expr": "accounts_name == by.name"}),
        upstream({"expr": "accounts.balance == amount"}),
    ),
    (upstream(count(5)), upstream(count(4))),
    (upstream({"expr": "account IS NOT NULL"}), upstream({"expr": "id IS NOT NULL"})),
    (upstream(count(3), joinType="inner"), upstream(count(0), joinType="anti")),
    (upstream(count(4), joinType="left_outer"), upstream(count(4), joinType="leftsemi")),
    (upstream(count(12), joinType="cross", joinFields=None), upstream(count(3), joinType="right")),
    (
        upstream(count(0), joinType="anti", preFilterExpr="id < 4"),
        upstream(count(0), joinType="anti"),
    ),
    tuple(
        upstream(
            {
                "groupByCols": ["account", "accounts_balance"],
                "aggExpr": f"sum(amount) {it} accounts_balance",
            },
            joinFields=["expr:lower(account) == lower(accounts_account)"],
        )
        for it in ("==", "<")
    ),
    tuple(
        upstream(
            upstream({"expr": f"accounts.balance {it} tiers_limit"}, upstreamDataSource="tiers")
        )
        for it in ("<", ">")
    ),
]


def test_each_kind_of_validation(folder):
    every = [it for pair in PAIRS for it in pair]
    found = checked(
        folder, ORDERS, *every, accounts=ACCOUNTS, tiers=[{"account": "A", "limit": 50}]
    )
    assert len(found) == len(every)
    assert [it for at, it in enumerate(found) if it.passed == at % 2 or "that " in it.found] == []


def test_a_validation_that_cannot_be_computed_fails(folder):
    found = checked(
        folder, ORDERS, {"expr": "amuont > 0"}, {"expr": "amount + 1"}, {"expr": "nope(id)"}
    )
    assert [it.passed for it in found] == [False] * 3
    assert (found[0].found, found[0].examples) == (
        'that there is no field "amuont"',
        ('did you mean "amount"?',),
    )


@pytest.mark.parametrize(
    ("validation", "cause"),
    [
        ({"expr": "amount <"}, "syntax error"),
        ({}, 'has no "expr"'),
        ({"exrp": "id > 0"}, 'unknown key "exrp"'),
        ({"expr": "id > 0", "errorTreshold": 1}, 'unknown key "errorTreshold"'),
        ({"expr": "id > 0", "errorThreshold": -1}, "a number from 0"),
        ({"field": "id", "validation": [{"type": "positive"}]}, 'cannot be "positive"'),
        ({"field": "id", "validation": [{"type": "between", "min": 1}]}, 'has no "max"'),
        ({"field": "id", "validation": []}, "is empty"),
        (upstream(count(1)), 'there is no data source "accounts"'),
    ],
)
def test_a_mistake_stops_the_run_before_anything_is_written(folder, validation, cause):
    step = {"name": "s", "fields": [{"name": "id"}], "validations": [validation]}
    with pytest.raises(PipelineError, match=cause):
        outcomes(folder, {"dataSources": [source("data") | {"steps": [step]}]})
    assert folder.names() == ["plan.yaml"]


def test_a_condition_that_is_never_true_or_false_fails(folder):
    found = checked(
        folder, ORDERS, {"expr": "account < 100"}, {"expr": None}, {"aggExpr": "id > 0"}
    )
    assert [it.found for it in found if not it.passed] == [
        *["that it is null for every record"] * 2,
        'that a group has many values of "id"',
    ]


def test_a_filter_that_is_never_true_or_false_fails(folder):
    filters = "account < 100", "id < 0"
    found = checked(folder, ORDERS, *({"expr": "id < 0", "preFilterExpr": it} for it in filters))
    assert [it.passed for it in found] == [False, True]


def test_missing_and_unreadable_data_fail(folder):
    (missing,) = outcomes(folder, {"dataSources": [source("data", count(0))]})
    assert (missing.check, missing.passed) == ("data to validate", False)
    unreadable, counted = checked(folder, '{"id": 1}\n{"id": \n{"id": 3}\n', count(2))
    assert (unreadable.passed, unreadable.found, counted.passed) == (False, "1", True)


def test_numbers_in_a_csv_file_are_numbers_and_codes_are_text(folder):
    folder.write("data.csv", f"n,x,code,long,note\n9,1.5,007,{10**20},\n10,2,7,{10**20 + 1},a\n")
    rules = (
        "max(n) == 10",
        "sum(x) == 3.5",
        "count(DISTINCT code) == 2",
        "count(DISTINCT long) == 2",
        "count(note) == 1",
    )
    data = source("data", *({"aggExpr": it} for it in rules), type="csv", header=True)
    assert [it.passed for it in outcomes(folder, {"dataSources": [data]})] == [True] * 5


FIELDS = [
    {"name": "n", "type": "int", "options": {"incremental": 1}},
    {"name": "tier", "options": {"oneOf": ["a", "b"]}},
    {"name": "price", "type": "decimal(8,2)", "static": "0.10"},
    {"name": "at", "type": "timestamp", "static": "2024-03-09 10:00:00"},
    {"name": "gone", "type": "int", "options": {"enableNull": True, "nullProb": 1}},
]
NESTED = [
    {"name": "tags", "type": "map<string,int>", "options": {"mapMinSize": 1, "mapMaxSize": 1}},
    {"name": "lines", "type": "array", "options": {"arrayMinLen": 1}, "fields": FIELDS[3:4]},
]


@pytest.mark.parametrize(
    ("type", "options"),
    [
        ("csv", {}),
        ("csv", {"path": "parts", "header": True, "sep": ";", "partitionBy": "tier"}),
        ("csv", {"path": "parts", "partitionBy": "tier"}),
        ("json", {"path": "parts", "partitions": 2}),
        ("parquet", {}),
        ("orc", {}),
        ("delta", {"partitionBy": "tier"}),
        ("iceberg", {"table": "shop.items"}),
    ],
)
def test_what_a_step_wrote_is_validated_in_its_own_types(folder, type, options):
    pytest.importorskip({"delta": "deltalake", "iceberg": "pyiceberg"}.get(type, "json"))
    rules = ["max(n) == 12", "sum(price) == 1.2", "hour(max(at)) == 10", "count(gone) == 0"]
    rules += ["min(tier) == 'a' AND typeof(max(at)) == 'timestamp'"]
    nested = type not in ("csv", "json")
    rules += ["max(size(tags)) == 1 AND min(year(lines[0].at)) == 2024"] * nested
    validations = [{"aggExpr": it} for it in (*rules, "count == 0")]
    step = {
        "name": "s",
        "count": {"records": 12},
        "fields": FIELDS + NESTED * nested,
        "validations": validations,
    }
    found = outcomes(
        folder, {"dataSources": [source("data", type=type, **options) | {"steps": [step]}]}
    )
    assert [it for it in found if not it.passed] == found[-1:]
    assert found[-1].found == "count(*) 12"


def test_a_failure_is_status_1_and_shows_records_and_leaves_the_data(folder):
    folder.write(
        "task/t.yaml",
        """
        name: t
        steps:
          - name: s
            options: {path: out.csv, header: true}
            count: {records: 9}
            fields: [{name: tag, static: "<b>"}, {name: n, type: int, options: {incremental: 1}}]
        """,
    )
    folder.write("plan/p.yaml", "tasks: [{name: t, dataSourceName: csv}]\nvalidations: [small]")
    folder.write(
        "validation/v.yaml",
        """
        name: small
        dataSources:
          csv:
            - options: {path: out.csv}
              validations: [{expr: n < 8, description: Small}, {expr: n > 0}]
        """,
    )
    done = folder.command("generate plan/p.yaml --report report.html")
    assert done.returncode == 1
    assert "s: 1 of 2 validations passed on 9 records in out.csv" in done.stderr
    assert (
        'v.yaml:5: expected Small (n < 8); found 2 of 9 records fail\n    n 8, tag "<b>"\n'
        in done.stderr
    )
    assert len(folder.read("out.csv").splitlines()) == 10
    assert "n 9, tag &quot;&lt;b&gt;&quot;" in folder.read("report.html")

    plan = load_plan("plan/p.yaml", ["flags.enableGenerateData=false"])
    with pytest.raises(RunError):
        generate.run(plan, report_path="report.json")
    report = json.loads(folder.read("report.json"))
    assert (report["steps"], [it["passed"] for it in report["suites"][0]["run"]["checks"]]) == (
        [],
        [False, True],
    )
    off = generate.run(load_plan("plan/p.yaml", ["flags.enableValidation=false"]))
    assert "nothing is validated" in off.warnings[0]


def waiting(wait, retries=200):
    wait = wait | {"maxRetries": retries, "waitBeforeRetrySeconds": 0.02}
    return {"waitCondition": wait, "validations": [count(2)]}


@pytest.mark.parametrize(
    "wait", [{"path": "done"}, {"expr": "id == 2"}, {"url": "", "statusCodes": [202]}]
)
def test_validations_wait_for_their_condition(folder, wait):
    def finish():
        folder.write("next.json", ORDERS[:2]).replace(folder.path / "data.json")
        folder.write("done", "")
        server.script(answer(202))

    with Stub() as server:
        wait = wait | ({"url": server.url} if "url" in wait else {})
        (never,) = checked(folder, ORDERS[:1], waiting(wait, 1))
        assert (never.passed, never.found.endswith("after 2 tries")) == (False, True)
        plan = {"dataSources": [source("data", waiting(wait))]}
        threading.Timer(0.2, finish).start()
        assert [it.passed for it in outcomes(folder, plan)] == [True]


def test_a_pause_comes_before_the_data_is_read(folder, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda it: it == 30 and folder.write("data.json", ORDERS[:2]))
    assert checked(folder, [], waiting({"pauseInSeconds": 30}))[0].passed


def test_the_example_that_has_every_kind(folder, shared):
    examples = shared / "conformance/data-caterer/data/custom/validation"
    rows = [{"account_id": "A", "amount": 5, "name": "Peter Pan", "year": 2021}]
    first = [{"account_id": "A", "balance": 5.5, "customer_details": {"name": "Peter Pan"}}]
    folder.write("app/src/test/resources/sample/json/txn-gen/part.json", rows)
    folder.write("my_first_json.json", first)
    folder.write("my_third_json.json", [{"account_id": "A"}])
    plan = {"dataSources": [source("my_first_json"), source("my_third_json")]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VALIDATION_FOLDER_PATH", str(examples / "all"))
        found = outcomes(folder, plan)
    assert "".join("+" if it.passed else "-" for it in found) == "++++++----+++++--"
