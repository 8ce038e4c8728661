"""Whether a function is pure, unknown or stateful, and which fields it reads.

The function is never called. Its bytecode is followed with sets of possibilities in place of
objects, into the user's own helpers and classes; a library's code is judged by its name.
Rows are taken to hold plain data.
"""

from rowlift.engine.analysis.behaviour import Behaviour
from rowlift.engine.analysis.verdicts import analyse

__all__ = ["Behaviour", "analyse"]
