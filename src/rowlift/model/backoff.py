"""The one policy for how long to wait before trying something again."""

import random

FIRST_WAIT = 0.05
LONGEST_WAIT = 30.0
LONGEST_ASKED = 300.0
"""The longest Retry-After that is honoured, in seconds."""

_jitter = random.SystemRandom().uniform


def backoff(failures: int, after: float | None = None) -> float:
    """The seconds to wait after that many failures in a row."""
    longest = min(FIRST_WAIT * (1 << min(max(failures - 1, 0), 20)), LONGEST_WAIT)
    return max(_jitter(longest / 2, longest), min(after or 0, LONGEST_ASKED))
