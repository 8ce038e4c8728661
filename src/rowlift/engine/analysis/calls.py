"""Calls: the user's functions are followed, and a library's are looked up by name."""

from __future__ import annotations

import decimal
from enum import Enum
from functools import partial
from operator import itemgetter
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

from rowlift.engine.analysis import library
from rowlift.engine.analysis.attributes import attribute, call_cached, store_attribute
from rowlift.engine.analysis.frames import enter_closure, enter_function
from rowlift.engine.analysis.library import is_a
from rowlift.engine.analysis.library_state import changed_global, is_installed
from rowlift.engine.analysis.methods import (
    call_method,
    call_pure,
    call_reader,
    call_unbound,
    call_unknown,
    gather,
)
from rowlift.engine.analysis.objects import (
    bound,
    callables,
    class_of,
    contents,
    item,
    iterate,
    mutate,
    own_methods,
    special,
    use,
)
from rowlift.engine.analysis.trace import ANY, KEYS, Trace, Unreadable
from rowlift.engine.analysis.values import (
    DATA,
    NOTHING,
    OPAQUE,
    Arguments,
    Atom,
    Bound,
    Fresh,
    Known,
    Method,
    Value,
    Within,
    constants,
    just,
    known,
    union,
)


def call(trace: Trace, callee: Value, arguments: Arguments) -> Value:
    return union(_call(trace, atom, arguments) for atom in callee)


def _call(trace: Trace, atom: Atom, arguments: Arguments) -> Value:
    if isinstance(atom, Known):
        return _call_known(trace, atom, arguments)
    if isinstance(atom, Bound):
        return _call_known(trace, atom.function, arguments.after(just(atom.receiver)))
    if isinstance(atom, Method):
        return call_method(trace, atom.receiver, atom.name, arguments)
    if isinstance(atom, Fresh) and atom.kind == "function":
        return enter_closure(trace, atom, arguments)
    if class_of(atom):
        return call(trace, attribute(trace, just(atom), "__call__"), arguments)
    return call_unknown(trace, "something that cannot be examined", arguments.after(just(atom)))


def _call_known(trace: Trace, atom: Known, arguments: Arguments) -> Value:
    real, name, packages = atom.real, atom.name, trace.shared.packages
    if not callable(real):
        return NOTHING
    if type(real) is FunctionType and library.is_own(real, packages):
        if real.__name__ == "message" and library.module_of(real).startswith("rowlift"):
            return call_reader(trace, "rowlift.message", arguments)
        if library.module_of(real).startswith(library.OWN_CODECS):
            return call_pure(trace, arguments)
        return enter_function(trace, real, arguments)
    if is_a(real, partial):
        keywords = {key: known(value, key) for key, value in real.keywords.items()}
        keywords.update(arguments.keywords)
        first = [known(value, "an argument of partial") for value in real.args]
        merged = Arguments(arguments.positional, tuple(keywords.items()), arguments.spread)
        return call(trace, known(real.func, name), merged.after(*first))
    if is_a(real, (MethodType, BuiltinFunctionType, MethodWrapperType)):
        if real.__self__ is not None and not is_a(real.__self__, ModuleType):
            return _call_bound(trace, atom, arguments)
    elif is_a(real, (MethodDescriptorType, WrapperDescriptorType)):
        return call_unbound(trace, real.__name__, arguments)
    elif is_a(real, type):
        if library.is_own(real, packages) or issubclass(real, BaseException):
            return _construct(trace, atom, arguments)
    elif type(real) is itemgetter:
        keys: Any = real.__reduce__()[1]
        items = [item(trace, arguments.at(0), known(key, name)) for key in keys]
        return items[0] if len(items) == 1 else trace.tuple_of(*items)
    elif is_a(real, library.CACHED_FUNCTION):
        use(trace, arguments.everything(), ordered=False)
        if library.module_of(real) not in library.PURE_MODULES:
            return call_cached(trace, Known(real.__wrapped__, name), atom, arguments)
    elif "__call__" in own_methods(trace, atom):
        return call(trace, attribute(trace, just(atom), "__call__"), arguments)
    elif wrapped := _wrapped_functions(trace, real):
        call_unknown(trace, f"`{name}` through a library's decorator", arguments)
        return call(trace, wrapped, arguments) | just(OPAQUE)
    elif not hasattr(real, "__name__"):
        return call_method(trace, atom, "__call__", arguments)
    return _call_library(trace, atom, arguments)


