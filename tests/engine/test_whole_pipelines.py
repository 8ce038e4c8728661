"""Pipelines of several steps give the bytes of a plain loop, lifted or not, on one worker or many.

The steps share lists and dicts with each other and with their module, and keep state in it.
"""

import copy
import decimal
import json
import os
import random
import types

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowlift.config import load_pipeline
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.job import Job
from rowlift.runtime.options import Options
from rowlift.runtime.verdicts import Tolerance
from rowlift.runtime.workers.supervisor import process_pool

THOROUGH = os.environ.get("HYPOTHESIS_PROFILE") == "thorough"
CASES = 3000 if THOROUGH else 120

MODULE = """
import decimal, functools, heapq, os, threading
from decimal import Decimal

BASE, SEEN, TOTALS, count, previous, held = ["base"], [], {}, 0, None, []
GROUPS = {"a": ["x"], "n": ["y", "z"]}
NESTED = {"tags": BASE, "depth": 1}
os.environ["LAST_SEEN"] = ""

@functools.cache
def cached(key):
    return [str(key)]

def tick():
    global count
    count += 1
    return count

def swap(row):
    global previous
    before, previous = previous, row
    return before and dict(before, before=None)
"""

# Each is a field's name and the body of its function. `filter` and `record` take only the row.
PLAIN = [
    ("s", "return value.strip().title()"),
    ("n", "return value * 2**61"),
    ("n", "return 100 // value"),
    ("t", "return f\"{row['n']}:{row['s']}\""),
    ("t", "return ascii(row['s'].encode())"),
    ("cents", "return str(round(Decimal(row['x']), 2))"),
    ("cents", "return str(Decimal(row['x']) / 3)"),
    ("size", "return len(row['parts'])"),
    ("joined", "return '+'.join(row.get('other') or [])"),
    ("filter", "return row['n'] != 1"),
    ("record", "return {**row, 'k': 1} if row['n'] else {'s': 'z', 'n': 0, 'x': '1'}"),
]
SHARING = [
    ("other", "return row['parts']"),
    ("other", "return row['parts'] if row['n'] else []"),
    ("other", "return [row['s'], 'b']"),
    ("box", "return {'tags': row['parts']}"),
    ("other", "return BASE"),
    ("parts", "return GROUPS.get(row['s'], value)"),
    ("box", "return NESTED"),
    ("parts", "return cached(row['n'])"),
    ("size", "return len(BASE) + len(GROUPS['a'])"),
    ("record", "row['other'] = row['parts']\nreturn row"),
    ("record", "return {**row, 'other': BASE}"),
    ("record", "return [row] if row['n'] else []"),
    ("record", "return [{**row, 'other': row['parts'], 't': it} for it in 'ab']"),
    ("same", "return row.get('other') is row['parts']"),
]
CHANGING = [
    ("parts", "value.sort()\nreturn value"),
    ("parts", "value.append('new')\nreturn value"),
    ("parts", "value += ['more']\nreturn value"),
    ("t", "return row['parts'].pop()"),
    ("t", "heapq.heappush(row['parts'], 'h')\nreturn 'pushed'"),
    ("size", "row.get('other', []).insert(0, 'o')\nreturn 0"),
    ("filter", "row['parts'].reverse()\nreturn True"),
    ("record", "row.get('box', {}).get('tags', []).append('deep')\nreturn row"),
    ("record", "row.get('box', {})['depth'] = row['n']\nreturn row"),
]
STATEFUL = [
    ("count", "return tick()"),
    ("other", "SEEN.append(str(row['n']))\nreturn SEEN"),
    ("size", "SEEN.append('late')\nreturn len(SEEN)"),
    ("box", "TOTALS[str(row['s'])] = row['n']\nreturn TOTALS"),
    ("before", "return swap(row)"),
    ("t", "held.append(row['parts'])\nreturn repr(held[-2:])"),
    ("filter", "BASE.append('f')\nreturn len(BASE) % 4"),
    ("t", "decimal.getcontext().rounding = 'ROUND_UP' if row['n'] else 'ROUND_DOWN'\nreturn 1"),
    ("t", "decimal.setcontext(decimal.Context(prec=4))\nreturn 2"),
    ("t", "os.environ['LAST_SEEN'] = str(row['n'])\nreturn 3"),
    ("last", "return os.getenv('LAST_SEEN')"),
]
SPLIT = ("parts", "return (row['s'] or '').split(',')")
COPY = ("destination", "")


