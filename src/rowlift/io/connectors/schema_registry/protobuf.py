"""Protobuf, in its JSON mapping, but with fields under their own names and 64-bit numbers."""

from __future__ import annotations

import json
from base64 import b64decode
from collections.abc import Iterator
from io import BytesIO
from typing import Any

# Importing this puts the descriptors that schemas may use with no reference in the default pool.
import confluent_kafka.schema_registry.protobuf  # noqa: F401
from google.protobuf import descriptor_pb2, descriptor_pool, json_format
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.unknown_fields import UnknownFieldSet

from rowlift.io.formats.avro.container import encoded_long, read_long
from rowlift.io.formats.json.codec import dumps
from rowlift.model.delivery import Outage
from rowlift.model.errors import Invalid
from rowlift.model.types import Row

_LONG_WRAPPERS = ("google.protobuf.Int64Value", "google.protobuf.UInt64Value")


class Codec:
    def __init__(self, text: str, references: dict[str, str]) -> None:
        self._pool, self._added = descriptor_pool.DescriptorPool(), set[str]()
        self._references = references
        file = self._add("default", b64decode(text))
        self._types = dict(self._walk(file.message_type, (), file.package))
        """Each message's class, by its place in the file, which a value starts with."""

    def _add(self, name: str, serialized: bytes) -> Any:
        file = descriptor_pb2.FileDescriptorProto.FromString(serialized)
        file.name = name
        for other in file.dependency:
            if other not in self._added:
                self._added.add(other)
                if other in self._references:
                    self._add(other, b64decode(self._references[other]))
                else:
                    self._add(other, descriptor_pool.Default().FindFileByName(other).serialized_pb)
        self._pool.Add(file)
        return file

    def _walk(
        self, messages: Any, place: tuple[int, ...], scope: str
    ) -> Iterator[tuple[tuple[int, ...], Any]]:
        for at, message in enumerate(messages):
            name = f"{scope}.{message.name}".lstrip(".")
            yield (*place, at), GetMessageClass(self._pool.FindMessageTypeByName(name))
            yield from self._walk(message.nested_type, (*place, at), name)

    def decode(self, data: bytes) -> bytes:
        stream = BytesIO(data)
        place = tuple(read_long(stream) for _ in range(read_long(stream))) or (0,)
        message = self._types[place].FromString(stream.read())
        if len(UnknownFieldSet(message)):
            raise ValueError("it has fields that its schema lacks")
        record = json_format.MessageToDict(
            message,
            always_print_fields_with_no_presence=True,
            preserving_proto_field_name=True,
            descriptor_pool=self._pool,
        )
        return dumps(_with_numbers(message.DESCRIPTOR, record))

    def encode(self, record: Row, message_type: str | None) -> bytes:
        for place, kind in self._types.items():
            if message_type in (None, kind.DESCRIPTOR.name, kind.DESCRIPTOR.full_name):
                start = (
                    b"\0" if place == (0,) else b"".join(map(encoded_long, (len(place), *place)))
                )
                return start + self._serialized(record, kind)
        raise Outage(f'the schema has no message "{message_type}"; check message_type', denied=True)

    def _serialized(self, record: Row, kind: Any) -> bytes:
        plain = json.loads(dumps(record))
        try:
            message = json_format.ParseDict(plain, kind(), descriptor_pool=self._pool)
            return bytes(message.SerializeToString())
        # Besides its own errors, the library lets those of Python's conversions through.
        except Exception as error:
            raise Invalid.because("schema", str(error).partition("\n")[0][:300]) from None


def _with_numbers(descriptor: Any, value: Any) -> Any:
    """The mapping spells 64-bit integers as text, for JavaScript's sake."""
    if descriptor.full_name.startswith("google.protobuf."):
        return int(value) if descriptor.full_name in _LONG_WRAPPERS else value
    for field in descriptor.fields:
        if (found := value.get(field.name)) is None:
            continue
        if field.message_type and field.message_type.GetOptions().map_entry:
            inner = field.message_type.fields_by_name["value"]
            value[field.name] = {key: _one(inner, it) for key, it in found.items()}
        elif field.is_repeated:
            value[field.name] = [_one(field, it) for it in found]
        else:
            value[field.name] = _one(field, found)
    return value


def _one(field: Any, value: Any) -> Any:
    if field.message_type:
        return _with_numbers(field.message_type, value)
    return int(value) if field.cpp_type in (field.CPPTYPE_INT64, field.CPPTYPE_UINT64) else value
