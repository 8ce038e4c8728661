"""Messages over HTTP through one function: rowlift into its store, and Node-RED into nothing."""

import json
import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from tests.server.support import Server
from tests.services.programs import HOST, free_port, running

CONNECTIONS = 64
SECONDS = 20
FLOOR, GOAL = 2, 4
READING = {"celsius": 21.5, "humidity": 40, "site": " north hall "}
CHANGED = READING | {"site": "NORTH HALL", "fahrenheit": 21.5 * 1.8 + 32}
INSTALL = {
    "wrk": "apt-get install wrk",
    "node-red": "npm install --global --ignore-scripts node-red@4",
}
PIPELINE = """\
steps:
  - transformer:
      code: |
        def transform(row):
            row["site"] = row["site"].strip().upper()
            row["fahrenheit"] = row["celsius"] * 1.8 + 32
            return row
  - destination: {type: lightdb-stream}
"""
FUNCTION = """\
msg.payload.site = msg.payload.site.trim().toUpperCase();
msg.payload.fahrenheit = msg.payload.celsius * 1.8 + 32;
return msg;
"""
NODES = [
    {"id": "in", "type": "http in", "url": "/.s/readings", "method": "post", "wires": [["fn"]]},
    {"id": "fn", "type": "function", "func": FUNCTION, "outputs": 1, "wires": [["out"]]},
    {"id": "out", "type": "http response", "statusCode": "202", "wires": []},
]
SCRIPT = """\
wrk.method = "POST"
wrk.body = '{body}'
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Authorization"] = "Bearer {key}"

function done(summary, latency)
  local e = summary.errors
  print(string.format("%d %d %d %d %d", summary.requests, summary.duration,
    e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50), latency:percentile(99)))
end
"""


def program(name):
    variable = name.upper().replace("-", "_")
    if not (path := shutil.which(os.environ.get(variable, name))):
        print(f"\ningest: {name} is not on PATH. Name it in ${variable}, or run: {INSTALL[name]}")
    return path


def load(wrk, url, key, seconds, folder, each_second=lambda: None):
    (script := folder / "wrk.lua").write_text(SCRIPT.format(body=json.dumps(READING), key=key))
    command = [wrk, "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=30s", "-s", script]
    process = subprocess.Popen([*command, f"{url}/.s/readings"], stdout=subprocess.PIPE, text=True)
    while process.returncode is None:
        try:
            output = process.communicate(timeout=1)[0]
        except subprocess.TimeoutExpired:
            each_second()
    answers, micros, errors, p50, p99 = map(int, output.splitlines()[-1].split())
    if errors:
        raise SystemExit(f"{errors:,} of {answers:,} requests to {url} failed")
    return {"answers": answers, "rate": answers * 1e6 / micros, "p50": p50 / 1e3, "p99": p99 / 1e3}


def node_red(path, wrk, seconds, folder):
    flow = [{"id": "tab", "type": "tab"}, *(node | {"z": "tab"} for node in NODES)]
    (folder / "flows.json").write_text(json.dumps(flow))
    port = free_port()
    url = f"http://{HOST}:{port}"

    def answer():
        with suppress(httpx2.TransportError):
            found = httpx2.post(f"{url}/.s/readings", json=READING, trust_env=False)
            return found.status_code == 202 and found.json()

    command = [path, "--no-telemetry", "-u", folder, "-p", port, "-D", f"uiHost={HOST}"]
    with running([*command, "flows.json"], folder, answer):
        if answer() != CHANGED:
            raise SystemExit(f"Node-RED's function gives {answer()}")
        load(wrk, url, "none", warm_up(seconds), folder)
        return load(wrk, url, "none", seconds, folder)


def rowlift(wrk, seconds, folder):
    with Server(folder) as server:
        server.pipeline("readings", PIPELINE)
        key = server.post("/api/devices", json={"id": "station"}).json()["key"]

        def backlog():
            status = server.get("/api/status").json()
            return sum(it["backlog"] for it in status["pipelines"] + status["destinations"])

        seen = load(wrk, server.url, key, warm_up(seconds), folder)["answers"]
        server.wait_for(lambda: not backlog())
        backlogs = []
        result = load(wrk, server.url, key, seconds, folder, lambda: backlogs.append(backlog()))
        ended, left = time.perf_counter(), backlog()
        server.wait_for(lambda: not backlog(), seconds=600)
        result |= {"backlogs": backlogs, "left": left, "drain": time.perf_counter() - ended}
        accepted = count_of_202s(server)
        server.stop()
    # wrk leaves without the answers that are on their way when each of its two runs ends.
    if not 0 <= accepted - (seen + result["answers"]) <= 2 * CONNECTIONS:
        raise SystemExit(f"rowlift sent {accepted:,} 202s; wrk saw {seen + result['answers']:,}")
    with closing(sqlite3.connect(folder / ".rowlift/store.db")) as store:
        stored = store.execute("SELECT data, count(*) FROM stream GROUP BY data").fetchall()
    if [(json.loads(data), count) for data, count in stored] != [(CHANGED, accepted)]:
        raise SystemExit(f"rowlift accepted {accepted:,} messages, and stored {stored}")
    return result


def count_of_202s(server):
    (count,) = (
        sample.value
        for family in text_string_to_metric_families(server.get("/metrics").text)
        for sample in family.samples
        if sample.labels == {"area": "ingest", "status": "202"}
    )
    return int(count)


def warm_up(seconds):
    """Node.js compiles as it runs, and rowlift's worker starts with the first message."""
    return max(1, seconds // 4)


def run(settings):
    wrk, peer = program("wrk"), program("node-red")
    if not wrk:
        return
    seconds = max(2, round(SECONDS * settings.scale))
    tools = {"rowlift": lambda folder: rowlift(wrk, seconds, folder)}
    if peer:
        tools["Node-RED"] = lambda folder: node_red(peer, wrk, seconds, folder)
    runs = {name: [] for name in tools}
    for _ in range(settings.repeat):
        for name, tool in tools.items():
            (folder := settings.scratch / name).mkdir()
            os.sync()
            runs[name].append(tool(folder))
            shutil.rmtree(folder)
    middle = (settings.repeat - 1) // 2
    report({name: sorted(it, key=lambda run: run["rate"])[middle] for name, it in runs.items()})


def report(results):
    print(f"\ningest: {CONNECTIONS} connections; the median run; one stored message for each 202")
    for name, it in results.items():
        latency = f"p50 {it['p50']:6.1f} ms   p99 {it['p99']:6.1f} ms"
        print(f"  {name:<10}{it['rate']:9,.0f} a second   {latency}")
    ours = results["rowlift"]
    print(f"  backlog each second: {' '.join(f'{it:,}' for it in ours['backlogs'])}")
    print(f"  backlog at the end: {ours['left']:,}, gone after {ours['drain']:.2f} s")
    if "Node-RED" in results:
        # What still waited at the end was accepted, but not sustained.
        sustained = ours["rate"] * (1 - ours["left"] / ours["answers"])
        ratio = sustained / results["Node-RED"]["rate"]
        print(f"  {sustained:,.0f} a second reached the store: {ratio:.2f}x Node-RED")
        for name, target in ("floor", FLOOR), ("goal", GOAL):
            print(f"  {name} {target:.2f}x: {'met' if ratio >= target else 'MISSED'}", flush=True)
