"""Calls of methods that are not the user's: those of plain data, and of libraries' objects."""

from __future__ import annotations

from types import FunctionType, MethodDescriptorType, WrapperDescriptorType

from rowlift.engine.analysis import library
from rowlift.engine.analysis.library import is_a
from rowlift.engine.analysis.objects import (
    HASH_ORDER,
    callables,
    class_of,
    contains,
    contents,
    escape,
    is_set,
    item,
    iterate,
    mutate,
    use,
)
from rowlift.engine.analysis.trace import KEYS, Trace
from rowlift.engine.analysis.values import (
    DATA,
    NOTHING,
    OPAQUE,
    ROW,
    Arguments,
    Atom,
    Fresh,
    Known,
    Value,
    Within,
    just,
    known,
    union,
)

_UNBOUND = (FunctionType, MethodDescriptorType, WrapperDescriptorType)
_ADDING_ONE = ("append", "appendleft", "add", "insert")


def call_unknown(trace: Trace, name: str, arguments: Arguments) -> Value:
    trace.doubt(f"calls {name}")
    trace.calls_unknown = True
    if out := dict(arguments.keywords).get("out"):
        mutate(trace, out | just(*(it for it in contents(trace, out) if isinstance(it, Known))))
    escape(trace, arguments.everything())
    return just(OPAQUE)


def call_reader(trace: Trace, name: str, arguments: Arguments) -> Value:
    """Trace a call such as `print`, which has a side effect but leaves its arguments unchanged."""
    trace.doubt(f"calls `{name}`")
    trace.logs |= name not in ("id", "hash", "rowlift.message")
    use(trace, arguments.everything())
    return just(OPAQUE)


def call_pure(trace: Trace, arguments: Arguments, *, ordered: bool = True) -> Value:
    """Trace a call that returns new data, and may call back as `re.sub` does."""
    given = arguments.everything()
    use(trace, given, ordered=ordered)
    if functions := callables(given):
        offered = just(DATA) | contents(trace, given - functions)
        return just(DATA) | trace.call(functions, Arguments(spread=offered))
    return just(DATA)


def gather(trace: Trace, arguments: Arguments, *, ordered: bool = True) -> Value:
    """Trace a call that may return any part of its arguments, in any new container."""
    given = arguments.everything()
    functions = callables(given)
    use(trace, given, ordered=ordered)
    items = iterate(trace, given - functions, ordered=ordered) | contents(trace, given - functions)
    items |= trace.call(functions, Arguments(spread=items | given - functions))
    made = trace.fresh("list", items | just(DATA), tag="gathered")
    trace.put(made, KEYS, just(made))
    return trace.held(made)


def call_method(trace: Trace, receiver: Atom, name: str, arguments: Arguments) -> Value:
    if isinstance(receiver, Known):
        real = receiver.real
        if is_a(real, type):
            return _of_class(trace, receiver, name, arguments)
        if library.is_constant(real):
            return _of_scalar(trace, name, arguments) if hasattr(type(real), name) else NOTHING
        if not is_a(real, library.CONTAINERS):
            return _of_library_object(trace, receiver, name, arguments)
    if isinstance(receiver, Within) and (
        name not in library.DATA_METHODS or library.state_verb(receiver.owner.real)
    ):
        return _of_library_object(trace, receiver.owner, name, arguments)
    this = just(receiver)
    if name in library.CHANGING_METHODS:
        return _change(trace, this, name, arguments)
    if name in library.READING_METHODS:
        return _read(trace, receiver, name, arguments)
    if name == "__contains__":
        contains(trace, this, arguments.at(0))
        return just(DATA)
    if name in library.SCALAR_METHODS and not (isinstance(receiver, Fresh) and class_of(receiver)):
        use(trace, this, ordered=False)
        return _of_scalar(trace, name, arguments)
    mutate(trace, this)
    return call_unknown(trace, f"the method `{name}`", arguments.after(this))


def _of_scalar(trace: Trace, name: str, arguments: Arguments) -> Value:
    zone_given = len(arguments.positional) + len(arguments.keywords) > 1
    if name in library.CLOCK_METHODS:
        trace.doubt("reads the clock")
        trace.draw(f"datetime.{name}")
    elif name in library.LOCAL_ZONE_METHODS or (name == "fromtimestamp" and not zone_given):
        trace.doubt("may depend on the local time zone")
    return call_pure(trace, arguments, ordered=name not in library.ORDERLESS_METHODS)


