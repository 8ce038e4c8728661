"""What `sql` fields do within a record, a block and a process."""

import os
import re
import subprocess
import sys
import uuid
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.generate.sql import check_sql, program
from rowlift.generate.sql.database import connection
from rowlift.generate.sql.functions import FUNCTIONS
from rowlift.generate.sql.scope import SUPPLIED
from rowlift.model.errors import PipelineError, Place, RunError
from rowlift.model.tasks import FieldSpec
from rowlift.model.types import Type
from tests.generate.test_sql_meaning import DOUBLE, INT, RECORD, TEXT, computed, struct, value_of

ROOT = Path(__file__).parents[2]
DATE, TIMESTAMP = Type("date"), Type("datetime")


def sql(name, expression, type=TEXT):
    place = Place("task.yaml", 7)
    return FieldSpec(name, type, {"sql": expression}, option_places={"sql": place})


def group(name, *fields):
    return FieldSpec(name).with_children(fields)


def many(name, *fields):
    return FieldSpec(name, Type("array", item=TEXT)).with_children(fields)


def draws(expression, type=DOUBLE, rows=2000, **more):
    fields = [FieldSpec("n", INT), sql("drawn", expression, type)]
    return computed(fields, {"n": range(rows), "drawn": [None] * rows}, **more)["drawn"].to_list()


def test_fields_are_computed_in_the_order_that_they_need():
    fields = [
        sql("label", "concat(inner.twice, '!')"),
        group("inner", sql("twice", "NEXT * 2", INT), FieldSpec("n", INT)),
        sql("next", "inner.n + 1", INT),
    ]
    assert computed(fields, [{"inner": {"n": 3}}, {"inner": None}]).to_dicts() == [
        {"label": "8!", "inner": {"twice": 8, "n": 3}, "next": 4},
        {"label": None, "inner": None, "next": None},
    ]


def test_a_whole_struct_waits_for_its_members():
    fields = [sql("json", "to_json(body)"), group("body", FieldSpec("n", INT), sql("m", "body.n"))]
    assert computed(fields, [{"body": {"n": 1}}])["json"].item() == '{"n":1,"m":"1"}'


def test_a_path_is_the_current_element_inside_its_array_and_a_list_outside():
    fields = [
        sql("total", "aggregate(lines, 0, (sum, it) -> sum + it.twice)", INT),
        sql("all", "lines.twice"),
        many(
            "lines",
            FieldSpec("qty", INT),
            sql("share", "lines.twice / total", DOUBLE),
            sql("twice", "Lines.QTY * 2", INT),
            sql("of", "concat(lines[0].qty, '/', size(lines))"),
        ),
    ]
    rows = computed(fields, [{"lines": [{"qty": 1}, {"qty": 3}, None]}, {"lines": []}, {}])
    assert rows["all"].to_list() == ["[2, 6, null]", "[]", None]
    rows = computed(fields, [{"lines": [{"qty": 1}, {"qty": 3}]}])
    assert rows["lines"].to_list() == [
        [
            {"qty": 1, "share": 0.25, "twice": 2, "of": "1/2"},
            {"qty": 3, "share": 0.75, "twice": 6, "of": "1/2"},
        ]
    ]


def test_arrays_within_arrays_see_each_current_element():
    path = "shop.orders.info.lines"
    lines = many("lines", FieldSpec("n", INT), sql("key", f"shop.orders.id || {path}.n"))
    orders = many("orders", FieldSpec("id"), sql("ns", f"{path}.n"), group("info", lines))
    given = [{"id": it, "info": {"lines": [{"n": 1}, {"n": 2}]}} for it in "ab"]
    first, second = computed([group("shop", orders)], [{"shop": {"orders": given}}]).item()[
        "orders"
    ]
    assert first["ns"] == "[1, 2]"
    assert second["info"]["lines"] == [{"n": 1, "key": "b1"}, {"n": 2, "key": "b2"}]


def test_a_field_inside_the_values_of_a_map():
    members = FieldSpec("n", INT), sql("next", "m.n + 1", INT)
    fields = [FieldSpec("m", Type("map", key=TEXT, item=TEXT)).with_children(members)]
    result = computed(fields, [{"m": [{"key": "k", "value": {"n": 1}}]}])
    assert result["m"].to_list() == [[{"key": "k", "value": {"n": 1, "next": 2}}]]


@pytest.mark.parametrize("name", ["from", "call", "order", "date", "values", "drop", "left", "end"])
def test_a_field_may_be_named_like_a_keyword(name):
    fields = [FieldSpec(name, INT), sql("result", f"case when {name} > 0 then {name} + 1 end", INT)]
    assert computed(fields, [{name: 1}])["result"].item() == 2


def test_odd_names_stay_names():
    fields = [group("a b", FieldSpec('it\'s "$0"', INT)), sql("*", "to_json(`a b`)")]
    assert computed(fields, [{"a b": {'it\'s "$0"': 1}}])["*"].item() == '{"it\'s \\"$0\\"":1}'


