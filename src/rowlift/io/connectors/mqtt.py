"""MQTT as a destination.

An MQTT 5 broker can refuse one message and take the next, so there a device has only one in flight.
An older broker can only hang up, which leaves no gap.
"""

import os
import re
import time
from collections import defaultdict, deque
from collections.abc import Sequence, Sized
from functools import lru_cache
from typing import Annotated, Any

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import ABSENT, BadParameter, Default
from rowlift.catalog.values import Word
from rowlift.io.connectors.broker_access import required_first
from rowlift.io.connectors.mqtt_client import (
    ANSWER_SECONDS,
    DEVICE,
    PATH,
    QUOTA_EXCEEDED,
    UNFIT,
    Broker,
    check_broker,
    connect,
    new_client,
    speaks_5,
)
from rowlift.io.connectors.mqtt_session import session_file
from rowlift.model.delivery import Batching, Outage, Refusal, Site
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import MessageSink
from rowlift.model.messages import Message

_UNFIT_IN_PATH = re.compile(f"[%+#{UNFIT}]|\\A\\$")
_UNFIT_IN_DEVICE = re.compile(f"/|{_UNFIT_IN_PATH.pattern}")
_LARGEST_PACKET = 2**28 - 1
_LONGEST_TOPIC = 2**16 - 1
_FRAMING = 10
_IN_FLIGHT = 1000
_IDLE_SECONDS = 20
_SENDING_SECONDS = 10
_NOT_AUTHORIZED = 0x87
_PERMANENT = {_NOT_AUTHORIZED, 0x90, 0x99}
"""The final refusals: not authorised, a bad topic name, and a bad payload format."""
_Publication = tuple[int, str]
"""A message's position and topic."""


class Config(Broker, total=False):
    topic: Annotated[Word, "May hold `{device}` and `{path}`, as in `clean/{device}/{path}`."]
    retain: Annotated[bool, "Whether the broker keeps each topic's last message.", Default(False)]
    client_id: Annotated[Word, "Random by default. One for each process.", ABSENT]


