"""On a cluster's node, the user's files are copies, and messages name the originals."""

import os

SHIPPED_VARIABLE = "ROWLIFT_SHIPPED_TO"
"""Names the folder under which a node keeps the copies, at their original paths."""


def unshipped(text: str) -> str:
    """Replace the path of each copy in the text with that of its original."""
    return text.replace(os.environ.get(SHIPPED_VARIABLE, ""), "")


def shown_at_home(path: str) -> str:
    """The original's path, from the working directory if it lies below it."""
    return unshipped(path).removeprefix(os.path.join(unshipped(os.getcwd()), ""))
