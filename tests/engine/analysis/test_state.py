import sys
from types import ModuleType

import pytest

from rowlift.engine.analysis import analyse
from rowlift.model.errors import Place
from rowlift.model.functions import Loaded
from tests.engine.analysis.snippets import cases, define, judge

# ruff: noqa: E501
STATEFUL = cases("""
n = 0 ~ def f(v, r): global n; n += 1; return n
def f(v, r): globals()["n"] = v
seen = set() ~ def f(v, r): new = v not in seen; seen.add(v); return new
seen = set() ~ add = seen.add ~ f = lambda v, r: add(v)
seen = set() ~ f = lambda v, r: set.add(seen, v)
seen = set() ~ def f(v, r): s = seen; s |= {v}
seen = set() ~ f = lambda v, r: list(map(seen.add, v))
seen = set() ~ f = lambda v, r: [seen.add(x) for x in v]
seen = set() ~ f = lambda v, r: getattr(seen, "add")(v)
seen = set() ~ def f(v, r): box = [seen]; box[0].add(v)
seen = set() ~ def f(v, r): parts = v.split(); parts.append(seen); parts[-1].add(v)
seen = set() ~ def f(v, r): (seen if v else set()).add(v)
seen = set() ~ def f(v, r): functools.partial(lambda s, x: s.add(x), seen)(v)
seen = [] ~ def f(v, r): ~  try: return int(v) ~  except ValueError: seen.append(v)
ids = {} ~ f = lambda v, r: ids.setdefault(v, len(ids))
ids = {} ~ def f(v, r): del ids[v]
ids = collections.defaultdict(lambda: len(ids)) ~ f = lambda v, r: ids[v]
ids = collections.defaultdict(itertools.count().__next__) ~ f = lambda v, r: ids[v]
groups = collections.defaultdict(list) ~ f = lambda v, r: groups[v].append(1)
counts = collections.Counter() ~ def f(v, r): counts[v] += 1
window = collections.deque(maxlen=3) ~ f = lambda v, r: window.append(v)
state = {"inner": {"last": None}} ~ def f(v, r): state["inner"]["last"] = v
state = {i: [] for i in range(500)} ~ f = lambda v, r: state[v].append(1)
state = {"a": []} ~ def f(v, r): dict(state)["a"].append(v)
state = {"a": []} ~ def f(v, r): ~  for k, items in state.items(): items.append(v)
state = types.SimpleNamespace(n=0) ~ def f(v, r): state.n += 1
state = types.SimpleNamespace(xs=[]) ~ def f(v, r): state.xs.append(v)
state = types.SimpleNamespace() ~ def f(v, r): setattr(state, v, 1)
state = threading.local() ~ def f(v, r): state.last = v
heap = [] ~ f = lambda v, r: heapq.heappush(heap, v)
ids = itertools.count() ~ f = lambda v, r: next(ids)
ids = iter([1, 2]) ~ f = lambda v, r: next(ids, None)
ids = itertools.cycle("ab") ~ f = lambda v, r: list(itertools.islice(ids, 2))
ids = (i for i in range(9)) ~ def f(v, r): ~  for i in ids: return i
rng = random.Random(1) ~ f = lambda v, r: rng.choice("ab")
f = lambda v, r: random.random()
from random import randint ~ f = lambda v, r: randint(1, 6)
def f(v, r): import random as dice; return dice.random()
digest = hashlib.sha256() ~ def f(v, r): digest.update(v); return digest.hexdigest()
jobs = queue.Queue() ~ f = lambda v, r: jobs.get()
out = io.StringIO() ~ f = lambda v, r: out.write(v)
out = io.StringIO() ~ f = lambda v, r: print(v, file=out)
out = io.StringIO() ~ f = lambda v, r: json.dump(v, out)
out = csv.writer(io.StringIO()) ~ f = lambda v, r: out.writerow([v])
def f(v, r): os.environ["LAST"] = v
def f(v, r): f.calls += 1 ~ f.calls = 0
def f(v, r): f.seen.add(v) ~ f.seen = set()
def f(v, r): f.__dict__.setdefault("seen", set()).add(v)
def f(v, r, seen=[]): seen.append(v)
def f(v, r, *, seen={}): seen[v] = 1
def make(): ~  n = 0 ~  def f(v, r): nonlocal n; n += 1 ~  return f ~ f = make()
def make(): ~  seen = set() ~  return lambda v, r: seen.add(v) ~ f = make()
log = [] ~ def note(into, x): into.append(x) ~ f = lambda v, r: note(x=v, into=log)
log = [] ~ def get(): return log ~ f = lambda v, r: get().append(v)
log = [] ~ def each(): yield from [log] ~ f = lambda v, r: [x.append(v) for x in each()]
log = [] ~ table = {"a": str, "b": lambda x: log.append(x)} ~ f = lambda v, r: table[v](v)
log = [] ~ f = lambda v, r: re.sub("a", lambda m: log.append(m), v)
log = [] ~ f = lambda v, r: sorted(v, key=lambda x: log.append(x))
log = [] ~ f = functools.partial(lambda into, v, r: into.append(v), log)
log = [] ~ @functools.singledispatch ~ def f(v, r): log.append(v)
log = [] ~ @contextlib.contextmanager ~ def noted(): log.append(1); yield ~ def f(v, r): ~  with noted(): return v
ids = itertools.count() ~ @functools.cache ~ def number(v): return next(ids) ~ f = lambda v, r: number(v)
@functools.cache ~ def seen(): return set() ~ f = lambda v, r: seen().add(v)
@functools.cache ~ def rng(): return random.Random(1) ~ f = lambda v, r: rng().random()
class C: ~  n = 0 ~  def __call__(self, v, r): self.n += 1 ~ f = C()
class C: ~  seen = set() ~  def run(self, v, r): self.note(v) ~  def note(self, v): self.seen.add(v) ~ f = C().run
class C: ~  n = 0 ~  @classmethod ~  def run(cls, v, r): cls.n += 1 ~ f = C.run
class C: ~  n = 0 ~  def __init__(self): type(self).n += 1 ~ f = lambda v, r: C()
class C: ~  n = 0 ~  @property ~  def next(self): self.n += 1 ~ c = C() ~ f = lambda v, r: c.next
class C: ~  def __getitem__(self, k): self.last = k ~ c = C() ~ f = lambda v, r: c[v]
class C: ~  def __contains__(self, k): self.last = k ~ c = C() ~ f = lambda v, r: v in c
class C: ~  def __next__(self): self.n = 1 ~ c = C() ~ f = lambda v, r: next(c)
class C: ~  __slots__ = ("xs",) ~ c = C() ~ c.xs = [] ~ f = lambda v, r: c.xs.append(v)
class C(dict): ~  def __missing__(self, k): self[k] = len(self) ~ c = C() ~ f = lambda v, r: c[v]
class A: ~  def go(self): self.n = 1 ~ class B(A): ~  def go(self): super().go() ~ b = B() ~ f = lambda v, r: b.go()
class C(list): ~  def go(self): super().append(1) ~ c = C() ~ f = lambda v, r: c.go()
class C: ~  def go(self): object.__setattr__(self, "n", 1) ~ c = C() ~ f = lambda v, r: c.go()
class C: ~  def on_a(self): self.n = 1 ~ c = C() ~ f = lambda v, r: getattr(c, "on_" + v)()
class C: ~  @functools.cached_property ~  def seen(self): return set() ~ c = C() ~ f = lambda v, r: c.seen.add(v)
log = [] ~ class C: ~  def __init__(self, xs): self.xs = xs ~ f = lambda v, r: C(log).xs.append(v)
f = lambda v, r: eval(v)
@functools.cache ~ def token(v): return uuid.uuid4().hex ~ f = lambda v, r: token(v)
@functools.lru_cache ~ def f(v, r): return secrets.token_hex()
@functools.cache ~ def f(v, r): return secrets.choice("ab")
@functools.cache ~ def f(v, r): return os.urandom(8)
@functools.cache ~ def f(v, r): return time.time()
def now(): return datetime.datetime.now() ~ @functools.cache ~ def f(v, r): return now()
class C: ~  @functools.cached_property ~  def id(self): return uuid.uuid4() ~ c = C() ~ f = lambda v, r: c.id
""")

