"""What local paths and object addresses share: wildcards, and the logs of table formats."""

import re

from rowlift.model.errors import Place, RunError

WILDCARD = re.compile(r"[*?\[]")
TABLE_LOGS = {
    "_delta_log": "a Delta",
    "metadata/v[0-9]*.metadata.json": "an Iceberg",
    "metadata/[0-9][0-9][0-9][0-9][0-9]-*.metadata.json": "an Iceberg",
}


def a_table(kind: str, folder: str) -> RunError:
    cause = f"this is {kind} table, whose files also hold deleted and replaced rows"
    fix = f"read it with an input of type: {kind.split()[1].lower()}"
    return RunError(cause, fix, Place(folder))
