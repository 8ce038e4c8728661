"""Transforms a file, or a folder of parts, that is already in place.

- Nothing of the original is replaced or deleted until the whole result is synced and in place.
- Only what was read is deleted, and never the result, however the two paths are spelled.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext, suppress

from rowlift.catalog import Catalog
from rowlift.io.connectors.file_names import expand
from rowlift.io.files.publishing import failures, is_stream, publish_over_folder
from rowlift.io.files.stamps import Stamp, stamp_of
from rowlift.model.defaults import CALL_SECONDS
from rowlift.model.errors import PipelineError, Place, RunError
from rowlift.model.specs import ReadOptions, is_address
from rowlift.model.transformation import Transformation, Transformed
from rowlift.runtime.lastmile.orders import OriginalFile
from rowlift.runtime.lastmile.staging import Staged
from rowlift.runtime.lastmile.transformer import Transformer, places_of, prepared, refuse_emptied
from rowlift.runtime.result_path import result_path
from rowlift.runtime.workers.process import Environment, WorkerProcess


def transform(
    transformation: Transformation,
    path: str,
    options: ReadOptions,
    catalog: Catalog,
    *,
    columns: Sequence[str] = (),
    instead: Sequence[str] = (),
    step: str | None = None,
    timeout: float = CALL_SECONDS,
    environment: Environment = "production",
    started: list[WorkerProcess] | None = None,
    on_commit: Callable[[], object] | None = None,
) -> Transformed | None:
    """None if it is switched off.

    `columns` name the cells of a file with no header. `step` starts each message.
    `instead` are the parts to read in the place of a folder's own, and need not be in it. The
    folder is replaced or deleted as usual, if it is there.
    """
    if not transformation.enabled:
        return None
    target = result_path(transformation, path)
    consumes = target == path or bool(transformation.delete_original)
    exists = not instead or os.path.exists(path)
    parts = _parts(path, target, consumes, may_be_empty=bool(instead)) if exists else ()
    before = list(map(_state, parts))
    with ExitStack() as stack:
        transformer = Transformer(
            transformation,
            options.format,
            catalog,
            stack,
            step=step,
            timeout=timeout,
            environment=environment,
            started=started,
        )
        read, is_folder = tuple(instead) or parts, bool(instead) or os.path.isdir(path)
        original = OriginalFile(path, read, options, is_folder=is_folder, columns=tuple(columns))
        done = transformer.run(original, target)
        if consumes:
            refuse_emptied(done, transformation, original)
        places = places_of(done, original, target)
        result = places[done.path]
        mode = stat.S_IMODE(os.stat(path if exists else read[0]).st_mode) & 0o666
        if over_folder := result == path and os.path.isdir(path):
            places[done.path] = done.path
        files = prepared(places, stack, mode)
        if consumes and list(map(_state, parts)) != before:
            raise RunError(
                "the original changed meanwhile", "run again once it is whole", Place(path)
            )
        if not any(size for _, size, _ in map(_state, read)):
            _keep_earlier_result(files, path)
        if on_commit:
            on_commit()
        for file in files:
            file.commit()
        if over_folder:
            with failures("replace the folder", path):
                publish_over_folder(done.path, os.path.realpath(path))
        elif transformation.delete_original and exists:
            with failures(f"delete the original, though the result is in {result}", path):
                _delete(path, parts, [it for it in places.values() if it != "-"])
    return Transformed(transformation.class_name, result, done.dropped, done.headers_left_out)


def _state(path: str) -> Stamp:
    with failures("read", path):
        return stamp_of(path)


def _keep_earlier_result(files: Sequence[Staged], path: str) -> None:
    for old in filter(None, (file.replaces() for file in files)):
        cause = f"the input is empty, so the file {old.name} was left as it was"
        raise RunError(cause, "check the delivery; if it is right, remove that file", Place(path))


def _is_marker(path: str) -> bool:
    """Whether the file is one of the markers that Spark leaves beside its parts."""
    return os.path.basename(path) == "_SUCCESS" or path.endswith(".crc")


def _parts(path: str, target: str, consumes: bool, *, may_be_empty: bool) -> tuple[str, ...]:
    if is_address(path):
        fix = "download it first, or put the transformation on a pipeline's output"
        raise PipelineError("an object cannot be transformed where it is", fix, Place(path))
    if is_stream(path):
        fix = "save it to a file first, or put the transformation on a pipeline's output"
        raise PipelineError("a stream cannot be transformed", fix, Place(path))
    if consumes and target != path and is_stream(target):
        cause = "the original cannot be deleted, since a stream does not keep the result"
        raise PipelineError(cause, "write the result to a file", Place(path))
    if not os.path.exists(path):
        raise RunError("there is no such file", "check the path", Place(path))
    if not os.path.isdir(path):
        return (path,)
    found = []
    with suppress(RunError) if may_be_empty else nullcontext():
        found = [it for it in expand(path, ".", (), rejects=False) if not _is_marker(it)]
    parts = tuple(it for it in found if os.path.realpath(it) != os.path.realpath(target))
    # Among files that are all called part-*, one that is not is an earlier result.
    if len(parts) < len(found) and not all(
        os.path.basename(it).startswith("part-") == (it in parts) for it in found
    ):
        cause = "the result would replace one of the files that it is made from"
        raise PipelineError(cause, "give it a new name, or remove that file", Place(target))
    if consumes:
        _refuse_losses(path, parts, replaced=target == path)
    return parts


def _refuse_losses(folder: str, parts: tuple[str, ...], *, replaced: bool) -> None:
    fix = 'keep the folder: set "outputPath", and not "deleteOriginal"'
    for part in parts:
        if "=" in os.path.dirname(os.path.relpath(part, folder)):
            cause = "the result will not hold the values that name the folder's partitions"
            raise PipelineError(cause, fix, Place(os.path.dirname(part)))
    read = set(map(os.path.abspath, parts))
    for above, _, names in os.walk(folder) if replaced else ():
        for path in (os.path.join(above, name) for name in names):
            if not (os.path.abspath(path) in read or _is_marker(path)):
                raise PipelineError(
                    "this is no part, and would go with its folder", fix, Place(path)
                )


def _delete(path: str, parts: tuple[str, ...], results: list[str]) -> None:
    def unlink(file: str) -> None:
        if not any(os.path.samefile(file, result) for result in results):
            os.unlink(file)

    if not os.path.isdir(path):
        unlink(path)
        return
    read = set(map(os.path.abspath, parts))
    for above, _, names in os.walk(path, topdown=False):
        for file in (os.path.join(above, name) for name in names):
            if os.path.abspath(file) in read or _is_marker(file):
                unlink(file)
        # The folder stays if it holds the result, or anything that was not read.
        with suppress(OSError):
            os.rmdir(above)
