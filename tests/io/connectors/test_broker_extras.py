import json

import pytest

from tests.services.programs import free_port


def parameters(port):
    address = f"127.0.0.1:{port}"
    return {
        "kafka": {"brokers": [address], "topic": "t"},
        "mqtt": {"broker": address, "topic": "t"},
        "mongodb": {"conn_str": f"mongodb://{address}", "database": "d", "collection": "c"},
    }


@pytest.mark.parametrize("type", ["kafka", "mqtt", "mongodb"])
def test_only_a_run_needs_the_client_and_it_says_how_to_get_it(folder, monkeypatch, type):
    hidden = "confluent_kafka", "paho", "pymongo", "bson"
    folder.write("site/sitecustomize.py", f"import sys; sys.modules |= dict.fromkeys({hidden})")
    monkeypatch.setenv("PYTHONPATH", str(folder.path / "site"))
    output = {"type": type, "parameters": parameters(free_port())[type]}
    folder.write("p.yaml", json.dumps({"steps": [{"destination": output}]}))
    folder.write("in.jsonl", [{"a": 1}])
    assert folder.command("check p.yaml").returncode == 0
    done = folder.command("run p.yaml -i in.jsonl")
    assert done.returncode == 2
    assert f"pip install '.[{type}]'" in done.stderr
