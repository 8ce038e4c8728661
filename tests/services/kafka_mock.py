"""The mock cluster inside librdkafka, through the C interface that can also make it fail."""

import ctypes
from contextlib import contextmanager
from pathlib import Path

from tests.services.programs import HOST, Missing

_REQUESTS = {"Produce": 0, "Fetch": 1, "ListOffsets": 2, "OffsetCommit": 8, "OffsetFetch": 9}
_NODE = 1


class MockCluster:
    """One broker. A topic appears on first use, with 4 partitions that keep only 5 MB each."""

    def __init__(self, library, handle):
        self._library, self._handle = library, handle
        self.port = int(ctypes.string_at(self._call("cluster_bootstraps")).split(b":")[1])
        self._call("group_initial_rebalance_delay_ms", 0)

    def _call(self, name, *arguments):
        function = getattr(self._library, f"rd_kafka_mock_{name}")
        function.restype = ctypes.c_void_p
        return function(self._handle, *arguments)

    def create_topic(self, name, partitions):
        self._call("topic_create", name.encode(), partitions, 1)

    def advertise(self, port):
        """Send clients to a proxy. They go where the broker says, whatever they were given."""
        self._call("broker_set_host_port", _NODE, HOST.encode(), port)

    def fail(self, request, *codes):
        """Answer the next requests of that name with these errors, of which 0 is none."""
        count, errors = ctypes.c_size_t(len(codes)), (ctypes.c_int * len(codes))(*codes)
        self._call("push_request_errors_array", _REQUESTS[request], count, errors)

    def fail_topic(self, name, code):
        """Give that error for the topic in metadata, until it is 0."""
        self._call("topic_set_error", name.encode(), code)

    def expire(self, name, partition, before):
        """Delete the records before an offset, as retention does."""
        self._call("partition_delete_records", name.encode(), partition, ctypes.c_int64(before))


@contextmanager
def mock_cluster():
    import confluent_kafka

    bundled = Path(confluent_kafka.__file__).parents[1].glob("confluent_kafka.libs/librdkafka*")
    if not (path := next(bundled, None)):
        raise Missing("confluent-kafka was not installed from a wheel, which has librdkafka")
    library = ctypes.CDLL(path)
    for maker in "conf_new", "new", "mock_cluster_new":
        getattr(library, f"rd_kafka_{maker}").restype = ctypes.c_void_p
    settings = ctypes.c_void_p(library.rd_kafka_conf_new())
    library.rd_kafka_conf_set(settings, b"log_level", b"0", None, ctypes.c_size_t(0))
    client = ctypes.c_void_p(library.rd_kafka_new(0, settings, None, ctypes.c_size_t(0)))
    handle = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(client, 1))
    try:
        yield MockCluster(library, handle)
    finally:
        library.rd_kafka_mock_cluster_destroy(handle)
        library.rd_kafka_destroy(client)
