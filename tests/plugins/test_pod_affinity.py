from tests.support.harness import Harness
from tests.support.objects import PREFERRED, ZONE, apart, expression, near, node, obj, pod, term


def app(name, **fields):
    return pod(name, labels={"app": name}, **fields)


def namespace(name, **labels):
    return obj("v1", "Namespace", name, labels=labels)


def test_deleting_the_pod_whose_anti_affinity_blocked_ours_wakes_ours():
    cluster = Harness(node("a"), app("loner", on="a", affinity=apart(term("web"))), app("web")).run()
    assert "didn't satisfy existing pods anti-affinity rules" in cluster.messages["web"]

    assert cluster.delete("Pod", "loner").run().node_of("web") == "a"


def test_deleting_a_pod_that_matched_one_of_two_terms_wakes_ours():
    ours = app("web", affinity=apart(term("db"), term("cache")))
    cluster = Harness(node("a"), app("db", on="a"), app("bystander", on="a"), ours).run()
    assert cluster.delete("Pod", "bystander").run().attempts["web"] == 1

    assert cluster.delete("Pod", "db").run().node_of("web") == "a"


def test_relabelling_the_pod_itself_wakes_it():
    cluster = Harness(node("a"), app("loner", on="a", affinity=apart(term("web"))), app("web")).run()

    assert cluster.patch("Pod", "web", metadata={"labels": {"app": "site"}}).run().node_of("web") == "a"


def test_relabelling_a_namespace_wakes_the_pod():
    ours = app("web", affinity=near(term("db", namespaceSelector={"matchLabels": {"team": "red"}})))
    cluster = Harness(node("a"), namespace("shop", team="blue"), app("db", on="a", namespace="shop"), ours).run()
    assert cluster.add(namespace("other", team="green")).run().attempts["web"] == 1

    assert cluster.patch("Namespace", "shop", metadata={"labels": {"team": "red"}}).run().node_of("web") == "a"


def test_the_first_of_a_group_may_go_anywhere_that_has_the_key():
    cluster = Harness(node("a", zone="x"), node("b", zone="y"), node("no-zone"))
    member = app("web", affinity=near(term("web", ZONE)))
    assert cluster.fits(member) == ["a", "b"]

    assert cluster.add(pod("first", on="b", labels={"app": "web"})).fits(member) == ["b"]


def test_a_namespace_selector_of_negations_selects_every_namespace_as_upstream_does():
    not_blue = {"matchExpressions": [expression("team", "NotIn", "blue")]}
    cluster = Harness(node("a"), namespace("shop", team="blue"), app("db", on="a", namespace="shop"))

    assert cluster.fits(app("web", affinity=apart(term("db", namespaceSelector=not_blue)))) == []


def test_29_of_100_scores_28():
    wishes = [{"weight": weight, "podAffinityTerm": term(name)} for name, weight in (("db", 100), ("cache", 29))]
    cluster = Harness(node("a"), node("b"), node("c"), app("db", on="a"), app("cache", on="b"))

    scores = cluster.scores(app("web", affinity={"podAffinity": {PREFERRED: wishes}}), "InterPodAffinity")
    assert scores == {"a": 2 * 100, "b": 2 * 28, "c": 0}
