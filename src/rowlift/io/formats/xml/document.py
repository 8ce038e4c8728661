"""Walks a document's outline in the supervisor, and cuts it into chunks between records.

The document type is never given to a parser, so no entity is fetched or expanded.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from rowlift.io.files.input_file import InputFile, Piece
from rowlift.io.formats.xml.markup import ATTRIBUTE, TOKEN, count_lines, run_end
from rowlift.io.formats.xml.names import local_name
from rowlift.model.errors import Place, RunError
from rowlift.model.specs import MIB

_MOST_PATHS = 200
_RUN_BYTES = 1 << 15
"""A run is parsed at once, and the tree of one this short stays in the processor's cache."""
_HEAD_BYTES = MIB
"""How much is looked at to find the records. It is fixed, so that the chunk size cannot matter."""
_UNFINISHED = re.compile(rb"[^<]*+(?:\Z|<(?:!--|!\[CDATA\[|\?|!DOCTYPE|[^<]*+\Z))")
_WHOLE = "check that the file is whole and is XML, or set input.format"


class Run(Struct, array_like=True):
    """Records of one name, with only white space between them."""

    start: int
    stop: int
    name: bytes
    namespaces: bytes
    """The declarations of the elements around them, as attributes."""


class _Open(Struct, frozen=True):
    name: bytes
    path: str
    namespaces: dict[bytes, bytes]


class Document:
    def __init__(self, file: InputFile) -> None:
        self._file, self._open = file, [_Open(b"", "", {})]
        self._line = 1
        self._data = bytearray()
        self._paths = Counter[str]()
        """The elements that were passed over, to suggest if there are no records."""
        self._records = "." + (file.options.records or "").replace("/", ".").strip(".")
        self._named = self._records != "."
        self._found = self._has_empty_holder = self._opened_last = False

    def chunks(self) -> Iterator[tuple[Piece, list[Run]]]:
        file, limits = self._file, self._file.limits
        if not self._named:
            self._records = _likely_records(bytes(file.peek(_HEAD_BYTES)[:_HEAD_BYTES]), file)
        size = usual = min(limits.chunk_bytes, limits.record_bytes)
        while data := file.peek(size, wait=False):
            self._data = data
            end, runs = self._walk(size)
            if end:
                self._line += count_lines(data, 0, end)
                yield file.take(end), runs
                size = usual
            elif file.ended:
                break
            elif len(data) > limits.record_bytes:
                fix = "check its end tag and input.records, or raise limits.record_bytes"
                raise self._error(0, "the element here is longer than a record may be", fix)
            else:
                size = min(max(2 * len(data), size), limits.record_bytes + 1)
                file.peek(len(data) + 1)
        self._finish()

    def _walk(self, stop: int) -> tuple[int, list[Run]]:
        """Pass whole tokens and records, up to about `stop`."""
        data, at, runs = self._data, 0, list[Run]()
        while at < stop:
            if not (token := TOKEN.match(data, at)):
                if not _UNFINISHED.match(data, at):
                    raise self._error(data.find(b"<", at), "this is not a well-formed tag")
                break
            start, holder = token.start("markup"), self._open[-1]
            if len(self._open) == 1 and data[at:start].strip():
                raise self._error(at, "there is text outside the root element")
            end = token.end()
            if token["start"]:
                name = bytes(token["start"])
                path = f"{holder.path}.{local_name(name.decode(errors='replace'))}"
                if not path.endswith(self._records):
                    self._enter(token, name, path)
                elif not (end := run_end(data, start, name, min(stop, start + _RUN_BYTES))):
                    break
                elif end - start > self._file.limits.record_bytes:
                    raise self._file.too_long()
                else:
                    runs.append(Run(start, end, name, b"".join(holder.namespaces.values())))
                    self._found = True
            elif token["end"]:
                self._leave(bytes(token["end"]), start)
            elif token["doctype"] and b"<!ENTITY" in token["doctype"]:
                fix = "if you trust the file, expand them first, as xmllint --noent --dropdtd does"
                raise self._error(start, "it declares entities, which rowlift never expands", fix)
            at = end
        return at, runs

    def _enter(self, token: re.Match[bytes], name: bytes, path: str) -> None:
        start = token.start("markup")
        if not self._named and len(self._open) == 2:
            fix = f"set input.records to {self._records[1:]} to leave the others out"
            raise self._error(start, f"{path[1:]} is not like the records before it", fix)
        if len(self._open) > self._file.limits.nesting:
            raise self._error(start, "the elements are nested too deeply", "raise limits.nesting")
        if path in self._paths or len(self._paths) < _MOST_PATHS:
            self._paths[path] += 1
        namespaces = self._open[-1].namespaces
        if b"xmlns" in (tag := bytes(self._data[start : token.end()])):
            declared = (it for it in ATTRIBUTE.finditer(tag) if it[1].split(b":")[0] == b"xmlns")
            namespaces = namespaces | {it[1]: it[0] for it in declared}
        self._open.append(_Open(name, path, namespaces))
        self._opened_last = True
        if token["empty"]:
            self._leave(name, start)

    def _leave(self, name: bytes, at: int) -> None:
        if name != (closed := self._open[-1]).name:
            expected = f"</{closed.name.decode(errors='replace')}>" if closed.name else "no end tag"
            raise self._error(at, f"expected {expected}, found </{name.decode(errors='replace')}>")
        del self._open[-1]
        holder = self._records.rpartition(".")[0]
        if self._opened_last and (closed.path.endswith(holder) if holder else not self._open[1:]):
            self._has_empty_holder = True
        self._opened_last = False

    def _finish(self) -> None:
        self._data = rest = self._file.peek(0)
        at = len(rest) - len(rest.lstrip())
        if len(self._open) > 1 or (at < len(rest) and b"<" in rest):
            raise self._error(at, "the file ends before the element here is closed")
        if at < len(rest):
            raise self._error(at, "there is text outside the root element")
        if not (self._found or self._has_empty_holder or self._file.blank):
            cause = (
                f'it has no element "{self._records[1:]}"' if self._paths else "it has no element"
            )
            raise RunError(cause, _advice(self._paths), Place(self._file.name))

    def _error(self, at: int, cause: str, fix: str = _WHOLE) -> RunError:
        line = self._line + count_lines(self._data, 0, at)
        return RunError(cause, fix, Place(self._file.name, line))


