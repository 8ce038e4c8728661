"""Finding a function's source, and the kinds of callable that lift."""

import ast
import functools
import importlib.util
import linecache
from types import SimpleNamespace

import cloudpickle
import pytest

from rowlift.engine.lift import NotLiftable
from tests.engine.lift.harness import agree, define


def test_lambdas_on_one_line():
    many = [lambda v, r: v + 1, lambda v, r: v + 1.0, lambda v, r: 7, lambda v, r: v * True]
    nested = (lambda step: lambda v, r: (lambda it: it - step)(v))(3)
    for function in (*many, nested):
        assert agree(function, value=[1, 2]) == 1


def test_closures_defaults_and_extra_arguments_are_constants():
    def make(suffix):
        def transform(value, row, config, mark="!"):
            if config["loud"]:
                print(value)
            return value + suffix + mark

        return transform

    assert agree(make("?"), {"loud": False}, value=["a"]) == 1
    with pytest.raises(NotLiftable, match="print"):
        agree(make("?"), {"loud": True}, value=["a"])


@functools.lru_cache
def cached_tidy(text):
    return text.strip()


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return None if arguments[0] is None else function(*arguments, **keywords)

    return wrapper


@passing_on
def decorated(value, row, times=1):
    return cached_tidy(value) * times


class Prefixer:
    def __init__(self):
        self.settings = SimpleNamespace(prefix=">")

    @property
    def prefix(self):
        return self.settings.prefix

    def __call__(self, value, row):
        return f"{self.prefix}{value}"


@pytest.mark.parametrize(
    "function",
    [decorated, functools.partial(decorated, times=2), Prefixer(), Prefixer().__call__],
    ids=["decorated", "partial", "object", "method"],
)
def test_wrapped_functions(function):
    assert agree(function, value=[" a", None]) == 1


def test_an_attribute_that_is_computed_is_not_a_constant():
    class Counter:
        def __getattr__(self, name):
            raise AssertionError("lifting ran the user's code")

    counter = Counter()
    with pytest.raises(NotLiftable, match="`next` may be computed"):
        agree(lambda value, row: counter.next, value=[1])


def test_lifting_does_not_consume_an_iterator():
    numbers = iter([1, 2])
    for function in (lambda v, r: next(numbers), lambda v, r: sum(numbers) + len([*numbers])):
        with pytest.raises(NotLiftable):
            agree(function, value=[1])
    assert list(numbers) == [1, 2]


def test_inline_code_has_the_lines_of_its_pipeline_file():
    source = "\n" * 9 + "def transform(value, row):\n    return id(value)\n"
    names = {"__rowlift_source__": source}
    exec(compile(source, "tidy.yaml", "exec"), names)
    with pytest.raises(NotLiftable) as refusal:
        agree(names["transform"], value=[1])
    place = refusal.value.place
    assert (place.file, place.line, place.text) == ("tidy.yaml", 11, "    return id(value)")


def test_a_notebook_compiles_each_statement_alone():
    source = "import math\ndef transform(value, row):\n    return math.floor(value)\n"
    linecache.cache["<in 1>"] = (len(source), None, source.splitlines(keepends=True), "<in 1>")
    names = {}
    for statement in ast.parse(source).body:
        exec(compile(ast.Module([statement], []), "<in 1>", "exec"), names)
    assert agree(names["transform"], value=[1.5]) == 1


def test_a_pickled_function():
    function = define("import math\ntransform = lambda value, row: math.ceil(value)")
    assert agree(cloudpickle.loads(cloudpickle.dumps(function)), value=[1.5]) == 1


def test_source_that_has_changed_is_not_lifted(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def transform(value, row):\n    return value + 1\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    path.write_text("def transform(value, row):\n    return value + 1.0\n")
    with pytest.raises(NotLiftable, match="has changed since it was loaded"):
        agree(module.transform, value=[1])


def test_a_function_without_source():
    with pytest.raises(NotLiftable, match="cannot be found"):
        agree(eval("lambda value, row: value"), value=[1])
