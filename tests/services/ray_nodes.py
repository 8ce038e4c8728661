"""A Ray cluster of two nodes on loopback. Run as a script, it is that cluster's keeper.

Ray calls out even with its statistics off. The three settings in `ray_cluster` stop that.
"""

import os
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class _Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Cluster:
    """Each node has one CPU, and its name in the variable TEST_NODE."""

    def __init__(self, keeper, env):
        self._keeper = keeper
        self.env = env | {"RAY_ADDRESS": self._answer()}
        """For a driver."""

    def _answer(self):
        for line in self._keeper.stdout:
            if line.startswith("answer "):
                return line.split()[1]
        raise RuntimeError("the Ray cluster ended")

    def _order(self, word):
        print(word, file=self._keeper.stdin, flush=True)
        self._answer()

    def kill_second(self):
        self._order("kill")

    def start_second(self):
        self._order("start")


@contextmanager
def ray_cluster():
    from tests.services.programs import HOST, KEEP_LOCAL

    # A short path, since Ray puts sockets under it.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # With this file, a head does not ask metadata addresses which cloud it is on.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        collector = HTTPServer((HOST, 0), _Collector)
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        env = os.environ | KEEP_LOCAL | {"HOME": home, "RAY_TMPDIR": home}
        env["RAY_USAGE_STATS_REPORT_URL"] = f"http://{HOST}:{collector.server_port}/"
        env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        try:
            with subprocess.Popen([sys.executable, "-P", __file__], env=env, **pipes) as keeper:
                yield Cluster(keeper, env)
        finally:
            collector.shutdown()
            collector.server_close()


def _keep():
    from ray.cluster_utils import Cluster

    cluster = Cluster()

    def node(name, **more):
        os.environ["TEST_NODE"] = name
        size = {"num_cpus": 1, "object_store_memory": 200 << 20}
        return cluster.add_node(node_ip_address="127.0.0.1", **size, **more)

    try:
        node("head", include_dashboard=False)
        second = node("second")
        print("answer", cluster.address, flush=True)
        for order in sys.stdin:
            if order.strip() == "kill":
                cluster.remove_node(second, allow_graceful=False)
            else:
                second = node("second")
            print("answer done", flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    _keep()
