"""Counts, groups, uniqueness and foreign keys, all across blocks."""

import re
from collections import Counter

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from rowlift import generate
from rowlift.generate.draws import numbers, shuffled
from rowlift.model.errors import PipelineError, RowliftError
from rowlift.model.tasks import Cardinality, Count, ForeignKey, KeyFields, Nullability, Reference
from tests.generate.support import NOW, column, field, frames, plan, step

pytestmark = pytest.mark.usefixtures("small_blocks")


def link(parent, child, fields=("id",), into=None, **settings):
    target = KeyFields(step=child, fields=into or fields)
    return ForeignKey(
        KeyFields(step=parent, fields=fields), (Reference(target=target, **settings),)
    )


@settings(max_examples=30)
@given(st.integers(1, 20_000), st.integers(0, 2**64 - 1))
def test_a_shuffle_is_a_permutation(size, key):
    assert sorted(shuffled(numbers(0, size), size, key).tolist()) == list(range(size))


@pytest.mark.parametrize(
    ("type", "options"),
    [
        ("int", {"min": -100, "max": 199}),
        ("decimal(3,2)", {"max": "2.99"}),
        ("double", {"min": 0, "max": 3, "round": 2}),
        ("date", {"min": "2020-01-01", "max": "2020-10-27"}),
        ("string", {"regex": "[a-c][0-9]{2}"}),
        ("string", {"regex": "[a-b][0-9]{2}|c[0-9]{2}"}),
        ("int", {"regex": "0?[1-3][0-9]{2}"}),
        ("string", {"oneOf": [f"{n}->{n % 3 + 1}" for n in range(300)]}),
        ("int", {"sql": "FLOOR(RAND() * 300)"}),
    ],
)
def test_unique_values_can_fill_their_space_but_not_exceed_it(type, options):
    assert column(type, 300, isUnique=True, **options).n_unique() == 300
    with pytest.raises(PipelineError, match=r"unique in 301 rows, but .*only 300 values"):
        column(type, 301, isUnique=True, **options)


@pytest.mark.parametrize(
    "type", ["string", "float", "double", "timestamp", "array<byte>", "struct<a: byte, b: boolean>"]
)
def test_any_type_can_be_unique(type):
    assert column(type, 250, isUnique=True).n_unique() == 250


def test_unique_values_count_up_where_data_caterer_has_them_do_so():
    assert column("int", 3, isUnique=True).to_list() == [1, 2, 3]
    assert column(rows=2, isUnique=True, regex="ACC[0-9]{8}").to_list() == [
        "ACC00000000",
        "ACC00000001",
    ]
    assert not column("int", isUnique=True, max=10**6).is_sorted()


@pytest.mark.parametrize("options", [{"regex": "[0-9]{3}"}, {"regex": "[0-9]{2}|x[0-9]{3}"}])
def test_nulls_are_no_repeats(options):
    values = column(isUnique=True, enableNull=True, nullProb=0.5, **options)
    assert 100 < values.null_count() < 200 and values.drop_nulls().is_unique().all()


def test_a_field_is_unique_across_all_arrays():
    (frame,) = frames(
        step("s", 200, field("a", "array", field("v", "int", max=999, isUnique=True)))
    )
    values = [item["v"] for items in frame["a"].to_list() for item in items]
    assert len(set(values)) == len(values) > 400


@pytest.mark.parametrize("regex", ["[0-9]{2}", "[0-4][0-9]|[5-9][0-9]"])
def test_a_primary_key_is_unique_as_a_tuple_and_never_null(regex):
    first = field("a", oneOf="x,y,z", isPrimaryKey=True, enableNull=True)
    (frame,) = frames(
        step("s", 300, first, field("n", "struct", field("b", regex=regex, isPrimaryKey=True)))
    )
    assert frame.is_unique().all() and not frame["a"].has_nulls()


@pytest.mark.parametrize("key", [{"regex": "[A-Z]{3}"}, {"sql": "CONCAT(v, '!')"}])
@pytest.mark.parametrize(
    ("sizes", "seen"),
    [({}, {10}), ({"min": 0, "max": 3}, {1, 2, 3}), ({"oneOf": ["1->3", "120->1"]}, {1, 120})],
)
def test_a_group_shares_its_named_fields_and_its_index(key, sizes, seen):
    fields = field("v", minLen=9), field("k", isUnique=True, **key), field("n", incremental=0)
    (frame,) = frames(step("s", 90, *fields, per=["k", sizes]))
    groups = frame.group_by("n", maintain_order=True).agg(pl.len(), pl.col("k").n_unique())
    assert (
        frame.columns == ["v", "k", "n"] and frame["v"].is_unique().all() and frame["n"].is_sorted()
    )
    assert set(groups["len"]) == seen and set(groups["k"]) == {1}
    assert frame["k"].n_unique() == len(groups) and (len(groups) == 90) == ("min" not in sizes)


