"""Uses the server and the designer of the rowlift that is installed beside this Python."""

import json
import re
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

ROWLIFT = Path(sys.executable).with_name("rowlift")
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(url, body=None, **headers):
    data = None if body is None else json.dumps(body).encode()
    headers["Content-Type"] = "application/json"
    return direct.open(urllib.request.Request(url, data, headers), timeout=60).read().decode()


@contextmanager
def started(*words):
    with subprocess.Popen([ROWLIFT, *words], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://[0-9.:]+", process.stdout.readline())[0]
        finally:
            process.terminate()


def load_page(url):
    """With every module and style sheet that it names, at any depth."""
    waiting, seen = [f"{url}/"], set()
    while waiting:
        if (address := waiting.pop()) not in seen:
            seen.add(address)
            names = re.findall(r'"((?:\.{1,2}/|/?static/)[\w./-]+\.(?:js|css))"', ask(address))
            waiting += [urljoin(address, name) for name in names]
    assert len(seen) > 10, seen


Path("project/pipelines").mkdir(parents=True, exist_ok=True)
doubled = {"fields": {"n": {"code": "def transform(value, row): return value * 2"}}}
steps = [doubled, {"destination": {"type": "lightdb-stream"}}]
Path("project/pipelines/p.yaml").write_text(json.dumps({"steps": steps}))
with started("serve", "project", "--port", "0") as url:
    admin = {"Authorization": f"Bearer {Path('project/.rowlift/token').read_text().strip()}"}
    device = f"d{time.time_ns()}"
    ask(f"{url}/.s/", {"n": 21}, **admin, **{"X-Device-Id": device})
    deadline = time.monotonic() + 60
    while not (items := json.loads(ask(f"{url}/api/stream?device={device}", **admin))["items"]):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert items[0]["data"] == {"n": 42}
    assert '"n":8' in ask(f"{url}/api/preview", {"pipeline": "p", "records": [{"n": 4}]}, **admin)
with started("design", "pipeline.yaml", "-i", "orders.csv", "--no-browser") as url:
    load_page(url)
print("the server and the designer work")
