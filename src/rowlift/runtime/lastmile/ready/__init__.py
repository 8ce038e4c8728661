"""The ready transformers. Each takes a file's records and yields the lines of the result.

The supervisor imports a module to check its options, so what is heavy waits for set-up. One that
names fields has `check_columns(config, format, columns)`, which raises RunError.
"""

MODULES = ("framing", "fixed_width", "encryption")
