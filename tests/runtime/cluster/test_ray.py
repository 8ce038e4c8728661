"""`--on ray`, on two real nodes. They share this machine's disk."""

import importlib.util
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.engine import test_function_state as keys
from tests.services.fixtures import unavailable
from tests.services.programs import free_port, wait_for
from tests.services.ray_nodes import ray_cluster
from tests.steps.sets import test_equivalence as sets
from tests.steps.windows import plain
from tests.support import field_step

pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module")
def cluster():
    if importlib.util.find_spec("ray") is None:
        unavailable("Ray is not installed; it is in the extra named ray")
    with ray_cluster() as running:
        yield running


def people(count):
    lines = (f'{n},"Name\n{n}",{"NO" if n % 3 else "DE"},{n % 97}\n' for n in range(count))
    return "id,name,country,age\n" + "".join(lines)


@pytest.fixture
def project(folder):
    folder.write("in.csv", people(60_000))
    folder.write("tables/countries.csv", "code,name\nDE,Germany\nNO,Norway\n")
    folder.write("rules/__init__.py", "")
    folder.write("rules/limits.py", "OLDEST = 95\n")
    folder.write(
        "own.py",
        """
        def check(value, row):
            from rules import limits
            if value > limits.OLDEST:
                raise ValueError("too old")
            return value
        """,
    )
    folder.write("plugins/shout/spec.yml", "key: shout\nname: Shout\n")
    folder.write("plugins/shout/transform.py", "def transform(value, row): return value.upper()")
    countries = {"file": "tables/countries.csv", "key": "code", "value": "name"}
    signed = "def transform(value, row, config): return value + str(len(config['key']))"
    folder.pipeline(
        {"schema": {"fields": {"age": {"type": "int", "min": 1}}}},
        {
            "fields": {
                "age": {"function": "own:check"},
                "name": {"type": "shout"},
                "country": {"type": "lookup", "parameters": countries},
                "id": {"code": signed, "parameters": {"key": "$ONLY_ON_THE_DRIVER"}},
            }
        },
    )
    return folder


@pytest.mark.parametrize("output", ["csv", "parquet"])
def test_output_and_rejects_equal_the_local_runs(cluster, project, output):
    env = cluster.env | {"ONLY_ON_THE_DRIVER": "twelve chars"}
    for on in "local", "ray":
        line = (
            f"run p.yaml -i in.csv -o {on}/out.{output} --on {on} --set limits.chunk_bytes=512KiB"
        )
        done = project.command(line, env=env)
        assert done.returncode == 3, done.stderr
    local, ray = project.path / "local", project.path / "ray"
    assert sorted(it.name for it in ray.iterdir()) == sorted(it.name for it in local.iterdir())
    for file in local.iterdir():
        assert (ray / file.name).read_bytes() == file.read_bytes()
    assert "too old (own.py:4)" in project.read(f"ray/out.{output}.rejects.jsonl")


@pytest.mark.parametrize("output", ["parquet", "json.gz", "csv.zst"])
def test_nodes_encode_a_large_output_from_the_shared_folder(cluster, folder, output):
    folder.write("in.csv", people(600_000))
    folder.pipeline()
    for on in "local", "ray":
        line = f"run p.yaml -i in.csv -o {on}/out.{output} --on {on} --set limits.chunk_bytes=1MiB"
        assert folder.command(line, env=cluster.env).returncode == 0
    (local,), (ray,) = ((folder.path / on).iterdir() for on in ("local", "ray"))
    assert ray.read_bytes() == local.read_bytes()


def test_the_shared_folder_goes_when_the_driver_is_killed(cluster, folder):
    folder.write("in.csv", "a\n1\n")
    folder.pipeline(field_step("a", "import time; return time.sleep(50)"))
    with folder.start("run p.yaml -i in.csv -o out.csv --on ray", env=cluster.env) as run:
        wait_for(lambda: any(folder.path.glob(".rowlift-*")), "the shared folder")
        run.kill()
    wait_for(lambda: folder.names() == ["in.csv", "p.yaml"], "the shared folder to go")


def test_nodes_run_their_own_copy_of_the_code_and_print_beside_the_records(cluster, folder):
    folder.write("own.py", "def where(value, row):\n    print('noise')\n    return __file__")
    folder.write("in.csv", "a\n1\n")
    folder.pipeline({"fields": {"a": {"function": "own:where"}}})
    done = folder.command("run p.yaml -i in.csv --to jsonl --on ray", env=cluster.env)
    where = json.loads(done.stdout)["a"]
    assert where.endswith(str(folder.path / "own.py"))
    assert "rowlift-node-" in where
    copy = Path(where.removesuffix(str(folder.path / "own.py")))
    wait_for(lambda: not copy.exists(), "the copy to go")


