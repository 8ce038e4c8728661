"""Memfault's chunks API, which needs each device's chunks in order."""

from typing import Annotated, Literal, TypedDict

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import BadParameter, Default
from rowlift.catalog.web import HEADER_VALUE, URL
from rowlift.io.formats.content_types import expect
from rowlift.model.delivery import Site
from rowlift.model.errors import Invalid
from rowlift.model.flow import MessageSink
from rowlift.model.messages import BINARY, Message


class Memfault(TypedDict):
    project_key: Annotated[str, "The Memfault project's key.", HEADER_VALUE]
    alternate_id: Annotated[
        Literal["primary_hardware_id", "certificate_id"],
        "The attribute in `devices` that is the serial number, if not the device's id.",
        Default(None),
    ]
    devices: Annotated[
        dict[str, dict[str, str]], "The attributes of each device, by its id.", Default({})
    ]
    endpoint: Annotated[str, "The service.", Default("https://chunks.memfault.com"), URL]


def memfault(config: Memfault, site: Site) -> MessageSink:
    """Upload each binary payload to Memfault as a chunk of its device."""
    from urllib.parse import quote

    from rowlift.io.net.http import Client, Reply
    from rowlift.io.net.posting import Poster

    client = Client(config["endpoint"], {"Memfault-Project-Key": config["project_key"]})

    def post(message: Message) -> Reply:
        chunk = expect(message, BINARY)
        serial = quote(_serial(message.device, config), "", errors="surrogatepass")
        return client.post(chunk, {"Content-Type": BINARY}, path=f"/api/v0/chunks/{serial}")

    return Poster(client, post)


def _serial(device: str | None, config: Memfault) -> str:
    if not device:
        raise Invalid.because("no_device", "a chunk must come from a device, and this has none")
    serial = device
    if attribute := config["alternate_id"]:
        serial = config["devices"].get(device, {}).get(attribute, "")
        if not serial:
            cause = f"the device has no {attribute}; give it one in the parameter devices"
            raise Invalid.because("no_serial", cause)
    if serial in (".", ".."):
        raise Invalid.because("no_serial", f'"{serial}" cannot be a serial number in an address')
    return serial


def _check(config: Memfault) -> None:
    if config["devices"] and not config["alternate_id"]:
        raise BadParameter("devices", "would not use devices", "set alternate_id too")


ENTRIES = [declare("memfault", "destination", memfault, check=_check, messages=True)]
