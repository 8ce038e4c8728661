"""What a worker does for a transformation. It writes only inside private folders.

The supervisor imports this module to name its tasks, so they import what only a worker needs.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Struct

from rowlift.catalog.declaration import declared_in
from rowlift.engine.watch import OP, RECORD, TOO_SLOW, Mark, Overtime
from rowlift.model import secrets
from rowlift.model.errors import RowliftError, RunError
from rowlift.model.functions import Loaded
from rowlift.model.transformation import Transformation
from rowlift.runtime.lastmile.classes import ClassLocation, configured, load
from rowlift.runtime.lastmile.orders import Done, Mode, Order


class _OfFile(Struct, frozen=True):
    """A transformer that is called once for all of the original."""

    mode: Mode
    run: Callable[[Mark, Order], Done]

    def __call__(self, mark: Mark, order: Order) -> Done:
        return self.run(mark, order)


def load_transformer(transformation: Transformation, where: ClassLocation | str) -> Loaded:
    """`where` is the user's class, or the module of a ready transformer."""
    try:
        if isinstance(where, str):
            return _load_ready(transformation, where)
        options = secrets.resolve(transformation.options, transformation.place)
        method = load(transformation, where)
    except BaseException as error:
        raise _told(error) from None
    if method.per_record:
        return Loaded(method.call, (options,) if method.arguments == 2 else ())
    from rowlift.runtime.lastmile.whole_file import run_whole_file

    return Loaded(_OfFile("whole-file", partial(run_whole_file, method, options)))


def _load_ready(transformation: Transformation, module: str) -> Loaded:
    from rowlift.runtime.lastmile.in_order import run_ready

    entry = next(it for it in declared_in(module) if it.key == transformation.class_name)
    config = configured(entry, transformation)
    assert entry.function
    return Loaded(_OfFile("ready", partial(run_ready, partial(entry.function, config=config))))


def mode_of(transformer: Loaded, mark: Mark) -> Mode:
    return transformer.call.mode if isinstance(transformer.call, _OfFile) else "per-record"


def is_pure(transformer: Loaded, mark: Mark) -> bool:
    """Whether the method is, and the constructor too, which might take a sequence number."""
    from rowlift.engine.analysis import analyse

    made: Any = type(getattr(transformer.call, "__self__", None))
    calls = transformer, Loaded(lambda line: made())
    return all(analyse([(it, "line")])[0].kind == "pure" for it in calls)


def transform_all(transformer: Loaded, mark: Mark, order: Order) -> Done:
    from rowlift.runtime.lastmile.in_order import run_per_record

    try:
        if isinstance(transformer.call, _OfFile):
            return transformer.call(mark, order)
        return run_per_record(transformer, mark, order)
    except BaseException as error:
        told = _told(error)
        place = told.place or order.original.place_of((mark[RECORD], mark[OP]))
        raise type(told)(told.cause, told.fix, place) from None


def _told(error: BaseException) -> RowliftError:
    from rowlift.engine.blame import problems_of

    if isinstance(error, RowliftError):
        return error
    fix = ""
    if isinstance(error, Overtime):
        error.args, fix = (TOO_SLOW,), "mend the code, or raise the timeout"
    return RunError("; ".join(it.message for it in problems_of(error, None)), fix)