def _advice(paths: Counter[str]) -> str:
    """Suggest the outermost elements that repeat."""
    repeated = [it for it in paths if paths[it] > paths.get(it.rpartition(".")[0], 1)]
    likely = repeated or [it for it in paths if it.count(".") > 1] or list(paths)
    return f"set input.records to {' or '.join(it[1:] for it in likely[:4])}" if paths else _WHOLE


def _likely_records(head: bytes, file: InputFile) -> str:
    """The root's children, if they have one name and are not one wrapper around repeated ones."""
    paths, stack, at = Counter[str](), [""], 0
    while (token := TOKEN.match(head, at)) and len(stack) <= file.limits.nesting:
        at = token.end()
        if token["start"]:
            stack.append(f"{stack[-1]}.{local_name(token['start'].decode(errors='replace'))}")
            paths[stack[-1]] += 1
            # The rest of a long list says no more. `Document` refuses a later odd one out.
            if len(stack) == 3 and paths[stack[-1]] == 100:
                break
        if (token["end"] or token["empty"]) and len(stack) > 1:
            del stack[-1]
    children = [it for it in paths if it.count(".") == 2]
    if not children:
        return ".*"
    if len(children) > 1 or (paths[children[0]] == 1 and max(paths.values()) > 1):
        raise RunError(
            "it is not clear which elements are records", _advice(paths), Place(file.name)
        )
    return children[0]
