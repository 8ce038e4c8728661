"""Finding a user's module without importing it, and running user code once per process."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import setcontext
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source, find_spec, module_from_spec
from itertools import count
from types import ModuleType

from rowlift.catalog.paths import shown
from rowlift.catalog.signatures import compiled, padded, place_in, syntax_error
from rowlift.catalog.snapshot import SNAPSHOT
from rowlift.model import secrets
from rowlift.model.decimals import Decimals
from rowlift.model.errors import PipelineError, Place
from rowlift.model.extras import install_fix
from rowlift.model.functions import Code

_EXTRAS = {"langdetect": "langdetect"}
"""The extra of rowlift that installs each optional module."""

_executed: dict[tuple[Code, Place | None], ModuleType] = {}
_aliases: dict[str, str] = {}
_added: list[str] = []
_numbers = count()


def find_module(name: str, folders: Sequence[str] = ()) -> ModuleSpec | None:
    top, *rest = name.split(".")
    spec = PathFinder.find_spec(top, list(folders))
    # Any folder at all passes for a namespace package, so one must not hide a real module.
    if spec is None or spec.origin is None:
        spec = _installed(top) or spec
    for part in rest:
        if spec is None or spec.submodule_search_locations is None:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec


def _installed(top: str) -> ModuleSpec | None:
    try:
        return find_spec(top)
    # The module is loaded but has no spec, as can happen to `__main__`.
    except ValueError:
        return None


def read_code(path: str) -> Code:
    try:
        with open(path, "rb") as file:
            return Code(decode_source(file.read()), path)
    except (OSError, SyntaxError, UnicodeError) as error:
        cause = f"cannot read: {getattr(error, 'strerror', None) or error}"
        raise PipelineError(cause, "save it as a UTF-8 Python file", Place(shown(path))) from None


def execute(code: Code, place: Place | None = None, folder: str | None = None) -> ModuleType:
    """The module that the code makes, one for each `place` where a pipeline gives that code.

    With a `folder`, the code may use `from . import sibling`.
    """
    if (code, place) not in _executed:
        extend_path(code.folders)
        module = ModuleType(f"_rowlift_code_{next(_numbers)}")
        if folder:
            vars(module).update(__file__=code.file, __path__=[folder], __package__=module.__name__)
        vars(module)["__rowlift_source__"] = padded(code)
        program = compiled(code)
        # dataclasses and pickle look a class's module up by name.
        sys.modules[module.__name__] = module
        with failures(None, code):
            exec(program, vars(module))
        _executed[code, place] = module
    return _executed[code, place]


def forget() -> None:
    """Have `execute` run all code again, under the decimal context that a process starts with."""
    setcontext(Decimals().context())
    _executed.clear()
    _aliases.clear()


def extend_path(folders: Sequence[str]) -> None:
    """Add folders to the end of `sys.path`, so a stray `csv.py` cannot replace a real module."""
    if not folders:
        return
    # New folders go before those of earlier pipelines, which may have modules of the same names.
    usual = [folder for folder in sys.path if folder not in _added]
    _added[:] = (folder for folder in dict.fromkeys((*folders, *_added)) if folder not in usual)
    sys.path[:] = usual + _added
    invalidate_caches()


def import_named(name: str, folders: Sequence[str], place: Place | None) -> ModuleType:
    extend_path(folders)
    if name in SNAPSHOT.sources:
        with failures(place, SNAPSHOT.sources[name]):
            return import_module(name)
    top, dot, rest = name.partition(".")
    own, usual = PathFinder.find_spec(top, list(folders)), _installed(top)
    spec = find_module(name, folders)
    code = read_code(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None
    with failures(place, code):
        if own and own.origin and (usual is None or usual.origin != own.origin):
            top = _under_alias(own.origin)
        return import_module(top + dot + rest)


def _under_alias(path: str) -> str:
    """Import a file whose own name is taken, by an installed module or another pipeline's."""
    from importlib.util import spec_from_file_location

    if path not in _aliases:
        spec = spec_from_file_location(f"_rowlift_module_{next(_numbers)}", path)
        assert spec and spec.loader
        sys.modules[spec.name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
        _aliases[path] = spec.name
    return _aliases[path]


@contextmanager
def failures(place: Place | None, code: Code | None = None) -> Iterator[None]:
    """Report an exception from loading user code, at its line in `code` or else at `place`."""
    try:
        yield
    except SyntaxError as error:
        if error.filename and error.filename.endswith(".py"):
            raise syntax_error(read_code(error.filename), error) from None
        raise _failure(error, place, code) from None
    except (Exception, SystemExit) as error:
        raise _failure(error, place, code) from None


def _failure(error: BaseException, place: Place | None, code: Code | None) -> PipelineError:
    trace = error.__traceback__
    while code and trace:
        if trace.tb_frame.f_code.co_filename == code.file:
            place = place_in(code, trace.tb_lineno)
        trace = trace.tb_next
    if isinstance(error, ModuleNotFoundError) and error.name:
        extra = _EXTRAS.get(error.name)
        fix = (
            install_fix(extra)
            if extra
            else "check the name, put it beside the pipeline, or install it where rowlift runs"
        )
        return PipelineError(f'there is no module "{error.name}"', fix, place)
    cause = secrets.redact(f"loading the code raised {type(error).__name__}: {error}")
    return PipelineError(cause, "correct the code that stands outside the function", place)
