"""A function with `key` gives what a plain loop with a dict of states gives."""

import copy
import inspect
import json
import random
import textwrap
from collections import Counter
from decimal import Decimal

import pytest

import rowlift
from rowlift.steps import state as state_module
from tests.support import field_step, row_step

BALANCE = """
def transform(row, state):
    state["balance"] = row["balance"] = state.get("balance", 0) + row["amount"]
    if row["amount"] == 13:
        raise ValueError("unlucky")
    return [row, {**row, "copy": True}] if row["amount"] == 7 else row
"""
RECENT = """
def transform(value, row, state):
    recent = state.setdefault("recent", [])
    recent.append(value)
    del recent[:-3]
    if value == 5:
        raise ValueError("five")
    return recent
"""
EVERY_OTHER = """
def filter(row, state):
    state["n"] = state.get("n", 0) + 1
    return state["n"] % 5
"""
GROWS = "row['amount'].append(0)\nreturn row"


def defined(code):
    exec(code, names := {})
    return names.get("transform") or names["filter"]


def by_loop(records):
    """The three keyed steps and one that changes a list in place, with nothing shared."""
    states, functions = [{}, {}, {}], list(map(defined, (BALANCE, EVERY_OTHER, RECENT)))

    def call(step, key, *arguments):
        state = copy.deepcopy(states[step].get(key, {}))
        result = functions[step](*arguments, state)
        states[step][key] = copy.deepcopy(state)
        return result

    written, rejected = [], 0
    for record in copy.deepcopy(records):
        try:
            result = call(0, record["account"], record)
        except (ValueError, KeyError):
            rejected += 1
            continue
        for row in result if isinstance(result, list) else [result]:
            try:
                if call(1, (row["account"], row["side"]), row):
                    row["amount"] = [*call(2, row["side"], row["amount"], row), 0]
                    written.append(row)
            except ValueError:
                rejected += 1
    return written, rejected


def three_keyed_steps(folder):
    folder.pipeline(
        {"transformer": {"key": "account", "code": BALANCE}},
        {"filter": {"key": ["account", "side"], "code": EVERY_OTHER}},
        {"fields": {"amount": {"key": "side", "code": RECENT}}},
        row_step("transformer", GROWS),
    )


def ledger(seed, count, keys):
    draw = random.Random(seed)
    return [
        {"account": draw.choice(keys), "side": draw.choice("ab"), "amount": draw.randrange(20)}
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ("--workers 1", [1, 1.0, True, "1", None, 2.5, 2**70, *"abc"]),
        ("--workers 3 --set limits.chunk_bytes=900", [1, 1.0, True, "1", None, 2.5, 2**70, *"abc"]),
        ("--workers 2 --set limits.chunk_bytes=9000", list(range(300))),
        ("--workers 2 --set limits.chunk_bytes=9000 --no-lift", ["hot"] * 300 + [*range(300)]),
    ],
)
def test_equals_a_plain_loop(folder, options, keys):
    records = ledger(len(options), 3000, keys)
    del records[40]["account"]
    three_keyed_steps(folder)
    folder.write("in.jsonl", records)
    done = folder.command(f"run p.yaml -i in.jsonl -o out.jsonl --max-rejects 100% {options}")
    written, rejected = by_loop(records)
    assert done.returncode == 0, done.stderr
    assert folder.records("out.jsonl") == written
    assert len(folder.records("out.jsonl.rejects.jsonl")) == rejected > 100


def test_state_that_is_spilled_to_disk_gives_the_same(folder, monkeypatch):
    monkeypatch.setattr(state_module, "_MOST_BYTES_IN_MEMORY", 3000)
    records = ledger(1, 2000, list(range(200)))
    three_keyed_steps(folder)
    folder.write("in.jsonl", records)
    folder.run("in.jsonl", "out.jsonl", "limits.chunk_bytes=2000")
    assert folder.records("out.jsonl") == by_loop(records)[0]


