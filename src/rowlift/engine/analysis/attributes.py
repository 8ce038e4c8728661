"""Finding globals, modules and attributes, without running any of the user's code."""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec, resolve_name
from types import (
    DynamicClassAttribute,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any

from rowlift.engine.analysis import library
from rowlift.engine.analysis.library import is_a
from rowlift.engine.analysis.objects import (
    as_data,
    class_of,
    contents,
    keep,
    later,
    mutate,
    own_methods,
    special,
    within,
)
from rowlift.engine.analysis.trace import ANY, Trace
from rowlift.engine.analysis.values import (
    DATA,
    NOTHING,
    OPAQUE,
    ROW,
    Arguments,
    Atom,
    Bound,
    Fresh,
    Inherited,
    Known,
    Method,
    Value,
    Within,
    just,
    known,
    union,
)

_ENVIRONMENT_MODULES = ("sys", "os", "time")


def load_global(trace: Trace, namespace: dict[str, Any], name: str) -> Value:
    owner = Known(namespace, name)
    changed = later(trace, owner, (id(namespace), name)) | later(trace, owner)
    if changed:
        # A rebound global's new value is neither a constant nor shared with another global.
        changed = changed - {Within(owner)} | just(Within(Known(rebound, name)))
    for scope in namespace, vars(sys.modules["builtins"]):
        if name in scope:
            if type(scope[name]).__name__ == "lazy_import":
                trace.keep_state(f"imports `{name}` lazily, so its code cannot be examined")
                return just(OPAQUE)
            return known(scope[name], name) | changed
    trace.doubt(f"reads `{name}`, which is not defined yet")
    return just(OPAQUE) | changed


def rebound() -> None:
    """Stands for the objects that a global is given during the run."""


def store_global(trace: Trace, namespace: dict[str, Any], name: str, stored: Value) -> None:
    if namespace.get("__name__") in library.PURE_MODULES | {"builtins"}:
        trace.change_setting(f"`{namespace['__name__']}.{name}`")
    trace.change(Known(namespace, name), "assigns to the global", (id(namespace), name))
    keep(trace, stored)


def load_module(trace: Trace, namespace: dict[str, Any], name: str, whole: bool) -> Value:
    """An import statement. Only the standard library is imported ahead of the call."""
    name = resolve_name(name, namespace.get("__package__"))
    package = name.partition(".")[0]
    if name not in sys.modules and package in sys.stdlib_module_names:
        with suppress(ImportError):
            import_module(name)
    if name in sys.modules:
        return known(sys.modules[name if whole else package], name)
    spec = None if package in sys.modules else find_spec(package)
    path = spec.origin or "" if spec else getattr(sys.modules.get(package), "__file__", None)
    own = path is not None and package != "rowlift" and not library.is_library_file(path)
    if own or library.is_generator_module(name):
        trace.keep_state(f"imports `{name}` during the call, which may keep state")
    trace.doubt(f"imports `{name}`")
    trace.draw(name)
    return just(OPAQUE)


def attribute(trace: Trace, value: Value, name: str) -> Value:
    return union(_attribute(trace, atom, name) for atom in value)


def _attribute(trace: Trace, atom: Atom, name: str) -> Value:
    if isinstance(atom, Known):
        return _of_known(trace, atom, name)
    if isinstance(atom, Inherited):
        receiver = atom.receiver
        of_class = isinstance(receiver, Known) and is_a(receiver.real, type)
        kind: Any = (
            receiver.real if isinstance(receiver, Known) and of_class else class_of(receiver)
        )
        members = _members(kind, name)
        inherited = members[1:] or members
        return union(_bind(trace, it, receiver, kind, name, not of_class) for it in inherited)
    if kind := class_of(atom):
        assert isinstance(atom, Fresh)
        members = _members(kind, name)[:1]
        result = trace.get(atom, name) | _hooks(trace, atom, name)
        if not any(map(callable, members)):
            result |= trace.get(atom, ANY)
        if name == "__dict__":
            return just(atom)
        for member in members:
            result |= _bind(trace, member, atom, kind, name, instance=True)
        return result
    if isinstance(atom, Method) and isinstance(atom.receiver, Known):
        return just(Method(_as_receiver(atom), name))
    if isinstance(atom, Method | Bound):
        return _attribute(trace, DATA if isinstance(atom, Method) else OPAQUE, name)
    if atom is OPAQUE:
        return just(OPAQUE)
    if isinstance(atom, Within) or atom is ROW or name in library.DATA_METHODS:
        return just(Method(atom, name))
    return just(atom) | contents(trace, just(atom))


def _as_receiver(method: Method) -> Atom:
    (receiver,) = as_data(just(method))
    return receiver


def _members(kind: type, name: str) -> list[Any]:
    return [vars(base)[name] for base in kind.__mro__ if name in vars(base)]


def _hooks(trace: Trace, atom: Atom, name: str) -> Value:
    return special(trace, atom, ("__getattr__", "__getattribute__"), known(sys.intern(name), name))


def _of_known(trace: Trace, atom: Known, name: str) -> Value:
    real, label = atom.real, f"{atom.name}.{name}"
    if is_a(real, ModuleType):
        if real.__name__ in _ENVIRONMENT_MODULES and name != "path":
            trace.doubt(f"uses `{label}`")
        found = load_global(trace, vars(real), name)
        return just(*(Known(it.real, label) if isinstance(it, Known) else it for it in found))
    changed = later(trace, atom)
    if name == "__class__":
        return known(type(real), type(real).__name__)
    if name == "__dict__":
        return just(Within(atom))
    if is_a(real, type) and (members := _members(real, name)):
        for base in real.__mro__:
            changed |= later(trace, Known(base, atom.name))
        return changed | _bind(trace, members[0], atom, real, name, instance=False)
    for base in type(real).__mro__:
        changed |= later(trace, Known(base, base.__name__))
    members = _members(type(real), name)[:1]
    with suppress(AttributeError, KeyError):
        if not any(hasattr(type(member), "__set__") for member in members):
            return changed | known(object.__getattribute__(real, "__dict__")[name], label)
    if members:
        return changed | _bind(trace, members[0], atom, type(real), name, instance=True)
    if "__getattr__" not in own_methods(trace, atom) and hasattr(type(real), "__getattr__"):
        trace.doubt(f"reads `{label}`")
    return changed | _hooks(trace, atom, name) | just(Method(atom, name))


def _bind(trace: Trace, member: Any, owner: Atom, kind: type, name: str, instance: bool) -> Value:
    """What a member of a class gives when it is reached through `owner`."""
    label = f"{owner.name if isinstance(owner, Known) else kind.__name__}.{name}"
    packages = trace.shared.packages
    if not hasattr(type(member), "__get__"):
        return known(member, label)
    if type(member) is MemberDescriptorType and instance:
        with suppress(AttributeError):
            if isinstance(owner, Known) and not library.is_constant(owner.real):
                return known(member.__get__(owner.real), label)
        return just(DATA)
    getter = member.func if is_a(member, cached_property) else None
    if is_a(member, (property, DynamicClassAttribute)):
        getter = member.fget
    function = getter or (member.__func__ if is_a(member, (staticmethod, classmethod)) else member)
    inner = getattr(function, "__wrapped__", function)
    if type(inner) is FunctionType and library.is_own(inner, packages):
        target = Known(function, label)
        if getter and is_a(member, cached_property) and isinstance(owner, Known):
            return call_cached(trace, target, owner, Arguments((just(owner),)))
        if getter:
            return trace.call(just(target), Arguments((just(owner),)))
        if is_a(member, classmethod):
            return just(Bound(target, Known(kind, kind.__name__)))
        return just(Bound(target, owner) if instance and function is member else target)
    if "__get__" in own_methods(trace, Known(member, label)):
        return special(trace, Known(member, label), ("__get__",), just(owner), just(OPAQUE))
    if instance and isinstance(owner, Fresh) and (getter or not callable(member)):
        return trace.held(owner) | just(DATA)
    if is_a(member, library.TUPLE_FIELD):
        return contents(trace, just(owner))
    constant = isinstance(owner, Known) and library.is_constant(owner.real)
    if (getter or type(member) is GetSetDescriptorType) and (constant or name.endswith("name__")):
        return just(DATA)
    if instance and not callable(member) and not is_a(member, (staticmethod, classmethod)):
        trace.doubt(f"reads `{label}`")
    return just(Method(owner, name))


def call_cached(trace: Trace, function: Known, cache: Known, arguments: Arguments) -> Value:
    """Call a function whose result is kept, so that changing the result keeps state."""
    outer, trace.filling_cache = trace.filling_cache, True
    result = trace.call(just(function), arguments)
    trace.filling_cache = outer
    for atom in within(trace, result):
        if isinstance(atom, Fresh):
            trace.grew |= atom not in trace.cached
            trace.cached[atom] = cache
    return result | (just(Within(cache)) if result & {OPAQUE, DATA} else NOTHING)


def store_attribute(trace: Trace, value: Value, name: str, stored: Value) -> None:
    for atom in value:
        if isinstance(atom, Known) and is_a(atom.real, ModuleType):
            store_global(trace, vars(atom.real), name, stored)
            continue
        special(trace, atom, ("__setattr__", "__delattr__"), just(DATA), stored)
        for member in _members(class_of(atom) or object, name):
            if is_a(member, property) and member.fset:
                trace.call(known(member.fset, name), Arguments((just(atom), stored)))
        mutate(trace, just(atom), stored, name if class_of(atom) else ANY)
