"""The ready transformers. Each takes a file's records and yields the lines of the result.

The supervisor imports a module to check its options, so heavy imports wait for set-up. A module
that names fields has `check_columns(config, format, columns)`, which raises RunError.
"""

# INDEX only speeds up look-ups, so a new module need not be listed. See `entries_in`.
INDEX = {
    "framing": "JsonArray CsvHeader UpperCase",
    "fixed_width": "FixedWidth",
    "encryption": "EncryptFields DecryptFields",
}
HELPERS = "cells"