@pytest.mark.parametrize(
    ("expression", "type", "expected"),
    [
        ("price", INT, 19),
        ("'12'", Type("long"), 12),
        ("qty / 3", Type("decimal", precision=5, scale=2), Decimal("2.33")),
        ("at", DATE, date(2024, 3, 9)),
        ("'2024-03-09'", TIMESTAMP, datetime(2024, 3, 9, tzinfo=UTC)),
        ("array(at)", Type("array", item=TIMESTAMP), [RECORD["at"][1]]),
        ("name", Type("bytes"), b"Ada Lovelace"),
        ("to_binary(at, 'utf-8')", Type("bytes"), b"2024-03-09 14:05:06.789"),
        ("null", struct(a=INT), None),
        ("lines.price", Type("array", item=INT), [1, 4]),
        ("map(1, 2)", Type("map", key=TEXT, item=DOUBLE), [{"key": "1", "value": 2.0}]),
        ("struct(1, 2)", struct(a=INT, b=TEXT), {"a": 1, "b": "2"}),
        ("named_struct('b', 1, 'a', 2)", struct(a=INT, b=INT), {"a": 2, "b": 1}),
        ("aggregate(lines, 0, (a, x) -> a + x.price)", DOUBLE, 5.75),
        ("aggregate(array(1.25, 9.5), 0.0, (a, x) -> a + x)", DOUBLE, 10.75),
    ],
)
def test_the_result_takes_the_type_of_the_field(expression, type, expected):
    assert value_of(expression, type) == expected


@pytest.mark.parametrize(
    ("expression", "type", "cause"),
    [
        ("name", INT, '"Ada Lovelace" does not fit the type int'),
        ("big", INT, '"9000000000" does not fit the type int'),
        (
            "price",
            Type("decimal", precision=2, scale=1),
            '"19.75" does not fit the type decimal(2,1)',
        ),
        ("tags", Type("array", item=DATE), '"red" does not fit the type date'),
        ("big * big", TEXT, "Overflow"),
        ("element_at(tags, qty - 7)", TEXT, "counts from 1"),
        ("if(flag, raise_error('no flags'), 'x')", TEXT, "no flags"),
    ],
)
def test_a_failure_on_the_data_names_the_field(expression, type, cause):
    with pytest.raises(RunError, match=f'the sql of "result" failed: .*{re.escape(cause)}'):
        value_of(expression, type)
    assert value_of("if(flag, qty + 1, raise_error('not taken'))") == "8"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("qty +", "syntax error"),
        ("qty qty", 'syntax error near "qty"'),
        ("'open", "never closed"),
        ("", "not one expression"),
        ("1; 2", "not one expression"),
        ("select 1", "query is not supported"),
        ("(select 1)", "subquery is not supported"),
        ("qty in (select 1)", "subquery is not supported"),
        ("row_number() over (order by qty)", "is not supported"),
        ("*", "is not supported"),
        ("explode(tags)", 'the function "explode" is not supported'),
        ("read_text('notes.txt')", 'the function "read_text" is not supported'),
        ("sum(qty)", 'the function "sum" is not supported'),
        ("uper(name)", 'did you mean "upper"?'),
        ("emial", 'there is no field "emial"\n  fix: did you mean "email"?'),
        ("customer.agee", 'did you mean "customer.age"?'),
        ("city", 'did you mean "customer.address.city"? Paths start at the top'),
        ("name.first", 'string has no member "first"'),
        ("upper(name, 1)", "it takes (string), not 2 arguments"),
        ("upper(tags)", "string is needed, not array<string>"),
        ("size(name)", "an array is needed, not string"),
        ("filter(tags, 1)", "needs a lambda"),
        ("if(qty, 1, 2)", "a condition must be boolean, not int"),
        ("day * 2", "date * int has no meaning"),
        ("cast(tags as int)", "array<string> cannot be cast to int"),
        ("date_format(day, 'YYYY')", "write the year as yyyy"),
        ("date_format(day, name)", "must be a literal"),
        ("name rlike '(?=a)'", "is not a regex"),
        ("concat(result, 'x')", "it depends on itself: result -> result"),
    ],
)
def test_a_bad_expression_is_refused_at_its_place(expression, message):
    fields = [FieldSpec(name, type) for name, (type, _) in RECORD.items()]
    with pytest.raises(PipelineError) as caught:
        check_sql([*fields, sql("result", expression)])
    assert str(caught.value).startswith('task.yaml:7: the sql of "result": ')
    assert message in str(caught.value)


def test_a_cycle_is_spelled_out():
    with pytest.raises(PipelineError, match=r"itself: a -> b\.c -> d -> a"):
        check_sql([sql("a", "to_json(b)"), group("b", sql("c", "d")), sql("d", "a")])


def test_nested_calls_do_not_grow_exponentially():
    expression = "qty"
    for _ in range(12):
        expression = f"round(cast(substr({expression}, 1, 5) as double), 1)"
    assert value_of(expression) == "7.0"
    with pytest.raises(PipelineError, match="nested too deeply"):
        value_of("1" + " + 1" * 2000)


