"""Inline code finds the modules beside its pipeline, as `function` does."""

import pytest

import rowlift
from tests.support import Folder, field_step

AT_THE_TOP = {"code": "import helper\ndef transform(value, row): return helper.NAME"}


@pytest.mark.parametrize(
    "step", [{"fields": {"a": AT_THE_TOP}}, field_step("a", "from helper import NAME; return NAME")]
)
def test_from_another_working_folder(folder, step):
    folder.write("in.csv", "a\nx\n")
    Folder(folder.path / "flows").pipeline(step)
    folder.write("flows/helper.py", "NAME = 'beside'")
    assert folder.command("run flows/p.yaml -i in.csv -o -").stdout == "a\nbeside\n"


def test_each_pipeline_gets_its_own_in_a_warm_worker(folder):
    for name in "one", "two", "one":
        folder.write(f"{name}/helper.py", f"NAME = {name!r}")
        steps = rowlift.load(Folder(folder.path / name).pipeline({"fields": {"a": AT_THE_TOP}}))
        assert steps.apply([{"a": ""}], workers=1).data == [{"a": name}]
