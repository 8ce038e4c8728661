"""Delta and Iceberg tables, checked through the libraries themselves."""

import json
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowlift.config import load_pipeline
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.flow import Commit, Shape
from rowlift.model.specs import Endpoint, Limits
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.job import Job
from rowlift.runtime.options import Options
from rowlift.runtime.verdicts import Tolerance
from rowlift.runtime.workers.threads import thread_pool
from tests.services.cloud_clients import Bucket
from tests.support import row_step

deltalake = pytest.importorskip("deltalake")
iceberg = pytest.importorskip("pyiceberg.catalog")
CATALOG = {"uri": "sqlite:///catalog.db", "warehouse": "warehouse"}


class Table:
    def __init__(self, folder, kind):
        self.folder, self.kind = folder, kind
        self.where = {"path": "t"} if kind == "delta" else {"catalog": CATALOG, "table": "n.t"}

    def _run(self, pipeline, *overrides):
        file = self.folder.write("p.yaml", json.dumps(pipeline))
        (rejects := self.folder.path / "rejects.jsonl").unlink(missing_ok=True)
        options = Options(rejects=str(rejects), tolerance=Tolerance(everything=True))
        job = Job(load_pipeline(str(file), overrides), StandardCatalog(), options)
        return job.run(thread_pool())

    def write(self, records, *overrides, **parameters):
        if isinstance(records, pa.Table):
            pq.write_table(records, self.folder.path / (name := "in.parquet"))
        else:
            self.folder.write(name := "in.csv" if isinstance(records, str) else "in.jsonl", records)
        output = {"type": self.kind, "parameters": self.where | parameters}
        return self._run({"input": name, "output": output}, *overrides)

    def read_into(self, name):
        self._run({"input": {"type": self.kind, "parameters": self.where}, "output": name})

    @property
    def native(self):
        if self.kind == "delta":
            return deltalake.DeltaTable(self.folder.path / "t")
        uri = f"sqlite:///{self.folder.path}/catalog.db"
        return iceberg.load_catalog("default", uri=uri).load_table("n.t")

    def rows(self):
        scan = self.native.scan()
        table = pa.table(scan) if self.kind == "delta" else scan.to_arrow()
        return sorted(table.to_pylist(), key=lambda it: it["id"])

    def rejects(self):
        return [
            (it["record"]["id"], it["errors"][0]["code"])
            for it in self.folder.records("rejects.jsonl")
        ]

    def sink(self, **parameters):
        endpoint = Endpoint(self.kind, None, self.where | parameters, str(self.folder.path))
        return StandardCatalog().open_sink(endpoint, Shape(epochs=True, writer="a" * 16), Limits())


@pytest.fixture(params=["delta", "iceberg"])
def table(request, folder):
    return Table(folder, request.param)


def test_a_table_is_created_added_to_read_and_replaced(table, folder):
    first = [{"id": 1, "tags": ["a"], "at": {"x": 1.5}}, {"id": 2, "tags": [], "at": None}]
    table.write(first)
    table.write([{"id": 3, "at": {"x": 2}, "note": "new"}])
    third = {"id": 3, "tags": None, "at": {"x": 2.0}, "note": "new"}
    assert table.rows() == [*(it | {"note": None} for it in first), third]
    table.read_into("out.jsonl")
    assert sorted(folder.records("out.jsonl"), key=lambda it: it["id"]) == table.rows()
    table.write([{"id": 9}], mode="replace")
    assert table.rows() == [{"id": 9, "tags": None, "at": None, "note": None}]


@pytest.mark.parametrize("chunks", [(), ("limits.chunk_bytes=20",)])
def test_a_value_that_its_column_would_alter_is_a_reject(table, chunks):
    table.write([{"id": 0, "n": 1, "s": "a"}])
    values = [(2, "b"), ("2", "b"), (2.5, "b"), (2**70, "b"), (2, 7), (None, None), (True, "b")]
    report = table.write(
        [{"id": at, "n": n, "s": s} for at, (n, s) in enumerate(values, 1)], *chunks
    )
    assert table.rejects() == [(it, "lossy") for it in (2, 3, 4, 7)]
    assert [(it["id"], it["s"]) for it in table.rows()] == [(0, "a"), (1, "b"), (5, "7"), (6, None)]
    assert report.destinations["output"].written == 3


