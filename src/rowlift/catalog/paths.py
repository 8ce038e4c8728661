"""Paths as a person would type them, since they end up in messages and rejects."""

import os

from rowlift.model.specs import is_address


def shown(path: str) -> str:
    """The path from the working directory, if it lies below it."""
    return path.removeprefix(os.path.join(os.getcwd(), "")).removeprefix("./")


def from_project(path: str, project: str) -> str:
    """A name that stays the same from any working directory, and when the project is moved."""
    if is_address(path):
        return path.rstrip("/")
    return (
        os.path.join(os.path.realpath(path), "")
        .removeprefix(os.path.join(os.path.realpath(project), ""))
        .rstrip("/")
    )


def path_from(folder: str, path: str) -> str:
    """Resolve a path that is written in a file in `folder`."""
    if is_address(path):
        return f"s3:{path[4:]}" if path.startswith("s3a:") else path
    path = os.path.expanduser(path)
    return path if os.path.isabs(path) else shown(os.path.join(folder, path))
