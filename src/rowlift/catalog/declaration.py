"""An entry is declared once. Validation, `rowlift describe` and the reference derive from that."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any, Literal

from msgspec import Struct

from rowlift.catalog.parameters import (
    BadParameter,
    Default,
    Parameter,
    check_names,
    convert,
    parameters_of,
)
from rowlift.catalog.paths import path_from
from rowlift.catalog.pointing import parameter_place
from rowlift.catalog.values import FieldName, Path, value_type
from rowlift.catalog.versions import Version, version_text
from rowlift.model import secrets
from rowlift.model.errors import PipelineError, Place
from rowlift.model.functions import Role

Use = Role | Literal["source", "destination", "format", "transformation"]


class Kind(Struct, frozen=True):
    """Where an entry stands in a pipeline."""

    space: str
    """Keys are unique within a space, so a transform and a filter may share one."""
    noun: str
    key: str
    """The YAML key, in a step or in the pipeline, under which the entry is written."""


KINDS: dict[Use, Kind] = {
    "field": Kind("transform", "field transform", "fields"),
    "record": Kind("transform", "record transform", "transformer"),
    "payload": Kind("transform", "payload transformer", "transformer"),
    "condition": Kind("filter", "condition", "when"),
    "filter": Kind("filter", "record filter", "filter"),
    "source": Kind("source", "source", "input"),
    "destination": Kind("destination", "destination", "output"),
    "format": Kind("format", "format", "format"),
    "transformation": Kind("transformation", "ready transformer", "transformation"),
}

FIELD = Parameter(
    "field", value_type(FieldName), "The field that a `filter` step tests.", annotation=FieldName
)
"""What a condition takes, besides its own parameters, when it filters whole records."""
GENERATOR = "function"
"""The key of the source that runs a generator of the user's."""
INCREMENTAL = Parameter(
    "incremental",
    value_type(bool),
    "Whether the generator's `state` is saved, for the next run to go on from.",
    Default(False),
    bool,
)


class Rejected(Struct, frozen=True):
    """An example's result that says that the record is rejected with this code."""

    code: str


class Example(Struct, frozen=True):
    """`given` is a value; a record for entries that take one; a list of records for `dedupe`.

    For a payload transformer, `given` and `gives` are messages.
    """

    title: str
    given: Any
    parameters: dict[str, Any] = {}
    gives: Any = None
    row: dict[str, Any] = {}
    """The record's other fields."""
    files: dict[str, str] = {}


