"""Which files a path, a glob or a folder stands for."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import takewhile
from typing import Any

from rowlift.catalog.paths import path_from
from rowlift.io.connectors.name_patterns import TABLE_LOGS, WILDCARD, a_table
from rowlift.model.errors import Place, RunError, nearest
from rowlift.model.specs import is_address

_REJECTS = re.compile(r"\.rejects(\.[^/]*)?\.jsonl(\.[^/]*)?$")
"""Matches a rejects file, including an earlier one that was moved aside."""
_BOOKKEEPING = re.compile(r"~\$.*|_SUCCESS|_(committed|started)_.*|_(common_)?metadata|.*\.crc")
"""What Excel, Spark and Hadoop leave beside the data."""


def expand(
    written: str,
    folder: str,
    exclude: Collection[str],
    *,
    rejects: bool,
    listing: dict[str, Any] | None = None,
) -> list[str]:
    """A name that exists is taken as it is. Otherwise the files are sorted, and there is one.

    Files that are only found, never named, leave out `exclude` and, unless `rejects`, rejects.
    With `listing`, which gains what a store says of each object, a folder may be empty.
    """
    path = written if written == "-" else path_from(folder, written)
    if path == "-" or (os.path.exists(path) and not os.path.isdir(path)):
        return [path]
    if is_address(path):
        from rowlift.io.connectors.object_names import objects_at

        if (objects := objects_at(path, {} if listing is None else listing)) is None:
            return [path]
        found = dict.fromkeys(objects, True)
        cause = "there is no such object, and no input under or matching this name"
        exclude = [path_from(".", it) for it in exclude]
    elif os.path.isdir(path):
        found, cause = dict(_files_in(path, ())), "the folder has no input files"
    elif WILDCARD.search(written):
        found, cause = dict(_matching(written, folder)), "no input file matches"
    else:
        raise _missing(path)
    excluded = set(map(os.path.realpath, exclude))
    outputs = tuple(os.path.realpath(it) + "/" for it in exclude if it.endswith("/"))
    names = {it.rpartition(os.sep)[2] for it in excluded}
    files = [
        file
        for file, plain in found.items()
        if not is_left_out(file, rejects=rejects)
        if (plain and file.rpartition(os.sep)[2] not in names) or not leads_to(file, excluded)
        if not (outputs and _is_part_in(outputs, file))
    ]
    if not files and (listing is None or not _exists(_root_of(path, written, folder))):
        fix = "check the path. Hidden files, rejects and the run's own output do not count"
        raise RunError(cause, fix, Place(path))
    if not is_address(path):
        _refuse_tables(files)
    return sorted(files, key=lambda file: file.replace(os.sep, "\0"))


def _is_part_in(folders: tuple[str, ...], file: str) -> bool:
    if "part-" not in file:
        return False
    from rowlift.io.folders.names import parsed

    return bool(parsed(file)) and os.path.realpath(file).startswith(folders)


def is_left_out(file: str, *, rejects: bool) -> bool:
    """Whether a file that was found, and not named, holds no input."""
    kept_aside = _BOOKKEEPING.fullmatch(file.rpartition(os.sep)[2])
    return bool(kept_aside or (not rejects and _REJECTS.search(file)))


def leads_to(file: str, real_paths: Collection[str]) -> bool:
    """Whether `file` resolves to one of the paths.

    Names are compared first, as resolving is slow.
    """
    name = file.rpartition(os.sep)[2]
    possible = any(it.endswith(name) for it in real_paths) or os.path.islink(file)
    return possible and os.path.realpath(file) in real_paths


def _refuse_tables(files: Iterable[str]) -> None:
    from pathlib import Path

    folders = set(map(os.path.abspath, {it[: it.rfind(os.sep) + 1] for it in files}))
    for folder in sorted({above for it in map(Path, folders) for above in (it, *it.parents)}):
        for log, kind in TABLE_LOGS.items():
            if glob.glob(log, root_dir=folder):
                raise a_table(kind, str(folder))


def partition_of(file: str, written: str, folder: str) -> dict[str, str | None]:
    """The `key=value` folders between a folder, or the fixed start of a glob, and a file in it."""
    if "=" not in file:
        return {}
    return partitions_in(os.path.relpath(file, _root_of(file, written, folder)), file)


def name_of(file: str, written: str, folder: str) -> str:
    """A file's path below a folder or the fixed start of a glob, or else its bare name."""
    name = "." if file == "-" else os.path.relpath(file, _root_of(file, written, folder))
    return os.path.basename(file) if name == "." else name


