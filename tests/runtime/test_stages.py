"""Only the steps that keep state are held to one worker, and the output does not show it."""

import pytest

from tests.support import field_step, row_step

COUNT = 3000
RUN = "run p.yaml -i in.csv -o out.jsonl --set limits.chunk_bytes=1KiB --workers"
NUMBERING = """
import os
last = 0
def transform(value, row):
    global last
    last += 1
    return [last, os.getpid()]
"""
NUMBERED = {"fields": {"turn": {"code": NUMBERING, "new": True}}}


def where(name):
    """Each worker waits once for a second one, so that the quickest cannot take every chunk."""
    body = f"""
        import glob, os, time
        open(f"{name}-{{os.getpid()}}", "w").close()
        end = time.time() + 30
        while int(row["n"]) > 1500 and len(glob.glob("{name}-*")) < 2 and time.time() < end:
            time.sleep(0.01)
        return os.getpid()
    """
    return field_step(name, body, new=True)


@pytest.fixture(autouse=True)
def numbers(folder):
    folder.write("in.csv", "n\n" + "".join(f"{n}\n" for n in range(COUNT)))


def test_the_steps_around_a_stateful_one_run_in_several_workers(folder):
    folder.pipeline(where("before"), NUMBERED, where("after"))
    assert folder.command(f"{RUN} 3").returncode == 0
    records = folder.records("out.jsonl")
    assert [(int(it["n"]), it["turn"][0]) for it in records] == [(n, n + 1) for n in range(COUNT)]
    assert len({it["turn"][1] for it in records}) == 1
    assert len({it["before"] for it in records}) > 1 and len({it["after"] for it in records}) > 1


def test_only_the_pinned_worker_loads_the_stateful_code(folder):
    noting = f"open('loads', 'a').write('x')\n{NUMBERING}"
    folder.pipeline(where("before"), {"fields": {"turn": {"code": noting, "new": True}}})
    assert folder.command(f"{RUN} 3").returncode == 0
    assert folder.read("loads") == "x"


def test_a_module_that_opens_a_file_is_loaded_once(folder):
    folder.write(
        "own.py",
        """
        audit = open("audit", "w", buffering=1)
        seen = []
        def double(value, row): return value * 2
        def note(value, row):
            seen.append(value)
            print(value, file=audit)
            return value
        """,
    )
    folder.pipeline(*({"fields": {"n": {"function": f"own:{it}"}}} for it in ("double", "note")))
    assert folder.command(f"{RUN} 3").returncode == 0
    assert folder.read("audit").split() == [str(n) * 2 for n in range(COUNT)]


OWN_CLASS = """
class Box:
    def __init__(self, value): self.value = value
count = 0
def transform(value, row):
    global count
    count += 1
    return Box(count)
"""
LAST = {"filter": {"type": "dedupe", "parameters": {"fields": ["k"], "keep": "last"}}}
KEY = field_step("k", "return int(row['n']) % 700", new=True)
FAILS = field_step("n", "assert int(value) % 97; return value")
FIRST_OF = field_step("turn", "return value[0]")
PIPELINES = {
    "rejects in every stage": [
        FAILS,
        NUMBERED,
        field_step("turn", "assert value[0] % 89; return value[0]"),
    ],
    "a step that waits": [KEY, FAILS, LAST, NUMBERED, FIRST_OF],
    "a fan-out before and after": [
        row_step("transformer", "return [row | {'i': i} for i in range(3)]"),
        NUMBERED,
        row_step("transformer", "return [{'turn': row['turn'][0], 'j': j} for j in range(2)]"),
    ],
    "a value that cannot enter the stage": [
        field_step("lazy", "return (it for it in row['n'])", new=True),
        NUMBERED,
        field_step("lazy", "return ''.join(value)"),
        FIRST_OF,
    ],
    "a class that only the stage has": [
        FAILS,
        {"fields": {"n": {"code": OWN_CLASS}}},
        field_step("n", "return value.value"),
    ],
}


@pytest.mark.parametrize("lanes", ["", "--no-lift"])
@pytest.mark.parametrize("steps", PIPELINES.values(), ids=PIPELINES)
def test_many_workers_give_what_one_does(folder, steps, lanes):
    folder.pipeline(*steps)
    outcomes = []
    for workers in 1, 3:
        assert folder.command(f"{RUN} {workers} {lanes} --rejects r{workers}").returncode in (0, 3)
        outcomes.append((folder.read("out.jsonl"), folder.records(f"r{workers}")))
    assert outcomes[0] == outcomes[1] and outcomes[0][0].count("\n") >= 690
