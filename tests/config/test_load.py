"""Defaults and errors follow what kube-scheduler 1.34.3 shows for such files; the advice in a message is ours."""

import pytest

from bayplan.config.gates import FeatureGates
from bayplan.config.load import effective_configuration, parse_configuration
from tests.config.files import HEADER, configuration, refusal


def test_no_file_gives_the_defaults():
    config = parse_configuration(None, FeatureGates())
    election, client = config.leader_election, config.client_connection
    assert [profile.scheduler_name for profile in config.profiles] == ["default-scheduler"]
    assert (config.pod_initial_backoff_seconds, config.pod_max_backoff_seconds) == (1, 10)
    assert (election.lease_duration, election.renew_deadline, election.retry_period) == (15, 10, 2)
    assert (election.resource_namespace, election.resource_name) == ("kube-system", "kube-scheduler")
    assert (client.qps, client.burst) == (50, 100)


@pytest.mark.parametrize(
    "body",
    [
        "{}",
        "profiles: []",
        "profiles: [null]",
        "{profiles: null, extenders: null, parallelism: 16.0}",
        "clientConnection: {qps: 0, burst: 0, contentType: ''}",
        "leaderElection: {leaseDuration: 0s, resourceName: '', resourceLock: ''}",
    ],
)
def test_nulls_and_zeros_stand_for_the_defaults(body):
    assert configuration(body) == parse_configuration(None, FeatureGates())


def test_a_profile_tells_zero_percent_from_none():
    config = configuration("profiles: [{schedulerName: a, percentageOfNodesToScore: 0}, {schedulerName: b}]")
    assert [profile.percentage_of_nodes_to_score for profile in config.profiles] == [0, None]


def test_leader_election_is_not_checked_when_it_is_off():
    config = configuration("leaderElection: {leaderElect: false, resourceLock: endpoints, leaseDuration: 1s}")
    assert config.leader_election.leader_elect is False


def test_an_extender_is_read_with_its_defaults():
    (extender,) = configuration(
        "extenders: [{enableHTTPS: true, httpTimeout: 0s, tlsConfig: {caData: YWJj}}]"
    ).extenders
    assert (extender.enable_https, extender.http_timeout, extender.tls_config.ca_data) == (True, 5, b"abc")