def _root_of(file: str, written: str, folder: str) -> str:
    if is_address(root := path_from(folder, written)):
        from rowlift.io.connectors.object_names import root_of

        return root if root == file else root_of(root)
    if os.path.exists(root):
        return root or "."
    from pathlib import Path

    fixed = takewhile(lambda part: not WILDCARD.search(part), Path(written).parts)
    return path_from(folder, str(Path(*fixed)))


def _exists(root: str) -> bool:
    return is_address(root) or os.path.isdir(root)


def partitions_in(relative: str, file: str) -> dict[str, str | None]:
    """The `key=value` folders in the path from a root to `file`."""
    from pathlib import Path
    from urllib.parse import unquote

    from rowlift.io.folders.names import NULL_PARTITION

    partition = {}
    for name in Path(relative).parts[:-1]:
        key, equals, value = name.partition("=")
        if key and equals:
            is_null = value == NULL_PARTITION
            try:
                key, value = (unquote(it.encode(), errors="strict") for it in (key, value))
            except UnicodeError:
                cause = "a key=value folder above this file has a name that is not UTF-8"
                raise RunError(cause, "rename the folder", Place(file)) from None
            partition[key] = None if is_null else value
    return partition


def _matching(written: str, folder: str) -> Iterator[tuple[str, bool]]:
    """The files of a glob, as `_files_in` gives them. Listing a folder spares a `stat` for each."""
    pattern, root = os.path.expanduser(written), folder or "."
    above, last = os.path.split(pattern)
    # The folder is passed separately, since its own name may hold a bracket.
    if last == "**" or not WILDCARD.search(last):
        for match in glob.glob(pattern, root_dir=root, recursive=True):
            yield from _files_in(path_from(folder, match), ())
        return
    fits = re.compile(fnmatch.translate(last)).match
    for match in glob.glob(os.path.join(above, "."), root_dir=root, recursive=True):
        prefix = path_from(folder, match).removesuffix(".")
        # As in a shell, a wildcard passes over the folders that cannot be read.
        if os.access(prefix or ".", os.R_OK) or not WILDCARD.search(above):
            yield from _listed(prefix, (), fits, hidden=last.startswith("."))


def _files_in(path: str, above: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    """Each file at or below a path, and whether it is known to be no link."""
    if not os.path.isdir(path):
        yield path, False
    # A link to a folder above would repeat its files without end.
    elif (real := os.path.realpath(path)) not in above:
        yield from _listed(os.path.join(path, "").removeprefix("./"), (*above, real), bool)


def _listed(
    prefix: str, above: tuple[str, ...], fits: Callable[[str], object], hidden: bool = False
) -> Iterator[tuple[str, bool]]:
    try:
        entries = list(os.scandir(prefix or "."))
    except OSError as error:
        place, fix = Place(prefix.rstrip("/") or "."), "check the folder's permissions"
        raise RunError(f"cannot read: {error.strerror}", fix, place) from None
    for entry in entries:
        if not fits(name := entry.name) or (name[0] == "." and not hidden):
            continue
        if entry.is_file(follow_symlinks=False):
            yield prefix + name, True
        else:
            yield from _files_in(prefix + name, above)


def _missing(path: str) -> RunError:
    folder, name = os.path.split(path)
    try:
        close = nearest(name, os.listdir(folder or "."))
    except OSError:
        close = None
    fix = f"check the path. The nearest is {os.path.join(folder, close)}" if close else ""
    return RunError("there is no such file", fix or "check the path", Place(path))
