"""What is known of code that is not the user's, which is judged by name rather than read."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections import deque, namedtuple
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from types import FunctionType, MappingProxyType, ModuleType, NoneType
from typing import Any


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SCALARS = (str, int, float, complex, bytes, NoneType, Decimal, date, time, timedelta, range, slice)
MAPPINGS = (dict, MappingProxyType)
SETS = (set, frozenset)
CONTAINERS = (*MAPPINGS, *SETS, list, tuple, deque, bytearray)
# These classes have no public names.
CACHED_FUNCTION: type = type(cache(len))
TUPLE_FIELD: type = type(vars(namedtuple("Pair", "first"))["first"])

CHANGING_METHODS = _words("""
    append appendleft extend extendleft insert add update setdefault subtract pop popleft popitem
    remove discard clear sort reverse rotate move_to_end difference_update intersection_update
    symmetric_difference_update send __next__ __setitem__ __delitem__ __setattr__ __delattr__
    __iadd__ __ior__ __init__
""")
SET_METHODS = _words("union intersection difference symmetric_difference")
READING_METHODS = SET_METHODS | _words("""
    get keys values items copy most_common elements _asdict _replace __getitem__ __enter__
""")
ORDERLESS_METHODS = _words("issubset issuperset isdisjoint __contains__ __len__ __exit__")
CLOCK_METHODS = _words("now today utcnow")
LOCAL_ZONE_METHODS = _words("timestamp astimezone")
SCALAR_METHODS = ORDERLESS_METHODS.union(
    (
        name
        for kind in (*SCALARS, datetime, re.Pattern, re.Match)
        for name, member in vars(kind).items()
        if not name.startswith("_") and callable(member)
    ),
    _words("digest hexdigest geturl substitute safe_substitute total pack unpack unpack_from"),
    _words("tolist"),
)
DATA_METHODS = CHANGING_METHODS | READING_METHODS | SCALAR_METHODS

PURE_MODULES = _words("""
    math cmath re string unicodedata datetime decimal fractions statistics hashlib hmac base64
    binascii json html textwrap urllib.parse ipaddress struct calendar zoneinfo difflib fnmatch
    shlex colorsys sha1 sha2 sha256 sha512 sha3 md5 blake2 pydatetime pydecimal json.decoder
    json.encoder msgspec.json
""")
"""Modules whose functions return new data and change nothing. A C module's `_` is left off."""
OWN_CODECS = ("rowlift.model.spelling.", "rowlift.io.formats.json.codec")
"""rowlift's own modules that are pure, and too long to analyse at the start of every run."""
IMPURE_FUNCTIONS = _words("""
    decimal.localcontext json.dump json.load hashlib.file_digest struct.pack_into
""")
PURE_FUNCTIONS = _words("""
    str int float complex bytes bytearray abs round divmod pow ord chr bin hex oct format repr ascii
    range slice object zlib.crc32 zlib.adler32 uuid.UUID uuid.uuid3 uuid.uuid5 posixpath.basename
    posixpath.dirname posixpath.splitext posixpath.split posixpath.join posixpath.normpath
    bisect.bisect_left bisect.bisect_right codecs.encode codecs.decode contextlib.suppress
    operator.eq operator.ne operator.lt operator.le operator.gt operator.ge operator.truediv
    operator.not_ operator.contains operator.compare_digest copy.deepcopy
    pandas.isna pandas.notna pandas.core.dtypes.missing.isna pandas.core.dtypes.missing.notna
""")
ORDERLESS_FUNCTIONS = _words("len bool any all isinstance issubclass callable hasattr")
SEQUENCE_FUNCTIONS = _words("list tuple sorted reversed iter filter set frozenset")
"""Functions that return a new container of the items of their arguments."""
GATHERING_FUNCTIONS = _words("""
    dict zip enumerate map min max sum next collections.Counter collections.OrderedDict
    collections.defaultdict collections.deque functools.reduce copy.copy operator.add
    operator.mul operator.getitem
""")
"""Functions that may return their arguments or their items, bare or in new containers."""
CHANGING_FUNCTIONS = _words("""
    next setattr delattr heapq.heappush heapq.heappop heapq.heappushpop heapq.heapreplace
    heapq.heapify bisect.insort_left bisect.insort_right operator.setitem operator.delitem
    operator.iadd operator.ior operator.iconcat struct.pack_into numpy.copyto numpy.put
    numpy.place numpy.putmask numpy.put_along_axis numpy.fill_diagonal
""")
"""Functions that change their first argument."""
READING_FUNCTIONS = _words("print warnings.warn pprint.pprint pprint.pformat id hash")
"""Functions that are not pure, but leave their arguments unchanged."""
SETTING_FUNCTIONS = _words("""
    decimal.setcontext locale.setlocale time.tzset calendar.setfirstweekday
    sys.set_int_max_str_digits
""")
"""Functions that change the results of pure functions."""
FRAME_FUNCTIONS = _words("eval exec locals vars breakpoint sys._getframe inspect.currentframe")
"""Functions that reach variables which the bytecode does not name."""

