"""A server's error, saved in place of its data, replaces nothing even with no schema."""

import json

import pytest

from rowlift.model.errors import RunError
from rowlift.runtime.verdicts import Tolerance

OLD = '{"n":7}\n'
GOOGLE = {"error": {"code": 403, "message": "denied " * 200, "status": "PERMISSION_DENIED"}}


@pytest.fixture
def run(folder):
    folder.pipeline()
    folder.write("out.jsonl", OLD)
    return lambda name: folder.run(name, "out.jsonl", tolerance=Tolerance())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.csv", "<!DOCTYPE html>\n<html>\n<p>Sign in</p>\n</html>\n"),
        ("in.csv", "\r\n<html><head><title>502 Bad Gateway</title></head>\r\n</html>\r\n"),
        ("in.tsv", '<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>'),
        ("in.csv", "404: Not Found"),
        ("in.csv", "Internal Server Error\n"),
        ("in.csv", "Unauthorized"),
        ("in.csv", "error code: 1020"),
        ("in.csv", '{"error": "rate limit"}'),
        ("in.json", json.dumps(GOOGLE, indent=2)),
        ("in.json", '{"message": "Bad credentials", "documentation_url": "x", "status": "401"}'),
        ("in.json", '{"type": "about:blank", "title": "Not Found", "status": 404}'),
        ("in.jsonl", '{"detail": "Not authenticated"}\n'),
        ("in.jsonl", '{"ok": false, "error": "invalid_auth", "needed": "read"}\n'),
    ],
)
def test_an_error_page_leaves_the_old_output(folder, run, name, content):
    folder.write(name, content)
    with pytest.raises(RunError, match="looks like a server's error"):
        run(name)
    assert folder.read("out.jsonl") == OLD


@pytest.mark.parametrize(
    ("name", "content", "count"),
    [
        ("in.csv", "<TICKER>,<DATE>\nA,20240131\n", 1),
        ("in.csv", "error\n0.5\n", 1),
        ("in.csv", "error,message\n", 0),
        ("in.csv", "standard error\n", 0),
        ("in.jsonl", '{"error": "a"}\n{"error": "b"}\n', 2),
        ("in.jsonl", '{"id": 1, "error": null}\n', 1),
        ("in.jsonl", '{"id": 1, "error": 0.02}\n', 1),
        ("in.jsonl", '{"level": "info", "message": "started"}\n', 1),
        ("in.jsonl", '{"title": "Emma", "type": "novel"}\n', 1),
    ],
)
def test_data_that_resembles_an_error_replaces_it(folder, run, name, content, count):
    folder.write(name, content)
    run(name)
    assert len(folder.records("out.jsonl")) == count


def test_a_schema_that_names_the_field_vouches_for_it(folder, run):
    folder.pipeline({"schema": {"fields": {"error": "string"}}})
    folder.write("in.jsonl", '{"error": "jam"}\n')
    run("in.jsonl")
    assert folder.records("out.jsonl") == [{"error": "jam"}]


def test_a_field_that_errors_share_with_the_data_vouches_for_nothing(folder, run):
    folder.pipeline({"schema": {"fields": {"id": "int", "status": "string"}}})
    folder.write("in.json", '{"message": "Bad credentials", "status": "401"}')
    with pytest.raises(RunError, match="looks like a server's error"):
        run("in.json")


def test_an_error_from_a_pipe_leaves_the_old_output(folder, run):
    done = folder.command("run p.yaml -i - --from json -o out.jsonl", input='{"error": "denied"}')
    assert done.returncode == 1 and "looks like a server's error" in done.stderr
    assert folder.read("out.jsonl") == OLD
