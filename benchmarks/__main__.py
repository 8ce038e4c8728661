"""Times rowlift beside other tools, checks that their results agree, and prints the ratios."""

import argparse
import compileall
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import (
    calls,
    cluster,
    connectors,
    corpus,
    databases,
    folders,
    formats,
    frames,
    generation,
    idle,
    incremental,
    ingest,
    iterators,
    lastmile,
    more_formats,
    pipelines,
    preview,
    sets,
    shapes,
    state,
    store,
    supervisor,
    waiting,
)
from benchmarks.measure import ROOT
from benchmarks.workloads import WORKLOADS

SUITES = {"shapes": shapes.run} | {name: partial(pipelines.run, name) for name in WORKLOADS}
SUITES["memory"] = pipelines.memory
SUITES["calls"] = calls.run
SUITES["connectors"] = connectors.run
SUITES["corpus"] = corpus.run
SUITES |= databases.SUITES
SUITES["folders"] = folders.run
SUITES["frames"] = frames.run
SUITES["generation"] = generation.run
SUITES["idle"] = idle.run
SUITES |= {"incremental": incremental.load, "rerun": incremental.rerun}
SUITES["ingest"] = ingest.run
SUITES["iterators"] = iterators.run
SUITES["lastmile"] = lastmile.run
SUITES |= {"more-formats": more_formats.run, "more-formats-memory": more_formats.memory}
SUITES["preview"] = preview.run
SUITES["ray"] = cluster.run
SUITES |= {"sets": sets.run, "sets-memory": sets.memory}
SUITES |= {"state": state.run, "state-kafka": state.kafka}
SUITES["store"] = store.run
SUITES["supervisor"] = supervisor.run
SUITES |= {"waiting": waiting.run, "model": waiting.model}
SUITES |= {"formats": formats.run, "array-memory": formats.array_memory}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rows")
parser.add_argument("--repeat", type=int, default=3, help="timed runs of each command")
parser.add_argument("--seed", type=int, default=1, help="another seed gives other inputs")
parser.add_argument("--tools", nargs="+", help="only the tools whose names hold one of these words")
parser.add_argument("--cases", nargs="+", help="for shapes and formats: only these cases")
parser.add_argument(
    "--inputs", type=Path, default=ROOT / "build/inputs", help="where they are kept"
)
settings = parser.parse_args()
if unknown := set(settings.suites) - set(SUITES):
    parser.error(f"there is no suite {', '.join(unknown)}")
settings.inputs = settings.inputs.resolve()
settings.inputs.mkdir(parents=True, exist_ok=True)
# Installed code has its bytecode, so a checkout should not be timed compiling it.
for code in "src", "benchmarks", "tests/corpus":
    compileall.compile_dir(ROOT / code, quiet=1)
for suite in settings.suites or SUITES:
    with tempfile.TemporaryDirectory(dir=settings.inputs) as scratch:
        settings.scratch = Path(scratch)
        SUITES[suite](settings)
