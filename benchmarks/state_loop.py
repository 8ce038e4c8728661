"""The peer for steps with state: a loop over orjson, with the function inlined."""

import os
import sys
from datetime import UTC, datetime
from math import fsum

import orjson


def running_mean(lines, write):
    states, loads, dumps, option = {}, orjson.loads, orjson.dumps, orjson.OPT_APPEND_NEWLINE
    for line in lines:
        row = loads(line)
        if (state := states.get(row["device"])) is None:
            state = states[row["device"]] = {}
        state["count"] = count = state.get("count", 0) + 1
        state["total"] = total = state.get("total", 0.0) + row["value"]
        row["mean"] = total / count
        write(dumps(row, option=option))


def windows(lines, write):
    groups, loads = {}, orjson.loads
    for line in lines:
        row = loads(line)
        if (values := groups.get(key := (row["device"], row["time"] // 60))) is None:
            values = groups[key] = []
        values.append(row["value"])
    for (device, minute), values in groups.items():
        row = {
            "device": device,
            "window_start": datetime.fromtimestamp(minute * 60, UTC),
            "window_end": datetime.fromtimestamp(minute * 60 + 60, UTC),
            "n": len(values),
            "mean": fsum(values) / len(values),
            "top": max(values),
        }
        write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))


if __name__ == "__main__":
    job, source, target = sys.argv[1:]
    with open(source, "rb") as lines, open(target, "wb", 1 << 20) as out:
        globals()[job](lines, out.write)
        out.flush()
        os.fsync(out.fileno())
