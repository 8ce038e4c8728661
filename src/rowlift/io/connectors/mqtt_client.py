"""What MQTT's source and destination share: making a client, and connecting it."""

import re
import time
from collections.abc import Mapping
from typing import Annotated, Any

from rowlift.catalog.parameters import BadParameter, Default
from rowlift.catalog.values import Word, choice
from rowlift.io.connectors.broker_access import Access, check_access, uses_tls
from rowlift.model import secrets
from rowlift.model.delivery import Outage
from rowlift.model.errors import PipelineError
from rowlift.model.extras import needs_extra

KEEPALIVE = 60
ANSWER_SECONDS = 15
DEVICE, PATH = "{device}", "{path}"
UNFIT = "\0-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef" + "".join(
    chr(plane << 16 | low) for plane in range(17) for low in (0xFFFE, 0xFFFF)
)
"""Characters for which a broker may drop the connection, as the inside of a character class."""

_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*\.?))(?::(\d{1,5}))?")
_DENIALS = {0x86, 0x87, 0x8A, 0x8C}
QUOTA_EXCEEDED = 0x97
BUSY = {0x80, 0x83, 0x88, 0x89, QUOTA_EXCEEDED, 0x9F}
"""The temporary refusals of a connection: unspecified, unavailable, busy, or over a limit."""


class Broker(Access, total=False):
    broker: Annotated[Word, "`host:port`. The port is 1883 by default, or 8883 with TLS."]
    protocol: Annotated[int | str, "The version of MQTT.", Default(5), choice([5, "3.1.1"])]


def speaks_5(config: Mapping[str, Any]) -> bool:
    return str(config["protocol"]) == "5"


def check_broker(config: Mapping[str, Any]) -> None:
    check_access(config)
    address = _ADDRESS.fullmatch(config["broker"])
    if not (address and 0 < int(address[3] or 1) < 2**16):
        fix = "write it as host:port, and give username, password and tls on their own"
        raise BadParameter("broker", 'cannot use this "broker"', fix)
    rest = config["topic"].replace(DEVICE, "").replace(PATH, "")
    if re.search(f"[{{}}{UNFIT}]", rest):
        fix = f"use no control character, and no braces but {DEVICE} and {PATH}"
        raise BadParameter("topic", 'cannot use this "topic"', fix)


def new_client(config: Mapping[str, Any], client_id: str, *, keeps_session: bool = False) -> Any:
    """Make a client that acknowledges a message only when told to."""
    with needs_extra("mqtt"):
        from paho.mqtt import client as mqtt
        from paho.mqtt.enums import CallbackAPIVersion

    five = speaks_5(config)
    client = mqtt.Client(
        CallbackAPIVersion.VERSION2,
        client_id,
        clean_session=None if five else not keeps_session,
        protocol=mqtt.MQTTv5 if five else mqtt.MQTTv311,
        manual_ack=True,
    )
    client.on_socket_open = _send_at_once
    if "username" in config:
        client.username_pw_set(config["username"], config.get("password"))
    if uses_tls(config):
        try:
            client.tls_set(*map(config.get, ("ca_file", "cert_file", "key_file")))
        except OSError as error:
            cause = secrets.redact(f"cannot load the certificates for MQTT: {error}")
            raise PipelineError(cause, "check ca_file, cert_file and key_file") from None
    return client


def _send_at_once(client: Any, userdata: None, connection: Any) -> None:
    import socket

    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def connect(client: Any, config: Mapping[str, Any], **options: Any) -> tuple[Any, Any]:
    """The broker's flags and properties, once it has accepted the client. Raises Outage."""
    address = _ADDRESS.fullmatch(config["broker"])
    assert address
    port = int(address[3] or (8883 if uses_tls(config) else 1883))
    answers = []
    client.on_connect = lambda *arguments: answers.append(arguments[2:])
    failure = f"cannot connect to the MQTT broker {config['broker']}"
    try:
        client.connect(address[1] or address[2], port, KEEPALIVE, **options)
    except OSError as error:
        tls = " over TLS" if uses_tls(config) else ""
        raise Outage(f"{failure}{tls}: {error.strerror or error}") from None
    deadline = time.monotonic() + ANSWER_SECONDS
    while not answers:
        if (client.loop(0.1) or time.monotonic() > deadline) and not answers:
            raise Outage(f"{failure}: it does not answer in MQTT {config['protocol']}")
    flags, reason, properties = answers[0]
    if reason.is_failure:
        fix = '; try protocol: "3.1.1"' if reason.value == 0x84 else ""
        after = 1 if reason.value in BUSY else None
        raise Outage(f"{failure}: {reason}{fix}", after=after, denied=reason.value in _DENIALS)
    return flags, properties
