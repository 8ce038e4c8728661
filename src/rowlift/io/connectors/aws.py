"""Amazon SQS and Kinesis, whose calls succeed even when some of their entries fail."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import BadParameter, Default, parameters_of
from rowlift.catalog.values import Word
from rowlift.catalog.web import URL
from rowlift.io.connectors.cloud_calls import TooLarge, check_size, in_halves
from rowlift.io.net.cloudevents import envelope
from rowlift.model.delivery import Batching, Outage, Refusal, Site
from rowlift.model.errors import Problem
from rowlift.model.extras import needs_extra
from rowlift.model.flow import MessageSink
from rowlift.model.messages import Message, derived_id
from rowlift.model.specs import MIB

_DENIAL = re.compile("Denied|Token|Signature|UnrecognizedClient|InvalidSecurity|NotAuthorized")
_BUSY = re.compile("Throttl|ThroughputExceeded")
_STREAM = re.compile(r"arn:aws[\w-]*:kinesis:[\w-]+:\d{12}:stream/[\w.-]{1,128}", re.ASCII)
_QUEUE_REGION = re.compile(r"//sqs(?:-fips)?\.([a-z0-9-]+)\.(?:amazonaws\.com|api\.aws)")
_GROUP = re.compile("[!-~]{1,128}")


class Account(TypedDict):
    access_key: Annotated[Word, "Leave both keys out for AWS's default chain.", Default(None)]
    access_secret: Annotated[Word, "The secret access key.", Default(None)]
    region: Annotated[Word, "Such as `eu-west-1`.", Default(None)]
    endpoint: Annotated[str, "Another address for the service.", Default(None), URL]


def check_account(config: Account) -> None:
    if bool(config["access_key"]) != bool(config["access_secret"]):
        given = "access_key" if config["access_key"] else "access_secret"
        fix = "give both, or neither for AWS's default chain"
        raise BadParameter(given, "needs access_key and access_secret together", fix)
    if not re.fullmatch("[A-Za-z0-9-]*", config["region"] or ""):
        raise BadParameter("region", "needs a region such as eu-west-1")


class _Service(MessageSink):
    def __init__(self, name: str, config: Account, region: str | None) -> None:
        with needs_extra("aws"):
            import boto3
            import botocore.config
            import botocore.exceptions

        self._boto3, self._botocore = boto3, botocore
        self._name, self._config, self._region = name, config, config["region"] or region
        self._client: Any = None

    def _call(self, operation: str, size_errors: Sequence[str], **arguments: Any) -> Any:
        errors, where = self._botocore.exceptions, f"cannot write to {self._name}"
        try:
            self._client = self._client or self._connect()
            return getattr(self._client, operation)(**arguments)
        except errors.ClientError as error:
            code, text = (error.response["Error"].get(it) or "" for it in ("Code", "Message"))
            if code.endswith(tuple(size_errors)):
                raise TooLarge(f"{self._name} refuses its size ({code})") from None
            # Keep only the first line: a signature error goes on to quote the request, with its
            # token.
            cause = f"{where}: {code}: {text.partition(chr(10))[0][:300]}"
            raise Outage(cause, denied=bool(_DENIAL.search(code))) from None
        except (errors.ConnectionError, errors.HTTPClientError) as error:
            raise Outage(f"{where}: it does not answer ({type(error).__name__})") from None
        except errors.BotoCoreError as error:
            unset = isinstance(error, errors.NoCredentialsError | errors.NoRegionError)
            raise Outage(f"{where}: {error}", denied=unset) from None

    def _connect(self) -> Any:
        config = self._config
        session = self._boto3.Session(config["access_key"], config["access_secret"])
        settings = self._botocore.config.Config(
            retries={"total_max_attempts": 1},
            connect_timeout=5,
            read_timeout=20,
            parameter_validation=False,
        )
        return session.client(
            self._name.lower(), self._region, endpoint_url=config["endpoint"], config=settings
        )

    def _refusal(self, position: int, code: str, text: str, *, final: bool) -> Refusal:
        problem = Problem(None, "refused", f"{self._name} refuses it: {code}: {text[:300]}")
        # A refusal with a wait tells the retry policy that the message is not to blame.
        if _BUSY.search(code) or _DENIAL.search(code) or code.upper().startswith("KMS"):
            return Refusal(position, problem, True, 0)
        return Refusal(position, problem, not final)

    def close(self) -> None:
        if self._client is not None:
            self._client.close()


class Queue(Account):
    url: Annotated[str, "The queue's URL. That of a FIFO queue ends in `.fifo`.", URL]


class SqsWriter(_Service):
    """Send each message to an Amazon SQS queue, as a CloudEvent in JSON.

    In a FIFO queue each device is a message group, and a delivery that is tried again is dropped.
    """

    def __init__(self, config: Queue, site: Site) -> None:
        self._url = config["url"]
        region = _QUEUE_REGION.search(self._url)
        super().__init__("SQS", config, region[1] if region else None)
        self._fifo = self._url.rstrip("/").endswith(".fifo")
        self.batching = Batching(count=10, bytes=700_000, one_per_device=self._fifo)

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        return in_halves(self._send, [(it, _body(it)) for it in messages])

    def _send(self, items: list[tuple[Message, bytes]]) -> list[Refusal]:
        check_size(sum(len(body) for _, body in items), MIB, "SQS")
        entries = []
        for position, (message, body) in enumerate(items):
            entry = {"Id": str(position), "MessageBody": body.decode()}
            if self._fifo:
                device = message.device or "rowlift"
                group = device if _GROUP.fullmatch(device) else derived_id(device, "group")
                entry |= {"MessageGroupId": group, "MessageDeduplicationId": message.key}
            entries.append(entry)
        answer = self._call(
            "send_message_batch", ["BatchRequestTooLong"], QueueUrl=self._url, Entries=entries
        )
        return [
            self._refusal(int(it["Id"]), it["Code"], it.get("Message", ""), final=it["SenderFault"])
            for it in answer.get("Failed", ())
        ]


def _body(message: Message) -> bytes:
    """The message's envelope, escaping the two characters that JSON allows and SQS refuses."""
    body = envelope(message)
    return body.replace(b"\xef\xbf\xbe", rb"\ufffe").replace(b"\xef\xbf\xbf", rb"\uffff")


