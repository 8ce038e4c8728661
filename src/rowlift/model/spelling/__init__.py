"""How numbers, booleans, dates and times are written as text.

Each `to_` function takes any value, gives null for null or blank text, and raises `Unfit` rather
than lose information. Their column forms are in `rowlift.engine.lift.primitives.parsers`.
"""
