"""A project's own folder, which only its owner can read and git ignores."""

import os
from contextlib import suppress

FOLDER = ".rowlift"


def make_folder(path: str) -> None:
    with suppress(FileExistsError):
        os.mkdir(path, 0o700)
    if os.stat(path).st_mode & 0o077:
        os.chmod(path, 0o700)
    ignore = os.path.join(path, ".gitignore")
    if not os.path.exists(ignore) or not os.path.getsize(ignore):
        with open(ignore, "w") as file:
            file.write("*\n")
