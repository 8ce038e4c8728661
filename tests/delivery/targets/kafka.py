import json

from tests.delivery.harness import Target


class Kafka(Target):
    type = server = "kafka"
    oversized = 1_100_000

    def prepare(self, stack):
        from tests.connectors.brokers import Topic

        self.topic = stack.enter_context(Topic(self.service, self.name))

    def parameters(self, service):
        return {"brokers": [service.address], "topic": self.name}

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
        for start in range(0, len(payloads), 10_000):
            for payload in payloads[start : start + 10_000]:
                producer.produce(parameters["topic"], payload)
            producer.flush()
        assert not errors, errors[0]
