"""Compares lifted code with CPython.

`agree(function, value=[...], other=[...])` runs a field function both ways and gives the share of
rows that the lifter vouched for. `check_primitive(entry, ...)` does so for one entry of the
registry, on arguments drawn from its annotations; `entries(module)` lists a module's entries.
"""

import copy
import linecache
import math
import sys
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from inspect import Parameter
from itertools import count
from types import NoneType
from unittest.mock import patch

import polars as pl
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from rowlift.engine.lift import lift_field, lift_filter, lift_record
from rowlift.engine.lift.dispatch import apply
from rowlift.engine.lift.errors import Dead, NoForm
from rowlift.engine.lift.masks import flags_of, mask_of
from rowlift.engine.lift.primitives import load_primitives
from rowlift.engine.lift.registry import PRIMITIVES
from rowlift.engine.lift.results import column_of as result_column
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import DTYPES, Const, Value, Vec
from rowlift.model.columns import Table, column_of
from rowlift.model.columns.values import TEXT_LIST, to_series
from rowlift.model.functions import Loaded

AWKWARD = (
    "aAbZ 0 19_-+.,'@$\\\t\n\r\0\x0b\x1c\x85\xa0\u2028\u3000éÉßİıǅŉΣσςάяЖ中ｆﬁ²½٣\u0301\u0345😀"
)
TEXTS = st.one_of(
    st.text("ab, A1", max_size=8),
    st.text(AWKWARD, max_size=6),
    st.text(st.characters(codec="ascii"), max_size=20),
    st.text(st.characters(codec="utf-8"), max_size=4),
)
_EDGES = [2**53, 2**53 + 1, 2**31, 2**32, 2**62, 2**63 - 1, 3037000500]
INTS = st.one_of(
    st.integers(-5, 12),
    st.integers(-(10**6), 10**6),
    st.integers(-(2**63), 2**63 - 1),
    st.sampled_from([-(2**63), *_EDGES, *(-edge for edge in _EDGES)]),
)
FLOATS = st.one_of(
    st.integers(-(10**6), 10**6).map(lambda thousandths: thousandths / 1000),
    st.integers(-40, 40).map(lambda eighths: eighths / 8),
    st.floats(),
    st.floats(-1e17, 1e17),
    st.sampled_from([0.0, -0.0, math.nan, math.inf, -math.inf, 0.1, 1e16, 1e-7, 2.0**63, 2.675]),
)
_ZONES = st.none() | st.integers(-1439, 1439).map(lambda m: timezone(timedelta(minutes=m)))
STRATEGIES = {
    NoneType: st.none(),
    str: TEXTS,
    int: INTS,
    float: FLOATS,
    bool: st.booleans(),
    list: st.lists(TEXTS, max_size=4),
    date: st.dates(),
    datetime: st.datetimes(timezones=_ZONES).map(lambda moment: moment.replace(fold=0)),
    Decimal: st.builds(lambda units, scale: Decimal(f"{units}E-{scale}"), INTS, st.integers(0, 18)),
}
"""Values of each class. Add to it for a new kind."""

_numbers = count()


def define(source, name="transform", **namespace):
    """A function from source text, registered as a notebook registers a cell."""
    file = f"<cell {next(_numbers)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), namespace)
    return namespace[name]


def table_of(**columns):
    height = len(next(iter(columns.values())))
    return Table({name: column_of(list(values)) for name, values in columns.items()}, height)