def test_a_busy_nodes_copy_goes_when_the_run_is_stopped(cluster, folder):
    body = "os.symlink(__file__, 'at'); return time.sleep(50)"
    folder.write("own.py", f"import os, time\ndef wait(value, row): {body}")
    folder.write("in.csv", "a\n1\n")
    folder.pipeline({"fields": {"a": {"function": "own:wait"}}})
    link = folder.path / "at"
    with folder.start("run p.yaml -i in.csv -o out.csv --on ray", env=cluster.env) as run:
        wait_for(link.exists, "the call")
        run.terminate()
    wait_for(lambda: not link.exists(), "the copy to go")


@pytest.mark.parametrize("within", [".", "elsewhere"])
def test_rejects_name_a_lookup_table_and_not_its_copy(cluster, folder, within):
    folder.write("tables/lands.csv", "code,name\nDE,Germany\n")
    folder.write("elsewhere/in.csv", "a\nDE\nXX\n")
    table = {"file": "tables/lands.csv", "key": "code", "value": "name"}
    folder.pipeline({"fields": {"a": {"type": "lookup", "parameters": table}}})
    up = "" if within == "." else "../"
    for on in "local", "ray":
        line = f"run {up}p.yaml -i {up}elsewhere/in.csv -o {up}{on}.csv --on {on}"
        command = [sys.executable, "-m", "rowlift", *line.split()]
        subprocess.run(command, cwd=folder.path / within, env=cluster.env)
    assert f"is not in {up}tables/lands.csv" in folder.read("ray.csv.rejects.jsonl")
    assert folder.read("ray.csv.rejects.jsonl") == folder.read("local.csv.rejects.jsonl")


def test_a_stateful_function_sees_every_record_in_order(cluster, folder):
    code = "seen = []\ndef transform(value, row):\n    seen.append(1)\n    return str(len(seen))"
    folder.write("in.csv", people(2000))
    folder.pipeline({"fields": {"age": {"code": code}}})
    line = "run p.yaml -i in.csv -o out.jsonl --on ray --set limits.chunk_bytes=8KiB"
    assert folder.command(line, env=cluster.env).returncode == 0
    assert [int(it["age"]) for it in folder.records("out.jsonl")] == list(range(1, 2001))


def test_a_call_that_hangs_or_crashes_costs_one_record(cluster, folder):
    body = """
        import os
        if value == "1":
            os._exit(1)
        while value == "2":
            pass
        return value
    """
    folder.write("in.csv", "a\n0\n1\n2\n3\n")
    folder.pipeline(field_step("a", body))
    folder.command("run p.yaml -i in.csv -o out.csv --on ray --timeout 1", env=cluster.env)
    assert folder.read("out.csv") == "a\n0\n3\n"
    rejects = folder.records("out.csv.rejects.jsonl")
    assert [it["errors"][0]["code"] for it in rejects] == ["crash", "timeout"]


def test_generation_equals_the_local_one(cluster, folder):
    fields = [
        {"name": "id", "options": {"regex": "[A-Z]{2}[0-9]{4}", "isUnique": True}},
        {"name": "name", "options": {"expression": "#{Name.name}"}},
    ]
    step = {"name": "s", "type": "csv", "count": {"records": 150_000}, "fields": fields}
    for on in "local", "ray":
        task = {"name": "t", "steps": [step | {"options": {"path": f"{on}.csv"}}]}
        folder.write("task.yaml", json.dumps(task))
        done = folder.command(f"generate task.yaml --seed 4 --on {on}", env=cluster.env)
        assert done.returncode == 0, done.stderr
    assert folder.read("ray.csv") == folder.read("local.csv")
    assert folder.names() == ["local.csv", "ray.csv", "task.yaml"]


_HELD_ON_THE_SECOND_NODE = """
    import os, pathlib, time
    if os.environ["TEST_NODE"] == "second":
        pathlib.Path("reached").touch()
        time.sleep(50)
    while not os.path.exists("reached"):
        time.sleep(0.05)
    return value + "!"
"""


def test_losing_a_node_costs_a_retry_and_no_record(cluster, folder):
    folder.write("in.csv", people(5000))
    folder.pipeline(field_step("id", _HELD_ON_THE_SECOND_NODE))
    line = "run p.yaml -i in.csv --to jsonl --on ray --set limits.chunk_bytes=16KiB"
    with folder.start(line, env=cluster.env, stdout=subprocess.PIPE) as run:
        wait_for((folder.path / "reached").exists, "a chunk on the second node")
        cluster.kill_second()
        records = list(map(json.loads, run.stdout))
    cluster.start_second()
    assert run.returncode == 0
    assert [it["id"] for it in records] == [f"{n}!" for n in range(5000)]


