"""The designer on a pipeline whose input is a database."""

import json

import duckdb
import pytest

from tests.server.designer.test_routes import cells, finished
from tests.server.support import Server

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("project")) as server:
        server.pipeline("store")
        yield server.start()


def ask(server, route, type, more=(), **parameters):
    yaml = json.dumps({"input": {"type": type, "parameters": parameters}, "steps": []})
    body = {"path": "pipelines/p.yaml", "yaml": yaml, "sample": {"kind": "input"}}
    return server.post(f"/api/designer/{route}", json=body | dict(more))


def test_a_table_is_shown_and_run_whole_and_is_not_held(served):
    path = served.folder.path / "shop.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute("CREATE TABLE t AS SELECT range AS n FROM range(50000)")
    source = {"path": str(path), "table": "t", "cursor": "n"}
    assert cells(ask(served, "view", "duckdb", **source).json())[1] == [["n", "int", "1"]]
    duckdb.connect(path).close()
    for _ in range(2):
        run = ask(served, "runs", "duckdb", {"format": "csv"}, **source).json()
        assert finished(served, run)["written"] == 50000


def test_the_store_is_not_read(served):
    store = str(served.folder.path / ".rowlift/store.db")
    for where in {"path": store}, {"url": f"sqlite:///{store}"}:
        assert "server's store" in ask(served, "view", "sqlite", table="t", **where).text


def test_a_server_is_read_only_at_the_saved_url(served, mysql):
    source = {"url": mysql.url, "query": "SELECT 7 AS n"}
    assert "save the pipeline" in ask(served, "view", "mysql", **source).text
    saved = {"input": {"type": "mysql", "parameters": source}, "steps": []}
    served.folder.write("pipelines/p.yaml", json.dumps(saved))
    assert cells(ask(served, "view", "mysql", **source).json()) == [[["n", "int", "7"]]]


def test_the_page_shows_the_rows(design, tab):
    with duckdb.connect(design.path / "shop.duckdb") as connection:
        connection.execute("CREATE TABLE people AS SELECT 'Lovelace' AS name")
    source = {"type": "duckdb", "parameters": {"path": "shop.duckdb", "table": "people"}}
    (design.path / "p.yaml").write_text(json.dumps({"input": source, "steps": []}))
    design("p.yaml")
    expect(tab.open(design.link).get_by_text("Lovelace").first).to_be_visible()
