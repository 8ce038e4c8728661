"""Avro beside Apache's own Python library, and ORC beside pyarrow's C++ one."""

import io
import json
import os
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import avro.datafile
import avro.io
import avro.schema
import fastavro
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from rowlift.model.errors import RunError
from tests.support import SMALL_CHUNKS, row_step

NOON = datetime(2024, 1, 31, 12, 0, 0, 5000)
ID = "cd90ba38-c086-4eb6-bc0b-870eed82964d"


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


def record(types, name="Order"):
    fields = [{"name": key, "type": it} for key, it in types.items()]
    return {"type": "record", "name": name, "namespace": "shop", "fields": fields}


FLAT = {
    "id": ("long", 2**60 + 1),
    "name": (["null", "string"], "é"),
    "count": (["int", "null"], None),
    "ratio": ("float", 0.5),
    "paid": ("boolean", True),
    "blob": ("bytes", b"\xff"),
    "state": ({"type": "enum", "name": "State", "symbols": ["NEW", "OLD"]}, "OLD"),
    "day": (logical("int", "date"), date(2024, 1, 31)),
    "clock": (logical("int", "time-millis"), time(1, 2, 3, 4000)),
    "at": (["null", logical("long", "timestamp-micros")], NOON.replace(tzinfo=UTC)),
    "price": (logical("bytes", "decimal", precision=9, scale=2), Decimal("-1.50")),
    "uuid": (logical("string", "uuid"), ID),
}
NESTED = FLAT | {
    "tags": ({"type": "array", "items": "string"}, ["a"]),
    "sums": ({"type": "map", "values": "long"}, {"k": 1}),
    "ship": (record({"to": "State", "on": logical("int", "date")}, "Ship"), None),
}
NESTED["ship"] = NESTED["ship"][0], {"to": "NEW", "on": date(2024, 2, 1)}


def row_of(fields):
    return {name: value for name, (_, value) in fields.items()}


def schema_of(fields):
    return record({name: kind for name, (kind, _) in fields.items()})


def with_fastavro(schema, rows, **options):
    fastavro.writer(data := io.BytesIO(), schema, rows, **options)
    return data.getvalue()


def by_apache(path):
    with avro.datafile.DataFileReader(open(path, "rb"), avro.io.DatumReader()) as reader:
        return list(reader)


def converted(folder, name, data, output, *overrides, **options):
    folder.write(name, data)
    folder.pipeline()
    folder.run(name, output, *overrides, **options)
    return folder.path / output


@pytest.mark.parametrize("fields", [FLAT, NESTED])
@pytest.mark.parametrize("lift", [False, True])
def test_logical_types_from_apaches_writer_and_back(folder, fields, lift):
    schema, rows = avro.schema.parse(json.dumps(schema_of(fields))), [row_of(fields)] * 5
    writer = avro.datafile.DataFileWriter(data := io.BytesIO(), avro.io.DatumWriter(), schema)
    for row in rows:
        writer.append(row)
        writer.flush()
    path = converted(folder, "in.avro", data.getvalue(), "out.avro", SMALL_CHUNKS, lift=lift)
    assert by_apache(path) == rows
    folder.run("in.avro", "out.parquet", SMALL_CHUNKS, lift=lift)
    table = pq.read_table(folder.path / "out.parquet")
    assert table.select(list(FLAT)).to_pylist() == [row_of(FLAT)] * 5
    assert (table["price"].type, table["count"].type) == (pa.decimal128(9, 2), pa.int32())


def test_flat_records_take_the_column_lane(folder):
    folder.write("in.avro", with_fastavro(schema_of(FLAT), [row_of(FLAT)] * 9))
    folder.pipeline(row_step("filter", "return row['id'] > 0"))
    assert len(folder.both_lanes("in.avro")[0]) == 9