WORDS = [*RECORD, "1", "-2.5", "'a'", "null", "x -> x", "(a, x) -> a", "interval 1 day", "day"]
CALLS = st.builds(
    lambda name, arguments: f"{name}({', '.join(arguments)})",
    st.sampled_from([*FUNCTIONS, *SUPPLIED]),
    st.lists(st.sampled_from(WORDS), max_size=3),
)
SIGNS = [*"+-*/%=<.,()[]", "||", "in", "is", "not", "like", "as", "case", "when", "then", "end"]


@settings(max_examples=400)
@given(st.lists(CALLS | st.sampled_from(WORDS + SIGNS), min_size=1, max_size=4))
def test_any_text_gives_a_value_or_a_clear_error(pieces):
    try:
        assert isinstance(value_of(" ".join(pieces)), str | None)
    except (PipelineError, RunError) as error:
        assert 'the sql of "result"' in error.cause


@pytest.mark.parametrize("expression", ["rand()", "randn()", "uuid()", "shuffle(sequence(1, 9))"])
def test_draws_depend_on_the_seed_and_the_row_and_not_on_the_block(expression):
    whole = draws(expression, TEXT, 5000)
    assert whole == draws(expression, TEXT, 2100) + draws(expression, TEXT, 2900, first_row=2100)
    assert len(set(whole)) > 4900
    assert len(set(whole) & set(draws(expression, TEXT, 100, seed=2))) < 10


def test_draws_have_their_distributions():
    uniform, normal = pl.Series(draws("rand()")), pl.Series(draws("randn()"))
    assert 0 <= uniform.min() < 0.01 and 0.99 < uniform.max() < 1
    assert uniform.mean() == pytest.approx(0.5, abs=0.03)
    assert (normal.mean(), normal.std()) == pytest.approx((0, 1), abs=0.08)
    assert pl.Series(draws("rand() * rand()")).mean() == pytest.approx(0.25, abs=0.02)
    assert all(uuid.UUID(it).version == 4 and len(it) == 36 for it in draws("uuid()", TEXT))
    assert draws("monotonically_increasing_id()", INT, 2, first_row=5) == [5, 6]


def test_each_field_and_element_draws_apart_unless_given_one_seed():
    fields = [sql(name, "rand()") for name in "ab"] + [sql(name, "rand(7)") for name in "cd"]
    fields += [many("lines", sql("r", "rand()")), sql("e", "transform(lines, x -> rand())[1]")]
    row = computed(fields, [{"lines": [{"r": None}] * 3}]).row(0, named=True)
    assert row["c"] == row["d"]
    assert len({*(row[it] for it in "abce"), *(it["r"] for it in row["lines"])}) == 7


def test_the_clock_is_the_one_given_in_utc():
    now = datetime(2025, 7, 1, 8, 30, tzinfo=timezone(timedelta(hours=9)))
    assert value_of("current_date", DATE, now=now) == date(2025, 6, 30)
    assert value_of("date_sub(current_date(), floor(1.5D))", now=now) == "2025-06-29"
    assert value_of("current_timestamp() - interval 1 hour", now=now) == "2025-06-30 22:30:00"
    assert value_of("unix_timestamp() = unix_timestamp(now())", now=now) == "true"


def test_a_new_process_ignores_its_zone_and_does_without_pandas():
    code = """
import sys
from tests.generate.test_sql_meaning import value_of
print(value_of("concat_ws('|', current_date, hour(at), timestamp('2024-01-01T00:00:00Z'))"))
print("pandas" in sys.modules)
"""
    environment = os.environ | {"TZ": "Pacific/Auckland"}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=environment)
    assert output.decode().splitlines() == ["2025-06-30|14|2024-01-01 00:00:00", "False"]


def test_equal_fields_are_translated_once(monkeypatch):
    parsed, parse = [], program.parse
    monkeypatch.setattr(program, "parse", lambda *it: parsed.append(it) or parse(*it))
    assert draws("n + 40", INT, 1) == draws("n + 40", INT, 1, first_row=1) == [40]
    assert len(parsed) == 1


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM read_text('{folder}/notes.txt')",
        "COPY (SELECT 1) TO '{folder}/new.csv'",
        "ATTACH '{folder}/new.db'",
        "LOAD '{folder}/notes.duckdb_extension'",
        "INSTALL '{folder}/notes.duckdb_extension'",
        "SET enable_external_access = true",
        "SET TimeZone = 'Asia/Tokyo'",
        "SET lock_configuration = false",
    ],
)
def test_duckdb_refuses_files_extensions_and_settings(statement, tmp_path):
    (tmp_path / "notes.txt").write_text("notes")
    with pytest.raises(duckdb.Error, match=r"disabled|locked"):
        connection().execute(statement.format(folder=tmp_path)).fetchall()
    assert os.listdir(tmp_path) == ["notes.txt"]


@pytest.mark.parametrize(
    "setting",
    ["enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions"],
)
def test_duckdb_has_no_way_to_the_network(setting):
    assert connection().execute(f"SELECT current_setting('{setting}')").fetchall() == [(False,)]


def test_the_manual_lists_every_function():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "generate-sql.md").read_text()))
    assert {*FUNCTIONS, *SUPPLIED} - listed == set()