def _call_bound(trace: Trace, atom: Known, arguments: Arguments) -> Value:
    real = atom.real
    owner = Known(real.__self__, atom.name.partition(".")[0])
    function = getattr(real, "__func__", None)
    inner = getattr(function, "__wrapped__", function)
    if type(inner) is FunctionType and library.is_own(inner, trace.shared.packages):
        return _call(trace, Bound(Known(function, atom.name), owner), arguments)
    if real.__name__ == "shuffle":
        mutate(trace, arguments.at(0))
    return call_method(trace, owner, real.__name__, arguments)


def _wrapped_functions(trace: Trace, wrapper: Any) -> Value:
    """The user's functions that a library's decorator holds."""
    held = list(getattr(wrapper, "__dict__", {}).values())
    for cell in getattr(wrapper, "__closure__", None) or ():
        held.append(cell.cell_contents)
    held.extend(getattr(wrapper, "__dict__", {}).get("registry", {}).values())
    packages = trace.shared.packages
    own = [it for it in held if type(it) is FunctionType and library.is_own(it, packages)]
    return just(*(Known(function, function.__name__) for function in own))


def _construct(trace: Trace, maker: Known, arguments: Arguments) -> Value:
    kind, given = maker.real, arguments.everything()
    if issubclass(kind, Enum):
        use(trace, given)
        call(
            trace,
            attribute(trace, just(maker), "_missing_") - {Method(maker, "_missing_")},
            arguments,
        )
        return just(*(Known(member, maker.name) for member in kind.__members__.values()))
    made = trace.fresh("instance", maker=maker)
    result = just(made) | special(trace, maker, ("__call__",), given)
    methods = bound(trace, made, ["__init__"])
    new = attribute(trace, just(maker), "__new__")
    if any(isinstance(it, Known) and type(it.real) is FunctionType for it in new):
        result |= call(trace, new, arguments.after(just(maker)))
    bases = [base for base in kind.__mro__ if not library.is_own(base, trace.shared.packages)]
    if not all(map(library.is_plain_base, bases)):
        trace.draw(maker.name)
        call_unknown(trace, f"`{maker.name}`", arguments.after(just(made)))
    if methods:
        call(trace, methods, arguments)
    else:
        trace.put(made, ANY, given)
        if issubclass(kind, library.CONTAINERS):
            trace.put(made, ANY, gather(trace, arguments))
        special(trace, made, ("__post_init__",))
    return result