class MqttWriter(MessageSink):
    """Publish each payload to an MQTT broker, with QoS 1.

    What a topic cannot hold of a device or a path, such as a wildcard, is percent-encoded.
    """

    def __init__(self, config: Config, site: Site) -> None:
        self._config, self._site = config, site
        # Some brokers refuse an empty id, and all must take one of 23 letters and digits.
        self._id = config.get("client_id") or f"rowlift{os.urandom(8).hex()}"
        self._client = new_client(config, self._id)
        self._largest = _LARGEST_PACKET
        self._window = 0
        self._used: float | None = None
        """When the connection last worked, if there is one."""
        self._suspects = 0
        """How many messages to send singly, to find the one that made the broker hang up."""

    @property
    def batching(self) -> Batching:  # type: ignore[override]
        return Batching(count=1 if self._suspects else 1000)

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        # Nothing answers the broker between calls, so it may have given up on an idle client.
        if self._used is None or time.monotonic() > self._used + _IDLE_SECONDS:
            self._connect()
        refusals: list[Refusal] = []
        ready = self._queues(messages, refusals)
        waiting: dict[int, deque[_Publication]] = {}

        def answered(client: Any, userdata: None, mid: int, reason: Any, properties: Any) -> None:
            queue = waiting.pop(mid)
            position, _ = queue.popleft()
            if reason.is_failure:
                problem = Problem(None, "refused", f"the MQTT broker refuses it: {reason}")
                # A full quota is not the message's fault, which a refusal with a wait tells the
                # retry policy.
                after = 0 if reason.value == QUOTA_EXCEEDED else None
                retry = reason.value not in _PERMANENT
                refusals.append(Refusal(position, problem, retry, after))
                while retry and queue:
                    refusals.append(Refusal(queue.popleft()[0], problem, retry, after))
            if queue:
                ready.append(queue)

        self._client.on_publish = answered
        alive, deadline = True, time.monotonic() + _SENDING_SECONDS
        while alive and ready and time.monotonic() < deadline:
            while ready and len(waiting) < self._window:
                position, topic = (queue := ready.popleft())[0]
                message = messages[position]
                # A replayed message must not replace a newer one as the topic's last.
                retain = self._config["retain"] and not message.replayed
                waiting[self._client.publish(topic, message.payload, 1, retain).mid] = queue
            alive = self._wait(waiting, len(waiting) // 2)
            while alive and waiting and not ready:
                alive = self._wait(waiting, len(waiting) - 1)
        self._suspects = max(self._suspects - len(messages), 0)
        if alive and self._wait(waiting, 0):
            self._used = time.monotonic()
            slow = Problem(None, "not_sent", "the MQTT broker is slow")
            return refusals + [Refusal(at, slow, True, 0) for queue in ready for at, _ in queue]
        self.close()
        self._suspects = max(self._suspects, len(waiting))
        lost = Problem(None, "refused", "the MQTT broker hung up instead of acknowledging it")
        left = (at for queue in (*waiting.values(), *ready) for at, _ in queue)
        return refusals + [Refusal(at, lost, retry=True) for at in left]

    def _queues(
        self, messages: Sequence[Message], refusals: list[Refusal]
    ) -> deque[deque[_Publication]]:
        """Group messages into queues, each with one in flight at most.

        Unsendable ones are refused.
        """
        queues: dict[str | int, deque[_Publication]] = defaultdict(deque)
        pipelined, retain = not speaks_5(self._config), self._config["retain"]
        for position, message in enumerate(messages):
            try:
                topic = self._topic(message)
            except Invalid as invalid:
                refusals.append(Refusal(position, invalid.problems[0]))
                continue
            # With no device, order matters in a topic that is retained or came from MQTT.
            in_order = retain or (message.path != "/" and not message.position)
            key = message.device or (topic if in_order else position)
            queues[position if pipelined else key].append((position, topic))
        return deque(queues.values())

    def _connect(self) -> None:
        self.close()
        if "client_id" in self._config and os.path.exists(session_file(self._config, self._site)):
            cause = "an MQTT source has this client_id, and connecting would erase its session"
            raise Outage(f"{cause}; give the destination another", denied=True)
        # Make a new client, since the old one would resend what it still holds.
        self._client = new_client(self._config, self._id)
        self._client.max_inflight_messages = 0
        _, properties = connect(self._client, self._config)
        if getattr(properties, "MaximumQoS", 1) < 1:
            raise Outage("the MQTT broker does not offer QoS 1", denied=True)
        self._largest = getattr(properties, "MaximumPacketSize", _LARGEST_PACKET)
        # MQTT 3 cannot state its window, and 20 is the usual one.
        unstated = _IN_FLIGHT if speaks_5(self._config) else 20
        self._window = min(getattr(properties, "ReceiveMaximum", unstated), _IN_FLIGHT)

    def _wait(self, waiting: Sized, most: int) -> bool:
        """Wait until at most `most` messages are unanswered. False if the connection is lost."""
        deadline = time.monotonic() + ANSWER_SECONDS
        while len(waiting) > most:
            if self._client.loop(0.1):
                return False
            if time.monotonic() > deadline:
                self.close()
                raise Outage(f"the MQTT broker has not answered for {ANSWER_SECONDS} s")
        return True

    def _topic(self, message: Message) -> str:
        topic, size = topic_of(self._config["topic"], message.device, message.path)
        if size + len(message.payload) + _FRAMING > self._largest:
            cause = f"the MQTT broker takes packets of at most {self._largest:,} bytes"
            raise Invalid.because("too_large", cause)
        return topic

    def close(self) -> None:
        self._used = None
        self._client.disconnect()


@lru_cache(maxsize=4096)
def topic_of(template: str, device: str | None, path: str) -> tuple[str, int]:
    """A message's topic, and the topic's size in bytes."""
    if device is None and DEVICE in template:
        cause = f"the topic holds {DEVICE}, and this message has no device"
        raise Invalid.because("no_device", cause)
    if not (path := path.strip("/")):
        template = template.replace(f"/{PATH}", "")
    topic = template.format(
        device=_UNFIT_IN_DEVICE.sub(_percent, device or ""), path=_UNFIT_IN_PATH.sub(_percent, path)
    )
    if not 0 < (size := len(topic.encode())) <= _LONGEST_TOPIC:
        cause = f"its topic would have {size:,} bytes, and MQTT takes 1 to {_LONGEST_TOPIC:,}"
        raise Invalid.because("topic", cause)
    return topic, size


def _percent(found: re.Match[str]) -> str:
    return "%" + found[0].encode(errors="surrogatepass").hex("%").upper()


def _check(config: Config) -> None:
    check_broker(config)
    if re.search("[+#]", config["topic"]):
        raise BadParameter("topic", "cannot publish to a wildcard", f"use {DEVICE} or {PATH}")


ENTRIES = [
    declare(
        "mqtt",
        "destination",
        MqttWriter,
        parameters=required_first(Config),
        check=_check,
        messages=True,
    )
]
