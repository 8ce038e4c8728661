"""Objects at `s3://`, `gs://` and `az://` addresses, read and written in place of files.

- A reader sees one version of an object, or fails.
- An upload changes nothing until it is completed, and leaves no parts behind when it is aborted.
"""

from __future__ import annotations

import io
import mimetypes
import os
import re
import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import IO, Any

from rowlift.io.net import buckets
from rowlift.io.net.buckets import BucketError, answers
from rowlift.model.errors import PipelineError, Place, RunError
from rowlift.model.specs import MIB

PART_BYTES = 8 * MIB
_MOST_PARTS = 9000
_AT_ONCE = 3
_STORES = {"s3": buckets.s3, "s3a": buckets.s3, "gs": buckets.gcs, "az": buckets.azure}
_SETTINGS = {
    buckets.s3: "AWS_PROFILE or AWS_ACCESS_KEY_ID, AWS_REGION and AWS_ENDPOINT_URL",
    buckets.gcs: "GOOGLE_APPLICATION_CREDENTIALS",
    buckets.azure: "AZURE_STORAGE_CONNECTION_STRING",
}
_ENDPOINTS = {
    buckets.s3: "AWS_ENDPOINT_URL or AWS_REGION",
    buckets.gcs: "STORAGE_EMULATOR_HOST, if that is set",
    buckets.azure: "AZURE_STORAGE_CONNECTION_STRING",
}


def split(address: str) -> tuple[str, str, str]:
    """Split an address into scheme, bucket and key. Nothing is percent-decoded."""
    scheme, _, rest = address.partition("://")
    if scheme.lower() not in _STORES:
        # Show only the scheme, since the rest may hold a password.
        start = re.sub(r"(:/+).*", r"\1", address, flags=re.DOTALL)
        fix = "give a file's path, or an address that starts with s3://, gs:// or az://"
        raise PipelineError(f"an address that starts with {start} is not supported", fix)
    bucket, _, key = rest.partition("/")
    if not re.fullmatch(buckets.NAME, bucket):
        fix = f"write {scheme}://BUCKET/NAME, and give the credentials in the environment"
        raise PipelineError(f"{scheme}:// must be followed by the name of a bucket", fix)
    if re.search(r"(\A|/)\.{0,2}/|(\A|/)\.\.?\Z|[\x00-\x1f\x7f\ud800-\udfff]", key):
        cause = "an object's name cannot have a control character, or a part that is empty, . or .."
        raise PipelineError(cause, "write its plain name", Place(address))
    return scheme.lower(), bucket, key


@cache
def _store(scheme: str, bucket: str, as_stored: bool, environment: frozenset[Any]) -> Any:
    return _STORES[scheme](bucket, {"as_stored": as_stored}, retry=True)


def located(address: str, *, for_ranges: bool = False) -> tuple[Any, str]:
    """The store and the key. Raises BucketError."""
    scheme, bucket, key = split(address)
    as_stored = for_ranges and scheme == "gs"
    return _store(scheme, bucket, as_stored, frozenset(os.environ.items())), key


@contextmanager
def failures(action: str, address: str) -> Iterator[None]:
    try:
        yield
    except BucketError as failure:
        cause, fix = f"cannot {action}: {failure.cause}", "check the address and its permissions"
        if failure.status == 412:
            cause, fix = "the object was replaced during the run", "run again once it is complete"
        elif failure.code == buckets.UNREACHED:
            setting = _ENDPOINTS[_STORES[split(address)[0]]]
            fix = f"check the network and that the store is up; its address comes from {setting}"
        elif failure.status != 404:
            fix += f", and {_SETTINGS[_STORES[split(address)[0]]]}"
        raise RunError(cause, fix, Place(address)) from None


def _range(store: Any, key: str, start: int, size: int, tag: str | None = None) -> Any:
    pinned = {"if_match": tag} if tag else {}
    with answers():
        result = store.get(key, options={"range": (start, start + size), **pinned})
        encoding = result.attributes.get("Content-Encoding", "")
        return result.meta | {"encoding": encoding}, result.bytes()


def _start_of(store: Any, key: str, size: int) -> Any:
    try:
        return _range(store, key, 0, size)
    except BucketError as failure:
        # An empty object has no range, and Azurite makes one up that cannot be parsed.
        if failure.status == 416 or "CONTENT_RANGE" in failure.cause:
            with answers():
                if (about := store.head(key))["size"] == 0:
                    return about, b""
        raise


def describe(address: str) -> dict[str, Any] | None:
    """What obstore knows of the object, if there is one. Raises BucketError."""
    store, key = located(address, for_ranges=True)
    try:
        # Use GET, since its error, unlike HEAD's, tells a missing bucket from a missing object.
        found: dict[str, Any] = _start_of(store, key, 1)[0]
    except BucketError as failure:
        if failure.absent:
            return None
        raise
    return found


def last_bytes(address: str, count: int) -> bytes:
    with failures("read", address):
        store, key = located(address, for_ranges=True)
        # Azure takes no range that counts from the end.
        size = _start_of(store, key, 1)[0]["size"]
        return bytes(_range(store, key, max(size - count, 0), count)[1]) if size else b""


def is_hidden(failure: BucketError) -> bool:
    """Whether the credentials are good, but may not read. They may still write."""
    return failure.code in ("AccessDenied", "AuthorizationPermissionMismatch")


