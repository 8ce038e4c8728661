"""What builders share while they are turned into specs, and running the result."""

from __future__ import annotations

import os
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

from rowlift import generate
from rowlift.api.arguments import Path, caller
from rowlift.api.running import Runner
from rowlift.api.shipping import Bundle, Live
from rowlift.catalog import Catalog
from rowlift.catalog.document import quoted, suggest
from rowlift.model.errors import PipelineError, Place
from rowlift.model.specs import PipelineSpec
from rowlift.model.tasks import PlanSpec

if TYPE_CHECKING:
    import polars as pl

Plugins = Path | Sequence[Path]
Now = datetime | str | None

GIVEN_MODULE = "given"


class Lowering:
    def __init__(self, stack: ExitStack, plugins: Plugins) -> None:
        self._stack = stack
        folders = [plugins] if isinstance(plugins, str | os.PathLike) else plugins
        self._plugins = tuple(map(os.path.abspath, folders))
        self._live: Live = {}
        self._places: dict[int, Place] = {}

    def pipeline(self, runner: Runner) -> PipelineSpec:
        self._live |= runner.live
        self._places |= runner.places
        self._plugins += runner.plugins
        return runner.spec

    def catalog(self) -> Catalog:
        return Runner(PipelineSpec(""), self._live, self._places, self._plugins)._catalog()

    def module_with(self, transformer: Callable[..., Any], name: str, place: Place) -> str:
        """Write a module that defines the transformer as a class, for a worker to find."""
        pickled = pickle.dumps(Bundle.of({0: transformer}, {0: place}))
        found = f"__import__('pickle').loads({pickled!r}).function(0)"
        if not isinstance(transformer, type):
            found = f"type({name!r}, (), {{'transform': staticmethod({found})}})"
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="rowlift-"))
        with open(os.path.join(folder, f"{GIVEN_MODULE}.py"), "w", encoding="utf-8") as file:
            file.write(f"{name} = {found}\n")
        return file.name


class Runnable:
    """A step, a task or a plan."""

    __slots__ = ()

    def _plan(self, lowering: Lowering) -> PlanSpec:
        raise NotImplementedError

    @contextmanager
    def _lowered(self, plugins: Plugins = ()) -> Iterator[tuple[PlanSpec, Catalog]]:
        with ExitStack() as stack:
            lowering = Lowering(stack, plugins)
            yield self._plan(lowering), lowering.catalog()

    def check(self, *, plugins: Plugins = ()) -> list[str]:
        """Raise PipelineError for a mistake, or return the warnings. Nothing is generated."""
        with self._lowered(plugins) as (plan, catalog):
            return generate.check(plan, catalog)

    def run(
        self,
        *,
        seed: int | None = None,
        now: Now = None,
        workers: int | None = None,
        max_rejects: int | str | None = None,
        plugins: Plugins = (),
    ) -> generate.GenerationReport:
        """Write and transform each step's files, as `rowlift generate` does."""
        if workers is not None and workers < 1:
            raise PipelineError("workers must be 1 or more", "or leave it out", caller())
        with self._lowered(plugins) as (plan, catalog):
            report = generate.run(
                plan, catalog, seed=seed, now=now, workers=workers, max_rejects=max_rejects
            )
        _warn(report.warnings)
        return report

    def frame(
        self,
        step: str | None = None,
        *,
        limit: int | None = None,
        seed: int | None = None,
        now: Now = None,
    ) -> pl.DataFrame:
        """A step's records as `run` generates them, before any pipeline. Nothing is written."""
        with self._lowered() as (plan, _), generate.open_dataset(plan, seed, now) as dataset:
            names = [it.name for _, it in dataset.steps]
            found = [at for at, name in enumerate(names) if step in (None, name)]
            if len(found) != 1:
                cause = "there is more than one step" if found else "there is no enabled step"
                cause += f" called {quoted(step)}" if step else ""
                raise PipelineError(cause, suggest(step or "", names), caller())
            total = dataset.records(found[0]).count
            frame = dataset.rows(found[0], 0, total if limit is None else min(max(limit, 0), total))
        _warn(dataset.warnings)
        return frame

    def records(
        self,
        step: str | None = None,
        *,
        limit: int | None = None,
        seed: int | None = None,
        now: Now = None,
    ) -> list[dict[str, Any]]:
        """The records of `frame`, as dicts."""
        return self.frame(step, limit=limit, seed=seed, now=now).to_dicts()


def _warn(texts: Iterable[str]) -> None:
    for text in texts:
        warnings.warn(text, stacklevel=3)
