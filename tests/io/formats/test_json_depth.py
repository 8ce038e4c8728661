"""Counting a line's brackets only spares the walk: the limit is on levels."""

import json

import pytest

from tests.io.formats.json_harness import read

SHALLOW = [{"a": [[], [], [], {}, {}]}, {"a": "[[[[{{{{", "{{{{": 1}, {"a": [{"b": 1}]}]
DEEP = [{"a": [[[]]]}, {"a": {"b": {"c": {}}}}, {"a": "]]}}\n", "b": [{"c\n": [1.5]}]}]


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("deep", DEEP)
@pytest.mark.parametrize("others", [[{"a": 1}] * 2, SHALLOW])
def test_one_level_too_many_is_one_reject(tmp_path, separators, line_end, deep, others):
    text = "".join(json.dumps(it, separators=separators) + line_end for it in [*others, deep])
    got = read(tmp_path / "in.jsonl", text.encode(), limits={"nesting": 3})
    assert (got.rows, got.faults) == (others, [(len(others) + 1, "nesting")])
    assert read(tmp_path / "in.jsonl", limits={"nesting": 4}).rows == [*others, deep]


def test_brackets_left_open_by_a_broken_line_do_not_count(tmp_path):
    data = b'{"a":1}\n{"a":[[[[\n{"a":[[1]]}\n{"a":[[[1]]]}'
    got = read(tmp_path / "in.jsonl", data, limits={"nesting": 3})
    assert got.rows == [{"a": 1}, {"a": [[1]]}]
    assert got.faults == [(2, "malformed"), (4, "nesting")]


def test_a_limit_far_beyond_the_input_costs_no_memory(tmp_path):
    assert read(tmp_path / "in.jsonl", b'{"a":[]}\n', limits={"nesting": 1 << 60}).rows == [
        {"a": []}
    ]
