"""Takes the caller's functions and objects to a worker, and its results back.

A pipeline's functions are pickled together, so what they share here they share there. The user's
own modules go by value, which gives a worker the code and the globals that the caller has now,
whatever is on disk. So do the standard functions that the caller has replaced. A class that
comes back from a worker is the caller's class, not a copy.
"""

from __future__ import annotations

import dataclasses
import functools
import linecache
import marshal
import os
import pickle
import sys
import threading
from collections.abc import Callable, Mapping
from importlib import import_module
from io import BytesIO
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

import cloudpickle

from rowlift.engine.analysis.library import module_of
from rowlift.engine.analysis.replacements import MODULES, belongs, replaced
from rowlift.engine.user_modules import is_users
from rowlift.model.decimals import Decimals
from rowlift.model.errors import PipelineError, Place
from rowlift.model.functions import Pickled

Live = dict[int, Callable[..., Any]]
"""A pipeline's function objects, by the keys of their slots."""

_bundles: WeakValueDictionary[str, Bundle] = WeakValueDictionary()
_classes: WeakValueDictionary[str, type] = WeakValueDictionary()
_tokens: WeakKeyDictionary[type, str] = WeakKeyDictionary()
_copies: WeakSet[type] = WeakSet()
_registering = threading.RLock()
_MODULE_IDENTITY = ("__name__", "__file__", "__package__", "__path__")
_MARSHAL_WITHOUT_REFERENCES = 2
"""Later marshal versions give varying bytes for the same code, depending on reference counts."""
_CACHED = type(functools.cache(len))


class FunctionSlot(Pickled, frozen=True):
    """Stands for a function object. It can be loaded once a `Bundle` has filled it."""

    key: int = 0
    bundle: Bundle | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        sources = self.bundle.sources if self.bundle else ()
        return FunctionSlot, (self.data, sources, (), self.key, self.bundle)


class Bundle:
    """The functions of a pipeline, as they were at one moment."""

    def __init__(self, token: str, data: bytes, live: Live | None = None) -> None:
        self.token, self.data, self._live = token, data, live
        self.files: set[str] = set()
        self.decimals = Decimals.current()
        _bundles[token] = self

    @classmethod
    def of(cls, live: Live, places: Mapping[int, Place]) -> Bundle:
        try:
            pickler = _CodePickler((live, replaced() if live else {}))
        # A worker could import the module afresh, but would miss what the caller did to it.
        except Exception as error:
            raise _unpicklable(live, places, error) from None
        bundle = cls(os.urandom(8).hex(), pickler.data, live)
        bundle.files = pickler.files
        return bundle

    @functools.cached_property
    def sources(self) -> tuple[tuple[str, str], ...]:
        texts = ((file, "".join(linecache.getlines(file))) for file in sorted(self.files))
        return tuple((file, text) for file, text in texts if text)

    def fill(self, slot: FunctionSlot) -> FunctionSlot:
        data = pickle.dumps(_Call(_function, self.token, slot.key))
        return FunctionSlot(data, key=slot.key, bundle=self)

    def function(self, key: int) -> Callable[..., Any]:
        if self._live is None:
            self._live, replacements = _unpacked(self.data)
            for (module, name), member in replacements.items():
                setattr(import_module(module), name, member)
        return self._live[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return Bundle, (self.token, self.data)


def _function(token: str, key: int) -> Callable[..., Any]:
    return _bundles[token].function(key)


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


class _CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, code: object) -> None:
        super().__init__(out := BytesIO(), 5)
        self.files: set[str] = set()
        self._seen: list[type] = []
        self._shells: dict[int, _Call] = {}
        self._cells: dict[int, _Call] = {}
        self.dump(code)
        self.dump({_token_of(cls): cls for cls in self._seen})
        self.data = out.getvalue()

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind in _LOCKS:
            return _LOCKS[kind], ()
        if value is dataclasses.MISSING:
            return _member, ("dataclasses", "MISSING")
        if kind is threading.local:
            return kind, (), vars(value)
        if kind in (BuiltinFunctionType, FunctionType, type) and (home := _home_of(value)):
            return _member, (home.__name__, value.__name__)
        if kind is _CACHED and _by_value(value.__module__):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if kind is ModuleType and _by_value(value.__name__):
            members = {key: it for key, it in vars(value).items() if not key.startswith("__")}
            return _same, (self._shell(vars(value)),), members, None, None, _fill_module
        if kind is not FunctionType and not issubclass(kind, type):
            return super().reducer_override(value)
        reduced = self._reduced(value)
        if reduced is NotImplemented:
            return reduced
        if kind is not FunctionType:
            # Some built-in classes, such as that of None, are reduced too, but have no state.
            self._seen += [value] if len(reduced) > 2 else []
            if len(reduced) > 2 and "__pydantic_core_schema__" in vars(value):
                _put_off_compiling(reduced[2][0])
            return reduced
        # cloudpickle would drop the code's file name, and give each function cells of its own.
        self.files.add(value.__code__.co_filename)
        code = marshal.dumps(value.__code__, _MARSHAL_WITHOUT_REFERENCES)
        cells = [self._cells.setdefault(id(it), _Call(_new_cell)) for it in value.__closure__ or ()]
        return _new_function, (code, self._shell(value.__globals__), cells), *reduced[2:]

    def _reduced(self, value: Any) -> Any:
        name = value.__module__
        module = sys.modules.get(name) if _by_value(name) else None
        with _registering:
            if module is None or module.__name__ in cloudpickle.list_registry_pickle_by_value():
                return super().reducer_override(value)
            cloudpickle.register_pickle_by_value(module)
            try:
                return super().reducer_override(value)
            finally:
                cloudpickle.unregister_pickle_by_value(module)

    def _shell(self, namespace: dict[str, Any]) -> _Call:
        """An empty module, whose namespace its functions take for their globals."""
        if id(namespace) not in self._shells:
            identity = {key: namespace[key] for key in _MODULE_IDENTITY if key in namespace}
            self._shells[id(namespace)] = _Call(_new_module, identity)
        return self._shells[id(namespace)]


