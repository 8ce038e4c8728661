"""Whether pure functions are sure to return, and so can do without a supervisor's timeout.

When in doubt the answer is no, which only means that the functions run in a worker.
"""

from __future__ import annotations

import ast
import dis
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType

from rowlift.engine.analysis import library
from rowlift.model.entity import Schema
from rowlift.steps.schema.entities import Entities

_UNBOUNDED_NAMES = {"range", "iter", "pow", "factorial", "comb", "perm", "pbkdf2_hmac", "scrypt"}
_UNBOUNDED_MODULES = {"re", "fnmatch", "difflib"}
_GROWING_NAMES = {"append", "extend", "insert", "appendleft", "extendleft"}
_CONSTANT_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT")
_REPEATED_GROUP = re.compile(r"\)[*+{]")
"""Backtracking can take exponential time only where a group repeats."""


def all_return(values: Iterable[object]) -> bool:
    """`values` are functions, and whatever else they are given besides records."""
    try:
        done: dict[int, bool] = {}
        return all(_is_safe(value, done) for value in values)
    # A cell that is still empty, or data that is nested very deeply.
    except (ValueError, RecursionError):
        return False


def only_defines(source: str) -> bool:
    """Whether top-level code is the same in any process: it calls nothing and reads nothing."""
    waiting: list[ast.AST] = [ast.parse(source)]
    for node in waiting:
        match node:
            case (
                ast.Call() | ast.While() | ast.ClassDef() | ast.FunctionDef(decorator_list=[_, *_])
            ):
                return False
            case ast.Import() | ast.ImportFrom():
                names = [it.name for it in node.names]
                modules = [node.module or ""] if isinstance(node, ast.ImportFrom) else names
                if not library.PURE_MODULES.issuperset(modules):
                    return False
            case ast.FunctionDef() | ast.Lambda():
                waiting.append(node.args)
            case _:
                waiting.extend(ast.iter_child_nodes(node))
    return True


def has_risky_pattern(schema: Schema) -> bool:
    entities = Entities(schema)
    fields = (it for each in (entities.root, *entities.under(entities.root)) for it in each.fields)
    return any(_REPEATED_GROUP.search(field.pattern or "") for field in fields)


def _is_safe(value: object, done: dict[int, bool]) -> bool:
    if library.is_a(value, library.SCALARS):
        return not isinstance(value, range)
    if id(value) not in done:
        # Meeting it again before the verdict is in means recursion.
        done[id(value)] = False
        parts = _parts_of(value)
        done[id(value)] = parts is not None and all(_is_safe(part, done) for part in parts)
    return done[id(value)]


def _parts_of(value: object) -> Iterable[object] | None:
    """What else must be safe for this to be. None if it is not."""
    if isinstance(value, re.Pattern):
        return None if _REPEATED_GROUP.search(str(value.pattern)) else ()
    if isinstance(value, ModuleType):
        return () if _is_bounded_module(value.__name__) else None
    if isinstance(value, partial):
        return value.func, *value.args, *value.keywords.values()
    if type(value) is dict:
        return *value, *value.values()
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if isinstance(value, FunctionType | BuiltinFunctionType | type):
        module = library.module_of(value)
        if _is_bounded_module(module) or module in ("builtins", "rowlift.model.errors"):
            return None if value.__name__ in _UNBOUNDED_NAMES else ()
    return _parts_of_function(value) if isinstance(value, FunctionType) else None


def _is_bounded_module(name: str) -> bool:
    return name in library.PURE_MODULES - _UNBOUNDED_MODULES or name in ("urllib", "rowlift")


def _parts_of_function(function: FunctionType) -> list[object] | None:
    codes = list(_with_inner(function.__code__))
    names = {name for code in codes for name in code.co_names}
    if names & _UNBOUNDED_NAMES or not all(map(_is_bounded, codes)):
        return None
    # An inner function could call itself, which nothing here would notice.
    if any(code.co_name not in ("<genexpr>", "<listcomp>", "<dictcomp>") for code in codes[1:]):
        return None
    return [
        *(function.__globals__[name] for name in names if name in function.__globals__),
        *(cell.cell_contents for cell in function.__closure__ or ()),
        *(function.__defaults__ or ()),
        *(function.__kwdefaults__ or {}).values(),
    ]


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _is_bounded(code: CodeType) -> bool:
    instructions = list(dis.get_instructions(code))
    loops = {it.offset for it in instructions if it.opname == "FOR_ITER"}
    # A `for` over a list that its own body extends never ends.
    if loops and _GROWING_NAMES.intersection(code.co_names):
        return False
    for before, it in pairwise(instructions):
        if "JUMP_BACKWARD" in it.opname and it.argval not in loops:
            return False
        if it.opname == "IMPORT_NAME" and not _is_bounded_module(it.argval):
            return False
        if it.opname == "STORE_SLICE" or (loops and it.argrepr in ("+=", "*=")):
            return False
        if it.opname == "BINARY_OP" and it.argrepr.startswith(("**", "<<")):
            exponent = before.argval if before.opname in _CONSTANT_LOADS else None
            if loops or not isinstance(exponent, int | float) or exponent > 64:
                return False
    return True
