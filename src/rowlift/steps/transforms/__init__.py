"""The built-in transforms and filters: plain Python, lifted like any user's function.

The supervisor imports a module to check its parameters, so what is heavy waits for set-up.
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
    "payloads.cbor",
    "payloads.metadata",
    "payloads.patch",
    "payloads.structs",
    "payloads.encodings",
    "payloads.calls",
    "payloads.location",
)
