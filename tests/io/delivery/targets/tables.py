"""Delta and Iceberg tables whose files are in an object store."""

import pyarrow as pa

from tests.io.delivery.harness import Target
from tests.services.cloud_clients import Bucket

COLUMNS = pa.schema([("n", pa.int64()), pa.field("text", pa.string(), nullable=False)])
BRIEFLY = {"commit_seconds": 0.2}


class _Table(Target):
    server = "s3"
    repeats = ordered = hostile_names = False
    refused = {"text": None}


class Delta(_Table):
    type = "delta"

    def prepare(self, stack):
        from deltalake import DeltaTable

        self.url = f"{Bucket('s3', self.service, self.name).url}/t"
        options = self.parameters(self.service)["storage_options"]
        self.table = DeltaTable.create(self.url, COLUMNS, storage_options=options)

    def parameters(self, service):
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        store = {"aws_endpoint": service.url, "aws_region": "us-east-1", "allow_http": "true"}
        return {"path": self.url, "storage_options": store | keys} | BRIEFLY

    def received(self):
        self.table.update_incremental()
        return pa.table(self.table.scan()).to_pylist()


class Iceberg(_Table):
    type = "iceberg"

    def prepare(self, stack):
        from pyiceberg.catalog import load_catalog

        self.url = Bucket("s3", self.service, self.name).url
        catalog = load_catalog("default", **self.parameters(self.service)["catalog"])
        catalog.create_namespace("n")
        self.table = catalog.create_table("n.t", COLUMNS)

    def parameters(self, service):
        keys = {"s3.access-key-id": "test", "s3.secret-access-key": "test"}
        store = {"warehouse": self.url, "s3.endpoint": service.url, "s3.region": "us-east-1"}
        catalog = {"uri": f"sqlite:///{self.folder}/catalog.db"} | store | keys
        return {"catalog": catalog, "table": "n.t"} | BRIEFLY

    def received(self):
        return self.table.refresh().scan().to_arrow().to_pylist()