def test_a_primary_key_may_start_with_a_group_s_field():
    key, line = field("k", isPrimaryKey=True), field("line", "int", min=1, max=6, isPrimaryKey=True)
    assert (
        frames(
            step(
                "s",
                50,
                replace(key, options=key.options | {"minLen": 9}),
                line,
                per=["k", {"min": 5, "max": 5}],
            )
        )[0]
        .is_unique()
        .all()
    )
    with pytest.raises(PipelineError, match="would share their primary key"):
        frames(step("s", 50, key, per=["k", {}]))


def test_a_total_is_drawn_once():
    ranged = replace(step("s", 0, field("v")), count=Count(options={"min": 3, "max": 5}))
    assert {len(frames(ranged, seed=seed)[0]) for seed in range(20)} == {3, 4, 5}


def test_all_combinations_replace_the_count():
    fields = field("a", oneOf="x,y"), field("b", "int", oneOf=list(range(70))), field("c")
    (frame,) = frames(step("s", 5, *fields, allCombinations=True))
    assert frame.select("a", "b").rows() == [(a, b) for a in "xy" for b in range(70)]


def test_any_range_of_rows_is_as_the_whole_run_has_it():
    fields = field("k"), field("r", "double", sql="RAND()"), field("a", "array<string>")
    with generate.open_dataset(
        plan(step("s", 100, *fields, per=["k", {"max": 6}])), 1, NOW
    ) as data:
        assert data.rows(0, 90, 200).equals(data.rows(0, 0, 1000)[90:200])


PARENT_KEYS = [
    {"regex": "[A-Z]{2}"},
    {"regex": "[A-Z]{2}|[0-9]"},
    {"uuid": "", "incremental": 1},
    {"sql": "UPPER(n)"},
]


def family(parent_key=PARENT_KEYS[0], per=None, **settings):
    parents = step("p", 200, field("id", enableNull=True, **parent_key), field("n"))
    children = step("c", 1000, field("id"), field("own", incremental=0), per=per)
    child, parent = frames(children, parents, foreign_keys=(link("p", "c", **settings),))
    assert parent["id"].drop_nulls().n_unique() == 200
    return set(parent["id"]), child


@pytest.mark.parametrize("key", PARENT_KEYS)
def test_children_take_random_parents(key):
    keys, child = family(key)
    assert len(child) == 200 and set(child["id"]) < keys and child["id"].n_unique() > 100


def test_each_parent_gets_a_group():
    keys, child = family(per=["id", {"min": 3, "max": 3}])
    assert Counter(child["id"]) == dict.fromkeys(keys, 3)
    keys, child = family(cardinality=Cardinality(ratio=2))
    assert Counter(child["id"]) == dict.fromkeys(keys, 2) and child["own"].is_unique().all()
    keys, child = family(cardinality=Cardinality(min=0, max=2))
    assert {Counter(child["id"])[key] for key in keys} == {0, 1, 2} and set(child["id"]) < keys


@pytest.mark.parametrize(("ratio", "sizes"), [(0.5, {0, 1}), (3.5, {3, 4}), (2.9, {2, 3})])
def test_a_ratio_with_a_fraction_is_the_mean(ratio, sizes):
    keys, child = family(cardinality=Cardinality(ratio=ratio))
    counts = Counter(child["id"])
    assert len(child) == round(200 * ratio) and {counts[key] for key in keys} == sizes


def test_zipf_gives_most_parents_few_children():
    keys, child = family(cardinality=Cardinality(min=1, max=10, distribution="zipf"))
    sizes = Counter(Counter(child["id"]).values())
    assert set(child["id"]) == keys and max(sizes) == 10 and sizes[1] > sizes[3] > sizes[10]


def test_the_first_cardinality_sets_the_count_and_a_second_spreads_the_children():
    child = step("c", 1000, field("a"), field("b"), per=["a", {"min": 9, "max": 9}])
    steps = step("a", 400, field("id")), step("b", 7, field("id")), child
    keys = (
        link("a", "c", into=("a",), cardinality=Cardinality(ratio=2)),
        link("b", "c", into=("b",), cardinality=Cardinality(ratio=30, distribution="zipf")),
    )
    _, b, c = frames(*steps, foreign_keys=keys)
    assert len(c) == 800 and set(c["b"]) == set(b["id"])
    assert (c["b"] == b["id"][0]).sum() > 3 * (c["b"] == b["id"][-1]).sum()
    second, groups = generate.check(plan(*steps, foreign_keys=keys))
    assert "only spreads the children" in second and '"perField" has no effect' in groups


