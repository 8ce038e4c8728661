"""Which paths of its row a function reads, from its source.

A name or an expression may stand for some paths of the row. A few uses of it are understood, such
as a constant subscript, `get`, `len`, a loop and an assignment to a name. Any other use reads those
paths whole. Names are followed with no regard for order or scope, which can only add paths.
"""

from __future__ import annotations

import ast
import builtins
from collections import defaultdict
from types import FunctionType
from typing import Any

from rowlift.engine.analysis.definitions import Definition, find_definition
from rowlift.model.functions import ROLE_ARGUMENTS, Role
from rowlift.model.projection import EVERYTHING, Keys, Projection

_Paths = set[Keys]
_LONGEST_PATH = 12
"""A longer path is read whole, which also ends a loop such as `node = node["next"]`."""
_OUTLIVING = (ast.Global, ast.Nonlocal, ast.ClassDef, ast.Yield, ast.YieldFrom)
_BY_KEY = ("get", "pop", "setdefault")
_BUILT_INS = ("len", "bool", "isinstance", "dict")


def paths_read(function: Any, role: Role) -> tuple[Projection, bool]:
    """What a function reads of its row, and whether it may return the parts that it does not."""
    found = find_definition(function) if type(function) is FunctionType else ""
    if isinstance(found, str) or "row" not in ROLE_ARGUMENTS[role]:
        return EVERYTHING, False
    definition, position = found[1], ROLE_ARGUMENTS[role].index("row")
    parameters = [*definition.args.posonlyargs, *definition.args.args]
    if position >= len(parameters) or any(type(it) in _OUTLIVING for it in ast.walk(definition)):
        return EVERYTHING, False
    walk = _Walk(definition, function, gives_records=role == "record")
    walk.names[parameters[position].arg].add(())
    return walk.run()