def test_keys_run_on_both_nodes_and_outlast_the_loss_of_one(cluster, folder):
    """The first node's actor comes to wait for the lost chunk, which no other is left to run."""
    records = keys.ledger(1, 3000, ["hot"] * 300 + [*range(300)])
    keys.three_keyed_steps(folder)
    steps = json.loads(folder.read("p.yaml"))["steps"]
    folder.pipeline(field_step("side", _HELD_ON_THE_SECOND_NODE), *steps)
    folder.write("in.jsonl", records)
    line = "run p.yaml -i in.jsonl -o o.jsonl --on ray --set limits.chunk_bytes=16KiB"
    with folder.start(f"{line} --max-rejects 100%", env=cluster.env) as run:
        wait_for((folder.path / "reached").exists, "a chunk on the second node")
        cluster.kill_second()
    cluster.start_second()
    assert run.returncode == 0
    expected, _ = keys.by_loop([it | {"side": it["side"] + "!"} for it in records])
    assert folder.records("o.jsonl") == expected


def test_windows_equal_plain_python(cluster, folder):
    rows, shape = plain.readings(random.Random(1), 2000), plain.SHAPES[2]
    folder.pipeline(keys.UNIQUE, plain.step(shape))
    folder.write("in.jsonl", rows + rows[:500])
    line = "run p.yaml -i in.jsonl --on ray --set limits.chunk_bytes=16KiB --max-rejects 100%"
    assert folder.command(f"{line} -o o.jsonl", env=cluster.env).returncode == 0
    assert folder.records("o.jsonl") == plain.finite(rows, shape)
    done = folder.command(f"{line} --set input.incremental=true -o o/ --to jsonl", env=cluster.env)
    assert done.returncode == 0, done.stderr
    (part,) = (folder.path / "o").iterdir()
    assert folder.records(part) == plain.endless(rows, shape)[0]


def test_losing_a_stateful_functions_actor_fails_the_run_by_name(cluster, folder):
    code = (
        "import os\nseen = []\ndef transform(value, row):\n    seen.append(1)\n"
        "    if len(seen) == 1500:\n        os.kill(os.getppid(), 9)\n    return value"
    )
    folder.write("in.csv", people(2000))
    folder.pipeline({"name": "count", "fields": {"age": {"code": code}}})
    line = "run p.yaml -i in.csv -o out.csv --on ray --set limits.chunk_bytes=8KiB"
    done = folder.command(line, env=cluster.env)
    assert done.returncode == 1
    assert 'step "count" keeps state between records' in done.stderr
    assert folder.names() == ["in.csv", "p.yaml"]


def test_with_no_cluster_it_says_how_to_name_one(cluster, folder):
    folder.write("in.csv", "a\n1\n")
    folder.pipeline()
    env = cluster.env | {"RAY_ADDRESS": f"127.0.0.1:{free_port()}"}
    done = folder.command("run p.yaml -i in.csv --on ray", env=env)
    assert done.returncode == 1
    assert "RAY_ADDRESS" in done.stderr


def test_inline_code_takes_its_modules_along_and_keeps_one_loads_values(cluster, folder):
    folder.write("in.csv", "a\n" + "key\n" * 3000)
    folder.write("helper.py", "import os\nSALT, FILE = os.urandom(8).hex(), __file__")
    code = "import helper\ndef transform(value, row): return [helper.SALT, helper.FILE]"
    folder.pipeline({"fields": {"a": {"code": code}}})
    line = "run p.yaml -i in.csv -o out.jsonl --on ray --set limits.chunk_bytes=512"
    done = folder.command(line, env=cluster.env)
    records = folder.records("out.jsonl")
    assert (done.returncode, records) == (0, records[:1] * 3000)
    assert "rowlift-node-" in records[0]["a"][1]


COUNTING_DRIVER = """
import atexit
from rowlift.cli.main import main
from rowlift.runtime.cluster import pool

def file_bytes():
    counts = dict(line.split(": ") for line in open("/proc/self/io"))
    return int(counts["wchar"])

moved, pack, unpack = [0], pool.pack_arguments, pool.unpack_result

def counted(spilled):
    moved[0] += len(spilled.body)
    moved[0] += sum(len(it) if isinstance(it, bytes) else it[1] for it in spilled.buffers)
    return spilled

pool.pack_arguments = lambda *arguments: counted(pack(*arguments))
pool.unpack_result = lambda spilled, scratch: unpack(counted(spilled), scratch)
atexit.register(lambda: print(moved[0] + file_bytes()))
main()
"""


