"""Vendors' clients, which are extras and are imported on first use."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rowlift.model.errors import PipelineError


def install_fix(extra: str) -> str:
    return f"in rowlift's clone, run: pip install '.[{extra}]'"


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the import of an extra's library, so that its absence says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise PipelineError(
            f"this needs the Python package {error.name}, which is not installed",
            install_fix(extra),
        ) from None
