"""A bucket of S3, Cloud Storage or Azure Blob Storage, as a store of obstore's.

What is not given comes from the vendor's usual variables, then from its default credentials.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, timedelta
from functools import cache
from typing import Any

import msgspec

from rowlift.io.net import google_credentials
from rowlift.model.extras import needs_extra

NAME = r"[A-Za-z0-9$][A-Za-z0-9._-]*"
"""The pattern for the name of a bucket or a container."""
_DENIALS = (401, 403)
_STATUS = re.compile(r"status code: (\d{3})")
_UNANSWERED = re.compile(r"Error performing \w+ (\w+://)(?:[^/\s]*@)?([^/?\s]+).* - HTTP error: ")
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_OBSTORE_GOOGLE_VARIABLES = (
    *("GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_PATH", "GOOGLE_SERVICE_ACCOUNT_KEY"),
    *("GOOGLE_BEARER_TOKEN", "GOOGLE_SKIP_SIGNATURE"),
)
UNREACHED = "Unreached"
"""The code of a failure to get any answer."""


class BucketError(Exception):
    """What a store or its client said, without the paths and keys that either may quote."""

    def __init__(self, cause: str, status: int = 0, code: str = "") -> None:
        super().__init__(cause)
        self.cause, self.code = cause, code
        self.status = status
        """The HTTP status, or 0 if there was no answer."""

    @property
    def denied(self) -> bool:
        return self.status in _DENIALS

    @property
    def taken(self) -> bool:
        """Whether a write that must create its object failed because one has that name."""
        return self.status in (304, 412) or self.code == "BlobAlreadyExists"

    @property
    def absent(self) -> bool:
        """Whether there is no such object, in a bucket that may well exist."""
        return self.status == 404 and self.code not in ("NoSuchBucket", "ContainerNotFound")


@contextmanager
def answers() -> Iterator[None]:
    """Turn the errors of a request into Failure."""
    from obstore.exceptions import BaseError

    try:
        yield
    except (BaseError, FileNotFoundError, ValueError) as error:
        raise _failure(str(error)) from None


def _failure(whole: str) -> BucketError:
    text, _, details = whole.partition("\n\nDebug source")
    if server := _UNANSWERED.search(text):
        # Only the details have the operating system's message, and the innermost is the most exact.
        reasons = re.findall(r'(?:message|error): "([^"\n]+)"', details)
        plain = "timed out" if "TimedOut" in details else text[server.end() :].partition("\n")[0]
        reason = reasons[-1] if reasons else plain
        return BucketError(f"no answer from {server[1]}{server[2]}: {reason[:200]}", code=UNREACHED)
    if not (status := _STATUS.search(text)):
        text = re.sub(r"(?s).*Error performing \w+ \S+ in .*? - |\?\S+", "", text)
        return BucketError(text.partition("\n")[0][:300])
    code, message = (re.search(f"<{it}>([^<\n]*)", text) for it in ("Code", "Message"))
    words = [f"the store answered {status[1]}", *(it[1][:200] for it in (code, message) if it)]
    return BucketError(": ".join(words), int(status[1]), code[1] if code else "")


def load_client() -> Any:
    with needs_extra("objects"):
        import obstore.store

    return obstore.store


def s3(bucket: str, given: Mapping[str, Any], *, retry: bool) -> Any:
    """Open an S3 bucket.

    `given` may hold `access_key`, `access_secret`, `region` and `endpoint`.
    """
    config: dict[str, Any] = {}
    provider: Any = None
    if given.get("access_key"):
        # The keys go through a provider, so that no session token from the environment is added.
        keys = {"access_key_id": given["access_key"], "secret_access_key": given["access_secret"]}
        provider = (keys | {"token": None, "expires_at": None}).copy
    elif not _variable("AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE"):
        provider = _aws_chain()
    region = given.get("region") or _variable("AWS_REGION", "AWS_DEFAULT_REGION")
    if region:
        config["region"] = region
    if endpoint := given.get("endpoint") or _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"):
        config["endpoint"] = config["aws_endpoint_url_s3"] = endpoint.rstrip("/")
    # A bucket with Object Lock refuses data that has no checksum. The variables are AWS's own.
    if _variable("AWS_REQUEST_CHECKSUM_CALCULATION").lower() != "when_required":
        config["checksum_algorithm"] = _variable("AWS_CHECKSUM_ALGORITHM") or "SHA256"
    return _open("S3Store", bucket, config, provider, endpoint, retry)


@cache
def _aws_chain() -> Any:
    """Credentials from boto3, since obstore knows nothing of profiles or single sign-on."""
    with needs_extra("aws"):
        from botocore.exceptions import BotoCoreError, ClientError
        from obstore.auth.boto3 import Boto3CredentialProvider

    try:
        # Refresh sooner than the credentials that boto3 hands out can expire.
        return Boto3CredentialProvider(ttl=timedelta(minutes=10))
    except (BotoCoreError, ClientError) as error:
        raise BucketError(f"AWS's credentials cannot be read: {error}", 401) from None
    except ValueError:
        raise BucketError("no credentials for AWS are set", 401) from None


def gcs(bucket: str, given: Mapping[str, Any], *, retry: bool) -> Any:
    """`given` may hold `service_account`, as a dict, `endpoint`, and `as_stored`.

    Without `as_stored`, the service unpacks an object whose encoding is gzip, and ignores ranges.
    """
    config: dict[str, Any] = {}
    provider: Any = None
    key = given.get("service_account")
    emulator = "" if given.get("endpoint") else _variable("STORAGE_EMULATOR_HOST")
    if emulator:
        provider = {"token": "emulator", "expires_at": None}.copy
    elif key and key.get("type") != "external_account":
        config["service_account_key"] = msgspec.json.encode(key).decode()
    elif key or not _variable(*_OBSTORE_GOOGLE_VARIABLES):
        provider = _google_tokens(key)
    if endpoint := given.get("endpoint") or emulator:
        endpoint = endpoint if "://" in endpoint else f"http://{endpoint}"
        config["base_url"] = endpoint.rstrip("/")
    headers = {"Accept-Encoding": "gzip"} if given.get("as_stored") else {}
    return _open("GCSStore", bucket, config, provider, endpoint, retry, headers)


def _google_tokens(key: dict[str, Any] | None) -> Callable[[], dict[str, Any]]:
    """Tokens from Google's library, since obstore lacks external accounts and impersonation."""
    with needs_extra("gcp"):
        from google.auth.credentials import with_scopes_if_required
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.auth.transport.requests import Request

    @contextmanager
    def failures() -> Iterator[None]:
        # The library's own errors may quote a token.
        try:
            yield
        except TransportError:
            raise BucketError(
                "no answer from Google's service for tokens", code=UNREACHED
            ) from None
        except (GoogleAuthError, ValueError, OSError) as error:
            raise BucketError(
                f"Google's credentials do not work ({type(error).__name__})", 401
            ) from None

    scoped: Any = with_scopes_if_required
    with failures():
        credentials = scoped(google_credentials.load(key)[0], [_GOOGLE_SCOPE])

    def token() -> dict[str, Any]:
        with failures():
            if not credentials.valid:
                credentials.refresh(Request())
        expiry = credentials.expiry
        return {"token": credentials.token, "expires_at": expiry and expiry.replace(tzinfo=UTC)}

    # Fetch a token now. Inside obstore, a failure would not say whether it was a denial.
    token()
    return token


