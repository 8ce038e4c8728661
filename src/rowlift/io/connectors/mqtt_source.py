"""MQTT as a source.

- The broker keeps the session, and sends again whatever was not acknowledged.
- A message is acknowledged after its chunk, and only on the connection that brought it: on a later
  one, its number may have come to mean another message.
- MQTT 3 sends retained messages for every subscription, so an existing one is not renewed.
- A chunk is cut by a short timer, since a broker limits its unacknowledged messages.
"""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Annotated, Any

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import ABSENT, BadParameter, Default
from rowlift.catalog.values import Word
from rowlift.io.connectors.broker_access import required_first, warn
from rowlift.io.connectors.mqtt_client import (
    ANSWER_SECONDS,
    BUSY,
    DEVICE,
    PATH,
    Broker,
    check_broker,
    connect,
    new_client,
    speaks_5,
)
from rowlift.io.connectors.mqtt_session import Session
from rowlift.model import secrets
from rowlift.model.delivery import Outage, Site
from rowlift.model.errors import RunError
from rowlift.model.flow import Chunk, Sample, Wanted
from rowlift.model.messages import JSON, Clock, Message, as_uuid, media_type
from rowlift.model.progress import TICK_SECONDS, Progress, Stopwatch

_WINDOW = 4000
"""The unacknowledged messages that an MQTT 5 broker is invited to send."""
_CHUNK_MESSAGES = _WINDOW // 4
_LINGER = 0.02
_LULL = 0.001
_FOR_EVER = 2**32 - 1
_LEVELS = {DEVICE: "(?P<device>[^/]*)", "+": "[^/]*"}


class Config(Broker, total=False):
    topic: Annotated[Word, "A filter, in which a level may be `{device}` and the last `{path}`."]
    client_id: Annotated[Word, "Names the session that the broker keeps. One for each process."]
    group: Annotated[Word, "Clients with the same group share the messages.", ABSENT]
    content_type: Annotated[Word, "Of messages that do not state one.", Default(JSON)]