def _change(trace: Trace, this: Value, name: str, arguments: Arguments) -> Value:
    given = arguments.everything()
    if name == "pop" and ROW in this:
        item(trace, this, arguments.at(0))
    if name == "pop" and any(map(is_set, this)):
        trace.doubt(HASH_ORDER)
    if name == "sort":
        trace.call(callables(given), Arguments((contents(trace, this),)))
        given = NOTHING
    elif name in ("extend", "extendleft", "__iadd__"):
        given = iterate(trace, given)
    elif name not in _ADDING_ONE:
        items = iterate(trace, given, ordered=not all(map(is_set, this))) | contents(trace, given)
        given |= items | contents(trace, items)
    mutate(trace, this, given)
    for atom in this:
        if isinstance(atom, Fresh) and atom.kind == "dict":
            trace.put(atom, KEYS, given)
    if name == "popitem":
        return gather(trace, Arguments((this,)))
    gives_item = name in ("pop", "popleft", "setdefault", "send", "__next__")
    return contents(trace, this) | arguments.at(1) if gives_item else just(DATA)


def _read(trace: Trace, receiver: Atom, name: str, arguments: Arguments) -> Value:
    this = just(receiver)
    if name in ("get", "__getitem__"):
        if isinstance(receiver, Known) and receiver in trace.shared.grown and name == "get":
            use(trace, this)
        default = arguments.rest().everything() or known(None, "None")
        return item(trace, this, arguments.at(0)) | default
    if name == "__enter__":
        return this | contents(trace, this)
    keys, values = iterate(trace, this, ordered=False), contents(trace, this)
    if name in library.SET_METHODS or is_set(receiver):
        others = iterate(trace, arguments.everything(), ordered=False)
        return just(trace.fresh("set", keys | others))
    if name in ("keys", "values", "items"):
        held = {"keys": keys, "values": values}.get(name)
        return just(trace.fresh("view", trace.tuple_of(keys, values) if held is None else held))
    if name == "copy":
        made = trace.fresh("dict", values)
        trace.put(made, KEYS, keys)
        return just(made)
    return gather(trace, arguments.after(this))


def _of_class(trace: Trace, owner: Known, name: str, arguments: Arguments) -> Value:
    kind = owner.real
    member = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
    if is_a(member, _UNBOUND):
        return call_unbound(trace, name, arguments)
    if name == "__new__" and (kind is object or issubclass(kind, library.CONTAINERS)):
        held = gather(trace, arguments.rest())
        makers = [atom for atom in arguments.at(0) if isinstance(atom, Known)]
        return just(*(trace.fresh("instance", held, maker=maker) for maker in makers))
    if issubclass(kind, library.CONTAINERS) or library.module_of(kind) == "itertools":
        return gather(trace, arguments)
    if issubclass(kind, library.SCALARS) or library.module_of(kind) in library.PURE_MODULES:
        return _of_scalar(trace, name, arguments)
    trace.draw(f"{library.name_of(kind)}.{name}")
    if library.is_generator_module(library.module_of(kind)):
        trace.change(owner, "seeds")
    return call_unknown(trace, f"`{owner.name}.{name}`", arguments)


def call_unbound(trace: Trace, name: str, arguments: Arguments) -> Value:
    """Trace a call of a method through its class, such as `str.strip(value)`."""
    return union(call_method(trace, atom, name, arguments.rest()) for atom in arguments.at(0))


def _of_library_object(trace: Trace, owner: Known, name: str, arguments: Arguments) -> Value:
    real, label = owner.real, f"{owner.name}.{name}".removesuffix(".__call__")
    trace.is_changed(owner)
    if library.module_of(type(real)) == "logging" or library.is_console(real):
        return call_reader(trace, label, arguments)
    trace.draw(f"{library.name_of(type(real))}.{name}")
    if verb := library.state_verb(real):
        trace.change(owner, verb)
    elif not (library.is_harmless(real) or library.only_reads(name)):
        trace.change(owner, f"calls `{name}`, which may change")
    if class_of(owner) and library.is_own(type(real), trace.shared.packages):
        escape(trace, just(owner))
    result = call_unknown(trace, f"`{label}`", arguments)
    hands_out = name.startswith(("get", "__enter__", "values", "items"))
    return result | just(Within(owner)) if hands_out else result
