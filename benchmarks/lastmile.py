"""A per-record transformation beside the plain Python loop that one would write instead."""

import filecmp
import sys

from benchmarks import inputs
from benchmarks.measure import peak_mib, race
from benchmarks.pipelines import ROWLIFT

ROWS = 1_000_000
TRANSFORMER = """\
class Tag:
    def transformRecord(self, record, options):
        return options.get("prefix", "") + record + options.get("suffix", "")
"""
LOOP = """\
import os, sys
from tags import Tag

def main(source, target, synced=False):
    transformer, options = Tag(), {"prefix": "BANK_", "suffix": "_VERIFIED"}
    with open(source, encoding="utf-8") as lines, open(target, "w", encoding="utf-8") as out:
        for line in lines:
            out.write(transformer.transformRecord(line.rstrip("\\n"), options) + "\\n")
        if synced:
            out.flush()
            os.fsync(out.fileno())

main(*sys.argv[1:])
"""


def commands(source, scratch):
    (scratch / "tags.py").write_text(TRANSFORMER)
    (scratch / "loop.py").write_text(LOOP)
    loop = [sys.executable, scratch / "loop.py", source]
    return {
        "rowlift": [
            *(*ROWLIFT, "transform", source, "--class", "tags.Tag", "--plugins", scratch, "-q"),
            *("--option", "prefix=BANK_", "--option", "suffix=_VERIFIED", "-o", scratch / "ours"),
        ],
        "plain loop": [*loop, scratch / "plain"],
        "plain loop, synced as rowlift is": [*loop, scratch / "synced", "synced"],
    }


def run(settings):
    rows = max(100, round(ROWS * settings.scale))
    for format in "csv", "jsonl":
        source = inputs.file(settings.inputs, "orders", rows, format, settings.seed)
        tools = commands(source, settings.scratch)
        memory = {tool: peak_mib(command) for tool, command in tools.items()}
        if not filecmp.cmp(settings.scratch / "ours", settings.scratch / "plain", shallow=False):
            raise SystemExit("the plain loop and rowlift disagree")
        times = race(tools, settings.repeat)
        size = source.stat().st_size / 1e6
        print(f"\nlastmile: {rows:,} rows, {size:,.1f} MB of {format}; the results agree")
        for tool, taken in sorted(times.items(), key=lambda item: item[1]):
            ratio = times["plain loop"] / taken
            print(f"  {tool:<32}{taken:7.2f} s {ratio:6.2f}x {memory[tool]:7,.0f} MiB")
        verdict = "met" if times["rowlift"] <= times["plain loop"] else "MISSED"
        print(f"  floor 1.00x: {verdict}", flush=True)
