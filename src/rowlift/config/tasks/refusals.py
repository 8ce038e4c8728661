"""What Data Caterer does and rowlift does not. It is refused before any other mistake is found."""

from __future__ import annotations

from collections.abc import Iterator

from rowlift.catalog.document import Node
from rowlift.config.tasks.application import Application

_ELSEWHERE = 'write to a file, a database, Kafka or HTTP, or set "enabled: false"'
_LIST_FIELDS = 'list the step\'s "fields", or take them from a schema file or a table'
_REFUSED = {
    **dict.fromkeys(("cassandra", "org.apache.spark.sql.cassandra"), ("Cassandra", _ELSEWHERE)),
    "jms": ("JMS", _ELSEWHERE),
    **{it.lower(): (f"JMS ({it})", _ELSEWHERE) for it in ("Solace", "RabbitMQ", "ActiveMQ")},
    **{
        it.lower().replace(" ", ""): (f"the catalogue service {it}", _LIST_FIELDS)
        for it in ("Marquez", "OpenLineage", "OpenMetadata", "Amundsen", "DataHub")
    },
    "confluentschemaregistry": ("Confluent Schema Registry as a source of fields", _LIST_FIELDS),
}


def refuse_unsupported(root: Node, application: Application) -> None:
    """`root` has its task files inside it, and may be malformed in any way."""
    holders = [root.get("configuration"), root.get("config"), root]
    name = "enableDeleteGeneratedRecords"
    flags = [application.flags.get(name), *(_at(it, "flags", name) for it in holders)]
    if (flag := next(filter(None, reversed(flags)), None)) and _text(flag) in ("true", "yes", "on"):
        fix = f'set "{name}" to false. To start afresh, give steps "saveMode: overwrite"'
        raise flag.error("deleting generated records is not supported", fix)
    own = {_content(it.get("name")): it for it in _items(root.get("connections"))}
    for node in _kinds(root, application.connections | own):
        if refused := _REFUSED.get(_text(node).replace("_", "")):
            raise node.error(f"{refused[0]} is not supported", refused[1])


def _kinds(node: Node, connections: dict[str, Node]) -> Iterator[Node]:
    """The nodes that name a format or a source of fields, in whatever is enabled."""
    if _text(node.get("enabled")) in ("false", "no", "off"):
        return
    for key in "tasks", "dataSources", "steps":
        for inner in _items(node.get(key)):
            yield from _kinds(inner, connections)
    connection = node.get("connection") or node.get("dataSourceName")
    if not connection and node.key == "dataSources":
        connection = node.get("name")
    if connection and not connection.is_mapping:
        connection = connections.get(_content(connection))
    steps = _items(node.get("steps"))
    if steps and all(_text(it.get("enabled")) == "false" for it in steps):
        return
    for holder in node, connection:
        paths = ("type",), ("options", "format"), ("options", "metadataSourceType")
        yield from filter(None, (_at(holder, *path) for path in paths))


def _at(node: Node | None, *path: str) -> Node | None:
    for key in path:
        node = node and node.get(key)
    return node


def _items(node: Node | None) -> list[Node]:
    return node.sequence() if node and node.is_list else []


def _content(node: Node | None) -> str:
    return node.content if node and isinstance(node.content, str) else ""


def _text(node: Node | None) -> str:
    return _content(node).lower()
