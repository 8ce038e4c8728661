"""On a cluster's node, the user's files are copies, and messages name the originals."""

import os

SHIPPED_VARIABLE = "ROWLIFT_SHIPPED_TO"
"""The folder under which the copies have their original paths."""


def unshipped(text: str) -> str:
    """With the path of each copy replaced by that of its original."""
    return text.replace(os.environ.get(SHIPPED_VARIABLE, ""), "")


def shown_at_home(path: str) -> str:
    """The original's path, from the working directory if it lies below it."""
    return unshipped(path).removeprefix(os.path.join(unshipped(os.getcwd()), ""))