class Stream(Account):
    stream_arn: Annotated[Word, "The stream's ARN."]


class KinesisWriter(_Service):
    """Put each payload in an Amazon Kinesis data stream, with its device as the partition key."""

    batching = Batching(count=500, bytes=4 * MIB, one_per_device=True)

    def __init__(self, config: Stream, site: Site) -> None:
        self._arn = config["stream_arn"]
        super().__init__("Kinesis", config, self._arn.split(":")[3])

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        # Records of a file have no order to keep, and are spread over the shards.
        records = [(it.payload, (it.device or it.id)[:256]) for it in messages]
        return in_halves(self._send, records)

    def _send(self, records: list[tuple[bytes, str]]) -> list[Refusal]:
        sizes = [len(data) + len(key.encode()) for data, key in records]
        check_size(sum(sizes), 10 * MIB, "Kinesis")
        # Between 1 and 10 MiB, a record's limit is a setting of the stream.
        doubtful = ("ValidationException", "InvalidArgumentException") if max(sizes) > MIB else ()
        entries = [{"Data": data, "PartitionKey": key} for data, key in records]
        answer = self._call("put_records", doubtful, StreamARN=self._arn, Records=entries)
        return [
            self._refusal(position, it["ErrorCode"], it.get("ErrorMessage", ""), final=False)
            for position, it in enumerate(answer["Records"])
            if it.get("ErrorCode")
        ]


def _check_stream(config: Stream) -> None:
    check_account(config)
    if not _STREAM.fullmatch(config["stream_arn"]):
        fix = "write it as arn:aws:kinesis:REGION:ACCOUNT:stream/NAME"
        raise BadParameter("stream_arn", "needs the ARN of a stream", fix)


ENTRIES = [
    declare(key, "destination", it, parameters=parameters_of(config), check=check, messages=True)
    for key, it, config, check in [
        ("aws-sqs", SqsWriter, Queue, check_account),
        ("aws-kinesis", KinesisWriter, Stream, _check_stream),
    ]
]