class _Uncompiled(tuple[Any, ...]):
    """The class and the arguments of a pydantic model's compiled validator or serializer."""


def _put_off_compiling(attributes: dict[str, Any]) -> None:
    """Models that refer to each other share parts of a schema, which is whole only after a load."""
    for name, value in list(attributes.items()):
        if type(value).__name__ in ("SchemaValidator", "SchemaSerializer"):
            attributes[name] = _Uncompiled(value.__reduce__())
    # This holds every local variable of the function that defined the model.
    if attributes.get("__pydantic_complete__"):
        attributes["__pydantic_parent_namespace__"] = None


def _by_value(module: str) -> bool:
    return module == "__main__" or is_users(sys.modules.get(module))


def _home_of(original: Any) -> ModuleType | None:
    """The standard module in which `original` has been replaced. Pickle would refuse the object."""
    name = module_of(original)
    home = sys.modules.get(name) if name in MODULES else None
    if home and vars(home).get(original.__name__, original) is not original:
        return home if belongs(original, home, original.__qualname__) else None
    return None


def _member(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def _new_lock() -> Any:
    return threading.Lock()


_LOCKS = {type(_new_lock()): _new_lock, type(threading.RLock()): threading.RLock}
"""A lock holds no data, so a new one is as good as a copy."""


def _same(value: Any) -> Any:
    return value


def _new_cell() -> CellType:
    return CellType()


def _new_function(code: bytes, module: ModuleType, cells: list[CellType]) -> FunctionType:
    return FunctionType(marshal.loads(code), vars(module), None, None, tuple(cells))


def _new_module(identity: dict[str, Any]) -> ModuleType:
    _fill_module(module := ModuleType(""), identity)
    return module


def _fill_module(module: ModuleType, members: dict[str, Any]) -> None:
    vars(module).update(members)


def _cached(function: Callable[..., Any], settings: dict[str, Any]) -> Any:
    return functools.lru_cache(**settings)(function)


def _token_of(cls: type) -> str:
    token = _tokens.setdefault(cls, os.urandom(8).hex())
    _classes[token] = cls
    return token


def _unpacked(data: bytes) -> Any:
    unpickler = pickle.Unpickler(BytesIO(data))
    code = unpickler.load()
    for token, cls in unpickler.load().items():
        _classes[token], _tokens[cls] = cls, token
        _copies.add(cls)
        for name, value in list(vars(cls).items()):
            if type(value) is _Uncompiled:
                setattr(cls, name, value[0](*value[1]))
    return code


def _unpicklable(live: Live, places: Mapping[int, Place], error: Exception) -> PipelineError:
    key = next((key for key, it in live.items() if not _pickles(it)), next(iter(live)))
    function = live[key]
    used: dict[str, Any] = {}
    if isinstance(function, FunctionType):
        code, known = function.__code__, function.__globals__
        used = {name: known[name] for name in code.co_names if name in known}
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        used |= {name: cell.cell_contents for name, cell in cells}
    name = next((name for name, value in used.items() if not _pickles(value)), None)
    holder = f'"{name}", which the function uses,' if name else "the function"
    return PipelineError(
        f"{holder} cannot be copied to a worker: {error}",
        'create that object inside the function, or name the function as "module:name", '
        "for each worker to import afresh",
        places.get(key),
    )


def _pickles(value: object) -> bool:
    try:
        _CodePickler(value)
    except Exception:
        return False
    return True


class _DataPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if issubclass(type(value), type):
            if value in _copies:
                return _class_for, (_tokens[value], b"")
            nameless = value.__module__ == "__main__" or "<locals>" in value.__qualname__
            if nameless or value in _tokens:
                return _class_for, (_token_of(value), _CodePickler(value).data)
        return super().reducer_override(value)


def _class_for(token: str, data: bytes) -> Any:
    # Unpickling a class that this process already has would reset its attributes.
    return _classes.get(token) or _unpacked(data)


def packed(records: object) -> pickle.PickleBuffer:
    """Records that may hold any object, for `pickle.loads` in the other process."""
    _DataPickler(out := BytesIO(), 5).dump(records)
    # With `getbuffer`, Python 3.13 and later print an error if both are collected in one cycle.
    return pickle.PickleBuffer(out.getvalue())