def test_resources_that_extenders_manage_replace_those_that_fit_ignores():
    config = configuration("""
        extenders: [{managedResources: [{name: a.io/x, ignoredByScheduler: true}, {name: a.io/y}]}]
        profiles:
        - {schedulerName: a, pluginConfig: [{name: NodeResourcesFit, args: {ignoredResources: [b.io/z]}}]}
        - {schedulerName: b}
    """)
    assert [profile.args("NodeResourcesFit").ignored_resources for profile in config.profiles] == [("a.io/x",)] * 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("Parallelism: 4", 'strict decoding error: unknown field "Parallelism"; did you mean "parallelism"?'),
        ("profiles: [{plugins: {scores: {}}}]", 'unknown field "profiles[0].plugins.scores"; did you mean "score"?'),
        ("clientConnection: {1: 2}", 'unknown field "clientConnection.1"; the fields here are kubeconfig, '),
        ("parallelism: '4'", "parallelism: Expected `int`, got `str`"),
        ("parallelism: 4294967296", "parallelism: Expected `int` <= 2147483647"),
        ("profiles: {schedulerName: a}", "profiles: Expected `array`, got `object`"),
        ("parallelism: 0", "parallelism: Invalid value: 0: should be an integer value greater than zero"),
        ("percentageOfNodesToScore: 101", "Invalid value: 101: not in valid range [0-100]"),
        ("profiles: [{percentageOfNodesToScore: -1}]", "profiles[0].percentageOfNodesToScore: Invalid value: -1"),
        ("podInitialBackoffSeconds: 0", "podInitialBackoffSeconds: Invalid value: 0: must be greater than 0"),
        ("podInitialBackoffSeconds: 11", "must be greater than or equal to PodInitialBackoffSeconds"),
        ("clientConnection: {burst: -1}", "clientConnection.burst: Invalid value: -1: must be non-negative"),
        ("leaderElection: {leaseDuration: 15}", "leaderElection.leaseDuration: Expected a duration with its unit"),
        ("leaderElection: {leaseDuration: 1d}", "leaderElection.leaseDuration: '1d' is not a duration"),
        ("leaderElection: {leaseDuration: 10s}", 'Invalid value: "10s": must be greater than `RenewDeadline`'),
        ("leaderElection: {retryPeriod: -1s}", 'retryPeriod: Invalid value: "-1s": must be greater than zero'),
        ("leaderElection: {retryPeriod: 9s}", "must be greater than retryPeriod*1.2"),
        ("leaderElection: {resourceLock: endpoints}", 'resourceLock value must be "leases"'),
        ("profiles: [{schedulerName: ''}]", "profiles[0].schedulerName: Required value"),
        ("profiles: [{schedulerName: a}, {}]", "profiles[1].schedulerName: Required value"),
        ("profiles: [{schedulerName: a}, {schedulerName: a}]", "profiles[1].schedulerName: Duplicate value"),
        ("profiles: [{pluginConfig: [{name: X}, {name: X}]}]", 'profiles[0].pluginConfig[1]: Duplicate value: "X"'),
        ("profiles: [{pluginConfig: [{name: EBSLimits}]}]", '"EBSLimits": was invalid in version "v1"'),
        ("profiles: [{plugins: {filter: {enabled: [{name: CinderLimits}]}}}]", 'was invalid in version "v1"'),
        ("profiles: [{plugins: {queueSort: {enabled: [{name: A}, {name: B}]}}}]", "only one queue sort plugin can be"),
        (
            "profiles: [{schedulerName: a}, {schedulerName: b, plugins: {queueSort: {enabled: [{name: A}]}}}]",
            "profiles[1].plugins.queueSort: must be the same for all profiles",
        ),
        ("extenders: [{prioritizeVerb: p}]", "extenders[0].weight: Invalid value: 0: must have a positive weight"),
        ("extenders: [{bindVerb: a}, {bindVerb: b}]", "only one extender can implement bind"),
        ("extenders: [{managedResources: [{name: cpu}]}]", "is an invalid extended resource name"),
        ("extenders: [{managedResources: [{name: a.b/c}, {name: a.b/c}]}]", "duplicate extender managed resource name"),
        ("extenders: [{tlsConfig: {insecure: true, caFile: ca.crt}}]", "with the insecure flag is not allowed"),
    ],
)
def test_a_faulty_file_is_refused(body, message):
    assert message in refusal(configuration, body)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "a scheduler configuration is a mapping"),
        ({}, "Object 'Kind' is missing"),
        ({"kind": HEADER["kind"]}, "Object 'apiVersion' is missing"),
        ({"apiVersion": "v1", "kind": "ConfigMap"}, '"ConfigMap" is not a scheduler configuration'),
        (HEADER | {"apiVersion": "kubescheduler.config.k8s.io/v1beta3"}, "use kubescheduler.config.k8s.io/v1,"),
    ],
)
def test_another_kind_of_document_is_refused(document, message):
    assert message in refusal(parse_configuration, document, FeatureGates())


def test_the_effective_configuration_shows_arguments_as_upstream_writes_them():
    gates = FeatureGates()
    (profile,) = effective_configuration(parse_configuration(None, gates), gates)["profiles"]
    shown = {config["name"]: config["args"] for config in profile["pluginConfig"]}
    version = {"apiVersion": HEADER["apiVersion"]}
    assert shown["DynamicResources"] == version | {"kind": "DynamicResourcesArgs", "filterTimeout": "10s"}
    assert shown["VolumeBinding"] == version | {"kind": "VolumeBindingArgs", "bindTimeoutSeconds": 600}
    assert shown["NodeResourcesFit"]["scoringStrategy"] == {
        "type": "LeastAllocated",
        "resources": [{"name": "cpu", "weight": 1}, {"name": "memory", "weight": 1}],
    }
    assert profile["plugins"]["multiPoint"]["enabled"][4] == {"name": "TaintToleration", "weight": 3}


def test_the_effective_configuration_reads_back_the_same():
    config = configuration("""
        leaderElection: {leaderElect: false, leaseDuration: 1m30s}
        extenders: [{urlPrefix: "https://extender", tlsConfig: {keyData: YWJj}, httpTimeout: 250ms}]
        profiles:
        - plugins: {multiPoint: {enabled: [{name: TaintToleration}], disabled: [{name: ImageLocality}]}}
          pluginConfig:
          - {name: Custom, args: {limits: [], depth: 0}}
          - {name: DefaultPreemption, args: {minCandidateNodesPercentage: 0}}
    """)
    gates = FeatureGates()
    assert parse_configuration(effective_configuration(config, gates, with_private_keys=True), gates) == config


def test_the_effective_configuration_hides_private_keys_unless_asked():
    config = configuration("extenders: [{tlsConfig: {certData: YWJj, keyData: ZGVm}}]")
    (extender,) = effective_configuration(config, FeatureGates())["extenders"]
    assert extender["tlsConfig"] == {"certData": "YWJj"}
