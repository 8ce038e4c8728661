"""Time and memory where Python code yields the records, at one size and at ten times that."""

import sys

import rowlift
from benchmarks.measure import peak_mib, seconds

ROWS = 200_000


def orders(config):
    for number in range(config["rows"]):
        yield {"id": number, "name": f" customer {number} ", "total": number / 4, "tags": ["a"]}


def _pipeline():
    return rowlift.Pipeline().field("name", lambda value, row: value.strip().title())


def _iterator(rows, output):
    return _pipeline().run(orders({"rows": rows}), output).written


def _generator(rows, output):
    return _pipeline().input(rowlift.use(orders, rows=rows)).run(output=output).written


def _stream(rows, output):
    return sum(1 for _ in _pipeline().stream(orders({"rows": rows})))


WAYS = {"run(iterator)": _iterator, "input(generator)": _generator, "stream(iterator)": _stream}


def run(settings):
    print("| Way | Records | Seconds | Peak MiB, all processes |\n|---|---|---|---|")
    for way in WAYS:
        for rows in (int(it * ROWS * settings.scale) for it in (1, 10)):
            command = [sys.executable, "-m", __name__, way, rows, settings.scratch / "out.jsonl"]
            print(f"| `{way}` | {rows:,} | {seconds(command):.2f} | {peak_mib(command):.0f} |")


if __name__ == "__main__":
    name, count, path = sys.argv[1:]
    if WAYS[name](int(count), path) != int(count):
        raise SystemExit("records are missing")