def exactly(value):
    """A form that tells apart 1, 1.0 and True, the two zeros, scales, offsets and key order."""
    if isinstance(value, dict):
        return dict, [(exactly(key), exactly(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [exactly(item) for item in value]
    return type(value), value if isinstance(value, int | str) else repr(value)


def compare(kernel, table, in_python):
    """Check each vouched row against `in_python(row)`, which gives the row or None to drop it."""
    assert kernel.fits(table)
    outcome = kernel.run(table)
    assert outcome.table.height == table.height
    doubtful = [False] * table.height if outcome.doubtful is None else outcome.doubtful.to_list()
    keep = [True] * table.height if outcome.keep is None else outcome.keep.to_list()
    results = outcome.table.rows()
    for row, result, kept, doubted in zip(table.rows(), results, keep, doubtful, strict=True):
        assert doubted is not None
        if not doubted:
            try:
                expected = in_python(copy.deepcopy(row))
            except Exception as error:
                raise AssertionError(f"vouched for {row}, where Python raises {error!r}") from error
            assert kept is (expected is not None), row
            assert not kept or exactly(result) == exactly(expected), (row, result, expected)
    return 1 - sum(doubtful) / max(table.height, 1)


def agree(function, *extra, field="value", **columns):
    def in_python(row):
        row[field] = function(row.get(field), row, *extra)
        return row

    table = table_of(**columns)
    return compare(lift_field(Loaded(function, extra), field, table), table, in_python)


def agree_filter(function, *extra, **columns):
    table = table_of(**columns)
    kernel = lift_filter(Loaded(function, extra), table)
    return compare(kernel, table, lambda row: row if function(row, *extra) else None)


def agree_record(function, *extra, **columns):
    def in_python(row):
        result = function(row, *extra)
        assert isinstance(result, dict | list), "the row is rejected"
        if isinstance(result, list):
            assert len(result) < 2, "the row fans out"
            return result[0] if result else None
        return result

    table = table_of(**columns)
    return compare(lift_record(Loaded(function, extra), table), table, in_python)


def entries(module):
    """The registry's entries that a module of `lift.primitives` defines."""
    load_primitives()
    assert module.__name__ in sys.modules
    every = (entry for forms in PRIMITIVES.values() for entry in forms)
    return [entry for entry in every if entry.function.__module__ == module.__name__]


def label(entry):
    return f"{getattr(entry.key, '__qualname__', entry.key)}-{entry.function.__name__}"


def check_primitive(entry, **strategies):
    """Compare an entry with its key on drawn arguments, and require it to answer for some rows.

    An entry that declines every call or doubts every row is never wrong, and of no use.
    A keyword gives the strategy for the values of the parameter of that name.
    """
    answered = []

    @settings(max_examples=settings().max_examples // 4)
    @given(st.data())
    def check(data):
        arguments, active = _draw_call(entry, data, strategies)
        with patch.object(entry, "function", wraps=entry.function) as function:
            rows = check_call(entry.key, arguments, active)
        # A call with only constants, or one that another entry takes, never reaches this one.
        answered.append(rows if function.called else 0)

    check()
    # Few drawn texts are numbers, for one, so a short run may give an entry nothing to answer.
    for number in range(40):
        if any(answered):
            return
        seed(number)(check)()
    raise AssertionError(f"{label(entry)} answered for no row in {len(answered)} calls")


def _draw_call(entry, data, strategies):
    """Arguments that fit an entry, and a random set of active rows."""
    height = data.draw(st.integers(1, 8), label="height")
    arguments = []
    for name, parameter in entry.signature.parameters.items():
        optional = parameter.default is not Parameter.empty
        if parameter.kind in (Parameter.KEYWORD_ONLY, Parameter.VAR_KEYWORD) or (
            optional and data.draw(st.booleans(), label=f"without {name}")
        ):
            break
        forms = [it for it in entry.forms[name] if it[1] or not issubclass(it[0], Value)]
        shape, kinds = data.draw(
            st.sampled_from(forms or entry.forms[name]), label=f"form of {name}"
        )
        cls = data.draw(st.sampled_from(kinds), label=f"class of {name}") if kinds else shape
        values = strategies[name] if name in strategies and cls is not NoneType else STRATEGIES[cls]
        if kinds and data.draw(st.integers(0, 3)):
            cells = st.lists(values | values | st.none(), min_size=height, max_size=height)
            arguments.append(_column(cls, data.draw(cells, label=name)))
        else:
            constant = data.draw(values, label=name)
            arguments.append((Const(constant), [constant] * height))
    active = data.draw(
        st.just([True] * height) | st.lists(st.booleans(), min_size=height, max_size=height)
    )
    return arguments, active


def _column(cls, values):
    series = to_series(values)
    if series is None or series.dtype == pl.Null:
        series = pl.Series(values, dtype=TEXT_LIST if cls is list else DTYPES[cls])
    return Vec(cls, series), values


def check_call(key, arguments, active):
    """Give the number of rows that got a value from the lifter, each of which was Python's.

    `arguments` pairs each symbolic value with the Python values that it stands for.
    """
    rows = Rows(len(active))
    rows.active = mask_of(pl.Series(active))
    if rows.active is False:
        return 0
    raised = {}

    def catch(mask, error):
        raised.update(dict.fromkeys(flags_of(mask, rows.height).arg_true(), error))

    rows.catcher = catch
    try:
        result = apply(rows, key, *(value for value, _ in arguments))
        rows.active = rows.vouched
        results = result_column(rows, result).values() if rows.active is not False else []
    except NoForm:
        return 0
    except Dead:
        rows.active = False
    vouched = flags_of(rows.active, rows.height)
    doubtful = flags_of(rows.doubtful, rows.height)
    function = key if callable(key) else key.__get__
    for at, row in enumerate(zip(*(values for _, values in arguments), strict=True)):
        if not active[at] or doubtful[at]:
            continue
        assert vouched[at] != (at in raised), f"{row} is neither answered nor in doubt"
        try:
            expected = function(*row)
        except Exception as error:
            assert raised.get(at) is type(error), (row, error)
        else:
            assert at not in raised, (row, raised[at], expected)
            assert exactly(results[at]) == exactly(expected), (row, results[at], expected)
    return int((vouched & ~doubtful).sum())
