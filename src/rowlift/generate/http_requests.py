"""A step's records as HTTP requests, each with its own method, address, headers and parameters."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence
from itertools import count
from urllib.parse import quote, urlsplit

from msgspec import Raw, Struct, json
from msgspec.structs import replace

from rowlift.catalog.web import HEADERS, URL
from rowlift.generate.location import Unconnected, setting
from rowlift.generate.message_fields import flat_fields
from rowlift.generate.options import OptionMap, to_flag
from rowlift.generate.payloads import (
    Parts,
    body_of,
    elements,
    members,
    text_of,
    without_null_members,
)
from rowlift.io.net.http import Client, Reply, basic_credentials
from rowlift.io.net.posting import Poster
from rowlift.model.delivery import Refusal
from rowlift.model.errors import Invalid, RunError
from rowlift.model.flow import MessageSink
from rowlift.model.messages import JSON, Message
from rowlift.model.tasks import StepSpec
from rowlift.model.types import Type

_SEPARATORS = {"form": ",", "spaceDelimited": "%20", "pipeDelimited": "%7C"}
_IN_AN_ADDRESS = "/?&=%:@!$'()*+,;[]"


class Request(Struct):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None


def shared_headers(options: OptionMap) -> dict[str, str]:
    """The headers that a connection adds to every request."""
    headers = {}
    if "headers" in options:
        inner = options.inner("headers", options.written["headers"])
        headers = {name: setting(inner, name) for name in inner.written}
    if user := setting(options, "user"):
        headers["Authorization"] = basic_credentials(f"{user}:{setting(options, 'password')}")
    try:
        return dict(HEADERS.read(headers))
    except ValueError as error:
        raise options.error("headers", f'"headers" {error}', "correct it") from None


class Requests:
    """Makes the request that a record stands for."""

    def __init__(self, step: StepSpec, types: Mapping[str, Type]) -> None:
        """Raises Unconnected."""
        options, self._types = OptionMap.of(step), types
        self._method = options.get("method", str.upper, "")
        self._separators: dict[str, str | None] = {}
        """By query parameter's field, what joins an array's elements. None repeats the name."""
        for field in flat_fields(step):
            own = OptionMap.of(field)
            if own.flag("isQueryParam") or field.name.startswith("queryParam"):
                if (style := own.get("queryParamStyle", str, "form")) not in _SEPARATORS:
                    fix = f"use one of {', '.join(_SEPARATORS)}"
                    raise own.error("queryParamStyle", "this style is not supported", fix)
                repeats = own.get("queryParamExplode", to_flag, style == "form")
                self._separators[field.name] = None if repeats else _SEPARATORS[style]
        self._base = setting(options, "baseUrl") or setting(options, "url")
        self._url = setting(options, "url")
        self.headers = shared_headers(options)
        static = next(
            (it.options.get("static") for it in flat_fields(step) if it.name == "url"), None
        )
        if static or not ("url" in types or step.pipeline):
            try:
                URL.read(re.sub("[{}]", "", self._joined(str(static or self._url))))
            except ValueError as error:
                fix = 'set "url", or "baseUrl" for an address that starts with /'
                raise Unconnected.of(options.error("url", f"its address {error}", fix)) from None

    def _joined(self, url: str) -> str:
        return url if "://" in url else self._base.rstrip("/") + url

    def of(self, message: Message) -> Request:
        """Raises Invalid."""
        parts = members(message.payload)
        method = text_of(parts.pop("method")).upper() if "method" in parts else self._method
        url = self._joined(text_of(parts.pop("url")) if "url" in parts else self._url)
        url = _filled(url, _taken(parts, "pathParam"))
        if query := "&".join(filter(None, self._query(parts))):
            url += ("&" if "?" in url else "?") + query
        given = {name.title(): text_of(it) for name, it in _taken(parts, "header").items()}
        given.pop("Content-Length", None)
        # A pipeline's destination has these for each request, but here they are the step's to set.
        own = {name: given.pop(name) for name in ("Idempotency-Key", "Ce-Id") if name in given}
        body = body_of(parts, self._types)
        try:
            headers = HEADERS.read(given) | {
                key: HEADERS.read({"Value": it})["Value"] for key, it in own.items()
            }
        except ValueError as error:
            raise Invalid.because("header", f"the request {error}") from None
        if not re.fullmatch("[A-Z]*", method):
            raise Invalid.because("method", "the method is not a word")
        headers = headers if body is None else {"Content-Type": JSON} | headers
        return Request(method or ("GET" if body is None else "POST"), url, headers, body)

    def _query(self, parts: Parts) -> list[str]:
        pairs = []
        for field in [it for it in parts if it in self._separators or it.startswith("queryParam")]:
            value, name = parts.pop(field), quote(field.removeprefix("queryParam") or field, "")
            items = elements(value) if bytes(value).startswith(b"[") else [value]
            texts = [quote(text_of(it), "") for it in items if bytes(it) != b"null"]
            if texts and (separator := self._separators.get(field)):
                texts = [separator.join(texts)]
            pairs += [f"{name}={it}" for it in texts]
        return pairs


def _taken(parts: Parts, prefix: str) -> Parts:
    names = [it for it in parts if it.startswith(prefix) and it not in (prefix, "headers")]
    return {name.removeprefix(prefix): parts.pop(name) for name in names}


def _filled(url: str, values: dict[str, Raw]) -> str:
    def value_of(found: re.Match[str]) -> str:
        if found[1] not in values:
            raise Invalid.because(
                "path_parameter", f"there is no value for {found[0]} in the address"
            )
        text = quote(text_of(values[found[1]]), "")
        # A server would take a segment of dots for a step up its path.
        return text if text.strip(".") else text.replace(".", "%2E")

    return re.sub(r"\{([^{}]+)\}", value_of, url)


class RequestSink(MessageSink):
    """Sends to the server of the first request. No other is given the connection's credentials."""

    batching = Poster.batching

    def __init__(self, requests: Requests, *, in_order: bool, log: str | None) -> None:
        """Each request and its answer are added to the file `log`, as a line of JSON."""
        self._requests, self._in_order, self._log = requests, in_order, log
        self._server, self._numbers = "", count()
        self._client: Client
        self._poster: Poster | None = None
        self._exchanges: list[bytes] = []

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        messages, unfit = without_null_members(messages), []
        for position, message in enumerate(messages):
            if self._poster:
                break
            try:
                self._server = _server_of(self._requests.of(message).url)
            except Invalid as invalid:
                unfit.append(Refusal(position, invalid.problems[0]))
            else:
                self._client = Client(self._server, self._requests.headers)
                self._poster = Poster(self._client, self._post)
        if not self._poster:
            return unfit
        if not self._in_order:
            # The poster overlaps the requests of different devices.
            messages = [replace(it, device=str(at)) for at, it in enumerate(messages)]
        try:
            return self._poster.send(messages)
        finally:
            self._save()

    def _post(self, message: Message) -> Reply:
        request = self._requests.of(message)
        if _server_of(request.url) != self._server:
            raise Invalid.because("address", "all the requests of a step must go to one server")
        address, started = urlsplit(request.url), time.perf_counter()
        reply = self._client.post(
            request.body or b"",
            request.headers,
            path=quote(address.path, _IN_AN_ADDRESS),
            query=quote(address.query, _IN_AN_ADDRESS),
            method=request.method,
        )
        if self._log:
            self._exchanges.append(_exchange(request, reply, time.perf_counter() - started))
        return reply

    def _save(self) -> None:
        if self._log:
            try:
                with open(self._log, "ab") as file:
                    file.writelines(self._exchanges)
            except OSError as error:
                cause = f"cannot keep the answers to validate: {error.strerror}"
                raise RunError(cause, "free some space, or set TMPDIR") from None
            self._exchanges.clear()

    def close(self) -> None:
        if self._poster:
            self._poster.close()


def _server_of(url: str) -> str:
    try:
        address = urlsplit(URL.read(url))
    except ValueError:
        raise Invalid.because(
            "address", "the address is not a whole http:// or https:// one"
        ) from None
    return f"{address.scheme}://{address.netloc}"


def _exchange(request: Request, reply: Reply, seconds: float) -> bytes:
    asked = {
        "method": request.method,
        "url": re.sub("//[^/]*@", "//", request.url, count=1),
        "headers": {key: it for key, it in request.headers.items() if key != "Authorization"}
        or None,
        "body": (request.body or b"").decode(errors="replace"),
    }
    answered = {
        "statusCode": reply.status,
        "contentType": reply.content_type,
        "body": reply.body.decode(errors="replace"),
        "timeTakenMs": round(seconds * 1000),
    }
    return json.encode({"request": asked, "response": answered}) + b"\n"
