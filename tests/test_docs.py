"""Runs the examples of each page, in order, in one folder.

A fence with a title is saved under that name. In a `console` fence, each `$ ` line is run and must
print the lines after it, where `...` matches anything. A `python` fence is run after the page's
earlier ones, and must print the `text` fence that directly follows it, if there is one. A page
that adds files under src/rowlift runs on a copy of the package.
"""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import rowlift
from rowlift.cli.main import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(
    r'^(?P<margin> *)```(?P<language>\w*)(?: title="(?P<title>.+?)")?\n'
    r"(?P<body>.*?)^(?P=margin)```$"
    r"(?:\n+```text\n(?P<prints>.*?)^```$)?",
    re.MULTILINE | re.DOTALL,
)
BETWEEN_FENCES = "\0"
PACKAGE = "src/rowlift"


def use_copy_of_package(folder, monkeypatch):
    """New processes import rowlift from the folder, so that files can be added to it."""
    shutil.copytree(Path(rowlift.__file__).parent, folder.path / PACKAGE)
    monkeypatch.setenv("PYTHONPATH", str(folder.path / "src"))


def assert_matches(printed, expected):
    def tidy(text):
        return "\n".join(line.rstrip() for line in text.strip("\n").splitlines())

    pattern = ".*".join(map(re.escape, tidy(expected).split("...")))
    if not re.fullmatch(pattern, tidy(printed), re.DOTALL):
        assert tidy(printed) == tidy(expected)


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=200,
    )


@pytest.mark.parametrize(
    "page", [it for it in PAGES if "```" in it.read_text()], ids=lambda it: it.name
)
def test_examples_run_as_printed(page, folder, monkeypatch):
    if f'title="{PACKAGE}/' in page.read_text():
        use_copy_of_package(folder, monkeypatch)
    programs = []
    for fence in FENCE.finditer(page.read_text()):
        body = textwrap.dedent(fence["body"])
        if fence["title"]:
            folder.write(fence["title"], fence["body"].encode() if not fence["margin"] else body)
        elif fence["language"] == "console":
            for command, expected in re.findall(
                r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.MULTILINE
            ):
                assert_matches(run(["bash", "-c", command], folder.path).stdout, expected)
        elif fence["language"] == "python":
            programs.append((body, fence["prints"]))
    if programs:
        separator = f"\nprint({BETWEEN_FENCES!r}, flush=True)\n"
        folder.write("page.py", separator.join(body for body, _ in programs).encode())
        done = run([sys.executable, "page.py"], folder.path)
        assert done.returncode == 0, done.stdout
        for (_, expected), printed in zip(programs, done.stdout.split(BETWEEN_FENCES), strict=True):
            assert_matches(printed, expected or "...")


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text())
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings
            }


def test_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_documented(name):
    manual = (ROOT / "docs/commands.md").read_text()
    command = __import__(f"rowlift.cli.{name}", fromlist=["command"]).command
    options = [option for it in command.params for option in it.opts if option.startswith("--")]
    assert [it for it in (f"rowlift {name}", *options) if it not in manual] == []
