"""Top-level values that each worker would make differently."""

import json
import os
import subprocess
import sys

import pytest

from rowlift.engine.analysis import analyse
from rowlift.model.functions import Loaded
from tests.engine.analysis.snippets import IMPORTS, cases, define

# ruff: noqa: E501
READ = " ~ def transform(v, r): return X"

DIFFERENT = [
    *(
        it + READ
        for it in cases("""
X = os.urandom(8)
X = datetime.datetime.now()
X: float = time.time()
X = os.getpid()
X = uuid.uuid4()
import pathlib ~ X = pathlib.Path(secrets.token_hex())
from random import * ~ X = getrandbits(64)
import pandas as pd ~ X = pd.Timestamp("now")
import pandas as pd ~ X = pd.Series(range(999)).sample(9)
import numpy as np ~ X = {"a": np.random.default_rng().random(3)}
X = {} ~ def set_up(): X["a"] = os.urandom(8) ~ set_up()
X = list(range(2000)) ~ X[-1] = {(None, os.urandom(8))}
X = collections.defaultdict(list) ~ X["a"].append(time.time())
X = re.compile(secrets.token_hex())
X = hmac.new(os.urandom(8), digestmod="sha256")
X = hashlib.blake2b(key=os.urandom(8))
X = types.MappingProxyType({"a": os.urandom(8)})
class X: salt = os.urandom(8)
class C: ~  __slots__ = ["salt"] ~  def __init__(self): self.salt = os.urandom(8) ~ X = C()
class C: ~  def __init__(self): self.lock, self.salt = threading.Lock(), os.urandom(8) ~ X = C()
S = os.urandom(8) ~ class C: ~  @property ~  def salt(self): return S ~ X = C()
S = os.urandom(8) ~ class X: ~  @staticmethod ~  def salt(): return S
S = os.urandom(8) ~ class X: ~  @classmethod ~  def salt(cls): return S
S = os.urandom(8) ~ X = {"f": functools.cache(lambda: S)}
from drawn_settings import SALT as X
from drawn_settings import fresh as X
""")
    ),
    *cases("""
def transform(v, r, *, salt=os.urandom(8)): return salt
def make(salt): return lambda v, r: salt ~ transform = make(os.urandom(8))
transform = functools.partial(lambda salt, v, r: salt, os.urandom(8))
class C: ~  def __init__(self): self.s = os.urandom(8) ~  def go(self, v, r): return self.s ~ transform = C().go
import drawn_settings ~ def transform(v, r): return drawn_settings.SALT
import drawn_settings ~ def transform(v, r): return getattr(drawn_settings, "SALT")
def transform(v, r): import drawn_settings as it; return it.SALT
S = os.urandom(8) ~ def transform(v, r): return [S for _ in v]
import builtins ~ builtins.DRAWN = os.urandom(8) ~ def transform(v, r): return DRAWN
"""),
]
SAME = [
    *(
        it + READ
        for it in cases("""
START = time.time() ~ X = 1
X = uuid.uuid5(uuid.NAMESPACE_DNS, "a")
def X(): return uuid.uuid4()
X = 1 ~ if __name__ == "__main__": X = time.time()
X = logging.getLogger(__name__), threading.Lock(), sys.stderr, os.environ, random.SystemRandom()
X = {None, "", "n/a", (None, 1)}, {int, str, decimal.Decimal(1), None}
X = [] ~ X.append(X)
X = object(), re.compile("a"), hashlib.md5(b"a"), hashlib.shake_128(), operator.itemgetter(1)
import zoneinfo, struct ~ X = zoneinfo.ZoneInfo("Europe/Oslo"), struct.Struct("i"), decimal.getcontext()
import pandas as pd ~ X = pd.DataFrame({"a": ["x", None], "b": [1.5, 2], "c": [{}, []]})
import urllib3 ~ X = urllib3.PoolManager()
class X(enum.Enum): A, B = 1, None
class X(enum.IntFlag): A, B = 1, 2
@dataclasses.dataclass ~ class C: a: int = 1 ~ X = C()
class X(typing.NamedTuple): a: int
@functools.singledispatch ~ def X(a): return 1
from drawn_settings import RATE as X
""")
    ),
    "import drawn_settings ~ def transform(v, r): return drawn_settings.RATE",
]

LOAD = """
import json, sys
import drawn_settings
from rowlift.engine.analysis.fingerprints import fingerprint
from rowlift.engine.loading import load
from rowlift.model.functions import Code, Function

found = {}
for source in json.load(sys.stdin)[:: int(sys.argv[1])]:
    code = Code(sys.argv[2] + source.replace(" ~ ", "\\n"), "<code>")
    found[source] = fingerprint(load(Function(code), "field").call)
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def loads(tmp_path_factory):
    """Each case's fingerprint in two processes, which load the cases in opposite orders."""
    path = tmp_path_factory.mktemp("loads")
    settings = "import os\nRATE, SALT = 2, os.urandom(8)\nfresh = lambda: SALT"
    (path / "drawn_settings.py").write_text(settings)
    given = {"input": json.dumps(DIFFERENT + SAME).encode(), "cwd": path}
    given["env"] = os.environ | {"PYTHONHASHSEED": "0"}
    commands = [[sys.executable, "-c", LOAD, step, IMPORTS] for step in ("1", "-1")]
    return [json.loads(subprocess.check_output(it, **given)) for it in commands]


@pytest.mark.xdist_group("fingerprints")
@pytest.mark.parametrize("source", DIFFERENT + SAME)
def test_two_loads_differ_where_a_function_can_reach_a_drawn_value(loads, source):
    first, second = loads
    assert (first[source] == second[source]) == (source in SAME)


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        ("uuid.uuid4()", "stateful"),
        ("datetime.datetime.now()", "stateful"),
        ("email.utils.make_msgid()", "stateful"),
        ("json.load(open(key))", "unknown"),
        ("os.environ.get(key)", "unknown"),
        ("hashlib.md5(key).hexdigest()", "pure"),
    ],
)
def test_a_cache_is_state_unless_each_worker_would_fill_it_alike(result, kind):
    source = f"import email.utils ~ @functools.cache ~ def token(key): return {result} ~ "
    function = define(source + "f = lambda v, r: token(v)")["f"]
    assert analyse([(Loaded(function), "field")])[0].kind == kind
