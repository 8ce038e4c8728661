"""Top-level values that differ from process to process, since chance or the clock made them.

Each worker runs a module's top-level code for itself. That code is read by its names alone,
which errs towards finding too much, and the only cost of that is a run in one process.
"""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from types import ModuleType
from typing import Any

from rowlift.analysis import library

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Chance:
    def __init__(self, packages: set[str]) -> None:
        self._packages = packages
        self._modules: dict[int, _TopLevel] = {}
        self._loaded = 0
        self._users: list[dict[str, Any]] = []

    def source_of(self, namespace: dict[str, Any], name: str) -> str | None:
        """The call, such as `os.urandom`, that a global comes from."""
        value = namespace.get(name)
        if library.is_a(value, ModuleType) or not self._is_users(namespace):
            return None
        source = self.top_level(namespace).drawn.get(name)
        return None if not source or library.module_of(type(value)) == "logging" else source

    def named(self, real: Any) -> Iterator[tuple[dict[str, Any], str]]:
        """Each global of the user's that is this object."""
        # Following a function may import more.
        if len(sys.modules) != self._loaded:
            loaded = [vars(it) for it in list(sys.modules.values()) if type(it) is ModuleType]
            self._loaded, self._users = len(sys.modules), list(filter(self._is_users, loaded))
        for namespace in self._users:
            yield from ((namespace, name) for name, it in list(namespace.items()) if it is real)

    def _is_users(self, namespace: dict[str, Any]) -> bool:
        if "__rowlift_source__" in namespace:
            return True
        # A script, or a module that came as a copy, has no spec, and no worker runs its top level.
        file = namespace.get("__spec__") and namespace.get("__file__")
        package = str(namespace.get("__name__")).partition(".")[0]
        if not file or package == "rowlift":
            return False
        return package in self._packages or not library.is_library_file(file)

    def top_level(self, namespace: dict[str, Any]) -> _TopLevel:
        if id(namespace) not in self._modules:
            self._modules[id(namespace)] = found = _TopLevel()
            if self._is_users(namespace):
                text = namespace.get("__rowlift_source__")
                # An extension module has no source, and a file may have been edited since.
                with suppress(SyntaxError, ValueError):
                    tree = ast.parse(text or "".join(linecache.getlines(namespace["__file__"])))
                    found.read(tree, namespace.get("__package__"), self)
        return self._modules[id(namespace)]


class _TopLevel:
    def __init__(self) -> None:
        self.drawn: dict[str, str] = {}
        """Names whose values differ, each with the call that is the cause."""
        self.drawing: dict[str, str] = {}
        """Names of code that gives such a value if it is called."""
        self._imported: dict[str, str] = {}
        self._functions: dict[str, ast.stmt] = {}

    def read(self, tree: ast.Module, package: str | None, chance: Chance) -> None:
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._import(node, package, chance)
        statements = [it for it in tree.body if not _is_main_guard(it)]
        self._functions = {it.name: it for it in statements if isinstance(it, _DEFINITIONS)}
        before = -1
        while before < (before := len(self.drawn) + len(self.drawing)):
            for statement in statements:
                self._follow(statement)

    def _import(
        self, node: ast.Import | ast.ImportFrom, package: str | None, chance: Chance
    ) -> None:
        base = ""
        if isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
        for alias in node.names:
            full = f"{base}.{alias.name}".lstrip(".")
            self._imported[alias.asname or alias.name] = full
            for module in filter(None, map(sys.modules.get, (base, full))):
                other = chance.top_level(getattr(module, "__dict__", {}))
                for own, theirs in (self.drawn, other.drawn), (self.drawing, other.drawing):
                    own.update(theirs)
                    if alias.asname and alias.name in theirs:
                        own[alias.asname] = theirs[alias.name]

    def _follow(self, statement: ast.stmt) -> None:
        everything = list(ast.walk(statement))
        if not (mentioned := self._cause(everything, calls=True)):
            return
        run = list(_run_at_once(statement))
        calls = [it for it in run if isinstance(it, ast.Call)]
        called = [part for it in calls for part in ast.walk(it)]
        cause = self._cause(called, calls=True) or self._cause(run, calls=False)
        if isinstance(statement, _DEFINITIONS):
            names = {statement.name}
        else:
            names = _changed(run)
            for name in {_root(it.func) for it in calls} & self._functions.keys():
                names |= _changed_globals(self._functions[name])
        for name in names:
            (self.drawn if cause else self.drawing).setdefault(name, cause or mentioned)

    def _cause(self, nodes: list[ast.AST], *, calls: bool) -> str | None:
        for node in nodes:
            if isinstance(node, ast.Name | ast.Attribute):
                last = node.id if isinstance(node, ast.Name) else node.attr
                if last in self.drawn or (calls and last in self.drawing):
                    return self.drawn.get(last) or self.drawing[last]
                if calls and library.is_chance(dotted := self._dotted(node)):
                    return dotted.lstrip(".")
        return None

    def _dotted(self, node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}"
        return self._imported.get(node.id, node.id) if isinstance(node, ast.Name) else ""


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"


def _run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    """Its parts, without the bodies of its functions."""
    yield node
    parts = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        parts = [node.args, *getattr(node, "decorator_list", ())]
    for part in parts:
        yield from _run_at_once(part)


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _changed(nodes: list[ast.AST]) -> set[str]:
    """The names that they assign to or into, or hand to a call that is made for its effect."""
    names = set()
    for node in nodes:
        if isinstance(getattr(node, "ctx", None), ast.Store):
            names.add(_root(node))
        elif isinstance(node, _DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
            if isinstance(call.func, ast.Attribute):
                names.add(_root(call.func))
            if _root(call.func) != "print":
                names.update(map(_root, call.args[:1]))
    return names


def _changed_globals(function: ast.stmt) -> set[str]:
    nodes = list(ast.walk(function))
    own = {it.id for it in nodes if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Store)}
    own |= {it.arg for it in nodes if isinstance(it, ast.arg)}
    own |= {it.name for it in nodes if isinstance(it, _DEFINITIONS)}
    own -= {name for it in nodes if isinstance(it, ast.Global) for name in it.names}
    return _changed(nodes) - own
