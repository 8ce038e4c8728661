"""Turns a topic's values into JSON and back, by the schemas that Confluent's client fetches."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib import import_module
from typing import Any, Protocol
from uuid import UUID

from msgspec.structs import replace

from rowlift.io.formats.kafka_parts import TOMBSTONE, UNDECODED, parts_of
from rowlift.io.formats.messages import record_of
from rowlift.model import secrets
from rowlift.model.delivery import Outage
from rowlift.model.errors import PipelineError, Place
from rowlift.model.extras import needs_extra
from rowlift.model.messages import BINARY, JSON, Message
from rowlift.model.specs import Limits
from rowlift.model.types import Row

_SCHEMA_TYPES = {".avsc": "AVRO", ".proto": "PROTOBUF", ".json": "JSON"}

_MODULES = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json_schema"}
_ID_HEADER = "__value_schema_id"
_ID_BYTES = {b"\0": 5, b"\1": 17}
"""By its first byte, the size of a schema's id: a number, or else a GUID."""
_NO_SUCH_SCHEMA = 40403
_SECONDS = 10
_FORM = "serialized"
"""Asks for a Protobuf schema as a descriptor. Other kinds of schema have only one form."""


class Codec(Protocol):
    """Made from a schema's text and those that it refers to, by name, the innermost first."""

    def decode(self, data: bytes) -> bytes:
        """A value as JSON. Raises any exception for bad bytes."""

    def encode(self, record: Row, message_type: str | None) -> bytes:
        """Raises Invalid."""


