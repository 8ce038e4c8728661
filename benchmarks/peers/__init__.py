"""One script for each tool: `python -m benchmarks.peers.NAME WORKLOAD INPUT OUTPUT`.

Each converts, bounds and filters natively, and calls Python only for the field functions.
"""

import sys

from benchmarks.workloads import WORKLOADS


def arguments():
    name, source, target = sys.argv[1:4]
    return WORKLOADS[name], source, target
