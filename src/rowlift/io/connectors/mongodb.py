"""MongoDB as a destination."""

import re
from collections.abc import Sequence
from decimal import Decimal, DecimalException
from typing import Annotated, Any, TypedDict

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import ABSENT, BadParameter, parameters_of
from rowlift.catalog.values import Word
from rowlift.io.formats.json.codec import Number, load_record, loads, rebuild
from rowlift.io.formats.messages import syntax_of
from rowlift.model.delivery import Batching, MessageEncoder, Outage, Refusal, Site
from rowlift.model.errors import Invalid, Problem
from rowlift.model.extras import needs_extra
from rowlift.model.flow import MessageSink
from rowlift.model.messages import JSON, Encoded, Message
from rowlift.model.specs import MIB

_LARGEST = 16 * MIB
_NESTING = 99
"""MongoDB supports 100 levels of nesting, and a time series takes one."""
_DUPLICATE, _EXISTS = 11000, 48
_DENIALS = {13, 18, 8000}
_PERMANENT = {2, 14, 15, 22, 52, 53, 56, 57, 121, 171, 10334, 16755, 17280, _DUPLICATE}
"""Error codes about one document: its values, names, size or id, a validator, or an index."""
_OUR_ID, _THEIR_ID = b"o", b"t"
"""The byte before an encoded document, which says whether its `_id` stands for the delivery."""
_NUMERALS = bytes.maketrans(b"123456789.E+-", b"0000000000e00")


class Config(TypedDict, total=False):
    conn_str: Annotated[Word, "A `mongodb://` or `mongodb+srv://` connection string."]
    database: Annotated[Word, "The database."]
    collection: Annotated[Word, "It is created if absent."]
    time_field: Annotated[Word, "For a time series, the field of the message's time.", ABSENT]
    meta_field: Annotated[Word, "For a time series, the field of its device and project.", ABSENT]