class _Walk:
    def __init__(self, definition: Definition, function: FunctionType, gives_records: bool) -> None:
        self._definition, self._gives_records = definition, gives_records
        self.names: dict[str, _Paths] = defaultdict(set)
        self._whole: _Paths = set()
        self._entered: _Paths = set()
        self._passes = False
        self._built_ins = {it for it in _BUILT_INS if not _is_shadowed(it, function)}

    def run(self) -> tuple[Projection, bool]:
        body, known = self._definition.body, 0
        while known < (known := sum(map(len, self.names.values()))):
            for statement in body if isinstance(body, list) else [ast.Return(body)]:
                self._statement(statement)
        return Projection(frozenset(self._whole), frozenset(self._entered)), self._passes

    def _statement(self, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets, value):
                self._bind(targets, self._paths(value))
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._bind([target], self._paths(value))
            case ast.Delete(targets):
                self._bind(targets, set())
            case ast.Return(ast.expr() as value) if self._gives_records:
                self._give(value)
            case ast.If(test, body, other) | ast.While(test, body, other):
                self._enter(self._paths(test))
                self._statements([*body, *other])
            case ast.For(target, source, body, other):
                self._bind([target], self._enter(self._paths(source)))
                self._statements([*body, *other])
            case ast.Try(body, handlers, other, last):
                self._statements([*body, *handlers, *other, *last])
            case ast.ExceptHandler(kind, _, body):
                self._statements([*filter(None, [kind]), *body])
            case ast.Expr(value):
                self._paths(value)
            case _:
                self._read(node)

    def _statements(self, nodes: list[ast.AST]) -> None:
        for node in nodes:
            self._statement(node)

    def _give(self, node: ast.expr) -> None:
        """Follow the result of a record function, where the row keeps its place."""
        match node:
            case ast.List(items):
                for item in items:
                    self._give(item)
            case ast.ListComp(item, loops):
                self._loop(loops)
                self._give(item)
            case ast.IfExp(test, one, other):
                self._enter(self._paths(test))
                self._give(one)
                self._give(other)
            case _:
                paths = self._paths(node)
                self._passes |= () in paths
                self._whole |= paths - {()}

    def _bind(self, targets: list[ast.expr], paths: _Paths) -> None:
        for target in targets:
            match target:
                case ast.Name(name):
                    self.names[name] |= paths
                    continue
                case ast.Subscript(holder, key):
                    self._enter(self._paths(holder))
                    self._read(key)
                case _:
                    self._read(target)
            self._whole |= paths

    def _loop(self, loops: list[ast.comprehension]) -> None:
        for loop in loops:
            self._bind([loop.target], self._enter(self._paths(loop.iter)))
            for test in loop.ifs:
                self._enter(self._paths(test))

    def _enter(self, paths: _Paths) -> _Paths:
        self._entered |= paths
        return paths

    def _read(self, node: ast.AST) -> None:
        if isinstance(node, ast.expr):
            paths = self._paths(node)
            self._whole |= paths
        else:
            for child in ast.iter_child_nodes(node):
                self._read(child)

    def _paths(self, node: ast.expr) -> _Paths:
        """The paths that an expression may stand for. It holds no part of the row elsewhere."""
        match node:
            case ast.Name(name):
                return set(self.names[name])
            case ast.Subscript(holder, ast.Constant(str(key))):
                return self._member(holder, key)
            case ast.Subscript(holder, ast.Constant(int()) | ast.UnaryOp(_, ast.Constant(int()))):
                return self._enter(self._paths(holder))
            case ast.Call() if (paths := self._call(node)) is not None:
                return paths
            case ast.Dict(keys, values):
                return self._display(keys, values)
            case ast.BinOp(one, ast.BitOr(), other):
                return self._enter(self._paths(one) | self._paths(other))
            case ast.BoolOp(_, values):
                return self._enter(set().union(*map(self._paths, values)))
            case ast.IfExp(test, one, other):
                self._enter(self._paths(test))
                return self._paths(one) | self._paths(other)
            case ast.NamedExpr(target, value):
                self._bind([target], paths := self._paths(value))
                return paths
            case (
                ast.UnaryOp(ast.Not(), tested)
                | ast.Compare(tested, [ast.Is() | ast.IsNot()], [ast.Constant()])
                | ast.Compare(ast.Constant(), [ast.In() | ast.NotIn()], [tested])
            ):
                self._enter(self._paths(tested))
            case (
                ast.ListComp(item, loops) | ast.SetComp(item, loops) | ast.GeneratorExp(item, loops)
            ):
                self._loop(loops)
                self._read(item)
            case ast.DictComp(key, value, loops):
                self._loop(loops)
                self._read(key)
                self._read(value)
            case _:
                for child in ast.iter_child_nodes(node):
                    self._read(child)
        return set()

    def _member(self, holder: ast.expr, key: str) -> _Paths:
        paths = self._enter(self._paths(holder))
        self._whole |= (longest := {it for it in paths if len(it) == _LONGEST_PATH})
        return {(*it, key) for it in paths - longest}

    def _call(self, node: ast.Call) -> _Paths | None:
        """The paths of a call that is understood. Its other arguments are read whole."""
        match node.func, node.args:
            case ast.Attribute(holder, name), [ast.Constant(str(key)), *stored] if name in _BY_KEY:
                paths = self._member(holder, key)
            case ast.Attribute(holder, "copy" | "update" | "append"), [*stored]:
                paths = self._enter(self._paths(holder))
            case ast.Name(name), [first, *stored] if name in self._built_ins:
                given = self._enter(self._paths(first))
                # Only the row is sure to be a dict already. A list of pairs would move its values.
                paths = given & {()} if name == "dict" else set()
                self._whole |= given - paths if name == "dict" else set()
            case _:
                return None
        for it in [*stored, *node.keywords]:
            self._read(it)
        return paths

    def _display(self, keys: list[ast.expr | None], values: list[ast.expr]) -> _Paths:
        spread: _Paths = set()
        for key, value in zip(keys, values, strict=True):
            if key is None:
                spread |= self._enter(self._paths(value))
            else:
                self._read(key)
                self._read(value)
        return spread


def _is_shadowed(name: str, function: FunctionType) -> bool:
    codes = [function.__code__]
    for code in codes:
        codes += [it for it in code.co_consts if type(it) is type(code)]
        if name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            return True
    return name in function.__globals__ or type(vars(builtins)[name]) is FunctionType
