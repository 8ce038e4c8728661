"""`rowlift design`."""

import httpx2

from tests.services.programs import wait_for
from tests.support import field_step

RECENT = {"kind": "recent", "pipeline": {"path": "new.yaml", "yaml": "steps: []"}}


def test_it_opens_a_browser_on_a_file_to_be_and_leaves_nothing_behind(
    design, folder, tmp_path_factory
):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    opened, browser, temporary = elsewhere / "opened", elsewhere / "browser", elsewhere / "tmp"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    browser.chmod(0o755)
    temporary.mkdir()
    (elsewhere / "in.csv").write_text("a\n1\n")
    folder.write("helpers.py", "def twice(value, row): return value * 2\n")
    environment = {"BROWSER": str(browser), "TMPDIR": str(temporary)}
    design("new.yaml", "-i", str(elsewhere / "in.csv"), env=environment, browse=True)

    link = wait_for(lambda: opened.exists() and opened.read_text().strip(), "the browser")
    url, _, code = link.partition("/#code=")
    attempts = [
        httpx2.post(f"{url}/api/session", json={"token": code}, trust_env=False) for _ in "ab"
    ]
    assert [it.status_code for it in attempts] == [204, 401]

    project = design.client.get("/api/designer/project").json()
    assert (project["pipeline"], project["serving"]) == ("new.yaml", False)
    yaml = "steps: [{fields: {a: {function: 'helpers:twice'}}}]"
    asked = {"path": "new.yaml", "yaml": yaml, "sample": project["sample"]["source"]}
    view = design.client.post("/api/designer/view", json=asked).json()
    assert view["records"][-1]["fields"] == [["a", "string", "11"]]
    assert design.client.post("/api/designer/samples", json=RECENT).status_code == 400

    assert design.stop() == (0, "")
    assert set(folder.names()) - {"__pycache__"} == {"helpers.py"}
    assert not list(temporary.iterdir())


def test_it_runs_no_pipeline_and_stands_beside_a_server(design, server, folder):
    loads = folder.path / "loads"
    step = field_step("n", "return 1 // value")
    step["fields"]["n"]["code"] += f"\nprint(1, file=open({str(loads)!r}, 'a'))"
    server.pipeline("p", {"steps": [step, {"destination": {"type": "lightdb-stream"}}]})
    design()
    assert design.client.get("/api/designer/files").json()["pipelines"] == ["pipelines/p.yaml"]
    assert folder.names() == ["pipelines"]

    server.ingest({"n": 0})
    server.ingest({"n": 1})
    server.wait_for_items("/api/stream", 1)
    assert loads.exists()
    rejects = {"kind": "rejects", "pipeline": {"path": "pipelines/p.yaml", "yaml": "steps: []"}}
    assert design.client.post("/api/designer/samples", json=rejects).status_code == 200


def test_a_wrong_name_is_refused_before_it_starts(folder):
    done = folder.command("design orders.csv --no-browser")
    assert (done.returncode, "is not a YAML file" in done.stderr) == (2, True)