def _size_of(address: str, hidden: int | None) -> int | None:
    """The object's size: None if it is absent, `hidden` if unreadable.

    Raises for other failures.
    """
    with failures("write", address):
        try:
            return (describe(address) or {}).get("size")
        except BucketError as failure:
            if is_hidden(failure):
                return hidden
            raise


def exists(address: str) -> bool:
    """Whether the object exists. False if the credentials may not read it."""
    return _size_of(address, hidden=None) is not None


def may_hold_data(address: str) -> bool:
    """Whether the object has any bytes. True if the credentials may not read it."""
    return bool(_size_of(address, hidden=1))


class ObjectReader(io.RawIOBase):
    """Reads ranges, a few of them ahead, so no connection waits on a slow pipeline."""

    def __init__(self, address: str, tap: Callable[[Any], None] | None = None) -> None:
        """`tap` is shown the bytes as they are read."""
        self._address, self._tap = address, tap
        self._threads = ThreadPoolExecutor(_AT_ONCE, "rowlift-get")
        self._ahead: deque[Future[Any]] = deque()
        self._position = 0
        with failures("read", address):
            self._store, self._key = located(address, for_ranges=True)
            about, first = _start_of(self._store, self._key, PART_BYTES)
        self.size: int = about["size"]
        self.gzipped: bool = about.get("encoding", "").lower() == "gzip"
        """Whether `Content-Encoding` says gzip.

        The reader always gives the bytes as they are stored.
        """
        self.tag, self._block = about["e_tag"], memoryview(first)
        self._starts = iter(range(PART_BYTES, self.size, PART_BYTES))

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        # Do not read ahead at the start of the object, which is all that a preview reads.
        while self._position >= PART_BYTES // 2 and len(self._ahead) < _AT_ONCE:
            if (start := next(self._starts, None)) is None:
                break
            asked = self._store, self._key, start, PART_BYTES, self.tag
            self._ahead.append(self._threads.submit(_range, *asked))
        if not self._block and self._ahead:
            with failures("read", self._address):
                self._block = memoryview(self._ahead[0].result()[1])
            self._ahead.popleft()
        count = min(len(buffer), len(self._block))
        if self._tap:
            self._tap(self._block[:count])
        buffer[:count], self._block = self._block[:count], self._block[count:]
        self._position += count
        return count

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        super().close()


class _Abandoned(Exception):
    """Raised from an upload's parts, to make obstore abort the upload."""


class MultipartUpload:
    """Sends a finished file in parts, and holds back the request that makes them an object."""

    def __init__(self, address: str, file: IO[bytes]) -> None:
        self._address, self._file = address, file
        self._sent, self._decided = threading.Event(), threading.Event()
        self._wanted = False
        self._outcome: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, name="rowlift-upload", daemon=True)

    def prepare(self) -> None:
        self._thread.start()
        self._sent.wait()
        if self._outcome.done():
            self._outcome.result()

    def complete(self) -> None:
        self._wanted = True
        self._decided.set()
        self._outcome.result()

    def abort(self) -> None:
        self._decided.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        try:
            size = os.fstat(self._file.fileno()).st_size
            kind, wrapped = mimetypes.guess_type(self._address.rpartition("/")[2])
            with failures("write", self._address):
                store, key = located(self._address)
                with answers():
                    store.put(
                        key,
                        self._blocks(),
                        attributes={"Content-Type": kind} if kind and not wrapped else None,
                        use_multipart=size > 0,
                        chunk_size=max(PART_BYTES, size // _MOST_PARTS),
                        max_concurrency=_AT_ONCE,
                    )
            self._outcome.set_result(None)
        except BaseException as error:
            self._outcome.set_exception(error)
        finally:
            self._sent.set()

    def _blocks(self) -> Iterator[bytes]:
        done = 0
        while not self._decided.is_set() and (block := os.pread(self._file.fileno(), MIB, done)):
            done += len(block)
            yield block
        self._sent.set()
        self._decided.wait()
        if not self._wanted:
            raise _Abandoned


def keep(
    address: str, file: IO[bytes] | None, names_aside: Callable[[str, float], Iterator[str]]
) -> str | None:
    """Move any earlier object aside, then upload `file` if given.

    Returns the earlier one's address.
    """
    with failures("write the rejects", address):
        store, key = located(address)
        try:
            earlier = describe(address)
        except BucketError as failure:
            if not is_hidden(failure):
                raise
            # An earlier object can be neither seen nor moved, so the upload must not replace it.
            if file:
                file.seek(0)
                with answers():
                    store.put(key, file.read(), mode="create")
            return None
        aside = None
        if earlier:
            names = names_aside(address, earlier["last_modified"].timestamp())
            aside = next(it for it in names if not describe(it))
            # Copy through this machine, since a store's own copy is limited to 5 GB.
            with ObjectReader(address) as old, tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(old, copy)
                _put(aside, copy)
        if file:
            _put(address, file)
        elif aside:
            with answers():
                store.delete(key)
    return aside


def _put(address: str, file: IO[bytes]) -> None:
    file.flush()
    upload = MultipartUpload(address, file)
    try:
        upload.prepare()
        upload.complete()
    finally:
        upload.abort()
