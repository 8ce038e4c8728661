"""The description of the API, and requests that schemathesis makes up from it."""

import subprocess
from pathlib import Path

from rowlift.server.app import create_api
from tests.support import ROWLIFT

# 503 is what /health?strict=true says once a made-up pipeline has been saved.
SETTINGS = """
[checks.not_a_server_error]
expected-statuses = ["2xx", "3xx", "4xx", "503"]

# Made-up tokens would otherwise get every later request refused.
[[operations]]
include-path = "/api/session"
headers = {X-Forwarded-For = "192.0.2.1"}

# Made-up text is next to never a pipeline, or the name of one, and would test little else.
[dictionaries]
files.values = ["draft.yaml", "people.yaml"]
samples.values = ["people.csv", "draft.yaml", "people.rejects.jsonl"]
pipelines.values = [
  "steps: []",
  "input: people.csv\\nsteps:\\n  - fields: {name: {type: trim}}  # tidy\\n",
  "{input: people.csv, output: out.xlsx, steps: [{schema: {fields: {name: int}}}]}",
  "{name: all, steps: [{destination: {type: batch}}, {destination: {type: logs}}]}",
]

[[operations]]
include-tag = "designer"
parameters."query.path" = {dictionary = "files", probability = 0.5}
parameters."query.name" = {dictionary = "samples", probability = 0.5}
parameters."body.path" = {dictionary = "files", probability = 0.9}
parameters."body.yaml" = {dictionary = "pipelines", probability = 0.8}
parameters."body.pipeline.path" = {dictionary = "files", probability = 0.9}
parameters."body.pipeline.yaml" = {dictionary = "pipelines", probability = 0.8}
parameters."body.sample.path" = {dictionary = "samples", probability = 0.8}
"""


def test_each_operation_says_who_may_call_it_and_how_it_fails():
    document = create_api().openapi()
    paths, admin = document["paths"], {"adminToken": []}
    assert set(document["components"]["securitySchemes"]) == {"adminToken", "deviceKey"}
    assert paths["/.s/{path}"]["post"]["security"] == [{"deviceKey": []}, admin]
    assert paths["/health"]["get"]["security"] == []
    assert paths["/metrics"]["get"]["security"] == [admin]
    assert paths["/sample/tasks/{task}"]["get"]["security"] == [admin, {}]
    for path, method in ("view", "post"), ("runs/{id}", "get"), ("pipeline", "put"):
        assert paths[f"/api/designer/{path}"][method]["security"] == [admin]
    assert "ValidationError" not in str(document)


def test_schemathesis_finds_no_server_error(server, tmp_path_factory):
    server.pipeline("all")
    server.folder.write("people.csv", "name\n Ada\n")
    server.ingest({"n": 1})
    server.ingest(b"{")
    operations = [
        it for path in server.get("/openapi.json").json()["paths"].values() for it in path.values()
    ]
    endless = [
        it["operationId"] for it in operations if "text/event-stream" in str(it["responses"])
    ]
    scratch = tmp_path_factory.mktemp("schemathesis")
    (scratch / "schemathesis.toml").write_text(SETTINGS)
    done = subprocess.run(
        [
            *(Path(ROWLIFT).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
            *("-H", f"Authorization: Bearer {server.token}", "--checks", "not_a_server_error"),
            *("--phases", "examples,coverage,fuzzing", "--seed", "1", "--max-examples", "20"),
            *("--generation-database", "none", "--suppress-health-check", "all", "--no-shrink"),
            *("--max-redirects", "0", "--request-timeout", "60", "--warnings", "off"),
            *(word for name in endless for word in ("--exclude-operation-id", name)),
        ],
        cwd=scratch,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr + server.log[-5000:]
    assert f"Tested: {len(operations) - len(endless)}\n" in done.stdout
    assert '"forwarded_for":null' not in server.log.replace(" ", "")
    assert server.get("/api/designer/runs").json(), "no made-up request started a run"
    assert "Traceback" not in server.log
