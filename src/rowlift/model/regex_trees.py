"""Regular expressions as trees, from Python's own parser.

That parser is private, and no public one reads a pattern exactly as `re` does. Only this module
imports it, and tests/model/test_regex_trees.py holds every shape that callers rely on.

A tree is a sequence of `(operation, operand)` nodes, and each operation has a `name`.
`tree.state.flags` are the pattern's flags, and `tree.getwidth()[0]` is its shortest match.
"""

from __future__ import annotations

import re
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

UNBOUNDED: int = _parser.MAXREPEAT
"""The upper bound of a repeat that has none."""


def parse(pattern: str, flags: int = 0) -> Any:
    return _parser.parse(pattern, flags & ~re.DEBUG)


def one_or_more(operation: Any, operand: Any, flags: int) -> re.Pattern[str]:
    """Compile a pattern that matches a run of one node."""
    state = _parser.State()
    state.flags = flags
    one = _parser.SubPattern(state, [(operation, operand)])
    run = _parser.SubPattern(state, [(_parser.MAX_REPEAT, (1, UNBOUNDED, one))])
    pattern: re.Pattern[str] = _compiler.compile(run)
    return pattern
