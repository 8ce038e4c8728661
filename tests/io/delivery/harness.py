"""What the delivery suite and the benchmarks need to know of a destination.

A file in targets/ subclasses `Target`, once for each way of using the destination. Records are
JSON objects with a number `n`, which tells them apart, and a `text`.
"""

from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from uuid import uuid4

from tests.services.tcp_proxy import TcpProxy


class Target:
    type = ""
    """The destination's key in the catalogue."""
    server = ""
    """A name in tests.services.servers. With none, `prepare` may set `service` to a stub's."""
    steps = ()
    """What a pipeline must do before this destination."""
    needs_device = False
    """Whether it takes no record of a file, so that the whole suite must go through the server."""
    repeats = True
    """Whether a delivery that is tried again may arrive twice."""
    ordered = True
    """Whether `received` gives the records of one device in the order in which they arrived."""
    oversized = None
    """The length of a text that it refuses. With None, it must take a text of some megabytes."""
    refused = None
    """Fields that make it refuse a record for good, while it takes the rest of the batch."""
    hostile_names = True
    """Whether a record may have fields other than `n` and `text`."""
    forbidden = ""
    """Characters that it cannot hold. A record that has one must become a reject."""

    def __init__(self, service, folder):
        self.service, self.folder = service, folder
        self.name = f"t{uuid4().hex[:12]}"
        """For a table, topic, queue or bucket that no other test uses."""
        self.environment = {}
        """Variables for the commands, such as the secrets that `parameters` names."""
        self.proxy = None

    def prepare(self, stack):
        """Create what must exist beforehand. The ExitStack closes when the test ends."""

    def parameters(self, service):
        """The destination's, for reaching it at `service`, which may be a proxy."""
        raise NotImplementedError

    def record(self, n, text):
        """Add here what `steps` need, such as a time. It need not be in `received`."""
        return {"n": n, "text": text}

    def received(self):
        """Every record that the destination holds by now, with any repeats. Called many times."""
        raise NotImplementedError

    def count(self):
        return len(self.received())

    def stumble(self):
        """Make it fail a part of the next batch, once, with an answer that invites a retry."""

    # A destination with no service, such as a file that can be locked, overrides these three.

    def go_down(self):
        self.proxy.shut()

    def was_missed(self):
        """Whether rowlift has tried to reach it since it went down."""
        return self.proxy.turned_away > 0

    def come_back(self):
        self.proxy.open()

    client_loop = None
    """For the benchmark: a static method `(parameters, payloads)` that sends a list of JSON
    payloads, as bytes, in the fastest plain batched loop of the destination's own client."""
    benchmark_records = 1_000_000

    @classmethod
    @contextmanager
    def opened(cls, service, folder):
        with ExitStack() as stack:
            target = cls(service, folder)
            target.prepare(stack)
            if target.service:
                target.proxy = stack.enter_context(TcpProxy(target.service.port))
            yield target

    def gated_parameters(self):
        return self.parameters(self.proxy and self.service.at(self.proxy.port))


def targets():
    """By the name of the class."""
    found = {}
    for file in sorted(Path(__file__).with_name("targets").glob("[!_]*.py")):
        module = import_module(f"tests.io.delivery.targets.{file.stem}")
        for name, it in vars(module).items():
            own = isinstance(it, type) and it.__module__ == module.__name__
            if own and issubclass(it, Target) and it.type:
                found[name] = it
    return found
