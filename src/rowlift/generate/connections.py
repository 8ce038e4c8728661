"""A step's options as a pipeline's connector: for a table or a topic, to write it or to read it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from rowlift.catalog.document import quoted
from rowlift.generate.location import (
    Unconnected,
    format_of_step,
    format_settings,
    header_by_default,
    kind_of,
    path_of,
    setting,
    spellings,
    two_way_options,
)
from rowlift.generate.options import OptionMap
from rowlift.model.errors import PipelineError
from rowlift.model.specs import Endpoint, is_address
from rowlift.model.tasks import StepSpec

DATABASES = ("postgres", "mysql", "jdbc")
STREAMS = ("kafka", "http")
_BROKERS = ("kafka.bootstrap.servers", "bootstrapServers", "url")
OPTIONS = {
    **dict.fromkeys(DATABASES, ("url", "user", "password", "driver", "dbtable", "table")),
    "delta": ("path", "partitionBy"),
    "iceberg": ("path", "table", "catalogType", "catalogUri", "partitionBy"),
    "kafka": (*_BROKERS, "topic", "user", "password"),
    "http": ("url", "baseUrl", "method", "user", "password", "headers", "validationIdentifier"),
}
"""The options of each kind of step that is not a file."""

_JDBC = re.compile(r"(?s)(?:jdbc:)?(postgres(?:ql)?|mysql|mariadb)://(?:([^/]*)@)?([^?]*)\??(.*)")
_OF_THE_DRIVER = (
    *("allowpublickeyretrieval", "rewritebatchedstatements", "rewritebatchedinserts", "stringtype"),
    *("servertimezone", "useunicode", "characterencoding", "autoreconnect", "preparethreshold"),
)
"""Settings of a JDBC address that only the Java driver needs."""
_JAAS = "kafka.sasl.jaas.config"


def is_connected(step: StepSpec) -> bool:
    return kind_of(step) in OPTIONS


def destination_of(step: StepSpec) -> Endpoint:
    """The connector for a step that is not a file or an HTTP server. Raises Unconnected."""
    options, (type, parameters) = OptionMap.of(step), _CONNECTORS[kind_of(step)](step)
    modes = {"append": "append"} | ({} if type == "kafka" else {"overwrite": "replace"})
    if (mode := options.get("saveMode", str.lower, "append")) not in modes:
        cause = f'"saveMode" cannot be {quoted(mode)} for {type}'
        raise options.error("saveMode", cause, f"use {' or '.join(modes)}")
    if type != "kafka":
        parameters["mode"] = modes[mode]
    if "partitionBy" in options:
        parameters["partition_by"] = list(map(str, options.items("partitionBy")))
    return Endpoint(type, parameters=_escaped(parameters), place=step.place)


def source_of(step: StepSpec) -> Endpoint:
    """The connector that reads all that is where a step writes. Raises Unconnected."""
    kind, options = kind_of(step), OptionMap.of(step)
    if kind == "http":
        raise options.error("format", "an HTTP server cannot be read", "name a file or a table")
    if kind not in _CONNECTORS:
        path, format = path_of(step), format_of_step(step)[1]
        settings = format_settings(options, spellings(two_way_options(format)))
        own = {"path": _escaped(path), "format": format}
        return Endpoint(parameters=header_by_default(format) | settings | own, place=step.place)
    type, parameters = _CONNECTORS[kind](step)
    if type == "kafka":
        parameters |= {"group": f"rowlift-{os.urandom(8).hex()}", "stop_at_end": True}
    return Endpoint(type, parameters=_escaped(parameters), place=step.place)


def shown_as(step: StepSpec) -> str:
    """What messages call the place where a step writes. It has no credential."""
    options = OptionMap.of(step)
    with suppress(PipelineError):
        named = next(
            filter(None, (setting(options, it) for it in ("dbtable", "table", "topic"))), ""
        )
        return named or path_of(step)
    return "HTTP requests" if kind_of(step) == "http" else step.name


def _escaped(value: Any) -> Any:
    """Variables are filled in by now, so a dollar sign names no secret."""
    if isinstance(value, dict):
        return {key: _escaped(it) for key, it in value.items()}
    return value.replace("$", "$$") if isinstance(value, str) else value


def _needed(step: StepSpec, *names: str) -> str:
    options = OptionMap.of(step)
    if found := next(filter(None, (setting(options, name) for name in names)), None):
        return found
    fix = 'add it to "options", or give the task a "dataSourceName" from application.conf'
    raise Unconnected.of(options.error("", f'it has no "{names[0]}"', fix))


def _database(step: StepSpec) -> tuple[str, dict[str, Any]]:
    options = OptionMap.of(step)
    if not (parts := _JDBC.fullmatch(_needed(step, "url"))):
        fix = "write it as jdbc:postgresql://HOST:5432/DATABASE or jdbc:mysql://HOST:3306/DATABASE"
        raise options.error("url", "the url is not that of Postgres or MySQL", fix)
    scheme, account, place, written = parts.groups()
    query = {key: it for key, it in parse_qsl(written) if key.lower() not in _OF_THE_DRIVER}
    in_url = [query.pop(it, "") for it in ("user", "password")]
    user, password = (
        setting(options, "user") or in_url[0],
        setting(options, "password") or in_url[1],
    )
    if user or password:
        own_user, _, own_password = (account or "").partition(":")
        account = f"{quote(user, '') or own_user}:{quote(password, '') or own_password}"
    table, is_postgres = _needed(step, "dbtable", "table"), scheme.startswith("postgres")
    if is_postgres:
        # Spark puts the name into SQL as it is, so Postgres folds what is not in quotes.
        table = re.sub(r'("[^"]*")|[^"]+', lambda it: it[1] or it[0].lower(), table)
    tail = urlencode((_for_libpq if is_postgres else _for_mysql)(query), quote_via=quote)
    address = (f"{account.rstrip(':')}@" if account else "") + place + (tail and f"?{tail}")
    type, scheme = ("postgres", "postgresql") if is_postgres else ("mysql", "mysql")
    return type, {"url": f"{scheme}://{address}", "table": table.replace("`", '"')}


def _for_libpq(query: dict[str, str]) -> dict[str, str]:
    if query.pop("ssl", "").lower() == "true":
        query.setdefault("sslmode", "verify-full")
    if schema := query.pop("currentSchema", ""):
        query["options"] = f"-csearch_path={schema.replace(' ', '')}"
    names = {"ApplicationName": "application_name", "connectTimeout": "connect_timeout"}
    return {names.get(key, key): it for key, it in query.items()}


def _for_mysql(query: dict[str, str]) -> dict[str, str]:
    uses, needs, verifies = (
        query.pop(it, "").lower() for it in ("useSSL", "requireSSL", "verifyServerCertificate")
    )
    implied = {
        "DISABLED": uses == "false",
        "VERIFY_CA": verifies == "true",
        "REQUIRED": needs == "true",
    }
    mode = query.pop("sslMode", "") or next(filter(implied.get, implied), "")
    return query | ({"ssl-mode": mode} if mode else {})


def _delta(step: StepSpec) -> tuple[str, dict[str, Any]]:
    return "delta", {"path": path_of(step)}


def is_in_a_folder(iceberg: StepSpec) -> bool:
    """Whether an Iceberg table has no catalogue but the one in its folder."""
    return OptionMap.of(iceberg).get("catalogType", str.lower, "hadoop") == "hadoop"


def _iceberg(step: StepSpec) -> tuple[str, dict[str, Any]]:
    options, table = OptionMap.of(step), _needed(step, "table")
    if not is_in_a_folder(step):
        kind = options.get("catalogType", str.lower, "")
        given = {"uri": setting(options, "catalogUri"), "warehouse": setting(options, "path")}
        catalog = {"type": kind} | {key: it for key, it in given.items() if it}
    elif is_address(path := path_of(step)):
        cause = "a table in an object store needs a catalogue"
        raise options.error("path", cause, 'set "catalogType" and "catalogUri"')
    else:
        # PyIceberg has no Hadoop catalogue. One in SQLite likewise needs only the folder.
        catalog = {"uri": f"sqlite:///{os.path.join(path, 'catalog.db')}", "warehouse": path}
    return "iceberg", {"catalog": catalog, "table": table}


def _kafka(step: StepSpec) -> tuple[str, dict[str, Any]]:
    options = OptionMap.of(step)
    found: dict[str, Any] = {"brokers": _needed(step, *_BROKERS), "topic": _needed(step, "topic")}
    own = (it for it in options.written if it.startswith("kafka.") and it not in (*_BROKERS, _JAAS))
    settings = {name.removeprefix("kafka."): setting(options, name) for name in own}
    # The connector always waits for every replica.
    found["options"] = {name: it for name, it in settings.items() if name != "acks"}
    pairs = re.findall(r"""(\w+) *= *(["'])((?:\\.|[^\\])*?)\2""", setting(options, _JAAS))
    jaas = {name: re.sub(r"\\(.)", r"\1", value) for name, _, value in pairs}
    if user := setting(options, "user") or jaas.get("username"):
        found |= {
            "username": user,
            "password": setting(options, "password") or jaas.get("password"),
        }
    return "kafka", found


_CONNECTORS: dict[str, Callable[[StepSpec], tuple[str, dict[str, Any]]]] = {
    **dict.fromkeys(DATABASES, _database),
    "delta": _delta,
    "iceberg": _iceberg,
    "kafka": _kafka,
}
