"""The recipes of docs/waiting.md, against a local service and with the real model."""

import importlib.util
import json
import re
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.io.net.conftest import stub  # noqa: F401
from tests.io.net.stub import answer
from tests.test_docs import FENCE, ROOT


@pytest.fixture
def recipe(folder):
    """Saves the page's files, and runs its command for a pipeline."""
    page = (ROOT / "docs/waiting.md").read_text()
    for fence in FENCE.finditer(page):
        if fence["title"]:
            folder.write(fence["title"], fence["body"].encode())
    return lambda name: folder.command(re.search(f"rowlift (run {name} .*)", page)[1])


def test_enriching_through_an_api(folder, recipe, stub, monkeypatch):  # noqa: F811
    asked = []

    def service(request):
        asked.extend(parse_qs(urlsplit(request.path).query)["ip"])
        assert request.headers["Authorization"] == "Bearer a-token"
        if asked.count(ip := asked[-1]) == 1 and ip != "c":
            return answer(429, Retry_After=0) if ip == "a" else answer(500)
        return answer(404) if ip == "c" else answer(200, json.dumps({"country": ip * 2}).encode())

    stub.respond = service
    monkeypatch.setenv("API_URL", stub.url)
    monkeypatch.setenv("API_TOKEN", "a-token")
    folder.write("visits.csv", "id,ip\n1,a\n2,b\n3,c\n4,a\n")
    for requests in "aabbc", "aabbcc":
        assert recipe("enrich.yaml").returncode == 3
        assert [it["country"] for it in folder.records("enriched.jsonl")] == ["aa", "bb", "aa"]
        assert "".join(sorted(asked)) == requests
    (reject,) = folder.records("enriched.jsonl.rejects.jsonl")
    assert reject["errors"][0]["code"] == "unknown_ip"


def test_embedding_text_in_batches(folder, recipe):
    if not all(map(importlib.util.find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        pytest.skip("onnxruntime, tokenizers or huggingface-hub is not installed")
    from huggingface_hub import hf_hub_download

    try:
        for file in "tokenizer.json", "onnx/model.onnx":
            hf_hub_download("Xenova/all-MiniLM-L6-v2", file)
    except Exception as error:
        pytest.skip(f"the model cannot be downloaded: {type(error).__name__}")
    texts = ["The cat sleeps on the sofa", "Interest rates rose", None, "A kitten naps on a couch"]
    folder.write("texts.jsonl", [{"text": it} for it in texts])
    assert recipe("embed.yaml").returncode == 3
    table = pq.read_table(folder.path / "vectors.parquet").to_pydict()
    assert table["text"] == list(filter(None, texts))
    cat, rates, kitten = np.array(table["vector"])
    assert (len(cat), cat @ cat) == (384, pytest.approx(1))
    assert cat @ kitten > 0.5 > 0.2 > cat @ rates
