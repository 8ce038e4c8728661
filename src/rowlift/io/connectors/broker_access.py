"""The parameters by which a client proves itself to Kafka or an MQTT broker."""

from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from rowlift.catalog.parameters import ABSENT, REQUIRED, BadParameter, Parameter, parameters_of
from rowlift.catalog.values import Path, Word
from rowlift.model import secrets


class Access(TypedDict, total=False):
    username: Annotated[Word, "The account, if the broker asks for one.", ABSENT]
    password: Annotated[Word, "Its password.", ABSENT]
    tls: Annotated[bool, "On by default if there is a username or a certificate.", ABSENT]
    ca_file: Annotated[Path, "Authorities to trust in place of the system's, as PEM.", ABSENT]
    cert_file: Annotated[Path, "The client's own certificate, as PEM.", ABSENT]
    key_file: Annotated[Path, "That certificate's key, as PEM.", ABSENT]


def required_first(config: type) -> tuple[Parameter, ...]:
    """The parameters, required ones first. Otherwise the inherited optional ones would lead."""
    return tuple(sorted(parameters_of(config), key=lambda it: it.default is not REQUIRED))


def uses_tls(config: Mapping[str, Any]) -> bool:
    return bool(config.get("tls", config.keys() & {"username", "ca_file", "cert_file"}))


def check_access(config: Mapping[str, Any]) -> None:
    for given, needed in ("password", "username"), ("key_file", "cert_file"):
        if given in config and needed not in config:
            raise BadParameter(given, f'needs "{needed}" beside "{given}"')
    for name in "ca_file", "cert_file":
        if name in config and not uses_tls(config):
            raise BadParameter(name, f'cannot use "{name}" without TLS', "remove tls: false")


def warn(text: str) -> None:
    """Log a problem that a source recovers from, and that so never appears in an error."""
    import logging

    logging.getLogger("rowlift").warning("%s", secrets.printable(text))
