"""Calls and attributes: a primitive is applied, and a Python function is interpreted in place."""

from __future__ import annotations

import ast
import inspect
import operator
import sys
from collections.abc import Sequence
from enum import Enum, EnumType
from functools import lru_cache, partial
from types import (
    BuiltinFunctionType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

from rowlift.engine.analysis.definitions import Definition, SourceFile
from rowlift.engine.lift import library
from rowlift.engine.lift.containers import Container, record_of, tuple_of
from rowlift.engine.lift.dispatch import COLLECTIONS, apply, is_plain, is_pure, some_cases
from rowlift.engine.lift.errors import Dead, NoForm, NotLiftable
from rowlift.engine.lift.frames import Frame
from rowlift.engine.lift.masks import any_of
from rowlift.engine.lift.registry import PLAIN
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.source import (
    changed_names,
    definition_of,
    local_names,
)
from rowlift.engine.lift.values import NONE, Bound, Const, Objects, Value, Vec, choose, value_of

Keywords = dict[str, Value]

_MAX_DEPTH = 16
_MISSING = object()
_CACHED = type(lru_cache(len))
_TUPLE_FIELD = type(inspect.getattr_static(inspect.Attribute, "name"))


class Closure(Value):
    """A Python function, ready to be interpreted."""

    kind = FunctionType

    def __init__(
        self,
        source: SourceFile,
        node: Definition,
        outer: Frame | FunctionType,
        defaults: Sequence[Value],
        keyword_defaults: Keywords,
    ) -> None:
        self.source, self.node, self.outer = source, node, outer
        positional = [argument.arg for argument in node.args.posonlyargs + node.args.args]
        self.defaults = dict(zip(positional[::-1], defaults[::-1], strict=False)) | keyword_defaults


def call(rows: Rows, callee: Any, /, *arguments: Any, **keywords: Any) -> Value:
    given = [value_of(argument) for argument in arguments]
    named = {name: value_of(argument) for name, argument in keywords.items()}
    targets = rows.split(value_of(callee))
    return some_cases(rows, [(at, partial(_call, rows, f, given, named)) for at, f in targets])


def _call(rows: Rows, callee: Value, arguments: list[Value], keywords: Keywords) -> Value:
    if isinstance(callee, Closure):
        return _interpret(rows, callee, arguments, keywords)
    if isinstance(callee, Bound):
        return call(rows, callee.function, callee.receiver, *arguments, **keywords)
    if not isinstance(callee, Const) or not callable(callee.value):
        rows.stop()
    function: Any = callee.value
    cls = type(function)
    if is_pure(function) or library.is_mapped_on_objects(function):
        return apply(rows, function, *arguments, **keywords)
    if cls is FunctionType and not _is_standard(function):
        return _inline(rows, function, arguments, keywords)
    if cls is partial:
        named = function.keywords | keywords
        return call(rows, function.func, *function.args, *arguments, **named)
    if cls is _CACHED and not _is_standard(function):
        return _cached(rows, function.__wrapped__, arguments, keywords)
    if cls is MethodType:
        return call(rows, function.__func__, function.__self__, *arguments, **keywords)
    if cls in (BuiltinFunctionType, MethodWrapperType):
        method = _class_member(type(function.__self__), function.__name__)
        if inspect.ismethoddescriptor(method) and method.__get__(function.__self__) == function:
            return call(rows, method, function.__self__, *arguments, **keywords)
    if cls is operator.itemgetter and len(arguments) == 1 and not keywords:
        found = [apply(rows, operator.getitem, *arguments, key) for key in function.__reduce__()[1]]
        return found[0] if len(found) == 1 else tuple_of(*found)
    if type(method := _class_member(cls, "__call__")) is FunctionType and not _is_standard(method):
        return call(rows, method, callee, *arguments, **keywords)
    name = getattr(function, "__qualname__", cls.__name__).removeprefix("openssl_")
    raise NoForm(f"it calls {name}(), which has no lifted form")


def _is_standard(function: Any) -> bool:
    code = getattr(inspect.unwrap(function), "__globals__", {})
    package = str(code.get("__name__")).partition(".")[0]
    # A module of the user's may share its name with a standard one.
    folder = str(inspect.__file__).rpartition("inspect")[0]
    return package in sys.stdlib_module_names and code.get("__file__", folder).startswith(folder)


def _inline(rows: Rows, function: FunctionType, arguments: list[Value], named: Keywords) -> Value:
    installed = rows.depth and "site-packages" in function.__code__.co_filename
    reason = f"it calls {function.__qualname__}(), which has no lifted form"
    refusals = dict(rows.notes.refusals)
    try:
        source, node = definition_of(function)
        defaults = [Const(default) for default in function.__defaults__ or ()]
        by_name = {name: Const(value) for name, value in (function.__kwdefaults__ or {}).items()}
        closure = Closure(source, node, function, defaults, dict(by_name))
        return _interpret(rows, closure, arguments, named)
    except NotLiftable:
        if not installed:
            raise
    except Dead:
        if not installed or rows.notes.refusals == refusals:
            raise
    # What a library does inside is of no use to the user, so the call itself is named.
    rows.notes.refusals = refusals
    raise NoForm(reason)


def _cached(rows: Rows, function: Any, arguments: list[Value], keywords: Keywords) -> Value:
    # A cache returns one result for equal arguments that differ, such as 0.0 and -0.0.
    for argument in (*arguments, *keywords.values()):
        for mask, part in rows.split(argument):
            if isinstance(part, Vec) and part.kind is float:
                rows.within(mask, partial(rows.doubt, part.series == 0))
            elif not isinstance(part, Const) and part.kind not in (str, int, bool):
                raise NoForm(f"it passes a {part.kind.__name__} to a cached function")
    result = call(rows, function, *arguments, **keywords)
    for _, part in rows.merge(result):
        if isinstance(part, Container):
            part.locked = True
    return result


def _interpret(rows: Rows, closure: Closure, arguments: list[Value], keywords: Keywords) -> Value:
    node = closure.node
    if rows.depth >= _MAX_DEPTH:
        raise NotLiftable("it calls itself, or its calls nest too deeply")
    variables = _bind(closure, arguments, keywords)
    if variables is None:
        name = getattr(node, "name", "a lambda")
        raise NotLiftable(f"it calls {name} with arguments that it does not take")
    names = local_names(closure.source, node) | variables.keys()
    frame = Frame(rows, closure.source, closure.outer, names)
    frame.variables, frame.changed = variables, changed_names(node)
    rows.depth += 1
    try:
        if isinstance(node, ast.Lambda):
            return frame.evaluate(node.body)
        frame.execute(node.body)
        frame.leave(NONE)
    except Dead:
        pass
    finally:
        rows.depth -= 1
    if not frame.returns:
        raise Dead
    if frame.exits:
        frame.join(frame.exits)
    rows.active = any_of(mask for mask, _ in frame.returns)
    return frame.returns[0][1] if len(frame.returns) == 1 else choose(frame.returns)


def _bind(closure: Closure, arguments: list[Value], keywords: Keywords) -> Keywords | None:
    wanted = closure.node.args
    positional = [argument.arg for argument in wanted.posonlyargs + wanted.args]
    by_name = [argument.arg for argument in wanted.args + wanted.kwonlyargs]
    bound = dict(zip(positional, arguments, strict=False))
    surplus = arguments[len(positional) :]
    unknown = {name: value for name, value in keywords.items() if name not in by_name}
    known = {name: value for name, value in keywords.items() if name in by_name}
    if (surplus and not wanted.vararg) or (unknown and not wanted.kwarg) or bound.keys() & known:
        return None
    bound = closure.defaults | bound | known
    if bound.keys() != {*positional, *by_name}:
        return None
    if wanted.vararg:
        bound[wanted.vararg.arg] = tuple_of(*surplus)
    if wanted.kwarg:
        bound[wanted.kwarg.arg] = record_of(unknown)
    return bound


def attribute(rows: Rows, owner: Value, name: str) -> Value:
    if name.startswith("__") and name != "__name__":
        raise NotLiftable(f"the attribute `{name}` has no lifted form")
    arms = [(mask, partial(_attribute, rows, part, name)) for mask, part in rows.split(owner)]
    return some_cases(rows, arms)


def _attribute(rows: Rows, owner: Value, name: str) -> Value:
    if isinstance(owner, Const) and not (owner.kind in PLAIN or owner.kind in COLLECTIONS):
        return _attribute_of_object(rows, owner, name)
    member = _class_member(owner.kind, name)
    if isinstance(owner, Objects):
        if not library.is_data_class(owner.kind) or name.startswith("_"):
            raise NoForm(f"the attribute `{name}` of a {owner.kind.__name__} has no lifted form")
        if not inspect.isroutine(member):
            return apply(rows, getattr, owner, name)
    if member is _MISSING:
        if isinstance(owner, Closure | Bound):
            raise NoForm(f"the attribute `{name}` has no lifted form")
        rows.stop(AttributeError)
    if isinstance(member, GetSetDescriptorType | MemberDescriptorType | _TUPLE_FIELD):
        return apply(rows, member, owner)
    member = getattr(owner.kind, name)
    if inspect.ismethoddescriptor(member) or isinstance(member, FunctionType):
        return Bound(member, owner)
    return Const(member)


def _attribute_of_object(rows: Rows, owner: Const, name: str) -> Value:
    """An attribute of a module, a class or a settings object, found without running its code."""
    thing = owner.value
    if isinstance(thing, ModuleType) and hasattr(thing, name):
        found = getattr(thing, name)
        standard = thing.__name__.partition(".")[0] in sys.stdlib_module_names
        rows.notes.reads_changeable |= not (standard or callable(found) or inspect.ismodule(found))
        return Const(found)
    if isinstance(thing, EnumType) and name in thing.__members__:
        return Const(thing.__members__[name])
    if isinstance(thing, Enum) and name in ("name", "value"):
        return Const(getattr(thing, f"_{name}_"))
    member = inspect.getattr_static(thing, name, _MISSING)
    hook = _class_member(owner.kind, "__getattribute__")
    if member is not _MISSING and not isinstance(hook, FunctionType):
        if type(member) is property and not isinstance(thing, type):
            return call(rows, member.fget, owner)
        reader = _class_member(type(member), "__get__")
        computed = isinstance(member, GetSetDescriptorType) and not is_plain(thing)
        if not isinstance(reader, FunctionType) and not computed:
            try:
                found = getattr(thing, name)
                rows.notes.reads_changeable |= not callable(found)
                return Const(found)
            except AttributeError:
                rows.stop(AttributeError)
    raise NotLiftable(f"the attribute `{name}` may be computed each time it is read")


def _class_member(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), _MISSING)
