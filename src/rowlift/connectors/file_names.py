"""Which files a path, a glob or a folder stands for."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Collection, Iterator

from rowlift.catalog.paths import path_from
from rowlift.model.errors import Place, RunError, nearest

_REJECTS = re.compile(r"\.rejects(\.[^/]*)?\.jsonl(\.[^/]*)?$")
"""Also matches an earlier file that was moved aside."""


def expand(written: str, folder: str, exclude: Collection[str], *, rejects: bool) -> list[str]:
    """A name that exists is taken as it is. Otherwise the files are sorted, and there is one.

    Files that are only found, never named, leave out `exclude` and, unless `rejects`, rejects.
    """
    path = written if written == "-" else path_from(folder, written)
    if path == "-" or (os.path.exists(path) and not os.path.isdir(path)):
        return [path]
    if os.path.isdir(path):
        matches, cause = [path], "the folder has no input files"
    elif re.search(r"[*?\[]", written):
        # The folder is given apart, since its own name may hold a bracket.
        found = glob.glob(os.path.expanduser(written), root_dir=folder or ".", recursive=True)
        matches, cause = [path_from(folder, it) for it in found], "no input file matches"
    else:
        raise _missing(path)
    excluded = set(map(os.path.realpath, exclude))
    files = {
        file
        for match in matches
        for file in _files_in(match, ())
        if not os.path.basename(file).startswith("~$")
        and (rejects or not _REJECTS.search(file))
        and os.path.realpath(file) not in excluded
    }
    if not files:
        fix = "check the path. Hidden files, rejects and the run's own output do not count"
        raise RunError(cause, fix, Place(path))
    return sorted(files, key=lambda file: file.split(os.sep))


def _files_in(path: str, above: tuple[str, ...]) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
    # A link to a folder above would repeat its files without end.
    elif (real := os.path.realpath(path)) not in above:
        try:
            names = os.listdir(path)
        except OSError as error:
            fix = "check the folder's permissions"
            raise RunError(f"cannot read: {error.strerror}", fix, Place(path)) from None
        for name in names:
            if not name.startswith("."):
                yield from _files_in(os.path.join(path, name).removeprefix("./"), (*above, real))


def _missing(path: str) -> RunError:
    folder, name = os.path.split(path)
    try:
        close = nearest(name, os.listdir(folder or "."))
    except OSError:
        close = None
    fix = f"check the path. The nearest is {os.path.join(folder, close)}" if close else ""
    return RunError("there is no such file", fix or "check the path", Place(path))
