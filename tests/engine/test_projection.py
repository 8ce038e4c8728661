"""Partly decoded JSON gives the records of a full reading, and the same bytes on every path."""

import gzip
import json
import os
import random
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import pytest
from msgspec import Raw

from rowlift.engine import path_lane, program
from rowlift.io.formats.json import line_chunks, records
from rowlift.io.formats.json.codec import dumps, loads
from rowlift.io.formats.json.records import RecordDecoder
from rowlift.model.projection import EVERYTHING
from tests.engine.messages import HOOK, codes, payloads, sent
from tests.support import field_step, row_step

ROUNDS = int(os.environ.get("ROWLIFT_JSON_ROUNDS", "1"))
ODD_VALUES = (
    *("null", "1.10", "1e2", "-0.0", str(2**70), "true", "7", "2.5", '""', "[]", "{}", "[null]"),
    *(r'"caf\u00e9"', r'"a\/b\u003a"', '"[{:"', '[[{"email": "x"}]]', r'"{\"email\": 1}"'),
)
ODD_KEYS = ("User", "EMAIL", "e-mail", "user.email", "user_email", "geo.lat", "0", "é", "number")
BAD_LINES = (
    *(rb'{"user":{},"\u0075ser":{}}', b'{"id":1,"id":2}', b'{"extra":["\xff"]}', b"[1]"),
    *(b'{"extra":' + b"[" * 200 + b"]" * 200 + b"}", rb'{"extra":"\ud800"}', b'{"extra":[1,]}'),
    *(b"", b'{"id":1}{"id":2}', b'{"extra":[1,\n2]}', b'{"id":1,"extra":NaN}'),
)


def made_up(rng, oddness, comma=",", colon=":", shuffled=0.2):
    """A record's text, whose members come, go, move and change their type."""

    def record(**members):
        pairs = [
            (key, rng.choice(ODD_VALUES) if rng.random() < oddness else value)
            for key, value in members.items()
            if value and rng.random() > oddness
        ]
        if rng.random() < oddness:
            key = rng.choice([*ODD_KEYS, f"k{rng.random()}"])
            pairs.append((key, rng.choice([*ODD_VALUES, '{"email":"Z@z"}'])))
        if rng.random() < shuffled:
            rng.shuffle(pairs)
        return "{" + comma.join(f'"{key}"{colon}{value}' for key, value in pairs) + "}"

    def maybe(value):
        return rng.random() < 0.6 and value

    items = (
        record(sku='"K-1"', qty=str(rng.randrange(9)), price=str(rng.randrange(1, 999) / 8))
        for _ in range(rng.randrange(3))
    )
    geo = record(lat=str(rng.randrange(1, 900) / 10), lon="2.50" if oddness else "2.5")
    return record(
        id=str(rng.randrange(100)),
        user=record(email=f'"A{rng.randrange(9)}@Zoë"', traits=maybe(record(age="3")), geo=geo),
        items="[" + comma.join(items) + "]",
        note=maybe(r'" a: \"b\"\n"'),
        extra=maybe(record(tags=r'["x", "\u00e9"]', deep=record(a="[[1.0]]"))),
    ).encode()


def built_in(key, **parameters):
    return {"transformer": {"type": key, "parameters": parameters}}