UNKNOWN = cases("""
f = lambda v, r: print(v)
f = lambda v, r: print(v, file=sys.stderr)
f = lambda v, r: sys.stderr.write(v)
log = logging.getLogger("x") ~ f = lambda v, r: log.warning("bad %s", v)
f = lambda v, r: logging.info(v)
f = lambda v, r: logging.getLogger("x").info(v)
f = lambda v, r: warnings.warn(v)
f = lambda v, r: time.time()
f = lambda v, r: datetime.datetime.now()
f = lambda v, r: datetime.date.today()
f = lambda v, r: datetime.datetime.fromtimestamp(v)
f = lambda v, r: os.environ["HOME"]
f = lambda v, r: os.environ.get("HOME")
f = lambda v, r: os.getenv("HOME")
f = lambda v, r: uuid.uuid4()
f = lambda v, r: secrets.token_hex()
f = lambda v, r: secrets.choice("ab")
f = lambda v, r: random.Random(v).random()
f = lambda v, r: hash(v)
@functools.cache ~ def f(v, r): return open(v).read()
@functools.cache ~ def g(v): return v ~ f = lambda v, r: g(v) + uuid.uuid4().hex
f = lambda v, r: open(v).read()
f = lambda v, r: ",".join(set(v))
f = lambda v, r: list({v, "a"})
f = lambda v, r: str({v, "a"})
f = lambda v, r: [k for k in r.keys() & {"a", "b"}]
words = {"a", "b"} ~ f = lambda v, r: next(w for w in words if w in v)
f = lambda v, r: v.frobnicate()
thread = threading.current_thread() ~ f = lambda v, r: thread.name
f = lambda v, r: not_defined(v)
context = decimal.Context(prec=5) ~ f = lambda v, r: context.create_decimal(v)
def f(v, r): ~  with decimal.localcontext() as c: c.prec = 3; return +v
lock = threading.Lock() ~ def f(v, r): ~  with lock: return v
def f(v, r): from langdetect import detect; return detect(v)
""")

