"""Lets a second run, which has the servers, repeat only the tests that the first one skipped."""

from pathlib import Path


def pytest_addoption(parser):
    parser.addoption("--save-skipped", type=Path, help="list the skipped tests in this file")
    parser.addoption("--only-listed", type=Path, help="run only the tests that this file lists")


def _name(node_id):
    """xdist adds a test's group to its id, after the last @."""
    head, at, group = node_id.rpartition("@")
    return head if at and "]" not in group else node_id


def pytest_terminal_summary(terminalreporter, config):
    if file := config.getoption("--save-skipped"):
        skipped = terminalreporter.stats.get("skipped", [])
        file.write_text("".join(f"{_name(it.nodeid)}\n" for it in skipped))


def pytest_collection_modifyitems(config, items):
    if file := config.getoption("--only-listed"):
        listed = set(file.read_text().splitlines())
        # A module that skips as it is imported is listed by its path alone.
        items[:] = [it for it in items if listed & {_name(it.nodeid), it.nodeid.split("::")[0]}]
