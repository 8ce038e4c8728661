"""A dotted path meets whatever a record has on the way."""

import json

import pytest

from tests.support import field_step, row_step

BLOCKED = [{"a": 0}, {"a": []}, {"a": "b"}, {"a": {"b": False}}, {"a": {"b": [{"c": 1}]}}]
LACKING = [{}, {"a": None}, {"a": {}}, {"a": {"b": None}}, {"a": {"b": {}}}]


def run(folder, rows, *steps):
    folder.write("in.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    folder.pipeline(*steps)
    records, rejects = folder.both_lanes("in.jsonl", columns=False)
    assert not rejects
    return records


@pytest.mark.parametrize("new", [False, True])
def test_only_a_new_field_makes_the_records_on_its_way(folder, new):
    rows = [{"a": {"b": {"c": 1}}}, *BLOCKED, *LACKING]
    made = {"a": {"b": {"c": 2}}}
    expected = [made, *BLOCKED, *([made] * len(LACKING) if new else LACKING)]
    assert run(folder, rows, field_step("a.b.c", "return 2", new=new)) == expected


def test_a_record_that_two_fields_share_changes_in_one_and_keeps_its_order(folder):
    share = row_step("transformer", "row['twin'] = row['a']; return row")
    rows = [{"a": {"b": {"c": 1, "d": 0}, "z": 0}}]
    (record,) = run(folder, rows, share, field_step("a.b.c", "return 2"))
    assert json.dumps(record) == json.dumps(
        {"a": {"b": {"c": 2, "d": 0}, "z": 0}, "twin": rows[0]["a"]}
    )


def test_a_path_may_be_longer_than_python_lets_blocks_nest(folder):
    def nested(value):
        return json.loads('{"k":' * 150 + value + "}" * 150)

    step = field_step(".".join("k" * 150), "return value + 1")
    assert run(folder, [nested("1")], step) == [nested("2")]