PURE = cases("""
f = lambda v, r: v.strip().title()
pattern = re.compile("a") ~ f = lambda v, r: pattern.sub(lambda m: m[0].upper(), v)
table = {"a": "b"} ~ f = lambda v, r: table.get(v, v).replace("a", "b")
table = {str(i): [i] for i in range(5000)} ~ f = lambda v, r: table[v][0]
table = collections.defaultdict(lambda: "other", a="b") ~ f = lambda v, r: table[v]
table = {"a": str.upper, "b": lambda x: x * 2} ~ f = lambda v, r: table[r["how"]](v)
words = {"a"} ~ f = lambda v, r: v in words and sorted(words | {v})
base = {"a": 1} ~ def f(v, r): out = dict(base); out["b"] = v; out.update(c=1); return out
base = {"a": 1} ~ def f(v, r): out = base.copy(); out.pop("a"); return {**base, **out}
base = [1] ~ def f(v, r): out = base + [v]; out.append(2); out += [3]; return out
base = [1] ~ def f(v, r): out = base; out = out[:]; out.sort(); return out
base = {"a": []} ~ def f(v, r): out = copy.deepcopy(base); out["a"].append(v)
def f(v, r): ~  seen = set() ~  return [x for x in v if not (x in seen or seen.add(x))]
def f(v, r): ~  n = 0 ~  def bump(): nonlocal n; n += 1 ~  bump() ~  return n
def f(v, r): it = iter(v); return next(it), next(it)
def f(v, r): import re; from math import floor; return re.sub("a", "", v), floor(1.5)
@functools.lru_cache(maxsize=9) ~ def g(v): out = []; out.append(v); return out ~ f = lambda v, r: g(v)
key = b"k" ~ f = lambda v, r: hmac.new(key, v.encode(), hashlib.sha256).hexdigest()
def f(v, r): h = hashlib.md5(); h.update(v); return h.hexdigest()
f = lambda v, r: urllib.parse.urlsplit(v).hostname.lower()
f = lambda v, r: uuid.uuid5(uuid.NAMESPACE_DNS, v).hex
f = lambda v, r: datetime.datetime.fromtimestamp(v, datetime.timezone.utc)
def g(n): return 1 if n < 2 else n * g(n - 1) ~ f = lambda v, r: g(v)
def f(v, r): ~  with contextlib.suppress(ValueError): return int(v)
class Bad(ValueError): pass ~ def f(v, r): raise Bad(v)
class E(enum.Enum): A = "a" ~ f = lambda v, r: E(v).name + E[v].value + E.A.value
P = collections.namedtuple("P", "x y") ~ f = lambda v, r: P(v, 1).x
@dataclasses.dataclass ~ class P: x: int ~ def f(v, r): p = P(1); p.x += 1; return p.x
class C: ~  def __init__(self): self.t = {"a": 1} ~  def __call__(self, v, r): return self.t[v] ~ f = C()
f = functools.partial(lambda v, r, n: v[:n], n=2)
f = max
f = operator.eq
f = str.startswith
f = "{}{}".format
""")


@pytest.mark.parametrize("source", STATEFUL)
def test_state_is_found(source):
    assert judge(source).kind == "stateful"


@pytest.mark.parametrize("source", UNKNOWN)
def test_side_effects_and_surroundings_are_not_state(source):
    behaviour = judge(source)
    assert behaviour.kind == "unknown", behaviour.reason


@pytest.mark.parametrize("source", PURE)
def test_pure(source):
    behaviour = judge(source)
    assert (behaviour.kind, behaviour.reason, behaviour.place) == ("pure", "", None)


