import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from tests import services
from tests.io.delivery.harness import Target
from tests.io.net.stub import Stub, answer
from tests.services import cloud_clients as clients
from tests.services.servers import Service, azure_connection_string


def _batches(items, size):
    return (items[start : start + size] for start in range(0, len(items), size))


def _event(payload):
    fixed = {"specversion": "1.0", "source": "rowlift", "type": "io.golioth.data.v1/.s/"}
    own = {"id": str(uuid4()), "time": datetime.now(UTC).isoformat(), "data": json.loads(payload)}
    return json.dumps(fixed | own | {"datacontenttype": "application/json"})


class Sqs(Target):
    type, server = "aws-sqs", "moto"
    oversized = 1_100_000
    ordered = False
    benchmark_records = 500
    suffix, attributes = "", {}

    def prepare(self, stack):
        self.client, self.taken = clients.aws("sqs", self.service.url), []
        made = self.client.create_queue(
            QueueName=self.name + self.suffix, Attributes=self.attributes
        )
        self.url = made["QueueUrl"]

    def parameters(self, service):
        return {"url": self.url, "endpoint": service.url, **clients.AWS_KEYS}

    def received(self):
        queue = {"QueueUrl": self.url}
        while got := self.client.receive_message(**queue, MaxNumberOfMessages=10).get("Messages"):
            self.taken += [json.loads(it["Body"])["data"] for it in got]
            done = [{"Id": it["MessageId"], "ReceiptHandle": it["ReceiptHandle"]} for it in got]
            self.client.delete_message_batch(**queue, Entries=done)
        return self.taken

    @staticmethod
    def client_loop(parameters, payloads):
        client = clients.aws("sqs", parameters["endpoint"])
        for batch in _batches(payloads, 10):
            entries = [{"Id": str(at), "MessageBody": _event(it)} for at, it in enumerate(batch)]
            reply = client.send_message_batch(QueueUrl=parameters["url"], Entries=entries)
            assert not reply.get("Failed")


class SqsFifo(Sqs):
    suffix, attributes = ".fifo", {"FifoQueue": "true"}
    ordered, client_loop = True, None


class Kinesis(Target):
    type, server = "aws-kinesis", "moto"
    oversized = 1_100_000
    benchmark_records = 50_000

    def prepare(self, stack):
        self.client = clients.aws("kinesis", self.service.url)
        self.client.create_stream(StreamName=self.name, ShardCount=2)
        self.stream = self.client.describe_stream(StreamName=self.name)["StreamDescription"]

    def parameters(self, service):
        return {"stream_arn": self.stream["StreamARN"], "endpoint": service.url, **clients.AWS_KEYS}

    def received(self):
        found = []
        for shard in self.stream["Shards"]:
            start = self.client.get_shard_iterator(
                StreamName=self.name, ShardId=shard["ShardId"], ShardIteratorType="TRIM_HORIZON"
            )
            page = self.client.get_records(ShardIterator=start["ShardIterator"])
            while page["Records"]:
                found += page["Records"]
                page = self.client.get_records(ShardIterator=page["NextShardIterator"])
        return [json.loads(it["Data"]) for it in found]

    @staticmethod
    def client_loop(parameters, payloads):
        client = clients.aws("kinesis", parameters["endpoint"])
        for batch in _batches(payloads, 500):
            records = [{"Data": it, "PartitionKey": str(uuid4())} for it in batch]
            reply = client.put_records(StreamARN=parameters["stream_arn"], Records=records)
            assert not reply.get("FailedRecordCount")


class PubSub(Target):
    type, server = "gcp-pubsub", "pubsub"
    oversized = 10_100_000
    ordered = False
    benchmark_records = 200_000

    def prepare(self, stack):
        self.topic = stack.enter_context(clients.PubSubTopic(self.service, self.name))
        self.environment = {"KEY_FILE": clients.service_account()}

    def parameters(self, service):
        return {"topic": self.name, "service_account": "$KEY_FILE", "endpoint": service.url}

    def received(self):
        return [event["data"] for event in self.topic.events()]

    @staticmethod
    def client_loop(parameters, payloads):
        client = clients.pubsub_client("Publisher", parameters["endpoint"].removeprefix("http://"))
        topic = client.topic_path(clients.PROJECT, parameters["topic"])
        for batch in _batches(payloads, 1000):
            client.publish(topic=topic, messages=[{"data": _event(it).encode()} for it in batch])


