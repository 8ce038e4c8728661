"""A dotted path meets whatever a record has on the way."""

import json

from tests.support import field_step, row_step

BLOCKED = [{"a": 0}, {"a": []}, {"a": "b"}, {"a": {"b": False}}]
LACKING = [{}, {"a": None}, {"a": {}}, {"a": {"b": None}}, {"a": {"b": {}}}]


def run(folder, rows, *steps):
    folder.write("in.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    folder.pipeline(*steps)
    records, rejects = folder.both_lanes("in.jsonl", columns=False)
    assert not rejects
    return records


def test_a_record_without_the_field_is_left_alone(folder):
    rows = [{"a": {"b": {"c": 1}}}, *BLOCKED, *LACKING]
    expected = [{"a": {"b": {"c": 2}}}, *BLOCKED, *LACKING]
    assert run(folder, rows, field_step("a.b.c", "return 2")) == expected


def test_a_new_field_makes_the_records_on_its_way_or_rejects(folder):
    folder.write("in.jsonl", [{"a": {"b": {"c": 1}}}, *BLOCKED, *LACKING])
    folder.pipeline(field_step("a.b.c", "return 2", new=True))
    records, rejects = folder.both_lanes("in.jsonl", columns=False)
    assert records == [{"a": {"b": {"c": 2}}}] * (1 + len(LACKING))
    assert [it["errors"][0]["code"] for it in rejects] == ["shape"] * len(BLOCKED)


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