@pytest.mark.parametrize("lift", [False, True])
@pytest.mark.parametrize("kind", ["float", ["null", "float"], {"type": "float"}])
def test_a_float_has_its_shortest_digits_as_in_parquet(folder, kind, lift):
    for types in ({"f": kind}, {"f": kind, "all": {"type": "array", "items": kind}}):
        row = {name: [1234567.9] if name == "all" else 0.1 for name in types}
        converted(folder, "in.avro", with_fastavro(record(types), [row]), "out.jsonl", lift=lift)
        assert folder.records("out.jsonl") == [row]
        folder.run("in.avro", "out.avro", lift=lift)
        assert by_apache(folder.path / "out.avro") == by_apache(folder.path / "in.avro")


def test_types_that_few_libraries_have(folder):
    node = record({"next": ["null", "Node"]}, "Node")
    types = {
        "nanos": logical("long", "timestamp-nanos"),
        "local": logical("long", "local-timestamp-millis"),
        "uuid": {"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"},
        "either": ["long", "string", logical("int", "date")],
        "node": node,
        "odd": logical("long", "unheard-of"),
    }
    row = dict(zip(types, [1, 1, UUID(ID), "x", {"next": {"next": None}}, 7], strict=True))
    data = with_fastavro(record(types), [row, row | {"either": 5}])
    converted(folder, "in.avro", data, "out.jsonl")
    first, second = folder.records("out.jsonl")
    assert first["local"] == "1970-01-01T00:00:00.001000"
    assert [first[it] for it in list(types)[2:]] == [ID, "x", row["node"], 7]
    assert second["either"] == 5
    folder.run("in.avro", "out.parquet")
    table = pq.read_table(folder.path / "out.parquet")
    assert table["nanos"].cast(pa.int64()).to_pylist() == [1, 1]
    converted(folder, "in.avro", with_fastavro("string", ["a"]), "out.jsonl")
    assert folder.records("out.jsonl") == [{"value": "a"}]


@pytest.mark.parametrize(
    ("option", "codec"),
    [("gzip", "deflate"), ("zstd", "zstandard"), ("bz2", "bzip2"), ("xz", "xz"), ("none", "null")],
)
def test_codecs(folder, option, codec):
    data = with_fastavro(record({"n": "long"}), [{"n": 1}], codec=codec)
    path = converted(folder, "in.avro", data, "out.avro", f"output.compression={option}")
    reader = fastavro.reader(io.BytesIO(path.read_bytes()))
    assert (reader.codec, list(reader)) == (codec, [{"n": 1}])


def test_snappy_as_polars_writes_it(folder):
    pl.DataFrame({"n": [1, None]}).write_avro(data := io.BytesIO(), "snappy")
    converted(folder, "in.avro", data.getvalue(), "out.jsonl")
    assert folder.records("out.jsonl") == [{"n": 1}, {"n": None}]


ODD = pa.table(
    {
        "big": pa.array([2**64 - 1], pa.uint64()),
        "none": [None],
        "wait": [[timedelta(seconds=90)]],
        "kind": pa.array(["a"]).dictionary_encode(),
        "at": pa.array([NOON.replace(tzinfo=UTC)], pa.timestamp("ms", "Europe/Paris")),
        "in": pa.array([{"small": 1}], pa.struct([("small", pa.uint8())])),
    }
)


@pytest.mark.parametrize("format", ["avro", "orc"])
def test_types_that_a_format_lacks_keep_their_values(folder, format):
    pq.write_table(ODD, data := io.BytesIO())
    path = converted(folder, "in.parquet", data.getvalue(), f"out.{format}")
    rows = by_apache(path) if format == "avro" else orc.read_table(path).to_pylist()
    assert rows == [ODD.to_pylist()[0] | {"wait": ["PT90S"]}]


@pytest.mark.parametrize("format", ["avro", "orc"])
def test_a_column_that_changes_type_and_a_file_with_no_records(folder, format):
    rows = [{"n": 1}] * 40 + [{"n": 1.5, "late": "x"}]
    converted(folder, "in.jsonl", rows, f"out.{format}", SMALL_CHUNKS)
    folder.run(f"out.{format}", "back.jsonl")
    assert folder.records("back.jsonl")[39:] == [{"n": 1.0, "late": None}, rows[-1]]
    converted(folder, "in.csv", b"a,b\n", f"none.{format}")
    folder.run(f"none.{format}", "back.csv")
    assert folder.read("back.csv") == "a,b\n"