class EventHubs(Target):
    type = "azure-event-hubs"
    oversized = 300_000
    benchmark_records = 50_000

    def prepare(self, stack):
        self.batches, self.stumbling = [], False
        self.service = Service(stack.enter_context(Stub(self.respond)).port)
        self.environment = {"PYTHONPATH": str(Path(services.__file__).parent / "event_hubs_stub")}

    def respond(self, request):
        if not request.body:
            return answer(200, b'["0", "1", "2"]')
        if self.stumbling:
            self.stumbling = False
            return answer(503, b"The request was terminated because the entity is being throttled.")
        self.batches.append(request)
        return answer(200)

    def parameters(self, service):
        keys = "SharedAccessKeyName=send;SharedAccessKey=dGVzdA=="
        return {"conn_str": f"Endpoint=sb://{service.address}/;{keys}", "topic": self.name}

    def stumble(self):
        self.stumbling = True

    def received(self):
        return [event["data"] for it in list(self.batches) for event in json.loads(it.body)]

    @staticmethod
    def client_loop(parameters, payloads):
        from azure.eventhub import EventData, EventHubProducerClient

        opened = EventHubProducerClient.from_connection_string
        with opened(parameters["conn_str"], eventhub_name=parameters["topic"]) as client:
            batch = client.create_batch()
            for event in map(EventData, map(_event, payloads)):
                try:
                    batch.add(event)
                except ValueError:
                    client.send_batch(batch)
                    (batch := client.create_batch()).add(event)
            client.send_batch(batch)


class _Objects(Target):
    ordered = False
    benchmark_records = 5000

    def prepare(self, stack):
        self.bucket, self.seen = clients.Bucket(self.scheme, self.service, self.name), {}

    def received(self):
        for name in set(self.bucket.names()).difference(self.seen):
            self.seen[name] = json.loads(self.bucket.read(name))
        return list(self.seen.values())

    def count(self):
        return len(self.bucket.names())


def _put_all(store, payloads):
    def put(payload):
        kind = {"Content-Type": "application/json"}
        store.put(f"rowlift/{uuid4()}", payload, attributes=kind, mode="create")

    with ThreadPoolExecutor(32) as threads:
        list(threads.map(put, payloads))


class S3(_Objects):
    type, server, scheme = "aws-s3", "s3", "s3"
    repeats = False

    def parameters(self, service):
        return {"name": self.name, "endpoint": service.url, **clients.AWS_KEYS}

    @staticmethod
    def client_loop(parameters, payloads):
        _put_all(clients.store_at("s3", parameters["endpoint"], parameters["name"]), payloads)


class CloudStorage(_Objects):
    type, server, scheme = "gcp-cloud-storage", "moto", "gs"
    repeats = False
    benchmark_records = 1000

    def parameters(self, service):
        key = clients.service_account()
        return {"name": self.name, "endpoint": service.url, "service_account": key}

    @staticmethod
    def client_loop(parameters, payloads):
        from obstore.store import GCSStore

        store = GCSStore(
            parameters["name"],
            base_url=parameters["endpoint"],
            service_account_key=parameters["service_account"],
            client_options={"allow_http": True},
        )
        _put_all(store, payloads)


class BlobStorage(_Objects):
    type, server, scheme = "azure-blob-storage", "azurite", "az"
    repeats = False
    benchmark_records = 2000

    def parameters(self, service):
        return {"container": self.name, "conn_str": azure_connection_string(service)}

    @staticmethod
    def client_loop(parameters, payloads):
        url = parameters["conn_str"].partition("BlobEndpoint=")[2].rstrip(";")
        _put_all(clients.store_at("az", url, parameters["container"]), payloads)
