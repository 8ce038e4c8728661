"""How a subject's functions are registered beside its sample rows."""

from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    name: str
    function: Callable
    role: str
    """`field` is called with (value, row); `filter` and `record` with (row)."""
    field: str | None
    rows: list[dict]
    """Shared among cases: copy them before a function can change them."""


class Sample:
    """Rows given column by column, with decorators that leave the function as it is."""

    def __init__(self, **columns):
        self.rows = [dict(zip(columns, cells)) for cells in zip(*columns.values(), strict=True)]
        self.cases = []

    def _register(self, role, field=None):
        def register(function):
            name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
            self.cases.append(Case(name, function, role, field, self.rows))
            return function

        return register

    def field(self, name):
        return self._register("field", name)

    def filter(self, function):
        return self._register("filter")(function)

    def record(self, function):
        return self._register("record")(function)
