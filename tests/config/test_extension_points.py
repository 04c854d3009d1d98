"""Orders, weights and errors follow what kube-scheduler 1.34.3 logs for such profiles."""

import pytest

from bayplan.config.extension_points import resolve
from tests.config.files import configuration, refusal

# The other default plugins are not registered here, and so are left out.
IMPLEMENTS = {
    "PrioritySort": frozenset({"queueSort"}),
    "NodeName": frozenset({"filter"}),
    "TaintToleration": frozenset({"filter", "score"}),
    "NodeAffinity": frozenset({"preFilter", "filter", "score"}),
    "DynamicResources": frozenset({"reserve"}),
    "ImageLocality": frozenset({"score"}),
    "DefaultBinder": frozenset({"bind"}),
    "Custom": frozenset({"score"}),
}


def resolved(plugins, gates=""):
    return resolve(configuration(f"profiles: [{{plugins: {{{plugins}}}}}]", gates).profiles[0], IMPLEMENTS)


def test_every_point_is_present_with_the_default_plugins_that_implement_it():
    points = resolved("")
    assert len(points) == 12
    assert [plugin.name for plugin in points["filter"]] == ["NodeName", "TaintToleration", "NodeAffinity"]
    assert points["permit"] == []


@pytest.mark.parametrize(
    ("plugins", "scorers"),
    [
        pytest.param("", "TaintToleration 3, NodeAffinity 2, ImageLocality 1", id="defaults"),
        pytest.param(
            "multiPoint: {enabled: [{name: Custom, weight: 4}, {name: TaintToleration}]}",
            "TaintToleration 1, NodeAffinity 2, ImageLocality 1, Custom 4",
            id="a default listed again keeps its place and loses its weight",
        ),
        pytest.param(
            "multiPoint: {enabled: [{name: TaintToleration, weight: 5}], disabled: [{name: TaintToleration}]}",
            "NodeAffinity 2, ImageLocality 1, TaintToleration 5",
            id="a default disabled and enabled goes last",
        ),
        pytest.param(
            "multiPoint: {disabled: [{name: '*'}], enabled: [{name: PrioritySort}, {name: DefaultBinder}]}",
            "",
            id="a star in multiPoint drops every default",
        ),
        pytest.param(
            "score: {enabled: [{name: Custom}, {name: ImageLocality, weight: 7}]}",
            "ImageLocality 7, TaintToleration 3, NodeAffinity 2, Custom 1",
            id="overrides first, then multiPoint, then the rest",
        ),
        pytest.param(
            "score: {enabled: [{name: TaintToleration}], disabled: [{name: TaintToleration}, {name: Unknown}]}",
            "NodeAffinity 2, ImageLocality 1, TaintToleration 1",
            id="disabled and enabled at a point goes last",
        ),
        pytest.param(
            "score: {enabled: [{name: NodeAffinity}], disabled: [{name: '*'}]}",
            "NodeAffinity 1",
            id="a star at a point leaves its own list",
        ),
        pytest.param(
            "multiPoint: {enabled: [{name: NodeAffinity, weight: -3}]}",
            "TaintToleration 3, NodeAffinity -3, ImageLocality 1",
            id="a negative weight passes while the total stays at zero or above",
        ),
    ],
)
def test_scorers_are_merged_with_the_defaults(plugins, scorers):
    assert ", ".join(f"{name} {weight}" for name, weight in resolved(plugins)["score"]) == scorers


def test_points_are_independent():
    points = resolved("preFilter: {disabled: [{name: NodeAffinity}]}")
    assert points["preFilter"] == []
    assert points["filter"][-1].name == "NodeAffinity"


def test_devices_are_a_default_only_with_their_gate():
    assert [plugin.name for plugin in resolved("")["reserve"]] == ["DynamicResources"]
    assert resolved("", gates="DynamicResourceAllocation=false")["reserve"] == []


@pytest.mark.parametrize(
    ("plugins", "message"),
    [
        ("multiPoint: {enabled: [{name: X}]}", 'plugins.multiPoint: PreFilterPlugin "X" does not exist'),
        ("score: {enabled: [{name: Imagelocality}]}", 'does not exist; did you mean "ImageLocality"?'),
        ("score: {enabled: [{name: NodeName}]}", 'plugin "NodeName" does not extend ScorePlugin plugin'),
        ("score: {enabled: [{name: Custom}, {name: Custom}]}", 'plugin "Custom" already registered as "ScorePlugin"'),
        ("multiPoint: {enabled: [{name: NodeName}, {name: NodeName}]}", 'already registered as "FilterPlugin"'),
        ("multiPoint: {enabled: [{name: NodeAffinity, weight: -4}]}", 'could overflow; give "NodeAffinity" a positive'),
        ("queueSort: {disabled: [{name: '*'}]}", "only one queue sort plugin required for profile"),
        ("bind: {disabled: [{name: DefaultBinder}]}", "at least one bind plugin is needed for profile"),
    ],
)
def test_a_faulty_profile_is_refused_by_name(plugins, message):
    error = refusal(resolved, plugins)
    assert message in error
    assert '"default-scheduler"' in error
