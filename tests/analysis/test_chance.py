"""Top-level values that each worker would make differently."""

import sys

import pytest

from rowlift.analysis import analyse
from rowlift.catalog import modules
from rowlift.catalog.loading import load
from rowlift.model.functions import Code, Function, Named
from tests.analysis.snippets import IMPORTS, cases

# ruff: noqa: E501
READ = " ~ def transform(v, r): return X"


def judge(source, **more):
    code = Code(IMPORTS + source.replace(" ~ ", "\n"), "<code>")
    role = "record" if more else "field"
    return analyse([(load(Function(code, **more), role), role)])[0]


@pytest.fixture(autouse=True)
def forgotten():
    yield
    modules.forget()


@pytest.mark.parametrize(
    "source",
    cases("""
X = os.urandom(8)
X = uuid.uuid4().hex
X = datetime.datetime.now()
X: float = time.time()
X = os.getpid()
from secrets import token_hex as fresh ~ X = fresh()
A = random.random() ~ X = f"{A}"
def make(): return os.urandom(8) ~ X = make()
def set_up(): global X; X = os.urandom(8) ~ set_up()
X = {} ~ def set_up(): X["a"] = os.urandom(8) ~ set_up()
X = {} ~ for k in "ab": X[k] = uuid.uuid4()
X = [1, 2] ~ random.shuffle(X)
X = [] ~ X.append(time.time())
class X: salt = os.urandom(8)
class C: ~  def __init__(self): self.salt = os.urandom(8) ~ X = C()
try: X = os.environ["NOT_SET"] ~ except KeyError: X = secrets.token_hex()
"""),
)
def test_reading_a_drawn_value_needs_one_process(source):
    assert judge(source + READ).kind == "stateful"


@pytest.mark.parametrize(
    "source",
    cases("""
def transform(v, r, *, salt=os.urandom(8)): return salt
def make(salt): return lambda v, r: salt ~ transform = make(os.urandom(8))
transform = functools.partial(lambda salt, v, r: salt, os.urandom(8))
class C: ~  def __init__(self): self.s = os.urandom(8) ~  def go(self, v, r): return self.s ~ transform = C().go
"""),
)
def test_so_does_a_function_that_holds_one(source):
    assert judge(source).kind == "stateful"


def test_an_adapter_does_not_hide_it():
    source = "def transform(record, *, salt=os.urandom(8)): return salt"
    assert judge(source, envelope=True).kind == "stateful"


@pytest.mark.parametrize(
    "source",
    cases("""
START = time.time() ~ X = 1
X = datetime.time(12)
X = uuid.uuid5(uuid.NAMESPACE_DNS, "a")
def X(): return uuid.uuid4()
X = {"id": lambda: uuid.uuid4()}
X = 1 ~ if __name__ == "__main__": X = time.time()
X = logging.getLogger("x") ~ X.debug("%s", time.time())
"""),
)
def test_other_values_do_not(source):
    assert judge(source + READ).kind != "stateful"


@pytest.mark.parametrize(
    "source",
    [
        "from drawn_settings import SALT as X",
        "from drawn_settings import * ~ X = SALT * 2",
        "import drawn_settings ~ X = drawn_settings.fresh()",
    ],
)
def test_it_is_followed_through_modules(source, folder, monkeypatch):
    folder.write("drawn_settings.py", "import os\nSALT = os.urandom(8)\nfresh = lambda: SALT")
    folder.write("drawn_steps.py", (source + READ).replace(" ~ ", "\n"))
    monkeypatch.syspath_prepend(folder.path)
    loaded = load(Function(Named("drawn_steps", "transform")), "field")
    (behaviour,) = analyse([(loaded, "field")])
    del sys.modules["drawn_settings"], sys.modules["drawn_steps"]
    assert behaviour.reason == "uses `X`, which `os.urandom` makes different in each process"
