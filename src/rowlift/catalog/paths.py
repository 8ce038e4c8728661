"""Paths as a person would type them, since they end up in messages and rejects."""

import os

from rowlift.model.specs import is_address


def shown(path: str) -> str:
    """The path from the working directory, if it lies below it."""
    return path.removeprefix(os.path.join(os.getcwd(), "")).removeprefix("./")


def from_project(path: str, project: str, relative: bool) -> str:
    """A name that stays the same from any working directory, and when the project is moved.

    `relative` says whether the path was written as one. If not, it moves only if it lies within.
    """
    if is_address(path):
        return path.rstrip("/")
    if relative:
        name = os.path.relpath(path or ".", project or ".")
        return "" if name == "." else name
    path, project = (os.path.join(os.path.realpath(it), "") for it in (path, project))
    return path.removeprefix(project).rstrip("/")


def is_relative(written: str) -> bool:
    return not written.startswith(("/", "~"))


def path_from(folder: str, path: str) -> str:
    """Resolve a path that is written in a file in `folder`."""
    if is_address(path):
        return f"s3:{path[4:]}" if path.startswith("s3a:") else path
    path = os.path.expanduser(path)
    return path if os.path.isabs(path) else shown(os.path.join(folder, path))