class MqttSource:
    """Subscribe to an MQTT broker with QoS 1. A message is acknowledged only after the write.

    With no `{path}` in the topic, the path is the whole topic.
    """

    def __init__(self, config: Config, site: Site) -> None:
        self._config, self._site, self._clock = config, site, Clock()
        self._content_type = media_type(config["content_type"])
        self._pattern = pattern_of(config["topic"])
        self._filter = config["topic"].replace(DEVICE, "+").replace(PATH, "#")
        if group := config.get("group"):
            self._filter = f"$share/{group}/{self._filter}"
        self._session = Session(config, site)
        self._outdated: list[str] = []
        """The session's other subscriptions, from before the topic or the group was changed."""
        self._client = new_client(config, config["client_id"], keeps_session=True)
        self._client.on_unsubscribe = self._unsubscribed
        self._client.on_message = self._receive
        self._client.on_subscribe = self._subscribed
        self._client.reconnect_delay_set(1, 30)
        self._changed = threading.Condition()
        self._messages: list[Message] = []
        self._bytes = 0
        self._numbers: list[int] = []
        """The packet ids to acknowledge for `_messages`."""
        self._given: deque[list[int]] = deque()
        """The packet ids of each chunk that is not yet acknowledged."""
        self._acked = 0
        self._closed = False
        self._failure: RunError | None = None
        self.lost: str | None = None
        self.timed, self._watch = False, Stopwatch()

    def probe(self, wanted: Wanted) -> Sample:
        name = secrets.redact(f"mqtt:{self._config['topic']}")
        return Sample(name, stream=True, messages=True, endless=True)

    def chunks(self) -> Iterator[Chunk | Sample]:
        from rowlift.io.formats.messages import MessageChunk

        self._connect()
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._messages or self._closed or self._failure,
                    TICK_SECONDS if self.timed else None,
                )
                count, deadline = 0, time.monotonic() + _LINGER
                while count < len(self._messages) < _CHUNK_MESSAGES and time.monotonic() < deadline:
                    count = len(self._messages)
                    self._changed.wait(_LULL)
                if self._closed:
                    return
                if self._failure:
                    raise self._failure
                messages, progress = self._messages, self._progress() if self.timed else None
                self._given.append(self._numbers)
                self._messages, self._numbers, self._bytes = [], [], 0
                self._changed.notify_all()
            yield MessageChunk(messages, progress=progress)

    def _progress(self) -> Progress:
        """MQTT shows no backlog, but a broker may hold messages back until it has its acks."""
        if self.lost:
            self._watch.stop()
        elif len(self._messages) < _CHUNK_MESSAGES and (self._messages or not any(self._given)):
            self._watch.caught_up()
        return Progress(self._watch.take())

    def ack(self, count: int) -> None:
        with self._changed:
            while self._acked < count:
                for number in self._given.popleft():
                    self._client.ack(number, 1)
                self._acked += 1
            # Unsubscribe only after an ack, so that a preview of another topic ends no
            # subscription.
            if self._outdated and self._acked:
                self._client.unsubscribe(self._outdated)
                self._outdated = []

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        # The disconnect is queued behind the last acknowledgements.
        self._client.disconnect()
        self._client.loop_stop()
        self._session.close()

    def _connect(self) -> None:
        from paho.mqtt.packettypes import PacketTypes
        from paho.mqtt.properties import Properties

        options = {}
        if speaks_5(self._config):
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval, properties.ReceiveMaximum = _FOR_EVER, _WINDOW
            options = {"clean_start": False, "properties": properties}
        self._session.open()
        deadline, flags = time.monotonic() + ANSWER_SECONDS, None
        while not (flags or self._closed):
            try:
                flags, _ = connect(self._client, self._config, **options)
            except Outage as outage:
                if outage.after and time.monotonic() < deadline:
                    time.sleep(outage.after)
                elif not self._closed:
                    fix = "check the broker and the credentials"
                    raise RunError(secrets.redact(outage.cause), fix) from None
        self._client.on_connect, self._client.on_disconnect = self._reconnected, self._lost
        with self._changed:
            if self._closed:
                self._session.close()
            else:
                self._resume(flags)
                self._client.loop_start()

    def _resume(self, flags: Any) -> None:
        from paho.mqtt.subscribeoptions import SubscribeOptions

        if self._session.filters and not flags.session_present:
            self._session.save([])
            warn(
                f"the MQTT broker {self._config['broker']} has lost the session of"
                f" {self._config['client_id']}, and with it the messages since the last connection."
                " Check the broker's persistence, and its expiry of sessions"
            )
        if speaks_5(self._config):
            once = SubscribeOptions.RETAIN_SEND_IF_NEW_SUB
            self._client.subscribe(self._filter, options=SubscribeOptions(1, retainHandling=once))
        elif self._filter in self._session.filters:
            self._confirm()
        else:
            self._client.subscribe(self._filter, 1)

    def _reconnected(self, client: Any, userdata: None, flags: Any, reason: Any, _: Any) -> None:
        if reason.value in BUSY:
            self._report_outage(f"the MQTT broker refuses the client: {reason}; trying again")
        elif reason.is_failure:
            self._fail(f"the MQTT broker refuses the client: {reason}", "check the credentials")
        else:
            self.lost = None
            self._resume(flags)

    def _subscribed(self, client: Any, userdata: None, mid: int, reasons: Any, _: Any) -> None:
        if reasons[0].value == 1:
            self._confirm()
        else:
            cause = f"the MQTT broker refuses a subscription with QoS 1: {reasons[0]}"
            self._fail(cause, "check the topic, and what the account may read")

    def _confirm(self) -> None:
        with self._changed:
            self._outdated = [it for it in self._session.filters if it != self._filter]
            self._session.save([*self._outdated, self._filter])

    def _unsubscribed(self, *answer: Any) -> None:
        self._session.save([self._filter])

    def _report_outage(self, cause: str) -> None:
        if cause != self.lost:
            self.lost = cause
            warn(cause)

    def _fail(self, cause: str, fix: str) -> None:
        with self._changed:
            self._failure = RunError(cause, fix)
            self._changed.notify_all()

    def _lost(self, client: Any, userdata: None, flags: Any, reason: Any, _: Any) -> None:
        with self._changed:
            for numbers in self._numbers, *self._given:
                numbers.clear()
            if not (self._closed or self._failure or self.lost):
                cause = f"lost the MQTT broker {self._config['broker']}; trying again"
                self._report_outage(f"{cause}. Does another process use the same client_id?")

    def _receive(self, client: Any, userdata: None, packet: Any) -> None:
        topic, payload = packet.topic, packet.payload
        # The session may still hold messages from before the pattern was changed.
        parts = found.groupdict() if (found := self._pattern.fullmatch(topic)) else {}
        stated = getattr(packet.properties, "ContentType", None)
        message = Message(
            payload,
            media_type(stated) if stated else self._content_type,
            parts.get("device") or None,
            "/" + (parts.get("path", topic) or ""),
            self._clock.take(),
            as_uuid(os.urandom(16).hex()),
            self._site.project.id,
        )
        with self._changed:
            # A broker sends QoS 0 without waiting, so the only backpressure is to stop reading.
            while self._is_full():
                self._changed.wait()
            if not self._messages:
                self._changed.notify_all()
            self._messages.append(message)
            self._bytes += len(payload)
            if packet.qos:
                self._numbers.append(packet.mid)

    def _is_full(self) -> bool:
        many = len(self._messages) > _WINDOW or self._bytes > self._site.limits.chunk_bytes
        return many and not self._closed


def pattern_of(topic: str) -> re.Pattern[str]:
    *levels, last = topic.split("/")
    rest = {PATH: "(?P<path>.*)", "#": ".*"}.get(last)
    exact = "/".join(_LEVELS.get(it, re.escape(it)) for it in (levels if rest else [*levels, last]))
    return re.compile(f"{exact}(?:/{rest})?" if rest and levels else rest or exact, re.DOTALL)


def _check(config: Config) -> None:
    check_broker(config)
    *levels, last = config["topic"].split("/")
    plain = [it for it in (levels if last in (PATH, "#") else [*levels, last]) if it not in _LEVELS]
    if re.search("[+#{]", "".join(plain)) or config["topic"].count(DEVICE) > 1:
        fix = f"make +, # and one {DEVICE} whole levels, and put {PATH} or # only last"
        raise BadParameter("topic", 'cannot subscribe to this "topic"', fix)
    if config["topic"].startswith("$share/"):
        raise BadParameter("topic", "takes no $share/ in the topic", "set the parameter group")
    if re.search("[/+#]", config.get("group", "")):
        raise BadParameter("group", "cannot use /, + or # in a group's name")


ENTRIES = [
    declare(
        "mqtt",
        "source",
        MqttSource,
        parameters=required_first(Config),
        check=_check,
        messages=True,
    )
]