def test_nulls_take_no_combination_away():
    fields = field("a", oneOf="x,y", enableNull=True, nullProb=1), field("b", oneOf="1,2")
    spec = step("s", 1000, *fields, allCombinations=True)
    assert sorted(frames(spec)[0].rows()) == [("x", "1"), ("x", "2"), ("y", "1"), ("y", "2")]
    assert generate.check(plan(spec)) == [
        'field "a": "enableNull" has no effect with "allCombinations"'
    ]


@pytest.mark.parametrize("strategy", ["random", "head", "tail"])
def test_a_share_of_children_has_no_parent(strategy):
    keys, child = family(nullability=Nullability(share=0.25, strategy=strategy), mode="partial")
    nulls = child["id"].is_null().arg_true().to_list()
    assert len(nulls) == 50 and set(child["id"]) - keys == {None}
    ends = {"head": list(range(50)), "tail": list(range(150, 200))}
    assert nulls == ends[strategy] if strategy in ends else nulls not in ends.values()


def test_composite_nested_and_omitted_keys():
    keys = field("a", oneOf="x,y,z"), field("s", "struct", field("b", "byte"))
    parents = step("p", 300, *keys, field("a2", sql="a"))
    children = step("c", 1000, field("r", "struct", field("a"), field("b", "long")))
    key = link("p", "c", ("a", "s.b"), ("r.a", "r.b"))
    hidden = replace(parents, options=parents.options | {"excludeFields": "a"})
    parent, child = frames(hidden, children, foreign_keys=(key,))
    pairs = {(a, s["b"]) for s, a in parent.rows()}
    assert len(pairs) == 300 and {(r["a"], r["b"]) for r in child["r"]} < pairs

    every = link("p", "c", ("a", "s.b"), ("r.a", "r.b"), mode="all-combinations")
    parent, child = frames(hidden, children, foreign_keys=(every,))
    firsts, seconds = map(set, zip(*pairs, strict=True))
    assert len({(r["a"] in firsts, r["b"] in seconds) for r in child["r"]}) == 4


def test_keys_pass_down_a_chain_of_grouped_steps():
    steps = [
        step("a", 120, field("id", "long")),
        step("b", 1000, field("id", "long"), per=["id", {"min": 0, "max": 2}]),
        step("c", 1000, field("id", "long", isUnique=True)),
    ]
    a, b, c = frames(*steps, foreign_keys=(link("a", "b"), link("b", "c")))
    assert set(b["id"]) < set(a["id"]) and sorted(c["id"]) == sorted(set(b["id"]))


def test_a_bridge_between_two_parents_has_unique_pairs():
    bridge = step("ab", 1000, *(field(it, "int", isPrimaryKey=True) for it in "ab"))
    keys = (
        link("a", "ab", into=("a",), cardinality=Cardinality(ratio=4)),
        link("b", "ab", into=("b",)),
    )
    pairs = frames(
        step("a", 60, field("id", "int")),
        step("b", 5, field("id", "int")),
        bridge,
        foreign_keys=keys,
    )[2]
    assert pairs.is_unique().all() and len(pairs) == 240 and set(pairs["b"]) == {1, 2, 3, 4, 5}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ([link("a", "b"), link("b", "a")], "form a cycle"),
        ([link("a", "a", into=("n",))], "form a cycle"),
        ([link("a", "b", into=("di",))], 'step "b" has no field "di"'),
        ([link("a", "z")], 'there is no step "z"'),
        ([link("a", "b", into=("id", "n"))], "same number of fields"),
        ([link("a", "b", into=("n",))], "cannot hold its parent's keys"),
        ([link("a", "b", mode="some")], '"generationMode" cannot be "some"'),
        ([link("a", "b", cardinality=Cardinality(min=2))], "does not say how many"),
        ([link("off", "b")], "points at a step that is disabled"),
        ([link("none", "b", cardinality=Cardinality(ratio=1)), link("a", "b")], "two foreign keys"),
    ],
)
def test_a_link_that_cannot_hold_is_refused(keys, cause):
    a, b, none, off = (
        step(it, 9 * (it != "none"), field("id"), field("n", "int"))
        for it in ("a", "b", "none", "off")
    )
    with pytest.raises(RowliftError, match=re.escape(cause)):
        frames(a, b, none, replace(off, enabled=False), foreign_keys=tuple(keys))


@pytest.mark.parametrize("draw", ["rand()", "rand(7)"])
def test_a_row_that_is_drawn_again_keeps_its_number(draw):
    unique = field("u", "int", sql=f"{draw} * 50", isUnique=True)
    numbered = field("n", "int", sql="__index_inc"), field("v", semanticVersion=True)
    (frame,) = frames(step("s", 50, unique, *numbered))
    assert sorted(frame["u"]) == frame["n"].to_list() == list(range(50))
    assert frame["v"].to_list() == [f"1.0.{it}" for it in range(50)]
