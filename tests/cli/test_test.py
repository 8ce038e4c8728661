import pytest

PIPELINE = """
    steps:
      - schema: {fields: {n: {type: int, min: 0}, day: date}}
      - name: side
        destination: {type: file, parameters: {path: side.csv}}
      - fields:
          serial:
            new: true
            code: |
              import itertools
              serials = itertools.count(1)
              def transform(value, row):
                  return next(serials)
"""


@pytest.fixture
def check(folder):
    folder.write("a/p.yaml", PIPELINE)

    def run(*cases):
        folder.write("a/p.test.yaml", "cases:\n" + "".join(f"  - {case}\n" for case in cases))
        return folder.command("test .")

    return run


def test_cases_pass_each_with_fresh_state_and_deliver_nothing(check, folder):
    folder.write("a/in.csv", "n,day\n1,2024-01-31\n")
    done = check(
        "{input: [{n: 1, x: 1.50}], output: [{serial: 1, x: 1.5, n: 1}]}",
        "{input: in.csv, output: [{n: 1, day: 2024-01-31, serial: 1}]}",
        "{input: [{n: 1}, {n: -1}], destinations: {side: [{n: 1}]}, rejects: [{line: 2}]}",
    )
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "3 passed, 0 failed")
    assert not (folder.path / "a/side.csv").exists()


@pytest.mark.parametrize(
    "case, said",
    [
        ("{input: [{n: 1}], output: [{n: 1.0, serial: 1}]}", "n: expected 1.0, got 1"),
        ("{input: [{n: 1}], output: [{n: true, serial: 1}]}", "n: expected true, got 1"),
        ("{input: [{a: [{b: 1}]}], output: [{a: [{b: 2}], serial: 1}]}", "a[0].b: expected 2"),
        ("{input: [{n: 1}], output: []}", 'output, record 1: not expected: {"n":1,"serial":1}'),
        ("{input: [], output: [{n: 1}]}", 'output, expected record 1: missing: {"n":1}'),
        ("{input: [{n: -1}], output: []}", "line 1 was rejected by step 1"),
        ("{input: [{n: -1}], rejects: [{field: day}]}", 'no reject matches {"field":"day"}'),
        ("{input: [{n: -1}], rejects: [{}, {}]}", "no reject matches {}"),
        ("{input: [], destinations: {sid: []}}", 'no destination "sid"'),
        ("{input: none.csv, output: []}", "no such file"),
    ],
)
def test_a_failure_says_what_differs(check, case, said):
    done = check(case)
    assert done.returncode == 1 and said in done.stdout
    assert done.stdout.startswith("FAIL a/p.test.yaml:2: case 1")


@pytest.mark.parametrize(
    "case, said", [("{input: []}", "expects nothing"), ("{inputs: []}", '"input"')]
)
def test_a_bad_case_is_a_usage_error(check, case, said):
    done = check(case)
    assert done.returncode == 2 and "p.test.yaml:2" in done.stderr and said in done.stderr
