"""Says which calls of a function are equal, and what is stored of a result.

A transformer returns the whole record, of which only some fields decide the rest. So it gets a
placeholder for each other field, and every record that shares the result fills those with its own.
"""

from __future__ import annotations

import glob
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import reduce
from hashlib import blake2b
from io import BytesIO
from operator import getitem
from typing import Any, NoReturn

from msgspec.structs import replace

from rowlift.catalog.modules import find_module, read_code
from rowlift.catalog.snapshot import SNAPSHOT
from rowlift.engine.analysis.fingerprints import fingerprint
from rowlift.engine.analysis.library import is_library_file
from rowlift.engine.operations import Op
from rowlift.engine.sources import imports_in, package_of
from rowlift.model import secrets
from rowlift.model.calls import Cache
from rowlift.model.current import CURRENT
from rowlift.model.errors import Invalid, RunError
from rowlift.model.functions import Code, Entry, Function, Named, Role
from rowlift.model.identities import given_name
from rowlift.model.messages import Message
from rowlift.model.paths import EACH, Path, find, first_keys, spell, split_path, value_of
from rowlift.model.types import Row

_OF_MESSAGE = {f"message.{name}": name for name in ("device", "path", "time")}


class NotAmongCacheFields:
    """The placeholder for a field. It can be moved, but any look at it stops the run."""

    def __init__(self, *trail: Any) -> None:
        self._trail = trail

    def __reduce__(self) -> tuple[Any, ...]:
        return NotAmongCacheFields, self._trail

    def _refuse(self, *_: object) -> NoReturn:
        name = spell(self._trail)
        cause = f'the function reads "{name}", which is not among the fields of its cache'
        raise RunError(cause, f'add "{name}" to cache')

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __bool__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = __repr__ = _refuse
    __len__ = __iter__ = __getitem__ = __int__ = __float__ = __format__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse


class _Filler(pickle.Unpickler):
    row: Row

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, NotAmongCacheFields.__name__):
            return lambda *trail: reduce(getitem, trail, self.row)
        return super().find_class(module, name)


class Keys:
    def __init__(
        self, function: Function, role: Role, call: Callable[..., Any], cache: Cache
    ) -> None:
        self.seconds, self._role = cache.seconds, role
        parameters = secrets.resolve(function.parameters or {}, function.place)
        self._by = None if cache.by is None else {it: split_path(it) for it in cache.by}
        self._of_message = [_OF_MESSAGE[it] for it in cache.by or () if it in _OF_MESSAGE]
        self._identity = role, list(_code_of(function, call)), parameters, function.decimals
        self._embeds = role == "payload" and parameters.get("embed")

    def bind(self, secret: bytes, pipeline: str, op: Op) -> None:
        identity = pipeline, given_name(op.step), op.field, self._identity
        self._hash = blake2b(_pickled(identity), key=secret, digest_size=20)

    def of(self, given: tuple[Any, ...]) -> tuple[bytes, tuple[Any, ...]]:
        """The key for these arguments, and the arguments for the function."""
        *value, row = given
        if self._role == "payload":
            deciding = self._of_payload(row)
        elif self._by is None:
            deciding = row
        elif self._role == "record":
            deciding = _masked(row, [*self._by.values(), *zip(self._by)], ())
            given = (deciding,)
        else:
            deciding = self._fields(row)
        message = [getattr(CURRENT.message, it, None) for it in self._of_message]
        (digest := self._hash.copy()).update(_pickled((value, deciding, message)))
        return digest.digest(), given

    def _fields(self, row: Row) -> Any:
        """The deciding values or, if one is missing, the record: its name may be misspelt."""
        values = {}
        for name, path in (self._by or {}).items():
            if name in row:
                values[name] = row[name]
            elif name not in _OF_MESSAGE:
                if not (found := find(row, path)).slots and (found.gaps or not found.ends):
                    return [row]
                values[name] = found.slots and value_of(found.slots, path)
        return values

    def _of_payload(self, message: Message) -> Any:
        from rowlift.io.formats.messages import record_of

        if not self._embeds and len(self._by or ()) > len(self._of_message):
            with suppress(Invalid):
                return self._fields(record_of(message, CURRENT.limits.nesting))
        return message.payload, message.content_type

    def stored(self, result: Any) -> bytes:
        if self._role == "payload":
            result = result.payload, result.content_type
        elif self._role in ("filter", "condition"):
            result = bool(result)
        return _pickled(result, shared=True)

    def result(self, stored: bytes, given: tuple[Any, ...]) -> Any:
        if self._role == "record":
            (filler := _Filler(BytesIO(stored))).row = given[0]
            return filler.load()
        if self._role == "payload":
            payload, content_type = pickle.loads(stored)
            return replace(given[0], payload=payload, content_type=content_type)
        return pickle.loads(stored)


def _pickled(value: Any, *, shared: bool = False) -> bytes:
    """Unless `shared`, the bytes do not depend on which equal parts are one object."""
    pickler = pickle.Pickler(out := BytesIO(), 5)
    pickler.fast = not shared
    try:
        pickler.dump(value)
    except Exception as error:
        raise Invalid.because("type", f"the cache cannot hold this value: {error}") from None
    return out.getvalue()


def _masked(holder: dict[Any, Any], paths: list[Path], trail: tuple[Any, ...]) -> dict[Any, Any]:
    inside: dict[str, list[Path]] = {}
    for path in paths:
        for key, rest in first_keys(path).items():
            inside.setdefault(key, []).append(rest)
    masked = {}
    for key, value in holder.items():
        if key not in inside:
            value = NotAmongCacheFields(*trail, key)
        elif type(value) is dict and all(it and it[0] is not EACH for it in inside[key]):
            value = _masked(value, inside[key], (*trail, key))
        masked[key] = value
    return masked


def _code_of(function: Function, call: Callable[..., Any]) -> Iterator[Any]:
    """What changes whenever the function's code does, or a module of the project that it uses."""
    match origin := function.origin:
        case Code():
            yield origin.source
            yield from _modules(imports_in(origin, ""), origin.folders)
        case Named():
            yield origin.module, origin.name
            yield from _modules([origin.module], origin.folders, origin.module.partition(".")[0])
        case Entry():
            yield origin.key, origin.version
            if os.path.isabs(origin.location or ""):
                folder = os.path.dirname(origin.location or "")
                for name in sorted(glob.glob("**/*.py", root_dir=folder, recursive=True)):
                    yield read_code(os.path.join(folder, name)).source
        case _:
            yield sorted(fingerprint(call, with_code=True).items())


def _modules(names: list[str], folders: tuple[str, ...], package: str = "") -> Iterator[str]:
    """The text of these modules and of what they import. Of libraries, only `package` counts."""
    seen = {""}
    for name in names:
        if name in seen or name.partition(".")[0] == "rowlift":
            continue
        seen.add(name)
        names.append(name.rpartition(".")[0])
        code = SNAPSHOT.sources.get(name)
        spec = None if code else find_module(name, folders)
        if spec and (file := spec.origin or "").endswith(".py"):
            own = not is_library_file(file) or name.partition(".")[0] == package
            code = read_code(file) if own else None
        if code:
            yield code.source
            names += imports_in(code, package_of(name, code))
