"""The key and the headers of a Kafka record, as `Message.kafka` holds them.

Most records need none of this: their key is the device, and their headers are rowlift's own.
"""

from msgspec import Struct, msgpack
from msgspec.structs import replace

from rowlift.model.messages import Message

TOMBSTONE = "application/x-kafka-tombstone"
"""The content type of a record with no value, which deletes its key from a compacted topic."""
UNDECODED = "application/x-kafka-undecoded"
"""The content type of a value that a Schema Registry should have decoded. It is always a reject."""

Header = tuple[str, bytes | None]


class KafkaParts(Struct, frozen=True, array_like=True):
    """A record's key and headers. They are stored by position, so add fields only at the end."""

    key: bytes | None
    headers: list[Header] = []
    """The headers that do not follow from the message's other fields."""
    event: str = ""
    """The message's id when it was read. A child of a fan-out has another."""
    in_key: str = ""
    """A concealed field whose value the key or the device still holds."""
    in_header: str = ""
    """A concealed field whose value a header still holds."""
    fault: str = ""
    """Why the value is `UNDECODED`."""

    def packed(self) -> bytes:
        return msgpack.encode(self)


_DECODER = msgpack.Decoder(KafkaParts)


def parts_of(message: Message) -> KafkaParts:
    if message.kafka:
        return _DECODER.decode(message.kafka)
    return KafkaParts(None if message.device is None else message.device.encode())


def device_of(key: bytes | None) -> str | None:
    return key.decode(errors="backslashreplace") if key else None


def with_key(message: Message, key: bytes | None) -> Message:
    """Set a message's key. A device taken from the old key changes too, so that key cannot leak."""
    parts = parts_of(message)
    follows = message.device is None or (
        message.position and message.device == device_of(parts.key)
    )
    device = device_of(key) if follows else message.device
    left = "" if follows else parts.in_key
    return replace(message, device=device, kafka=replace(parts, key=key, in_key=left).packed())