def test_the_steps_around_it_stay_lifted_and_no_stage_is_held_to_one_worker(folder):
    count = (
        "def transform(value, row, state):\n state['n'] = state.get('n', 0) + 1\n return state['n']"
    )
    folder.pipeline(
        field_step("name", "return value.strip()"),
        {"fields": {"n": {"key": "name", "new": True, "code": count}}},
        field_step("name", "return value.upper()"),
    )
    folder.write("in.csv", "name,x\n" + " a,1\nb ,2\na,3\n" * 1000)
    options = "--workers 2 --set limits.chunk_bytes=4000 --report report.json"
    done = folder.command(f"run p.yaml -i in.csv -o out.jsonl {options}")
    assert "lifted   2 of 3" in done.stderr and "one process" not in done.stderr
    assert folder.records("out.jsonl")[-2:] == [
        {"name": "B", "x": "2", "n": 1000},
        {"name": "A", "x": "3", "n": 2000},
    ]


MEETS = """
import os, pathlib, time

def transform(row, state):
    if row["n"] in (0, 60):
        state["first"] = row["n"]
    pathlib.Path(f"in-{os.getpid()}").touch()
    # The last call of the first chunk ends only once another worker is inside the function too.
    pathlib.Path(f"calls-{os.getpid()}").open("a").write("x")
    if pathlib.Path(f"calls-{os.getpid()}").stat().st_size == 30:
        while len(list(pathlib.Path().glob("in-*"))) < 2:
            time.sleep(0.01)
    return row
"""


def test_keys_run_in_parallel(folder):
    folder.pipeline({"transformer": {"key": "k", "code": MEETS}})
    folder.write("in.jsonl", [{"k": n % 32, "n": n, "pad": "x" * 40} for n in range(400)])
    done = folder.command("run p.yaml -i in.jsonl -o out.jsonl --workers 2 --timeout 30")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("ending", ["os._exit(1)", "time.sleep(60)"])
def test_a_call_that_kills_its_worker_or_hangs_costs_one_record_and_no_state(folder, ending):
    code = f"""
        import os, time
        def transform(row, state):
            row["n"] = state["n"] = state.get("n", 0) + 1
            if row["id"] == 150:
                {ending}
            return row
    """
    folder.pipeline({"transformer": {"key": "k", "code": textwrap.dedent(code)}})
    folder.write("in.jsonl", [{"id": n, "k": n % 10} for n in range(400)])
    options = "--workers 2 --timeout 2 --set limits.chunk_bytes=2000"
    assert folder.command(f"run p.yaml -i in.jsonl -o out.jsonl {options}").returncode == 3
    assert [it["n"] for it in folder.records("out.jsonl")[-10:]] == [39] + [40] * 9


def test_a_worker_whose_top_level_differs_takes_no_part(folder):
    code = """
        import os
        SALT = os.urandom(8).hex()
        def transform(row, state):
            row["n"] = state["n"] = state.get("n", 0) + 1
            return row | {"salt": SALT}
    """
    folder.pipeline({"transformer": {"key": "k", "code": textwrap.dedent(code)}})
    folder.write("in.jsonl", [{"k": n % 10} for n in range(40_000)])
    done = folder.command(
        "run p.yaml -i in.jsonl -o o.jsonl --workers 3 --set limits.chunk_bytes=900"
    )
    records = folder.records("o.jsonl")
    assert done.returncode == 0, done.stderr
    assert len({it["salt"] for it in records}) == 1 and records[-1]["n"] == 4000


def counted(row, state):
    state["n"] = state.get("n", 0) + 1
    return row | {"n": state["n"]}


def test_keys_are_equal_as_in_python_and_each_apply_starts_afresh():
    keys = [1, 1.0, Decimal(1), True, "1", 0.5, Decimal("0.5"), float("nan"), float("nan")]
    keys += [[1, {"a": 2}], [1.0, {"a": 2.0}], None, None]
    pipeline = rowlift.Pipeline().transformer(counted, key="k.v")
    for _ in range(2):
        result = pipeline.apply([{"k": {"v": it}} for it in keys])
        assert [it["n"] for it in result.data] == [1, 2, 3, 4, 1, 1, 2, 1, 2, 1, 2, 1, 2]


