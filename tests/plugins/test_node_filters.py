"""Cordons, taints, node affinity and host ports."""

from tests.support.harness import Harness
from tests.support.objects import (
    PREFERRED,
    REQUIRED,
    configuration,
    container,
    expression,
    node,
    on_nodes,
    pod,
    taint,
    tolerate,
)

CORDON = "node.kubernetes.io/unschedulable"


def with_port(name, number, on=None, **fields):
    return pod(name, on=on, containers=[container(ports=[{"hostPort": number, **fields}])])


def named(*names):
    fields = [{"key": "metadata.name", "operator": "In", "values": [name]} for name in names]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchFields": fields}]}}}


def test_a_cordon_needs_no_taint_and_yields_only_to_its_toleration():
    cluster = Harness(node("a", unschedulable=True))

    assert cluster.fits(pod("plain")) == []
    assert cluster.fits(pod("wrong effect", tolerations=[tolerate(CORDON, effect="NoExecute")])) == []
    assert cluster.fits(pod("daemon", tolerations=[tolerate(CORDON, effect="NoSchedule")])) == ["a"]


def test_uncordoning_wakes_the_pod():
    cluster = Harness(node("a", unschedulable=True), pod("web")).run()
    cluster.patch("Node", "a", spec={"unschedulable": False}).run()

    assert cluster.node_of("web") == "a"


def test_a_toleration_must_match_the_value_unless_it_says_exists():
    cluster = Harness(node("ml", taints=[taint("pool", value="ml")]), node("db", taints=[taint("pool", value="db")]))

    assert cluster.fits(pod("p", tolerations=[{"key": "pool", "value": "ml"}])) == ["ml"]
    assert cluster.fits(pod("p", tolerations=[{"key": "pool"}])) == []
    assert cluster.fits(pod("p", tolerations=[{"operator": "Exists"}])) == ["db", "ml"]


def test_gt_needs_an_integer_label():
    cluster = Harness(*(node(name, labels={"cores": name}) for name in ("4", "16", "many")), node("bare"))

    assert cluster.fits(pod("p", affinity=on_nodes(expression("cores", "Gt", "8")))) == ["16"]
    assert cluster.fits(pod("p", affinity=on_nodes(expression("cores", "NotIn", "4", "16")))) == ["bare", "many"]


def test_nodes_outside_the_named_ones_are_not_tried():
    cluster = Harness(node("a", "1"), node("b"), node("c"))

    message = cluster.explain(pod("p", "2", affinity=named("a"))).message
    assert message.startswith("0/3 nodes are available: 1 Insufficient cpu, 2 node(s) didn't satisfy plugin(s) [Node")
    conflict = cluster.explain(pod("p", affinity=named("a", "b"))).message
    assert conflict == "0/3 nodes are available: pod affinity terms conflict."


def test_an_unparsable_preference_is_an_error_unless_one_node_is_left():
    wish = {"weight": 1, "preference": {"matchExpressions": [expression("cores", "Gt", "many")]}}
    picky = pod("picky", affinity={"nodeAffinity": {PREFERRED: [wish]}})

    assert Harness(node("a"), picky).run().node_of("picky") == "a"
    assert 'plugin "NodeAffinity"' in Harness(node("a"), node("b"), picky).run().messages["picky"]


def test_twenty_unrelated_nodes_and_their_taints_cause_no_attempt():
    cluster = Harness(node("a"), pod("picky", nodeSelector={"disk": "ssd"})).run()
    for number in range(20):
        cluster.add(node(f"plain-{number}", labels={"disk": "hdd"})).run()
        cluster.patch("Node", f"plain-{number}", spec={"taints": [taint("busy")]}).run()
    assert cluster.attempts["picky"] == 1

    cluster.patch("Node", "a", metadata={"labels": {"disk": "ssd"}}).run()
    assert (cluster.node_of("picky"), cluster.attempts["picky"]) == ("a", 2)


def test_a_node_that_comes_to_match_added_affinity_wakes_the_pod():
    args = {"addedAffinity": on_nodes(expression("pool", "In", "ours"))["nodeAffinity"]}
    config = configuration({"pluginConfig": [{"name": "NodeAffinity", "args": args}]})
    cluster = Harness(node("a"), pod("web"), config=config).run()
    cluster.add(node("b")).run()
    assert cluster.attempts["web"] == 1
    assert "1 node(s) didn't match scheduler-enforced node affinity" in cluster.messages["web"]

    cluster.patch("Node", "a", metadata={"labels": {"pool": "ours"}}).run()
    assert cluster.node_of("web") == "a"


def test_host_ports_clash_by_protocol_and_address():
    cluster = Harness(node("a"), with_port("dns", 53, on="a", hostIP="127.0.0.1"))

    assert cluster.fits(with_port("any address", 53)) == []
    assert cluster.fits(with_port("other address", 53, hostIP="127.0.0.2")) == ["a"]
    assert cluster.fits(with_port("other protocol", 53, protocol="UDP")) == ["a"]
    assert cluster.fits(with_port("no wildcard", 53, hostIP="::")) == ["a"]


def test_only_the_holder_of_the_port_wakes_the_pod():
    cluster = Harness(node("a"), with_port("old", 80, on="a"), with_port("other", 443, on="a"), with_port("new", 80))
    cluster.run().delete("Pod", "other").run()
    assert cluster.attempts["new"] == 1

    assert cluster.delete("Pod", "old").run().node_of("new") == "a"
