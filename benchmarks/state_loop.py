"""The peer for steps with state: a loop over orjson, with the function inlined."""

import os
import sys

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


if __name__ == "__main__":
    job, source, target = sys.argv[1:]
    with open(source, "rb") as lines, open(target, "wb", 1 << 20) as out:
        globals()[job](lines, out.write)
        out.flush()
        os.fsync(out.fileno())