def test_every_type_keeps_its_values_or_becomes_text(table, folder):
    moment = datetime(2024, 3, 9, 10, 0, 0, 5)
    columns = {
        "id": pa.array([1], pa.uint8()),
        "huge": pa.array([2**63 + 1], pa.uint64()),
        "price": pa.array([Decimal("1.50")], pa.decimal128(9, 2)),
        "day": pa.array([date(2024, 3, 9)]),
        "micros": pa.array([moment], pa.timestamp("ns")),
        "nanos": pa.array([1], pa.timestamp("ns")),
        "zoned": pa.array([0], pa.timestamp("ms", "+02:00")),
        "clock": pa.array([time(10, 30)]),
        "span": pa.array([timedelta(seconds=90)]),
        "kind": pa.array(["a"]).dictionary_encode(),
        "blob": pa.array([b"\0"]),
        "none": pa.nulls(1),
    }
    widened = []
    for _ in "created", "added to":
        report = table.write(pa.table(columns), mode="replace")
        assert table.rejects() == []
        widened = widened or report.widened["output"]
        assert table.rows() == [
            {
                "id": 1,
                "huge": 2**63 + 1,
                "price": Decimal("1.50"),
                "day": date(2024, 3, 9),
                "micros": moment,
                "nanos": "1970-01-01T00:00:00.000000001",
                "zoned": datetime(1970, 1, 1, tzinfo=UTC),
                "clock": "10:30:00" if table.kind == "delta" else time(10, 30),
                "span": "PT90S",
                "kind": "a",
                "blob": b"\0",
                "none": None,
            }
        ]
    assert {"nanos", "span"} <= set(widened)
    table.read_into("out.parquet")
    assert pq.read_table(folder.path / "out.parquet").to_pylist() == table.rows()


def test_the_same_uneven_records_can_be_written_again(table):
    rows = [{"id": 1, "v": "a", "in": [{"x": 1}]}, {"id": 2, "v": {"b": 2}, "in": [{"x": "y"}]}]
    for _ in "created", "replaced":
        table.write(rows, mode="replace")
        found = [(it["v"], it["in"]) for it in table.rows()]
        assert found == [("a", [{"x": "1"}]), ('{"b":2}', [{"x": "y"}])]


def test_a_field_that_differs_from_a_column_only_in_case_is_a_reject(table):
    table.write([{"id": 1, "v": 1}, {"id": 2, "V": 2}, {"id": 3, "V": None}])
    assert table.rejects() == [(2, "lossy")]
    assert table.rows() == [{"id": 1, "v": 1}, {"id": 3, "v": None}]


def test_partition_values_come_back(table):
    rows = [{"id": at, "k": it} for at, it in enumerate(["a/b", None, "..", "é", ""])]
    table.write(rows, partition_by=["k"])
    table.write(rows[:1])
    assert table.rows() == [rows[0], *rows]
    with pytest.raises(RunError, match="partitioned by k"):
        table.write(rows, partition_by=["id"])


def test_an_empty_delivery_does_not_empty_a_table(table):
    table.write("id\n1\n")
    with pytest.raises(RunError, match="left as it was"):
        table.write("", mode="replace")
    assert table.rows() == [{"id": "1"}]
    table.write("id\n", mode="replace")
    assert table.rows() == []


def test_each_epoch_is_one_commit_with_its_id(table):
    sink = table.sink()
    assert sink.last_commit() is None
    epochs = [[{"id": 1, "late": None}], [], [{"id": 2, "late": 5}, {"id": "x"}]]
    for number, rows in enumerate(epochs, 1):
        sink.begin(Commit(number, "f000000a"))
        refused = sink.write(sink.encoder.encode(rows, Shape()))
        sink.prepare()
        sink.commit()
    assert [it.position for it in refused] == [1]
    sink.begin(Commit(4, "00000000"))
    sink.write(sink.encoder.encode([{"id": 3}], Shape()))
    sink.prepare()
    sink.abort()
    assert table.sink().last_commit() == Commit(3, "f000000a")
    assert table.rows() == [{"id": 1, "late": None}, {"id": 2, "late": 5}]
    with pytest.raises(PipelineError, match="cannot replace"):
        table.sink(mode="replace")


def test_a_missing_table_is_named(table):
    with pytest.raises(RunError, match=r"there is no such .* table"):
        table.read_into("out.csv")


