import json

from tests.io.delivery.harness import Target
from tests.services import servers
from tests.services.broker_clients import MqttPeer


class Mqtt(Target):
    type = "mqtt"
    oversized = 1_100_000
    protocol = 5
    benchmark_records = 50_000

    def prepare(self, stack):
        self.service = stack.enter_context(servers.mosquitto("max_packet_size 1000000"))
        self.peer = stack.enter_context(MqttPeer(self.service, "out/#"))

    def parameters(self, service):
        return {"broker": service.address, "topic": "out/{path}", "protocol": self.protocol}

    def received(self):
        return [json.loads(packet.payload) for packet in self.peer.packets()]

    @staticmethod
    def client_loop(parameters, payloads):
        from paho.mqtt import client as mqtt

        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
        host, port = parameters["broker"].split(":")
        client.connect(host, int(port))
        client.loop_start()
        for start in range(0, len(payloads), 1000):
            for sent in [client.publish("out", it, 1) for it in payloads[start : start + 1000]]:
                sent.wait_for_publish()
        client.disconnect()
        client.loop_stop()


class Mqtt3(Mqtt):
    """Its broker cannot state a limit, and hangs up on a message that is over it."""

    protocol = "3.1.1"
    client_loop = None
