"""The other party at the clouds' emulators: what creates a bucket or a topic, and reads it."""

import hmac
import json
import warnings
from base64 import b64decode, b64encode
from email.utils import formatdate
from functools import cache

import urllib3

from tests.services.servers import AZURE_ACCOUNT, AZURE_KEY, azure_connection_string

AWS_KEYS = {"access_key": "test", "access_secret": "test", "region": "us-east-1"}
PROJECT = "demo-project"


def aws(name, url):
    import boto3

    return boto3.Session("test", "test").client(name, "us-east-1", endpoint_url=url)


@cache
def service_account():
    """The text of a key file that no one has issued. Clients sign their own tokens with it."""
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    private = rsa.generate_private_key(65537, 2048).private_bytes(
        forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()
    )
    return json.dumps(
        {
            "type": "service_account",
            "project_id": PROJECT,
            "private_key_id": "1",
            "private_key": private.decode(),
            "client_email": f"writer@{PROJECT}.invalid",
            "token_uri": "http://127.0.0.1:9/",
        }
    )


def store_at(scheme, url, name):
    from obstore.store import AzureStore, S3Store

    options = {"client_options": {"allow_http": True}, "endpoint": url}
    if scheme == "az":
        return AzureStore(name, account_name=AZURE_ACCOUNT, account_key=AZURE_KEY, **options)
    return S3Store(name, access_key_id="test", secret_access_key="test", **options)


class Bucket:
    """A new one. For `gs` it is moto's, since Cloud Storage's XML API is a dialect of S3's."""

    def __init__(self, scheme, service, name):
        self.scheme, self.service, self.name = scheme, service, name
        self.url = f"{scheme}://{name}"
        if scheme == "az":
            _create_container(service, name)
        else:
            aws("s3", service.url).create_bucket(Bucket=name)
        self.store = store_at(scheme, service.url, name)

    def environment(self, service=None):
        service = service or self.service
        if self.scheme == "az":
            return {"AZURE_STORAGE_CONNECTION_STRING": azure_connection_string(service)}
        return {"STORAGE_EMULATOR_HOST" if self.scheme == "gs" else "AWS_ENDPOINT_URL": service.url}

    def names(self):
        return sorted(it["path"] for it in self.store.list(chunk_size=1000).collect())

    def read(self, name):
        return bytes(self.store.get(name).bytes())

    def records(self, name):
        return [json.loads(it) for it in self.read(name).splitlines()]


def _create_container(service, name):
    headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2021-08-06"}
    lines = ["PUT", *[""] * 11, *(f"{key}:{value}" for key, value in headers.items())]
    lines += [f"/{AZURE_ACCOUNT}/{AZURE_ACCOUNT}/{name}", "restype:container"]
    signature = b64encode(hmac.digest(b64decode(AZURE_KEY), "\n".join(lines).encode(), "sha256"))
    headers["Authorization"] = f"SharedKey {AZURE_ACCOUNT}:{signature.decode()}"
    reply = urllib3.request("PUT", f"{service.url}/{name}?restype=container", headers=headers)
    assert reply.status == 201, reply.data


def pubsub_client(role, address):
    import grpc
    from google import pubsub_v1

    kind = getattr(pubsub_v1, f"{role}Client")
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    channel = grpc.insecure_channel(address, options)
    return kind(transport=kind.get_transport_class("grpc")(channel=channel))


class PubSubTopic:
    def __init__(self, service, name):
        self.path = f"projects/{PROJECT}/topics/{name}"
        self._subscription = f"projects/{PROJECT}/subscriptions/{name}"
        with pubsub_client("Publisher", service.address) as publisher:
            publisher.create_topic(name=self.path)
        self._reader = pubsub_client("Subscriber", service.address)
        self._reader.create_subscription(name=self._subscription, topic=self.path)
        self._events = {}

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._reader.transport.close()

    def events(self):
        # Nothing else ends a pull on an empty subscription at once.
        warnings.filterwarnings("ignore", "The return_immediately flag")
        asked = {"subscription": self._subscription, "max_messages": 1000}
        while got := self._reader.pull(asked | {"return_immediately": True}).received_messages:
            self._events |= {it.message.message_id: json.loads(it.message.data) for it in got}
            ids = [it.ack_id for it in got]
            self._reader.acknowledge(subscription=self._subscription, ack_ids=ids)
        return list(self._events.values())
