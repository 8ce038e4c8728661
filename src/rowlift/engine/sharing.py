"""Whether a served pipeline's code may run in a worker that other pipelines use too.

It may if neither loading it nor calling it leaves anything behind in the process, and if every
load gives the same values. Then no pipeline can change another's results, and ending the worker
loses nothing. Whatever cannot be shown to be so gets a worker of its own.
"""

from __future__ import annotations

import ast
import builtins
import re
import sys
from collections.abc import Mapping
from typing import Any

from rowlift.catalog.signatures import compiled
from rowlift.engine.analysis import Behaviour, analyse
from rowlift.engine.loads import is_users
from rowlift.engine.operations import Op
from rowlift.engine.plan import Plan
from rowlift.engine.sources import imported_by, package_of
from rowlift.model.errors import PipelineError
from rowlift.model.functions import Code, Loaded, Named

_REPEATABLE = (
    r"\w+ `(os\.environ(\.get)?|os\.getenv|logging\.getLogger)`"
    "|calls something that cannot be examined"
    "|depends on the order of a set|may depend on the local time zone"
)
"""The analysis's doubts about code that still gives the same values in every worker.

What cannot be examined is a method of a value that came from the record or from one of these.
"""
_HARMLESS = (
    rf"{_REPEATABLE}|reads the clock|reads `(Invalid|message)`, which is not defined yet"
    r"|\w+ `(time\.time(_ns)?|uuid\.uuid4|rowlift\.message|print|sys\.stderr"
    r"|[\w.]+\.(debug|info|warning|error|exception))`"
)
"""Matches the analysis' doubts about code that changes nothing in its process."""


def calls_cleanly(op: Op, loaded: list[Loaded], behaviours: list[Behaviour]) -> bool:
    """Whether the operation's calls leave nothing behind, other than state that is saved by key."""
    for (function, _), each, behaviour in zip(op.functions, loaded, behaviours, strict=False):
        if behaviour.kind == "stateful" and (each.takes_state or not each.state):
            return False
        # `parallel: true` hides what the analysis found of the function's state.
        if is_users(function) and (function.parallel or not _all_match(_HARMLESS, behaviour)):
            return False
    return True


def loads_cleanly(plan: Plan, sources: Mapping[str, Code]) -> bool:
    """Whether the top-level code only defines functions and values. None of it is run to tell."""
    codes = [(code, package_of(name, code)) for name, code in sources.items()]
    for function in (function for op in plan.ops for function, _ in op.functions):
        origin = function.origin
        if isinstance(origin, Code):
            codes.append((origin, ""))
        elif is_users(function) and not (isinstance(origin, Named) and origin.module in sources):
            return False
    try:
        return all(_only_defines(code, package, sources) for code, package in codes)
    except (PipelineError, ImportError, SyntaxError, RecursionError):
        return False


def _only_defines(code: Code, package: str, sources: Mapping[str, Code]) -> bool:
    """Analyse the module's statements as if they were the body of a function."""
    body, hidden = [], set[str]()
    for statement in compiled(code, ast.PyCF_ONLY_AST).body:
        names = imported_by(statement, package)
        # The analysis would import these, and so run them. Each is judged on its own instead, and
        # top-level code that uses one reads an undefined name, which is not repeatable.
        if names and all(it in sources or it in ("rowlift", "__future__") for it in names):
            hidden.update(it.asname or it.name.partition(".")[0] for it in statement.names)
        elif not _is_main_guard(statement):
            body.append(statement)
    nodes = (node for statement in body for node in ast.walk(statement))
    imported = {name.partition(".")[0] for node in nodes for name in imported_by(node, package)}
    if imported - sys.stdlib_module_names - {"rowlift"}:
        return False
    wrapper: Any = ast.parse("def top_level(_rowlift_row): pass")
    wrapper.body[0].body += body
    namespace: dict[str, Any] = {"__name__": "_rowlift_top_level"}
    exec(compile(wrapper, code.file, "exec", dont_inherit=True), namespace)
    top_level = namespace.pop("top_level")
    defined = top_level.__code__.co_varnames + top_level.__code__.co_cellvars
    if hidden & {"*", *defined, *vars(builtins)}:
        return False
    (found,) = analyse([(Loaded(top_level), "filter")])
    return found.kind != "stateful" and _all_match(_REPEATABLE, found)


def _all_match(pattern: str, behaviour: Behaviour) -> bool:
    return all(re.fullmatch(pattern, doubt) for doubt in behaviour.doubts)


def _is_main_guard(statement: ast.stmt) -> bool:
    guard = isinstance(statement, ast.If) and not statement.orelse and ast.unparse(statement.test)
    return guard == "__name__ == '__main__'"