def _call_library(trace: Trace, atom: Known, arguments: Arguments) -> Value:
    name, module = library.name_of(atom.real), library.module_of(atom.real)
    first = arguments.at(0)
    if name in ("getattr", "setattr") and (names := constants(arguments.at(1))):
        if name == "getattr":
            return union(attribute(trace, first, str(it)) for it in names) | arguments.at(2)
        for it in names:
            store_attribute(trace, first, str(it), arguments.at(2))
        return just(DATA)
    if name == "getattr" or (name == "vars" and first):
        return _any_attribute(trace, first) | arguments.at(2)
    if name in library.FRAME_FUNCTIONS:
        raise Unreadable(f"calls `{name}`")
    if name in library.CHANGING_FUNCTIONS:
        mutate(trace, first, NOTHING if name == "next" else arguments.rest().everything())
    if type(atom.real).__name__ == "ufunc":
        mutate(trace, union(arguments.positional[atom.real.nin :]))
    if name in library.SETTING_FUNCTIONS:
        trace.change_setting(f"a setting of the whole process with `{name}`")
    if name == "decimal.getcontext":
        trace.doubt(f"calls `{name}`")
        return known(decimal.getcontext(), "getcontext()")
    if name == "typing.cast":
        return arguments.at(1)
    if name == "next":
        return iterate(trace, first) | arguments.at(1)
    if name == "type" and len(arguments.positional) < 2:
        kinds = [class_of(it) for it in first]
        return just(*(Known(kind, kind.__name__) if kind else DATA for kind in kinds))
    if name in library.ORDERLESS_FUNCTIONS:
        use(trace, first if name == "isinstance" else arguments.everything(), ordered=False)
        return just(DATA)
    if name in library.SEQUENCE_FUNCTIONS:
        return _sequence(trace, name, arguments)
    if name in library.GATHERING_FUNCTIONS or module == "itertools":
        return _gather(trace, name, arguments)
    if name in library.PURE_FUNCTIONS or (
        module in library.PURE_MODULES and name not in library.IMPURE_FUNCTIONS
    ):
        return call_pure(trace, arguments)
    if name in library.READING_FUNCTIONS or module == "logging":
        return call_reader(trace, name, arguments)
    constructor = is_a(atom.real, type) or name.endswith(".default_rng")
    if library.is_generator_module(module) and (not constructor or module.startswith("faker")):
        trace.change(atom, "draws from")
    elif is_installed(atom.real):
        if state := changed_global(atom.real):
            trace.change(atom, f"changes the library's `{state}` through", key=("module", module))
        trace.is_changed(atom, key=("module", module))
    trace.draw(name)
    return call_unknown(trace, f"`{name}`", arguments)


def _any_attribute(trace: Trace, value: Value) -> Value:
    trace.doubt("reads an attribute whose name is computed")
    use(trace, value)
    result = just(OPAQUE)
    for atom in value:
        result |= bound(trace, atom, [it for it in own_methods(trace, atom) if it[:2] != "__"])
        if isinstance(atom, Known):
            result |= just(Within(atom), Method(atom, "an attribute"))
            result |= _wrapped_functions(trace, atom.real)
        else:
            result |= just(atom) | contents(trace, just(atom))
    return result


def _sequence(trace: Trace, name: str, arguments: Arguments) -> Value:
    given = arguments.everything()
    functions = callables(given)
    is_set = name in ("set", "frozenset")
    ordered = not (is_set or (name == "sorted" and not functions))
    source = arguments.at(1 if name == "filter" else 0)
    items = iterate(trace, source, ordered=ordered)
    results = call(trace, functions, Arguments(spread=items))
    use(trace, results if name == "sorted" and functions else NOTHING)
    if name not in ("list", "tuple", "reversed", "iter"):
        use(trace, items | results, ordered=False)
    return just(
        trace.fresh("set" if is_set else "list", items | results if name == "iter" else items)
    )


def _gather(trace: Trace, name: str, arguments: Arguments) -> Value:
    if name in ("zip", "enumerate") and not arguments.spread:
        columns = [iterate(trace, value) for value in arguments.positional]
        pair = [just(DATA), columns[0]] if name == "enumerate" and columns else columns
        if pair:
            return just(trace.fresh("list", trace.tuple_of(*pair)))
    given = arguments.everything()
    held = gather(trace, arguments, ordered=name not in ("min", "max"))
    if name in ("dict", "copy.copy") or name.startswith("collections."):
        kept = union(value for _, value in arguments.keywords) | arguments.spread
        made = trace.fresh("dict", held | contents(trace, held) | kept)
        trace.put(made, KEYS, held)
        return just(made)
    if name == "map" or name.startswith("itertools."):
        return just(trace.fresh("list", held | given - callables(given)))
    single = name in ("min", "max", "sum") and len(arguments.positional) == 1
    return held | (arguments.rest().everything() if single else given)