@pytest.mark.parametrize(
    "source",
    [
        "rng = np.random.default_rng(1) ~ f = lambda v, r: rng.normal()",
        "np.random.seed ~ f = lambda v, r: np.random.rand()",
        "sums = np.zeros(3) ~ def f(v, r): sums[0] += v",
        "a = np.zeros(3) ~ f = lambda v, r: np.add(a, 1, out=a)",
        "a = np.zeros(3) ~ f = lambda v, r: np.add(a, 1, out=(a,))",
        "a = np.zeros(3) ~ f = lambda v, r: np.add(a, 1, a)",
        "a = np.zeros(3) ~ f = lambda v, r: np.cumsum(v, out=a)",
        "a = np.zeros(3) ~ f = lambda v, r: np.copyto(a, v)",
    ],
)
def test_numpy_state(source):
    pytest.importorskip("numpy")
    assert judge("import numpy as np ~ " + source).kind == "stateful"


def test_reading_an_array_is_not_state():
    source = "import numpy as np ~ a = np.zeros(3) ~ f = lambda v, r: np.add(a, 1, out=np.zeros(3))"
    assert judge(source).kind == "unknown"


def test_config_is_state_only_when_changed():
    assert judge("f = lambda v, r, c: c['xs'].append(v)", {"xs": []}).kind == "stateful"
    assert judge("f = lambda v, r, c: v in c['xs']", {"xs": []}).kind == "pure"


def test_declared_state_is_state():
    (behaviour,) = analyse([(Loaded(lambda row: row["a"], state=object()), "filter")])
    assert (behaviour.kind, behaviour.row_reads) == ("stateful", None)


def test_state_in_another_module_is_found_with_its_line(tmp_path, monkeypatch):
    path = tmp_path / "numbering.py"
    path.write_text("last = 0\ndef take():\n    global last\n    last += 1\n")
    module = ModuleType("numbering")
    exec(compile(path.read_text(), str(path), "exec"), vars(module))
    monkeypatch.setitem(sys.modules, "numbering", module)
    behaviour = judge("import numbering ~ f = lambda v, r: numbering.take()")
    assert behaviour.reason == "assigns to the global `last`"
    assert behaviour.place == Place(str(path), 4, text="    last += 1")


def test_a_module_of_the_user_that_is_not_loaded_yet_may_keep_state(tmp_path, monkeypatch):
    (tmp_path / "late_helper.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    assert judge("def f(v, r): import late_helper; return late_helper.go(v)").kind == "stateful"


@pytest.mark.parametrize(
    "source",
    cases("""
n = 0 ~ def write(r): global n; n += 1 ~ read = lambda r: n
s = set() ~ write = lambda r: s.add(1) ~ read = lambda r: 1 in s
s = [] ~ alias = {"s": s} ~ write = lambda r: s.append(1) ~ read = lambda r: json.dumps(alias)
s = [] ~ deep = [[[s]]] ~ write = lambda r: s.append(1) ~ read = lambda r: len(deep[0][0][0])
class C: n = 0 ~ c = C() ~ def write(r): C.n += 1 ~ read = lambda r: c.n
def make(): ~  n = 0 ~  def write(r): nonlocal n; n += 1 ~  return write, lambda r: n ~ write, read = make()
"""),
)
def test_reading_what_another_function_changes_is_state(source):
    made = define(source + " ~ limit = 3 ~ other = lambda r: r['a'] < limit")
    read, write, other = ((Loaded(made[name]), "filter") for name in ("read", "write", "other"))
    assert [it.kind for it in analyse([read, write, other])] == ["stateful", "stateful", "pure"]
    assert analyse([read])[0].kind == "pure"


def test_nothing_of_the_user_is_run():
    made = define("""
calls = []
class Spy:
    def __getattr__(self, name): calls.append(name)
    def __eq__(self, other): calls.append("eq")
    def __bool__(self): calls.append("bool")
    @property
    def size(self): calls.append("size")
spy = Spy()
def make(held): return lambda v, r: (held.size, spy.other, spy == v, not spy)
f = make(spy)
""")
    assert analyse([(Loaded(made["f"]), "field")])[0].kind == "stateful"
    assert made["calls"] == []


@pytest.mark.parametrize(
    "source", ["async def f(v, r):\n async for it in v: pass", "def f(v, r):\n class Local: pass"]
)
def test_what_cannot_be_followed_gets_the_most_cautious_answer(source):
    (it,) = analyse([(Loaded(define(source)["f"]), "field")])
    assert (it.kind, it.row_reads, it.changes_row) == ("stateful", None, True)
