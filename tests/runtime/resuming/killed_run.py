"""`rowlift run` with an epoch for each chunk, killed with its workers at a chosen moment.

The moment is a number of seconds after a chosen transaction of the state has begun. One counted
from the start would seldom fall in a commit, least of all on a loaded machine.
"""

import itertools
import os
import signal
import sys
import threading

from rowlift.cli.main import main
from rowlift.runtime.resuming.epochs import Epochs
from rowlift.runtime.state_file import StateFile

chosen, delay = int(sys.argv.pop(1)), float(sys.argv.pop(1))
numbers, transaction, begin = itertools.count(1), StateFile.transaction, Epochs._begin


def counted(self):
    if next(numbers) == chosen:
        timer = threading.Timer(delay, os.killpg, (os.getpid(), signal.SIGKILL))
        timer.daemon = True
        timer.start()
    return transaction(self)


def begin_briefly(self):
    self._seconds = 0
    begin(self)


StateFile.transaction, Epochs._begin = counted, begin_briefly
main()
