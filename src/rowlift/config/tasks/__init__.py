"""Data Caterer's task, plan and unified files."""

from rowlift.config.tasks.forms import load_plan
from rowlift.config.tasks.types import parse_type

__all__ = ["load_plan", "parse_type"]