def draw_case(draw):
    kind = draw.choice(["csv", "jsonl", "parquet", "uneven.jsonl"])
    records = [
        {
            "s": draw.choice(["a", "n", " é ß", "b,a", "z,y,x"]),
            "n": draw.choice([0, 1, 2, 3, 7, -9]),
            "x": draw.choice(["0.125", "2.675", "1", "1234.565"]),
        }
        for _ in range(draw.randint(20, 60))
    ]
    for record in records:
        if kind == "csv":
            record["n"] = str(record["n"])
        elif draw.random() < 0.05:
            record[draw.choice("snx")] = None
        if kind == "parquet":
            record["parts"] = list(draw.choice(["", "ba", "cab"]))
        if kind == "uneven.jsonl" and draw.random() < 0.1:
            record.update(draw.choice([{"box": {"tags": ["own"]}}, {"other": ["q"]}, {"k": 2.5}]))
    first = {"csv": [("n", "return int(value)"), SPLIT], "parquet": []}.get(kind, [SPLIT])
    kinds = draw.choices([PLAIN, SHARING, CHANGING, STATEFUL], [4, 4, 3, 2], k=draw.randint(2, 5))
    steps = [draw.choice(it) for it in kinds]
    if draw.random() < 0.2:
        steps.insert(draw.randrange(len(steps)), COPY)
    return kind, records, first + steps


def source_of(steps):
    functions = [
        f"def step_{at}({'row' if name in ('filter', 'record') else 'value, row'}):\n    "
        + body.replace("\n", "\n    ")
        for at, (name, body) in enumerate(steps)
        if body
    ]
    return MODULE + "\n" + "\n\n".join(functions) + "\n"


def plain_loop(records, steps):
    """The output, the destination's copy, and the number of rejects."""
    module, written, copies, failures = types.ModuleType("plain"), [], [], []

    def line(row):
        return json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n"

    def go(row, start):
        try:
            for at, (name, _) in enumerate(steps[start:], start):
                function = getattr(module, f"step_{at}", None)
                if name == "destination":
                    copies.append(line(row))
                elif name == "filter":
                    if not function(row):
                        return
                elif name != "record":
                    row[name] = function(row.get(name), row)
                elif isinstance(result := function(row), dict):
                    row = result
                else:
                    # Each record of a fan-out is a copy of its own.
                    for child in [json.loads(line(it)) for it in result]:
                        go(child, at + 1)
                    return
        except Exception as error:
            failures.append(error)
        else:
            written.append(line(row))

    with decimal.localcontext():
        exec(source_of(steps), vars(module))
        for record in copy.deepcopy(records):
            go(record, 0)
    return "".join(written), "".join(copies), len(failures)


def write_case(folder, kind, records, steps):
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(records), folder.path / "in.parquet", row_group_size=9)
    elif kind == "csv":
        lines = [f'"{it["s"]}",{it["n"]},{it["x"]}\n' for it in records]
        folder.write("in.csv", "s,n,x\n" + "".join(lines))
    else:
        # A value that no step reads keeps its spaces and escapes, so it gets none here.
        lines = (json.dumps(it, ensure_ascii=False, separators=(",", ":")) for it in records)
        folder.write(f"in.{kind}", "\n".join(lines) + "\n")
    folder.write("shared_steps.py", source_of(steps))
    written = []
    for at, (name, _) in enumerate(steps):
        function = {"function": f"shared_steps:step_{at}"}
        if name == "destination":
            written.append({name: {"type": "file", "parameters": {"path": "copy.jsonl"}}})
        elif name in ("filter", "record"):
            written.append({"filter" if name == "filter" else "transformer": function})
        else:
            written.append({"fields": {name: function | {"new": True, "returns": "any"}}})
    folder.pipeline(*written)


def run(folder, kind, pool, chunk_bytes, lift):
    outputs = "out.jsonl", "copy.jsonl", "rejects.jsonl"
    for name in outputs:
        (folder.path / name).unlink(missing_ok=True)
    options = Options(
        inputs=[str(folder.path / f"in.{kind}")],
        output=str(folder.path / "out.jsonl"),
        rejects=str(folder.path / "rejects.jsonl"),
        tolerance=Tolerance(everything=True),
        lift=lift,
    )
    spec = load_pipeline(str(folder.path / "p.yaml"), [f"limits.chunk_bytes={chunk_bytes}"])
    report = Job(spec, StandardCatalog(), options).run(pool)
    out, copied = (folder.read(it) if it in folder.names() else "" for it in outputs[:2])
    return (out, copied, report.rejected), report


@pytest.fixture
def pools(monkeypatch):
    monkeypatch.setenv("LAST_SEEN", "")
    with process_pool(1, "production") as one, process_pool(3, "production") as many:
        yield one, many


def test_every_way_to_run_gives_the_bytes_of_a_plain_loop(folder, pools):
    one, many = pools
    lifted = lifted_later = shared_out = 0
    for seed in range(CASES):
        draw = random.Random(seed)
        kind, records, steps = draw_case(draw)
        write_case(folder, kind, records, steps)
        expected = plain_loop(records, steps)
        for pool, lift in (one, False), (many, False), (one, True), (many, True):
            outcome, report = run(folder, kind, pool, draw.choice([150, 400, 900]), lift)
            assert outcome == expected, (seed, kind, steps, pool.size, lift)
        vouched = [it.lifted and it.fallback < 1 for it in report.functions]
        lifted += any(vouched)
        lifted_later += any(vouched[2:])
        shared_out += not any(it.stateful for it in report.functions)
    assert lifted > CASES / 2 and lifted_later > CASES / 5 and shared_out > CASES / 4
