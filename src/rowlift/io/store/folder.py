"""A project's own folder, which only its owner can read and git ignores."""

import os
from contextlib import suppress

FOLDER = ".rowlift"


def state_folder(pipeline_folder: str) -> str:
    """Where a pipeline's state is kept: beside it, or in the project if it is in `pipelines/`."""
    served = os.path.basename(os.path.abspath(pipeline_folder)) == "pipelines"
    return os.path.normpath(os.path.join(pipeline_folder, os.pardir if served else "", FOLDER))


def make_folder(path: str) -> None:
    with suppress(FileExistsError):
        os.mkdir(path, 0o700)
    if os.stat(path).st_mode & 0o077:
        os.chmod(path, 0o700)
    ignore = os.path.join(path, ".gitignore")
    if not os.path.exists(ignore) or not os.path.getsize(ignore):
        with open(ignore, "w") as file:
            file.write("*\n")
