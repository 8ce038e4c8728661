"""Small inputs of kinds that have tripped other tools, each with its right result."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support import SMALL_CHUNKS


def exactly(text):
    """JSON in a form whose equality also compares key order and the types of numbers."""
    return json.loads(
        text,
        object_pairs_hook=lambda pairs: ("object", pairs),
        parse_int=lambda digits: ("int", int(digits)),
        parse_float=lambda digits: ("fraction", Decimal(digits)),
    )


@pytest.mark.parametrize("option", ["", f"--set {SMALL_CHUNKS}"], ids=["whole", "in chunks"])
@pytest.mark.parametrize(
    "case", sorted(Path(__file__).with_name("cases").iterdir()), ids=lambda it: it.name
)
def test_case(case, option, folder):
    shutil.copytree(case, folder.path, dirs_exist_ok=True)
    expected = json.loads(folder.read("expect.json"))
    source = next(case.glob("input.*")).name
    done = folder.command(f"run pipeline.yaml -i {source} -o out.jsonl {option}")
    if "refused" in expected:
        assert done.returncode == 1
        assert all(word in done.stderr for word in expected["refused"])
        assert "out.jsonl" not in folder.names()
        return
    assert done.returncode == (3 if expected["rejected"] else 0), done.stderr
    wanted = dict(exactly(folder.read("expect.json"))[1])["output"]
    assert [exactly(line) for line in folder.read("out.jsonl").split("\n")[:-1]] == wanted
    assert len(folder.records("out.jsonl.rejects.jsonl")) == expected["rejected"]