class Documents(MessageEncoder):
    def __init__(self, config: Config) -> None:
        self._time_field, self._meta_field = config.get("time_field"), config.get("meta_field")

    def bytes_of(self, message: Message) -> bytes:
        import bson

        if syntax_of(message.content_type) != JSON:
            cause = f"MongoDB takes {JSON}, and the message is {message.content_type}"
            raise Invalid.because("content_type", f"{cause}; convert it in an earlier step")
        value = (loads if self._time_field else load_record)(message.payload, _NESTING)
        # BSON holds every number of under 16 characters that has no long exponent.
        numerals = message.payload.translate(_NUMERALS)
        if numerals.find(b"0" * 16) >= 0 or numerals.find(b"0e000") >= 0:
            value = rebuild(value, _NESTING, _exact, str)
        if self._time_field:
            value = {"data": value, self._time_field: bson.DatetimeMS(message.time // 10**6)}
            if self._meta_field:
                value[self._meta_field] = {
                    "device_id": message.device,
                    "project_id": message.project,
                }
        if ours := "_id" not in value:
            value["_id"] = message.key
        try:
            data = bson.encode(value)
        except bson.errors.InvalidDocument:
            raise Invalid.because("unwritable", "MongoDB takes no NUL in a field's name") from None
        if len(data) > _LARGEST:
            cause = f"the document has {len(data):,} bytes, and MongoDB takes {_LARGEST:,}"
            raise Invalid.because("too_large", cause)
        return (_OUR_ID if ours else _THEIR_ID) + data


class MongoWriter(MessageSink):
    """Insert each JSON message as a document.

    With `time_field`, it is a document of a time series, with the payload under `data`. Otherwise
    the payload is the document. A delivery that is tried again is stored once.
    """

    batching = Batching(count=5000)

    def __init__(self, config: Config, site: Site) -> None:
        with needs_extra("mongodb"):
            import bson.raw_bson
            import pymongo

        self._bson, self._pymongo, self._config = bson, pymongo, config
        self.encoder: Documents = Documents(config)
        self._client = self._new_client(config["conn_str"])
        self._collection: Any = None
        self._may_repeat = True
        """Whether a failed attempt or an earlier process may have stored what comes next."""

    def _new_client(self, address: str) -> Any:
        """Make a client, which connects at its first use."""
        waits: dict[str, Any] = {"serverSelectionTimeoutMS": 5000, "socketTimeoutMS": 25_000}
        waits = {k: v for k, v in waits.items() if k.lower() not in address.lower()}
        raw = self._bson.raw_bson.RawBSONDocument
        try:
            return self._pymongo.MongoClient(address, document_class=raw, connect=False, **waits)
        except (ValueError, OSError, self._pymongo.errors.ConfigurationError):
            # The client's own error may quote part of the password.
            cause = "has a conn_str that is malformed, or names a file that cannot be read"
            fix = "check its host, port and options, and percent-encode the user and the password"
            raise BadParameter("conn_str", cause, fix) from None

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        encoded, refusals = self.encoder.all_of(messages)
        try:
            failures = self._store(encoded) if encoded else {}
        except self._pymongo.errors.PyMongoError as error:
            cause = str(error).partition(", Timeout:")[0].partition(", full error:")[0]
            denied = getattr(error, "code", None) in _DENIALS
            raise Outage(f"cannot write to MongoDB: {cause}", denied=denied) from None
        for position, failure in failures.items():
            code = "duplicate" if failure["code"] == _DUPLICATE else "refused"
            problem = Problem(None, code, f"MongoDB refuses it: {failure['errmsg'][:300]}")
            retry = failure["code"] not in _PERMANENT
            refusals.append(Refusal(position, problem, retry))
        return refusals

    def _store(self, encoded: dict[int, Encoded]) -> dict[int, dict[str, Any]]:
        """Insert documents and return the failures by position.

        A retry's duplicate is no failure.
        """
        if self._collection is None:
            self._collection = self._open()
        raw = self._bson.raw_bson.RawBSONDocument
        documents = {at: raw(it.payload[1:]) for at, it in encoded.items()}
        if self._may_repeat and "time_field" in self._config:
            documents = self._new_to_series(documents, [it.time for it in encoded.values()])
        self._may_repeat = True
        failures = self._insert(documents) if documents else {}
        self._may_repeat = len(documents) < len(encoded)
        repeats = [at for at, it in failures.items() if it["code"] == _DUPLICATE]
        if not repeats:
            return failures
        found = self._find({"_id": {"$in": [documents[at]["_id"] for at in repeats]}})
        if found is None:
            # The stored documents cannot be read, but a clash on an id that rowlift made is a
            # repeat.
            on_id = (at for at in repeats if list(failures[at].get("keyPattern", ())) == ["_id"])
            done = {at for at in on_id if encoded[at].payload.startswith(_OUR_ID)}
        else:
            stored = {it.raw for it in found}
            done = {at for at in repeats if documents[at].raw in stored}
        return {at: it for at, it in failures.items() if at not in done}

    def _new_to_series(self, documents: dict[int, Any], times: list[int]) -> dict[int, Any]:
        """Drop the documents that a time series already has, since it has no unique index."""
        first, last = (self._bson.DatetimeMS(it // 10**6) for it in (min(times), max(times)))
        span = {self._config["time_field"]: {"$gte": first, "$lte": last}}
        ids = {at: it["_id"] for at, it in documents.items()}
        found = self._find(span | {"_id": {"$in": list(ids.values())}}, {"_id": True})
        stored = {it["_id"] for it in found or ()}
        return {at: it for at, it in documents.items() if ids[at] not in stored}

    def _find(self, *query: dict[str, Any]) -> list[Any] | None:
        """Run a query. Returns None if the account may only insert."""
        try:
            return list(self._collection.find(*query))
        except self._pymongo.errors.OperationFailure as error:
            if not _lacks_a_right(error):
                raise
            return None

    def _insert(self, documents: dict[int, Any]) -> dict[int, dict[str, Any]]:
        try:
            self._collection.insert_many(list(documents.values()), ordered=False)
        except self._pymongo.errors.BulkWriteError as error:
            for concern in error.details["writeConcernErrors"]:
                raise Outage(f"MongoDB cannot confirm the write: {concern['errmsg']}") from None
            positions = list(documents)
            return {positions[it["index"]]: it for it in error.details["writeErrors"]}
        return {}

    def _open(self) -> Any:
        config, pymongo = self._config, self._pymongo
        database, name = self._client[config["database"]], config["collection"]
        if "time_field" in config:
            series = {"timeField": config["time_field"]}
            if "meta_field" in config:
                series["metaField"] = config["meta_field"]
            try:
                database.create_collection(name, check_exists=False, timeseries=series)
            except pymongo.errors.OperationFailure as error:
                # An account that may only insert still can, into a collection made for it.
                if error.code != _EXISTS and not _lacks_a_right(error):
                    raise
        return database[name]

    def close(self) -> None:
        self._client.close()


def _lacks_a_right(error: Any) -> bool:
    """Whether a permission is missing. Atlas uses the same code for a wrong password."""
    return error.code in _DENIALS and "authentication failed" not in str(error).lower()


def _exact(value: Any) -> Any:
    """Convert to a decimal any number that a 64-bit integer or a double would change."""
    if type(value) is int and not -(2**63) <= value < 2**63:
        text = str(value)
    elif type(value) is Number:
        text = value.text
    else:
        return value
    from bson import Decimal128

    try:
        same = type(value) is Number and Decimal(repr(float(value))) == Decimal(text)
        return value if same else Decimal128(text)
    except DecimalException:
        cause = "MongoDB cannot hold this number, only 34 digits of one; make it text"
        raise Invalid.because("unwritable", cause) from None


def _check(config: Config) -> None:
    address = config["conn_str"]
    if not address.startswith(("mongodb://", "mongodb+srv://")):
        raise BadParameter("conn_str", "needs conn_str to start with mongodb:// or mongodb+srv://")
    if re.search(r"[?&;]w=0(?:[&;]|$)", address, re.IGNORECASE):
        raise BadParameter("conn_str", "cannot tell what is stored with w=0", "remove that option")
    if re.search(r'[/\\. "$\0]', config["database"]):
        raise BadParameter("database", "cannot use a space or any of /\\.\"$ in a database's name")
    if re.search(r"[$\0]|\.\.|\A\.|\.\Z", config["collection"]):
        raise BadParameter("collection", "cannot use $ or an empty part in a collection's name")
    if "meta_field" in config and "time_field" not in config:
        raise BadParameter("meta_field", 'needs "time_field" beside "meta_field"')
    taken = {"_id", "data"}
    for parameter, name in config.items():
        if parameter.endswith("_field"):
            if name in taken or re.search(r"\A\$|[.\0]", str(name)):
                fix = "use a plain name other than _id, data and the other field's"
                raise BadParameter(parameter, f'cannot use this "{parameter}"', fix)
            taken.add(str(name))


ENTRIES = [
    declare(
        "mongodb",
        "destination",
        MongoWriter,
        parameters=parameters_of(Config),
        check=_check,
        messages=True,
    )
]
