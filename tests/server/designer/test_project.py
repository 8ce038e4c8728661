"""Paths stay inside the project, and a save loses nobody's work."""

import os

import pytest

from rowlift.model.errors import PipelineError
from rowlift.server.designer.project import ProjectFiles
from rowlift.server.errors import ApiError


@pytest.fixture
def files(folder):
    for name in "outside.yaml", "project-2/p.yaml", "project/.rowlift/p.yaml", "project/own.yaml":
        folder.write(name, "steps: []\n")
    project = folder.path / "project"
    (project / "link.yaml").symlink_to("../outside.yaml")
    (project / "dangling.yaml").symlink_to("../new.yaml")
    (project / "up").symlink_to("..")
    (project / "store").symlink_to(".rowlift")
    (project / "alias.yaml").symlink_to("own.yaml")
    return ProjectFiles(str(project))


@pytest.mark.parametrize(
    "name",
    [
        "../outside.yaml",
        "../project-2/p.yaml",
        "{folder}/outside.yaml",
        "a/../../outside.yaml",
        "link.yaml",
        "dangling.yaml",
        "up/outside.yaml",
        "up/new.yaml",
        ".rowlift/p.yaml",
        ".ROWLIFT/p.yaml",
        "store/p.yaml",
    ],
)
def test_nothing_outside_or_in_the_store_is_read_or_written(files, folder, name):
    name = name.format(folder=folder.path)
    for attempt in lambda: files.read(name), lambda: files.save(name, "x", None):
        with pytest.raises(ApiError) as refusal:
            attempt()
        assert refusal.value.http_status == 403
    assert folder.names() == ["outside.yaml", "project", "project-2"]


@pytest.mark.parametrize("name", ["a\0.yaml", "a.py", "", "x" * 300 + ".yaml", "own.yaml/a.yaml"])
def test_what_cannot_be_a_pipeline_is_refused(files, name):
    with pytest.raises(PipelineError):
        files.save(name, "x", None)


def test_the_listing_has_only_what_may_be_read(files):
    assert [name for name, _ in files.listing()] == ["alias.yaml", "own.yaml"]


def test_a_save_keeps_a_link_and_the_permissions(files):
    (files.root / "own.yaml").chmod(0o640)
    files.save("alias.yaml", "name: x\n", files.read("alias.yaml").revision)
    assert (files.root / "alias.yaml").is_symlink()
    assert (files.root / "own.yaml").read_text() == "name: x\n"
    assert (files.root / "own.yaml").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\xef\xbb\xbfa: 1\r\nb: 2\r\n", b"\xef\xbb\xbfa: 1\r\nnew: 0\r\nb: 2\r\n"),
        (b"a: 1\r\nb: 2\nc: 3\nd: 4", b"a: 1\r\nnew: 0\nb: 2\nc: 3\nd: 4"),
        (b"a: \x0c1\nb: 2\n", b"a: \x0c1\nnew: 0\nb: 2\n"),
    ],
)
def test_untouched_lines_keep_their_bytes(files, before, after):
    (files.root / "own.yaml").write_bytes(before)
    file = files.read("own.yaml")
    assert "\r" not in file.text and file.text.startswith("a")
    files.save("own.yaml", file.text.replace("b:", "new: 0\nb:"), file.revision)
    assert (files.root / "own.yaml").read_bytes() == after


@pytest.mark.parametrize("meanwhile", ["changed", "deleted", "created"])
def test_a_file_that_changed_meanwhile_is_not_overwritten(files, meanwhile):
    name = "new.yaml" if meanwhile == "created" else "own.yaml"
    revision, path = files.read(name).revision, files.root / name
    path.unlink() if meanwhile == "deleted" else path.write_text("theirs")
    names = os.listdir(files.root)
    with pytest.raises(ApiError, match="changed on disk"):
        files.save(name, "mine", revision)
    assert os.listdir(files.root) == names
    assert files.read(name).text == ("" if meanwhile == "deleted" else "theirs")
    files.save(name, "mine", files.read(name).revision)
    assert path.read_text() == "mine"
