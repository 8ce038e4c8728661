"""Checksums of the top-level values that a function can reach, to compare two loads of its code.

Each worker runs top-level code for itself, so chance or the clock can give each another value.
Which calls do that cannot be known, but the values can be compared. Equal values must give equal
checksums in any process, so nothing here depends on an address or on the order of a set.
"""

from __future__ import annotations

import builtins
import copyreg
import gc
import marshal
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any
from zlib import crc32

from rowlift.engine.analysis import library
from rowlift.engine.analysis.library import is_a

_SCALARS = (str, bytes, int, float, bool, NoneType)
_MARSHAL_WITHOUT_REFERENCES = 2
_ITEMS_AT_ONCE = 256


class Incomparable(Exception):
    """A value cannot be checksummed. The exception's argument names the value."""


def fingerprint(function: Any, package: str = "", *, with_code: bool = False) -> dict[str, int]:
    """A checksum for each name. `package` is an installed one that counts as the user's own."""
    walk = _Walk({package}, with_code)
    walk.note(getattr(function, "__name__", "the function"), function)
    walk.follow_modules()
    return walk.found


class _Walk:
    def __init__(self, packages: set[str], with_code: bool) -> None:
        self._with_code = with_code
        self.found: dict[str, int] = {}
        self._packages = packages
        self._name = ""
        self._seen: dict[int, tuple[Any, int]] = {}
        """Checksums by id. Each entry keeps its object alive, so that the id is not reused."""
        self._modules: dict[int, ModuleType] = {id(builtins): builtins}
        self._words: set[str] = set()
        """The names and texts in the user's code, any of which may name a module's member."""

    def note(self, name: str, value: Any) -> None:
        outer, self._name = self._name, name
        try:
            checksum = self._checksum(value)
        except RecursionError:
            raise Incomparable(name) from None
        self.found[name] = _combined([self.found.get(name, 0), checksum])
        self._name = outer

    def follow_modules(self) -> None:
        done: set[tuple[int, str]] = set()
        while waiting := [it for it in self._members() if (id(it[0]), it[1]) not in done]:
            for module, name in waiting:
                done.add((id(module), name))
                self.note(name, vars(module)[name])

    def _members(self) -> Iterator[tuple[ModuleType, str]]:
        words = sorted(self._words)
        imported = filter(self._is_own, map(sys.modules.get, words))
        for module in (*self._modules.values(), *imported):
            assert module is not None
            own, members = self._is_own(module), vars(module)
            # A library's objects are skipped, but its plain values, such as a generated id, are
            # compared.
            for name in words:
                if name in members and (own or type(members[name]) in _SCALARS):
                    yield module, name

    def _is_own(self, module: ModuleType | None) -> bool:
        file = vars(module).get("__file__") if is_a(module, ModuleType) else None
        return module is not None and bool(file) and self._is_users(module.__name__, str(file))

    def _is_users(self, module: object, file: str) -> bool:
        package = str(module).partition(".")[0]
        own = package in self._packages or not library.is_library_file(file)
        return own and package != "rowlift"

    def _checksum(self, value: Any) -> int:
        if type(value) in _SCALARS:
            return _of_plain(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, 0
            self._seen[id(value)] = value, _combined(self._checksums_in(value))
        return self._seen[id(value)][1]

    def _checksums_in(self, value: Any) -> Iterable[int]:
        if type(value) in (set, frozenset):
            # Marshal sorts a set's items, so the checksum does not depend on their order.
            with suppress(ValueError):
                return [_of_plain(value)]
            return sorted(map(self._checksum, value))
        if type(value) is dict:
            return [*self._batches(value), *self._batches(value.values())]
        if type(value) in (list, tuple):
            return self._batches(value)
        return [self._checksum(part) for part in self._parts_of(value)]

    def _batches(self, items: Iterable[Any]) -> list[int]:
        """Checksum items in batches, since marshal is many times as fast as a walk in Python."""
        checksums, rest = [], iter(items)
        while batch := tuple(islice(rest, _ITEMS_AT_ONCE)):
            try:
                checksums.append(_of_plain(batch))
            except ValueError:
                checksums += map(self._checksum, batch)
        return checksums

    def _parts_of(self, value: Any) -> Iterable[Any]:
        if is_a(value, ModuleType):
            self._modules[id(value)] = value
            return ()
        if is_a(value, FunctionType):
            return self._parts_of_function(value)
        if is_a(value, type):
            own = library.is_own(value, self._packages) and value.__module__[:8] != "rowlift."
            members = vars(value).items() if own else ()
            return value.__name__, value.__bases__, [it for it in members if _is_written(*it)]
        if value is os.environ or (library.is_harmless(value) and not is_a(value, os.PathLike)):
            return ()
        if is_a(value, library.CACHED_FUNCTION):
            return [value.__wrapped__]
        if is_a(value, (set, frozenset)):
            return type(value), set(value)
        with suppress(Exception):
            return _reduced(value)
        if hasattr(type(value), "hexdigest"):
            with suppress(TypeError):
                return [value.hexdigest()]
            return [value.hexdigest(16)]
        package = library.module_of(type(value)).partition(".")[0]
        if attributes := getattr(value, "__dict__", None):
            return type(value), attributes
        if package in sys.stdlib_module_names and hasattr(type(value), "__get__"):
            return type(value), getattr(value, "fget", None)
        if package in sys.stdlib_module_names:
            return gc.get_referents(value)
        raise Incomparable(self._name)

    def _parts_of_function(self, function: FunctionType) -> Iterator[Any]:
        code, namespace = function.__code__, function.__globals__
        yield from (code.co_name, function.__dict__.get("__wrapped__"))
        for cell in function.__closure__ or ():
            with suppress(ValueError):
                yield cell.cell_contents
        if self._is_users(namespace.get("__name__"), code.co_filename):
            yield from (function.__defaults__, function.__kwdefaults__, function.__dict__)
            yield from _instructions_in(code) if self._with_code else ()
            # Names such as `__name__` say where the code was loaded, not what it made, so they are
            # skipped.
            words = sorted({it for it in _words_in(code) if not it.startswith("__")})
            self._words.update(words)
            for name in filter(namespace.__contains__, words):
                self.note(name, namespace[name])


def _is_written(name: str, member: Any) -> bool:
    """Whether the user wrote this class member, rather than Python or a library adding it."""
    if is_a(member, FunctionType):
        return not name.startswith("__annotate")
    return not name.startswith(("__", "_abc_"))


def _instructions_in(code: CodeType) -> Iterator[Any]:
    """What the code does, without the file and the lines that it stands in."""
    yield code.co_code, code.co_names, code.co_varnames, code.co_exceptiontable
    for constant in code.co_consts:
        yield from _instructions_in(constant) if isinstance(constant, CodeType) else [constant]


def _words_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words_in(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant


def _reduced(value: Any) -> list[Any]:
    """What pickle would keep of an object."""
    reduce = copyreg.dispatch_table.get(type(value))
    parts = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(parts, str):
        return [parts]
    function = [value.__func__] if hasattr(type(value), "__func__") else []
    return [*parts[:3], *(list(items or ()) for items in parts[3:5]), *function]


def _of_plain(value: Any) -> int:
    return crc32(marshal.dumps(value, _MARSHAL_WITHOUT_REFERENCES))


def _combined(checksums: Iterable[int]) -> int:
    return _of_plain(list(checksums))
