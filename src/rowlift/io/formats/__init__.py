"""File formats. Python code defines each one; a fast codec vouches for a chunk or declines it."""

# INDEX only speeds up look-ups, so a new module need not be listed. See `entries_in`.
INDEX = {
    "standard": """
        csv tsv fixed jsonl json cbor parquet arrow avro orc xml xlsx xls xlsb ods
        lines messages console rejects
    """
}
HELPERS = """
    arrow avro blank_rows
    captures cbor cell_grid cells column_limit console content_types declaration
    delimited fixed header json kafka_parts lines message_lines messages moments options
    provenance registry text_frame text_table xlsx xml
"""
