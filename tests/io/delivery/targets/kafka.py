import json
from datetime import UTC, datetime
from uuid import uuid4

from tests.io.delivery.harness import Target
from tests.services.broker_clients import KafkaTopic
from tests.services.kafka_mock import mock_cluster
from tests.services.servers import Service

NOT_ENOUGH_REPLICAS = 19


class Kafka(Target):
    type = "kafka"
    oversized = 1_100_000

    def prepare(self, stack):
        self.cluster = stack.enter_context(mock_cluster())
        self.service = Service(self.cluster.port)
        self.topic = stack.enter_context(KafkaTopic(self.service, self.name))

    def parameters(self, service):
        self.cluster.advertise(service.port)
        return {"brokers": [service.address], "topic": self.name}

    def stumble(self):
        self.cluster.fail("Produce", NOT_ENOUGH_REPLICAS)

    def received(self):
        return [json.loads(record.value()) for record in self.topic.records()]

    def count(self):
        return self.topic.count()

    @staticmethod
    def client_loop(parameters, payloads):
        from confluent_kafka import Producer

        errors = []
        producer = Producer(
            {
                "bootstrap.servers": parameters["brokers"][0],
                "enable.idempotence": True,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: errors.append(error),
            }
        )
        fixed = {
            "ce_specversion": "1.0",
            "ce_source": "rowlift",
            "ce_type": "io.golioth.data.v1/.s/",
            "content-type": "application/json",
        }
        for start in range(0, len(payloads), 10_000):
            headers = fixed | {"ce_time": datetime.now(UTC).isoformat()}
            for payload in payloads[start : start + 10_000]:
                headers["ce_id"] = str(uuid4())
                producer.produce(parameters["topic"], payload, headers=headers)
            producer.flush()
        assert not errors, errors[0]
