"""Which objects an address stands for: one, those under a prefix, or those that match a glob."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice, takewhile
from typing import Any

from rowlift.io.connectors.name_patterns import TABLE_LOGS, WILDCARD, a_table
from rowlift.io.files.objects import describe, failures, located, split
from rowlift.io.net.buckets import BucketError, answers

_MOST_LOG_FILES = 5000


def root_of(address: str) -> str:
    """The prefix, or the fixed start of a glob."""
    parts = address.rstrip("/").split("/")
    return "/".join(takewhile(lambda part: not WILDCARD.search(part), parts))


def objects_at(address: str, listing: dict[str, Any]) -> list[str] | None:
    """The objects under a prefix or a glob. None if the address names one object.

    `listing` gains what the store says of each, by address.
    """
    key = split(address)[2]
    bucket = "/".join(address.split("/")[:3])
    with failures("read", address):
        if key and not key.endswith("/") and (about := _object(address)):
            listing[address] = about
            return None
        store, parts = located(address)[0], list(filter(None, key.split("/")))
        fixed = root_of(address).split("/")[3:]
        pattern = parts[len(fixed) :]
        names = {it["path"]: it for it in _listed(store, fixed)}
    found = [name for name in names if _matches(pattern, name.split("/")[len(fixed) :])]
    with failures("read", address):
        _refuse_tables(bucket, found, [*names, *_logs_above(store, fixed)] if found else [])
    listing.update({f"{bucket}/{name}": names[name] for name in found})
    return [f"{bucket}/{name}" for name in found]


def _object(address: str) -> dict[str, Any] | None:
    try:
        found = describe(address)
    except BucketError as failure:
        # Permissions that are granted by object name need not cover a prefix or a pattern.
        if failure.denied and WILDCARD.search(address):
            return None
        raise
    return found if found and not _is_marker(found) else None


def _is_marker(about: dict[str, Any]) -> bool:
    """Whether an object is an empty folder marker, as consoles, Hadoop and Azure make."""
    return about["size"] == 0 and "." not in about["path"].rpartition("/")[2]


def _listed(store: Any, prefix: Sequence[str]) -> Iterator[dict[str, Any]]:
    with answers():
        for page in store.list("/".join(prefix) or None, chunk_size=1000):
            yield from (it for it in page if not _is_marker(it))


def _matches(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """Match as a glob does. A matching folder stands for everything in it that is not hidden."""
    if not parts:
        return False
    if not pattern:
        return not any(part.startswith(".") for part in parts)
    visible = not parts[0].startswith(".")
    if pattern[0] == "**":
        return _matches(pattern[1:], parts) or (visible and _matches(pattern, parts[1:]))
    if not ((visible or pattern[0].startswith(".")) and fnmatchcase(parts[0], pattern[0])):
        return False
    return len(pattern) == len(parts) == 1 or _matches(pattern[1:], parts[1:])


def _logs_above(store: Any, prefix: Sequence[str]) -> Iterator[str]:
    for depth in range(len(prefix)):
        for log, most in ("_delta_log", 1), ("metadata", _MOST_LOG_FILES):
            try:
                yield from (
                    it["path"] for it in islice(_listed(store, [*prefix[:depth], log]), most)
                )
            except BucketError as failure:
                if not failure.denied:
                    raise


def _refuse_tables(bucket: str, found: Sequence[str], known: Sequence[str]) -> None:
    tables = {}
    for name in (it for it in known if "_delta_log/" in it or it.endswith(".metadata.json")):
        *above, folder, file = ["", *name.split("/")]
        for log, kind in TABLE_LOGS.items():
            if folder == log or fnmatchcase(f"{folder}/{file}", log):
                tables["/".join([*above, ""])] = kind
    for table, kind in tables.items():
        if any(f"/{name}".startswith(table) for name in found):
            raise a_table(kind, bucket + table.rstrip("/"))