class Registry:
    def __init__(self, config: Mapping[str, Any], limits: Limits) -> None:
        with needs_extra("schema-registry"):
            from confluent_kafka.schema_registry import SchemaRegistryClient

            self._codecs = {
                kind: import_module(f".{name}", __package__).Codec
                for kind, name in _MODULES.items()
            }
        settings = {"url": config["schema_registry"], "timeout": _SECONDS, "max.retries": 0}
        if "registry_username" in config:
            account = f"{config['registry_username']}:{config['registry_password']}"
            settings["basic.auth.user.info"] = account
        try:
            self._client: Any = SchemaRegistryClient(settings | config.get("registry_options", {}))
        except (ValueError, TypeError, OSError) as error:
            cause = secrets.redact(f"the Schema Registry's client refuses its settings: {error}")
            raise PipelineError(cause, "check schema_registry and registry_options") from None
        self._config, self._limits = config, limits
        self._own = _schema_in(path) if (path := config.get("schema_file")) else None
        self._codec_for = lru_cache(maxsize=1000)(self._fetch)
        self._writing: tuple[bytes, Codec] | None = None

    def decoded(self, messages: Sequence[Message]) -> list[Message]:
        """Each message as JSON, or else as it was, with the reason. Raises Outage."""
        unknown: set[bytes] = set()
        return [it if it.content_type == TOMBSTONE else self._read(it, unknown) for it in messages]

    def _read(self, message: Message, unknown: set[bytes]) -> Message:
        parts, data = parts_of(message), message.payload
        header = dict(parts.headers).get(_ID_HEADER)
        size = _ID_BYTES.get((data := (header or b"") + data)[:1], len(data) + 1)
        try:
            if len(data) < size:
                raise ValueError("it does not start with the id of a schema")
            if (id := data[:size]) in unknown or not (codec := self._codec_or_none(id)):
                unknown.add(id)
                raise ValueError(f"the registry has no schema {_spelled(id)}")
            try:
                payload = codec.decode(data[size:])
            # Each library has a dozen classes for bad bytes, whose text may quote them.
            except Exception:
                raise ValueError(f"it does not fit its schema, {_spelled(id)}") from None
        except ValueError as error:
            faulty = replace(parts, fault=f"cannot decode the value: {error}").packed()
            return replace(message, content_type=UNDECODED, kafka=faulty)
        if header:
            kept = [it for it in parts.headers if it[0] != _ID_HEADER]
            message = replace(message, kafka=replace(parts, headers=kept).packed())
        return replace(message, payload=payload, content_type=JSON)

    def _codec_or_none(self, id: bytes) -> Codec | None:
        with suppress(_NoSuchSchema):
            return self._codec_for(id)
        return None

    def _fetch(self, id: bytes) -> Codec:
        with self._failures(f"fetch the schema {_spelled(id)}", may_lack=True):
            if id[0]:
                schema = self._client.get_schema_by_guid(_spelled(id), _FORM)
            else:
                schema = self._client.get_schema(int.from_bytes(id), fmt=_FORM)
        return self._codec(schema)

    def _codec(self, schema: Any) -> Codec:
        texts: dict[str, str] = {}

        def gather(referring: Any) -> None:
            for it in referring.references or ():
                if it.name not in texts:
                    gather(
                        inner := self._client.get_version(
                            it.subject, it.version, True, _FORM
                        ).schema
                    )
                    texts[it.name] = inner.schema_str

        with self._failures("fetch a schema that another refers to"):
            gather(schema)
        try:
            codec: Codec = self._codecs[schema.schema_type or "AVRO"](schema.schema_str, texts)
        except Exception as error:
            raise Outage(f"cannot use a schema in the registry: {error!r}", denied=True) from None
        return codec

    def encoded(self, message: Message) -> Message:
        """The message with its record in the subject's schema. Raises Invalid or Outage."""
        if message.content_type == TOMBSTONE:
            return message
        id, codec = self._writing = self._writing or self._subject()
        data = codec.encode(
            record_of(message, self._limits.nesting), self._config.get("message_type")
        )
        return replace(message, payload=id + data, content_type=BINARY)

    def _subject(self) -> tuple[bytes, Codec]:
        from confluent_kafka.schema_registry import Schema

        subject = self._config.get("subject") or f"{self._config['topic']}-value"
        if self._own:
            with self._failures(f"register schema_file under {subject}"):
                number = self._client.register_schema(subject, Schema(*self._own))
                self._client.clear_caches()
                schema = self._client.get_schema(number, subject, _FORM)
        else:
            with self._failures(f"find a schema for {subject} (set schema_file to register one)"):
                latest = self._client.get_latest_version(subject, _FORM)
            number, schema = latest.schema_id, latest.schema
        # A rule may ask for a field to be encrypted, so it must not be passed over.
        if (rules := schema.rule_set) and (rules.domain_rules or rules.encoding_rules):
            raise Outage(
                f"the schema of {subject} has rules, which rowlift cannot run", denied=True
            )
        return b"\0" + number.to_bytes(4), self._codec(schema)

    @contextmanager
    def _failures(self, task: str, *, may_lack: bool = False) -> Iterator[None]:
        try:
            yield
        # The client passes on the errors of its HTTP library, and of reading an odd answer.
        except Exception as error:
            status = getattr(error, "http_status_code", 0)
            if may_lack and getattr(error, "error_code", 0) == _NO_SUCH_SCHEMA:
                raise _NoSuchSchema from None
            cause = secrets.redact(f"the Schema Registry cannot {task}: {str(error)[:300]}")
            raise Outage(cause, denied=400 <= status < 500 and status not in (408, 429)) from None


class _NoSuchSchema(Exception):
    """This is not cached, as the schema may yet be imported."""


def _schema_in(path: str) -> tuple[str, str]:
    """The text in a file, and the type of its schema."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read(), _SCHEMA_TYPES[os.path.splitext(path)[1]]
    except (OSError, UnicodeError) as error:
        cause = f"cannot read the schema: {getattr(error, 'strerror', error)}"
        raise PipelineError(cause, "check schema_file", Place(path)) from None


def _spelled(id: bytes) -> str:
    return str(UUID(bytes=id[1:]) if id[0] else int.from_bytes(id))
