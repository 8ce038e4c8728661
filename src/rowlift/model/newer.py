"""The order of the values of `newer_by`, in any kind of table."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from rowlift.model.errors import Invalid, Problem

_DAY = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
OLDER = Problem(None, "older", "its row is newer")


def unordered(field: str) -> Problem:
    cause = f'newer_by cannot order "{field}"; type it as a number or a date in a schema'
    return Problem(field, "unordered", cause)


def is_older(new: Any, held: Any) -> bool:
    """Compare in Python, where text may spell a decimal or a time. Raises Invalid."""
    try:
        return held is not None and bool(_order(new) < _order(held))
    except (TypeError, ArithmeticError):
        cause = "newer_by cannot compare this value with the one in its row; mend one of them"
        raise Invalid.because("unordered", cause) from None


def _order(value: Any) -> Any:
    return (moment_in(value) or Decimal(value)) if isinstance(value, str) else value


def moment_in(text: str) -> datetime | None:
    with suppress(ValueError):
        if _DAY.match(text):
            moment = datetime.fromisoformat(text)
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