def test_state_comes_before_config():
    def scaled(value, row, state, config):
        state["sum"] = state.get("sum", 0) + value
        return state["sum"] * config["by"]

    pipeline = rowlift.Pipeline().field("v", rowlift.use(scaled, by=10), key="k")
    assert [it["v"] for it in pipeline.apply([{"k": 1, "v": 2}] * 2).data] == [20, 40]


@pytest.mark.parametrize(
    ("kept", "cause"), [("[lambda: 1]", "cannot be saved"), ("['x' * 5_000_000]", "over 4 MiB")]
)
def test_a_state_that_cannot_be_kept_rejects_the_record(folder, kept, cause):
    code = f"""
        def transform(row, state):
            row["n"] = state["n"] = state.get("n", 0) + 1
            if row["bad"]:
                state["it"] = {kept}
            return row
    """
    folder.pipeline({"transformer": {"key": "k", "code": textwrap.dedent(code)}})
    folder.write("in.jsonl", [{"k": 1, "bad": it} for it in (False, True, False)])
    folder.run("in.jsonl")
    assert [it["n"] for it in folder.records("out.jsonl")] == [1, 2]
    assert cause in json.dumps(folder.records("rejects.jsonl"))


@pytest.mark.parametrize(
    ("function", "said"),
    [
        ({"code": BALANCE}, "takes a state, but has no key"),
        ({"key": "a", "code": "def transform(row): return row"}, "make it transform(row, state)"),
        ({"key": "a", "code": "def transform(row, config): return row"}, "(row, state)"),
        ({"key": "a", "code": "def transform(state, row): return row"}, "with (row, state)"),
        ({"ttl": "1h", "code": BALANCE}, 'add "key: FIELD"'),
        ({"key": "a", "ttl": 60, "code": BALANCE}, "30s, 15m"),
        ({"key": "a[].b", "code": BALANCE}, "cannot enter a list"),
        ({"key": "a", "type": "flatten"}, "a function of your own"),
        ({"key": "acount", "code": BALANCE}, 'did you mean "account"'),
    ],
)
def test_mistakes_are_named(folder, function, said):
    folder.pipeline({"transformer": function})
    folder.write("in.csv", "account,amount\n1,2\n")
    with pytest.raises(rowlift.RowliftError) as caught:
        folder.run("in.csv")
    assert said in str(caught.value)


NIGHTLY = """
input: {path: "drop/*.jsonl", incremental: true}
steps:
  - filter: {code: "def filter(row): return 1 / row.get('early', 1)"}
  - name: count
    transformer:
      key: k
      code: |
        def transform(row, state):
            state["n"] = state.get("n", 0) + 1
            return {"n": state["n"]} | ({"late": 0} if "late" in row else {})
  - filter: {code: "def filter(row): return 1 / row.get('late', 1)"}
  - transformer: {code: "def transform(row): return {'n': row['n']}"}
output: {path: out/, format: jsonl}
"""


def test_incremental_runs_and_their_replays_share_one_state(folder):
    def counts():
        parts = sorted((folder.path / "out").iterdir(), key=lambda it: it.stat().st_mtime_ns)
        return [it["n"] for part in parts for it in folder.records(part)]

    folder.write("p.yaml", NIGHTLY)
    folder.write("drop/1.jsonl", [{"k": 1}, {"k": 1, "early": 0}, {"k": 1, "late": 0}, {"k": 1}])
    assert folder.command("run p.yaml --workers 2 --rejects bad.jsonl").returncode == 3
    assert counts() == [1, 3]
    folder.write("p.yaml", NIGHTLY.replace("1 / row", "1 + row"))
    for _ in range(2):
        done = folder.command("run p.yaml -i bad.jsonl --from rejects --rejects r.jsonl")
        assert done.returncode == 0, done.stderr
    folder.write("drop/2.jsonl", [{"k": 1}])
    assert folder.command("run p.yaml --rejects bad.jsonl").returncode == 0
    assert counts() == [1, 3, 4, 5, 5]


