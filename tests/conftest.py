import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.control_plane import ControlPlane
from tests.support.kube_programs import ProgramsMissingError

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def control_plane():
    """Real etcd and kube-apiserver, one pair for each test worker. Most tests want `plane`."""
    try:
        server = ControlPlane()
    except ProgramsMissingError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
    with server:
        yield server


@pytest.fixture
def plane(control_plane):
    """The shared control plane, left empty after the test and with all that the test started stopped."""
    yield control_plane
    control_plane.reset()