LOWER = field_step("user.email", "return value.lower()")
LIFTED = {
    "paths": [LOWER, field_step("user.geo.lat", "return round(value * 1.8 + 32, 1)")],
    "a filter and a new field": [
        row_step("filter", 'return row["id"] % 5'),
        field_step("half", 'return 10 / (row["id"] % 7)', new=True),
        LOWER,
    ],
    "new fields": [
        field_step("b", 'return row["id"] * 2', new=True),
        field_step("a", 'return row["id"] + 1', new=True),
        field_step("note", "return value or row['a']", new=True),
    ],
    "a schema": [{"schema": {"fields": {"id": {"type": "double", "max": 90}}}}, LOWER],
    "a condition": [field_step("id", "return -value", when={"type": "not-empty"}, nulls="skip")],
}
IN_PYTHON = {
    "no steps": [],
    "subscripts": [field_step("id", 'return row["user"].get("geo", {}).get("lat")')],
    "a list": [field_step("items[].qty", "return value + 1")],
    "a mask": [{"fields": {"user.email": {"type": "mask"}}}],
    "a mask in a list": [{"fields": {"items[].sku": {"type": "mask"}}}],
    "an alias": [{"schema": {"fields": {"id": {"type": "int", "aliases": ["number"]}}}}],
    "a rename": [
        {"fields": {"items": {"type": "rename-field", "parameters": {"newFieldName": "lines"}}}},
        field_step("lines[].sku", "return value.lower()"),
    ],
    "a shared object": [field_step("twin", 'return row["user"]', new=True), LOWER],
    "a nested schema": [
        {
            "schema": {
                "fields": {"user.geo.lat": {"type": "decimal"}, "items[].qty": {"type": "int"}}
            }
        }
    ],
    "explode": [built_in("explode", field="items"), field_step("items.qty", "return 1 // value")],
    "select": [built_in("select", fields=["id", "user.geo"], missing="null"), built_in("flatten")],
    "a new record": [
        row_step(
            "transformer",
            """
            items = row.get("items") or []
            total = sum(it["qty"] * it["price"] for it in items)
            return {"geo": row["user"]["geo"], "n": len(items), "total": total}
            """,
        )
    ],
    "a changed record": [
        row_step("transformer", 'row["user"]["id"] = row.pop("id")\nreturn row'),
        row_step("transformer", 'return [{**row, "sku": it["sku"]} for it in row["items"]]'),
    ],
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(line_chunks, "_PENDING_BYTES", 1200)


@contextmanager
def counting():
    """Lifts paths however small the input, and counts the records that took each fast path."""
    counts = Counter()
    # A decoder remembers what other inputs were like.
    records._decoder.cache_clear()

    def spy(owner, name, count):
        original = getattr(owner, name)

        def call(*arguments):
            counts[name] += count(result := original(*arguments))
            return result

        return patch.object(owner, name, call)

    def raw(rows):
        return sum(Raw in map(type, row.values()) for row in rows or () if row)

    with ExitStack() as stack:
        stack.enter_context(patch.multiple(path_lane, _SECONDS_WORTH_LIFTING=0, _LEAST_ROWS=1))
        stack.enter_context(spy(RecordDecoder, "as_written", raw))
        stack.enter_context(spy(RecordDecoder, "each", raw))
        stack.enter_context(spy(path_lane.PathLane, "_lifted", lambda done: len(done[1])))
        yield counts


def outcome(folder, source, chunk_bytes, output="out.jsonl", **options):
    folder.run(source, output, f"limits.chunk_bytes={chunk_bytes}", **options)
    rejects = folder.records("rejects.jsonl")
    return folder.read(output), [(it["line"], it["errors"], it.get("siblings")) for it in rejects]


def respelled(text):
    return [dumps(loads(line)) for line in text.encode().splitlines()]


@pytest.mark.parametrize("round", range(ROUNDS))
@pytest.mark.parametrize("name", [*LIFTED, *IN_PYTHON])
def test_every_path_gives_the_same_bytes_and_the_records_of_a_full_reading(folder, name, round):
    rng = random.Random(f"{name} {round}")
    lines = [made_up(rng, 0) for _ in range(150)] + [made_up(rng, 0.04) for _ in range(150)]
    lines += [made_up(rng, 0.01, ", ", ": ") for _ in range(60)]
    for line in BAD_LINES:
        lines.insert(rng.randrange(150, 300), line)
    folder.write("in.jsonl", data := b"\n".join(lines))
    folder.write("in.jsonl.gz", gzip.compress(data))
    folder.pipeline(*(LIFTED | IN_PYTHON)[name])
    with counting() as counts:
        written, rejects = expected = outcome(folder, "in.jsonl", 4000)
    assert counts["as_written"] > 30 and counts["each"] > 30
    assert counts["_lifted"] > 100 or name not in LIFTED
    assert outcome(folder, "in.jsonl", 1 << 20, lift=False) == expected
    assert outcome(folder, "in.jsonl.gz", rng.randrange(500, 9000)) == expected
    with patch.object(program, "projection_of", return_value=EVERYTHING):
        whole, whole_rejects = outcome(folder, "in.jsonl", 1 << 20, lift=False)
    assert len(respelled(written)) > 100
    assert (respelled(written), rejects) == (respelled(whole), whole_rejects)


@pytest.mark.parametrize("name", ["paths", "a new record"])
def test_an_array_and_messages_give_the_bytes_of_lines(folder, flow, name):
    rng, steps = random.Random(name), (LIFTED | IN_PYTHON)[name]
    lines = [made_up(rng, 0) for _ in range(300)]
    folder.write("in.jsonl", b"\n".join(lines))
    folder.write("in.json", b"[" + b",\n".join(lines) + b"]")
    folder.pipeline(*steps)
    written, _ = outcome(folder, "in.jsonl", 9000)
    with counting() as counts:
        assert outcome(folder, "in.json", 9000) == (written, [])
    assert counts["as_written"] + counts["each"] > 100
    served = flow(*steps, HOOK)
    served.run(list(map(sent, lines)))
    with counting() as counts:
        assert payloads(served.run(list(map(sent, lines)))) == written.encode().splitlines()
    assert counts["as_written"] + counts["each"] == 300


def test_an_aggregate_decodes_only_its_fields(folder):
    rng = random.Random(1)
    loaded = list(map(json.loads, lines := [made_up(rng, 0) for _ in range(300)]))
    folder.write("in.jsonl", b"\n".join(lines))
    total = {"by": ["user.email"], "fields": {"ids": {"list": "id"}}}
    folder.pipeline({"aggregate": total}, field_step("ids", "return sum(value)"))
    with counting() as counts:
        folder.run("in.jsonl", "out.csv")
    expected = Counter()
    for record in loaded:
        expected[record["user"]["email"]] += record["id"]
    assert folder.read("out.csv").split()[1:] == [f"{key},{it}" for key, it in expected.items()]
    assert counts["as_written"] + counts["each"] == 300


def test_bad_messages_are_rejected_among_good_ones(flow):
    good = b'{"user":{"email":"A"},\n"extra":[1,\r\n 2]}'
    twice = b'{"user":{"email":"a","email":"b"}}'
    routed = flow(LOWER, HOOK).run([sent(it) for it in (good, twice, *BAD_LINES[1:5], good)])
    assert payloads(routed) == [b'{"user":{"email":"a"},"extra":[1,2]}'] * 2
    faults = ["repeated_key", "repeated_key", "encoding", "not_a_record", "nesting"]
    assert codes(routed) == list(enumerate(faults, 1))


UNREAD = rb'{"id": 1, "x": {"a": -0, "a": "\u00e9"}, "s": "\/"}'


@pytest.mark.parametrize("files", [1, 3])
def test_an_unread_value_keeps_its_own_bytes(folder, files):
    for number in range(files):
        folder.write(f"in/day={number}/{number}.jsonl", UNREAD)
    folder.pipeline(field_step("id", "return value + 1"))
    folder.run("in")
    own = r'{"id":2,"x":{"a": -0, "a": "\u00e9"},"s":"\/","day":"%d"}'
    assert folder.read("out.jsonl").splitlines() == [own % it for it in range(files)]


def test_a_replay_keeps_those_bytes_too(folder):
    folder.write("in.jsonl", UNREAD)
    folder.pipeline(field_step("id", "return 1 // 0"))
    folder.run("in.jsonl", "none.jsonl")
    (folder.path / "rejects.jsonl").rename(folder.path / "old.rejects.jsonl")
    folder.pipeline(field_step("id", "return value + 1"))
    folder.run("old.rejects.jsonl", "out.jsonl", "input.format=rejects")
    assert folder.read("out.jsonl") == r'{"id":2,"x":{"a": -0, "a": "\u00e9"},"s":"\/"}' + "\n"


def test_a_step_that_reads_the_whole_record_has_every_value_checked(folder):
    folder.write("in.jsonl", rb'{"x": ["\u00e9", 1]}' + b"\n" + UNREAD)
    folder.pipeline(row_step("filter", "return row.items() is not None"))
    written, rejects = outcome(folder, "in.jsonl", 1 << 20)
    assert (written, rejects[0][1][0]["code"]) == ('{"x":["é",1]}\n', "repeated_key")


def test_a_fan_out_is_replayed_although_the_mended_pipeline_reads_more(folder):
    folder.write("in.jsonl", rb'{"n": [1, 0, 2], "x": {"a": "\u00e9", "b": 1.10}}')
    explode = built_in("explode", field="n")
    folder.pipeline(explode, field_step("n", "return 2 // value"))
    folder.run("in.jsonl")
    (folder.path / "rejects.jsonl").rename(folder.path / "old.jsonl")
    folder.pipeline(explode, field_step("n", 'return f"{value} {len(str(row))}"[0]'))
    folder.run("old.jsonl", "again.jsonl", "input.format=rejects")
    assert folder.read("again.jsonl") == '{"n":"0","x":{"a":"é","b":1.10}}\n'


def test_another_format_gets_every_value_decoded(folder):
    folder.write("in.jsonl", rb'{"id": 1, "x": {"a": "\u00e9"}}' + b"\n" + UNREAD)
    folder.pipeline(field_step("id", "return value + 1"))
    written, rejects = outcome(folder, "in.jsonl", 1 << 20, "out.csv")
    assert written.splitlines() == ["id,x", '2,"{""a"":""é""}"']
    assert [errors[0]["code"] for _, errors, _ in rejects] == ["repeated_key"]


def test_a_record_that_spans_lines_is_written_on_one(folder):
    records = [{"id": 1, "x": {"a": [1, "b c"]}}] * 2
    folder.write("in.json", json.dumps(records, indent=2))
    folder.pipeline()
    folder.run("in.json")
    assert folder.read("out.jsonl") == '{"id":1,"x":{"a":[1,"b c"]}}\n' * 2


def test_objects_whose_keys_never_repeat_are_read_in_part_too(folder):
    folder.write("in.jsonl", [{"user": {f"k{it}": [it], "email": "A"}} for it in range(11_000)])
    folder.pipeline(LOWER)
    folder.run("in.jsonl")
    expected = [{"user": {f"k{it}": [it], "email": "a"}} for it in range(11_000)]
    assert folder.records("out.jsonl") == expected


@pytest.mark.parametrize("ascii_only", [False, True])
def test_even_records_make_a_table_whose_unread_columns_keep_their_bytes(folder, ascii_only):
    records = [{"name": "zoë", "city": "Köln", "geo": [[1.5], it]} for it in range(20)]
    lines = (json.dumps(it, ensure_ascii=ascii_only) + "\n" for it in records)
    folder.write("in.jsonl", "".join(lines))
    folder.pipeline(field_step("name", "return value.upper()"))
    assert folder.both_lanes("in.jsonl") == ([it | {"name": "ZOË"} for it in records], [])
    city = json.dumps("Köln", ensure_ascii=ascii_only)
    first = f'{{"name":"ZOË","city":{city},"geo":[[1.5], 0]}}\n'
    assert folder.read("out.jsonl").startswith(first)
