"""Lines that stay text give the bytes and the rejects that decoded records give."""

import random
from contextlib import contextmanager
from unittest.mock import patch

import polars as pl
import pytest

from rowlift.engine import path_lane
from rowlift.io.formats.json import text_records
from rowlift.io.formats.json.codec import dumps
from rowlift.io.formats.json.records import RecordDecoder
from rowlift.io.formats.json.templates import Template
from rowlift.model.projection import Projection
from tests.engine.test_projection import BAD_LINES, LIFTED, LOWER, ROUNDS, made_up, outcome
from tests.support import field_step, row_step

STEPS = LIFTED | {
    "no lifted form": [field_step("user.email", "return ascii(value).swapcase() + '\"\\n'")],
    "other types": [field_step("id", "return [None, 2**70, {'a': [value]}, 1e22][value % 4]")],
    "a value that JSON lacks": [field_step("id", "return float('nan') if value < 3 else 1.5")],
    "a record that JSON lacks": [field_step("id", "return value if value else {1, 2}"), LOWER],
    "nothing kept": [row_step("filter", 'return row["id"] == "none"'), LOWER],
}
STEPS["new fields"] = STEPS["new fields"][:2]


@contextmanager
def counting_text():
    counts, original = [], path_lane.PathLane.on_text

    def on_text(lane, text, *more):
        counts.append(len(text.lines))
        return original(lane, text, *more)

    with (
        patch.multiple(path_lane, _BYTES_WORTH_CUTTING=0, _SHORT_LINE=1000),
        patch.object(text_records, "_REST_CHUNKS", 0),
        patch.object(path_lane.PathLane, "on_text", on_text),
    ):
        yield counts


@pytest.mark.parametrize("round", range(ROUNDS))
@pytest.mark.parametrize("name", STEPS)
def test_text_gives_the_bytes_of_rows(folder, name, round):
    rng = random.Random(f"{name} {round}")
    lines = [made_up(rng, 0, shuffled=0) for _ in range(200)]
    lines += [made_up(rng, rng.choice([0, 0, 0, 0.04]), shuffled=0.02) for _ in range(400)]
    for line in BAD_LINES:
        lines.insert(rng.randrange(200, 600), line)
    folder.write("in.jsonl", rng.choice([b"\n", b"\r\n"]).join(lines))
    folder.pipeline(*STEPS[name])
    with counting_text() as counts:
        found = outcome(folder, "in.jsonl", 15_000)
    assert sum(counts) > 150
    assert found == outcome(folder, "in.jsonl", 1 << 20, lift=False)


@pytest.mark.parametrize(
    "values",
    [
        ["1.5", "1.50", "-0.0", "1e2", "1e22", "1e+22", "0.00001", "0.0000001", "1e-7", "3"],
        ["1.5", "0.1000000000000000055", "10000000000000000.0", "1e16", "1e999", "0.30000000001"],
        ["7", "-0", str(2**63), str(-(2**63)), "7.0", "null", '"7"', "07"],
        ['"é"', '""', '",}"', r'"\u00e9"', r'"\""', r'"\"v\":"', '"null"', "null", '"\x7f\u2028"'],
        ["true", "false", "null", '"true"', "1"],
    ],
)
@pytest.mark.parametrize("before", ["", '"o":{"v":"é"},', '"é":"👋",'])
@pytest.mark.parametrize("step", ["return value", "return [value, type(value).__name__]"])
def test_a_value_is_cut_out_exactly(folder, values, before, step):
    lines = [f'{{{before}"v":{it},"w":[1]}}' for it in [values[0]] * 30 + values]
    folder.write("in.jsonl", "\n".join([*lines, f'{{{before}"v":{values[0]}}}']).encode())
    folder.pipeline(field_step("v", step))
    with counting_text() as counts:
        found = outcome(folder, "in.jsonl", 4000)
    assert sum(counts) > 30
    assert found == outcome(folder, "in.jsonl", 4000, lift=False)


@pytest.mark.parametrize("step", ["return value", "return value and 2 * value"])
def test_senders_may_put_the_changed_fields_in_different_orders(folder, step):
    rng = random.Random(step)
    members = {"a": ['"é"', '"xy"', "null"], "b": ["1", "25"], "c": ["1.5"], "o": ['{"a":[1]}']}
    lines = [
        "{" + ",".join(f'"{key}":{rng.choice(members[key])}' for key in order) + "}"
        for order in rng.choices(["abco", "cboa", "ocab"], k=300)
    ]
    folder.write("in.jsonl", "\n".join(lines).encode())
    folder.pipeline(*(field_step(key, step) for key in "abc"))
    with counting_text() as counts:
        found = outcome(folder, "in.jsonl", 4000)
    assert sum(counts) == 300
    assert found == outcome(folder, "in.jsonl", 4000, lift=False)


def test_a_line_that_matches_a_template_is_what_the_encoder_would_write():
    rng, paths = random.Random(1), [("id",), ("user", "email")]
    decoder = RecordDecoder(Projection.of(paths), 200)
    lines = [made_up(rng, 0, shuffled=0) for _ in range(200)]
    pattern = Template(list(map(decoder.load, lines)), paths).pattern()
    pieces = [*'"\\,:{}[]0.e- \t', "", "\\ud800", "\\udc00", '"id":1,', ',"email":""']
    damaged = []
    for line in map(bytes.decode, lines * 40):
        at = rng.randrange(len(line))
        damaged.append(line[:at] + rng.choice(pieces) + line[at + rng.randrange(2) :])
    matching = (series := pl.Series(damaged)).filter(series.str.contains(rf"\A{pattern}\z"))
    assert 500 < len(matching) < 4000
    for line in map(str.encode, matching):
        row = decoder.load(line)
        if "\\" not in row["user"]["email"] and line.count(b"\\") == dumps(row).count(b"\\"):
            assert dumps(row) == line or row["id"] == 0


def test_fields_are_added_to_the_records_of_a_partition(folder):
    lines = [made_up(random.Random(it), 0, shuffled=0) for it in range(100)]
    folder.write("in/day=1/a.jsonl", b"\n".join(lines))
    folder.pipeline(LOWER)
    with counting_text():
        folder.run("in", "out.jsonl", "limits.chunk_bytes=4000")
    assert [it["day"] for it in folder.records("out.jsonl")] == ["1"] * 100


@pytest.mark.parametrize("gap", ["\n", "\n\n", "\r\n\r\n", "\r\r\n", "\n\r", "\n\0\n", "\r"])
@pytest.mark.parametrize("key", ["v", "a b#&~-(é"])
def test_odd_line_ends_and_keys_move_no_reject(folder, gap, key):
    ends = ["}\n", ',"w":[1]}\n'] * 4 + ["}" + gap]
    lines = [f'{{"{key}":{it % 7}{ends[it % 9]}' for it in range(400)]
    folder.write("in.jsonl", "".join(lines).encode())
    folder.pipeline(field_step(key, "return 9 // value"))
    with counting_text() as counts:
        found = outcome(folder, "in.jsonl", 700)
    assert sum(counts) > 200
    assert found == outcome(folder, "in.jsonl", 700, lift=False)
