"""Lengths of time as people write them in settings, such as `30s` and `1h30m`."""

import re

SECOND = 10**9
EXAMPLES = "30s, 15m, 8h, 1d or 1h30m"

_UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND}
_UNITS |= {"d": 24 * _UNITS["h"], "w": 7 * 24 * _UNITS["h"]}
_PART = "([0-9]{1,18})(ns|us|ms|s|m|h|d|w)"


def nanoseconds_in(text: str) -> int | None:
    """The duration that the text spells, or None if it spells none that fits in 64 bits."""
    if not re.fullmatch(f"(?:{_PART}){{1,8}}", text):
        return None
    total = sum(int(count) * _UNITS[unit] for count, unit in re.findall(_PART, text))
    return total if total < 2**63 else None