def azure(container: str, given: Mapping[str, Any], *, retry: bool) -> Any:
    """Open an Azure container. `given` may hold `conn_str` and `endpoint`."""
    written = given.get("conn_str") or _variable("AZURE_STORAGE_CONNECTION_STRING")
    settings = connection_settings(written)
    if not written:
        settings["accountname"] = _variable("AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME")
        settings["accountkey"] = _variable("AZURE_STORAGE_KEY")
    account = settings.get("accountname")
    endpoint = given.get("endpoint") or settings.get("blobendpoint", "")
    if not endpoint and account and (suffix := settings.get("endpointsuffix")):
        endpoint = f"{settings.get('defaultendpointsprotocol', 'https')}://{account}.blob.{suffix}"
    config = {
        # A string with a signature may name the account only in its address.
        "account_name": account or endpoint.partition("//")[2].partition(".")[0],
        "account_key": settings.get("accountkey"),
        "sas_key": settings.get("sharedaccesssignature"),
        "endpoint": endpoint.rstrip("/"),
        "use_emulator": settings.get("usedevelopmentstorage", "").lower() == "true",
    }
    if not (config["account_name"] or config["use_emulator"]):
        raise BucketError("no connection string or account of Azure Storage is set", 401)
    config = {name: value for name, value in config.items() if value}
    return _open("AzureStore", container, config, None, endpoint, retry)


def connection_settings(text: str) -> dict[str, str]:
    """The parts of one of Azure's connection strings, by their names in lower case."""
    pairs = (part.partition("=") for part in text.split(";"))
    return {name.strip().lower(): value.strip() for name, equals, value in pairs if equals}


def _variable(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")


def _open(
    kind: str,
    bucket: str,
    config: dict[str, Any],
    provider: Any,
    endpoint: str,
    retry: bool,
    headers: dict[str, str] | None = None,
) -> Any:
    """Open a store. With `retry`, it repeats a failed request for about half a minute."""
    make = getattr(load_client(), kind)
    from obstore.exceptions import BaseError

    client: dict[str, Any] = {"connect_timeout": "5s", "timeout": "120s" if retry else "20s"}
    client |= {"default_headers": headers} if headers else {}
    backoff = {"init_backoff": timedelta(seconds=0.2), "max_backoff": timedelta(seconds=8)}
    retries = {"max_retries": 10 if retry else 0, "retry_timeout": timedelta(seconds=150)}
    try:
        return make(
            bucket,
            config=config,
            credential_provider=provider,
            client_options=client | {"allow_http": endpoint.lower().startswith("http://")},
            retry_config=retries | {"backoff": backoff | {"base": 3}},
        )
    # The library's own errors may quote a key.
    except (BaseError, ValueError):
        cause = "the store's client cannot use these credentials or this address"
    raise BucketError(cause, 401)
