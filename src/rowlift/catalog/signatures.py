"""Whether code defines the function that a role needs, read from the text without running it."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct

from rowlift.catalog.paths import shown
from rowlift.model.credentials import masked
from rowlift.model.errors import PipelineError, Place, nearest
from rowlift.model.functions import ROLE_ARGUMENTS, Code, Role

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


class Signature(Struct, frozen=True):
    positional: tuple[str, ...]
    required: int
    variadic: bool = False
    keywords: tuple[str, ...] = ()
    """The keyword-only parameters that have no default."""

    def takes_config(self, role: Role, *, keyed: bool = False) -> bool:
        """Whether the function takes a config.

        An extra argument such as `seen=set()` is not one.
        """
        count = len(ROLE_ARGUMENTS[role]) + keyed
        return self.required > count or self.positional[count : count + 1] == ("config",)

    def check(
        self, name: str, role: Role, place: Place | None, *, configured: bool, keyed: bool = False
    ) -> None:
        count = len(ROLE_ARGUMENTS[role])
        arguments = ROLE_ARGUMENTS[role] + ("state",) * keyed
        listed = ", ".join(arguments)
        if not keyed and "state" in self.positional[count : self.required]:
            fix = 'add "key: FIELD" beside it, to keep one state for each value of that field'
            raise PipelineError(f"{name} takes a state, but has no key", fix, place)
        too_few = len(self.positional) < len(arguments) and not self.variadic
        too_few |= keyed and self.positional[count : count + 1] == ("config",)
        # A field's value may well be called `state`, but then `row` is still in its place.
        swapped = keyed and "state" in self.positional[:count]
        swapped &= self.positional[count - 1 : count] != ("row",)
        if too_few or swapped or self.required > len(arguments) + 1 or self.keywords:
            own = ", ".join(self.positional + (("*", *self.keywords) if self.keywords else ()))
            cause = f"{name} takes ({own}), but here it is called with ({listed})"
            raise PipelineError(cause, f"make it {name}({listed}{', config' * configured})", place)
        if configured and not self.takes_config(role, keyed=keyed):
            cause = f"parameters are given, but {name} has no argument to receive them"
            raise PipelineError(cause, f"make it {name}({listed}, config)", place)


def signature_of(function: Callable[..., Any]) -> Signature:
    import inspect

    try:
        found = inspect.signature(function).parameters.values()
    # Some functions written in C have no signature.
    except ValueError:
        return Signature((), 0, variadic=True)
    positional = [it for it in found if it.kind <= it.POSITIONAL_OR_KEYWORD]
    return Signature(
        tuple(it.name for it in positional),
        sum(it.default is it.empty for it in positional),
        any(it.kind is it.VAR_POSITIONAL for it in found),
        tuple(it.name for it in found if it.kind is it.KEYWORD_ONLY and it.default is it.empty),
    )


def padded(code: Code) -> str:
    """The source, moved down so that its line numbers are those of its file."""
    return "\n" * (code.first_line - 1) + code.source


def place_in(code: Code, line: int, column: int = 0, width: int = 0) -> Place:
    lines = code.source.split("\n")
    index = line - code.first_line
    text = masked(lines[index]) if 0 <= index < len(lines) else ""
    return Place(shown(code.file), line, column, width, text)


def syntax_error(code: Code, error: SyntaxError) -> PipelineError:
    line, column = error.lineno or code.first_line, error.offset or 0
    width = (error.end_offset or 0) - column if error.end_lineno == line else 0
    place = place_in(code, line, column, max(width, 0))
    return PipelineError(f"{type(error).__name__}: {error.msg}", "correct the Python code", place)


def compiled(code: Code, flags: int = 0) -> Any:
    try:
        return compile(padded(code), code.file, "exec", flags, dont_inherit=True)
    except SyntaxError as error:
        raise syntax_error(code, error) from None
    # The parser raises these for a null byte, a lone surrogate or very deep nesting.
    except (ValueError, RecursionError, MemoryError) as error:
        cause = f"Python cannot compile this code: {error}"
        raise PipelineError(cause, "", Place(code.file, code.first_line)) from None


@lru_cache(maxsize=8)
def _parsed(code: Code) -> tuple[ast.Module, list[tuple[str, ast.AST]]]:
    """The code's tree and the names it binds. Cached, as many steps may use one module."""
    compiled(code)
    tree: ast.Module = compiled(code, ast.PyCF_ONLY_AST)
    return tree, [(bound, node) for node in _in_scope(tree) if (bound := _bound_by(node))]


