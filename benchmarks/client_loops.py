"""The loop that one would write with a service's own client, as a command."""

import json
import os
import sys
from importlib import import_module


def destination(parameters, source, module, name):
    with open(source, "rb") as file:
        payloads = file.read().splitlines()
    getattr(import_module(module), name).client_loop(parameters, payloads)


def _append(file, payloads):
    file.write(b"\n".join([*payloads, b""]))
    file.flush()
    os.fsync(file.fileno())


def kafka(parameters, target):
    from confluent_kafka import Consumer

    settings = {
        "bootstrap.servers": parameters["brokers"],
        "group.id": parameters["group"],
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "fetch.queue.backoff.ms": 20,
    }
    with Consumer(settings) as consumer, open(target, "ab") as file:
        consumer.subscribe([parameters["topic"]])
        while True:
            if records := consumer.consume(5000, 0.05):
                _append(file, [_tagged(it.value(), it.key().decode()) for it in records])
                consumer.commit()


def mqtt(parameters, target):
    from paho.mqtt import client as paho

    client = paho.Client(
        paho.CallbackAPIVersion.VERSION2,
        parameters["client_id"],
        protocol=paho.MQTTv5,
        manual_ack=True,
    )
    batch = []
    client.on_message = lambda client, userdata, packet: batch.append(packet)
    properties = paho.Properties(paho.PacketTypes.CONNECT)
    properties.ReceiveMaximum = 4000
    host, port = parameters["broker"].split(":")
    client.connect(host, int(port), clean_start=False, properties=properties)
    with open(target, "ab") as file:
        while True:
            count = len(batch)
            client.loop(0.001)
            if batch and len(batch) in (count, 1000):
                _append(file, [_tagged(it.payload, it.topic.split("/")[1]) for it in batch])
                for packet in batch:
                    client.ack(packet.mid, packet.qos)
                batch.clear()


def _tagged(payload, device):
    return json.dumps(json.loads(payload) | {"device": device}, separators=(",", ":")).encode()


if __name__ == "__main__":
    globals()[sys.argv[1]](json.loads(sys.argv[2]), *sys.argv[3:])
