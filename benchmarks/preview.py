"""How long a warm preview of 100 records takes, from the request to the last byte of the answer."""

import json
import statistics
import time

from benchmarks import inputs
from benchmarks.pipelines import checking_steps
from benchmarks.workloads import ORDERS
from tests.server.designer.support import Design

ROWS = 1_000_000
RECORDS = 100
REQUESTS = 20
FLOOR_MILLISECONDS = 150
STEPS = """\
  - name: clean
    fields:
      name:
        code: |
          def transform(value, row):
              return value.strip().title()
      email:
        nulls: skip
        code: |
          def transform(value, row):
              user, _, domain = value.partition("@")
              return f"{user[:1]}***@{domain}"
      price:
        code: |
          def transform(value, row):
              return round(value * 0.9, 2) if row["qty"] >= 10 else value
  - transformer:
      code: |
        def transform(row):
            return row | {"edit": EDIT}
"""


def pipeline(edit):
    """Each request has other code, as after a keystroke."""
    checks = "".join(f"  - {json.dumps(step)}\n" for step in checking_steps(ORDERS))
    return f"steps:\n{checks}{STEPS.replace('EDIT', str(edit))}"


def timed(client, route, body, count, edits_shown):
    taken = []
    for edit in range(count + 2):
        started = time.perf_counter()
        answer = client.post(route, json=body | {"yaml": pipeline(edit)})
        taken.append((time.perf_counter() - started) * 1000)
        read, edits = edits_shown(answer.raise_for_status().json())
        if (read, edits) != (RECORDS, {edit}):
            raise SystemExit(f"the preview is wrong: {answer.text[:500]}")
    return sorted(taken[2:])


def in_view(view):
    last = (view["records"][row["after"]] for row in view["steps"][-1]["rows"])
    return len(view["steps"][0]["rows"]), {int(record["fields"][-1][2]) for record in last}


def in_answer(answer):
    first, *_, last = answer["steps"]
    return len(first["records"]), {it["record"]["edit"] for it in last["records"]}


def run(settings):
    rows, count = max(int(ROWS * settings.scale), RECORDS), REQUESTS * settings.repeat
    records = json.loads(inputs.frame("orders", RECORDS, settings.seed).write_json())
    cases = {"POST /api/preview": ("/api/preview", {"records": records}, in_answer)}
    for format in "csv", "jsonl", "parquet":
        file = inputs.file(settings.inputs, "orders", rows, format, settings.seed)
        body = {"path": "preview.yaml", "sample": {"kind": "file", "path": file.name}}
        cases[f"the page, {format} of {rows:,} rows"] = "/api/designer/view", body, in_view
    print(f"preview: {RECORDS} records through 4 steps; the floor is {FLOOR_MILLISECONDS} ms")
    with Design(settings.inputs) as design:
        client = design().client
        for name, (route, body, edits_shown) in cases.items():
            taken = timed(client, route, body, count, edits_shown)
            median, slow = statistics.median(taken), taken[len(taken) * 95 // 100]
            verdict = "met" if median < FLOOR_MILLISECONDS else "MISSED"
            print(
                f"  {name:<40} median {median:4.0f} ms   95th percentile {slow:4.0f} ms   {verdict}"
            )
