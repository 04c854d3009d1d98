import pytest

from tests.support.faulty_proxy import FaultyProxy


@pytest.fixture
def proxy(plane):
    with FaultyProxy(plane) as started:
        yield started
