"""Windows in plain Python, and random readings to put in them. Times are whole seconds."""

import math
import statistics
from collections import defaultdict
from datetime import UTC, datetime

EPOCH = 1_700_000_000
FIELDS = {
    "n": "count",
    "values": {"count": "v"},
    "sum": {"sum": "v"},
    "mean": {"mean": "v"},
    "low": {"min": "v"},
    "top": {"max": "v"},
    "first": {"first": "v"},
    "last": {"last": "v"},
}
HOLDING = {
    "kinds": {"count_distinct": "v"},
    "median": {"median": "v"},
    "list": {"list": "v"},
    "ids": {"code": "def transform(rows): return [row['id'] for row in rows]"},
}
SHAPES = [
    {"size": 10},
    {"size": 7, "wait": 5},
    {"size": 10, "every": 5, "wait": 3},
    {"size": 10, "every": 4},
    {"gap": 3},
    {"gap": 4, "wait": 9},
]
VALUES = [
    [1, 2, 3, None],
    [0.1, 1e16, -1e16, 3e-9, None],
    [10**30, -(10**30), 2**63 - 1, 7],
    [1, 1.0, 0.5, 2**53 + 1, -0.0, None],
]


def step(shape, fields=FIELDS, by="k"):
    window = {"time": "t"} | {key: f"{seconds}s" for key, seconds in shape.items()}
    return {"name": "windows", "aggregate": {"by": by, "window": window, "fields": fields}}


def readings(draw, count):
    """A little out of order, with some far behind. One key has half of them."""
    values, keys = draw.choice(VALUES), draw.choice([["a", "b", "c"], [1, 1.0, "1", None]])
    behind = [0] * 12 + [1, 2, 3, 5, 8, 40]
    return [
        {
            "id": n,
            "k": draw.choice(["hot", draw.choice(keys)]),
            "t": EPOCH + n - draw.choice(behind),
            "v": draw.choice(values),
        }
        for n in range(count)
    ]


def record_of(start, end, rows, fields):
    rows = sorted(rows, key=lambda row: row["id"])
    values = [row["v"] for row in rows if row["v"] is not None]
    total = math.fsum(values) if any(type(it) is float for it in values) else sum(values)
    found = {"n": len(rows), "values": len(values), "kinds": len(set(values)), "list": values}
    found["ids"] = [row["id"] for row in rows]
    if values:
        found |= {"sum": total, "mean": total / len(values), "median": statistics.median(values)}
        found |= {"low": min(values), "top": max(values), "first": values[0], "last": values[-1]}
    start, end = (datetime.fromtimestamp(it, UTC).isoformat() for it in (start, end))
    bounds = {"k": rows[0]["k"], "window_start": start, "window_end": end}
    return bounds | {name: found.get(name) for name in fields}


def spans_of(time, shape):
    if "gap" in shape:
        return [(time, time + shape["gap"])]
    size, every = shape["size"], shape.get("every", shape["size"])
    starts = range(time - time % every, time - size, -every)
    return [(it, it + size) for it in reversed(starts)]


def met(windows, span, shape):
    """The windows that a record's span joins."""
    if "gap" in shape:
        return [it for it in windows if it[0] < span[1] and span[0] < it[1]]
    return [span] if span in windows else []


def put(windows, row, shape):
    for span in spans_of(row["t"], shape):
        near = met(windows, span, shape)
        rows = [row, *(other for it in near for other in windows.pop(it))]
        windows[min(it[0] for it in [span, *near]), max(it[1] for it in [span, *near])] = rows


def finite(rows, shape, fields=FIELDS):
    """Every window, in order of first appearance."""
    groups = defaultdict(dict)
    for row in rows:
        put(groups[row["k"]], row, shape)
    windows = [(*span, its) for group in groups.values() for span, its in group.items()]
    windows.sort(key=lambda it: (min(row["id"] for row in it[2]), it[0]))
    return [record_of(*it, fields) for it in windows]


def endless(rows, shape, fields=FIELDS):
    """The closed windows, the late records' ids, and how many windows are open. None goes idle."""
    groups, members, closed = defaultdict(dict), defaultdict(set), defaultdict(lambda: -math.inf)
    times, wait, written, late = defaultdict(lambda: -math.inf), shape.get("wait", 0), [], []

    def has_passed(devices, end):
        return all(times[it] >= end + wait for it in devices)

    for row in rows:
        key, device, (span, *_) = row["k"], row.get("device"), spans_of(row["t"], shape)
        reopens = span[0] < closed[key] if "gap" in shape else span[1] <= closed[key]
        is_new = not met(groups[key], span, shape)
        if reopens or (is_new and has_passed({device, *members[key]}, span[1])):
            late.append(row["id"])
            continue
        put(groups[key], row, shape)
        members[key].add(device)
        times[device] = max(times[device], row["t"])
        due = []
        for key, windows in groups.items():
            for span in sorted(it for it in windows if has_passed(members[key], it[1])):
                due.append((*span, windows.pop(span)))
                closed[key] = span[1]
            if not windows:
                members[key].clear()
        due.sort(key=lambda it: (it[1], min(row["id"] for row in it[2])))
        written += [record_of(*it, fields) for it in due]
    return written, late, sum(map(len, groups.values()))