def check_code(code: Code, name: str, role: Role, *, configured: bool, keyed: bool = False) -> None:
    """Raise PipelineError for what is sure to be wrong, and leave the rest to loading."""
    tree, bindings = _parsed(code)
    if not may_define(code, name):
        defined = [bound for bound, node in bindings if isinstance(node, ast.FunctionDef)]
        raise undefined(name, role, defined, place_in(code, code.first_line))
    last = max((node for bound, node in bindings if bound == name), key=_position, default=None)
    if last and (function := _plain_definition(tree, last)):
        place = place_in(code, function.lineno)
        _check_definition(function, name, role, place, configured, keyed)


def may_define(code: Code, name: str) -> bool:
    tree, bindings = _parsed(code)
    return any(bound in (name, "*", "__getattr__") for bound, _ in bindings) or any(
        isinstance(it, ast.Global) and name in it.names for it in ast.walk(tree)
    )


def imports_of(code: Code) -> set[str]:
    """The top-level modules that the code imports anywhere, other than standard ones."""
    names = []
    for node in ast.walk(_parsed(code)[0]):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    # `importlib` is kept, since code that uses it can import anything.
    return {name.partition(".")[0] for name in names} - (sys.stdlib_module_names - {"importlib"})


def undefined(name: str, role: Role, defined: list[str], place: Place | None) -> PipelineError:
    fix = f"add def {name}({', '.join(ROLE_ARGUMENTS[role])}):"
    if close := nearest(name, defined) or (defined[0] if len(defined) == 1 else None):
        fix += f' (the code defines "{close}")'
    return PipelineError(f'the code defines no function "{name}"', fix, place)


def _position(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _in_scope(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a module or function, without entering the scopes that it defines."""
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, _SCOPES):
            waiting.extend(ast.iter_child_nodes(node))


def _bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.Name(ctx=ast.Store()):
            return node.id
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
    return None


_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def _plain_definition(tree: ast.Module, binding: ast.AST) -> _Definition | None:
    """The function, unless a branch, a decorator or a call decides what the name holds."""
    for statement in tree.body:
        match statement:
            case ast.FunctionDef() | ast.AsyncFunctionDef() if statement is binding:
                return None if statement.decorator_list else statement
            case ast.Assign(value=ast.Lambda() as function) if binding in statement.targets:
                return function
    return None


def _check_definition(
    function: _Definition, name: str, role: Role, place: Place, configured: bool, keyed: bool
) -> None:
    given = function.args
    positional = tuple(argument.arg for argument in given.posonlyargs + given.args)
    keywords = zip(given.kwonlyargs, given.kw_defaults, strict=True)
    Signature(
        positional,
        len(positional) - len(given.defaults),
        given.vararg is not None,
        tuple(argument.arg for argument, default in keywords if default is None),
    ).check(name, role, place, configured=configured, keyed=keyed)
    if isinstance(function, ast.Lambda):
        return
    body = list(_in_scope(function))
    wanted = {"field": "the new value", "record": "the record, or a list of records"}
    fix = f"return {wanted.get(role, 'True or False')}"
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in body):
        raise PipelineError(f"{name} yields, but its result is what it returns", fix, place)
    if not any(isinstance(node, ast.Return) and node.value for node in body):
        raise PipelineError(f"{name} has no return, so it would always give None", fix, place)
