"""MQTT as a destination."""

import re
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import BadParameter, Default
from rowlift.catalog.values import Word
from rowlift.connectors.broker_access import required_first
from rowlift.connectors.mqtt_client import (
    ANSWER_SECONDS,
    DEVICE,
    PATH,
    UNFIT,
    Broker,
    check_broker,
    connect,
    new_client,
    speaks_5,
)
from rowlift.model.delivery import Batching, Outage, Refusal, Site
from rowlift.model.errors import Invalid, Problem
from rowlift.model.messages import Message

_UNFIT_IN_PATH = re.compile(f"[%+#{UNFIT}]|\\A\\$")
_UNFIT_IN_DEVICE = re.compile(f"/|{_UNFIT_IN_PATH.pattern}")
_LARGEST_PACKET = 2**28 - 1
_LONGEST_TOPIC = 2**16 - 1
_FRAMING = 10
_IN_FLIGHT = 1000
_IDLE_SECONDS = 20
_NOT_AUTHORIZED = 0x87
_PERMANENT = {_NOT_AUTHORIZED, 0x90, 0x99}
"""The others are a topic's name and a payload's format."""


class Config(Broker, total=False):
    topic: Annotated[Word, "May hold `{device}` and `{path}`, as in `clean/{device}/{path}`."]
    retain: Annotated[bool, "Whether the broker keeps each topic's last message.", Default(False)]


class MqttWriter:
    """Publish each payload to an MQTT broker, with QoS 1.

    What a topic cannot hold of a device or a path, such as a wildcard, is percent-encoded.
    """

    def __init__(self, config: Config, site: Site) -> None:
        self._config = config
        self._client = new_client(config)
        self._largest = _LARGEST_PACKET
        self._window = 0
        self._used: float | None = None
        """When the connection last worked, if there is one."""
        self._suspects = 0
        """A broker hangs up on a message that it will not take. These go alone, to show which."""

    @property
    def batching(self) -> Batching:
        return Batching(count=1 if self._suspects else 1000)

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        # Nothing answers the broker between calls, so it may have given up on an idle client.
        if self._used is None or time.monotonic() > self._used + _IDLE_SECONDS:
            self._connect()
        refusals: list[Refusal] = []
        waiting: dict[int, int] = {}
        alive, retain = True, self._config["retain"]

        def answered(client: Any, userdata: None, mid: int, reason: Any, properties: Any) -> None:
            position = waiting.pop(mid)
            if reason.is_failure:
                problem = Problem(None, "refused", f"the MQTT broker refuses it: {reason}")
                refusals.append(Refusal(position, problem, retry=reason.value not in _PERMANENT))

        self._client.on_publish = answered
        unsent = []
        for position, message in enumerate(messages):
            try:
                topic = self._topic(message)
            except Invalid as invalid:
                refusals.append(Refusal(position, invalid.problems[0]))
                continue
            if alive and len(waiting) >= self._window:
                alive = self._wait(waiting, self._window // 2)
            if alive:
                waiting[self._client.publish(topic, message.payload, 1, retain).mid] = position
            else:
                unsent.append(position)
        self._suspects = max(self._suspects - len(messages), 0)
        if alive and self._wait(waiting, 0):
            self._used = time.monotonic()
            return refusals
        self.close()
        self._suspects = max(self._suspects, len(waiting))
        lost = Problem(None, "refused", "the MQTT broker hung up instead of acknowledging it")
        return refusals + [Refusal(at, lost, retry=True) for at in (*waiting.values(), *unsent)]

    def _connect(self) -> None:
        self.close()
        # An old client would send again what it still holds.
        self._client = new_client(self._config)
        self._client.max_inflight_messages = 0
        properties = connect(self._client, self._config)
        if getattr(properties, "MaximumQoS", 1) < 1:
            raise Outage("the MQTT broker does not offer QoS 1", denied=True)
        self._largest = getattr(properties, "MaximumPacketSize", _LARGEST_PACKET)
        # MQTT 3 cannot state its window, and 20 is the usual one.
        unstated = _IN_FLIGHT if speaks_5(self._config) else 20
        self._window = min(getattr(properties, "ReceiveMaximum", unstated), _IN_FLIGHT)

    def _wait(self, waiting: dict[int, int], most: int) -> bool:
        """Whether the connection lasted until at most that many were unanswered."""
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
    """With its size in bytes."""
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
