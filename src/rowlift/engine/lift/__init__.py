"""Runs plain Python functions on whole columns, and marks the rows where it cannot vouch.

The lifter interprets a function's syntax tree once per table, with columns for values and masks
for control flow. Lifting is the same walk over no rows, which enters every branch.
"""

from rowlift.engine.lift.errors import NotLiftable
from rowlift.engine.lift.kernel import Kernel, lift_field, lift_filter, lift_record
from rowlift.engine.lift.results import Outcome

__all__ = ["Kernel", "NotLiftable", "Outcome", "lift_field", "lift_filter", "lift_record"]
