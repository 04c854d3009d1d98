import pytest

from bayplan.api.errors import InputError
from bayplan.api.kinds import KINDS
from bayplan.api.node import Node
from bayplan.api.pod import Pod
from bayplan.live.listing import list_cluster
from tests.support.faulty_proxy import answer, reset, rewrite
from tests.support.objects import node, pod


def test_the_cluster_is_only_read_and_a_forbidden_kind_is_a_warning(plane, proxy, monkeypatch):
    plane.create(node("a"))
    plane.create(pod("web", on="a"))
    proxy.on("GET", "/nodes", reset, times=2)
    monkeypatch.setenv("KUBECONFIG", str(proxy.kubeconfig))

    objects, warnings = list_cluster(None, None, KINDS.values())

    assert {("Node", "a"), ("Pod", "default/web")} <= {(each.kind, each.key) for each in objects}
    assert (
        "you may not list priorityclasses across the cluster, so the priority of pods that do not exist yet is unknown"
        in warnings
    )
    assert {seen.method for seen in proxy.seen} == {"GET"}


def test_a_placed_pod_that_cannot_be_read_is_a_warning_about_its_node(plane, proxy):
    plane.create(pod("odd", on="a", terminationGracePeriodSeconds=77777))
    plane.create(pod("web"))
    proxy.on("GET", "/pods", rewrite(b":77777", b':"soon"'))

    objects, [warning] = list_cluster(str(proxy.kubeconfig), None, [Pod])

    assert [each.key for each in objects] == ["default/web"]
    assert warning.startswith("Pod default/odd cannot be read and is left out, so node a is fuller than it seems")


@pytest.mark.parametrize(("status", "message"), [(401, "log in again"), (500, "cannot read the cluster")])
def test_a_cluster_that_cannot_be_read_is_one_message(proxy, status, message):
    proxy.on("GET", "/", answer(status))
    with pytest.raises(InputError, match=message):
        list_cluster(str(proxy.kubeconfig), None, [Node, Pod])
