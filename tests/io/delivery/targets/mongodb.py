import json
from uuid import uuid4

from tests.io.delivery.harness import Target


class MongoDB(Target):
    type = server = "mongodb"
    repeats = False
    oversized = 17_000_000
    refused = {"text": 7}
    benchmark_records = 500_000

    def prepare(self, stack):
        from pymongo import MongoClient

        database = stack.enter_context(MongoClient(self.service.url))[self.name]
        rule = {"text": {"$type": "string"}}
        self.collection = database.create_collection("readings", validator=rule)

    def parameters(self, service):
        return {"conn_str": service.url, "database": self.name, "collection": "readings"}

    def received(self):
        return list(self.collection.find({}, {"_id": False}))

    def count(self):
        return self.collection.count_documents({})

    @staticmethod
    def client_loop(parameters, payloads):
        from pymongo import MongoClient

        with MongoClient(parameters["conn_str"]) as client:
            collection = client[parameters["database"]][parameters["collection"]]
            for start in range(0, len(payloads), 5000):
                # Without an id of its own, a batch that is sent again is stored twice.
                batch = payloads[start : start + 5000]
                documents = [{"_id": str(uuid4()), **json.loads(it)} for it in batch]
                collection.insert_many(documents, ordered=False)


class MongoDBTimeSeries(Target):
    type = server = "mongodb"
    repeats = ordered = False
    oversized = 17_000_000
    refused = {"text": 10**40 + 1}

    def prepare(self, stack):
        from pymongo import MongoClient

        self.collection = stack.enter_context(MongoClient(self.service.url))[self.name]["readings"]

    def parameters(self, service):
        return MongoDB.parameters(self, service) | {"time_field": "at", "meta_field": "from"}

    def received(self):
        return [document["data"] for document in self.collection.find()]
