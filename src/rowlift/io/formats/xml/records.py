"""Elements as records. This defines what a document's records are."""

from __future__ import annotations

from collections import Counter
from itertools import islice
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring
from xml.parsers.expat import ErrorString, errors

from rowlift.io.formats.json.codec import too_deep
from rowlift.io.formats.text_table import bad_bytes, to_text
from rowlift.io.formats.xml.names import TEXT, local_name
from rowlift.model.errors import Invalid
from rowlift.model.types import Row, Type

Declared = tuple[tuple[str, Type], ...]

_NIL = "{http://www.w3.org/2001/XMLSchema-instance}nil"
_SPACE = " \t\r\n"


def records_in(text: bytes, namespaces: bytes, nesting: int) -> list[Row]:
    """The records of some elements. Raises Invalid."""
    document = b"<_%b>%b</_>" % (namespaces, text)
    try:
        return [as_record(_value(it, nesting, nesting)) for it in fromstring(document)]
    except ParseError as error:
        if problem := bad_bytes(to_text(document)):
            raise Invalid(problem) from None
        cause = ErrorString(error.code)
        if cause == errors.XML_ERROR_INVALID_TOKEN:
            cause = "a character is out of place; in text, write & as &amp; and < as &lt;"
        raise Invalid.because("malformed", f"the XML is not well-formed: {cause}") from None
    except RecursionError:
        raise too_deep(nesting) from None


def record_in(text: bytes, namespaces: bytes, nesting: int) -> Row:
    if len(rows := records_in(text, namespaces, nesting)) != 1:
        raise Invalid.because("malformed", f"expected one element, and found {len(rows)}")
    return rows[0]


def as_record(value: Any) -> Row:
    return value if type(value) is dict else {TEXT: value} if value else {}


def _value(element: Element, room: int, nesting: int) -> Any:
    if room <= 0:
        raise too_deep(nesting)
    row: Row = {}
    text = element.text
    if attributes := list(element.items()):
        if not (text or len(element)) and element.get(_NIL) in ("true", "1"):
            attributes = [it for it in attributes if it[0] != _NIL]
        row = {"@" + local_name(name): value for name, value in attributes}
        if len(row) < len(attributes):
            fields = _fields([name for name, _ in attributes], "")
            row = {"@" + fields[name]: value for name, value in attributes}
    if not len(element):
        return row | {TEXT: text} if row and text else row or text
    values, mixed = [], bool(text and text.strip(_SPACE))
    last = indent = None
    plain = True
    for child in element:
        value = _value(child, room - 1, nesting) if len(child) or child.keys() else child.text
        values.append(value)
        if (name := local_name(tag := child.tag)) not in row:
            row[name] = value
        elif tag != last:
            plain = False
        elif type(row[name]) is list:
            row[name].append(value)
        else:
            row[name] = [row[name], value]
        last = tag
        if child.tail != indent:
            indent = child.tail
            mixed = mixed or bool(indent and indent.strip(_SPACE))
    if not plain:
        row = dict(islice(row.items(), len(attributes))) | _with_lists(element, values)
    if mixed:
        row[TEXT] = "".join([text or "", *(it.tail or "" for it in element)])
    return row


def _with_lists(element: Element, values: list[Any]) -> Row:
    """The children, where those of one name are apart, or differ in their namespace."""
    by_tag: dict[str, list[Any]] = {}
    for child, value in zip(element, values, strict=True):
        by_tag.setdefault(child.tag, []).append(value)
    fields = _fields(list(by_tag), element.tag[: element.tag.rfind("}") + 1])
    return {fields[tag]: it if len(it) > 1 else it[0] for tag, it in by_tag.items()}


def _fields(names: list[str], own_namespace: str) -> dict[str, str]:
    """Where two names differ only in their namespace, a foreign one keeps it."""
    fields = {name: local_name(name) for name in names}
    if len(set(fields.values())) < len(fields):
        counts = Counter(fields.values())
        for name, field in fields.items():
            if counts[field] > 1 and name != own_namespace + field:
                fields[name] = name if name != field else "{}" + name
    return fields


def shaping(declared: Declared) -> Declared:
    """The declared fields that are lists or records, which a document alone cannot show."""
    return tuple((name, it) for name, it in declared if it.kind in ("array", "record"))


def shape(row: Row, declared: Declared) -> Row:
    """Make a lone element a list, or its text a record, where the schema says so."""
    for name, kind in declared:
        if kind.kind in ("array", "record") and (value := row.get(name)) is not None:
            row[name] = _shaped(value, kind)
    return row


def _shaped(value: Any, kind: Type) -> Any:
    if kind.kind == "array" and kind.item:
        return [_shaped(it, kind.item) for it in (value if type(value) is list else [value])]
    if kind.kind != "record":
        return value
    if type(value) is str:
        blank = not value.strip(_SPACE)
        return {} if blank else {TEXT: value} if TEXT in dict(kind.fields) else value
    return shape(value, kind.fields) if type(value) is dict else value
