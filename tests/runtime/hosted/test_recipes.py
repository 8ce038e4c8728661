"""The recipes of docs/sources.md, against a local service."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pyarrow.parquet as pq
import pytest

from tests.io.net.conftest import stub  # noqa: F401
from tests.io.net.stub import answer
from tests.test_docs import FENCE, ROOT

PAGE = (ROOT / "docs/sources.md").read_text()


@pytest.fixture
def orders(folder, stub, monkeypatch):  # noqa: F811
    """The shop's orders, which a test may add to. The page that has None is an error."""
    orders = [{"id": it, "total": "1.50"} for it in range(1, 6)]

    def service(request):
        assert request.headers["Authorization"] == f"Bearer {os.environ['SHOP_TOKEN']}"
        after = int(parse_qs(urlsplit(request.path).query)["after"][0])
        page = orders[after : after + 2]
        return answer(500) if None in page else answer(200, json.dumps({"orders": page}).encode())

    stub.respond = service
    monkeypatch.setenv("SHOP_URL", stub.url)
    monkeypatch.setenv("SHOP_TOKEN", "a-token")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for fence in FENCE.finditer(PAGE):
        if fence["title"]:
            folder.write(fence["title"], fence["body"].encode())
    return orders


def loaded(folder):
    return pq.read_table(folder.path / "lake")["id"].to_pylist()


def test_a_paged_api_read_by_a_schedulers_task(folder, orders, stub, monkeypatch):  # noqa: F811
    def task():
        stub.requests.clear()
        command = re.search('bash_command="(.*)"', PAGE)[1]
        return subprocess.run(["bash", "-c", command], cwd=folder.path).returncode

    assert (task(), loaded(folder)) == (0, [1, 2, 3, 4, 5])
    orders += [{"id": 6, "total": "free"}, {"id": 7}, None]
    assert task() == 1
    orders[-1] = {"id": 8}
    monkeypatch.setenv("SHOP_TOKEN", "another-token")
    assert (task(), loaded(folder)) == (0, [1, 2, 3, 4, 5, 7, 8])
    assert stub.requests[0].path == "/?after=5"
    assert json.loads(folder.read("report.json"))["rejected"] == 1
    assert [it["record"]["id"] for it in folder.records("lake.rejects.jsonl")] == [6]


@pytest.mark.skipif("ROWLIFT_AIRFLOW" not in os.environ, reason="ROWLIFT_AIRFLOW is not set")
def test_the_dag_in_airflow(folder, orders):
    environment = {name: it for name, it in os.environ.items() if not name.startswith("SHOP_")}
    environment |= {f"AIRFLOW_VAR_{it}": os.environ[it] for it in ("SHOP_URL", "SHOP_TOKEN")}
    environment |= {
        "AIRFLOW_HOME": str(folder.path / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(folder.path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
    }
    orders.append({"id": 6, "total": "free"})
    for arguments in ("db", "migrate"), ("dags", "test", "orders"):
        subprocess.run([os.environ["ROWLIFT_AIRFLOW"], *arguments], env=environment, check=True)
    assert loaded(folder) == [1, 2, 3, 4, 5]
