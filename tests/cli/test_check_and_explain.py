import json

import pytest

from tests.support import field_step, row_step

PIPELINE = """
    steps:
      - name: clean
        fields:
          name:
            code: |
              def transform(value, row):
                  return value.strip()
          id:
            code: |
              import uuid
              def transform(value, row):
                  prefix = value[:2]
                  return prefix + uuid.uuid4().hex
"""


def test_explain_points_at_the_line_and_gives_the_share_that_fell_back(folder):
    folder.write("p.yaml", PIPELINE)
    folder.write("in.csv", "name,id\n" + "a,1\n" * 3 + ",2\n")
    shown = folder.command("explain p.yaml -i in.csv").stdout
    assert "clean: name  lifted; 25.0% of rows fell back to Python" in shown
    assert "p.yaml:13: return prefix + uuid.uuid4().hex" in shown
    found = json.loads(folder.command("explain p.yaml -i in.csv --json").stdout)["functions"]
    assert [(it["step"], it["field"], it["lifted"]) for it in found] == [
        ("clean", "name", True),
        ("clean", "id", False),
    ]
    assert found[0]["reason"] is None and "uuid" in found[1]["reason"]
    assert folder.names() == ["in.csv", "p.yaml"]


def test_check_reports_on_every_file_and_runs_no_code(folder):
    folder.write("good.yaml", PIPELINE.replace("import uuid", "open('ran', 'w')"))
    folder.write("bad.yaml", PIPELINE.replace("return value.strip()", "value.strip()"))
    done = folder.command("check bad.yaml good.yaml")
    assert (done.returncode, done.stdout) == (2, "good.yaml: ok\n")
    assert done.stderr.startswith("bad.yaml:6:") and "return" in done.stderr
    assert "ran" not in folder.names()


@pytest.mark.parametrize("record", [{"n": 1}, {"n": 1, "nested": {}}], ids=["columns", "rows"])
def test_explain_calls_what_does_not_lift_for_a_few_records_and_check_for_none(folder, record):
    folder.write("in.jsonl", [record] * 500)
    call = "with open('calls', 'a') as file: file.write('x')\nreturn "
    later = field_step("n", "return value + 1")
    folder.pipeline(row_step("filter", call + "False"), later)
    assert folder.command("check p.yaml").returncode == 0 and "calls" not in folder.names()
    shown = json.loads(folder.command("explain p.yaml -i in.jsonl --json").stdout)["functions"]
    assert [it["lifted"] for it in shown] == [False, "nested" not in record]
    folder.pipeline(later, field_step("n", call + "value"), later)
    shown = json.loads(folder.command("explain p.yaml -i in.jsonl --json").stdout)["functions"]
    assert shown[2]["lifted"] == ("nested" not in record)
    assert len(folder.read("calls")) == 10