def test_an_upsert_keeps_the_last_record_of_each_key(folder):
    table = Table(folder, "delta")
    upsert = {"mode": "upsert", "key": ["id", 'a "b']}
    rows = [{"id": it % 3, 'a "b': "k", "v": it, "kept": "x"} for it in range(6)]
    table.write(rows, "limits.chunk_bytes=64", **upsert)
    assert [it["v"] for it in table.rows()] == [3, 4, 5]
    more = [
        {"id": it, 'a "b': key, "v": 9, "new": 1} for it, key in [(2, "k"), (3, "k"), (4, None)]
    ]
    table.write(more, **upsert)
    assert table.rejects() == [(4, "not_null")]
    found = [(it["v"], it["kept"], it["new"]) for it in table.rows()]
    assert found == [(3, "x", None), (4, "x", None), (9, "x", 1), (9, None, 1)]
    with pytest.raises(PipelineError, match='no field "ID"'):
        table.write("id\n1\n", mode="upsert", key="ID")


@pytest.mark.parametrize("chunk", [64, 1 << 20])
def test_newer_by_gives_what_a_loop_gives(folder, chunk):
    table, draw, held = Table(folder, "delta"), random.Random(chunk).randrange, {}
    for keys in 5, 10:
        records = [{"id": draw(keys), "k": "a", "at": draw(20), "n": n} for n in range(40)]
        older = 0
        for it in records:
            if it["at"] >= held.get(it["id"], it)["at"]:
                held[it["id"]] = it
            else:
                older += 1
        how = {"mode": "upsert", "key": ["id", "k"], "newer_by": "at"}
        report = table.write(records, f"limits.chunk_bytes={chunk}", **how)
        assert table.rows() == [held[it] for it in sorted(held)]
        assert (report.written, report.filtered, report.rejected) == (40 - older, older, 0)


def test_newer_by_orders_times_and_not_their_letters(folder):
    table, how = Table(folder, "delta"), {"mode": "upsert", "key": "id", "newer_by": "at"}
    table.write("id,at\n1,2024-01-01T11:00:00Z\n", **how)
    report = table.write("id,at\n1,2024-01-01T12:00:00+02:00\n2,9\n3,\n", **how)
    assert (report.filtered, table.rejects()) == (1, [("2", "unordered"), ("3", "not_null")])
    assert table.rows() == [{"id": "1", "at": "2024-01-01T11:00:00Z"}]


@pytest.mark.parametrize(
    ("how", "kept", "stale"), [({}, [2, 0, 1], [1, 2]), ({"newer_by": "at"}, [2, 1, 1], [])]
)
def test_a_replay_never_overwrites_a_newer_row(folder, how, kept, stale):
    table, how = Table(folder, "delta"), {"mode": "upsert", "key": "id"} | how
    folder.write("in.jsonl", [{"id": it, "at": 1} for it in (1, 2, 3)])
    folder.pipeline(row_step("transformer", "return 1 / 0"))
    folder.run("in.jsonl")
    (folder.path / "rejects.jsonl").rename(folder.path / "old.rejects.jsonl")
    table.write([{"id": 1, "at": 2}, {"id": 2, "at": 0}], **how)
    output = {"type": "delta", "parameters": table.where | how}
    table._run({"input": {"path": "old.rejects.jsonl", "format": "rejects"}, "output": output})
    assert [it["at"] for it in table.rows()] == kept
    assert table.rejects() == [(it, "stale") for it in stale]


def test_deleted_rows_are_not_read(table, folder):
    table.write([{"id": 1}, {"id": 2}])
    table.native.delete("id = 1")
    table.read_into("out.jsonl")
    assert folder.records("out.jsonl") == [{"id": 2}]


def test_tables_in_an_object_store(table, folder, s3, monkeypatch):
    bucket = Bucket("s3", s3, f"tables-{table.kind}")
    for name, value in bucket.environment().items():
        monkeypatch.setenv(name, value)
    if table.kind == "delta":
        table.where = {"path": f"{bucket.url}/t"}
    else:
        store = {"warehouse": f"{bucket.url}/w", "s3.endpoint": s3.url, "s3.region": "us-east-1"}
        table.where = table.where | {"catalog": CATALOG | store}
    table.write([{"id": 1}])
    table.write([{"id": 2}])
    table.read_into("out.jsonl")
    assert sorted(it["id"] for it in folder.records("out.jsonl")) == [1, 2]
    assert sum(it.endswith(".parquet") for it in bucket.names()) == 2
