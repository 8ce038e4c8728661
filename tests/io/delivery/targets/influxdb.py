import json
import time

from tests.io.delivery.harness import Target
from tests.io.net.influx import Database


class InfluxDB(Target):
    type = server = "influxdb"
    repeats = False
    ordered = False
    oversized = 70_000
    refused = {"text": 7}
    forbidden = "\n"

    def prepare(self, stack):
        self.database = Database(self.service)

    def parameters(self, service):
        return {"url": service.url, "api": "v1", "bucket": self.database.name, "measurement": "m"}

    def received(self):
        beside = ("measurement", "tags", "time")
        return [{k: v for k, v in it.items() if k not in beside} for it in self.database.points()]

    def count(self):
        series = self.database.query("SELECT count(n) FROM m").get("series")
        return series[0]["values"][0][1] if series else 0

    @staticmethod
    def client_loop(parameters, payloads):
        import urllib3

        url, now = f"{parameters['url']}/write?db={parameters['bucket']}", time.time_ns()
        for start in range(0, len(payloads), 5000):
            lines = []
            for at, payload in enumerate(payloads[start : start + 5000], now + start):
                fields = ",".join(f"{k}={json.dumps(v)}" for k, v in json.loads(payload).items())
                lines.append(f"m,project_id=p {fields} {at}")
            assert urllib3.request("POST", url, body="\n".join(lines).encode()).status == 204
