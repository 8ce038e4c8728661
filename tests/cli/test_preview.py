import pytest

from tests.support import field_step, row_step


@pytest.fixture
def preview(folder):
    def run(records, *steps, options=""):
        folder.write("in.jsonl", records)
        folder.pipeline(*steps)
        done = folder.command(f"preview p.yaml -i in.jsonl {options}")
        assert done.returncode == 0, done.stderr
        return [" ".join(line.split()) for line in done.stdout.splitlines()]

    return run


def test_changes_that_compare_equal_are_marked_too(preview):
    body = "return {'a': 1.0, 'b': True, 'same': 1, 'new': None}"
    shown = preview([{"a": 1, "b": 1, "same": 1, "gone": 1}], row_step("transformer", body))
    assert shown == [
        "step 1: 1 changed",
        "line a b same gone new",
        "1 1 → 1.0 1 → true 1 1 → (absent) (absent) → null",
    ]


def test_each_outcome_is_shown_at_its_step(preview):
    shown = preview(
        b'{"n": 2}\n{"n": \n{"n": 0}\n',
        row_step("transformer", "return [{'n': it} for it in range(row['n'])]"),
        field_step("n", "return 1 // value"),
    )
    assert shown[0] == "input: 1 rejected" and shown[1].startswith("line 2:")
    assert shown[3:8] == [
        "step 1: 2 changed, 1 filtered",
        "line n",
        "1 2 → 0",
        "1 2 → 1",
        "3 filtered 0",
    ]
    assert shown[9:13] == ["step 2: 1 rejected", "line n", "1 rejected 0", "1 1"]
    assert shown[13].startswith("line 1, n: ZeroDivisionError")


def test_only_the_sample_and_the_steps_asked_for_are_run(preview, folder):
    noting = "open(f'{value}.seen', 'w').close(); return value + 10"
    steps = [field_step("n", noting)] * 3
    shown = preview([{"n": n} for n in range(9)], *steps, options="--step 2 --rows 1")
    assert shown == ["step 2: 1 changed", "line n", "1 10 → 20"]
    assert folder.names() == ["0.seen", "10.seen", "in.jsonl", "p.yaml"]


def test_it_delivers_nothing_in_the_preview_environment_and_survives_a_loop(preview, folder):
    body = "import os\nwhile value: pass\nreturn os.environ['DATACATER_ENVIRONMENT']"
    side = {"destination": {"type": "file", "parameters": {"path": "side.csv"}}}
    shown = preview([{"n": 0}, {"n": 1}], field_step("n", body), side, options="--timeout 0.5")
    assert '1 0 → "preview"' in shown
    assert any("took longer than 0.5 s" in line for line in shown)
    assert folder.names() == ["in.jsonl", "p.yaml"]


def test_a_field_that_the_sample_lacks_is_pointed_out(preview):
    shown = preview([{"n": 0}], field_step("m", "return 1"))
    assert shown[-1].startswith('none of these records has "m"')


def test_data_is_neither_markup_nor_control_codes(preview):
    shown = preview([{"[red]k": "[bold]\x1b[2J:smile:"}], row_step("filter", "return True"))
    assert shown[1:] == ["line [red]k", r'1 "[bold]\u001b[2J:smile:"']


def test_the_rows_come_from_as_many_files_as_it_takes(folder):
    for name in "abc":
        folder.write(f"in/{name}.csv", f"n\n{name}1\n{name}2\n")
    folder.pipeline(field_step("n", "return value"))
    shown = folder.command("preview p.yaml -i in --rows 3").stdout.splitlines()
    assert [line.split() for line in shown[2:]] == [
        ["in/a.csv:2", '"a1"'],
        ["in/a.csv:3", '"a2"'],
        ["in/b.csv:2", '"b1"'],
    ]


def test_what_the_output_would_reject_is_shown(preview):
    shown = preview([{"n": 1}], field_step("n", "return {value}"))
    assert "output: 1 rejected" in shown


def test_a_case_has_the_rejects_of_the_outputs_format(folder):
    folder.write("p.yaml", "output: {path: out.csv, encoding: ascii}")
    case = "{name: euro, input: [{a: €}], output: [], rejects: [{step: output, field: a}]}"
    folder.write("p.test.yaml", f"cases: [{case}]")
    done = folder.command("test p.test.yaml")
    assert done.returncode == 0, done.stdout