def test_the_rejects_of_a_plain_run_are_not_replayed_through_a_key(folder):
    folder.pipeline({"transformer": {"key": "account", "code": BALANCE}})
    folder.write("in.jsonl", [{"account": 1, "amount": it} for it in (1, 13)])
    assert folder.command("run p.yaml -i in.jsonl -o out.jsonl --rejects bad.jsonl").returncode == 3
    done = folder.command("run p.yaml -i bad.jsonl --from rejects -o more.jsonl")
    assert done.returncode == 2 and "run the pipeline on all of it again" in done.stderr


UNIQUE = {"filter": {"type": "dedupe", "parameters": {"fields": ["id"]}}}
IN_A_GLOBAL = {"filter": {"code": "seen = []\ndef filter(row): return not seen.append(1)"}}
SAME = field_step("id", "return value + 0")
COUNTED = {"name": "count", "transformer": {"key": "k", "code": inspect.getsource(counted)}}
COUNTED["transformer"]["code"] += "transform = counted"
UNPICKLED = [
    field_step("f", "return lambda: 1", new=True),
    IN_A_GLOBAL,
    field_step("f", "return 1"),
]


@pytest.mark.parametrize(
    "steps",
    [
        [SAME, UNIQUE, COUNTED, SAME],
        [SAME, IN_A_GLOBAL, UNIQUE, COUNTED, SAME],
        [UNIQUE, SAME, IN_A_GLOBAL, COUNTED, SAME],
        [UNIQUE, COUNTED, *UNPICKLED],
    ],
    ids=["lent", "pinned", "both", "begun again"],
)
def test_every_stages_state_is_saved_with_its_own_chunk(folder, steps):
    source, output = {"path": "drop/*.jsonl", "incremental": True}, {"path": "out/"}
    folder.write("p.yaml", json.dumps({"input": source, "steps": steps, "output": output}))
    draw, firsts, counts = random.Random(1), {}, Counter()
    for name in "12":
        rows = [{"id": draw.randrange(2000), "k": draw.randrange(30)} for _ in range(1500)]
        folder.write(f"drop/{name}.jsonl", rows)
        done = folder.command("run p.yaml --workers 3 --to jsonl --set limits.chunk_bytes=2000")
        assert done.returncode == 0, done.stderr
        for row in (it for it in rows if it["id"] not in firsts):
            counts[row["k"]] += 1
            firsts[row["id"]] = counts[row["k"]]
    written = [it for part in (folder.path / "out").iterdir() for it in folder.records(part)]
    assert sorted((it["id"], it["n"]) for it in written) == sorted(firsts.items())


def test_dedupe_runs_in_every_worker_and_outlasts_a_crash(folder):
    crash = row_step("filter", "import os\nreturn row['id'] != 150 or os._exit(1)")
    folder.pipeline(UNIQUE, crash)
    folder.write("in.jsonl", [{"id": n % 300} for n in range(900)])
    done = folder.command(
        "run p.yaml -i in.jsonl -o o.jsonl --workers 2 --set limits.chunk_bytes=900"
    )
    assert (
        done.returncode == 3 and "filtered 600" in done.stderr and "one process" not in done.stderr
    )
    assert folder.records("o.jsonl") == [{"id": n} for n in range(300) if n != 150]


def test_a_files_keys_expire_between_runs_and_never_within_one(folder):
    step = COUNTED | {"transformer": COUNTED["transformer"] | {"ttl": "1ms"}}
    source, output = {"path": "drop/*.jsonl", "incremental": True}, {"path": "out/"}
    folder.write("p.yaml", json.dumps({"input": source, "steps": [step], "output": output}))
    for name in "12":
        folder.write(f"drop/{name}.jsonl", [{"k": 1, "in": name}] * 2000)
        folder.command("run p.yaml --workers 2 --to jsonl --set limits.chunk_bytes=900")
    parts = [[it["n"] for it in folder.records(part)] for part in (folder.path / "out").iterdir()]
    assert parts == [list(range(1, 2001))] * 2
