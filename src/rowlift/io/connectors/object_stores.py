"""Amazon S3, Google Cloud Storage and Azure Blob Storage: one object for each message."""

import re
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, TypedDict

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import BadParameter, Default
from rowlift.catalog.values import Word
from rowlift.catalog.web import URL
from rowlift.io.connectors.aws import Account, check_account
from rowlift.io.connectors.service_account import KEY
from rowlift.io.net import buckets
from rowlift.io.net.buckets import BucketError, answers
from rowlift.io.net.posting import STARTING_SECONDS, postponed
from rowlift.model.delivery import Batching, Outage, Refusal, Site
from rowlift.model.errors import Problem
from rowlift.model.flow import MessageSink
from rowlift.model.messages import BINARY, Message

_THREADS = 32
_NAME_BYTES = 1000
"""The longest name. Stores take 1,024 bytes, and a second payload's name needs a suffix."""
_UNFIT = re.compile(r"[%/\\\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]|\A\.|\.\Z|(?<=\.)\.")
_TOO_LARGE = ("EntityTooLarge", "KeyTooLongError", "RequestBodyTooLarge")
_OF_EVERY_OBJECT = re.compile("Token|Auth|Container|Account")
"""Error codes that affect every object, though S3 may send them as 400 and Azure as 409."""


def object_name(message: Message) -> str:
    """`DEVICE/ID`, escaped so that it has exactly two parts and distinct ids stay distinct."""

    def escaped(found: re.Match[str]) -> str:
        return "%" + found[0].encode(errors="surrogatepass").hex("%").upper()

    return "/".join(_UNFIT.sub(escaped, it) for it in (message.device or "rowlift", message.id))


class ObjectWriter(MessageSink):
    """Stores each message as an object, and never replaces an object with other content."""

    batching = Batching(count=1000)

    def __init__(self, label: str, open_store: Callable[..., Any]) -> None:
        from concurrent.futures import ThreadPoolExecutor

        buckets.load_client()
        self._label, self._open = label, open_store
        self._threads = ThreadPoolExecutor(_THREADS, "rowlift-put")
        self._store: Any = None
        self._trouble: Outage | None = None
        self._deadline = 0.0

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        try:
            self._store = self._store or self._open(retry=False)
        except BucketError as failure:
            raise self._outage(failure) from None
        self._trouble, self._deadline = None, time.monotonic() + STARTING_SECONDS
        # Each thread takes the next message, which costs less than a future for each.
        waiting = iter(list(enumerate(messages)))

        def work(_: int) -> list[Refusal]:
            return [refusal for it in waiting if (refusal := self._attempt(*it))]

        shares = self._threads.map(work, range(min(_THREADS, len(messages))))
        refusals = [it for share in shares for it in share]
        if self._trouble and sum(it.retry for it in refusals) == len(messages):
            raise self._trouble
        return refusals

    def _attempt(self, position: int, message: Message) -> Refusal | None:
        if self._trouble or time.monotonic() > self._deadline:
            return postponed(position, self._trouble)
        name = object_name(message)
        if len(name.encode()) > _NAME_BYTES:
            cause = f"its device and id make a name of over {_NAME_BYTES:,} bytes"
            return Refusal(position, Problem(None, "too_large", cause))
        try:
            self._put(name, message)
        except BucketError as failure:
            outage = self._outage(failure)
            if failure.code in _TOO_LARGE or failure.status == 413:
                return Refusal(position, Problem(None, "too_large", outage.cause))
            if failure.status in (400, 408, 409, 500) and not _OF_EVERY_OBJECT.search(failure.code):
                return Refusal(position, Problem(None, "refused", outage.cause), True)
            self._trouble = outage
            return postponed(position, outage)
        return None

    def _put(self, name: str, message: Message) -> None:
        from hashlib import blake2b

        kind = message.content_type if re.fullmatch("[ -~]+", message.content_type) else BINARY
        if self._create(name, message.payload, kind):
            return
        # The object is from an earlier attempt or another step. The account may be unable to read
        # it.
        try:
            with answers():
                stored = self._store.get(name)
                same_kind = stored.attributes.get("Content-Type", "").startswith(kind)
                if same_kind and stored.bytes() == message.payload:
                    return
        except BucketError as failure:
            if not failure.denied:
                raise
        digest = blake2b(f"{kind}\n".encode() + message.payload, digest_size=10).hexdigest()
        self._create(f"{name}.{digest}", message.payload, kind)

    def _create(self, name: str, payload: bytes, kind: str) -> bool:
        """Create an object.

        False if the name is taken, which obstore confuses with other conflicts.
        """
        try:
            with answers():
                attributes = {"Content-Type": kind}
                self._store.put(
                    name, payload, attributes=attributes, use_multipart=False, mode="create"
                )
        except BucketError as failure:
            if failure.taken:
                return False
            raise
        return True

    def _outage(self, failure: BucketError) -> Outage:
        return Outage(f"cannot write to {self._label}: {failure.cause}", denied=failure.denied)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class S3(Account):
    name: Annotated[Word, "The bucket."]


class CloudStorage(TypedDict):
    name: Annotated[Word, "The bucket."]
    service_account: Annotated[
        dict[str, Any], "Leave it out for Google's default credentials.", Default(None), KEY
    ]
    endpoint: Annotated[str, "Another address for the service.", Default(None), URL]


class BlobStorage(TypedDict):
    container: Annotated[Word, "The container."]
    conn_str: Annotated[Word, "Leave it out for Azure's usual variables.", Default(None)]
    endpoint: Annotated[str, "Another address for the account.", Default(None), URL]


def aws_s3(config: S3, site: Site) -> MessageSink:
    """Store each payload in Amazon S3, as the object `DEVICE/EVENT_ID`."""
    return ObjectWriter("S3", partial(buckets.s3, config["name"], config))


def cloud_storage(config: CloudStorage, site: Site) -> MessageSink:
    """Store each payload in Google Cloud Storage, as the object `DEVICE/EVENT_ID`."""
    return ObjectWriter("Cloud Storage", partial(buckets.gcs, config["name"], config))


def blob_storage(config: BlobStorage, site: Site) -> MessageSink:
    """Store each payload in Azure Blob Storage, as the blob `DEVICE/EVENT_ID`."""
    return ObjectWriter("Blob Storage", partial(buckets.azure, config["container"], config))


def _check(config: Any) -> None:
    parameter = "name" if "name" in config else "container"
    if not re.fullmatch(buckets.NAME, config[parameter]):
        raise BadParameter(parameter, f'needs "{parameter}" to be a bare name, with no / or space')
    if "access_key" in config:
        check_account(config)
    known = {"accountname", "blobendpoint", "usedevelopmentstorage"}
    if (written := config.get("conn_str")) and known.isdisjoint(
        buckets.connection_settings(written)
    ):
        fix = "write AccountName=NAME;AccountKey=KEY, as the account's page of access keys does"
        raise BadParameter("conn_str", "needs a connection string of Azure Storage", fix)


ENTRIES = [
    declare("aws-s3", "destination", aws_s3, check=_check, messages=True),
    declare("gcp-cloud-storage", "destination", cloud_storage, check=_check, messages=True),
    declare("azure-blob-storage", "destination", blob_storage, check=_check, messages=True),
]
