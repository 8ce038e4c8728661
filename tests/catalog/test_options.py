"""Options are declared once. What must repeat them, for type checkers, is held equal here."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from types import NoneType, UnionType
from typing import Union, get_args, get_origin, get_type_hints

import pytest

from rowlift.api.arguments import InputOptions, LimitOptions, OutputOptions
from rowlift.catalog.values import Size, Word
from rowlift.io.formats.options import SHARED
from rowlift.io.formats.registry import FORMATS, file_options
from rowlift.model.specs import Limits, ReadOptions, WriteOptions


def as_argument(annotation):
    """An argument is left out instead of being None, and may be any mapping."""
    if get_origin(annotation) in (Union, UnionType):
        return reduce(or_, (as_argument(it) for it in get_args(annotation) if it is not NoneType))
    if annotation in (Size, tuple[Word, ...]):
        return int | str if annotation is Size else str | Sequence[str]
    annotation = getattr(annotation, "__supertype__", annotation)
    return Mapping[get_args(annotation)] if get_origin(annotation) is dict else annotation


@pytest.mark.parametrize(
    ("mirror", "side", "more"),
    [(InputOptions, ReadOptions, []), (OutputOptions, WriteOptions, ["transformation"])],
)
def test_the_builders_types_are_those_of_the_declared_options(mirror, side, more):
    typed = get_type_hints(mirror)
    for name in more:
        del typed[name]
    assert typed == {name: as_argument(it.annotation) for name, it in file_options(side).items()}


def test_the_builder_has_every_limit():
    sizes = {name: int | str for name in Limits.__struct_fields__ if name.endswith("_bytes")}
    assert get_type_hints(LimitOptions) == get_type_hints(Limits) | sizes


def test_a_suffix_means_one_format_and_an_option_has_one_type():
    suffixes = [suffix for format in FORMATS.values() for suffix in format.suffixes]
    assert len(suffixes) == len(set(suffixes))
    types = {name: it.annotation for side in SHARED.values() for name, it in side.items()}
    for option in (it for format in FORMATS.values() for it in format.own):
        assert types.setdefault(option.name, option.annotation) == option.annotation
