"""Each server as a context manager, which raises `Missing` if its program is not installed."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from glob import glob
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from msgspec import Struct

from tests.services.kafka_mock import mock_cluster
from tests.services.programs import HOST, Missing, find, free_port, free_ports, listens, running

AZURE_ACCOUNT, AZURE_KEY = "test", "dGVzdA=="


class Service(Struct, frozen=True):
    port: int
    pattern: str = "http://{}"
    host: str = HOST

    @property
    def address(self):
        return f"{self.host}:{self.port}"

    @property
    def url(self):
        return self.pattern.format(self.address)

    def at(self, port):
        """The same service as reached through a proxy."""
        return Service(port, self.pattern)


def azure_connection_string(azurite):
    return (
        f"DefaultEndpointsProtocol=http;AccountName={AZURE_ACCOUNT};AccountKey={AZURE_KEY};"
        f"BlobEndpoint={azurite.url};"
    )


@contextmanager
def _scratch():
    with tempfile.TemporaryDirectory(prefix="rowlift-", ignore_cleanup_errors=True) as name:
        yield Path(name)


def _answers(port, path="/"):
    connection = HTTPConnection(HOST, port, timeout=5)
    try:
        connection.request("GET", path)
        return connection.getresponse().status < 500
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


@contextmanager
def postgres():
    """The user and the database `postgres`, with no password."""
    debian = sorted(glob("/usr/lib/postgresql/*/bin"), reverse=True)
    programs = Path(find("initdb", *debian)).resolve().parent
    # PostgreSQL refuses to run as root.
    user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
    with _scratch() as folder:
        if user:
            shutil.chown(folder, user["user"])
        settings = ["-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync"]
        create = [programs / "initdb", "-D", "data", *settings]
        subprocess.run(create, cwd=folder, check=True, stdout=subprocess.DEVNULL, **user)
        port = free_port()
        probe = [programs / "pg_isready", "-q", "-h", HOST, "-p", str(port), "-U", "postgres"]
        command = [programs / "postgres", "-D", "data", "-h", HOST, "-p", port, "-k", ""]

        def ready():
            return subprocess.run(probe).returncode == 0

        # On SIGQUIT it ends its children and frees its shared memory.
        with running(command, folder, ready, stop=signal.SIGQUIT, **user):
            yield Service(port, "postgresql://postgres@{}/postgres")


@contextmanager
def _mysql_server(create, program, *options):
    """The user `root`, with no password, and the database `test`. Its sql_mode is not strict."""
    port = free_port()
    with _scratch() as folder:
        shared = ["--no-defaults", f"--datadir={folder}/data", "--innodb-flush-method=fsync"]
        shared += ["--user=root"] * (os.geteuid() == 0)
        subprocess.run([create[0], *shared, *create[1:]], check=True, capture_output=True)
        (folder / "init.sql").write_text("CREATE DATABASE IF NOT EXISTS test;\n")
        command = [program, *shared, f"--bind-address={HOST}", f"--port={port}", *options]
        command += [f"--socket={folder}/socket", f"--init-file={folder}/init.sql", "--sql-mode="]
        command += ["--performance-schema=OFF", "--innodb-flush-log-at-trx-commit=2"]
        with running(command, folder, lambda: b"ready for connections" in _log(folder)):
            yield Service(port, "mysql://root@{}/test")


def mysql():
    program = find("oracle-mysqld")
    create = [program, "--initialize-insecure"]
    return _mysql_server(create, program, "--mysqlx=OFF", "--skip-log-bin")


def mariadb():
    create = [find("mariadb-install-db"), "--auth-root-authentication-method=normal"]
    return _mysql_server([*create, "--skip-test-db"], find("mariadbd", "/usr/sbin"))


@contextmanager
def mosquitto(*settings):
    """Holds any number of messages for a slow client, where the default drops those over 1,000."""
    program, port = find("mosquitto", "/usr/sbin"), free_port()
    lines = [f"listener {port} {HOST}", "allow_anonymous true", "max_queued_messages 9999999"]
    with _scratch() as folder:
        (folder / "conf").write_text("\n".join([*lines, "set_tcp_nodelay true", *settings, ""]))
        with running([program, "-c", "conf"], folder, lambda: listens(port)):
            yield Service(port, "mqtt://{}")


@contextmanager
def influxdb():
    """InfluxDB 1, which has only /write and /query."""
    program, (port, internal) = find("influxd"), free_ports(2)
    with _scratch() as folder:
        (folder / "conf").write_text(f"""
            reporting-enabled = false
            reporting-disabled = true
            bind-address = "{HOST}:{internal}"
            [meta]
            dir = "{folder}/meta"
            [data]
            dir = "{folder}/data"
            wal-dir = "{folder}/wal"
            query-log-enabled = false
            [monitor]
            store-enabled = false
            [http]
            bind-address = "{HOST}:{port}"
            log-enabled = false
        """)
        with running([program, "run", "-config", "conf"], folder, lambda: _answers(port, "/ping")):
            yield Service(port)


@contextmanager
def mongodb(*options):
    program, port = find("mongod"), free_port()
    with _scratch() as folder:
        command = [program, "--dbpath", folder, "--bind_ip", HOST, "--port", port, "--nounixsocket"]
        command += ["--wiredTigerCacheSizeGB", "0.5", *options]
        with running(command, folder, lambda: b"Waiting for connections" in _log(folder)):
            yield Service(port, "mongodb://{}")


def _log(folder):
    return (folder / "log").read_bytes()


@contextmanager
def kafka():
    """A test that needs a proxy or a failure starts a `mock_cluster` of its own."""
    with mock_cluster() as cluster:
        yield Service(cluster.port, "{}")


@contextmanager
def moto():
    """S3, SQS and Kinesis, with any keys."""
    program, port = find("moto_server"), free_port()
    command = [program, "-H", HOST, "-p", port]
    with _scratch() as folder, running(command, folder, lambda: listens(port)):
        yield Service(port)


@contextmanager
def s3():
    """SeaweedFS, with the key `test` and the secret `test`."""
    program = find("weed")
    roles = [f"{it}.port{kind}" for it in ("s3", "master", "volume", "filer") for kind in _KINDS]
    ports = dict(zip(roles, free_ports(len(roles)), strict=True))
    with _scratch() as folder:
        command = [program, "server", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}", "-s3"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=1000"]
        command += ["-s3.port.iceberg=0", *(f"-{role}={port}" for role, port in ports.items())]
        with running(command, folder, lambda: _answers(ports["s3.port"])):
            yield Service(ports["s3.port"])


_KINDS = "", ".grpc"


@contextmanager
def azurite():
    """Azure Blob Storage. See `azure_connection_string`."""
    program, port = find("azurite-blob"), free_port()
    command = [program, "--blobHost", HOST, "--blobPort", port, "--inMemoryPersistence", "--silent"]
    command += ["--disableTelemetry", "--skipApiVersionCheck"]
    env = {"AZURITE_ACCOUNTS": f"{AZURE_ACCOUNT}:{AZURE_KEY}"}
    with _scratch() as folder, running(command, folder, lambda: listens(port), env=env):
        yield Service(port, "http://{}/" + AZURE_ACCOUNT)


@contextmanager
def pubsub():
    """Google's emulator, from its Debian package. Clients take its `address`."""
    listing = [find("dpkg"), "-L", "google-cloud-cli-pubsub-emulator"]
    files = subprocess.run(listing, capture_output=True, text=True).stdout.splitlines()
    if not (jars := [name for name in files if name.endswith("all.jar")]):
        raise Missing("the package google-cloud-cli-pubsub-emulator is not installed")
    port = free_port()
    command = [find("java"), "-XX:TieredStopAtLevel=1", "-jar", jars[0]]
    command += [f"--host={HOST}", f"--port={port}"]
    with _scratch() as folder, running(command, folder, lambda: b"Server started" in _log(folder)):
        yield Service(port)


@contextmanager
def gcs():
    """A third party's emulator of Cloud Storage."""
    program, port = find("gcp-storage-emulator"), free_port()
    command = [program, "start", "-H", HOST, "--port", port, "--in-memory"]
    with _scratch() as folder, running(command, folder, lambda: _answers(port)):
        yield Service(port)