def test_a_folders_bulk_does_not_pass_through_the_driver(cluster, folder):
    lines = (f"{at},{at % 7},{os.urandom(100).hex()}\n" for at in range(60_000))
    folder.write("in.csv", "id,k,noise\n" + "".join(lines))
    folder.write("p.yaml", "output: {partition_by: k}")
    line = "run p.yaml -i in.csv --set limits.chunk_bytes=2MiB -o"
    assert folder.command(f"{line} local/").returncode == 0
    command = [sys.executable, "-c", COUNTING_DRIVER, *line.split(), "ray/", "--on", "ray"]
    moved = int(subprocess.check_output(command, cwd=folder.path, env=cluster.env))
    local, ray = (
        {it.relative_to(root): it.read_bytes() for it in root.rglob("part-*")}
        for root in (folder.path / "local", folder.path / "ray")
    )
    assert local == ray and moved < sum(map(len, ray.values())) / 20


def test_a_generator_and_a_plugins_format_run_beside_the_driver(cluster, folder):
    folder.write("shop.py", "def orders(): yield from ({'n': it} for it in range(500))")
    folder.write("plugins/sum/spec.yml", "key: sum")
    code = "def write(rows, file): file.write(b'%d' % sum(it['n'] for it in rows))"
    folder.write("plugins/sum/format.py", code)
    folder.pipeline(field_step("n", "return value * 2"))
    line = "run p.yaml --set input.function=shop:orders -o out --to sum --on ray"
    done = folder.command(f"{line} --set limits.chunk_bytes=8KiB", env=cluster.env)
    assert (done.returncode, folder.read("out")) == (0, "249500"), done.stderr


def test_one_actor_makes_the_calls_of_a_function_that_waits(cluster, folder):
    code = "import os\nasync def transform(value, row): return os.getpid()"
    waits = {"fields": {"age": {"code": code, "cache": [], "returns": "any"}}}
    folder.write("in.csv", people(2000))
    folder.pipeline(field_step("name", "return value.upper()"), waits)
    line = "run p.yaml -i in.csv -o out.jsonl --on ray --set limits.chunk_bytes=8KiB"
    assert (
        "calls    97, with 0 retries; 1,903 cache hits"
        in folder.command(line, env=cluster.env).stderr
    )
    records = folder.records("out.jsonl")
    assert [it["id"] for it in records] == list(map(str, range(2000)))
    assert len({it["age"] for it in records}) == 1
    assert folder.command("cache p.yaml").stdout.startswith("step 2: 97 results")


def test_steps_over_many_records_equal_the_local_runs(cluster, project):
    project.write("in.csv", people(6000))
    shout = {"fields": {"name": {"type": "shout"}}}
    other = {"input": "tables/countries.csv", "steps": [shout]}
    oldest = {"code": "def transform(rows): return max(rows, key=lambda row: row['age'])['id']"}
    project.pipeline(
        {"schema": {"fields": {"id": "int", "age": "int"}}},
        {"join": {"with": other, "on": {"country": "code"}, "take": {"land": "name"}}},
        {"expect": [{"unique": "id"}]},
        {"sql": "select id, age, land, id % 7 as lot from input"},
        {"aggregate": {"by": ["land", "lot"], "fields": {"mean": {"mean": "age"}, "id": oldest}}},
        {"sort": {"by": "-mean", "limit": 2, "per": "land"}},
    )
    for on in "local", "ray":
        line = f"run p.yaml -i in.csv -o {on}.csv --on {on} --set limits.chunk_bytes=32KiB"
        done = project.command(line, env=cluster.env)
        assert done.returncode == 0, done.stderr
    assert project.read("ray.csv") == project.read("local.csv")
    assert project.read("ray.csv").count("NORWAY") == 2


def test_totals_of_awkward_values_equal_plain_python(cluster, folder):
    r, kinds = random.Random(1), ("huge", "cancelling", "mixed")
    records = [
        {"k": r.choice([1, 1.0, "1", None, 2**70, [1]])}
        | {it: None if r.random() < 0.1 else sets.NUMBERS[it](r) for it in kinds}
        for _ in range(3000)
    ]
    folder.write("in.jsonl", records)
    totals = {"aggregate": {"by": "k", "fields": {it: {"sum": it} for it in kinds}}}
    folder.pipeline(totals, {"sort": {"by": "-huge"}})
    line = "run p.yaml -i in.jsonl -o out.jsonl --on ray --set limits.chunk_bytes=32KiB"
    assert (done := folder.command(line, env=cluster.env)).returncode == 0, done.stderr
    expected = [
        {"k": key}
        | {it: sets.total([n for row in rows if (n := row[it]) is not None]) for it in kinds}
        for (key,), rows in sets.grouped(records, "k")
    ]
    assert repr(folder.records("out.jsonl")) == repr(sorted(expected, key=lambda it: -it["huge"]))
