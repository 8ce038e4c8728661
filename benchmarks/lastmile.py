"""A per-record transformation beside the plain Python loop that one would write instead."""

import filecmp
import resource
import shutil
import sys

from benchmarks import inputs
from benchmarks.measure import peak_mib, seconds
from benchmarks.pipelines import ROWLIFT

ROWS = 1_000_000
TRANSFORMER = """\
class Tag:
    def transformRecord(self, record, options):
        return options.get("prefix", "") + record + options.get("suffix", "")

class Remembering:
    def transformRecord(self, record, options):
        self.last = record
        return options.get("prefix", "") + record + options.get("suffix", "")
"""
LOOP = """\
import os, sys
from tags import Tag

def main(source, target):
    transformer, options = Tag(), {"prefix": "BANK_", "suffix": "_VERIFIED"}
    with open(source, encoding="utf-8") as lines, open(target, "w", encoding="utf-8") as out:
        for line in lines:
            out.write(transformer.transformRecord(line.rstrip("\\n"), options) + "\\n")
        if target.endswith("synced"):
            out.flush()
            os.fsync(out.fileno())

main(*sys.argv[1:])
"""


def commands(source, scratch):
    (scratch / "tags.py").write_text(TRANSFORMER)
    (scratch / "loop.py").write_text(LOOP)
    loop = [sys.executable, scratch / "loop.py", source]
    ours = [
        *(*ROWLIFT, "transform", source, "--plugins", scratch, "-q"),
        *("--option", "prefix=BANK_", "--option", "suffix=_VERIFIED"),
    ]
    return {
        "rowlift": [*ours, "--class", "tags.Tag", "-o", scratch / "ours"],
        "plain loop": [*loop, scratch / "plain"],
        "rowlift, a method with state": [
            *ours,
            "--class",
            "tags.Remembering",
            "-o",
            scratch / "kept",
        ],
        "plain loop, synced as rowlift is": [*loop, scratch / "synced"],
    }


def timed(command):
    """Wall seconds, and the processor seconds of all its processes."""
    # Neither is to pay for freeing an earlier result.
    command[-1].unlink()
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    wall = seconds(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(source, title, settings):
    scratch = settings.scratch
    tools = commands(source, scratch)
    memory = {tool: peak_mib(command) for tool, command in tools.items()}
    if not all(filecmp.cmp(scratch / it, scratch / "plain", False) for it in ("ours", "kept")):
        raise SystemExit("the plain loop and rowlift disagree")
    rounds = [{tool: timed(it) for tool, it in tools.items()} for _ in range(settings.repeat)]
    wall, processor = (
        {tool: min(it[tool][at] for it in rounds) for tool in tools} for at in (0, 1)
    )
    size = source.stat().st_size / 1e6
    print(f"\nlastmile: {title}, {size:,.1f} MB; the results agree; best of {settings.repeat}")
    for tool in sorted(tools, key=wall.get):
        taken = f"{wall[tool]:7.2f} s {wall['plain loop'] / wall[tool]:6.2f}x"
        print(f"  {tool:<32}{taken} {processor[tool]:7.2f} s of CPU {memory[tool]:7,.0f} MiB")
    for tool in "rowlift", "rowlift, a method with state":
        verdict = "met" if wall[tool] <= wall["plain loop"] else "MISSED"
        print(f"  floor 1.00x for {tool}: {verdict}", flush=True)


def run(settings):
    rows = max(100, round(ROWS * settings.scale))
    for format in "csv", "jsonl":
        source = inputs.file(settings.inputs, "orders", rows, format, settings.seed)
        compare(source, f"{rows:,} rows of {format}", settings)
        with open(larger := settings.scratch / source.name, "wb") as target:
            for _ in range(10):
                with open(source, "rb") as file:
                    shutil.copyfileobj(file, target)
        compare(larger, f"{10 * rows:,} rows of {format}", settings)
