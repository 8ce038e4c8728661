"""Everyday cleaning functions in many styles, each with sample rows.

The corpus is model-written, and was written before the lifter and without regard to what lifts.
It measures the lifter, so a function is never changed to make it lift. Some have the bugs that
such functions have, and raise on a null or a dirty value.
"""

from . import addresses, codes, contacts, dates, devices, money, names, text
from .case import Case

CASES: list[Case] = [
    case
    for subject in (names, contacts, addresses, money, dates, codes, text, devices)
    for case in subject.sample.cases
]

__all__ = ["CASES", "Case"]