_GENERATORS = ("random", "numpy.random", "faker", "mimesis")
_STATEFUL = ("queue", "asyncio", "multiprocessing", "sqlite3", "csv", "tempfile", "zlib", "mmap")
_HARMLESS = (
    "logging",
    "loguru",
    "structlog",
    "pathlib",
    "thread",
    "threading",
    "requests",
    "httpx",
)
_READS = re.compile(
    r"_*(get|is|has|to|as|find|match|fullmatch|search|sub|split|parse|format|render|encode|decode"
    r"|dump|load|encrypt|decrypt|sign|verify|hash|digest|hexdigest|predict|transform|translate"
    r"|convert|normali[sz]e|locali[sz]e|validate|detect|classify|lookup|tokeni[sz]e|stem|clean"
    r"|lemmati[sz]e|keys|values|items|copy|count|index|call|enter|exit|contains|len)"
    r"(s|all|iter|item)?(_|$)"
)
_REPEATABLE = _words("""
    io json csv tomllib yaml pickle gzip pathlib posixpath genericpath configparser os.getenv
    os._Environ collections types
""")
"""Code that only reads files or the environment, which are the same for every worker."""
_IMMUTABLE_CLASS = 1 << 8
"""The flag of classes written in C."""
_STANDARD_FOLDER = os.path.dirname(os.__file__) + os.sep


def is_a(real: Any, kinds: type | tuple[type, ...]) -> bool:
    """`isinstance`, without asking the object, which could run the user's code."""
    return issubclass(type(real), kinds)


def module_of(real: Any) -> str:
    name = getattr(real, "__module__", None)
    return name.lstrip("_") if isinstance(name, str) else ""


def name_of(function: Any) -> str:
    module, name = module_of(function), getattr(function, "__name__", type(function).__name__)
    return name if module in ("", "builtins") else f"{module}.{name}"


def _under(module: str, packages: tuple[str, ...]) -> bool:
    return f"{module}.".startswith(tuple(f"{package}." for package in packages))


def _modules_of(real: Any) -> list[str]:
    return [module_of(kind) for kind in type(real).__mro__[:-1]]


def is_library_file(path: str) -> bool:
    return path.startswith((_STANDARD_FOLDER, "<frozen")) or f"-packages{os.sep}" in path


def is_library_package(package: str) -> bool:
    return package in sys.stdlib_module_names or package in ("numpy", *_GENERATORS)


def is_own(real: FunctionType | type, packages: set[str]) -> bool:
    """Whether a function or class is the user's, or from the package of an analysed function."""
    if isinstance(real, FunctionType):
        module, path = real.__globals__.get("__name__"), real.__code__.co_filename
    else:
        module = real.__module__
        if real.__flags__ & _IMMUTABLE_CLASS or not isinstance(module, str):
            return False
        loaded = sys.modules.get(module)
        path = (vars(loaded).get("__file__") if isinstance(loaded, ModuleType) else None) or ""
    return str(module).partition(".")[0] in packages or not is_library_file(path)


def is_constant(real: Any) -> bool:
    """Whether the object is immutable and its methods are pure."""
    if is_a(real, (*SCALARS, Enum)) or real is Ellipsis or type(real) is object:
        return True
    module = module_of(type(real))
    if module in PURE_MODULES:
        return not hasattr(type(real), "update") and type(real).__name__ not in _MUTABLE_CLASSES
    return module in ("uuid", "typing")


_MUTABLE_CLASSES = _words("Context SequenceMatcher shlex SRE_Scanner unpack_iterator")


def is_plain_base(kind: type) -> bool:
    """Whether constructing a subclass of this class does no more than store values."""
    return _under(module_of(kind), ("builtins", "abc", "typing", "msgspec", *PURE_MODULES))


def is_generator_module(module: str) -> bool:
    return _under(module, _GENERATORS)


def is_repeatable(dotted: str) -> bool:
    """Whether a call that is not pure is still known to give each process the same result."""
    return _under(dotted, tuple(_REPEATABLE))


def is_console(real: Any) -> bool:
    return any(
        real is stream for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
    )


def state_verb(real: Any) -> str | None:
    """The verb, for a message, for using a stateful object such as an iterator or a file."""
    modules = _modules_of(real)
    if is_console(real) or type(real).__name__ == "SystemRandom":
        return None
    if any(map(is_generator_module, modules)):
        return "draws from"
    if "io" in modules or any(_under(module, _STATEFUL) for module in modules):
        return "uses the open"
    return "advances" if hasattr(type(real), "__next__") else None


def is_harmless(real: Any) -> bool:
    """Whether changes that the object's methods make to it cannot show in any result."""
    if is_a(real, threading.local):
        return False
    return (
        is_console(real)
        or type(real).__name__ in ("Context", "SystemRandom")
        or any(_under(module, _HARMLESS) for module in _modules_of(real))
    )


def only_reads(method: str) -> bool:
    """Guess from its name whether a library's method leaves its object unchanged."""
    return bool(_READS.match(method))
