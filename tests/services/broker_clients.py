"""The other party at a broker: what fills a topic for rowlift, or reads what rowlift wrote."""

import uuid

from tests.services.programs import wait_for


class KafkaTopic:
    def __init__(self, service, name):
        from confluent_kafka import Consumer, Producer

        self.name = name
        self._settings = {"bootstrap.servers": service.address, "log_level": 0}
        self._settings["reconnect.backoff.max.ms"] = 200
        self._producer = Producer(self._settings | {"partitioner": "murmur2_random"})
        reading = {"group.id": "reader", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        self._reader = Consumer(self._settings | reading)
        self._numbers = list(self._producer.list_topics(name, 30).topics[name].partitions)
        self._records = []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._reader.close()
        self._producer.close()

    def _partitions(self, *offset):
        from confluent_kafka import TopicPartition

        return [TopicPartition(self.name, it, *offset) for it in self._numbers]

    def write(self, records):
        """Each is the keyword arguments of `produce`."""
        for count, record in enumerate(records, 1):
            self._producer.produce(self.name, **record)
            if count % 50_000 == 0:
                self._producer.flush()
        assert self._producer.flush(60) == 0

    def count(self):
        return sum(it.offset for it in self._reader.offsets_for_times(self._partitions(-1), 30))

    def records(self):
        if not self._reader.assignment():
            self._reader.assign(self._partitions(0))
        count = self.count()

        def caught_up():
            self._records += [it for it in self._reader.consume(10_000, 0.05) if not it.error()]
            return len(self._records) >= count

        wait_for(caught_up, f"{count} records")
        return self._records

    def committed(self, group):
        """How many records the group has behind it."""
        from confluent_kafka import Consumer

        with Consumer(self._settings | {"group.id": group}) as member:
            return sum(max(it.offset, 0) for it in member.committed(self._partitions(), 30))


def open_session(service, client_id, filter):
    """From now on, the MQTT broker keeps those messages for that client."""
    from paho.mqtt import client as mqtt

    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, client_id, clean_session=False)
    client.on_subscribe = lambda *_: client.disconnect()
    client.connect(service.host, service.port)
    client.subscribe(filter, 1)
    client.loop_forever()


class MqttPeer:
    def __init__(self, service, *filters):
        from paho.mqtt import client as mqtt

        self._marker = f"marks/{uuid.uuid4().hex}"
        self._packets, self._marks, subscribed = [], [], []
        client = self._client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
        client.on_message = self._receive
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.connect(service.host, service.port)
        client.subscribe([(it, mqtt.SubscribeOptions(1)) for it in (self._marker, *filters)])
        client.loop_start()
        wait_for(lambda: subscribed, "a subscription")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._client.disconnect()
        self._client.loop_stop()

    def _receive(self, client, userdata, packet):
        (self._marks if packet.topic == self._marker else self._packets).append(packet)

    def publish(self, pairs, qos=1, **more):
        """Each is a topic and a payload."""
        for count, (topic, payload) in enumerate(pairs, 1):
            sent = self._client.publish(topic, payload, qos, **more)
            if count % 1000 == 0:
                sent.wait_for_publish(60)
        sent.wait_for_publish(60)

    def packets(self):
        """All that the broker had for it at the time of the call."""
        count = len(self._marks)
        self._client.publish(self._marker, b"", 1)
        wait_for(lambda: len(self._marks) > count, "the broker")
        return list(self._packets)
