"""The debugger and logging reach the caller from a worker process."""

import logging
import textwrap

import pytest

import rowlift
from tests.support import row_step

FAILS = """
import json

def parse(text):
    stripped = text.strip()
    return json.loads(stripped)

def transform(row):
    return row | {"parsed": parse(row["text"])}
"""


def failing(folder):
    folder.pipeline({"transformer": {"function": "steps:transform"}})
    folder.write("steps.py", FAILS)
    folder.write("in.jsonl", [{"text": it} for it in ("1", " {oops ", "2", "[")])


def test_breakpoint_stops_in_the_function(folder):
    folder.pipeline(row_step("transformer", "if row['n'] == 2: breakpoint()\nreturn row"))
    folder.write("in.jsonl", [{"n": n} for n in range(4)])
    typed = "p row\n!row['n'] = 20\ncontinue\n"
    done = folder.command("run p.yaml -i in.jsonl --to jsonl", input=typed)
    assert done.returncode == 0 and "(Pdb) {'n': 2}" in done.stderr
    assert done.stdout == '{"n":0}\n{"n":1}\n{"n":20}\n{"n":3}\n'


def test_with_nobody_to_type_a_breakpoint_lets_the_run_go_on(folder):
    folder.pipeline(row_step("transformer", "breakpoint()\nreturn row"))
    folder.write("in.jsonl", [{"n": n} for n in range(3)])
    assert folder.command("run p.yaml -i in.jsonl -o out.jsonl", input="").returncode == 0
    done = folder.command(
        "run p.yaml -i - --from jsonl --to jsonl", input='{"n":1}\n', start_new_session=True
    )
    assert done.stdout == '{"n":1}\n'


def test_pdb_stops_in_the_users_own_frame_and_quitting_publishes_nothing(folder):
    failing(folder)
    typed = "p stripped\nup\np row\ncontinue\np stripped\nquit\n"
    done = folder.start("run p.yaml -i in.jsonl -o out.jsonl --pdb", stdin=-1, stderr=-1, text=True)
    said = done.communicate(typed, timeout=100)[1]
    for shown in "JSONDecodeError", "(Pdb) '{oops'", "{'text': ' {oops '}", "(Pdb) '['":
        assert shown in said
    assert "rowlift/engine" not in said and "stopped from the debugger" in said
    assert done.returncode == 1 and "out.jsonl" not in folder.names()


def test_pdb_in_python_asks_as_input_does(monkeypatch, capsys):
    typed = iter(["p value", "continue"])
    monkeypatch.setattr("builtins.input", lambda prompt: next(typed))
    pipeline = rowlift.Pipeline().field("n", lambda value, row: 1 // (value - 41))
    result = pipeline.apply([{"n": 42}, {"n": 41}], pdb=True)
    assert result.data == [{"n": 1}] and "\n41\n" in capsys.readouterr().out


@pytest.mark.parametrize("asked", [True, False])
def test_a_reject_has_its_whole_traceback_on_request(folder, asked):
    failing(folder)
    folder.command(
        "run p.yaml -i in.jsonl -o out.jsonl --rejects r.jsonl" + " --tracebacks" * asked
    )
    (error,) = folder.records("r.jsonl")[0]["errors"]
    if asked:
        frames = [it.split(" in ")[1] for it in error["traceback"].splitlines() if ", in " in it]
        assert frames[:3] == ["transform", "parse", "loads"]
    else:
        assert list(error) == ["field", "code", "message"]


def chatty(row):
    log = logging.getLogger("shop.orders")
    log.debug("hidden")
    log.info("order %d", row["n"], extra={"order": row["n"]})
    if row["n"] == 2:
        try:
            raise KeyError("sku")
        except KeyError:
            log.exception("failed")
    return row


def test_logging_reaches_the_callers_handlers_at_the_callers_level(caplog):
    pipeline, rows = rowlift.Pipeline().transformer(chatty), [{"n": n} for n in range(500)]
    with caplog.at_level(logging.INFO, "shop"):
        pipeline.apply(rows, workers=1)
    assert [it.order for it in caplog.records if it.levelname == "INFO"] == list(range(500))
    assert len(caplog.records) == 501 and "KeyError: 'sku'" in caplog.text
    assert {(it.name, it.funcName) for it in caplog.records} == {("shop.orders", "chatty")}
    caplog.clear()
    pipeline.apply(rows, workers=1)
    assert [it.message for it in caplog.records] == ["failed"]


def test_a_call_that_logs_for_ever_still_times_out(caplog):
    def spins(row):
        while row["n"]:
            logging.warning("still here")
        return row

    result = rowlift.Pipeline().transformer(spins).apply([{"n": 1}, {"n": 0}], timeout=0.3)
    assert result.data == [{"n": 0}] and caplog.records
    assert [it["errors"][0]["code"] for it in result.rejects] == ["timeout"]


def test_on_the_command_line_a_functions_own_configuration_holds(folder):
    code = """
        import logging
        logging.basicConfig(level=logging.INFO, format="<%(message)s>")
        def transform(row):
            logging.info("hello")
            return row
    """
    folder.pipeline({"transformer": {"code": textwrap.dedent(code)}})
    folder.write("in.jsonl", [{"n": 1}])
    assert folder.command("run p.yaml -i in.jsonl -o out.jsonl").stderr.count("<hello>") == 1


def test_pdb_stops_in_an_async_function_and_not_in_the_library_that_raised(folder):
    code = "import pydantic\nasync def transform(row):\n pydantic.RootModel[int](row['text'])"
    folder.pipeline({"transformer": {"function": "steps:transform"}})
    folder.write("steps.py", code + "; return row")
    folder.write("in.jsonl", [{"text": "["}, {"text": "1"}])
    done = folder.start("run p.yaml -i in.jsonl -o out.jsonl --pdb", stdin=-1, stderr=-1, text=True)
    said = done.communicate("p row\nc\n", timeout=100)[1]
    assert "(Pdb) {'text': '['}" in said
    assert folder.records("out.jsonl.rejects.jsonl")[0]["errors"][0]["message"].endswith("s.py:3)")