def test_a_name_that_avro_forbids(folder):
    with pytest.raises(RunError, match='field name "first name"'):
        converted(folder, "in.jsonl", [{"a": {"first name": 1}}], "out.avro")


@pytest.mark.parametrize("format", ["avro", "orc"])
def test_rejects_replay_with_their_types(folder, format):
    row = row_of(NESTED)
    converted(folder, "in.avro", with_fastavro(schema_of(NESTED), [row]), f"mid.{format}")
    folder.pipeline(row_step("transformer", "row['ship']['on'] = 0\nreturn 1 / 0"))
    folder.run(f"mid.{format}")
    folder.write("again.jsonl", folder.records("rejects.jsonl"))
    folder.pipeline()
    folder.run("again.jsonl", "rest.parquet", input_format="rejects")
    as_text = {"clock": "01:02:03.004000"} if format == "orc" else {}
    (replayed,) = pq.read_table(folder.path / "rest.parquet").to_pylist(maps_as_pydicts="strict")
    assert replayed == row | as_text


def test_text_that_is_not_utf8_spoils_one_record(folder):
    data = with_fastavro(record({"s": "string"}), [{"s": it} for it in ("a", "@@", "c")])
    converted(folder, "in.avro", data.replace(b"@@", b"\xff!"), "out.jsonl", SMALL_CHUNKS)
    assert folder.records("out.jsonl") == [{"s": "a"}, {"s": "c"}]
    assert [it["line"] for it in folder.records("rejects.jsonl")] == [2]


def test_a_block_may_not_unpack_past_the_limit(folder):
    data = with_fastavro(record({"s": "string"}), [{"s": "0" * 2**21}], codec="deflate")
    with pytest.raises(RunError, match=r"block at byte \d+ is longer"):
        converted(folder, "in.avro", data, "out.jsonl", "limits.record_bytes=1MiB")


@pytest.mark.parametrize("codec", ["null", "deflate"])
def test_damaged_avro_gives_its_place_and_the_same_in_both_lanes(folder, codec):
    def attempt(lift):
        try:
            converted(folder, "in.avro", bytes(data), "out.jsonl", SMALL_CHUNKS, lift=lift)
        except RunError as error:
            assert error.place.file.endswith("in.avro")
            return error.cause
        assert len(folder.records("out.jsonl") + folder.records("rejects.jsonl")) in (3, 6)
        return folder.read("out.jsonl")

    options = {"codec": codec, "sync_interval": 200, "sync_marker": bytes(range(16))}
    whole, draw = with_fastavro(schema_of(FLAT), [row_of(FLAT)] * 6, **options), random.Random(1)
    for round in range(int(os.environ.get("ROWLIFT_FUZZ_ROUNDS", 20))):
        data = bytearray(whole)
        at = draw.randrange(whole.index(bytes(range(16))) + 17 if round % 5 else 0, len(data))
        data[at:] = b"" if round % 7 == 0 else bytes([draw.randrange(256)]) + data[at + 1 :]
        assert attempt(False) == attempt(True), (at, data)


@pytest.mark.parametrize("codec", ["zlib", "snappy", "zstd", "lz4", "uncompressed"])
def test_orc_in_many_stripes(folder, codec):
    names = ["id", "name", "paid", "blob", "day", "at", "price", "tags", "ship"]
    rows = [{name: row_of(NESTED)[name] for name in names} | {"id": n} for n in range(30)]
    table, data = pa.Table.from_pylist(rows), io.BytesIO()
    orc.write_table(table, data, compression=codec, stripe_size=1, batch_size=8)
    path = converted(folder, "in.orc", data.getvalue(), "out.orc", SMALL_CHUNKS)
    assert orc.read_table(path).to_pylist() == rows
    with pytest.raises(RunError, match=r"cut.orc: cannot read it as ORC"):
        converted(folder, "cut.orc", data.getvalue()[:-9], "out.orc")
