"""A session fixture for each server, and what to do about a program that is missing."""

import os
from contextlib import ExitStack

import pytest

from tests.services import servers
from tests.services.programs import Missing, find, keep_clients_local
from tests.services.tcp_proxy import TcpProxy

keep_clients_local()


def unavailable(reason):
    """Skip the test, or fail it where everything is meant to be installed."""
    if os.environ.get("ROWLIFT_REQUIRE_SERVICES") == "1":
        pytest.fail(f"{reason}, and ROWLIFT_REQUIRE_SERVICES is set", pytrace=False)
    pytest.skip(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    """A program can be found missing anywhere: in a fixture, a helper or the test itself."""
    try:
        return (yield)
    except Missing as missing:
        unavailable(str(missing))


pytest_runtest_call = pytest_runtest_setup


def program(name):
    """The path of a program, such as chromium or helm, which the test cannot do without."""
    return find(name)


def _fixture(server):
    @pytest.fixture(scope="session", name=server.__name__)
    def fixture():
        with server() as service:
            yield service

    return fixture


postgres = _fixture(servers.postgres)
mysql = _fixture(servers.mysql)
mariadb = _fixture(servers.mariadb)
mosquitto = _fixture(servers.mosquitto)
influxdb = _fixture(servers.influxdb)
mongodb = _fixture(servers.mongodb)
kafka = _fixture(servers.kafka)
moto = _fixture(servers.moto)
s3 = _fixture(servers.s3)
azurite = _fixture(servers.azurite)
gcs = _fixture(servers.gcs)


@pytest.fixture(scope="session")
def pubsub():
    try:
        with servers.pubsub() as service:
            yield service
    except Missing as missing:
        # No distribution packages it, so it cannot be required.
        pytest.skip(str(missing))


@pytest.fixture
def proxy_to():
    """Gives a `TcpProxy` in front of a service."""
    with ExitStack() as stack:
        yield lambda service: stack.enter_context(TcpProxy(service.port))
