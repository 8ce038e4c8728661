"""Reading back from InfluxDB 1."""

import json
from uuid import uuid4

import urllib3


class Database:
    def __init__(self, service):
        self.url, self.name = service.url, f"t{uuid4().hex}"
        self.query(f"CREATE DATABASE {self.name}")

    def points(self):
        """Each with its measurement, tags and time beside the fields that it has."""
        return [
            {"measurement": series["name"], "tags": _set(series.get("tags", {}).items(), "")}
            | _set(zip(series["columns"], row, strict=True), None)
            for series in self.query("SELECT * FROM /.*/ GROUP BY *").get("series", [])
            for row in series["values"]
        ]

    def query(self, text):
        fields = {"q": text, "db": self.name, "epoch": "ns"}
        reply = urllib3.request("POST", f"{self.url}/query", fields=fields, timeout=60)
        return json.loads(reply.data)["results"][0]


def _set(pairs, unset):
    return {name: value for name, value in pairs if value != unset}
