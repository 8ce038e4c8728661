"""The ways to give a function in Python."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from rowlift.api.arguments import node_of
from rowlift.api.shipping import FunctionSlot, Live
from rowlift.catalog import Catalog
from rowlift.catalog.signatures import check_code, signature_of
from rowlift.config.calls import CallOptions, read_calls
from rowlift.config.functions import read_function, read_key
from rowlift.model.errors import PipelineError, Place
from rowlift.model.functions import Code, Function, Role


class Use(Struct, frozen=True):
    what: str | Callable[..., Any]
    version: str | None = None
    parameters: dict[str, Any] | None = None


def use(what: str | Callable[..., Any], version: str | None = None, /, **parameters: Any) -> Use:
    """A catalogue entry, `module:name` or a function of your own, with its parameters.

    For example `use("tokenize", "v1", token=",")`. Your own function gets them as `config`.
    """
    given = {
        key: os.fspath(it) if isinstance(it, os.PathLike) else it for key, it in parameters.items()
    }
    return Use(what, version, given or None)


class FunctionOptions(CallOptions, total=False):
    """The keys that may stand beside a step's function, as in a pipeline file."""

    parallel: bool | None
    key: str | Sequence[str] | None
    ttl: str | None


def function_of(
    given: object,
    role: Role,
    place: Place,
    live: Live,
    catalog: Catalog,
    options: Mapping[str, Any],
) -> Function:
    """Resolve a function, or raise if it cannot work. A function object is added to `live`."""
    chosen = given if isinstance(given, Use) else Use(given)  # type: ignore[arg-type]
    what = chosen.what
    written = {name: it for name, it in options.items() if it is not None}
    nodes = node_of(written, place).mapping(tuple(FunctionOptions.__annotations__))
    parallel = nodes["parallel"].flag() if "parallel" in nodes else None
    key = read_key(nodes, built_in=isinstance(what, str) and ":" not in what)
    calls = read_calls(nodes)
    if isinstance(what, str):
        keys = {"function" if ":" in what else "type": what}
        keys |= {"version": chosen.version} if chosen.version else {}
        origin = read_function(node_of(keys, place), ".").origin
        function = Function(origin, chosen.parameters, parallel, place=place, key=key, calls=calls)
        on_payloads = role == "record" and catalog.payload_entry(function)
        catalog.resolve(function, "payload" if on_payloads else role)
        return function
    if not callable(what):
        fix = 'give a function, the name of a catalogue entry, "module:name" or rowlift.use(...)'
        raise PipelineError(f"{type(what).__name__} is not a function", fix, place)
    if chosen.version:
        raise PipelineError("a version is for a catalogue entry", "remove it", place)
    _check(what, role, place, configured=bool(chosen.parameters), keyed=bool(key))
    live[id(what)] = what
    return Function(
        FunctionSlot(b"", key=id(what)),
        chosen.parameters,
        parallel,
        place=place,
        key=key,
        calls=calls,
    )


def _check(
    function: Callable[..., Any], role: Role, place: Place, *, configured: bool, keyed: bool
) -> None:
    name = getattr(function, "__name__", "the function").replace("<lambda>", "lambda")
    signature_of(function).check(name, role, place, configured=configured, keyed=keyed)
    if name == "lambda" or not inspect.isfunction(function) or hasattr(function, "__wrapped__"):
        return
    try:
        lines, first = inspect.getsourcelines(function)
    except OSError:
        return
    # A file that was edited after it was loaded may hold anything at that line.
    if lines[0].lstrip().startswith((f"def {name}(", f"async def {name}(")):
        margin = len(lines[0]) - len(lines[0].lstrip())
        source = "".join(line[margin:] if line[:margin].isspace() else line for line in lines)
        try:
            compile(source, name, "exec", dont_inherit=True)
        # `nonlocal` means nothing outside the enclosing function.
        except SyntaxError:
            return
        code = Code(source, function.__code__.co_filename, first)
        check_code(code, name, role, configured=configured, keyed=keyed)
