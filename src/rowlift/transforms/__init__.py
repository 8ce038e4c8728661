"""The built-in transforms and filters: plain Python, lifted like any user's function.

Every module here is imported to look any entry up, so each imports what is heavy only in set-up.
"""

MODULES = (
    "text",
    "regex",
    "arithmetic",
    "two_fields",
    "casting",
    "dates",
    "privacy",
    "fields",
    "json_text",
    "lookup",
    "records",
    "conditions",
    "dedupe",
    "inline",
)
