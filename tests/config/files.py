"""Configuration files written in a line or two of YAML."""

import pytest
import yaml

from bayplan.api.errors import InputError
from bayplan.config.gates import FeatureGates
from bayplan.config.load import parse_configuration

HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}


def configuration(body, gates="", version="1.34"):
    return parse_configuration(HEADER | yaml.safe_load(body), FeatureGates.parse([gates], version))


def refusal(action, *args, **kwargs):
    with pytest.raises(InputError) as caught:
        action(*args, **kwargs)
    return str(caught.value)