class Declaration(Struct, frozen=True, kw_only=True):
    key: str
    use: Use
    version: Version = (1, 0, 0)
    description: str = ""
    parameters: tuple[Parameter, ...] = ()
    open_ended: bool = False
    """Whether undeclared parameters pass, as for a plugin whose spec has no `config`."""
    location: str
    """A built-in's module, or the path of a plugin's code."""
    envelope: bool = False
    facts: dict[str, str] = {}
    """What a plugin says about itself: name, licence, author and so on."""
    examples: tuple[Example, ...] = ()
    suffixes: tuple[str, ...] = ()
    """For a format, how the names of its files end."""

    function: Callable[..., Any] | None = None
    """The entry's function. None where the code is the user's, which only a worker loads."""
    on_paths: Callable[..., Any] | None = None
    """Used in place of `function` if a field is named by a path, which is slower to analyse."""
    check: Callable[[Any], object] | None = None
    """Raises BadParameter for values that do not go together. It has no side effects."""
    setup: Callable[[Any], Any] | None = None
    """Turns the parameters into the function's `config`, once, in the worker."""
    observer: Callable[[Any], Callable[..., None] | None] | None = None
    """Gives `Loaded.observe`, if this `config` needs one."""
    keyed: bool = False
    """Whether `setup` puts a `KeyedState` in the config, as `state`. Such entries change no row."""
    edits: bool = False
    conceals: bool = False
    """Whether the entry hides or drops its field or, for a transformation, the fields it names."""
    drops_others: Callable[[dict[str, Any]], bool] | None = None
    """Tells from the written parameters whether the entry drops every field they do not name."""
    stateless: bool = False
    """Whether no call affects another, although the config holds what looks like state."""
    optional: bool = False
    """Whether the whole input may lack the fields that its parameters name."""
    messages: bool = False
    """Whether a connector deals in messages. Its function then takes its config and a `Site`."""
    calls_out: bool = False
    """Whether a payload transformer uses the network, which a preview or a test must not."""
    on_batches: Callable[..., Any] | None = None
    """What is called with a list of messages in place of the function, if `batch` is set."""

    @property
    def is_plugin(self) -> bool:
        return os.path.isabs(self.location)

    @property
    def label(self) -> str:
        return f"{self.key}@{version_text(self.version)}"

    def parameters_for(self, use: Use) -> tuple[Parameter, ...]:
        return self.parameters if use == self.use else (FIELD, *self.parameters)

    def fields_named(self, use: Use, written: Mapping[str, Any]) -> tuple[str, ...]:
        names: list[str] = []
        for parameter in self.parameters_for(use):
            if value := written.get(parameter.name):
                if parameter.annotation is FieldName:
                    names.append(parameter.type.read(value))
                elif parameter.annotation == tuple[FieldName, ...]:
                    names.extend(parameter.type.read(value))
        return tuple(secrets.resolve(name) for name in names if not secrets.names(name))

    def verify(
        self, use: Use, written: Mapping[str, Any], folder: str, *, may_idle: bool = False
    ) -> None:
        """Check the parameters, except for the values that hold a secret."""
        plain = {name: it for name, it in written.items() if not secrets.names({name: it})}
        declared = self.parameters_for(use)
        if not self.open_ended:
            check_names(declared, written)
        known = tuple(it for it in declared if it.name in plain or it.name not in written)
        convert(known, secrets.resolve(plain), may_idle=may_idle)
        if len(plain) == len(written):
            self.configure(use, written, folder)

    def configure(self, use: Use, written: Mapping[str, Any], folder: str) -> dict[str, Any] | None:
        """The parameters with secrets, types and defaults. None if there is nothing to do."""
        if not self.open_ended:
            check_names(self.parameters_for(use), written)
        return self.converted(use, secrets.resolve(dict(written)), folder)

    def converted(self, use: Use, given: Mapping[str, Any], folder: str) -> dict[str, Any] | None:
        """As `configure`, for parameters whose names are checked and secrets filled in."""
        declared = self.parameters_for(use)
        config = convert(declared, given)
        if config is not None:
            for parameter in declared:
                if parameter.annotation is Path and parameter.name in config:
                    config[parameter.name] = path_from(folder, config[parameter.name])
            if self.check:
                self.check(config)
        return config

    @contextmanager
    def blamed(self, place: Place | None) -> Iterator[None]:
        """Report what is wrong with the parameters at `place`, where the entry is used."""
        try:
            yield
        except BadParameter as error:
            more = f"see every parameter, run: rowlift describe {self.key}"
            fix = f"{error.fix}. To {more}" if error.fix else f"to {more}"
            cause = secrets.redact(f"{self.label} {error.cause}")
            raise PipelineError(
                cause, secrets.redact(fix), parameter_place(place, error.name)
            ) from None
        except PipelineError as error:
            raise PipelineError(error.cause, error.fix, error.place or place) from None


def declare(
    key: str,
    use: Use,
    function: Callable[..., Any],
    *examples: Example,
    parameters: tuple[Parameter, ...] | None = None,
    **details: Any,
) -> Declaration:
    """A built-in, which the function's docstring describes.

    Its parameters are the keys of the `config` that `setup` takes or, without one, the function.
    """
    if parameters is None:
        config = details.get("setup", function).__annotations__.get("config")
        parameters = parameters_of(config) if config else ()
    lines = (function.__doc__ or "").strip().splitlines()
    return Declaration(
        key=key,
        use=use,
        description="\n".join(line.strip() for line in lines),
        parameters=parameters,
        location=function.__module__,
        function=function,
        examples=examples,
        **details,
    )


def declared_in(module: str) -> list[Declaration]:
    return list(getattr(import_module(module), "ENTRIES", ()))


def entries_in(
    package: ModuleType, key: str | None = None, space: str | None = None
) -> list[Declaration]:
    """The `ENTRIES` of the package's modules, or only those with this key and space.

    Modules are found by listing the package. To spare imports at start-up, its `INDEX` gives the
    keys that a module declares, and its `HELPERS` names the modules and subpackages that declare
    nothing. A module in neither is imported unless the index has already led to the key.
    """

    def among(modules: Iterable[str]) -> list[Declaration]:
        entries = (it for name in modules for it in declared_in(f"{package.__name__}.{name}"))
        return [
            it for it in entries if key in (None, it.key) and space in (None, KINDS[it.use].space)
        ]

    found = among(name for name, keys in package.INDEX.items() if key in (None, *keys.split()))
    return found if key and found else found + among(unindexed(package))


def unindexed(package: ModuleType, prefix: str = "") -> Iterator[str]:
    """The modules, at any depth, that neither `INDEX` nor `HELPERS` names."""
    known = {*package.INDEX, *package.HELPERS.split()}
    folder = os.path.join(package.__path__[0], *prefix.split("."))
    for file in sorted(os.listdir(folder)):
        name = file.removesuffix(".py")
        if name.isidentifier() and not name.startswith("__") and prefix + name not in known:
            if name != file:
                yield prefix + name
            elif os.path.isdir(os.path.join(folder, name)):
                yield from unindexed(package, f"{prefix}{name}.")
