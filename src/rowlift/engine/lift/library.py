"""The standard functions and classes that the lifter may ask CPython to call.

Each changes nothing, and depends only on its arguments. Each also takes a time in proportion to
them, because no timeout watches a kernel. That rules out `re`, `difflib`, `pbkdf2_hmac` and `**`.
They are known by where they were defined, so that a replacement is not mistaken for one.
"""

from __future__ import annotations

import os
import re
import sys
from functools import cache, lru_cache
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

from rowlift.engine.analysis.library import is_library_file, module_of

_ADDRESS = r"ipaddress\.IPv[46]Address"
_VALUES = rf"zoneinfo\.ZoneInfo|uuid\.UUID|{_ADDRESS}"
_HASH = r"hashlib\.HASH|hmac\.HMAC|blake2\.blake2[bs]"
_URL = r"urllib\.parse\.(Split|Parse|Defrag)Result"
_ALWAYS = re.compile(
    rf"""
    hashlib\.(openssl_)?(md5|sha[0-9_]+|new|__hash_new|__py_new|compare_digest)
    | blake2\.blake2[bs] | hmac\.(new|digest) | ({_HASH})\.(hex)?digest | zlib\.(crc|adler)32
    | base64\.\w*b(16|32|32hex|64|85)(en|de)code | binascii\.(crc32|(un)?hexlify|[ab]2[ab]_hex)
    | json\.(loads|dumps) | html\.(un)?escape | shlex\.quote
    | urllib\.parse\.(url(un)?(split|parse)|url(join|encode|defrag)|parse_qsl?|(un)?quote\w*)
    | urllib\.parse\._?(Split|Parse|Defrag)Result(Base)?\.geturl
    | uuid\.(uuid[35]|UUID) | zoneinfo\.ZoneInfo | ipaddress\.ip_(address|network) | {_ADDRESS}
    | posixpath\.(basename|dirname|splitext|split|join|normpath)
    | statistics\.(f?mean|median|p?stdev) | builtins\.(bytes\.fromhex|int\.(from|to)_bytes)
    | builtins\.str\.encode
    | pandas\.(core\.dtypes\.missing\.)?(is|not)na
    """,
    re.VERBOSE,
)
_ON_OBJECTS = re.compile(
    r"""
    operator\.(add|sub|truediv|floordiv|mod|and_|or_|xor|rshift|neg|pos|[lg][te]|eq|ne|contains)
    | operator\.getitem
    | builtins\.(len|bool|str|repr|int|float|format|abs|hex|divmod|sorted|list|tuple|dict)
    | builtins\.(min|max|sum|any|all|str\.(join|format)|(list|tuple)\.(count|index))
    | builtins\.dict\.(get|keys|values|items|copy)
    | builtins\.bytes\.(hex|decode|[lr]?strip|lower|upper|replace|(starts|ends)with|r?split|join)
    | datetime\.(datetime|date|time|timedelta)(\.(?!now|today|utc(now|from)|_)\w+)?
    | decimal\.Decimal
    """,
    re.VERBOSE,
)
_CONSTANTS = re.compile(rf"{_VALUES}|ipaddress\.IPv[46]Network")
# A network can be looped over without end, and a decimal can have any exponent.
_DATA = re.compile(
    rf"""
    builtins\.(dict(_keys|_values|_items)?|list|tuple|bytes|int)
    | datetime\.(datetime|time|timedelta|timezone) | {_VALUES} | {_HASH} | {_URL}
    """,
    re.VERBOSE,
)
_CACHED = type(cache(len))
_NAMED = (FunctionType, BuiltinFunctionType, MethodDescriptorType, WrapperDescriptorType, _CACHED)

MEMBERS: dict[str, Any] = {}
"""The functions and classes that have been met, by name, for the primitives that need one."""


def qualified_name(thing: Any) -> str:
    """The module and name with which a library defined a function or class, or else ""."""
    # Hashing an object of the user's could run their code.
    return _qualified_name(thing) if type(thing) in (*_NAMED, type) else ""


@lru_cache(maxsize=4096)
def _qualified_name(thing: Any) -> str:
    own = thing.__wrapped__ if type(thing) is _CACHED else thing
    if type(own) is FunctionType:
        # `functools.wraps` copies a function's names, but not its globals or its code.
        module, name = str(own.__globals__.get("__name__")), own.__code__.co_qualname
        file = own.__code__.co_filename
    else:
        owner = getattr(own, "__objclass__", None) or getattr(own, "__self__", None)
        if not (owner is None or isinstance(owner, type | ModuleType)):
            return ""
        module = module_of(owner if isinstance(owner, type) else own)
        name = getattr(own, "__qualname__", "")
        file = getattr(sys.modules.get(module), "__file__", None) or "<frozen>"
    installed = f"-packages{os.sep}" in file
    if not is_library_file(file) or installed is not (module.partition(".")[0] == "pandas"):
        return ""
    MEMBERS[f"{module}.{name}"] = thing
    return f"{module}.{name}"


def is_mapped(function: Any) -> bool:
    """Whether the function is called for each value wherever it has no other form."""
    return bool(_ALWAYS.fullmatch(qualified_name(function)))


def is_mapped_on_objects(function: Any) -> bool:
    """Whether it is called for each value if an argument is of a class that Polars lacks."""
    return bool(_ON_OBJECTS.fullmatch(qualified_name(function)))


def is_constant_class(cls: type) -> bool:
    """Whether its instances never change, and equal those of no built-in class."""
    return bool(_CONSTANTS.fullmatch(qualified_name(cls)))


def is_data_class(cls: type) -> bool:
    """Whether reading one of its instances runs none of the user's code, and changes nothing."""
    return bool(_DATA.fullmatch(qualified_name(cls)))


def short_name(function: Any) -> str:
    """The name that the user would write, such as `hashlib.sha256` or `bytes.hex`."""
    return qualified_name(function).removeprefix("builtins.").replace("openssl_", "")
