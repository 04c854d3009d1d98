"""Enabling users' plugins in tests."""

from bayplan.config.gates import FeatureGates
from bayplan.config.load import parse_configuration
from bayplan.plugins.user import load_plugins
from tests.support.harness import Harness
from tests.support.objects import configuration


def profile_with(name, args=None, *, weight=1, replacing=()):
    multi_point = {"enabled": [{"name": name, "weight": weight}], "disabled": [{"name": each} for each in replacing]}
    return {"plugins": {"multiPoint": multi_point}, "pluginConfig": [{"name": name, "args": args}] if args else []}


def harness_with(plugin, *documents, **profile):
    config = configuration(profile_with(plugin.name, **profile))
    plugins = load_plugins([plugin], {"config.yaml": parse_configuration(config, FeatureGates({}))})
    return Harness(*documents, config=config, plugins=plugins)
