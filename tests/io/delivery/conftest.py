import pytest

from tests.io.delivery.harness import targets

TARGETS = targets()


@pytest.fixture(params=TARGETS)
def target(request, folder):
    kind = TARGETS[request.param]
    service = request.getfixturevalue(kind.server) if kind.server else None
    with kind.opened(service, folder.path) as opened:
        yield opened
