"""Steps and tasks, with their transformations."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, Literal, Protocol, Self

from msgspec.structs import replace

from rowlift.api.arguments import Path, caller
from rowlift.api.pipeline import Pipeline, load
from rowlift.api.tasks.builder import Builder, camel_case, checked, written
from rowlift.api.tasks.fields import Count, Field
from rowlift.api.tasks.lowering import GIVEN_MODULE, Lowering, Runnable
from rowlift.config.tasks.reading import Reading, is_enabled
from rowlift.config.tasks.steps import read_step, transformation_in
from rowlift.io.formats.registry import FORMATS
from rowlift.model.errors import PipelineError
from rowlift.model.tasks import PlanSpec, StepSpec, TaskSpec
from rowlift.model.transformation import Transformation

Transformer = str | Callable[..., Any]
"""The name of a class or of a ready transformer, or else a class or a function itself."""

_SNAKE_CASE = {name for format in FORMATS.values() for name in format.options}


class _Transformable(Builder, Runnable, frozen=True):
    _transformer: Callable[..., Any] | None = None

    def enabled(self, enabled: bool = True) -> Self:
        return self._set(enabled=enabled)

    def transformation(
        self,
        transformer: Transformer,
        method: str | None = None,
        *,
        mode: Literal["per-record", "whole-file"] | None = None,
        skip_header: bool = False,
    ) -> Self:
        """Reshapes what is written. With no `mode`, the methods of the class decide."""
        given = None
        if not isinstance(transformer, str):
            if not callable(transformer) or (method and not isinstance(transformer, type)):
                fix = "give a class, the name of one, or a function with no method name"
                raise PipelineError("this is not a transformer", fix, caller())
            given, name = transformer, getattr(transformer, "__name__", "")
            transformer = f"{GIVEN_MODULE}.{name if name.isidentifier() else 'function'}"
        changed = self._set(
            "transformation",
            className=transformer,
            methodName=method or "",
            mode=mode,
            skipHeader=skip_header,
        )
        return replace(changed, _transformer=given)

    def transformation_per_record(
        self, transformer: Transformer, method: str | None = None, *, skip_header: bool = False
    ) -> Self:
        return self.transformation(transformer, method, mode="per-record", skip_header=skip_header)

    def transformation_whole_file(
        self, transformer: Transformer, method: str | None = None
    ) -> Self:
        return self.transformation(transformer, method, mode="whole-file")

    def transformation_options(self, options: Mapping[str, Any] = {}, /, **more: Any) -> Self:
        """Adds to what the transformer is given. Values arrive as text."""
        return self._set("transformation", "options", **{**options, **more})

    def transformation_output(self, path: Path, delete_original: bool = False) -> Self:
        return self._set("transformation", outputPath=path, deleteOriginal=delete_original)

    def enable_transformation(self, enabled: bool | str = True) -> Self:
        return self._set("transformation", enabled=enabled)

    def _transformation(self, lowering: Lowering) -> Transformation | None:
        found = transformation_in(self._node.mapping(), self._node.place.file)
        if not (found and found.class_name and self._transformer):
            return found
        name, place = found.class_name.rpartition(".")[2], found.place or self._node.place
        file = lowering.module_with(self._transformer, name, place)
        return replace(found, folder=os.path.dirname(file))

    def _task(self, lowering: Lowering) -> TaskSpec:
        raise NotImplementedError

    def _plan(self, lowering: Lowering) -> PlanSpec:
        task = self._task(lowering)
        return PlanSpec(name=task.name, tasks=(task,))


class StepMaker(Protocol):
    def __call__(self, name: str, path: Path | None = None, /, **options: Any) -> Step: ...


class Step(_Transformable, frozen=True):
    """One output. By itself, it is also a task of the same name."""

    _pipeline: Pipeline | None = None

    @classmethod
    def maker(cls, format: str) -> StepMaker:
        def make(name: str, path: Path | None = None, /, **options: Any) -> Step:
            """A step that writes to a file, or to a folder of parts if `path` has no suffix."""
            return cls(written(name=name, type=format)).options(**{"path": path, **options})

        return make

    def options(self, **options: Any) -> Self:
        """Any options of a step, such as `header=True` or `save_mode="overwrite"`."""
        own = {key: options.pop(key) for key in _SNAKE_CASE & options.keys()}
        return self._set("options", **own, **camel_case(options))

    def fields(self, *fields: Field) -> Self:
        """Adds fields."""
        return self._add_fields(Field, fields)

    def count(self, count: Count | int) -> Self:
        node = written(records=count) if isinstance(count, int) else checked(count, Count)._node
        return self._put("count", node)

    def pipeline(self, pipeline: Pipeline | Path) -> Self:
        """The records pass through its steps before they are written."""
        return replace(
            self, _pipeline=pipeline if isinstance(pipeline, Pipeline) else load(pipeline)
        )

    def _step(self, lowering: Lowering) -> StepSpec:
        return replace(
            read_step(self._node, {}, "", self._node.place.file, Reading(lenient=False)),
            pipeline=lowering.pipeline(self._pipeline._runner) if self._pipeline else None,
            transformation=self._transformation(lowering),
        )

    def _task(self, lowering: Lowering) -> TaskSpec:
        step = self._step(lowering)
        return TaskSpec(name=step.name, steps=(step,), place=step.place)


class Task(_Transformable, frozen=True):
    """Its transformation is for each step that has none of its own."""

    _steps: tuple[Step, ...] = ()

    def steps(self, *steps: Step) -> Self:
        """Adds steps."""
        return replace(self, _steps=(*self._steps, *(checked(it, Step) for it in steps)))

    def _task(self, lowering: Lowering) -> TaskSpec:
        return TaskSpec(
            name=self._node.require("name").text(),
            steps=tuple(step._step(lowering) for step in self._steps),
            enabled=is_enabled(self._node.mapping()),
            transformation=self._transformation(lowering),
            place=self._node.place,
        )


def task(name: str, *steps: Step) -> Task:
    return Task(written(name=name)).steps(*steps)
